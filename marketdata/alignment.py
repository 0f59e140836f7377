"""Turns a source's bars into a panel: the rows that count, what cash earns, and who is a member when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.layout import Layout, Rows
from prereg.marketdata.packed import Lives, Packed, PackedFloats, PackedMask, any_present, present
from prereg.marketdata.panel import ContextSeries, Panel, stored_lives
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.fields import QUANTITY_FIELDS, PriceField

if TYPE_CHECKING:
    # An audit needs this module, and not the file readers.
    from prereg.marketdata.readers.membership import Spell

_STALEST_RATE_DAYS = 45
_HIGHEST_ANNUAL_RATE = 2.0


@dataclass(frozen=True)
class _Presence:
    """Where the bars have a value of each field that is read of some symbols."""

    columns: Rows
    """The numbers of those symbols in the bars."""
    masks: Mapping[PriceField, PackedMask]
    """By the bars' dates and all their symbols."""


@dataclass(frozen=True)
class Needs:
    """What a protocol reads of one panel."""

    assets: tuple[PriceField, ...]
    context: Mapping[str, tuple[PriceField, ...]]
    """The fields of each context series, by its name."""
    every_cell: bool = False
    """Whether the layout must be dense. A user's feature may give each symbol its own values before it lists."""


def request_for(data: spec.Data, panel: spec.Panel, needs: Needs) -> Request:
    """Return what to ask a source for: the assets, the cash series and the context series."""
    others = {series.symbol for series in panel.context.values()}
    rates: tuple[str, ...] = ()
    if isinstance(panel.cash, spec.RateCash):
        rates = (panel.cash.symbol,)
        others.add(panel.cash.symbol)
    elif isinstance(panel.cash, str):
        others.add(panel.cash)
    may_be_absent = set(panel.symbols) - others if panel.membership else set()
    return Request(
        symbols=tuple(sorted({*panel.symbols, *others})),
        start=data.start,
        end=data.end,
        fields=tuple(sorted(set(needs.assets).union(*needs.context.values()))),
        rates=rates,
        may_be_absent=tuple(sorted(may_be_absent)),
    )


def align(bars: Bars, data: spec.Data, panel: spec.Panel, needs: Needs, spells: Sequence["Spell"]) -> Panel:
    """Build a panel from the rows that the protocol's alignment allows. Nothing is filled or substituted.

    Args:
        bars: The answer to `request_for`.
        data: The protocol's `data` section.
        panel: The protocol's description of this panel.
        needs: The fields to keep.
        spells: The rows of the panel's membership table, if it has one.

    Raises:
        DataError: A field, a member's spells or a cash rate is missing.
    """
    symbols = tuple(sorted(panel.symbols))
    assets = _presence(bars, symbols, needs.assets)
    others = [_presence(bars, [series.symbol], needs.context[name]) for name, series in panel.context.items()]
    rows = _rows_to_keep(bars, data, panel, assets, others)
    dates = bars.dates[rows]
    first_evaluated = int(np.searchsorted(dates, np.datetime64(data.evaluation_start)))

    if needs.every_cell:
        limits.MATRIX.check(len(rows) * len(symbols), "The panel")
        layout = Layout.dense(len(rows), len(symbols))
    else:
        layout = _layout_for(any_present(bars.fields[field] for field in needs.assets), rows, assets.columns)
    fields = {field: _packed(bars.fields[field], rows, assets.columns, layout) for field in needs.assets}
    members = present(fields["close"])
    if panel.membership:
        eligible = _eligible(layout, _spell_rows(dates, symbols, spells, panel.membership))
        members = members.with_cells(members.cells & eligible.cells)

    context = {}
    for name, series in panel.context.items():
        values = {field: _series(bars, series.symbol, field)[rows, None] for field in needs.context[name]}
        context[name] = ContextSeries(values, series.lag_sessions)
    return Panel(
        dates=dates,
        symbols=symbols,
        fields=fields,
        context=context,
        cash_returns=_cash_returns(bars, rows, data, panel, first_evaluated),
        members=members,
        survivors=np.asarray(members.rows(slice(-1, None)).dense().any(axis=0)),
        first_evaluated=first_evaluated,
        sessions_per_year=data.sessions_per_year,
        delisting_return=data.delisting_return or 0.0,
    )


def _columns_of(bars: Bars, symbols: Sequence[str]) -> Rows:
    column_of = {symbol: column for column, symbol in enumerate(bars.symbols)}
    return np.array([column_of[symbol] for symbol in symbols], dtype=np.intp)


def _series(bars: Bars, symbol: str, field: PriceField = "close") -> Floats:
    """Return one symbol's values on all the bars' dates."""
    return bars.fields[field].take(slice(None), np.array([bars.symbols.index(symbol)]))[:, 0]


def _presence(bars: Bars, symbols: Sequence[str], fields: Sequence[PriceField]) -> _Presence:
    """Return where the symbols have each field. Refuses a symbol that has closes, and none of another field."""
    columns = _columns_of(bars, symbols)
    masks = {field: present(bars.fields[field]) for field in fields}
    priced = masks["close"].ever()[columns]
    for field, has_value in masks.items():
        lacking = priced & ~has_value.ever()[columns]
        if lacking.any():
            raise DataError(
                f"The protocol reads the {field} of {symbols[int(lacking.argmax())]}, and the prices have none.",
                "Give prices with that field.",
            )
    return _Presence(columns, masks)


