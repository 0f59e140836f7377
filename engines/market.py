"""The prices at which holdings are valued and traded, called marks, with a panel's missing prices dealt with.

Before an asset lists, its mark is 1 and it cannot be bought. While it is paused (listed, but with no price) it keeps
its last price. On the step after its last price it takes the delisting return, and from then on it grows as cash.
"""

from functools import cached_property

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import LATE_SESSIONS, Panel

_TOTAL_LOSS = 1e-100
"""A total loss leaves this share of the price and not zero, so that dividing by a mark is always defined."""


class Steps:
    """A panel's marks at successive moments: each close, or each open and each close."""

    def __init__(
        self, prices: PackedFloats, cash_returns: Floats, years: Floats, delisting_return: float, per_row: int
    ) -> None:
        """Work out the marks.

        Args:
            prices: By step and symbol, with NaN where there is none.
            cash_returns: By step, what cash earns since the step before.
            years: By step, the time for which a borrow fee accrues since the step before.
            delisting_return: What a holder gets on the step after an asset's last price.
            per_row: How many steps there are to a row of the panel.
        """
        self.layout = prices.layout
        self.cash_returns = cash_returns
        self.years = years
        self.per_row = per_row
        self._marks = prices
        self._listing_step = np.zeros(self.layout.n_symbols, dtype=np.intp)
        self._delisting_step = np.full(self.layout.n_symbols, self.layout.n_rows)
        self._paused: PackedMask | None = None
        missing = prices.with_cells(np.isnan(prices.cells))
        self.is_complete = not missing.cells.any()
        if self.is_complete:
            return

        n_steps = self.layout.n_rows
        lives = prices.with_cells(~missing.cells).lives()
        is_delisted = (lives.last >= 0) & (n_steps - 1 - lives.last > LATE_SESSIONS * per_row)
        self._listing_step = lives.first
        self._delisting_step = np.where(is_delisted, lives.last + 1, n_steps)
        self._paused = self._pauses(missing)
        self._cash_index = np.cumprod(1 + cash_returns)
        self._marks = prices.with_cells(prices.cells.copy())
        self._proceeds = self._fill_forward(missing) * max(1 + delisting_return, _TOTAL_LOSS)
        for block, marks in self._marks.blocks():
            self._mark_delisted(marks, block.rows, self.layout.symbols_in(block))

    def marks(self, steps: slice, symbols: Rows) -> Floats:
        """Return the marks of some symbols, which ascend, on the steps from `steps.start` up to `steps.stop`."""
        marks = self._marks.take(steps, symbols)
        if not self.layout.is_dense:
            # A holding can outlast the blocks that store its symbol.
            self._mark_delisted(marks, steps, symbols, among=~self.layout.stores(steps.stop - 1, symbols))
        return marks

    def listed(self, steps: Rows, symbols: Rows) -> Mask:
        """Return, by step and symbol, whether it has listed and is not yet delisted."""
        return (self._listing_step[symbols] <= steps[:, None]) & (steps[:, None] < self._delisting_step[symbols])

    def paused(self, steps: slice | Rows, symbols: Rows) -> Mask | None:
        """Return, by step and symbol, whether it is listed but has no price. None if nothing in the panel ever is."""
        return None if self._paused is None else self._paused.take(steps, symbols)

    def _pauses(self, missing: PackedMask) -> PackedMask | None:
        """Mark the missing prices of listed assets, if there are any."""
        paused = missing.with_cells(np.zeros_like(missing.cells))
        for block, mask in paused.blocks():
            symbols = self.layout.symbols_in(block)
            listed = self.listed(np.arange(block.start, block.stop), symbols)
            mask[:, : len(symbols)] = listed & missing.matrix(block)[:, : len(symbols)]
        return paused if paused.cells.any() else None

    def _fill_forward(self, missing: PackedMask) -> Floats:
        """Replace each missing mark by the symbol's latest price, or 1. Returns each symbol's last price."""
        latest = np.ones(self.layout.n_symbols + 1)
        for block, marks in self._marks.blocks():
            gaps = missing.matrix(block)
            gapped = np.flatnonzero(gaps.any(axis=0))
            known = np.concatenate([latest[None, block.columns[gapped]], marks[:, gapped]])
            own_rows = np.where(gaps[:, gapped], 0, np.arange(1, len(known))[:, None])
            marks[:, gapped] = np.take_along_axis(known, np.maximum.accumulate(own_rows), axis=0)
            latest[block.columns] = marks[-1]
        return latest

    def _mark_delisted(self, marks: Floats, steps: slice, symbols: Rows, among: Mask | bool = True) -> None:
        """In a window of marks, write the proceeds of each delisting from its step on, grown at the cash rate."""
        for place in np.flatnonzero(among & (self._delisting_step[symbols] < steps.stop)):
            symbol = symbols[place]
            delisted_at = self._delisting_step[symbol]
            start = max(delisted_at, steps.start)
            cash_index = self._cash_index[start : steps.stop]
            marks[start - steps.start :, place] = self._proceeds[symbol] * cash_index / self._cash_index[delisted_at]


class Market:
    """A panel's two kinds of steps, each built when it is first needed."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel

    @cached_property
    def closes(self) -> Steps:
        """One step for each row."""
        panel = self.panel
        years = np.full(len(panel.dates), 1 / panel.sessions_per_year)
        return Steps(panel.close, panel.cash_returns, years, panel.delisting_return, per_row=1)

    @cached_property
    def opens_and_closes(self) -> Steps:
        """Two steps for each row. Interest and borrow fees accrue overnight."""
        panel = self.panel
        opens = panel.fields["open"]
        interleaved = (_interleaved(opens.matrix(block), closes) for block, closes in panel.close.blocks())
        prices = Packed.of_blocks(panel.layout.with_rows_doubled(), interleaved)
        overnight = np.tile([1.0, 0.0], len(panel.dates))
        cash_returns = np.repeat(panel.cash_returns, 2) * overnight
        return Steps(prices, cash_returns, overnight / panel.sessions_per_year, panel.delisting_return, per_row=2)


def _interleaved(opens: Floats, closes: Floats) -> Floats:
    """Return each row's opens and then its closes. An open counts only on a row that has a close."""
    usable_opens = np.where(np.isnan(closes), np.nan, opens)
    return np.stack([usable_opens, closes], axis=1).reshape(-1, closes.shape[1])
