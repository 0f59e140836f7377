"""One verdict over a grid: against the tests that it is made of, against `arch`, and its error rates."""

import math

import numpy as np
import pytest
from arch.bootstrap import StepM

from benchmarks.grid_error_rates import CLAIMS, grid_study, just_false
from benchmarks.simulation import rates
from prereg.stats import grid_tests
from prereg.stats.bootstrap import Resampler
from prereg.stats.statistic import Statistic
from prereg.stats.stepdown import Claim, Family, members_of, stepdown
from prereg.stats.studentised import studentise

SESSIONS = 1_000
RESAMPLER = Resampler(SESSIONS, 5, 999, seed=1)
FAILED = Claim(Statistic(np.full(SESSIONS, math.nan)), "greater")


def over_grid(claims, how, resampler):
    return grid_tests.over_grid(Family.of(members_of(claims, resampler)), how, claims[0].side)


def with_t_statistics(effects, seed=0):
    """Correlated series whose sample means are these many true standard errors."""
    shocks = np.random.default_rng(seed).normal(size=(len(effects) + 1, SESSIONS))
    noise = (shocks[0] + shocks[1:]) / math.sqrt(2)
    return noise - noise.mean(axis=1, keepdims=True) + np.array(effects)[:, None] / math.sqrt(SESSIONS)


def claims_of(effects, side="greater", margin=None):
    margin = margin and margin / math.sqrt(SESSIONS)
    return [Claim(Statistic(series), side, margin) for series in with_t_statistics(effects)]


def test_each_claim_takes_the_p_value_and_the_estimate_that_define_it():
    claims = claims_of([2.0, 3.0, 1.0, 2.5, 1.5, 0.5])
    adjusted = sorted(each.p_value for each in stepdown(claims, RESAMPLER, 0.05))
    alone = [each.test().greater for each in studentise((claim.statistic for claim in claims), RESAMPLER)]
    found = [over_grid(claims, how, RESAMPLER) for how in ("any", "most", "all")]
    assert [each.p_value for each in found] == [adjusted[0], adjusted[3], max(alone)]
    assert [each.estimate * math.sqrt(SESSIONS) for each in found] == pytest.approx([3.0, 1.5, 0.5])


@pytest.mark.parametrize(
    ("effects", "supported", "contradicted"),
    [
        ([6, 6, 6, 6], "any most all", ""),
        ([6, 6, 6, 0], "any most", ""),
        ([6, 6, 6, -6], "any most", "all"),
        ([6, 6, -6, -6], "any", "most all"),
        ([0, -6, -6, -6], "", "most all"),
        ([-6, -6, -6, -6], "", "any most all"),
    ],
)
@pytest.mark.parametrize(("side", "sign"), [("greater", 1), ("less", -1)])
def test_a_claim_is_contradicted_when_too_few_are_left(effects, supported, contradicted, side, sign):
    claims = claims_of([sign * effect for effect in effects], side)
    found = {how: over_grid(claims, how, RESAMPLER) for how in ("any", "most", "all")}
    assert [how for how, each in found.items() if each.p_value <= 0.05] == supported.split()
    assert [how for how, each in found.items() if each.p_opposite <= 0.05] == contradicted.split()


@pytest.mark.parametrize(("effects", "negligible"), [([0, 0, 0], "any most all"), ([0, 0, 5], "most"), ([0, 5, 5], "")])
def test_one_large_effect_keeps_any_and_all_from_being_negligible(effects, negligible):
    claims = claims_of(effects, margin=5)
    found = [how for how in ("any", "most", "all") if over_grid(claims, how, RESAMPLER).p_margin <= 0.05]
    assert found == negligible.split()


def test_a_failed_specification_never_helps():
    strong = claims_of([6, 6])
    assert over_grid([*strong, FAILED], "all", RESAMPLER).p_value == 1
    assert over_grid([*strong, FAILED], "most", RESAMPLER).p_value <= 0.05
    assert over_grid([*strong, FAILED, FAILED], "most", RESAMPLER).p_value == 1
    weak = claims_of([2, 0])
    assert over_grid([*weak, FAILED, FAILED], "any", RESAMPLER).p_value == 2 * over_grid(weak, "any", RESAMPLER).p_value
    assert over_grid([*claims_of([-6, -6]), FAILED], "any", RESAMPLER).p_opposite == 1
    assert over_grid([FAILED], "any", RESAMPLER).tested == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_stepdown_rejects_what_arch_does(seed):
    # The tenth is too weak for a single step over all eleven.
    effects = [6] * 9 + [2.25, 1.2]
    series = with_t_statistics(effects, seed)
    theirs = StepM(np.zeros(SESSIONS), -series.T, block_size=5, reps=2_000, bootstrap="circular", seed=seed)
    theirs.compute()
    ours = stepdown([Claim(Statistic(each), "greater") for each in series], Resampler(SESSIONS, 5, 2_000, seed), 0.05)
    assert [place for place, each in enumerate(ours) if each.p_value <= 0.05] == list(theirs.superior_models)
    assert len(theirs.superior_models) >= 9


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_false_claim_is_seldom_supported(claim):
    """The benchmark has 1,000 studies. A true rate of 5% passes 11% of these 150 once in a thousand seeds."""
    study = grid_study(claim, just_false(claim, 5), sessions=504)
    assert rates(f"quick grid, {claim}", study, 150).supported <= 0.11
