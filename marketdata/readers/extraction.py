"""Extracts each symbol's series from a dated table whose layout is known.

Every group of columns is parsed whole, and then cut into the rows of each symbol. A wide table has many groups and
one set of rows; a long table has one group and a set of rows for each symbol.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.layouts import Layout
from prereg.marketdata.readers.numbers import Unit, parse_numbers
from prereg.marketdata.readers.roles import ColumnGroup
from prereg.marketdata.readers.series import Series, to_adjusted_scale
from prereg.marketdata.readers.tables import Indices, Table
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.wording import LONGEST_QUOTATION
from prereg.protocol.spec.fields import QUANTITY_FIELDS, SCALED_FIELDS, PriceField
from prereg.protocol.spec.reading import Values

_UNITS: dict[Values | None, Unit] = {
    None: "plain",
    "prices": "plain",
    "returns": "fraction",
    "percent_returns": "percent",
    "rate": "percent",
}
"""How the price column is parsed, by what the `values` setting says that it holds."""
_GROUPS_PER_TASK = 32


@dataclass(frozen=True)
class _ParsedColumn:
    """The values of one field in every row of a table."""

    values: Floats
    unreadable: Mapping[int, str]
    """The text of each cell that holds no number, by row number."""


_ParsedGroup = dict[PriceField, _ParsedColumn]


@dataclass(frozen=True)
class _SymbolRows:
    """The rows of a table that belong to one symbol, in ascending order of date."""

    symbol: str
    """'' if the table has no column of symbols."""
    indices: Indices | slice
    """A slice if the rows are already together and in order, as in many files. Their values are then not copied."""
    dates: Dates
    row_numbers: Indices


def extract_series(
    dated: DatedTable, layout: Layout, decimal_mark: str, rates: Collection[str], default_symbol: str
) -> list[Series]:
    """Return a series for each symbol in a table. Cells that hold no number are recorded in it, and not yet refused.

    Args:
        dated: The table.
        layout: Which of its columns hold what.
        decimal_mark: `.` or `,`.
        rates: The symbols that will be used as interest rates, whose cells may end in `%`.
        default_symbol: The symbol of a series that the table does not name.
    """
    table = dated.table
    settings = table.settings
    rows_by_symbol = _rows_by_symbol(dated, layout.symbol_position)

    def parse(group: ColumnGroup) -> _ParsedGroup:
        symbol = group.symbol or symbol_key(settings.symbol or default_symbol)
        unit = _UNITS["rate" if symbol in rates else settings.values]
        return _parse_group(table, group, decimal_mark, unit)

    series = []
    for group, parsed in zip(layout.groups, _parse_on_threads(parse, layout.groups), strict=True):
        unreadable = {name: column.unreadable for name, column in parsed.items() if column.unreadable}
        for rows in rows_by_symbol:
            series.append(
                Series(
                    symbol=group.symbol or rows.symbol or default_symbol,
                    origin=table.name,
                    dates=rows.dates,
                    fields={name: column.values[rows.indices] for name, column in parsed.items()},
                    row_numbers=rows.row_numbers,
                    values=settings.values,
                    unreadable=unreadable,
                )
            )
    return series


def _rows_by_symbol(dated: DatedTable, symbol_position: int | None) -> list[_SymbolRows]:
    """Divide a table's rows among its symbols. Rows with the same symbol and date keep the file's order."""

    def rows_at(symbol: str, indices: Indices | slice) -> _SymbolRows:
        return _SymbolRows(symbol, indices, dated.dates[indices], dated.table.row_numbers[indices])

    if symbol_position is None:
        order = _sorting_order(dated.dates.view(np.int64))
        return [rows_at("", slice(None) if order is None else order)]

    row_symbols = dated.table.row_symbols(symbol_position)
    symbol_then_date = (row_symbols.codes.astype(np.int64) << 32) + dated.dates.view(np.int64)
    order = _sorting_order(symbol_then_date)
    row_counts = np.bincount(row_symbols.codes).tolist()
    rows_by_symbol = []
    start = 0
    for symbol, row_count in zip(row_symbols.symbols, row_counts, strict=True):
        span = slice(start, start + row_count)
        rows_by_symbol.append(rows_at(symbol, span if order is None else order[span]))
        start += row_count
    return rows_by_symbol


def _sorting_order(keys: Indices) -> Indices | None:
    """Return the indices that sort the keys stably, or None if they are already sorted."""
    if (keys[1:] >= keys[:-1]).all():
        return None
    return np.argsort(keys, kind="stable")


def _parse_on_threads(
    parse: Callable[[ColumnGroup], _ParsedGroup], groups: Sequence[ColumnGroup]
) -> list[_ParsedGroup]:
    """Parse the groups in batches, and return them in order. Arrow releases the interpreter's lock as it works."""

    def parse_batch(start: int) -> list[_ParsedGroup]:
        return [parse(group) for group in groups[start : start + _GROUPS_PER_TASK]]

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        batches = pool.map(parse_batch, range(0, len(groups), _GROUPS_PER_TASK))
    return [parsed for batch in batches for parsed in batch]


def _parse_group(table: Table, group: ColumnGroup, decimal_mark: str, price_unit: Unit) -> _ParsedGroup:
    """Parse a group's columns into price fields, with the open, high and low on the scale of the adjusted close."""
    close = _parse_column(table, group.price_position, decimal_mark, price_unit)
    by_role = {}
    for role, position in group.other_positions.items():
        unit: Unit = "count" if role in QUANTITY_FIELDS else price_unit
        by_role[role] = _parse_column(table, position, decimal_mark, unit)

    fields: _ParsedGroup = {"close": close}
    raw_close = by_role.get("close")
    if raw_close is not None:
        fields["raw_close"] = raw_close
    for name in QUANTITY_FIELDS:
        if name in by_role:
            fields[name] = by_role[name]
    for name in SCALED_FIELDS:
        if f"adjusted_{name}" in by_role:
            fields[name] = by_role[f"adjusted_{name}"]
        elif name in by_role and raw_close is not None:
            raw = by_role[name]
            values = to_adjusted_scale(raw.values, close.values, raw_close.values)
            fields[name] = _ParsedColumn(values, raw_close.unreadable or raw.unreadable)
        elif name in by_role:
            fields[name] = by_role[name]
    return fields


def _parse_column(table: Table, position: int, decimal_mark: str, unit: Unit) -> _ParsedColumn:
    column = table.columns[position]
    numbers = parse_numbers(column, decimal_mark, unit)
    if not numbers.unreadable.size:
        return _ParsedColumn(numbers.values, unreadable={})
    row_numbers = table.row_numbers[numbers.unreadable].tolist()
    texts = [str(cell)[:LONGEST_QUOTATION] for cell in column.take(numbers.unreadable).to_pylist()]
    return _ParsedColumn(numbers.values, unreadable=dict(zip(row_numbers, texts, strict=True)))
