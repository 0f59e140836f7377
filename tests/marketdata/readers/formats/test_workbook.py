"""Choosing a workbook's sheet, and reading its cells."""

import io
from datetime import date

import openpyxl
import pytest

from prereg.protocol.errors import DataError


def test_a_workbook_with_two_tables_needs_its_sheet_named(read):
    book = openpyxl.Workbook()
    for title, price in (("old", 1), ("new", 141.264), ("broken", "#DIV/0!")):
        sheet = book.create_sheet(title)
        sheet.append(["date", "A"])
        sheet.append([date(2024, 1, 2), price])
        sheet.append([date(2024, 1, 3), "1,5"])
    saved = io.BytesIO()
    book.save(saved)
    content = saved.getvalue()

    with pytest.raises(DataError, match=r"(?s)'old', 'new'.*--sheet"):
        read(content)
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read(content, sheet="nev")
    with pytest.raises(DataError, match=r"row 2.*#DIV/0!"):
        read(content, sheet="broken")
    assert read(content, sheet="new").fields["close"].dense()[:, 0].tolist() == [141.264, 1.5]
