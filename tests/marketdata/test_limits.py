"""Input past a limit is refused before it takes memory. To show that, `prereg inspect` runs under a cap of 1 GB."""

import struct
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prereg.marketdata import limits

from support import PREREG

DAYS = np.datetime64("1850-01-01") + np.arange(50_001)
MEMORY_CAP_BYTES = 10**9


def write_lines(path, header, rows=()):
    path.write_text("\n".join([header, *rows]), "utf-8")


def too_many_bytes(path):
    """A sparse file, which takes no room on the disk."""
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES.most + 1)


def too_long_a_line(path):
    path.write_bytes(b"x" * 2**23)


def too_many_rows(path):
    path.write_bytes(b"date,A\n2024-01-02,1" + b"\n" * limits.ROWS.most)


def too_many_columns(path):
    write_lines(path, "date" + ",A" * 60_000)


def too_many_cells(path):
    path.write_bytes(b"date" + b",A" * 5_000 + b"\n" * 200_000)


def too_many_symbols(path):
    write_lines(path, "date,symbol,close", (f"2024-01-02,S{number},1" for number in range(100_001)))


def too_many_dates(path):
    write_lines(path, "date,A", (f"{day},1" for day in DAYS))


def too_large_a_matrix(path):
    """A small file in which each symbol has two prices, far apart. Every date between them would be stored."""
    rows = (f"{DAYS[number + gap]},S{number},1" for number in range(13_000) for gap in (0, 13_000))
    write_lines(path, "date,symbol,close", rows)


def too_large_for_the_cap(path):
    prices = ",1.5" * 1_000
    write_lines(path, "date" + ",A" * 1_000, (f"{day}{prices}" for day in DAYS))


def workbook_with_a_far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = 1
    book.active["CB1000000"] = 1
    book.save(path)


def workbook_that_unpacks_too_large(path):
    megabyte = bytes(2**20)
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("[Content_Types].xml", "w") as member,
    ):
        for _ in range(limits.WORKBOOK_BYTES.most // len(megabyte) + 1):
            member.write(megabyte)


def parquet_with_too_many_rows(path):
    block = pa.table({"date": pa.nulls(1_000_000)})
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(limits.ROWS.most // len(block) + 1):
            writer.write_table(block)


def parquet_with_repeated_long_text(path):
    symbols = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"symbol": symbols}), path, store_schema=False)


def feather_with_one_huge_batch(path):
    """Its columns all hold the same megabyte of text."""
    column = pa.array(["x" * 2**20])
    table = pa.table({f"S{number}": column for number in range(9_000)})
    with pa.ipc.new_file(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)


def feather_with_views_of_long_text(path):
    symbols = pa.array(["x" * 100_000], pa.string_view())
    validity, view, text = symbols.buffers()
    views = pa.py_buffer(view.to_pybytes()[:16] * 100_000)
    table = pa.table({"symbol": pa.Array.from_buffers(symbols.type, 100_000, [validity, views, text])})
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def stata_with_a_long_label(path):
    frame = pd.DataFrame({"symbol": np.zeros(400_000, np.int8)})
    frame.to_stata(path, value_labels={"symbol": {0: "x" * 25_000}}, write_index=False)


def stata_with_repeated_long_text(path):
    """Stata stores a long string once, however many rows have it."""
    frame = pd.DataFrame({"symbol": ["x"] * 10_000})
    frame.to_stata(path, version=118, convert_strl=["symbol"], write_index=False)
    short, long = (struct.pack("<I", len(text) + 1) + text + b"\0</strls>" for text in (b"x", b"x" * 10**6))
    content = path.read_bytes()
    offsets_at = content.index(b"<map>") + len(b"<map>")
    offsets = np.frombuffer(content, "<u8", 14, offsets_at)
    moved = np.where(offsets > content.index(short), offsets + (len(long) - len(short)), offsets)
    path.write_bytes(content.replace(short, long).replace(offsets.tobytes(), moved.tobytes()))


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory, and sparse files")
@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (too_many_bytes, "bytes; the limit"),
        (too_long_a_line, "bytes in one line"),
        (too_many_rows, "rows; the limit"),
        (too_many_columns, "columns"),
        (too_many_cells, "cells; the limit"),
        (too_many_symbols, "symbols"),
        (too_many_dates, "dates; the limit"),
        (too_large_a_matrix, "cells of dates by symbols to store"),
        (too_large_for_the_cap, "does not fit in memory"),
        (workbook_with_a_far_cell, "cells in one sheet"),
        (workbook_that_unpacks_too_large, "bytes once unpacked; the limit is 536"),
        (parquet_with_too_many_rows, "61,000,000 rows"),
        (parquet_with_repeated_long_text, "10,000,000,000 bytes once unpacked"),
        *(
            pytest.param(write_file, "once unpacked", marks=pytest.mark.long)
            for write_file in (
                feather_with_one_huge_batch,
                feather_with_views_of_long_text,
                stata_with_a_long_label,
                stata_with_repeated_long_text,
            )
        ),
    ],
)
def test_input_past_a_limit_is_refused(write_file, message, tmp_path):
    path = tmp_path / "prices"
    write_file(path)
    process = subprocess.run([PREREG, "inspect", path], capture_output=True, encoding="utf-8", preexec_fn=cap_memory)
    path.unlink()
    assert process.returncode == 4, process.stderr
    assert message in process.stderr


def test_five_thousand_symbols_by_forty_years_are_within_the_limits():
    symbols = 5_000
    dates = 40 * 261
    limits.check_matrix(dates, symbols, "real use")

    # As a long file, with 8 columns and 120 bytes to a row.
    rows = symbols * dates
    assert rows <= limits.ROWS.most
    assert rows * 8 <= limits.CELLS.most
    assert rows * 120 <= limits.FILE_BYTES.most

    # As a wide file, with 6 fields to a symbol.
    assert symbols * 6 <= limits.COLUMNS.most
