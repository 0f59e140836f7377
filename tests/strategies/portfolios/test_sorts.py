"""A sort's arithmetic, against plain loops in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.marketdata.layout import Layout
from prereg.marketdata.packed import Packed
from prereg.protocol.spec.portfolios import quantiles_of
from prereg.strategies.portfolios import sorts


def exact_groups(scores, among, n_groups):
    """Each name's group, for scores and a subset by name. Empty if too few names set the breakpoints."""
    reference = sorted(Fraction(score) for name, score in scores.items() if among[name])
    if len(reference) < n_groups:
        return {}
    cuts = []
    for group in range(1, n_groups):
        below, share = divmod(Fraction(group, n_groups) * (len(reference) - 1), 1)
        cuts.append(reference[below] + share * (reference[below + 1] - reference[below]))
    return {name: sum(score >= cut for cut in cuts) for name, score in scores.items()}


def exact_cohort(scores, among, controls, n_groups, dependent):
    """Each name's control group and group. There are two control groups, unless `dependent` is None."""
    scored = {name: score for name, score in enumerate(scores) if not np.isnan(score)}
    if dependent is None:
        return {name: (0, group) for name, group in exact_groups(scored, among, n_groups).items()}
    halves = exact_groups({name: controls[name] for name in scored if not np.isnan(controls[name])}, among, 2)
    cohort = {}
    for wanted in ([0], [1]) if dependent else ([0, 1],):
        inside = {name: scored[name] for name in halves if halves[name] in wanted}
        cohort |= {name: (halves[name], group) for name, group in exact_groups(inside, among, n_groups).items()}
    return cohort


def naive_weights(cohorts, group, sizes):
    of_cohorts = []
    for cohort in cohorts:
        parts = [np.nan_to_num(sizes) * [cohort.get(n) == (half, group) for n in range(len(sizes))] for half in (0, 1)]
        held = [part / part.sum() for part in parts if part.any()]
        if held:
            of_cohorts.append(np.mean(held, axis=0))
    return np.mean(of_cohorts, axis=0) if of_cohorts else np.zeros(len(sizes))


@settings(max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(1, 14), st.sampled_from([None, True, False]))
def test_weights_equal_plain_loops_in_any_blocks(seed, n_groups, held_for, dependent):
    rng = np.random.default_rng(seed)
    shape = (12, 30)
    first = rng.integers(-8, 10, shape[1]).clip(0)
    last = (first + rng.integers(1, 20, shape[1])).clip(max=11)
    listed = (first <= np.arange(12)[:, None]) & (np.arange(12)[:, None] <= last)
    scores, controls = np.where(listed & (rng.random((2, *shape)) < 0.9), rng.integers(-9, 9, (2, *shape)), np.nan)
    sizes = np.where(listed, rng.integers(0, 6, shape), np.nan)
    among = rng.random(shape) < 0.7
    layout = Layout.in_blocks(12, first, last, int(rng.integers(1, 13)))
    latest = np.arange(rng.integers(0, 8), 12)

    control = None if dependent is None else sorts.Control(Packed.gather(layout, controls, np.nan), [0.5], dependent)
    packed_scores = Packed.gather(layout, scores, np.nan)
    cohorts = sorts.form(packed_scores, Packed.gather(layout, among, False), quantiles_of(n_groups), control)
    exact = [exact_cohort(*row, n_groups, dependent) for row in zip(scores, among, controls, strict=True)]
    is_formed = rng.random(12) < rng.choice([0.4, 1])
    periods = sorts.holding_periods(is_formed, held_for)
    held = {row: [exact[formed] for formed in np.flatnonzero(is_formed[: row + 1])][-held_for:] for row in latest}
    known_sizes = Packed.gather(layout, np.nan_to_num(sizes), 0.0).rows(latest)
    for group in range(n_groups):
        found = sorts.group_targets(cohorts, group, known_sizes, latest, periods)
        expected = [naive_weights(held[row], group, sizes[row]) for row in latest]
        weights = Packed.of_blocks(known_sizes.layout, (each.weights for each in found))
        np.testing.assert_allclose(weights.dense(), expected, atol=1e-15)


@pytest.mark.parametrize("n_groups", [3, 5, 7, 10, 100])
def test_a_score_on_a_breakpoint_goes_up_whatever_rounding_does(n_groups):
    for step in range(1, 60):
        scores = np.arange(n_groups * step + 1.0)[None]
        groups = sorts.groups_of(scores, np.ones(scores.shape, bool), quantiles_of(n_groups))
        assert np.array_equal(groups, np.minimum(scores // step, n_groups - 1))


def test_the_zeros_of_unlisted_names_change_no_bit_of_a_weight():
    sizes = np.random.default_rng(0).lognormal(size=(1, 600))
    sizes[:, ::3] = 0
    found = []
    for kept in (sizes >= 0, sizes > 0):
        own = sizes[kept][None]
        cohorts = sorts.Cohorts(Packed.of(np.zeros(own.shape, np.int8)), None)
        ((weights, _),) = sorts.group_targets(cohorts, 0, Packed.of(own), np.arange(1), np.ones(1, np.intp))
        found.append(weights[weights > 0])
    assert np.array_equal(*found)


def test_breakpoints_are_numpys_linear_quantiles():
    scores = np.random.default_rng(0).normal(size=(20, 50))
    scores[scores > 1] = np.nan
    expected = np.nanquantile(scores, [0.05, 0.3, 0.999], axis=1).T
    np.testing.assert_allclose(sorts.breakpoints(scores, [0.05, 0.3, 0.999]), expected, atol=1e-13)
