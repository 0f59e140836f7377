"""Operators along time, which count each asset's own rows.

`along_time` closes the holes in each column, so a kernel sees one unbroken run of values with NaN before and after it.
A kernel's arithmetic for a row depends only on that row's position and on earlier values, never on the array's length:
a cut or changed future leaves every earlier bit alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.protocol.spec.expressions import fracdiff_weights
from prereg.strategies.features.operators import CELLS_AT_ONCE, Mask, average

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Runs:
    """Operands whose columns each hold one unbroken run, beginning at row `first`."""

    operands: Sequence[Floats]
    first: Rows

    @property
    def x(self) -> Floats:
        return self.operands[0]

    def age(self) -> Rows:
        """How many own rows each cell has had, itself included. One column stands for all if they begin together."""
        first = self.first[:1] if (self.first == self.first[0]).all() else self.first
        return np.arange(1, len(self.x) + 1)[:, None] - first

    def blank_early(self, result: Floats, min_count: int) -> Floats:
        """Make each column NaN until it has had `min_count` rows."""
        head = result[: int(self.first.max()) + min_count - 1]
        np.copyto(head, np.nan, where=np.arange(len(head))[:, None] < self.first + (min_count - 1))
        return result


class _Windows:
    """Sums over every window of `n` rows, in linear time, without ever subtracting a value that has left.

    Rows are cut into blocks of `n`, so a window is the tail of one block and the head of the next, each a cumulative
    sum. Values are measured from the first row of that next block, which lies inside the window. That keeps the
    cancellation in a variance within a factor of `n` whatever the level, and makes a constant window exactly zero.
    Arrays here are indexed by row within the block, block, and column.
    """

    def __init__(self, runs: Runs, n: int, min_count: int) -> None:
        self.runs, self.min_count, self.partial = runs, min_count, min_count < n
        self.size = min(n, len(runs.x))
        self.blocks = -(-len(runs.x) // self.size)
        self.count: Floats | float = float(n)
        if self.partial:
            self.count = self._blocked(np.clip(runs.age(), 1, n).astype(np.float64))[:, 1:]

    def deviations(self, x: Floats) -> tuple[Floats, Floats]:
        """Each block's anchor, and the differences from it of the block itself and, reversed, of the one before."""
        blocked = self._blocked(x)
        anchor = blocked[0, 1:]
        if self.partial:
            anchor = np.where(np.isnan(anchor), x[self.runs.first, np.arange(x.shape[1])], anchor)
        deviations = np.empty((self.size, 2, *anchor.shape))
        np.subtract(blocked[:, 1:], anchor, out=deviations[:, 0])
        np.subtract(blocked[:0:-1, :-1], anchor, out=deviations[1:, 1])
        deviations[0, 1] = 0
        if self.partial:
            np.copyto(deviations, 0, where=np.isnan(deviations))
        return anchor, deviations

    def total(self, terms: Floats) -> Floats:
        """The sum of `terms`, laid out as `deviations` are, over each window. Overwrites them."""
        if terms[0].size < 400:  # both branches add in the same order; NumPy's own is slow on long rows
            np.cumsum(terms, axis=0, out=terms)
        else:
            for earlier, row in pairwise(terms):
                row += earlier
        return terms[:, 0] + terms[::-1, 1]

    def by_date(self, values: Floats) -> Floats:
        result = values.transpose(1, 0, 2).reshape(-1, values.shape[2])[: len(self.runs.x)]
        return self.runs.blank_early(result, self.min_count)

    def _blocked(self, x: Floats) -> Floats:
        """`x` in blocks, after one block of NaN."""
        blocked = np.full((self.size, self.blocks + 1, x.shape[1]), np.nan)
        whole, rest = divmod(len(x), self.size)
        blocked[:, 1 : whole + 1] = x[: whole * self.size].reshape(whole, self.size, -1).transpose(1, 0, 2)
        blocked[:rest, -1] = x[whole * self.size :]
        return blocked


def _sum(runs: Runs, n: int, min_count: int) -> Floats:
    windows = _Windows(runs, n, min_count)
    anchor, deviations = windows.deviations(runs.x)
    return windows.by_date(windows.total(deviations) + windows.count * anchor)


def _mean(runs: Runs, n: int, min_count: int) -> Floats:
    windows = _Windows(runs, n, min_count)
    anchor, deviations = windows.deviations(runs.x)
    return windows.by_date(average(windows.total(deviations), anchor, windows.count))


def _cov(runs: Runs, n: int, min_count: int) -> Floats:
    """The sample covariance of two operands, or the variance of one."""
    windows = _Windows(runs, n, min_count)
    deviations = [windows.deviations(operand)[1] for operand in runs.operands]
    products = windows.total(deviations[0] * deviations[-1])
    totals = [windows.total(each) for each in deviations]
    products -= totals[0] * totals[-1] / windows.count
    products /= windows.count - 1
    return windows.by_date(products)


def _skew(runs: Runs, n: int, min_count: int) -> Floats:
    windows = _Windows(runs, n, min_count)
    count, (_, deviations) = windows.count, windows.deviations(runs.x)
    squares = deviations * deviations
    third, second, mean = (windows.total(power) / count for power in (squares * deviations, squares, deviations))
    variance = second - mean * mean
    third -= mean * (3 * variance + mean * mean)
    return windows.by_date(third / variance / np.sqrt(variance) * (np.sqrt(count * (count - 1)) / (count - 2)))


def _extreme(pick: np.ufunc, runs: Runs, n: int, min_count: int) -> Floats:
    """Doubles the window that each cell covers until it reaches `n`."""
    result, spare, covered = runs.x + 0.0, np.empty(runs.x.shape), 1  # adding 0 leaves no choice between 0 and -0
    while covered < n:
        step = min(covered, n - covered)
        spare[:step] = result[:step]
        pick(result[step:], result[:-step], out=spare[step:])
        result, spare, covered = spare, result, covered + step
    return runs.blank_early(result, min_count)


