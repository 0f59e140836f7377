"""Operators on one date: cell by cell, and across assets. Operands are finite or NaN, and are never written to."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats

Mask = NDArray[np.bool_]

CELLS_AT_ONCE = 1 << 16
"""Work of many passes is done on pieces of this size, which stay in the processor's cache and bound its memory."""


def average(total: Floats, anchor: Floats, count: Floats | float) -> Floats:
    """The mean of values whose differences from `anchor` add up to `total`.

    Equal values give that very value. Whole numbers give the same result for any anchor, so shares that tie stay tied.
    """
    return np.where(total == 0, anchor, (total + count * anchor) / count)


def _keeping_missing(operation: np.ufunc) -> Callable[..., Floats]:
    """For operations that NumPy would answer even when an operand is NaN."""

    def apply(*operands: Floats) -> Floats:
        result = np.asarray(operation(*operands), dtype=np.float64)
        for operand in operands:
            np.copyto(result, np.nan, where=np.isnan(operand))
        return result

    return apply


def _where(condition: Floats, x: Floats, y: Floats) -> Floats:
    result = np.where(condition != 0, x, y)
    np.copyto(result, np.nan, where=np.isnan(condition))
    return result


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
    "nan": lambda: np.array(np.nan),
    "is_missing": lambda x: np.asarray(np.isnan(x), dtype=np.float64),
    "fill_missing": _fill_missing,
}


def _count(seen: Mask) -> Floats:
    return np.asarray(seen.sum(axis=1, keepdims=True, dtype=np.int32), dtype=np.float64)


def _positions(x: Floats, seen: Mask, *, average_ties: bool) -> Floats:
    """Each seen cell's place in its row, from 0. Ties share their mean place, or else go in column order."""
    rows, width = x.shape
    keys = np.where(seen, x, np.inf)  # NumPy's vectorised sort is not used on rows that hold NaN
    offsets = np.arange(0, x.size, width)[:, None]
    order = np.argsort(keys, axis=1)
    order += offsets
    ascending = keys.ravel()[order]
    repeats = (ascending[:, 1:] == ascending[:, :-1]) & (ascending[:, 1:] != np.inf)
    places = np.tile(np.arange(width, dtype=np.float64), (rows, 1))
    if repeats.any():
        tied = np.flatnonzero(repeats.any(axis=1))
        if average_ties:
            starts = np.flatnonzero(np.column_stack([np.ones(len(tied), dtype=bool), ~repeats[tied]]))
            sizes = np.diff(starts, append=len(tied) * width)
            places[tied] = np.repeat(starts % width + (sizes - 1) / 2, sizes).reshape(-1, width)
        else:
            order[tied] = np.argsort(keys[tied], axis=1, kind="stable") + offsets[tied]
    positions = np.empty(x.shape)
    positions.ravel()[order] = places
    np.copyto(positions, np.nan, where=~seen)
    return positions


def _cross_mean(x: Floats, seen: Mask) -> Floats:
    anchor = x[np.arange(len(x)), seen.argmax(axis=1)][:, None]
    count = _count(seen)
    mean = average(np.where(seen, x - anchor, 0).sum(axis=1, keepdims=True), anchor, count)
    return np.where(count > 0, mean, np.nan)


def _demean(x: Floats, seen: Mask) -> Floats:
    return np.where(seen, x - _cross_mean(x, seen), np.nan)


def _zscore(x: Floats, seen: Mask) -> Floats:
    centred = _demean(x, seen)
    squares = np.where(seen, centred * centred, 0).sum(axis=1, keepdims=True)
    return np.where(np.isfinite(squares), centred / np.sqrt(squares / (_count(seen) - 1)), np.nan)


ACROSS_ASSETS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "rank": lambda x, seen: (_positions(x, seen, average_ties=True) + 1) / _count(seen),
    "ordinal_rank": lambda x, seen: _positions(x, seen, average_ties=False) / (_count(seen) - 1),
    "cross_mean": _cross_mean,
    "demean": _demean,
    "zscore": _zscore,
}


def across_assets(operator: str, x: Floats, members: Mask) -> Floats:
    """Apply one of `ACROSS_ASSETS` to the members that have a value on each date."""
    dates, assets = members.shape
    x = np.broadcast_to(x, members.shape)
    result = np.empty((dates, 1 if operator == "cross_mean" else assets))
    step = max(1, CELLS_AT_ONCE // assets)
    for start in range(0, dates, step):
        rows = slice(start, start + step)
        piece = np.ascontiguousarray(x[rows])  # the order of a row's sum follows the layout in memory
        result[rows] = ACROSS_ASSETS[operator](piece, ~np.isnan(piece) & members[rows])
    return result
