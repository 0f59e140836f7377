"""What the event and vectorized engines take and give: one leg of an account's life.

A leg is a run of steps (closes, or opens and closes) over only the assets that matter during it. It ends on a fill,
where an account's state is just its weights and that fill's target: the open orders are where the two differ. So legs
can be run one after another, each on different assets.

Where no price is missing, the event engine also takes a stack of accounts that trade on the same steps. Their weights
and results then have one more axis, which comes first. No account's figures depend on the others in its stack.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows

SMALLEST_MARK = 1e-100
"""Stands in for a mark of zero as a divisor. Nothing is held at such a mark."""
_CELLS_IN_CACHE = 2**15


class Delistings(NamedTuple):
    """Each delisting after a leg's first step, in order of time."""

    steps: Rows
    assets: Rows
    proceeds: Floats
    """The cash that one share turns into."""


NO_DELISTINGS = Delistings(np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp), np.empty(0))


@dataclass(frozen=True)
class Leg:
    """Prices and orders for some steps and assets. Weights are fractions of the account's net asset value."""

    marks: Floats
    """By step and asset: its latest price. It is zero before the asset lists, and from its delisting on."""
    unpriced: Mask | None
    """By step and asset: whether it has no price to trade at. None if the panel lacks no price."""
    delistings: Delistings
    steps_per_row: int
    cash_returns: Floats
    """By step: what cash earns since the step before."""
    years: Floats
    """By step: the time for which borrow fees and financing accrue since the step before."""
    initial_weights: Floats
    """By asset: the weights held at the first step's marks, before any fill."""
    initial_target: Floats
    """By asset: the target of the last fill before this leg."""
    fills: Rows
    """The steps on which the account trades, ascending."""
    targets: Floats
    """By fill and asset: the weights to trade to."""
    max_gross: float

    @property
    def shape_by_step(self) -> tuple[int, ...]:
        """The shape of a figure that each account has on each step."""
        return (*self.initial_weights.shape[:-1], len(self.marks))

    @cached_property
    def cash_growth(self) -> Floats:
        """By step: what a unit of cash at the start of the leg has grown to."""
        return (1 + self.cash_returns).cumprod()

    def chunks(self, start: int, stop: int) -> list[slice]:
        """Cut a range of steps or fills into runs that stay in the processor's cache."""
        size = max(_CELLS_IN_CACHE // max(self.marks.shape[1], 1), 1)
        return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


class LegResult(NamedTuple):
    """What an engine made of a leg."""

    accounts: Accounts
    """With one row for each step. Those after a ruin mean nothing."""
    filled: Floats
    """By trade and asset: the weights held just after it."""
    trading_cost: Floats
    """By step: the share of the account that its trades cost."""
    final_weights: Floats
    """By asset: the weights held at the end of the last step, after any trade on it."""
