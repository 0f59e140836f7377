"""The feature operators that need only one date: those that work cell by cell, and those that compare assets.

Arrays have one row for each date and one column for each asset. Operands are finite or NaN, which means missing, and
are never written to. Results may hold infinities, which the evaluator turns into NaN. True is 1 and false is 0.
"""

from collections.abc import Callable

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows

CELLS_AT_ONCE = 1 << 16
"""Work of many passes is done on pieces of this size, which stay in the processor's cache and bound its memory."""


def anchored_mean(total: Floats, anchor: Floats, count: Floats | float) -> Floats:
    """Return the mean of `count` values whose differences from `anchor` add up to `total`.

    The anchor is one of the values, so the mean of equal values is exactly that value. Whole numbers give the same
    result for any anchor, so means that should tie do tie.
    """
    return np.where(total == 0, anchor, (total + count * anchor) / count)


def _keeping_missing(operation: np.ufunc) -> Callable[..., Floats]:
    """Wrap an operation so that it gives NaN wherever an operand is NaN. NumPy alone says that NaN < 1 is false."""

    def apply(*operands: Floats) -> Floats:
        result = np.asarray(operation(*operands), dtype=np.float64)
        for operand in operands:
            np.copyto(result, np.nan, where=np.isnan(operand))
        return result

    return apply


def _where(condition: Floats, x: Floats, y: Floats) -> Floats:
    """`x` where the condition is true, `y` where it is false, and NaN where it is missing."""
    result = np.where(condition != 0, x, y)
    np.copyto(result, np.nan, where=np.isnan(condition))
    return result


def _nan() -> Floats:
    return np.array(np.nan)


def _is_missing(x: Floats) -> Floats:
    return np.asarray(np.isnan(x), dtype=np.float64)


def _fill_missing(x: Floats, y: Floats) -> Floats:
    return np.where(np.isnan(x), y, x)


CELLWISE: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": _keeping_missing(np.power),
    "negate": np.negative,
    "<": _keeping_missing(np.less),
    "<=": _keeping_missing(np.less_equal),
    ">": _keeping_missing(np.greater),
    ">=": _keeping_missing(np.greater_equal),
    "==": _keeping_missing(np.equal),
    "!=": _keeping_missing(np.not_equal),
    "and": _keeping_missing(np.logical_and),
    "or": _keeping_missing(np.logical_or),
    "not": _keeping_missing(np.logical_not),
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "where": _where,
    "nan": _nan,
    "is_missing": _is_missing,
    "fill_missing": _fill_missing,
}
"""The operators that work cell by cell, by name. Their operands broadcast against each other."""


# In the operators across assets, `counted` marks the cells that take part: the panel's members that have a value.


def _count(counted: Mask) -> Floats:
    """The number of counted assets on each date, as a column."""
    return np.asarray(counted.sum(axis=1, keepdims=True, dtype=np.int32), dtype=np.float64)


def _positions(x: Floats, counted: Mask, *, average_ties: bool) -> Floats:
    """Each counted cell's place in its sorted row, from 0 for the lowest, and NaN for the other cells.

    Equal values share their mean place if `average_ties` is set. Otherwise they take their places in column order.
    """
    assets = x.shape[1]
    keys = np.where(counted, x, np.inf)  # NumPy's vectorised sort is not used on rows that hold NaN
    row_starts = np.arange(0, x.size, assets)[:, None]
    order = np.argsort(keys, axis=1)
    order += row_starts  # so that it indexes the flattened array
    ascending = keys.ravel()[order]
    equals_previous = np.zeros(x.shape, dtype=np.bool_)
    equals_previous[:, 1:] = (ascending[:, 1:] == ascending[:, :-1]) & (ascending[:, 1:] != np.inf)

    places = np.arange(assets, dtype=np.float64)
    positions = np.empty(x.shape)
    by_cell = positions.ravel()
    by_cell[order] = places
    if average_ties:
        tied, mean_places = _tied_places(equals_previous)
        by_cell[order.ravel()[tied]] = mean_places
    else:
        # A stable sort is slower, so only the rows with ties get one.
        tied_rows = np.flatnonzero(equals_previous.any(axis=1))
        by_cell[np.argsort(keys[tied_rows], axis=1, kind="stable") + row_starts[tied_rows]] = places
    np.copyto(positions, np.nan, where=~counted)
    return positions


