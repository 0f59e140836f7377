"""Turns a source's bars into a panel: the rows that count, what cash earns, and who is a member when."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from prereg.marketdata import benchmarks, limits, universe
from prereg.marketdata.bars import Bars, Floats, Request
from prereg.marketdata.cash import cash_returns
from prereg.marketdata.factors import factor_returns
from prereg.marketdata.firms import Firms
from prereg.marketdata.layout import Layout, Rows
from prereg.marketdata.packed import Cells, Item, Lives, Packed, PackedMask, any_of_masks, present
from prereg.marketdata.panel import ContextSeries, Panel, stored_lives
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.fields import QUANTITY_FIELDS, RAW_CLOSE_REMEDY, PriceField

if TYPE_CHECKING:
    # An audit needs this module, and not the file readers.
    from prereg.marketdata.readers.membership import Spell


@dataclass(frozen=True)
class _Presence:
    """Where the bars have a value of each field that is read of some symbols, or show a halt."""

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
    dense_history: bool = False
    """Whether a user's rule is handed the panel as dense frames."""
    for_switches: tuple[PriceField, ...] = ()
    """Those of `assets` that only a switch reads."""
    factors: tuple[str, ...] = ()
    """The symbols of the factor models' series."""
    benchmarks: Mapping[str, tuple[PriceField, ...]] = dataclasses.field(default_factory=dict)
    """The fields of each symbol that a benchmark holds. They are among those of `assets`."""


def request_for(data: spec.Data, panel: spec.Panel, needs: Needs) -> Request:
    """Return what to ask a source for: the assets, cash, context series and factors, and what benchmarks hold."""
    others = {*needs.factors, *(series.symbol for series in panel.context.values())}
    if panel.cash_symbol:
        others.add(panel.cash_symbol)
    rates = (panel.cash.symbol,) if isinstance(panel.cash, spec.RateCash) else ()
    only_for_benchmarks = needs.benchmarks.keys() - {*panel.symbols, *others}
    others.update(needs.benchmarks)
    is_developing = data.development is not None and data.end <= data.development.end
    may_list_later = panel.membership is not None or (is_developing and data.alignment == "ragged")
    may_be_absent = set(panel.symbols) - others if may_list_later else set()
    any_currency = {series.symbol for series in panel.context.values() if series.symbol != panel.cash}
    any_currency -= {*panel.symbols, *needs.benchmarks}
    if data.local_currency_returns:
        any_currency = {*panel.symbols, *others}
    return Request(
        symbols=tuple(sorted({*panel.symbols, *others})),
        start=data.start,
        end=data.end,
        fields=tuple(sorted(set(needs.assets).union(*needs.context.values()))),
        rates=rates,
        may_be_absent=tuple(sorted(may_be_absent)),
        any_currency=tuple(sorted(any_currency)),
        only_for_benchmarks=tuple(sorted(only_for_benchmarks)),
        frequency=data.frequency,
    )


def align(
    bars: Bars,
    data: spec.Data,
    panel: spec.Panel,
    needs: Needs,
    spells: Sequence["Spell"],
    reused: universe.Successions | None = None,
) -> Panel:
    """Build a panel from the rows that the protocol's alignment allows. Nothing is filled or substituted.

    A halted session keeps its row under either alignment, and the halted asset has no price on it.

    Args:
        bars: The answer to `request_for`.
        data: The protocol's `data` section.
        panel: The protocol's description of this panel.
        needs: The fields to keep.
        spells: The rows of the panel's membership table, if it has one.
        reused: The tickers that passed from one firm to another.

    Raises:
        DataError: A field, a member's spells, a cash rate or a factor's return is missing, or the panel is too large.
    """
    if data.alignment == "complete_rows":
        _refuse_ended_firms(bars, panel, reused or {})
    tickers = tuple(sorted(panel.symbols))
    assets = _presence(bars, tickers, needs.assets)
    rows = _rows_to_keep(bars, data, panel, needs, assets)
    dates = bars.dates[rows]
    first_evaluated = int(np.searchsorted(dates, np.datetime64(data.evaluation_start)))

    firms = universe.firms_of(tickers, reused or {}, dates)
    selection = _Selection(rows, assets.columns[firms.ticker_numbers], firms)
    if needs.every_cell or needs.dense_history:
        limits.MATRIX.check(len(rows) * len(selection.columns), "The panel, as Python code is handed it,")
    if needs.every_cell:
        layout = Layout.dense(len(rows), len(selection.columns))
    else:
        layout = selection.layout_for(any_of_masks(assets.masks.values()))
    halts = selection.packed(bars.halted, layout, blank=False).nonzero() if bars.halted else Cells.none()
    fields = {field: selection.packed(bars.fields[field], layout, blank=np.nan) for field in needs.assets}
    for values in fields.values():
        values.cells[layout.positions(*halts)] = np.nan

    context = {}
    for name, series in panel.context.items():
        columns = {field: bars.series(series.symbol, field)[rows, None] for field in needs.context[name]}
        context[name] = ContextSeries(columns, series.lag_sessions)
    aligned = Panel(
        dates=dates,
        symbols=firms.names(dates),
        fields=fields,
        context=context,
        cash_returns=cash_returns(bars, rows, data, panel, first_evaluated),
        members=present(fields["close"]),
        survivors=np.ones(len(selection.columns), dtype=np.bool_),
        first_evaluated=first_evaluated,
        sessions_per_year=data.sessions_per_year,
        delisting_return=data.delisting_return or 0.0,
        halts=halts,
        reused=firms if firms.any_reused else None,
        frequency=data.frequency,
        benchmark_prices={
            symbol: benchmarks.prices_of(bars, rows, symbol, own) for symbol, own in needs.benchmarks.items()
        },
    )
    if bars.delisting_returns is not None:
        aligned = _with_stated_delistings(aligned, bars.delisting_returns[selection.columns])
    if panel.membership:
        aligned = aligned.within(universe.spell_rows(dates, firms, spells, panel))
    survivors = aligned.eligible.rows(slice(-1, None)).ever()
    return replace(aligned, survivors=survivors, factors=factor_returns(bars, needs.factors, aligned))


