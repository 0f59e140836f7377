"""The probability of backtest overfitting (PBO), of Bailey, Borwein, López de Prado and Zhu (2017).

The sample is cut into contiguous blocks. For every way to take half of them, the specification with the best Sharpe
ratio on that half is ranked on the other half. PBO is the share of those ranks that fall below the middle.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from prereg.stats.metrics import SMALLEST_SPREAD, Floats
from prereg.stats.spreading import Spread, in_turn
from prereg.stats.statistic import VARIANCE_RESOLUTION

BLOCKS = 16
FEWEST_SESSIONS = 2 * BLOCKS
_CELLS_AT_ONCE = 2**14
"""How many Sharpe ratios are worked on together, so that they stay in the processor's cache."""
_CELLS_IN_TASK = 2**22
_FEWEST_HALVES_IN_PRODUCT = 16


class BlockSums(NamedTuple):
    """All that PBO needs of some specifications' excess returns."""

    lengths: Floats
    """The sessions of each block, shape (blocks, 1). Where they do not divide evenly, the first are one longer."""
    sums: Floats
    """Shape (blocks, specifications)."""
    squares: Floats

    @classmethod
    def of(cls, parts: Iterable[Floats]) -> Self:
        """Read one or more arrays of returns less cash, each of shape (sessions, some specifications)."""
        sums = []
        squares = []
        for part in parts:
            blocks = np.array_split(part, BLOCKS)
            sums.append([block.sum(axis=0) for block in blocks])
            squares.append([np.square(block).sum(axis=0) for block in blocks])
        lengths = np.array([[len(block)] for block in blocks], dtype=np.float64)
        return cls(lengths, np.concatenate(sums, axis=1), np.concatenate(squares, axis=1))

    def probability_of_overfitting(self, spread: Spread = in_turn) -> float:
        """Return the PBO of choosing among the specifications, or NaN if there are fewer than two, or too few sessions.

        A specification whose returns do not vary on a half has a Sharpe ratio of 0 there. Ties share their mean rank,
        and the first of several equal bests is taken.
        """
        if self.sums.shape[1] < 2 or self.lengths.sum() < FEWEST_SESSIONS:
            return math.nan
        halves = _halves_with_first_block()
        tasks = min(math.ceil(len(halves) * self.sums.shape[1] / _CELLS_IN_TASK), len(halves))
        return sum(spread(self._count_overfitted, np.array_split(halves, tasks))) / (2 * len(halves))

    def _count_overfitted(self, halves: Floats) -> int:
        # Each half is the other half of another, so one pair of Sharpe ratios serves both.
        overfitted = 0
        for inside, outside in zip(self._merits(halves), self._merits(1 - halves), strict=True):
            overfitted += _count_below_middle(chosen_on=inside, ranked_on=outside)
            overfitted += _count_below_middle(chosen_on=outside, ranked_on=inside)
        return overfitted

    def _merits(self, halves: Floats) -> Iterator[Floats]:
        """Yield what ranks as Sharpe ratios do, by half and specification, for a few halves at a time.

        It is a multiple of the ratio's square, with the ratio's sign, which takes no root.
        """
        step = max(_CELLS_AT_ONCE // self.sums.shape[1], 1)
        in_product = step * math.ceil(_FEWEST_HALVES_IN_PRODUCT / step)
        # Returns that are constant, and not zero, leave a rounding residue in proportion to their squares.
        smallest = np.maximum(self.lengths.sum() * SMALLEST_SPREAD**2, VARIANCE_RESOLUTION * self.squares.sum(axis=0))
        for first in range(0, len(halves), in_product):
            some = halves[first : first + in_product]
            sessions = some @ self.lengths
            sums = (some / np.sqrt(sessions)) @ self.sums
            squares = some @ self.squares
            for start in range(0, len(some), step):
                rows = slice(start, start + step)
                of_mean = np.square(sums[rows])
                deviations = np.subtract(squares[rows], of_mean, out=squares[rows])
                deviations[deviations <= smallest] = np.inf
                of_mean /= deviations
                yield np.copysign(of_mean, sums[rows], out=of_mean)


def probability_of_overfitting(excess_returns: Floats) -> float:
    """Return the PBO of some specifications, from their returns less cash, by session and specification."""
    return BlockSums.of([excess_returns]).probability_of_overfitting()


@cache
def _halves_with_first_block() -> Floats:
    """Return a row for each half that holds the first block, with 1 for its blocks and 0 for the rest."""
    companions = np.array(list(itertools.combinations(range(1, BLOCKS), BLOCKS // 2 - 1)))
    halves = np.zeros((len(companions), BLOCKS))
    halves[:, 0] = 1
    np.put_along_axis(halves, companions, 1, axis=1)
    return halves


def _count_below_middle(chosen_on: Floats, ranked_on: Floats) -> int:
    """Count the halves whose best specification is beaten by more specifications than it beats on the other half."""
    count = 0
    for best, merits in zip(chosen_on.argmax(axis=1), ranked_on, strict=True):
        if np.count_nonzero(merits > merits[best]) > np.count_nonzero(merits < merits[best]):
            count += 1
    return count
