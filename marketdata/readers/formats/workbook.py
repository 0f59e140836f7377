"""Reads the sheets of an xlsx, xlsb or ods workbook into grids of text cells."""

import io
import struct
import zipfile
import zlib
from typing import TYPE_CHECKING
from xml.parsers.expat import ExpatError

import pyarrow as pa

from prereg.marketdata.readers.formats.workbook_size import check_workbook_size
from prereg.marketdata.readers.grids import Grid, MalformedFileError
from prereg.marketdata.readers.numbers import unambiguous_text
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, ExpatError, EOFError, RuntimeError, ValueError)


def read_workbook(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return a grid for the sheet that the settings name, or else for every visible sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        check_workbook_size(content, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return [_read_sheet(book, title, name) for title in _sheet_titles(book, name, settings)]
    except (CalamineError, *_DAMAGE) as error:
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
