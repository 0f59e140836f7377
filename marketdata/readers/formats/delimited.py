"""Reads CSV and other text with a separator into a grid of cells, with Arrow's parser.

Arrow wants every row to have the same number of cells, but titles and footers do not. Such uneven rows are set aside
while it parses and put back afterwards, so that each row keeps the number that it has in the file.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.marketdata import limits
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.formats.separators import Dialect, find_dialect, split_line
from prereg.marketdata.readers.formats.spaced import spaces_to_tabs
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_BYTES_COUNTED_AT_ONCE = 2**18
_BLOCK_BYTES_PER_COLUMN = 2**14
_LARGEST_BLOCK_BYTES = 2**27


def read_delimited(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return one grid that holds every row of the file as text: titles, blank rows and footers too."""
    content = _as_utf8(content, name, settings)
    line_ends = _count_byte(content, b"\n") or _count_byte(content, b"\r")
    limits.ROWS.check(line_ends, name)
    dialect = find_dialect(content, name, settings)
    if dialect.separator == " ":
        content = spaces_to_tabs(content, name, settings)
        dialect = Dialect("\t", dialect.width)
    cell_count = line_ends * dialect.width
    limits.CELLS.check(cell_count, name)

    # Arrow aborts the process if memory runs out while it parses. Asking for it first raises MemoryError instead.
    block_bytes = min(_block_bytes(dialect), len(content))
    pa.allocate_buffer(len(content) + 4 * cell_count + 4 * block_bytes)
    grid = _parse(content, name, dialect)

    line_count = line_ends if content.endswith((b"\n", b"\r")) else line_ends + 1
    if len(grid.columns[0]) < line_count:
        _refuse_unclosed_quotation(grid, dialect, settings)
    return [grid]


def _as_utf8(content: bytes, name: str, settings: ReadSettings) -> bytes:
    """Return the text as valid UTF-8 with no byte order mark."""
    if not settings.encoding and content.isascii():
        return content
    try:
        return content.decode(settings.encoding or "utf-8").lstrip("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {settings.encoding or 'UTF-8'} text: {error}.",
            f"Save it as UTF-8, or name its encoding with {setting('encoding', 'cp1252, utf-16 or another')}.",
        ) from error


def _count_byte(content: bytes, byte: bytes) -> int:
    """Return `content.count(byte)`, several times faster."""
    codes = np.frombuffer(content, np.uint8)
    count = 0
    for start in range(0, len(codes), _BYTES_COUNTED_AT_ONCE):
        chunk = codes[start : start + _BYTES_COUNTED_AT_ONCE]
        count += int(np.count_nonzero(chunk == ord(byte)))
    return count


def _block_bytes(dialect: Dialect) -> int:
    """Return how much Arrow parses at once. Each block costs an array for every column, so wide files get more."""
    wanted = max(limits.LINE_BYTES.most, dialect.width * _BLOCK_BYTES_PER_COLUMN)
    return min(wanted, _LARGEST_BLOCK_BYTES)


def _parse(content: bytes, name: str, dialect: Dialect) -> Grid:
    """Parse on all threads. If a row is uneven, parse again on one, since threads cannot number such rows."""
    with suppress(pa.ArrowInvalid):
        return Grid(name, _parse_with_arrow(content, dialect, on_uneven_row=None).columns)

    uneven_rows: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if len(uneven_rows) > limits.UNEVEN_ROWS.most:
            return "error"
        uneven_rows[row.number - 1] = split_line(row.text, dialect.separator)
        return "skip"

    try:
        even_rows = _parse_with_arrow(content, dialect, on_uneven_row=set_aside)
    finally:
        # If `set_aside` stopped the parser, this error replaces Arrow's.
        limits.UNEVEN_ROWS.check(len(uneven_rows), name)
    columns = _restore_uneven_rows(even_rows, uneven_rows, name)
    return Grid(name, columns, uneven_rows={index: len(cells) for index, cells in uneven_rows.items()})


def _parse_with_arrow(
    content: bytes, dialect: Dialect, on_uneven_row: Callable[[pyarrow.csv.InvalidRow], str] | None
) -> pa.Table:
    """Parse every cell as text. With no `on_uneven_row`, an uneven row raises `ArrowInvalid`."""
    names = [str(position) for position in range(dialect.width)]
    block_bytes = _block_bytes(dialect)
    use_threads = on_uneven_row is None and len(content) > block_bytes
    return pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=use_threads, block_size=block_bytes),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=on_uneven_row,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )


def _restore_uneven_rows(even_rows: pa.Table, uneven_rows: Mapping[int, list[str]], name: str) -> list[pa.ChunkedArray]:
    """Return the columns of the whole file, with every row padded to the longest.

    Args:
        even_rows: The rows that Arrow parsed.
        uneven_rows: The cells of the other rows, by their index in the file, in ascending order.
        name: The file's name.
    """
    if not uneven_rows:
        return list(even_rows.columns)
    even_count = even_rows.num_rows
    height = even_count + len(uneven_rows)
    width = max(even_rows.num_columns, *map(len, uneven_rows.values()))
    limits.COLUMNS.check(width, name)
    limits.CELLS.check(width * height, name)

    # Each column is built as its even cells followed by its uneven ones, and then put in the file's order.
    even_rows_above = np.array(list(uneven_rows)) - np.arange(len(uneven_rows))
    file_order = np.insert(np.arange(even_count), even_rows_above, np.arange(even_count, height))
    columns = []
    for position in range(width):
        if position < even_rows.num_columns:
            even_chunks = even_rows.column(position).chunks
        else:
            even_chunks = [pa.nulls(even_count, "string")]
        uneven_cells = pa.array([_cell_or_none(cells, position) for cells in uneven_rows.values()], pa.string())
        columns.append(pa.chunked_array([*even_chunks, uneven_cells]).take(file_order))
    return columns


def _cell_or_none(cells: list[str], position: int) -> str | None:
    if position >= len(cells):
        return None
    return cells[position] or None


def _refuse_unclosed_quotation(grid: Grid, dialect: Dialect, settings: ReadSettings) -> None:
    """Refuse a cell that holds rows of data. A quoted cell may span lines, but such a one comes from a stray mark."""
    for column in grid.columns:
        spans_lines = pc.match_substring_regex(column, "[\r\n]")
        for index in pc.indices_nonzero(spans_lines).to_pylist():
            for line in column[index].as_py().splitlines()[1:HEAD_ROWS]:
                cells = line.split(dialect.separator)
                if len(cells) > 1 and any(is_date(cell, settings) for cell in cells):
                    raise DataError(
                        f"{grid.name}, row {index + 1}: a quotation mark is not closed.", "Remove or close it."
                    )
