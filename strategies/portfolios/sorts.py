"""The arithmetic of a sort: breakpoints, groups, and the weights within a group.

A cohort is the division of the names into groups that is made on one date. Groups are numbered from 0, the lowest
scores first. Forming cohorts and weighting them are separate steps, so that sorts can share the first.
"""

from collections.abc import Sequence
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
    """What one group holds at each decision."""

    weights: PackedFloats
    """By decision and symbol. A row sums to 1, or to 0 if the group is empty."""
    parts: Rows
    """By decision, how many portfolios are averaged: one for each cohort and control group that has a weighted name."""
    unweighted: Rows
    """By decision, how many of its listed members are left out because their size is zero."""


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


def group_targets(cohorts: Cohorts, group: int, sizes: PackedFloats, latest: Rows, held_for: Rows) -> GroupTargets:
    """Weight one group by size within each cohort and control group, then average over those, and then over cohorts.

    Whatever has no name with a size is left out of its average.

    Args:
        cohorts: Those formed up to the last decision.
        group: The group's number.
        sizes: By decision and symbol: what a weight is proportional to, or NaN for a name that is not listed.
        latest: By decision, the number of the cohort that is formed at it. They are consecutive.
        held_for: By cohort, for how many decisions it is held.
    """
    n_decisions = len(latest)
    weights = sizes.with_cells(np.zeros(sizes.layout.n_cells))
    targets = GroupTargets(weights, np.zeros(n_decisions, dtype=np.intp), np.zeros(n_decisions, dtype=np.intp))
    for block, block_sizes in sizes.blocks():
        members = _members(cohorts, group, latest[block.rows], held_for, block.columns)
        parts, unweighted = _add_weights(weights.matrix(block), members, block_sizes)
        targets.parts[block.rows] = parts
        targets.unweighted[block.rows] = unweighted
    return targets


class _Members(NamedTuple):
    """Each place of a name in one group, in the cohorts that a block of decisions holds, in order of formation."""

    formed_at: Rows
    """The row of the block on which its cohort was formed. It is negative for one from before the block."""
    cells: Rows
    """Its position in the block's flattened matrix, on that row."""
    control_groups: GroupNumbers
    held_for: Rows
    """For how many decisions its cohort is held."""


def _members(cohorts: Cohorts, group: int, latest: Rows, held_for: Rows, symbols: Rows) -> _Members:
    """Find the members of a group among a block's symbols. `latest` has the cohort of each of the block's decisions."""
    earlier = min(held_for.max(initial=1) - 1, latest[0])
    held = slice(latest[0] - earlier, latest[-1] + 1)
    cells = np.flatnonzero(cohorts.groups.take(held, symbols) == group)
    control_groups = np.zeros(len(cells), dtype=np.int8)
    if cohorts.control_groups is not None:
        control_groups = cohorts.control_groups.take(held, symbols).ravel()[cells]
    cells -= earlier * len(symbols)
    formed_at = cells // len(symbols)
    return _Members(formed_at, cells, control_groups, held_for[latest[0] + formed_at])


def _add_weights(weights: Floats, members: _Members, sizes: Floats) -> tuple[Rows, Rows]:
    """Fill a block of zeros with a group's weights. Returns its `parts` and `unweighted`, as in `GroupTargets`."""
    n_decisions, n_symbols = sizes.shape
    n_control_groups = int(members.control_groups.max(initial=0)) + 1
    part_at_formation = members.formed_at * n_control_groups + members.control_groups
    is_unweighted = np.zeros(sizes.shape, dtype=np.bool_)
    parts = np.zeros(n_decisions, dtype=np.intp)
    cohorts_held = np.zeros(n_decisions, dtype=np.intp)
    for age in range(members.held_for.max(initial=0)):
        of_this_age = slice(*members.formed_at.searchsorted([-age, n_decisions - age]))
        cells = members.cells[of_this_age] + age * n_symbols
        size = sizes.ravel()[cells]
        size[members.held_for[of_this_age] <= age] = np.nan
        is_unweighted.ravel()[cells[size == 0]] = True
        size[np.isnan(size)] = 0

        part = part_at_formation[of_this_age] + age * n_control_groups
        totals = np.bincount(part, size, n_decisions * n_control_groups).reshape(n_decisions, -1)
        parts_held = np.count_nonzero(totals, axis=1)
        divisors = np.where(totals > 0, totals * parts_held[:, None], 1)
        weights.ravel()[cells] += size / divisors.ravel()[part]
        parts += parts_held
        cohorts_held += parts_held > 0
    weights /= np.maximum(cohorts_held[:, None], 1)
    return parts, np.count_nonzero(is_unweighted, axis=1)


def count_by_row(values: PackedFloats) -> Rows:
    """Return how many values of each row are not zero."""
    return values.per_row(lambda matrix: np.count_nonzero(matrix, axis=1))
