"""Checks the cells that a report says it quotes. The report may be anyone's, so it is scanned and never rendered.

A quotation is an element whose last attribute is `data-cell="TABLE/ROW/COLUMN"` and which holds only text, such as
`<span data-cell="family_summary/3/cagr">4.25%</span>`. Rows count from 1, below the header. Later versions must keep
reading this form. Every repetition in the patterns is bounded, so that no page can make the scan slow.
"""

import re
from collections.abc import Mapping
from decimal import Context, Decimal
from html import unescape

from prereg.analysis.sheet import Sheet
from prereg.artifacts.report.cells import UNDEFINED
from prereg.artifacts.report.number_formats import MINUS, POWER_OF_WORD

# Wider than the form above, so that a mark which a browser would accept cannot slip past unchecked.
_MARK = re.compile(r"""data-cell\s{0,99}=\s{0,99}["']""", re.ASCII | re.IGNORECASE)
_REST_OF_QUOTATION = re.compile(
    r"""
    (?P<table>\w{1,99}) / (?P<row>[1-9]\d{0,8}) / (?P<column>\w{1,99}) ">
    (?P<text>[^<]{0,999})
    </[a-z]{1,9}>
    (?! [\d%] | [.,]\d )  # A digit right after the closing tag would read as part of the number.
    """,
    re.ASCII | re.VERBOSE,
)
_NUMBER = re.compile(
    r"""
    (?P<less_than><?)
    (?P<digits>
        [+-]?
        (?: \d{1,3} (?:,\d{3}){1,9} | \d{1,30} )  # With or without commas between the thousands.
        (?: \.\d{1,30} )?
        (?: e[+-]\d{1,3} )?
    )
    (?P<unit> % | [ ](?:million|billion|trillion) )?
    """,
    re.ASCII | re.VERBOSE,
)
_EXACT = Context(prec=2_100)
"""Has enough digits to subtract any two numbers that `_NUMBER` matches without rounding."""
_LARGEST_BOUND = Decimal("0.001")
"""Only a tiny p-value may be shown as less than something."""
_MOST_FAULTS = 1_000


def misquoted(report: bytes, sheets: Mapping[str, Sheet]) -> list[str]:
    """Return a sentence for each quotation that is not its cell at the precision shown.

    Args:
        report: The contents of `report.html`. A page that quotes nothing is itself a fault.
        sheets: The bundle's tables, by name.
    """
    page = report.decode(errors="replace")
    if not _MARK.search(page):
        return ["data/report.html marks no number as a table's, so it cannot be compared with them."]
    faults: dict[str, None] = {}  # An ordered set.
    for number, mark in enumerate(_MARK.finditer(page), 1):
        quotation = _REST_OF_QUOTATION.match(page, mark.end())
        fault = _fault(quotation, sheets) if quotation else f"has a malformed quotation (no. {number})"
        if fault:
            faults[f"data/report.html {fault}."] = None
        if len(faults) == _MOST_FAULTS:
            return [*faults, "data/report.html was not read further."]
    return list(faults)


def _fault(quotation: re.Match[str], sheets: Mapping[str, Sheet]) -> str | None:
    """Say what is wrong with one quotation, or return None if it is right."""
    sheet = sheets.get(quotation["table"])
    row_number = int(quotation["row"])
    column = quotation["column"]
    place = f"tables/{quotation['table']}.csv, row {row_number}"
    if sheet is None or column not in sheet.columns or row_number > len(sheet.rows):
        return f"quotes {place}, {column}, and there is no such cell"
    row = sheet.rows[row_number - 1]
    position = sheet.columns.index(column)
    text = unescape(quotation["text"])
    if _agrees(text, row[position]):
        return None
    leading_cells = ", ".join(cell[:64] for cell in row[: min(position, 3)])
    return f"shows {text[:40]!r} for {place} ({leading_cells}), {column}, which is {row[position][:40]!r}"


def _agrees(text: str, cell: str) -> bool:
    """Return whether a page's text is the cell itself, or the cell's number rounded to the digits shown."""
    if text == (cell or UNDEFINED):
        return True
    on_page = _NUMBER.fullmatch(text.replace(MINUS, "-"))
    in_table = _NUMBER.fullmatch(cell)
    if not on_page or not in_table or in_table["less_than"] or in_table["unit"]:
        return False
    shown = _decimal(on_page)
    stored = _decimal(in_table)
    if on_page["less_than"]:
        return 0 <= stored < shown <= _LARGEST_BOUND
    last_place = int(shown.as_tuple().exponent)
    if shown == 0 and ("e" in on_page["digits"] or last_place > 0):
        # Otherwise `0e+999` or `0 trillion` would be so coarse a rounding that it agreed with anything.
        return stored == 0
    half_of_last_place = Decimal(f"5e{last_place - 1}")
    return _EXACT.subtract(shown, stored).copy_abs() <= half_of_last_place


def _decimal(number: re.Match[str]) -> Decimal:
    """Return the value of a match of `_NUMBER`. A `Decimal` remembers how many digits were shown."""
    value = Decimal(number["digits"].replace(",", ""))
    if number["unit"] == "%":
        return value.scaleb(-2, _EXACT)
    if number["unit"]:
        return value.scaleb(POWER_OF_WORD[number["unit"].strip()], _EXACT)
    return value
