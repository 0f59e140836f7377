"""The stepdown, against Romano and Wolf's algorithm as a naive loop, Sidak's formula and its own bounds."""

import pickle

import numpy as np
import pytest

from prereg.stats import families
from prereg.stats.bootstrap import Resampler
from prereg.stats.statistic import Statistic
from prereg.stats.stepdown import Claim, Family, members_of, stepdown
from prereg.stats.studentised import studentise

SESSIONS = 400
RESAMPLER = Resampler(SESSIONS, 5, 199, seed=0)


def with_t(t, rng, sessions=SESSIONS):
    """A mean whose t statistic is about `t`."""
    noise = rng.uniform(-1, 1, sessions)
    return Statistic((noise - noise.mean()) / noise.std() + t / np.sqrt(sessions))


def test_it_rejects_what_repeated_single_steps_reject():
    rng = np.random.default_rng(0)
    statistics = [with_t(t, rng) for t in np.linspace(-1, 3.5, 12)]
    resampled = list(studentise(statistics, RESAMPLER))
    t = np.array([each.observed.t(+1) for each in resampled])
    pivots = np.array([each.pivots for each in resampled])
    found = stepdown([Claim(each, "greater") for each in statistics], RESAMPLER, 0.05)
    for level in (0.01, 0.05, 0.1, 0.25):
        left = np.ones(len(t), bool)
        for _ in t:
            toward = (pivots[left].max(axis=0) >= t[:, None]).sum(axis=1)
            away = ((-pivots[left]).max(axis=0) >= t[:, None]).sum(axis=1)
            left &= np.maximum(1 + toward, (1 + toward + away) / 2) / 200 > level
        assert [each.p_value > level for each in found] == left.tolist()
    assert 0 < left.sum() < len(t)


@pytest.mark.parametrize("side", ["greater", "less", "two_sided"])
def test_it_is_sidak_for_independent_estimates_and_charges_nothing_for_copies(side):
    rng = np.random.default_rng(0)
    resampler = Resampler(SESSIONS, 1, 20_000, seed=0)
    sign = -1 if side == "less" else 1
    strongest, *others = (Claim(with_t(sign * t, rng), side) for t in (2.2, 1, 1, 1))
    alone = stepdown([strongest], resampler, 0.05)[0].p_value
    assert alone == next(studentise([strongest.statistic], resampler)).test().p_values(side).claim
    assert stepdown([strongest] * 4, resampler, 0.05)[0].p_value == alone
    assert stepdown([strongest, *others], resampler, 0.05)[0].p_value == pytest.approx(1 - (1 - alone) ** 4, rel=0.15)


def test_a_bound_that_excludes_zero_always_has_its_verdict():
    rng = np.random.default_rng(0)
    sides = ["greater", "less", "two_sided"]
    seen = set()
    for _ in range(100):
        found = stepdown([Claim(with_t(rng.normal(0, 3), rng), side) for side in sides], RESAMPLER, 0.05)
        for side, each in zip(sides, found, strict=True):
            verdict = families.verdict(each.p_value, each.p_opposite, None, 0.05)
            if each.lower > 0:
                assert verdict == ("contradicted" if side == "less" else "supported")
            if each.upper < 0:
                assert verdict == ("contradicted" if side == "greater" else "supported")
            seen.add((verdict, each.lower > 0 or each.upper < 0))
    assert seen >= {("supported", True), ("contradicted", True), ("supported", False), ("inconclusive", False)}


def test_a_claim_that_cannot_be_tested_does_not_count_against_the_others():
    real = Claim(with_t(2, np.random.default_rng(0)), "greater")
    untestable = [Claim(Statistic(values), "greater") for values in (np.ones(SESSIONS), np.eye(SESSIONS)[0])]
    first, *others = stepdown([real, *untestable], RESAMPLER, 0.05)
    assert [first] == stepdown([real], RESAMPLER, 0.05)
    assert [each.p_value for each in others] == [1, 1]


@pytest.mark.parametrize("side", ["greater", "two_sided"])
def test_a_family_that_is_made_in_parts_is_the_same_and_keeps_no_pivots(side):
    rng = np.random.default_rng(0)
    claims = [Claim(with_t(t, rng), side, margin=0.1) for t in rng.normal(0, 3, 300)]
    members = members_of(claims + claims[:20], RESAMPLER)
    family = Family()
    for part in rng.permutation(8):
        family.add(Family.of(members[part::8]))
    assert family.size == 320
    assert family.results() == Family.of(members).results()
    assert len({result.p_value for result in family.results().values()}) > 10
    assert len(pickle.dumps(family)) < 0.3 * sum(member.resampled.pivots.nbytes for member in members)
