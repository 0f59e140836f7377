"""Refuses a workbook that would be too large once loaded. An xlsx, xlsb or ods file is a zip archive of its parts.

A sheet is loaded as a rectangle, so one far cell can ask for gigabytes. Each format places its cells in its own way.
"""

import io
import re
import struct
import zipfile
from collections.abc import Mapping
from typing import IO
from xml.parsers import expat

from prereg.marketdata import limits

# An xlsx sheet gives each row's number as `<row r="12">`, and each cell's address as `<c r="AB12">`.
_ROW_NUMBER = re.compile(rb'row r="(\d{1,9})"')
_COLUMN_LETTERS = re.compile(rb'c r="([A-Z]{1,3})')
_CHUNK_BYTES = 2**22
_OVERLAP_BYTES = 32
"""The end of each chunk of XML is searched again with the next, in case an address is cut in two."""

# The types of the records of an xlsb sheet that begin with the index of a row, and with that of a filled cell's column.
_ROW_RECORD = 0
_CELL_RECORDS = range(2, 12)
_INDEX = struct.Struct("<I")

_ODS_CELLS = ("table:table-cell", "table:covered-table-cell")
_ODS_VALUES = ("value-type", "value", "string-value", "date-value", "time-value", "boolean-value")
_ODS_CONTENT_SIGNS = frozenset({"table:formula", *(f"office:{value}" for value in _ODS_VALUES)})


def check_workbook_size(content: bytes, name: str) -> None:
    """Raise `DataError` if a workbook has too many bytes once unpacked, or a sheet of it spans too many cells."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.WORKBOOK_BYTES.check(sum(member.file_size for member in archive.infolist()), name)
        for member in archive.infolist():
            with archive.open(member) as part:
                if member.filename == "content.xml":
                    _OdsExtent(name).check(part)
                elif "worksheets/" in member.filename and member.filename.endswith(".bin"):
                    _check_xlsb_sheet(part.read(member.file_size), name)
                elif "worksheets/" in member.filename:
                    _check_xlsx_sheet(part, name)


def _check_xlsx_sheet(sheet_xml: IO[bytes], name: str) -> None:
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


def _check_xlsb_sheet(records: bytes, name: str) -> None:
    """Walk the sheet's records, each of which is a type, a size and that many bytes."""
    height = 0
    width = 0
    row = 0
    offset = 0
    while offset < len(records):
        record_type, offset = _variable_integer(records, offset)
        size, offset = _variable_integer(records, offset)
        if record_type == _ROW_RECORD:
            (row,) = _INDEX.unpack_from(records, offset)
        elif record_type in _CELL_RECORDS:
            (column,) = _INDEX.unpack_from(records, offset)
            if row >= height or column >= width:
                height = max(height, row + 1)
                width = max(width, column + 1)
                limits.SHEET_CELLS.check(height * width, name)
        offset += size


def _variable_integer(records: bytes, offset: int) -> tuple[int, int]:
    """Return a number and the offset after it. Each of up to four bytes has seven of its bits, the lowest first."""
    number = 0
    for place, byte in enumerate(records[offset : offset + 4]):
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return number, offset + place + 1
    raise ValueError("a sheet is damaged or cut short")


class _OdsExtent:
    """Follows an ods file's cells, which have no addresses: a row or a cell says how often it is repeated.

    Only filled cells count, since LibreOffice pads a formatted sheet with blanks to its last row and column.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._rows_passed = 0
        self._columns_passed = 0
        self._width = 0
        self._spaces = 0

    def check(self, content_xml: IO[bytes]) -> None:
        """Raise `DataError` if any sheet spans too many cells."""
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._enter
        parser.ParseFile(content_xml)

    def _enter(self, tag: str, attributes: Mapping[str, str]) -> None:
        if tag in _ODS_CELLS:
            self._columns_passed += int(attributes.get("table:number-columns-repeated", 1))
            if not _ODS_CONTENT_SIGNS.isdisjoint(attributes):
                self._width = max(self._width, self._columns_passed)
                limits.SHEET_CELLS.check(self._rows_passed * self._width, self._name)
        elif tag == "table:table-row":
            self._rows_passed += int(attributes.get("table:number-rows-repeated", 1))
            self._columns_passed = 0
        elif tag == "table:table":
            self._rows_passed = 0
            self._width = 0
        elif tag == "text:s":
            self._spaces += int(attributes.get("text:c", 1))
            limits.WORKBOOK_BYTES.check(self._spaces, self._name)
