"""Holm's method and max-t, against statsmodels, Sidak's formula and simulated studies."""
# ruff: noqa: T201  (the rates that are printed are those in docs/tests.md)

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from prereg.stats import families
from prereg.stats.bootstrap import bootstrap


def test_holm_matches_statsmodels_and_the_published_family():
    rng = np.random.default_rng(0)
    for size in range(1, 13):
        p_values = (rng.random(size) ** 4).round(2)
        assert families.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert round(families.holm([0.009168544, 0.4721, 0.3725])[0], 4) == 0.0275


@pytest.mark.parametrize(("side", "tails"), [("greater", 1), ("less", 1), ("two_sided", 2)])
def test_max_t_is_sidak_for_independent_estimates_and_charges_nothing_for_copies(side, tails):
    noise = np.random.default_rng(0).normal(size=(4, 100_000))
    estimates = np.full(4, -2.2 if side == "less" else 2.2)
    alone = tails * stats.norm.sf(2.2)
    for deviations, expected in ((noise, 1 - (1 - alone) ** 4), (noise[[0, 0, 0, 0]], alone)):
        found = families.max_t(estimates, estimates[:, None] + deviations, [side] * 4, 0.05, 10**7, 1)
        assert found[0].p_value == pytest.approx(expected, abs=0.004)


def test_a_simultaneous_bound_excludes_zero_exactly_when_there_is_a_verdict():
    rng = np.random.default_rng(0)
    sides = ["greater", "less", "two_sided"]
    seen = set()
    for _ in range(200):
        estimates = rng.normal(0, 3, 3)
        found = families.max_t(estimates, estimates[:, None] + rng.normal(size=(3, 199)), sides, 0.05, 250, 21)
        for side, each in zip(sides, found, strict=True):
            if each.lower > 0:
                expected = "contradicted" if side == "less" else "supported"
            elif each.upper < 0:
                expected = "contradicted" if side == "greater" else "supported"
            else:
                expected = "inconclusive"
            assert families.verdict(each.p_value, each.p_opposite, 0.05) == expected
            seen.add(expected)
    assert len(seen) == 3


def test_max_t_does_not_test_a_constant_or_an_often_undefined_estimate():
    draws = 9 + np.random.default_rng(0).normal(size=(3, 999))
    draws[0] = 9
    draws[1, :20] = np.nan
    found = families.max_t(np.full(3, 9.0), draws, ["greater"] * 3, 0.05, 1000, 10)
    assert [each.p_value for each in found] == [1, 1, 0.001]


def test_the_documented_limit_rare_crashes_break_the_level_of_a_return_test_and_not_of_a_sharpe_test():
    def is_rejected(estimates, draws):
        (result,) = families.max_t(estimates, draws, ["greater"], 0.05, 500, 21)
        return result.p_value <= 0.05

    rng = np.random.default_rng(0)
    rejected = []
    for seed in range(1000):
        x = rng.normal(0.001, 0.003, (500, 1)) - 0.1 * (rng.random((500, 1)) < 0.01)
        draws = bootstrap(x, x, np.zeros(500), [1], block_sessions=21, draws=199, seed=seed, sessions_per_year=1)
        mean = x.mean(axis=0)
        rejected.append([is_rejected(mean, draws.returns), is_rejected(mean / x.std(ddof=1), draws.sharpes)])
    by_return, by_sharpe = np.mean(rejected, axis=0)
    print(f"rare crashes: return {by_return}, sharpe {by_sharpe}")
    assert by_sharpe < 0.05 < by_return
