"""The arithmetic of a sort: breakpoints, groups, and the weights within a group.

A cohort is the division of the names into groups that is made on one date. Groups are numbered from 0, the lowest
scores first. Forming cohorts and weighting them are separate steps, so that sorts can share the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask

GroupNumbers = NDArray[np.int8]
UNSORTED = -1
"""The group number of a name that is in no group."""

_JUST_UNDER_ONE = 1 - 1e-15
"""Keeps rounding from lifting a breakpoint above a score that lies exactly on it, as `0.07 * 100` exceeds 7."""


class Control(NamedTuple):
    """The second score of a double sort, in the first one's layout."""

    scores: PackedFloats
    quantiles: Sequence[float]
    dependent: bool


@dataclass(frozen=True)
class Cohorts:
    """Each name's group, by date of formation and symbol."""

    groups: Packed[np.int8]
    control_groups: Packed[np.int8] | None
    """None for a single sort."""


class GroupTargets(NamedTuple):
    """What one group holds at each of a block's decisions."""

    weights: Floats
    """In the block's shape. A row sums to 1, or to 0 if the group is empty."""
    parts: Rows
    """By decision, how many portfolios are averaged: one for each cohort and control group that has a weighted name."""


def breakpoints(scores: Floats, quantiles: Sequence[float]) -> Floats:
    """Return each row's linearly interpolated quantiles, shaped (rows, quantiles). NaN scores are ignored.

    A row that has fewer scores than there are groups gets NaN.
    """
    ascending = np.sort(scores, axis=1)  # NaN sorts last.
    counts = np.count_nonzero(~np.isnan(scores), axis=1, keepdims=True)
    last = np.maximum(counts - 1, 0)
    positions = last * np.asarray(quantiles) * _JUST_UNDER_ONE
    below = positions.astype(np.intp)
    lower = np.take_along_axis(ascending, below, axis=1)
    upper = np.take_along_axis(ascending, np.minimum(below + 1, last), axis=1)
    return np.where(counts > len(quantiles), lower + (positions - below) * (upper - lower), np.nan)


def groups_of(scores: Floats, among: Mask, quantiles: Sequence[float]) -> GroupNumbers:
    """Return the group of each score, by the breakpoints of those in its row that `among` marks.

    A score on a breakpoint goes up. A NaN is `UNSORTED`, and so is a whole row that has no breakpoints.
    """
    cuts = breakpoints(np.where(among, scores, np.nan), quantiles)
    groups = np.zeros(scores.shape, dtype=np.int8)
    for cut in cuts.T:
        groups += scores >= cut[:, None]
    groups[np.isnan(scores) | np.isnan(cuts[:, :1])] = UNSORTED
    return groups


def form(scores: PackedFloats, among: PackedMask, quantiles: Sequence[float], control: Control | None) -> Cohorts:
    """Form a cohort on each row of the scores. A double sort leaves out a name that lacks either score."""
    if control is None:
        return Cohorts(scores.map(partial(groups_of, quantiles=quantiles), among), None)
    control_scores = scores.with_cells(np.where(np.isnan(scores.cells), np.nan, control.scores.cells))
    control_groups = control_scores.map(partial(groups_of, quantiles=control.quantiles), among)
    if control.dependent:
        groups = scores.map(partial(_groups_within, quantiles=quantiles), among, control_groups)
    else:
        controlled = scores.with_cells(np.where(control_groups.cells == UNSORTED, np.nan, scores.cells))
        groups = controlled.map(partial(groups_of, quantiles=quantiles), among)
    return Cohorts(groups, control_groups)


def _groups_within(
    scores: Floats, among: Mask, control_groups: GroupNumbers, quantiles: Sequence[float]
) -> GroupNumbers:
    """As `groups_of`, with breakpoints of its own for each control group."""
    groups = np.full(scores.shape, UNSORTED, dtype=np.int8)
    for control_group in range(control_groups.max(initial=UNSORTED) + 1):
        inside = control_groups == control_group
        np.copyto(groups, groups_of(scores, among & inside, quantiles), where=inside)
    return groups


def holding_periods(is_formed: Mask, n_cohorts: int) -> Rows:
    """Return for how many decisions each row's cohort is held: until `n_cohorts` later ones have been formed.

    A row that forms none gets 0.
    """
    formed = np.flatnonzero(is_formed)
    ends = np.append(formed, np.full(n_cohorts, len(is_formed)))[n_cohorts:]
    periods = np.zeros(len(is_formed), dtype=np.intp)
    periods[formed] = ends - formed
    return periods


def group_targets(
    cohorts: Cohorts, group: int, sizes: PackedFloats, latest: Rows, held_for: Rows
) -> Iterator[GroupTargets]:
    """Weight one group by size within each cohort and control group, then average over those, and then over cohorts.

    Whatever has no name with a size is left out of its average. Yields the targets for each block of `sizes`.

    Args:
        cohorts: Those formed up to the last decision.
        group: The group's number.
        sizes: By decision and symbol: what a weight is proportional to, or zero for a name that cannot be held.
        latest: By decision, the number of the cohort that is formed at it. They are consecutive.
        held_for: By cohort, for how many decisions it is held.
    """
    for block, block_sizes in sizes.blocks():
        yield _weighted(_members_by_age(cohorts, group, latest[block.rows], held_for, block.columns), block_sizes)