def _lag(runs: Runs, n: int) -> Floats:
    result = np.empty(runs.x.shape)
    result[:n] = np.nan
    result[n:] = runs.x[:-n]
    return result


def _decayed_sum(terms: Floats, decay: float) -> Floats:
    """Turns `terms` into y[t] = decay * y[t-1] + terms[t], by solving for the odd rows first and then the even ones."""
    if len(terms) > 1:
        odd, even = terms[1::2], terms[::2]
        odd[:] = solved = _decayed_sum(odd + decay * even[: len(odd)], decay * decay)
        even[1:] += decay * solved[: len(even) - 1]
    return terms


def _steps(runs: Runs) -> Floats:
    steps = runs.x - _lag(runs, 1)
    np.copyto(steps, 0, where=np.isnan(steps))
    return steps


def _ema(runs: Runs, alpha: float, min_count: int) -> Floats:
    """Follows the gap between the value and its mean, which is exactly zero for as long as the value is constant."""
    gap = _decayed_sum((1 - alpha) * _steps(runs), 1 - alpha)
    return runs.blank_early(runs.x - gap, min_count)


def _ewm_std(runs: Runs, span: int, min_count: int) -> Floats:
    """Welford's update with weights 1, decay, decay ** 2..., which adds only terms that cannot be negative."""
    decay = 1 - 2 / (span + 1)
    powers = np.cumprod(np.concatenate([[1.0], np.full(len(runs.x) - 1, decay)]))
    weights, squared_weights = (np.concatenate([[0.0], np.cumsum(each)]) for each in (powers, powers * powers))
    age = np.maximum(runs.age(), 1)
    weight, older_weight = weights[age], decay * weights[age - 1]
    weighted_gap = _decayed_sum(older_weight * _steps(runs), decay)
    scale = np.where(age > 1, 1 / (older_weight * weight), 0)
    squares = _decayed_sum(weighted_gap * weighted_gap * scale, decay)
    return runs.blank_early(np.sqrt(squares / (weight - squared_weights[age] / weight)), min_count)


def _fracdiff(runs: Runs, d: float, tolerance: float) -> Floats:
    weights = fracdiff_weights(d, tolerance)
    result = runs.x.copy()
    for lag, weight in enumerate(weights[1 : len(result)], start=1):
        result[lag:] += weight * runs.x[:-lag]
    return runs.blank_early(result, len(weights))


ALONG_TIME: dict[str, Callable[..., Floats]] = {
    "lag": _lag,
    "diff": lambda runs, n: runs.x - _lag(runs, n),
    "change": lambda runs, n: runs.x / _lag(runs, n) - 1,
    "sum": _sum,
    "mean": _mean,
    "var": _cov,
    "cov": _cov,
    "std": lambda runs, n, min_count: np.sqrt(_cov(runs, n, min_count)),
    "skew": _skew,
    "max": lambda runs, n, min_count: _extreme(np.fmax, runs, n, min_count),
    "min": lambda runs, n, min_count: _extreme(np.fmin, runs, n, min_count),
    "ema": lambda runs, span, min_count: _ema(runs, 2 / (span + 1), min_count),
    "ema_alpha": _ema,
    "ewm_std": _ewm_std,
    "fracdiff": _fracdiff,
}
_SHIFTS = ("lag", "diff", "change")


def along_time(operator: str, operands: Sequence[Floats], settings: Sequence[float]) -> Floats:
    """Apply one of `ALONG_TIME` to each column's own rows: those where no operand is NaN."""
    missing = np.isnan(operands[0])
    if len(operands) > 1:
        missing = missing | np.isnan(operands[1])
        operands = [np.where(missing, np.nan, operand) for operand in operands]
    first, holed = _find_runs(missing)
    if holed.size:
        operands = [_close_holes(operand, missing, first, holed) for operand in operands]
    dates, width = missing.shape
    step = max(16, CELLS_AT_ONCE // dates)
    if width <= step or operator in _SHIFTS:
        result = ALONG_TIME[operator](Runs(operands, first), *settings)
    else:
        result = np.empty(missing.shape)
        for start in range(0, width, step):
            columns = slice(start, start + step)
            runs = Runs([np.ascontiguousarray(operand[:, columns]) for operand in operands], first[columns])
            result[:, columns] = ALONG_TIME[operator](runs, *settings)
    for column in holed:
        rows = np.flatnonzero(~missing[:, column])
        result[rows, column] = result[first[column] : first[column] + len(rows), column].copy()
    np.copyto(result, np.nan, where=missing)
    return result


def _find_runs(missing: Mask) -> tuple[Rows, Rows]:
    """Each column's first own row (0 if it has none), and the columns that have more than one run."""
    begins = ~missing
    begins[1:] &= missing[:-1]
    rows, columns = np.divmod(np.flatnonzero(begins), missing.shape[1])
    counts = np.bincount(columns, minlength=missing.shape[1])
    first = np.where(counts > 0, len(missing), 0)
    np.minimum.at(first, columns, rows)
    return first, np.flatnonzero(counts > 1)


def _close_holes(x: Floats, missing: Mask, first: Rows, holed: Rows) -> Floats:
    """Moves values up over the holes. The first run stays in place, so a later hole cannot change its arithmetic."""
    closed = x.copy()
    for column in holed:
        values = x[:, column][~missing[:, column]]
        end = first[column] + len(values)
        closed[first[column] : end, column] = values
        closed[end:, column] = np.nan
    return closed
