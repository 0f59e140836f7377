"""A panel: one universe's prices on a common calendar, with its cash returns and its members."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.dataset_periods import lined_up
from prereg.marketdata.datasets import KnownValues, Records
from prereg.marketdata.firms import Firms
from prereg.marketdata.layout import Layout, Mask, Rows
from prereg.marketdata.packed import Cells, Lives, Packed, PackedFloats, PackedMask, present
from prereg.marketdata.periods import period_ends
from prereg.protocol.spec.fields import CLOSE_FIELDS, QUANTITY_FIELDS, PriceField
from prereg.protocol.spec.frequency import Frequency

LATE_SESSIONS = 5
"""For this many sessions without a price, an asset is only late: it stays eligible, and is not taken as delisted."""

_NO_CELLS = Cells.none()


def late_sessions(frequency: Frequency) -> int:
    """Return for how many rows an asset may be only late. A whole week or month with no price is no holiday."""
    return LATE_SESSIONS if frequency == "daily" else 0


class SpellRows(NamedTuple):
    """For each spell of membership: its symbol's number, its first row, and the row after its last."""

    symbols: Rows
    starts: Rows
    stops: Rows

    def mask(self, layout: Layout) -> PackedMask:
        """Mark the cells that lie inside a spell."""
        inside = Packed(layout, np.zeros(layout.n_cells, dtype=np.bool_))
        if not layout.n_rows:
            return inside
        for block, mask in inside.blocks():
            places = block.places[self.symbols]
            stored = layout.stores(block.start, self.symbols)
            starts = np.maximum(self.starts - block.start, 0)
            stops = self.stops - block.start
            for spell in np.flatnonzero(stored & (starts < len(mask)) & (stops > 0)):
                mask[starts[spell] : stops[spell], places[spell]] = True
        return inside


class Late(NamedTuple):
    """Some cells in which an asset has no price, each with the last that it had."""

    cells: Cells
    last_priced: Rows
    """For each cell, the row of that asset's last price."""

    def only(self, chosen: Mask) -> "Late":
        """Return some of the cells."""
        return Late(self.cells.only(chosen), self.last_priced[chosen])

    def carried(self, values: PackedFloats, rows: Rows) -> PackedFloats:
        """Return some ascending rows of the values, in which each late asset keeps what it had at its last price."""
        cells, last_priced = self.only(np.isin(self.cells.rows, rows))
        among_rows = Cells(np.searchsorted(rows, cells.rows), cells.symbols)
        return values.rows(rows).replaced(among_rows, values.at(last_priced, cells.symbols))


@dataclass(frozen=True)
class ContextSeries:
    """A series beside a panel's assets: one that strategies may read but not hold, or one that a benchmark holds."""

    fields: Mapping[PriceField, Floats]
    """Each has one column, and one row for each of the panel's dates. The lag has not been applied."""
    lag_sessions: int
    halted: Mask | bool = False
    """By row: whether a benchmark cannot trade it at its close."""

    def lagged(self, field: PriceField) -> Floats:
        """Return what was known of a field on each row, as one column."""
        values = self.fields[field]
        unknown = np.full((self.lag_sessions, 1), np.nan)
        return np.concatenate([unknown, values])[: len(values)]


