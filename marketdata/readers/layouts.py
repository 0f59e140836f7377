"""Recognises how a table of prices is laid out, and so which columns hold which symbol's fields.

| Layout | Headings | Symbols come from |
|---|---|---|
| fields by symbol | `date, AAPL.Open, AAPL.Close, MSFT.Open, MSFT.Close` | The header |
| long | `date, symbol, open, close` | A column |
| one symbol | `date, open, close` | The file's name |
| wide | `date, AAPL, MSFT` | The header |
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Floats
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import find_symbol_column, refuse_other_dates, value_positions, wide_columns
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.grids import HEAD_ROWS
from prereg.marketdata.readers.numbers import parse_numbers
from prereg.marketdata.readers.roles import ColumnGroup, are_field_headings, assign_roles
from prereg.marketdata.readers.securities import find_identifier
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.two_level_headers import two_level_headings
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

_FEWEST_BAR_COLUMNS = 4
_MOST_BAR_COLUMNS = 8
_FEWEST_BARS = 10
_LARGEST_HIGH_OVER_LOW = 1.2
_LARGEST_REGULAR_DIVIDEND = 0.05
"""As a share of the price, for one that is paid on every row."""


@dataclass(frozen=True)
class TableLayout:
    """Where each symbol's values are in a table."""

    kind: str
    """The layout's name, as `prereg inspect` shows it."""
    groups: Sequence[ColumnGroup]
    """A group of columns for each symbol in the header, or a single group if the header names no symbol."""
    headings: Sequence[str]
    """What each of the table's columns is called. Under a two-level header, that is its field."""
    symbol_position: int | None = None
    """The column of symbols, in a long table."""
    identifier_positions: Sequence[int] = ()
    """The columns of a permanent identifier, in a long table. Any column of symbols then holds tickers."""


def find_layout(dated: DatedTable) -> TableLayout:
    """Return the first layout in `LAYOUT_FINDERS` that a table has. Any other table is read as wide.

    Raises:
        DataError: If it is not clear what the columns hold.
    """
    positions = value_positions(dated)
    for finder in LAYOUT_FINDERS:
        layout = finder(dated, positions)
        if layout is not None:
            return layout
    return _wide(dated, positions)


def _fields_by_symbol(dated: DatedTable, positions: Sequence[int]) -> TableLayout | None:
    """Recognise a header that gives each column a symbol and a field. That header alone says which columns count."""
    headings = two_level_headings(dated)
    if headings is None:
        return None
    positions_by_symbol = defaultdict(list)
    for position, heading in enumerate(headings):
        if position > dated.date_position and heading_key(heading.field) in vocabulary.DATE:
            refuse_other_dates(dated, position)
        elif position != dated.date_position and heading.symbol and heading.field:
            positions_by_symbol[symbol_key(heading.symbol)].append(position)
    limits.SYMBOLS.check(len(positions_by_symbol), dated.table.name)

    fields = [heading.field for heading in headings]
    groups = [_group_of(symbol, own, dated.table, fields) for symbol, own in positions_by_symbol.items()]
    return TableLayout("fields by symbol", groups, fields)


def _long(dated: DatedTable, positions: Sequence[int]) -> TableLayout | None:
    """Recognise a table with a column of symbols, a permanent identifier, or both."""
    table = dated.table
    identifier = find_identifier(table, positions)
    if not identifier:
        symbol_position = find_symbol_column(dated, positions)
        if symbol_position is None:
            return None
    else:
        # One part of an identifier, such as a company's gvkey, can serve as a ticker does. The whole of it need not.
        candidates = [position for position in positions if (position,) != identifier]
        is_named = heading_key(table.settings.symbol_column or "") == heading_key(table.headings[identifier[0]])
        if is_named and len(identifier) == 1:
            symbol_position = None
        else:
            symbol_position = table.find_column(vocabulary.SYMBOL, "symbol_column", candidates)
    others = [position for position in positions if position != symbol_position and position not in identifier]
    return TableLayout("long", [assign_roles(table, others)], table.headings, symbol_position, identifier)


