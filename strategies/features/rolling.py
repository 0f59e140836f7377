"""Statistics of each asset's last `n` values: sum, mean, variance, covariance, skewness, maximum and minimum.

Each function returns an array shaped like its operand (dates x assets). The result is NaN until a column has had
`min_count` values. From then until it has had `n`, the window holds all its values so far.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.strategies.features.gapless import GaplessSeries
from prereg.strategies.features.operators import anchored_mean

# The two parts of a window: the head of the block in which it ends, and the tail of the block before.
_HEAD = 0
_TAIL = 1
# With this many cells in a row, adding row to row in a loop is faster than NumPy's cumulative sum.
_LONG_ROW_CELLS = 400


class _Anchored(NamedTuple):
    """A series, as differences from one value in each block."""

    anchor: Floats
    """Blocks x assets: each block's first value."""
    deviations: Floats
    """Rows of a block x 2 x blocks x assets. `_HEAD` holds the block's own rows, less its anchor. `_TAIL` holds a zero
    and then the rows of the block before, from last to second, less that same anchor."""


class _Windows:
    """Sums over every window of `n` rows, in linear time, without ever subtracting a value that has left the window.

    Rows are cut into blocks of `n`. With `n` = 3 the blocks are `a b c` and `d e f`, and the window that ends at `e` is
    the head `d e` of its own block plus the tail `c` of the block before. Heads and tails are both cumulative sums.

    Values are measured from an anchor: the first row of the window's own block, here `d`, which always lies inside the
    window. That keeps the cancellation in a variance within a factor of `n` whatever the level of the series, and makes
    the variance of a constant window exactly zero.
    """

    def __init__(self, series: GaplessSeries, n: int, min_count: int) -> None:
        self._series = series
        self._min_count = min_count
        self._allows_short_windows = min_count < n
        self._block_rows = min(n, len(series.x))
        self._blocks = math.ceil(len(series.x) / self._block_rows)
        self.count: Floats | float = float(n)
        """How many values each window holds: one number, or an array laid out as the result of `total` is."""
        if self._allows_short_windows:
            counts = np.clip(series.ages(), 1, n).astype(np.float64)
            self.count = self._in_blocks(counts)[:, 1:]

    def anchored(self, x: Floats) -> _Anchored:
        """Cut an operand into blocks, and measure each window's values from its anchor."""
        blocked = self._in_blocks(x)
        anchor = blocked[0, 1:]
        if self._allows_short_windows:
            # A column that starts in the middle of a block is anchored there at its own first value.
            first_values = x[self._series.first_rows, np.arange(x.shape[1])]
            anchor = np.where(np.isnan(anchor), first_values, anchor)
        own_blocks = blocked[:, 1:]
        previous_blocks_reversed = blocked[:0:-1, :-1]
        deviations = np.empty((self._block_rows, 2, *anchor.shape))
        np.subtract(own_blocks, anchor, out=deviations[:, _HEAD])
        np.subtract(previous_blocks_reversed, anchor, out=deviations[1:, _TAIL])
        deviations[0, _TAIL] = 0  # the window that ends with its block has no tail
        if self._allows_short_windows:
            np.copyto(deviations, 0, where=np.isnan(deviations))
        return _Anchored(anchor, deviations)

    def total(self, terms: Floats) -> Floats:
        """Sum `terms` over each window.

        Args:
            terms: Laid out as `_Anchored.deviations` is. They are overwritten.

        Returns:
            Rows of a block x blocks x assets, by the row at which the window ends.
        """
        # Both branches add in the same order, so they give the same bits.
        if terms[0].size < _LONG_ROW_CELLS:
            np.cumsum(terms, axis=0, out=terms)
        else:
            for previous_row, row in pairwise(terms):
                row += previous_row
        # The longer a window's head is, the shorter its tail.
        return terms[:, _HEAD] + terms[::-1, _TAIL]

    def by_date(self, values: Floats) -> Floats:
        """Rearrange one value for each window as dates x assets, with NaN before `min_count` rows."""
        dates = len(self._series.x)
        assets = values.shape[2]
        result = values.transpose(1, 0, 2).reshape(-1, assets)[:dates]
        return self._series.blank_warm_up(result, self._min_count)

    def _in_blocks(self, x: Floats) -> Floats:
        """Rearrange `x` as rows of a block x blocks x assets. One block of NaN comes first, and NaN fills the last."""
        blocked = np.full((self._block_rows, self._blocks + 1, x.shape[1]), np.nan)
        whole_blocks, rows_left_over = divmod(len(x), self._block_rows)
        end = whole_blocks * self._block_rows
        blocked[:, 1 : whole_blocks + 1] = x[:end].reshape(whole_blocks, self._block_rows, -1).transpose(1, 0, 2)
        blocked[:rows_left_over, -1] = x[end:]
        return blocked


def total(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The sum of each window."""
    windows = _Windows(series, n, min_count)
    x = windows.anchored(series.x)
    return windows.by_date(windows.total(x.deviations) + windows.count * x.anchor)


def mean(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The mean of each window."""
    windows = _Windows(series, n, min_count)
    x = windows.anchored(series.x)
    return windows.by_date(anchored_mean(windows.total(x.deviations), x.anchor, windows.count))


def covariance(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The sample covariance of two operands, or the sample variance of one."""
    windows = _Windows(series, n, min_count)
    # With one operand, the first and the last are the same array.
    deviations = [windows.anchored(operand).deviations for operand in series.operands]
    result = windows.total(deviations[0] * deviations[-1])
    totals = [windows.total(terms) for terms in deviations]
    result -= totals[0] * totals[-1] / windows.count
    result /= windows.count - 1
    return windows.by_date(result)


def standard_deviation(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The sample standard deviation of each window."""
    return np.sqrt(covariance(series, n, min_count))


def skewness(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The skewness of each window, corrected for sample size (the adjusted Fisher-Pearson coefficient)."""
    windows = _Windows(series, n, min_count)
    count = windows.count
    deviations = windows.anchored(series.x).deviations
    squares = deviations * deviations
    # Moments about the anchor. The third comes first, since `total` overwrites its argument.
    third = windows.total(squares * deviations) / count
    second = windows.total(squares) / count
    first = windows.total(deviations) / count
    # Moments about the mean.
    variance = second - first * first
    third -= first * (3 * variance + first * first)
    correction = np.sqrt(count * (count - 1)) / (count - 2)
    return windows.by_date(third / variance / np.sqrt(variance) * correction)


def maximum(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The greatest value in each window."""
    return series.blank_warm_up(_extreme(np.fmax, series.x, n), min_count)


def minimum(series: GaplessSeries, n: int, min_count: int) -> Floats:
    """The least value in each window."""
    return series.blank_warm_up(_extreme(np.fmin, series.x, n), min_count)


def _extreme(pick: np.ufunc, x: Floats, n: int) -> Floats:
    """Reduce each window with `pick`. Every pass joins two windows, which doubles their length until it reaches `n`."""
    result = x + 0.0  # a copy in which -0 has become 0, so that `pick` never has to choose between them
    spare = np.empty(x.shape)
    covered = 1
    while covered < n:
        step = min(covered, n - covered)
        previous = result
        result = spare
        result[:step] = previous[:step]
        pick(previous[step:], previous[:-step], out=result[step:])
        spare = previous
        covered += step
    return result