@dataclass(frozen=True)
class Panel:
    """Prices by row (one session) and by symbol, both ascending. An asset cannot trade where it has no price.

    The fields and the members share one layout, which stores at least the rows that `stored_lives` gives.
    """

    dates: Dates
    symbols: tuple[str, ...]
    """One for each firm. Where a ticker was reused, each later firm's name adds the date on which it listed."""
    fields: Mapping[PriceField, PackedFloats]
    context: Mapping[str, ContextSeries]
    cash_returns: Floats
    """What cash earns on each row, since the row before."""
    members: PackedMask
    """Where an asset has a price and is in the universe. Only these cells train a model, or judge a prediction."""
    survivors: Mask
    """By symbol: whether it is eligible on the last row."""
    first_evaluated: int
    """The first row of the evaluation window. Earlier rows are only history."""
    sessions_per_year: int
    delisting_return: Floats | float
    """What a holder gets when an asset is delisted: by symbol, or the same for all."""
    stated_delistings: Mask | bool = False
    """By symbol: whether the source says that it was delisted, so that it is not merely late at the panel's end."""
    settled_delistings: Rows | None = None
    """The `delisting_rows` of a longer panel, which tells a pause at this one's end from a delisting."""
    halts: Cells = _NO_CELLS
    """Where the source shows an asset as listed but not trading. Every field is missing there."""
    spells: SpellRows | None = None
    """When each asset is in the universe. Without them, every asset always is."""
    reused: Firms | None = None
    """Which ticker each firm had, if some ticker had more than one."""
    datasets: Mapping[str, KnownValues] = dataclasses.field(default_factory=dict)
    frequency: Frequency = "daily"
    factors: Mapping[str, Floats] = dataclasses.field(default_factory=dict)
    """Each factor's return on each row. It is NaN before the evaluation window. No strategy reads them."""
    benchmark_prices: Mapping[str, ContextSeries] = dataclasses.field(default_factory=dict)
    """By symbol, what the benchmarks hold. No strategy reads them, so `until` leaves them out."""

    @property
    def layout(self) -> Layout:
        """Which cells the fields and the members store."""
        return self.members.layout

    @property
    def close(self) -> PackedFloats:
        """The adjusted closes."""
        return self.fields["close"]

    @cached_property
    def firms(self) -> Firms:
        """The ticker of each of the panel's columns."""
        return self.reused or Firms.one_each(self.symbols)

    @cached_property
    def late(self) -> Late:
        """Where an asset has no price, but had one in the last `late_sessions`, whether or not it is a member."""
        return _late(present(self.close), late_sessions(self.frequency))

    @cached_property
    def halted(self) -> Late:
        """The halted cells that follow some price."""
        last_priced = np.full(len(self.halts.rows), -1)
        by_symbol = np.argsort(self.halts.symbols, kind="stable")
        symbols, starts = np.unique(self.halts.symbols[by_symbol], return_index=True)
        for symbol, own in zip(symbols.tolist(), np.split(by_symbol, starts)[1:], strict=True):
            stored = self.close.column(symbol)
            priced = np.append(-1, stored.first_row + np.flatnonzero(~np.isnan(stored.values)))
            last_priced[own] = priced[priced.searchsorted(self.halts.rows[own]) - 1]
        return Late(self.halts, last_priced).only(last_priced >= 0)

    @cached_property
    def late_members(self) -> Late:
        """Where an asset is late, and in the universe."""
        if self.spells is None:
            return self.late
        return self.late.only(self.spells.mask(self.layout).at(*self.late.cells))

    @cached_property
    def eligible(self) -> PackedMask:
        """Where a portfolio may choose an asset: it is in the universe, and has a price or is only late."""
        return self.members.replaced(self.late_members.cells, True)

    @cached_property
    def delisting_rows(self) -> Rows:
        """By symbol, the row on which its holder gets the delisting return, or the number of rows if none does.

        It is the row after the asset's last price or halted session, unless the asset is only late at the panel's end.
        """
        n_rows = len(self.dates)
        if self.settled_delistings is not None:
            return np.minimum(self.settled_delistings, n_rows)
        last = present(self.close).lives().last
        ever_priced = last >= 0
        np.maximum.at(last, self.halts.symbols, self.halts.rows)
        has_ended = (n_rows - 1 - last > late_sessions(self.frequency)) | self.stated_delistings
        return np.where(ever_priced & has_ended, last + 1, n_rows)

    @property
    def delisted(self) -> list[str]:
        """The assets whose prices end early, and whose holders get the delisting return."""
        return [self.symbols[number] for number in np.flatnonzero(self.delisting_rows < len(self.dates))]

    def marked(self, field: PriceField, *unpriced: Late) -> PackedFloats:
        """Return a field in which each of these cells is a bar with no volume, all at the asset's last close."""
        values = self.fields[field]
        closes = values if field in CLOSE_FIELDS else self.close
        for cells, last_priced in unpriced:
            values = values.replaced(cells, 0.0 if field in QUANTITY_FIELDS else closes.at(last_priced, cells.symbols))
        return values

    def rows_of(self, dates: Dates) -> Rows:
        """Return the last row on or before each date."""
        return np.searchsorted(self.dates, dates, side="right") - 1

    def until(self, row: int) -> "Panel":
        """Return the panel as it stood at a row's close."""
        cut = slice(row + 1)
        context = {}
        for name, series in self.context.items():
            context[name] = replace(series, fields={field: values[cut] for field, values in series.fields.items()})
        return replace(
            self,
            dates=self.dates[cut],
            fields={field: values.rows(cut) for field, values in self.fields.items()},
            context=context,
            cash_returns=self.cash_returns[cut],
            members=self.members.rows(cut),
            stated_delistings=False,
            halts=self.halts.only(self.halts.rows <= row),
            datasets={name: known.until(row) for name, known in self.datasets.items()},
            factors={symbol: returns[cut] for symbol, returns in self.factors.items()},
            benchmark_prices={},
        )

    def with_datasets(self, datasets: Mapping[str, Records]) -> "Panel":
        """Return the panel with these datasets. A row belongs to the firm that had its ticker on its own date."""
        if not datasets:
            return self
        known = {}
        for name, as_read in datasets.items():
            records = lined_up(as_read, self.frequency)
            firms = records.tickers
            if records.dataset.kind == "per_symbol":
                firms = self.firms.at(self.rows_of(period_ends(records.dates, self.frequency)), records.tickers)
            known[name] = KnownValues.of(records, firms, self.dates)
        return replace(self, datasets=known)

    def with_data_lag(self, sessions: int) -> "Panel":
        """Return the panel in which every dataset arrives this many sessions late."""
        delayed = {name: replace(known, delay_sessions=sessions) for name, known in self.datasets.items()}
        return replace(self, datasets=delayed)

    def standing_updates(self, dataset: str, rows: Rows, firms: Rows) -> Rows:
        """Return which of a dataset's updates stands, or -1, shaped (rows, firms), or (rows, 1) if it is common.

        A firm has no value before its first price, whether or not the layout stores those rows.
        """
        known = self.datasets[dataset]
        if known.is_common:
            return known.standing(rows, np.zeros(1, np.intp))
        return np.where(rows[:, None] >= self._first_priced[firms], known.standing(rows, firms), -1)

    def all_standing_updates(self, dataset: str) -> Packed[np.int32]:
        """Return the `standing_updates` of every stored cell. They are kept, since all a dataset's columns use them."""
        if dataset not in self._standing:
            rows = np.arange(len(self.dates))
            blocks = (self.standing_updates(dataset, rows[each.rows], each.columns) for each in self.layout.blocks)
            self._standing[dataset] = Packed.of_blocks(self.layout, (each.astype(np.int32) for each in blocks))
        return self._standing[dataset]

    @cached_property
    def _standing(self) -> dict[str, Packed[np.int32]]:
        return {}

    @cached_property
    def _first_priced(self) -> Rows:
        """By symbol, and then for the layout's stand-in, the first row with a price, or the number of rows."""
        return np.append(present(self.close).lives().first, len(self.dates))

    def of_survivors(self) -> "Panel":
        """Return the panel with survivorship bias: the last row's members are members wherever they have a price."""
        survivors = np.flatnonzero(self.survivors)
        stops = self.firms.stop_rows(len(self.dates))
        return self.within(SpellRows(survivors, self.firms.first_rows[survivors], stops[survivors]))

    def within(self, spells: SpellRows) -> "Panel":
        """Return the panel whose universe is these spells."""
        inside = spells.mask(self.layout)
        return replace(self, spells=spells, members=inside.with_cells(inside.cells & present(self.close).cells))


