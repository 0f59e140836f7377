"""Extracts each symbol's series from a dated table whose layout is known.

Every group of columns is parsed whole, and then cut into the rows of each symbol. A wide table has many groups and
one set of rows; a long table has one group and a set of rows for each symbol.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa

from prereg.marketdata.readers import currencies, delistings
from prereg.marketdata.readers.corporate_actions import shows_a_split
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.group_parsing import ParsedGroup, parse_group
from prereg.marketdata.readers.layouts import TableLayout
from prereg.marketdata.readers.numbers import Unit
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.roles import ColumnGroup
from prereg.marketdata.readers.securities import rows_by_security
from prereg.marketdata.readers.series import Series, TickerSpell
from prereg.marketdata.readers.tables import Indices
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.yfinance_files import without_applied_events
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


def extract_series(
    dated: DatedTable, layout: TableLayout, decimal_mark: str, rates: Collection[str], default_symbol: str
) -> list[Series]:
    """Return a series for each symbol and currency. Cells that hold no number are recorded, and not yet refused.

    Args:
        dated: The table.
        layout: Which of its columns hold what.
        decimal_mark: `.` or `,`.
        rates: The symbols that will be used as interest rates, whose cells may end in `%`.
        default_symbol: The symbol of a series that the table does not name.
    """
    table = dated.table
    settings = table.settings
    securities = rows_by_security(dated, layout.symbol_position, layout.identifier_positions)
    if layout.identifier_positions and layout.symbol_position is None and len(securities) == 1:
        (only,) = securities
        file_name = TickerSpell(default_symbol, only.dates[0].item(), only.dates[-1].item())
        securities = [replace(only, tickers=[file_name])]
    crsp_sessions = np.unique(dated.dates) if any(group.is_crsp for group in layout.groups) else None

    for group in layout.groups:
        delistings.refuse_unflagged_endings(layout.headings, group, securities, table.name)

    def parse(group: ColumnGroup) -> ParsedGroup:
        symbol = group.symbol or symbol_key(settings.symbol or default_symbol)
        unit = _UNITS["rate" if symbol in rates else settings.values]
        return parse_group(table, group, decimal_mark, unit)

    found: list[Series] = []
    unproven: list[int] = []
    for group, parsed in zip(layout.groups, _parse_on_threads(parse, layout.groups), strict=True):
        columns = [*parsed.fields.items(), *parsed.adjusters.items()]
        unreadable: dict[str, Mapping[int, str]] = {
            name: column.unreadable for name, column in columns if column.unreadable
        }
        unit = table.units[group.price_position] if table.units else ""
        heading_currency = currencies.in_heading(layout.headings[group.price_position]) or currencies.named_in(unit)
        for rows in securities:
            series = Series(
                symbol=group.symbol or rows.symbol or default_symbol,
                origin=table.name,
                dates=rows.dates,
                fields={name: column.values[rows.indices] for name, column in parsed.fields.items()},
                row_numbers=rows.row_numbers,
                values=settings.values,
                unreadable=unreadable,
                currency=heading_currency or None,
                tickers=rows.tickers,
                adjusters={name: column.values[rows.indices] for name, column in parsed.adjusters.items()},
                close_is=group.price_is,
                unclear_scale=group.unclear_scale,
                crsp_sessions=crsp_sessions,
            )
            series = without_applied_events(series)
            pieces = [series]
            if parsed.currencies is not None:
                pieces = _by_currency(series, parsed.currencies.names, parsed.currencies.codes[rows.indices])
            if parsed.is_raw_close_unproven:
                unproven.extend(range(len(found), len(found) + len(pieces)))
            found.extend(pieces)

    if not any(_shows_raw_close(found[position]) for position in unproven):
        for position in unproven:
            fields = dict(found[position].fields)
            del fields["raw_close"]
            found[position] = replace(found[position], fields=fields)
    return found


def _shows_raw_close(series: Series) -> bool:
    """Return whether a series' `raw_close` jumps at a split. If one does, those of the whole file are taken for raw."""
    return series.values not in RETURN_KINDS and shows_a_split(series.fields["close"], series.fields["raw_close"])


def _by_currency(series: Series, names: Sequence[str], codes: Indices) -> list[Series]:
    """Cut a series into one piece for each currency. A row that names none has that of the row before it."""
    is_named = codes != 0
    named = codes[is_named]
    if not named.size:
        return [series]
    if (named == named[0]).all():
        return [replace(series, currency=names[named[0]])]
    filled = named[np.maximum(np.cumsum(is_named) - 1, 0)]
    return [replace(series.keep_rows(filled == code), currency=names[code]) for code in np.unique(named)]


def _parse_on_threads(parse: Callable[[ColumnGroup], ParsedGroup], groups: Sequence[ColumnGroup]) -> list[ParsedGroup]:
    """Parse the groups in batches, and return them in order. Arrow releases the interpreter's lock as it works."""
    if len(groups) <= _GROUPS_PER_TASK:
        return [parse(group) for group in groups]

    def parse_batch(start: int) -> list[ParsedGroup]:
        return [parse(group) for group in groups[start : start + _GROUPS_PER_TASK]]

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        batches = pool.map(parse_batch, range(0, len(groups), _GROUPS_PER_TASK))
    return [parsed for batch in batches for parsed in batch]