def count_members(cohorts: Cohorts, group: int, among: PackedMask, latest: Rows, held_for: Rows) -> Rows:
    """Return, by decision, how many of the names that `among` marks are in a group of some cohort that is held.

    The other arguments are as for `group_targets`.
    """
    counts = np.zeros(len(latest), dtype=np.intp)
    for block, marked in among.blocks():
        is_member = np.zeros(marked.shape, dtype=np.bool_)
        for members in _members_by_age(cohorts, group, latest[block.rows], held_for, block.columns):
            is_held = np.repeat(members.is_held, np.diff(members.bounds))
            is_member.ravel()[members.cells[is_held]] = True
        counts[block.rows] = np.count_nonzero(is_member & marked, axis=1)
    return counts


class _Members(NamedTuple):
    """A group's names at a block's decisions, each time in the cohort of one age. A part is one control group's."""

    decisions: slice
    """The rows of the block that have a cohort of that age."""
    cells: Rows
    """Each name's position in the block's flattened matrix, in order of decision, control group and symbol."""
    bounds: Rows
    """Where each part begins among the cells, and then where the last one ends."""
    is_held: Mask
    """By decision and control group: whether the cohort is still held."""


def _members_by_age(cohorts: Cohorts, group: int, latest: Rows, held_for: Rows, symbols: Rows) -> Iterator[_Members]:
    """Yield a group's members among a block's symbols, newest cohorts first. `latest` is of the block's decisions."""
    n_earlier = min(held_for.max(initial=1) - 1, latest[0])
    formed = slice(latest[0] - n_earlier, latest[-1] + 1)
    held_for = held_for[formed]
    in_group = cohorts.groups.take(formed, symbols) == group
    in_group[held_for == 0] = False
    control_groups = cohorts.control_groups.take(formed, symbols) if cohorts.control_groups else None
    cells, bounds = _in_parts(in_group, control_groups)
    n_control_groups = (len(bounds) - 1) // len(held_for)
    periods = np.repeat(held_for[:, None], n_control_groups, axis=1)
    for age in range(min(held_for.max(), len(held_for))):
        first = max(n_earlier - age, 0)
        stop = len(held_for) - age
        own = bounds[first * n_control_groups : stop * n_control_groups + 1]
        yield _Members(
            decisions=slice(first + age - n_earlier, None),
            cells=cells[own[0] : own[-1]] + (age - n_earlier) * len(symbols),
            bounds=own - own[0],
            is_held=periods[first:stop] > age,
        )


def _in_parts(in_group: Mask, control_groups: GroupNumbers | None) -> tuple[Rows, Rows]:
    """Return the `cells` and `bounds` of `_Members`, for the names that a matrix marks by cohort and symbol."""
    n_cohorts, n_symbols = in_group.shape
    cells = np.flatnonzero(in_group)
    if control_groups is None:
        return cells, cells.searchsorted(n_symbols * np.arange(n_cohorts + 1))
    n_control_groups = int(control_groups.max(initial=0)) + 1
    parts = cells // n_symbols * n_control_groups + control_groups.take(cells)
    order = np.argsort(parts, kind="stable")
    return cells[order], parts[order].searchsorted(np.arange(n_cohorts * n_control_groups + 1))


def _weighted(by_age: Iterator[_Members], sizes: Floats) -> GroupTargets:
    weights = np.zeros(sizes.shape)
    parts = np.zeros(len(sizes), dtype=np.intp)
    cohorts_held = np.zeros(len(sizes), dtype=np.intp)
    for members in by_age:
        shares = sizes.take(members.cells)
        totals = _sums_in_order(shares, members.bounds).reshape(members.is_held.shape)
        is_weighted = members.is_held & (totals > 0)
        parts_held = is_weighted.sum(axis=1)
        divisors = np.where(is_weighted, totals * parts_held[:, None], np.inf)
        shares /= np.repeat(divisors, np.diff(members.bounds))
        np.add.at(weights.ravel(), members.cells, shares)
        parts[members.decisions] += parts_held
        cohorts_held[members.decisions] += parts_held > 0
    if cohorts_held.max() > 1:
        weights /= np.maximum(cohorts_held[:, None], 1)
    return GroupTargets(weights, parts)


def _sums_in_order(values: Floats, bounds: Rows) -> Floats:
    """Add up each stretch of values from left to right, so that the zeros of unlisted names change no bit of a sum.

    `np.add.reduceat` adds in pairs, and `np.bincount` takes five times as long.
    """
    from scipy.sparse import csr_array

    stretches = csr_array((values, np.zeros(len(values), dtype=np.intp), bounds), shape=(len(bounds) - 1, 1))
    return np.asarray(stretches @ np.ones(1))


def count_by_row(values: PackedFloats) -> Rows:
    """Return how many values of each row are not zero."""
    return values.per_row(lambda matrix: np.count_nonzero(matrix, axis=1))
