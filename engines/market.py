"""The prices at which holdings are marked and traded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import LATE_SESSIONS, Mask, Panel

CELLS_IN_CACHE = 2**15
"""The engines work on blocks of about this many prices, which stay in the processor's cache."""


@dataclass(frozen=True)
class Steps:
    """Prices at successive moments: each close, or each open and close."""

    marks: Floats
    """Never missing. A paused asset keeps its last price; a delisted one takes the delisting return, then is cash."""
    cash_returns: Floats
    years: Floats
    """How much borrow fee each step accrues."""
    listed: Mask | None
    """From an asset's first price to its last. None when no price is missing."""
    paused: Mask | None
    """Listed, but with no price to trade at."""

    def rows(self, chosen: slice) -> "Steps":
        """Some of the steps."""
        listed, paused = (None if mask is None else mask[chosen] for mask in (self.listed, self.paused))
        return Steps(self.marks[chosen], self.cash_returns[chosen], self.years[chosen], listed, paused)


class Market:
    """A panel's steps, each kind built when first needed."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel

    @cached_property
    def closes(self) -> Steps:
        """One step for each row."""
        panel = self.panel
        years = np.full(len(panel.dates), 1 / panel.sessions_per_year)
        return _steps(panel.close, panel.cash_returns, years, panel.delisting_return, LATE_SESSIONS)

    @cached_property
    def opens_and_closes(self) -> Steps:
        """Two steps for each row. Interest and borrow fees accrue overnight."""
        panel = self.panel
        opens = np.where(np.isnan(panel.close), np.nan, panel.fields["open"])
        prices = np.stack([opens, panel.close], axis=1).reshape(-1, len(panel.symbols))
        overnight = np.tile([1.0, 0.0], len(panel.dates))
        cash_returns = np.repeat(panel.cash_returns, 2) * overnight
        return _steps(
            prices, cash_returns, overnight / panel.sessions_per_year, panel.delisting_return, 2 * LATE_SESSIONS
        )


def _steps(prices: Floats, cash_returns: Floats, years: Floats, delisting_return: float, late_steps: int) -> Steps:
    missing = np.isnan(prices)
    if not missing.any():
        return Steps(prices, cash_returns, years, None, None)
    marks, listed = prices.copy(), np.ones_like(missing)
    cash_index = np.cumprod(1 + cash_returns)
    for column in np.flatnonzero(missing.any(axis=0)):
        priced = np.flatnonzero(~missing[:, column])
        first, after = (priced[0], priced[-1] + 1) if len(priced) else (len(prices), len(prices))
        after = len(prices) if len(prices) - after <= late_steps else after
        marks[:first, column] = 1.0
        marks[first:after, column] = np.repeat(prices[priced, column], np.diff(priced, append=after))
        if after < len(prices):
            # A total loss is a tiny price rather than zero, so that dividing by a mark is always defined.
            proceeds = marks[after - 1, column] * max(1 + delisting_return, 1e-100)
            marks[after:, column] = proceeds * cash_index[after:] / cash_index[after]
        listed[:first, column] = listed[after:, column] = False
    return Steps(marks, cash_returns, years, listed, missing & listed)
