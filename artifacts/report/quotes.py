"""Checks the cells that a report says it quotes. The report may be anyone's, so it is scanned and never rendered.

A quotation is an element whose last attribute is `data-cell="TABLE/ROW/COLUMN"` and which holds only text. Rows count
from 1, below the header. Later versions must keep reading this form.
"""

import re
from collections.abc import Mapping
from decimal import Context, Decimal
from html import unescape

from prereg.analysis.sheet import Sheet
from prereg.artifacts.report.cells import MINUS, UNDEFINED

_MARK = re.compile(r"""data-cell\s{0,99}=\s{0,99}["']""", re.ASCII | re.IGNORECASE)
# A digit right after the closing tag would read as part of the number.
_QUOTATION = re.compile(r'(\w{1,99})/([1-9]\d{0,8})/(\w{1,99})">([^<]{0,999})</[a-z]{1,9}>(?![\d%]|[.,]\d)', re.ASCII)
_FIGURE = re.compile(r"(<?)([+-]?(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?(?:e[+-]\d{1,3})?)(%?)", re.ASCII)
_EXACT = Context(prec=2_100)
_LARGEST_BOUND = Decimal("0.001")
"""Only a tiny p-value may be shown as less than something."""
_MOST_FAULTS = 1_000


def misquoted(report: bytes, sheets: Mapping[str, Sheet]) -> list[str]:
    """Each quotation that is not its cell at the precision shown."""
    page = report.decode(errors="replace")
    if not _MARK.search(page):
        return ["data/report.html marks no number as a table's, so it cannot be compared with them."]
    faults: dict[str, None] = {}
    for examined, mark in enumerate(_MARK.finditer(page)):
        quotation = _QUOTATION.match(page, mark.end())
        fault = _fault(sheets, *quotation.groups()) if quotation else f"has a malformed quotation (no. {examined + 1})"
        if fault:
            faults[f"data/report.html {fault}."] = None
        if len(faults) == _MOST_FAULTS:
            return [*faults, "data/report.html was not read further."]
    return list(faults)


def _fault(sheets: Mapping[str, Sheet], table: str, number: str, column: str, markup: str) -> str | None:
    sheet, place = sheets.get(table), f"tables/{table}.csv, row {number}"
    if sheet is None or column not in sheet.columns or int(number) > len(sheet.rows):
        return f"quotes {place}, {column}, and there is no such cell"
    row, position, text = sheet.rows[int(number) - 1], sheet.columns.index(column), unescape(markup)
    if _agrees(text, row[position]):
        return None
    names = ", ".join(cell[:64] for cell in row[: min(position, 3)])
    return f"shows {text[:40]!r} for {place} ({names}), {column}, which is {row[position][:40]!r}"


def _agrees(text: str, cell: str) -> bool:
    if text == (cell or UNDEFINED):
        return True
    figure, stored = _FIGURE.fullmatch(text.replace(MINUS, "-")), _FIGURE.fullmatch(cell)
    if not figure or not stored or stored[1] or stored[3]:
        return False
    shown = Decimal(figure[2].replace(",", "")).scaleb(-2 if figure[3] else 0, _EXACT)
    value = Decimal(stored[2].replace(",", ""))
    if figure[1]:
        return 0 <= value < shown <= _LARGEST_BOUND
    if not shown and "e" in figure[2]:
        return not value
    half_unit = Decimal((0, (5,), int(shown.as_tuple().exponent) - 1))
    return _EXACT.subtract(shown, value).copy_abs() <= half_unit