def _late(priced: PackedMask, most_rows: int) -> Late:
    """Follow each price that the next row lacks for up to `most_rows` rows, until the asset has one again."""
    if not most_rows or priced.cells.all():
        return Late(_NO_CELLS, _NO_CELLS.rows)
    n_rows = priced.layout.n_rows
    before_gap = priced.with_cells(np.zeros_like(priced.cells))
    for block, mask in before_gap.blocks():
        priced_next = priced.take(slice(block.start + 1, block.stop + 1), block.columns)
        mask[: len(priced_next)] = priced.matrix(block)[: len(priced_next)] & ~priced_next
    last = before_gap.nonzero()
    rows = last.rows[:, None] + np.arange(1, most_rows + 1)
    unpriced = (rows < n_rows) & ~priced.at(np.minimum(rows, n_rows - 1), last.symbols[:, None])
    gaps, steps = np.nonzero(np.logical_and.accumulate(unpriced, axis=1))
    return Late(Cells(rows[gaps, steps], last.symbols[gaps]), last.rows[gaps])


def stored_lives(valued: Lives, n_rows: int) -> Lives:
    """Return the rows that a panel must store of each symbol, given the first and last on which it has any value.

    They run a little past the last value, because an asset that is only late still counts as listed there.
    """
    last = np.minimum(valued.last + LATE_SESSIONS, n_rows - 1)
    return Lives(valued.first, last)
