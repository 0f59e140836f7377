"""Reads a header that gives each column both a symbol and a field.

It may do so in two rows, in either order, as yfinance writes them:

    Price    Close  Close  Open  Open
    Ticker   AAPL   MSFT   AAPL  MSFT

or in one row of joined headings, such as `AAPL.Close` or `Close_AAPL`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.roles import are_field_headings
from prereg.marketdata.readers.vocabulary import CLOSE_ROLES, heading_key, role_of
from prereg.protocol.spec.reading import ReadSettings

_FIELD_ROW_LABELS = ("price", "attributes", "field", "fields")
"""What libraries call the row of fields. A row's label is its cell in the column of dates."""
_JOINT = re.compile("[._ ]")
_CHARACTERS_SEARCHED_FOR_A_JOINT = 80


@dataclass(frozen=True)
class TwoLevelHeading:
    """A column's symbol and field, as the header spells them. Either may be blank."""

    symbol: str
    field: str


def two_level_headings(dated: DatedTable) -> list[TwoLevelHeading] | None:
    """Return the symbol and field of every column, or None if the header does not give both."""
    return (
        _from_two_rows(dated)
        or _from_joined_headings(dated, field_first=False)
        or _from_joined_headings(dated, field_first=True)
    )


def _from_two_rows(dated: DatedTable) -> list[TwoLevelHeading] | None:
    """Look upwards from the data for a row of symbols and a row of fields, which must give every close a symbol."""
    table = dated.table
    first_value_position = dated.date_position + 1
    symbols: Sequence[str] = ()
    fields: Sequence[str] = ()
    for row in reversed(table.header):
        cells = [cell for cell in row[first_value_position:] if cell]
        if not cells:
            continue
        label = heading_key(row[dated.date_position])
        if not _may_label_a_level(label):
            break
        if _is_row_of_fields(label, cells, table.settings):
            fields = fields or row
        elif not any(is_date(cell, table.settings) for cell in cells):
            symbols = symbols or row
    if not symbols or not fields:
        return None
    if any(heading_key(field) in vocabulary.SYMBOL for field in fields):
        return None  # A long table under a title.

    if table.header.index(symbols) < table.header.index(fields):
        symbols = _fill_merged_cells(symbols, first_value_position)
    else:
        fields = _fill_merged_cells(fields, first_value_position)
    headings = [TwoLevelHeading(symbol, field) for symbol, field in zip(symbols, fields, strict=True)]
    for heading in headings[first_value_position:]:
        if role_of(heading.field) in CLOSE_ROLES and not heading.symbol:
            return None
    return headings


def _may_label_a_level(label: str) -> bool:
    """Return whether a row with this label can be one of symbols or of fields. Any other is a title."""
    return (
        not label
        or label in _FIELD_ROW_LABELS
        or label in vocabulary.SYMBOL
        or vocabulary.DATE.get(label) == vocabulary.ORDINARY_DATE_RANK
    )


def _is_row_of_fields(label: str, cells: Sequence[str], settings: ReadSettings) -> bool:
    if label in vocabulary.SYMBOL:
        return False
    if label in _FIELD_ROW_LABELS and all(map(role_of, cells)):
        return True
    return are_field_headings(cells) or settings.price_column in cells


def _fill_merged_cells(upper_row: Sequence[str], first_value_position: int) -> list[str]:
    """Copy each heading into the blanks to its right, since a merged cell has its text in its first column only."""
    filled = [""] * first_value_position
    for cell in upper_row[first_value_position:]:
        filled.append(cell or filled[-1])
    return filled


def _from_joined_headings(dated: DatedTable, *, field_first: bool) -> list[TwoLevelHeading] | None:
    """Split every heading into a symbol and a field. None unless all can be split and every symbol has a close."""
    headings = []
    for position, joined in enumerate(dated.table.headings):
        if position == dated.date_position or not joined:
            headings.append(TwoLevelHeading(symbol="", field=""))
            continue
        heading = _split_heading(joined, field_first=field_first)
        if heading is None:
            return None
        headings.append(heading)
    symbols = {heading.symbol for heading in headings if heading.symbol}
    symbols_with_a_close = {heading.symbol for heading in headings if role_of(heading.field) in CLOSE_ROLES}
    if symbols_with_a_close and symbols <= symbols_with_a_close:
        return headings
    return None


def _split_heading(joined: str, *, field_first: bool) -> TwoLevelHeading | None:
    """Split off the longest field that a heading starts or ends with. `AAPL Adj Close` is AAPL's adjusted close."""
    if role_of(joined) in CLOSE_ROLES:
        return None  # `Adj Close` is not the close of ADJ.
    cuts = [joint.start() for joint in _JOINT.finditer(joined[:_CHARACTERS_SEARCHED_FOR_A_JOINT])]
    if field_first:
        splits = [TwoLevelHeading(field=joined[:cut], symbol=joined[cut + 1 :]) for cut in reversed(cuts)]
    else:
        splits = [TwoLevelHeading(symbol=joined[:cut], field=joined[cut + 1 :]) for cut in cuts]
    for split in splits:
        if role_of(split.field):
            return split
    return None
