"""The sheets of an xlsx workbook, as grids of cells."""

import io
import re
import zipfile
import zlib
from typing import IO

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers.grids import FORMATS, Grid
from prereg.marketdata.readers.numbers import stored
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting


def read_workbook(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """The sheet that the settings name, or else every visible one."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_size(content, name)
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
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            columns = [pa.chunked_array([map(_text, cells)], pa.string()) for cells in zip(*rows, strict=True)]
            grids.append(Grid(f"{name}, sheet {title!r}", columns))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise DataError(f"{name} is not a workbook that can be read: {error}", FORMATS) from error
    return grids


def _text(cell: object) -> str | None:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return stored(cell)
    # An error such as #DIV/0! keeps its text, so that it is refused and not taken for a blank.
    return str(getattr(cell, "value", cell)) or None


def _check_size(content: bytes, name: str) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), name)
        for member in archive.infolist():
            if "worksheets/" in member.filename:
                with archive.open(member) as sheet:
                    _check_extent(sheet, name)


def _check_extent(sheet: IO[bytes], name: str) -> None:
    """A sheet is loaded as a full rectangle, so one cell far from the rest can ask for gigabytes."""
    height = width = 0
    tail = b""
    while chunk := sheet.read(2**22):
        text, tail = tail + chunk, chunk[-32:]
        height = max(height, *map(int, re.findall(rb'row r="(\d{1,9})"', text)), 0)
        for letters in set(re.findall(rb'c r="([A-Z]{1,3})', text)):
            width = max(width, sum((code - ord("A") + 1) * 26**place for place, code in enumerate(letters[::-1])))
        limits.SHEET_CELLS.check(height * width, name)