def _one_symbol(dated: DatedTable, positions: Sequence[int]) -> TableLayout | None:
    """Recognise a table whose headings are fields, or whose price the settings name."""
    table = dated.table
    headings = [table.headings[position] for position in positions]
    if table.settings.price_column or (are_field_headings(headings) and not _has_div_as_a_ticker(table, positions)):
        return TableLayout("one symbol", [assign_roles(table, positions)], table.headings)
    return None


def _has_div_as_a_ticker(table: Table, positions: Sequence[int]) -> bool:
    """Return whether a column headed DIV is too large on every row to be a dividend on any other column."""
    headings = [table.headings[position] for position in positions]
    if "DIV" not in headings:
        return False
    sample = _first_numbers(table, positions)
    is_div = np.array(headings) == "DIV"
    return bool((sample[is_div][0] > _LARGEST_REGULAR_DIVIDEND * sample[~is_div]).all())


def _first_numbers(table: Table, positions: Sequence[int]) -> Floats:
    """Return the first rows of some columns, shaped (columns, rows)."""
    decimal_mark = table.decimal_mark(positions)
    first_cells = [table.columns[position].slice(0, HEAD_ROWS) for position in positions]
    return np.array([parse_numbers(cells, decimal_mark, "plain").values for cells in first_cells])


LAYOUT_FINDERS: tuple[Callable[[DatedTable, Sequence[int]], TableLayout | None], ...] = (
    _fields_by_symbol,
    _long,
    _one_symbol,
)
"""Tried in order. Each takes a table and its `value_positions`, and returns None if the table is not of its layout."""


def _wide(dated: DatedTable, positions: Sequence[int]) -> TableLayout:
    """Take each column for the price of the symbol that heads it."""
    columns = wide_columns(dated, positions)
    _refuse_bars_as_symbols(dated.table, [column.position for column in columns])
    price_is = dated.table.settings.close_is
    currency_position = dated.table.find_column(vocabulary.CURRENCY, among=positions)
    if currency_position in [column.position for column in columns]:
        currency_position = None  # CCY or CURR over numbers is a ticker.
    groups = [
        ColumnGroup(column.symbol, column.position, price_is=price_is, currency_position=currency_position)
        for column in columns
    ]
    return TableLayout("wide", groups, dated.table.headings)


def _group_of(symbol: str, positions: Sequence[int], table: Table, fields: Sequence[str]) -> ColumnGroup:
    """Assign roles to one symbol's columns as if they were a table of their own, headed by their `fields`."""
    own_table = replace(
        table,
        header=[[fields[position] for position in positions]],
        columns=[table.columns[position] for position in positions],
    )
    return assign_roles(own_table, range(len(positions)), symbol).moved_to(positions)


def _refuse_bars_as_symbols(table: Table, positions: Sequence[int]) -> None:
    """Refuse columns that behave like one symbol's open, high, low and close, headed in an unknown language."""
    if table.settings.values or not _FEWEST_BAR_COLUMNS <= len(positions) <= _MOST_BAR_COLUMNS:
        return
    sample = _first_numbers(table, positions)
    all_positive = (sample > 0).all(axis=0)
    if _look_like_bars(sample[:, all_positive]):
        raise DataError(
            f"{table.name}: {table.list_headings(positions)} look like one symbol's open, high, low and close.",
            f"Name the close with {setting('price_column', 'HEADING')}. "
            f"If they are symbols, say so with {setting('values', 'prices')}.",
        )


def _look_like_bars(sample: Floats) -> bool:
    """Return whether two columns closely enclose two others that often cross. `sample` has shape (columns, rows)."""
    row_count = sample.shape[1]
    if row_count < _FEWEST_BARS:
        return False
    for high, low in permutations(sample, 2):
        is_enclosed = ((sample <= high) & (sample >= low)).all(axis=1)
        if is_enclosed.sum() < _FEWEST_BAR_COLUMNS or not (high < _LARGEST_HIGH_OVER_LOW * low).all():
            continue
        # Symbols that happen to be close in price keep their order, whereas an open and a close change places.
        for one, other in combinations(sample[is_enclosed], 2):
            crossings = np.count_nonzero(np.diff(one > other))
            if crossings > row_count / 3:
                return True
    return False
