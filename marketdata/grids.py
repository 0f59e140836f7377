"""From the bytes of a text, workbook or Parquet file to grids of cells, with no meaning attached yet."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prereg.marketdata import limits
from prereg.marketdata.dates import is_date
from prereg.marketdata.numbers import stored
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.reading import ReadSettings, setting

HEAD_ROWS = 100
"""A table's header is looked for in this many rows."""
_SEPARATORS = ",;\t|"
_FORMATS = "Save it as CSV, TSV, xlsx or Parquet."
_OTHER_FORMATS = (b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"ARROW1", b"\x89HDF", b"\x80\x04", b"\x80\x05")


@dataclass(frozen=True)
class Grid:
    """Cells by column. A blank cell is null, and a column is text unless Parquet stored it as something else."""

    name: str
    columns: Sequence[pa.ChunkedArray]
    labels: Sequence[Sequence[str]] = ()
    """Parquet's column names, a row for each level. Other formats have their header among the cells."""
    uneven: Mapping[int, int] = field(default_factory=dict)
    """The number of cells in each row of a text file that has more or fewer than most rows."""


def texts(column: pa.ChunkedArray) -> list[str]:
    """A few cells as trimmed text."""
    return ["" if cell is None else str(cell).strip() for cell in column.to_pylist()]


def read_grids(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """A file's grid, or one for each of a workbook's sheets. The content decides the format, whatever the name."""
    limits.FILE_BYTES.check(len(content), name)
    if content.startswith(_OTHER_FORMATS):
        raise DataError(f"{name} is in a format that is not read.", _FORMATS)
    try:
        if content.startswith(b"PK\x03\x04"):
            return _workbook(content, name, settings)
        if content.startswith(b"PAR1"):
            return [_parquet(content, name)]
        return [_text(content, name, settings)]
    except (pa.ArrowException, csv.Error, OSError) as error:
        raise DataError(f"{name} cannot be read: {str(error)[:200]}", _FORMATS) from error


def _text(content: bytes, name: str, settings: ReadSettings) -> Grid:
    try:
        content = content.decode(settings.encoding or "utf-8").lstrip("\ufeff").encode()
    except UnicodeError as error:
        raise DataError(
            f"{name} is not {settings.encoding or 'UTF-8'} text: {error}.",
            f"Save it as UTF-8, or name its encoding with {setting('encoding', 'cp1252, utf-16 or another')}.",
        ) from error
    lines = content.count(b"\n") or content.count(b"\r")
    limits.ROWS.check(lines, name)
    separator, width = _dialect(content, name, settings)
    limits.CELLS.check(lines * width, name)
    uneven: dict[int, list[str]] = {}

    def keep_aside(row: pyarrow.csv.InvalidRow) -> str:
        if len(uneven) > limits.UNEVEN_ROWS.most:
            return "error"
        uneven[row.number - 1] = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True))
        return "skip"

    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * limits.LINE_BYTES.most),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=keep_aside
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    finally:
        limits.UNEVEN_ROWS.check(len(uneven), name)
    grid = Grid(name, _with_uneven_rows(table, uneven, name), uneven={row: len(cells) for row, cells in uneven.items()})
    if len(grid.columns[0]) < lines + (not content.endswith((b"\n", b"\r"))):
        _refuse_swallowed_rows(grid, separator, settings)
    return grid


def _dialect(content: bytes, name: str, settings: ReadSettings) -> tuple[str, int]:
    """The separator that sets dates apart in the most rows, and the usual number of cells in a row."""
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8")
    head = list(islice(iter(lambda: stream.readline(limits.LINE_BYTES.most + 1), ""), HEAD_ROWS))
    if not any(line.strip() for line in head):
        raise DataError(f"{name} is empty, or begins with {HEAD_ROWS} empty rows.", "Export the data again.")
    limits.LINE_BYTES.check(max(map(len, head)), name)
    best, found = (0, 0), (",", 1)
    for separator in _SEPARATORS:
        limits.COLUMNS.check(max(line.count(separator) for line in head) + 1, name)
        rows = [next(csv.reader([line], delimiter=separator)) for line in head if separator in line]
        rows = [row for row in rows if len(row) > 1]
        score = (sum(any(is_date(cell, settings) for cell in row[:30]) for row in rows), len(rows))
        if score > best:
            best, found = score, (separator, Counter(map(len, reversed(rows))).most_common(1)[0][0])
    return found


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


def _workbook(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_workbook_size(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if settings.sheet:
            titles = [sheet.name for sheet in sheets if sheet.name.casefold() == settings.sheet.casefold()]
            if not titles:
                raise DataError(
                    f"{name} has no sheet {settings.sheet!r}.{suggestion(settings.sheet, book.sheet_names)}",
                    f"Name one of {', '.join(book.sheet_names)} with {setting('sheet', 'NAME')}.",
                )
        grids = []
        for title in titles:
            rows = book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            columns = [pa.chunked_array([map(_cell_text, cells)], pa.string()) for cells in zip(*rows, strict=True)]
            grids.append(Grid(f"{name}, sheet {title!r}", columns))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(f"{name} is not a workbook that can be read: {error}", _FORMATS) from error
    return grids


def _check_workbook_size(content: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), name)


def _cell_text(cell: object) -> str | None:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return stored(cell)
    return str(getattr(cell, "value", cell)) or None


def _parquet(content: bytes, name: str) -> Grid:
    from pyarrow import parquet

    about = parquet.read_metadata(pa.BufferReader(content))
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    limits.ROWS.check(rows, name)
    limits.COLUMNS.check(about.num_columns, name)
    limits.CELLS.check(rows * about.num_columns, name)
    limits.PARQUET_BYTES.check(sum(group.total_byte_size for group in groups), name)
    flat = [column.name for column in about.schema.to_arrow_schema() if not pa.types.is_nested(column.type)]
    table = parquet.ParquetFile(pa.BufferReader(content)).read(flat, use_threads=False)
    columns = [
        column if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) else column.cast(pa.string())
        for column in table.columns
    ]
    return Grid(name, columns, _levels(table.column_names))


def _levels(names: Sequence[str]) -> list[list[str]]:
    """pandas stores two levels of columns as `('Close', 'AAPL')`, and an unnamed index as `__index_level_0__`."""
    names = ["" if name.startswith("__index_level_") else name for name in names]
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in names]
    if not any(pairs):
        return [names]
    return [[pair[level] if pair else name for pair, name in zip(pairs, names, strict=True)] for level in (1, 2)]
