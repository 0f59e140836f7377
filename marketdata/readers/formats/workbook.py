"""Reads the sheets of an xlsx workbook into grids of text cells."""

import io
import re
import zipfile
import zlib
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers.grids import Grid, MalformedFileError
from prereg.marketdata.readers.numbers import unambiguous_text
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

# A sheet's XML gives each row's number as `<row r="12">`, and each cell's address as `<c r="AB12">`.
_ROW_NUMBER = re.compile(rb'row r="(\d{1,9})"')
_COLUMN_LETTERS = re.compile(rb'c r="([A-Z]{1,3})')
_CHUNK_BYTES = 2**22
_OVERLAP_BYTES = 32
"""The end of each chunk of XML is searched again with the next, in case an address is cut in two."""


def read_workbook(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return a grid for the sheet that the settings name, or else for every visible sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return [_read_sheet(book, title, name) for title in _sheet_titles(book, name, settings)]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise MalformedFileError(f"{name} is not a workbook that can be read: {error}") from error


def _sheet_titles(book: "CalamineWorkbook", name: str, settings: ReadSettings) -> list[str]:
    """Return the titles of the sheets to read. A hidden sheet is read only if the settings name it."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not settings.sheet:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    titles = [sheet.name for sheet in sheets if sheet.name.casefold() == settings.sheet.casefold()]
    if not titles:
        raise DataError(
            f"{name} has no sheet {settings.sheet!r}.{suggestion(settings.sheet, book.sheet_names)}",
            f"Name one of {', '.join(book.sheet_names)} with {setting('sheet', 'NAME')}.",
        )
    return titles


def _read_sheet(book: "CalamineWorkbook", title: str, name: str) -> Grid:
    sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    columns = [pa.chunked_array([map(_as_text, cells)], pa.string()) for cells in zip(*rows, strict=True)]
    return Grid(f"{name}, sheet {title!r}", columns)


def _as_text(cell: object) -> str | None:
    """Return a cell as text, or None if it is blank."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return unambiguous_text(cell)
    # An error such as #DIV/0! has its text in `value`. That is kept, so that it is refused and not taken for a blank.
    return str(getattr(cell, "value", cell)) or None


def _check_size(content: bytes, name: str) -> None:
    """Refuse a workbook that would be too large once unpacked. An xlsx file is a zip archive of XML files."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), name)
        for member in archive.infolist():
            if "worksheets/" in member.filename:
                with archive.open(member) as sheet_xml:
                    _check_extent(sheet_xml, name)


def _check_extent(sheet_xml: IO[bytes], name: str) -> None:
    """Refuse a sheet that spans too many cells. It is loaded as a rectangle, so one far cell can ask for gigabytes."""
    height = 0
    width = 0
    overlap = b""
    while chunk := sheet_xml.read(_CHUNK_BYTES):
        text = overlap + chunk
        overlap = chunk[-_OVERLAP_BYTES:]
        height = max([height, *map(int, _ROW_NUMBER.findall(text))])
        width = max([width, *map(_column_number, set(_COLUMN_LETTERS.findall(text)))])
        limits.SHEET_CELLS.check(height * width, name)


def _column_number(letters: bytes) -> int:
    """Return 1 for column A, 26 for Z, 27 for AA, and so on."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
