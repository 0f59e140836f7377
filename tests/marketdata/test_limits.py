"""Input past a limit is refused before it takes memory. On Linux the command runs under a cap of 1 GB."""

import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prereg.marketdata import limits

from support import PREREG


def huge(path):
    with path.open("wb") as file:
        file.truncate(limits.FILE_BYTES.most + 1)


def far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["CB1000000"] = 1
    book.save(path)


def swelling_workbook(path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.xml", "w") as part,
    ):
        for _ in range(limits.WORKBOOK_BYTES.most // 2**20 + 1):
            part.write(bytes(2**20))


def many_parquet_rows(path):
    block = pa.table({"date": pa.nulls(1_000_000)})
    with pq.ParquetWriter(path, block.schema) as writer:
        for _ in range(limits.ROWS.most // len(block) + 1):
            writer.write_table(block)


def repeated_parquet_text(path):
    symbols = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"symbol": symbols}), path, store_schema=False)


def text(header, rows):
    return lambda path: path.write_text("\n".join([header, *rows()]), "utf-8")


DAYS = np.datetime64("1850-01-01") + np.arange(50_001)
CASES = {
    "bytes; the limit": huge,
    "bytes in one line": lambda path: path.write_bytes(b"x" * 2**23),
    "rows; the limit": lambda path: path.write_bytes(b"date,A\n2024-01-02,1" + b"\n" * limits.ROWS.most),
    "columns": text("date" + ",A" * 60_000, list),
    "cells; the limit": lambda path: path.write_bytes(b"date" + b",A" * 5_000 + b"\n" * 200_000),
    "symbols": text("date,symbol,close", lambda: (f"2024-01-02,S{n},1" for n in range(20_001))),
    "dates; the limit": text("date,A", lambda: (f"{day},1" for day in DAYS)),
    "dates times symbols": text("date,symbol,close", lambda: (f"{d},S{n},1" for n, d in enumerate(DAYS[:13_000]))),
    "does not fit in memory": text("date" + ",A" * 1_000, lambda: (f"{day}" + ",1.5" * 1_000 for day in DAYS)),
    "cells in one sheet": far_cell,
    "bytes once unpacked; the limit is 536": swelling_workbook,
    "61,000,000 rows": many_parquet_rows,
    "10,000,000,000 bytes once unpacked": repeated_parquet_text,
}


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory, and sparse files")
@pytest.mark.parametrize("message", CASES)
def test_input_past_a_limit_is_refused(message, tmp_path):
    CASES[message](path := tmp_path / "prices")
    done = subprocess.run([PREREG, "inspect", path], capture_output=True, encoding="utf-8", preexec_fn=cap_memory)
    path.unlink()
    assert (done.returncode, message in done.stderr) == (4, True), done.stderr


def test_five_thousand_symbols_by_forty_years_are_within_the_limits():
    symbols, dates = 5_000, 40 * 261
    limits.check_matrix(dates, symbols, "real use")
    assert symbols * dates <= limits.ROWS.most
    assert symbols * dates * 8 <= limits.CELLS.most
    assert symbols * dates * 120 <= limits.FILE_BYTES.most
    assert symbols * 6 <= limits.COLUMNS.most
