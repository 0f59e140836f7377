"""The prices at which holdings are valued and traded, called marks, with a panel's missing prices dealt with.

An asset is paused while it is listed but has no price, and then keeps its last one. When it is delisted, a holder gets
that price, changed by the delisting return, in cash.
"""

from functools import cached_property

import numpy as np

from prereg.engines.costs import AssetCosts
from prereg.engines.leg import NO_DELISTINGS, Delistings
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Variant

_TOTAL_LOSS = 1e-100
"""A total loss leaves this share of the price and not zero, so that its logarithm is defined."""


class Steps:
    """A panel's marks at successive moments: each close, or each open and each close."""

    def __init__(self, panel: Panel, prices: PackedFloats, cash_returns: Floats, years: Floats, per_row: int) -> None:
        """Work out the marks.

        Args:
            panel: Says when each asset is delisted, and what its holder gets.
            prices: By step and symbol, with NaN where there is none.
            cash_returns: By step, what cash earns since the step before.
            years: By step, the time for which a borrow fee accrues since the step before.
            per_row: How many steps there are to a row of the panel.
        """
        self.layout = prices.layout
        self.cash_returns = cash_returns
        self.years = years
        self.per_row = per_row
        self._marks = prices
        self._missing = prices.with_cells(np.isnan(prices.cells))
        self.is_complete = not self._missing.cells.any()
        if self.is_complete:
            return

        self._delisting_step = panel.delisting_rows * per_row
        self._marks = prices.with_cells(prices.cells.copy())
        self._proceeds = self._fill_marks()[:-1] * np.maximum(1 + panel.delisting_return, _TOTAL_LOSS)

    def share_values(self, steps: slice, symbols: Rows) -> Floats:
        """Return, by step and symbol, the latest price while it is listed, and otherwise zero. The symbols ascend."""
        return self._marks.take(steps, symbols)

    def unpriced(self, steps: slice, symbols: Rows) -> Mask | None:
        """Return, by step and symbol, whether it has no price. None if the panel lacks none."""
        return None if self.is_complete else self._missing.take(steps, symbols)

    def delistings(self, steps: slice, symbols: Rows) -> Delistings:
        """Return the delistings after the first of some steps. Steps and assets are numbered among those given."""
        if self.is_complete:
            return NO_DELISTINGS
        delisted_at = self._delisting_step[symbols]
        assets = np.flatnonzero((steps.start < delisted_at) & (delisted_at < steps.stop))
        assets = assets[np.argsort(delisted_at[assets], kind="stable")]
        return Delistings(delisted_at[assets] - steps.start, assets, self._proceeds[symbols[assets]])

    def marks(self, steps: slice, symbols: Rows) -> Floats:
        """Return, by step and symbol, what a share has become: its latest price, or its delisting's proceeds.

        Proceeds grow at the cash rate. Before a symbol lists, its mark is 1.
        """
        values = self.share_values(steps, symbols)
        if self.is_complete:
            return values
        marks = np.where(values > 0, values, 1.0)
        cash_index = np.cumprod(1 + self.cash_returns)
        for place in np.flatnonzero(self._delisting_step[symbols] < steps.stop):
            symbol = symbols[place]
            delisted_at = self._delisting_step[symbol]
            start = max(delisted_at, steps.start)
            grown = self._proceeds[symbol] * cash_index[start : steps.stop] / cash_index[delisted_at]
            marks[start - steps.start :, place] = grown
        return marks

    def paused(self, steps: slice, symbols: Rows) -> Mask | None:
        """Return, by step and symbol, whether it is listed but has no price. None if the panel lacks no price."""
        unpriced = self.unpriced(steps, symbols)
        return None if unpriced is None else unpriced & (self.share_values(steps, symbols) > 0)

    def _fill_marks(self) -> Floats:
        """Replace each missing mark by the latest price, or by zero outside the listing.

        Returns each symbol's last price, and then a zero for the layout's stand-in.
        """
        latest = np.zeros(self.layout.n_symbols + 1)
        delisting_step = np.append(self._delisting_step, 0)
        for block, marks in self._marks.blocks():
            gaps = self._missing.matrix(block)
            gapped = np.flatnonzero(gaps.any(axis=0))
            known = np.concatenate([latest[None, block.columns[gapped]], marks[:, gapped]])
            own_rows = np.where(gaps[:, gapped], 0, np.arange(1, len(known))[:, None])
            marks[:, gapped] = np.take_along_axis(known, np.maximum.accumulate(own_rows), axis=0)
            latest[block.columns] = marks[-1]
            marks *= np.arange(block.start, block.stop)[:, None] < delisting_step[block.columns]
        return latest


class Market:
    """A panel's two kinds of steps, each built when it is first needed, and its costs by asset."""

    def __init__(self, panel: Panel, asset_costs: AssetCosts | None = None) -> None:
        self.panel = panel
        self.asset_costs = asset_costs

    def steps_for(self, variant: Variant) -> Steps:
        """Return the kind of steps on which a variant trades."""
        return self.opens_and_closes if variant.trades_at_open else self.closes

    @cached_property
    def closes(self) -> Steps:
        """One step for each row."""
        panel = self.panel
        years = np.full(len(panel.dates), 1 / panel.sessions_per_year)
        return Steps(panel, panel.close, panel.cash_returns, years, per_row=1)

    @cached_property
    def opens_and_closes(self) -> Steps:
        """Two steps for each row. Interest and borrow fees accrue overnight."""
        panel = self.panel
        opens = panel.fields["open"]
        interleaved = (_interleaved(opens.matrix(block), closes) for block, closes in panel.close.blocks())
        prices = Packed.of_blocks(panel.layout.with_rows_doubled(), interleaved)
        overnight = np.tile([1.0, 0.0], len(panel.dates))
        cash_returns = np.repeat(panel.cash_returns, 2) * overnight
        return Steps(panel, prices, cash_returns, overnight / panel.sessions_per_year, per_row=2)


def _interleaved(opens: Floats, closes: Floats) -> Floats:
    """Return each row's opens and then its closes. An open counts only on a row that has a close."""
    usable_opens = np.where(np.isnan(closes), np.nan, opens)
    return np.stack([usable_opens, closes], axis=1).reshape(-1, closes.shape[1])