def _refuse_ended_firms(bars: Bars, panel: spec.Panel, reused: universe.Successions) -> None:
    """Complete rows would drop every date after a firm's end, and with them what its holders lost."""
    remedy = 'Set data.alignment to "ragged", with a delisting_return.'
    if reused:
        ticker = min(reused)
        raise DataError(
            f"{ticker} has a gap in its prices while it is out of the universe, so it is another firm from "
            f"{reused[ticker][0]}. Complete rows cannot hold a firm that ends.",
            f"{remedy} If it is one firm, extend its spell over the gap.",
        )
    if bars.delisting_returns is None:
        return
    for column in np.flatnonzero(~np.isnan(bars.delisting_returns)).tolist():
        last_rows = bars.closes_of(column).rows[-1:]
        if bars.symbols[column] in panel.symbols and (last_rows < len(bars.dates) - 1).any():
            raise DataError(
                f"{bars.symbols[column]} is delisted after {bars.dates[last_rows[0]]}, with a return that complete "
                "rows would leave out.",
                f"{remedy} Or end the study earlier.",
            )


def _with_stated_delistings(panel: Panel, of_ticker: Floats) -> Panel:
    """Prefer the delisting returns that the source gives: by firm, its ticker's or NaN. Each is the last firm's."""
    is_last_firm = panel.firms.stop_rows(len(panel.dates)) == len(panel.dates)
    stated = is_last_firm & ~np.isnan(of_ticker)
    returns = np.where(stated, of_ticker, panel.delisting_return)
    return replace(panel, delisting_return=returns, stated_delistings=stated)


def _presence(bars: Bars, symbols: Sequence[str], fields: Sequence[PriceField]) -> _Presence:
    """Return where the symbols have each field. Refuses a symbol that has closes, and none of another field."""
    columns = bars.columns_of(symbols)
    masks = {field: present(bars.fields[field]) for field in fields}
    priced = masks["close"].ever()[columns]
    for field, has_value in masks.items():
        lacking = priced & ~has_value.ever()[columns]
        if lacking.any():
            raise DataError(
                f"The protocol reads the {field} of {symbols[int(lacking.argmax())]}, and the prices have none.",
                RAW_CLOSE_REMEDY if field == "raw_close" else "Give prices with that field.",
            )
    if bars.halted:
        masks = {field: any_of_masks([has_value, bars.halted]) for field, has_value in masks.items()}
    return _Presence(columns, masks)


def _rows_to_keep(bars: Bars, data: spec.Data, panel: spec.Panel, needs: Needs, assets: _Presence) -> Rows:
    """A row needs some asset's close, and a cash fund's. Complete rows need every field but volume, of every series.

    A field that only a switch reads is not needed, or adding the switch would change the baseline's rows.
    """
    keep = assets.masks["close"].any_of(assets.columns)
    if isinstance(panel.cash, str):
        keep &= ~np.isnan(bars.series(panel.cash))
    context = [_presence(bars, [series.symbol], needs.context[name]) for name, series in panel.context.items()]
    if data.alignment == "complete_rows":
        for field in assets.masks.keys() - {*QUANTITY_FIELDS, *needs.for_switches}:
            keep &= assets.masks[field].all_of(assets.columns)
        for presence in context:
            for field in presence.masks.keys() - set(QUANTITY_FIELDS):
                keep &= presence.masks[field].all_of(presence.columns)
    return np.flatnonzero(keep)


@dataclass(frozen=True)
class _Selection:
    """The cells of the bars that make a panel."""

    rows: Rows
    columns: Rows
    """By firm, the column of its ticker."""
    firms: Firms

    def layout_for(self, has_value: PackedMask) -> Layout:
        """Choose a layout that stores every marked cell of the selection."""
        n_rows = len(self.rows)
        valued = has_value.rows(self.rows).lives()
        first = np.maximum(valued.first[self.columns], self.firms.first_rows)
        last = np.minimum(valued.last[self.columns], self.firms.stop_rows(n_rows) - 1)
        lives = stored_lives(Lives(first, last), n_rows)
        return Layout.of_lives(n_rows, lives.first, lives.last)

    def packed(self, source: Packed[Item], layout: Layout, blank: float) -> Packed[Item]:
        """Copy the selection into a layout, with no dense copy on the way. Every other cell is `blank`."""
        packed = Packed(layout, np.empty(layout.n_cells, source.cells.dtype))
        stop_rows = self.firms.stop_rows(layout.n_rows)
        for block, matrix in packed.blocks():
            firms = layout.symbols_in(block)
            matrix[:, : len(firms)] = source.take(self.rows[block.rows], self.columns[firms])
            matrix[:, len(firms) :] = blank
            if self.firms.any_reused:
                rows = np.arange(block.start, block.stop)[:, None]
                of_another_firm = (rows < self.firms.first_rows[firms]) | (rows >= stop_rows[firms])
                matrix[:, : len(firms)][of_another_firm] = blank
        return packed
