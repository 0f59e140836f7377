"""What the event and vectorized engines take and give: one leg of an account's life.

A leg is a run of steps (closes, or opens and closes) over only the assets that matter during it. An account's state
between two legs is just its weights, so legs can be run one after another, each on different assets.
"""

from dataclasses import dataclass
from typing import NamedTuple

from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows

_CELLS_IN_CACHE = 2**15


@dataclass(frozen=True)
class Leg:
    """Prices and orders for some steps and assets. Weights are fractions of the account's net asset value."""

    marks: Floats
    """By step and asset: the price at which a holding is valued and traded. None is missing or zero."""
    cash_returns: Floats
    """By step: what cash earns since the step before."""
    years: Floats
    """By step: the time for which a borrow fee accrues since the step before."""
    initial_weights: Floats
    """By asset: the weights held at the first step's marks, before any fill."""
    fills: Rows
    """The steps on which the account trades, ascending."""
    targets: Floats
    """By fill and asset: the weights to trade to."""
    paused: Mask | None
    """By fill and asset: listed, but with no price to trade at. None if nothing is."""

    @property
    def chunk_rows(self) -> int:
        """How many steps or fills to work on at once, so that they stay in the processor's cache."""
        return max(_CELLS_IN_CACHE // max(len(self.initial_weights), 1), 1)


class LegResult(NamedTuple):
    """What an engine made of a leg."""

    accounts: Accounts
    """With one row for each step."""
    filled: Floats
    """By fill and asset: the weights held just after it."""