def _rows_to_keep(
    bars: Bars, data: spec.Data, panel: spec.Panel, assets: _Presence, context: Sequence[_Presence]
) -> Rows:
    """A row needs some asset's close, and a cash fund's. Complete rows need every field but volume, of every series."""
    keep = assets.masks["close"].any_of(assets.columns)
    if isinstance(panel.cash, str):
        keep &= ~np.isnan(_series(bars, panel.cash))
    if data.alignment == "complete_rows":
        for presence in (assets, *context):
            for field in presence.masks.keys() - set(QUANTITY_FIELDS):
                keep &= presence.masks[field].all_of(presence.columns)
    return np.flatnonzero(keep)


def _layout_for(has_value: PackedMask, rows: Rows, columns: Rows) -> Layout:
    """Choose a layout that stores every value in some rows and columns of the bars."""
    valued = has_value.rows(rows).lives()
    lives = stored_lives(Lives(valued.first[columns], valued.last[columns]), len(rows))
    return Layout.of_lives(len(rows), lives.first, lives.last)


def _packed(source: PackedFloats, rows: Rows, columns: Rows, layout: Layout) -> PackedFloats:
    """Copy some rows and columns of the bars into a layout, with no dense copy on the way."""
    packed = Packed(layout, np.empty(layout.n_cells))
    for block, matrix in packed.blocks():
        wanted = columns[layout.symbols_in(block)]
        matrix[:, : len(wanted)] = source.take(rows[block.rows], wanted)
        matrix[:, len(wanted) :] = np.nan
    return packed


@dataclass(frozen=True)
class _SpellRows:
    """For each spell of membership: its symbol's number, its first row, and the row after its last."""

    symbols: Rows
    starts: Rows
    stops: Rows


def _spell_rows(dates: Dates, symbols: Sequence[str], spells: Sequence["Spell"], table: spec.Membership) -> _SpellRows:
    """Find the rows of the panel's symbols' spells. Refuses a symbol that has no spell."""
    number_of = {symbol_key(symbol): number for number, symbol in enumerate(symbols)}
    renames = {symbol_key(old): symbol_key(new) for old, new in table.renames.items()}
    unlisted = set(number_of)
    numbers = []
    added = []
    removed = []
    for spell in spells:
        symbol = renames.get(spell.symbol, spell.symbol)
        if symbol in number_of:
            unlisted.discard(symbol)
            numbers.append(number_of[symbol])
            added.append(spell.added or date.min)
            removed.append(spell.removed or date.max)
    if unlisted:
        raise DataError(
            f"{table.file} does not list {', '.join(sorted(unlisted)[:10])}.",
            "Add their spells, or map the table's spelling to theirs in membership.renames.",
        )
    return _SpellRows(
        symbols=np.array(numbers, dtype=np.intp),
        starts=np.searchsorted(dates, np.array(added, dtype="datetime64[D]")),
        stops=np.searchsorted(dates, np.array(removed, dtype="datetime64[D]")),
    )


def _eligible(layout: Layout, spells: _SpellRows) -> PackedMask:
    """Mark the cells that lie inside a spell."""
    eligible = Packed(layout, np.zeros(layout.n_cells, dtype=np.bool_))
    if not layout.n_rows:
        return eligible
    for block, mask in eligible.blocks():
        places = block.places[spells.symbols]
        stored = layout.stores(block.start, spells.symbols)
        starts = np.maximum(spells.starts - block.start, 0)
        stops = spells.stops - block.start
        for spell in np.flatnonzero(stored & (starts < len(mask)) & (stops > 0)):
            mask[starts[spell] : stops[spell], places[spell]] = True
    return eligible


def _cash_returns(bars: Bars, rows: Rows, data: spec.Data, panel: spec.Panel, first_evaluated: int) -> Floats:
    """Return what cash earns on each kept row: a rate's interest, a fund's return, or nothing."""
    returns = np.zeros(len(rows))
    if isinstance(panel.cash, spec.RateCash):
        dates = bars.dates[rows]
        rates = _annual_rates(bars, panel.cash, dates[:-1], max(first_evaluated - 1, 0))
        returns[1:] = rates * _year_fractions(dates, panel.cash, data.sessions_per_year)
    elif isinstance(panel.cash, str):
        prices = _series(bars, panel.cash)[rows]
        returns[1:] = prices[1:] / prices[:-1] - 1
    return returns


def _annual_rates(bars: Bars, cash: spec.RateCash, dates: Dates, first_needed: int) -> Floats:
    """Return the latest rate on or before each date, as a fraction.

    A missing or stale rate is refused from position `first_needed` on. Before that, it counts as zero.
    """
    quoted = _series(bars, cash.symbol)
    known = ~np.isnan(quoted)
    rate_dates = bars.dates[known]
    annual = quoted[known] / (100 if cash.unit == "percent" else 1)
    if not len(annual) or np.abs(annual).max() > _HIGHEST_ANNUAL_RATE:
        raise DataError(f"{cash.symbol} is empty, or implies a rate above 200% a year.", "Check the cash rate's unit.")
    latest = np.searchsorted(rate_dates, dates, side="right") - 1
    stale = (latest < 0) | ((dates - rate_dates[latest]).astype(int) > _STALEST_RATE_DAYS)
    uncovered = dates[first_needed:][stale[first_needed:]]
    if len(uncovered):
        problem = f"{cash.symbol} has no rate in the {_STALEST_RATE_DAYS} days up to {uncovered[0]}."
        raise DataError(problem, "Extend it.")
    return np.where(stale, 0.0, annual[latest])


def _year_fractions(dates: Dates, cash: spec.RateCash, sessions_per_year: int) -> Floats | float:
    """Return the time from each date to the next, in years by the rate's day count."""
    if cash.day_count == "sessions":
        return 1 / sessions_per_year
    days_per_year = 360 if cash.day_count == "actual_360" else 365
    years: Floats = np.diff(dates).astype(int) / days_per_year
    return years
