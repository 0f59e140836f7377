"""The allowance that a test makes for skewness, where a result rests on a few large blocks of sessions.

A t statistic of a skewed sum misleads: a sample that is short of its rare losses has both a high mean and a small
standard error. If the sum has skewness `g` against a claim, a critical value `c` should be `c + g * (2c² + 1) / 6`.
That is the first term of the statistic's Cornish-Fisher expansion.

A sample with few large blocks cannot show which way the next will fall. It does bound the skewness: for a sum of
independent shocks that arrive at random, squared skewness is at most excess kurtosis. Tests allow for that much, on
whichever side is claimed. Normal returns have no excess kurtosis, and so lose almost no power.
"""

import math
from dataclasses import dataclass
from typing import Self

from prereg.stats.metrics import Floats, circular_sums, sum_of_products

_FEW_BLOCKS_SKEWNESS = 0.2
"""An allowance for this much skewness roughly doubles a p-value near 0.05."""


@dataclass(frozen=True)
class Skewness:
    """The skewness of an estimate, which is that of one block's influence over the root of the number of blocks."""

    seen: float = 0.0
    """In the sample."""
    largest: float = 0.0
    """The most, in either direction, that the blocks' kurtosis allows."""

    @classmethod
    def of(cls, influence: Floats, block_sessions: int) -> Self:
        """Measure it on the sums of a centred influence, shape (sessions,), over the blocks from every start."""
        return cls.of_block_sums(circular_sums(influence, block_sessions), block_sessions)

    @classmethod
    def of_block_sums(cls, sums: Floats, block_sessions: int) -> Self:
        """Measure it on those sums."""
        starts = len(sums)
        squares = sums * sums
        variance = float(squares.sum()) / starts
        if not variance > 0:
            return cls()
        blocks = starts / block_sessions
        skewness = sum_of_products(squares, sums) / starts / variance**1.5
        excess_kurtosis = sum_of_products(squares, squares) / starts / variance**2 - 3
        return cls(skewness / math.sqrt(blocks), math.sqrt(max(excess_kurtosis, 0) / blocks))

    @property
    def rests_on_few_blocks(self) -> bool:
        """Whether a few blocks hold so much of the variance that the allowance matters."""
        return self.largest >= _FEW_BLOCKS_SKEWNESS

    def seen_against(self, direction: int) -> float:
        """Return the sample's skewness against a claim that the true value is higher (+1) or lower (-1), or 0."""
        return max(-direction * self.seen, 0.0)

    def unseen_against(self, direction: int) -> float:
        """Return how much more there could be. A bootstrap's draws allow only for what is seen."""
        return max(self.largest - self.seen_against(direction), 0.0)

    def corrected(self, t: float, direction: int) -> float:
        """Return a claim's t statistic with both parts allowed for, for a test that has no draws.

        Hall's cubic transformation removes the skewness that is seen, as the draws would.
        """
        seen = self.seen_against(direction)
        symmetric = t - seen * t**2 / 3 + seen**2 * t**3 / 27 - seen / 6
        return lowered(symmetric, self.unseen_against(direction))


NO_SKEWNESS = Skewness()


def raised(critical_value: float, skewness: float) -> float:
    """Return a critical value, of 0 or more, that allows for this much skewness against the claim."""
    if skewness == 0:
        return critical_value
    return critical_value + skewness * (2 * critical_value**2 + 1) / 6


def lowered(t: float, skewness: float) -> float:
    """Return the t statistic to look up in place of `t`. This undoes `raised`, and only shifts what is below it."""
    shifted = t - skewness / 6
    return 2 * shifted / (1 + math.sqrt(1 + 4 / 3 * skewness * max(shifted, 0)))
