"""Counts the draws in which the largest pivot, among the claims no stronger than a given one, reaches its t statistic.

That is what a stepdown needs, and it needs no pivot kept. In one draw, a claim with statistic `t` and pivot `p` counts
against every claim whose statistic lies from `t` to `p`. The union of those ranges is seldom more than a few, however
many claims there are. So claims can be read in batches, in any order and in any process.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from prereg.stats.bootstrap import Rows
from prereg.stats.metrics import Floats


@dataclass(frozen=True)
class Reached:
    """In each draw, the t statistics that are reached, as closed ranges that do not overlap.

    Both arrays have shape (draws, ranges). A draw with fewer ranges is padded with one from infinity to minus infinity.
    """

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, t: Floats, pivots: Floats) -> Self:
        """Summarise one or more claims, from their t statistics, shape (claims,), and pivots, shape (claims, draws)."""
        weakest_first = t.argsort()
        upper = pivots.T.take(weakest_first, axis=1)
        lower = np.broadcast_to(t[weakest_first], upper.shape)
        return cls._union(lower, np.where(upper >= lower, upper, -np.inf))

    def joined(self, other: Self) -> Self:
        """Return the summary of both sets of claims."""
        lower = np.hstack([self.lower, other.lower])
        upper = np.hstack([self.upper, other.upper])
        order = lower.argsort(axis=1)
        return self._union(np.take_along_axis(lower, order, axis=1), np.take_along_axis(upper, order, axis=1))

    def counts(self, t: Floats) -> Rows:
        """Return in how many draws each of some t statistics is reached."""
        is_range = self.lower <= self.upper
        begun = np.sort(self.lower[is_range]).searchsorted(t, side="right")
        ended = np.sort(self.upper[is_range]).searchsorted(t, side="left")
        return begun - ended

    @classmethod
    def _union(cls, lower: Floats, upper: Floats) -> Self:
        """Merge the ranges that overlap. Each row of `lower` ascends, and an empty range ends at minus infinity."""
        begins = upper > -np.inf
        begins[:, 1:] &= lower[:, 1:] > np.maximum.accumulate(upper, axis=1)[:, :-1]
        firsts = np.flatnonzero(begins)
        draws, places = np.unravel_index(firsts, upper.shape)
        place_in_union = np.arange(len(draws)) - draws.searchsorted(draws)

        shape = (len(upper), place_in_union.max(initial=0) + 1)
        union = cls(np.full(shape, np.inf), np.full(shape, -np.inf))
        union.lower[draws, place_in_union] = lower[draws, places]
        union.upper[draws, place_in_union] = np.maximum.reduceat(upper.ravel(), firsts)
        return union
