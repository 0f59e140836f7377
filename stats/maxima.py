"""Counts the draws in which the largest pivot, among the claims no stronger than a given one, reaches its t statistic.

That is what a stepdown needs, and it needs no pivot kept. In one draw, a claim with statistic `t` and pivot `p` counts
against every claim whose statistic lies from `t` to `p`. The union of those ranges is seldom more than a few, however
many claims there are. So claims can be read in batches, in any order and in any process.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from prereg.stats.bootstrap import Rows
from prereg.stats.metrics import Floats


@dataclass(frozen=True)
class Reached:
    """In each draw, the t statistics that are reached, as closed ranges that do not overlap.

    Both arrays have shape (ranges, draws). A draw with fewer ranges is padded with one from infinity to minus infinity.
    """

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, t: Floats, pivots: Floats) -> Self:
        """Summarise one or more claims, from their t statistics, shape (claims,), and pivots, shape (claims, draws)."""
        weakest_first = t.argsort()
        return cls._union(t[weakest_first, None], pivots[weakest_first])

    def joined(self, other: Self) -> Self:
        """Return the summary of both sets of claims."""
        lower = np.concatenate([self.lower, other.lower])
        upper = np.concatenate([self.upper, other.upper])
        order = lower.argsort(axis=0)
        return self._union(np.take_along_axis(lower, order, axis=0), np.take_along_axis(upper, order, axis=0))

    def counts(self, t: Floats) -> Rows:
        """Return in how many draws each of some t statistics is reached."""
        is_range = self.lower <= self.upper
        begun = np.sort(self.lower[is_range]).searchsorted(t, side="right")
        ended = np.sort(self.upper[is_range]).searchsorted(t, side="left")
        return begun - ended

    @classmethod
    def _union(cls, lower: Floats, upper: Floats) -> Self:
        """Merge the ranges that overlap. Each column of `lower` ascends, and one may serve for all the draws.

        A range that ends before it begins is empty. `upper` is overwritten.
        """
        # `np.maximum.accumulate` would take several times as long.
        for previous, row in pairwise(upper):
            np.maximum(previous, row, out=row)
        begins = upper >= lower
        ends = begins.copy()
        leaves_gap = upper[:-1] < lower[1:]
        begins[1:] &= leaves_gap
        ends[:-1] &= leaves_gap
        draws, firsts = np.unravel_index(np.flatnonzero(begins.T), begins.T.shape)
        _, lasts = np.unravel_index(np.flatnonzero(ends.T), ends.T.shape)
        place_in_union = np.arange(len(draws)) - draws.searchsorted(draws)

        shape = (place_in_union.max(initial=0) + 1, upper.shape[1])
        union = cls(np.full(shape, np.inf), np.full(shape, -np.inf))
        union.lower[place_in_union, draws] = np.broadcast_to(lower, upper.shape)[firsts, draws]
        union.upper[place_in_union, draws] = upper[lasts, draws]
        return union