def _tied_places(equals_previous: Mask) -> tuple[Rows, Floats]:
    """Find the ties in sorted rows, and give each group its mean place: in 5, 7, 7, 9 both sevens get 1.5.

    Args:
        equals_previous: For each sorted value, whether it equals the one before it in its row.

    Returns:
        The flat index of each value that ties with another, and its place.
    """
    repeats = equals_previous.ravel()
    is_tied = repeats.copy()
    is_tied[:-1] |= repeats[1:]
    tied = np.flatnonzero(is_tied)
    group_starts = np.flatnonzero(~repeats[tied])
    group_sizes = np.diff(group_starts, append=len(tied))
    mean_places = tied[group_starts] % equals_previous.shape[1] + (group_sizes - 1) / 2
    return tied, np.repeat(mean_places, group_sizes)


def _rank(x: Floats, counted: Mask) -> Floats:
    """The percentile rank, from 1 / count for the lowest value to 1 for the highest. Ties share their mean rank."""
    return (_positions(x, counted, average_ties=True) + 1) / _count(counted)


def _ordinal_rank(x: Floats, counted: Mask) -> Floats:
    """The rank from 0 for the lowest value to 1 for the highest. Of two that tie, the first symbol ranks lower."""
    return _positions(x, counted, average_ties=False) / (_count(counted) - 1)


def _cross_mean(x: Floats, counted: Mask) -> Floats:
    """The mean of each date, as a column."""
    first_counted = counted.argmax(axis=1)
    anchor = x[np.arange(len(x)), first_counted][:, None]
    total = np.where(counted, x - anchor, 0).sum(axis=1, keepdims=True)
    count = _count(counted)
    return np.where(count > 0, anchored_mean(total, anchor, count), np.nan)


def _demean(x: Floats, counted: Mask) -> Floats:
    return np.where(counted, x - _cross_mean(x, counted), np.nan)


def _zscore(x: Floats, counted: Mask) -> Floats:
    """The distance from the date's mean, in sample standard deviations. NaN if the squares overflow."""
    centred = _demean(x, counted)
    sum_of_squares = np.where(counted, centred * centred, 0).sum(axis=1, keepdims=True)
    standard_deviation = np.sqrt(sum_of_squares / (_count(counted) - 1))
    return np.where(np.isfinite(sum_of_squares), centred / standard_deviation, np.nan)


ACROSS_ASSETS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "rank": _rank,
    "ordinal_rank": _ordinal_rank,
    "cross_mean": _cross_mean,
    "demean": _demean,
    "zscore": _zscore,
}
"""The operators that compare the assets of one date, by name. Call them through `across_assets`."""


def across_assets(operator: str, x: Floats, members: Mask) -> Floats:
    """Apply an operator to the members that have a value, date by date.

    Args:
        operator: A key of `ACROSS_ASSETS`.
        x: The operand, in any shape that broadcasts to that of `members`.
        members: Dates x assets, marking the assets that belong to the panel on each date.

    Returns:
        Dates x assets, with NaN for the assets that took no part. `cross_mean` gives a single column.
    """
    dates, assets = members.shape
    x = np.broadcast_to(x, members.shape)
    result_columns = 1 if operator == "cross_mean" else assets
    result = np.empty((dates, result_columns))
    dates_at_once = max(1, CELLS_AT_ONCE // assets)
    for start in range(0, dates, dates_at_once):
        rows = slice(start, start + dates_at_once)
        piece = np.ascontiguousarray(x[rows])  # the order of a row's sum follows the layout in memory
        counted = ~np.isnan(piece) & members[rows]
        result[rows] = ACROSS_ASSETS[operator](piece, counted)
    return result
