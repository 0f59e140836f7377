"""Text with a separator, as a grid of cells."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.marketdata import limits
from prereg.marketdata.readers.dates import is_date
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

SEPARATORS = ",;\t|"
_START_OF_LINE = 400


def read_delimited(content: bytes, name: str, settings: ReadSettings) -> Grid:
    """Every row of the file as text, in its place: titles, blank rows and footers too."""
    content = _utf8(content, name, settings)
    lines = _count(content, b"\n") or _count(content, b"\r")
    limits.ROWS.check(lines, name)
    separator, width = _dialect(content, name, settings)
    limits.CELLS.check(lines * width, name)
    # Arrow aborts the process if memory runs out while it parses. Asking for it first raises MemoryError instead.
    pa.allocate_buffer(len(content) + 4 * lines * width + 4 * min(_block_bytes(width), len(content)))
    grid = _parse(content, name, separator, width)
    if len(grid.columns[0]) < lines + (not content.endswith((b"\n", b"\r"))):
        _refuse_swallowed_rows(grid, separator, settings)
    return grid


def _utf8(content: bytes, name: str, settings: ReadSettings) -> bytes:
    try:
        if settings.encoding or not content.isascii():
            content = content.decode(settings.encoding or "utf-8").lstrip("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {settings.encoding or 'UTF-8'} text: {error}.",
            f"Save it as UTF-8, or name its encoding with {setting('encoding', 'cp1252, utf-16 or another')}.",
        ) from error
    return content


def _count(content: bytes, byte: bytes) -> int:
    """`bytes.count`, several times faster."""
    codes, step = np.frombuffer(content, np.uint8), 2**18
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(byte))) for at in range(0, len(codes), step))


def _parse(content: bytes, name: str, separator: str, width: int) -> Grid:
    """Threads cannot number the rows that they set aside, so a file with uneven rows is parsed again on one."""
    with suppress(pa.ArrowInvalid):
        return Grid(name, _table(content, separator, width, None).columns)
    uneven: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if len(uneven) > limits.UNEVEN_ROWS.most:
            return "error"
        uneven[row.number - 1] = _split(row.text, separator)
        return "skip"

    try:
        table = _table(content, separator, width, set_aside)
    finally:
        limits.UNEVEN_ROWS.check(len(uneven), name)
    return Grid(name, _with_uneven_rows(table, uneven, name), uneven={row: len(cells) for row, cells in uneven.items()})


def _block_bytes(width: int) -> int:
    """Each block costs an array for every column, so wide files get large blocks."""
    return min(max(limits.LINE_BYTES.most, width * 2**14), 2**27)


def _table(
    content: bytes, separator: str, width: int, on_uneven: Callable[[pyarrow.csv.InvalidRow], str] | None
) -> pa.Table:
    names = [str(position) for position in range(width)]
    block_bytes = _block_bytes(width)
    threads = on_uneven is None and len(content) > block_bytes
    return pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=threads, block_size=block_bytes),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )


def _dialect(content: bytes, name: str, settings: ReadSettings) -> tuple[str, int]:
    """The separator that sets dates apart in the most rows, and the usual number of cells in a row."""
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    head = list(islice(iter(lambda: stream.readline(limits.LINE_BYTES.most + 1), ""), HEAD_ROWS))
    if not any(line.strip() for line in head):
        raise DataError(f"{name} is empty, or begins with {HEAD_ROWS} empty rows.", "Export the data again.")
    limits.LINE_BYTES.check(max(map(len, head)), name)
    best, found = (0, 0), (",", 1)
    for separator in SEPARATORS:
        lines = [line for line in head if separator in line]
        counts = [line.count(separator) + 1 for line in lines]
        limits.COLUMNS.check(max(counts, default=0), name)
        starts = [_split(line[:_START_OF_LINE], separator) for line in lines]
        starts = [cells for cells in starts if len(cells) > 1]
        score = (sum(any(is_date(cell, settings) for cell in cells) for cells in starts), len(starts))
        if score > best:
            widths = [len(_split(line, separator)) if '"' in line else n for line, n in zip(lines, counts, strict=True)]
            best, found = score, (separator, Counter(filter(lambda n: n > 1, widths[::-1])).most_common(1)[0][0])
    return found


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _with_uneven_rows(table: pa.Table, uneven: Mapping[int, list[str]], name: str) -> list[pa.ChunkedArray]:
    """Put the rows that the parser set aside back in their places, and pad every row to the longest."""
    if not uneven:
        return list(table.columns)
    width, height = max(table.num_columns, *map(len, uneven.values())), table.num_rows + len(uneven)
    limits.COLUMNS.check(width, name)
    limits.CELLS.check(width * height, name)
    order = np.insert(
        np.arange(table.num_rows), np.array(list(uneven)) - np.arange(len(uneven)), np.arange(table.num_rows, height)
    )
    columns = []
    for position in range(width):
        even = table.column(position).chunks if position < table.num_columns else [pa.nulls(table.num_rows, "string")]
        rest = [cells[position] or None if position < len(cells) else None for cells in uneven.values()]
        columns.append(pa.chunked_array([*even, pa.array(rest, pa.string())]).take(order))
    return columns


def _refuse_swallowed_rows(grid: Grid, separator: str, settings: ReadSettings) -> None:
    """A quoted cell may span lines, but one that holds rows of data comes from a stray quotation mark."""
    for column in grid.columns:
        for row in pc.indices_nonzero(pc.match_substring_regex(column, "[\r\n]")).to_pylist():
            lines = [line.split(separator) for line in column[row].as_py().splitlines()[1:HEAD_ROWS]]
            if any(is_date(cell, settings) for cells in lines if len(cells) > 1 for cell in cells):
                raise DataError(f"{grid.name}, row {row + 1}: a quotation mark is not closed.", "Remove or close it.")
