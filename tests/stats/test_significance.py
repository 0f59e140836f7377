"""Single tests and their families, against published figures, SciPy and statsmodels."""
# ruff: noqa: T201  (the rates that are printed are those in docs/tests.md)

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

from prereg.stats import families
from prereg.stats.bootstrap import bootstrap
from prereg.stats.significance import against_draws, binomial, kupiec, newey_west, t_test

from support.inference import sampling_error


def test_the_known_answers_for_39_wins_of_59():
    assert round(binomial(39, 59, 0.5).greater, 9) == 0.009168544
    assert round(binomial(39, 59, 0.5).p_values("two_sided")[0], 4) == 0.0183
    assert round(kupiec(39, 59, 0.5).statistic, 6) == 6.229048
    assert round(kupiec(39, 59, 0.5).p_values("two_sided")[0], 9) == 0.012567126


@pytest.mark.parametrize(("wins", "trades", "exact", "ratio"), [(103, 204, 0.4721, 0.8886), (78, 151, 0.3725, 0.6841)])
def test_the_other_published_counts(wins, trades, exact, ratio):
    assert round(binomial(wins, trades, 0.5).greater, 4) == exact
    assert round(kupiec(wins, trades, 0.5).p_values("two_sided")[0], 4) == ratio


@pytest.mark.parametrize("wins", [0, 7, 20])
def test_counts_match_scipy_at_any_rate(wins):
    for side in ("greater", "less"):
        assert binomial(wins, 20, 0.3).p_values(side)[0] == pytest.approx(stats.binomtest(wins, 20, 0.3, side).pvalue)
    expected = stats.power_divergence([wins, 20 - wins], [6, 14], lambda_="log-likelihood").pvalue
    assert kupiec(wins, 20, 0.3).p_values("two_sided")[0] == pytest.approx(expected)


def test_t_matches_scipy():
    x = np.random.default_rng(0).normal(0.002, 0.01, 59)
    for side in ("greater", "less", "two_sided"):
        expected = stats.ttest_1samp(x, 0.001, alternative=side.replace("_", "-")).pvalue
        assert t_test(x.sum(), x @ x, 59, 0.001).p_values(side)[0] == pytest.approx(expected)


def test_what_has_no_spread_or_no_observations_is_never_significant():
    equal = [np.full(count, size) for count in range(9) for size in (0.001, 0.0145, 0.07, 0.3)]
    undefined = [t_test(x.sum(), x @ x, len(x), 0) for x in equal] + [binomial(0, 0, 0.5), kupiec(0, 0, 0.5)]
    undefined += [binomial(5, 5, 1.0), against_draws(math.nan, np.arange(99.0)), newey_west(1, np.ones(9), 4)]
    assert {(tails.greater, tails.less) for tails in undefined} == {(1, 1)}


def test_draws_that_all_equal_the_statistic_give_no_standard_error():
    tails = against_draws(0.3, 0.3 + np.arange(99) * 1e-17)
    assert math.isnan(tails.standard_error) and (tails.greater, tails.less) == (1, 1)


def test_ties_and_undefined_draws_count_against_a_claim():
    tails = against_draws(2.0, np.array([0, 1, 1, 1, 1, 2 - 1e-15, 3, np.nan, -1]))
    assert (tails.greater, tails.less) == (4 / 10, 9 / 10)


@pytest.mark.parametrize("lags", [0, 5, 21])
def test_newey_west_matches_statsmodels(lags):
    x = np.convolve(np.random.default_rng(0).normal(size=300), np.ones(5), "valid")
    expected = sm.OLS(x, np.ones(len(x))).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues[0]
    assert newey_west(x.mean(), x - x.mean(), lags).statistic == pytest.approx(expected)


@pytest.mark.parametrize(("dates", "horizon"), [(186, 21), (1000, 21), (500, 5)])
def test_counting_the_overlap_in_full_holds_the_level_that_bartlett_weights_miss(dates, horizon):
    rng, studies = np.random.default_rng(0), 2000
    series = [np.convolve(rng.normal(size=dates + horizon - 1), np.ones(horizon), "valid") for _ in range(studies)]
    plain, full = (
        np.mean([newey_west(x.mean(), x - x.mean(), horizon, overlap).greater <= 0.05 for x in series])
        for overlap in (0, horizon - 1)
    )
    print(f"{dates} dates, {horizon}-session labels: Bartlett {plain}, in full {full}")
    assert full < 0.05 + 2 * sampling_error(0.05, studies) < plain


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
    rng, sides, seen = np.random.default_rng(0), ["greater", "less", "two_sided"], set()
    for _ in range(200):
        estimates = rng.normal(0, 3, 3)
        found = families.max_t(estimates, estimates[:, None] + rng.normal(size=(3, 199)), sides, 0.05, 250, 21)
        for side, each in zip(sides, found, strict=True):
            above = "contradicted" if side == "less" else "supported"
            below = "contradicted" if side == "greater" else "supported"
            expected = above if each.lower > 0 else below if each.upper < 0 else "inconclusive"
            assert families.verdict(each.p_value, each.p_opposite, 0.05) == expected
            seen.add(expected)
    assert len(seen) == 3


def test_max_t_does_not_test_a_constant_or_an_often_undefined_estimate():
    draws = 9 + np.random.default_rng(0).normal(size=(3, 999))
    draws[0], draws[1, :20] = 9, np.nan
    found = families.max_t(np.full(3, 9.0), draws, ["greater"] * 3, 0.05, 1000, 10)
    assert [each.p_value for each in found] == [1, 1, 0.001]


def test_the_documented_limit_rare_crashes_break_the_level_of_a_return_test_and_not_of_a_sharpe_test():
    rng, studies, rejected = np.random.default_rng(0), 1000, []
    for seed in range(studies):
        x = rng.normal(0.001, 0.003, (500, 1)) - 0.1 * (rng.random((500, 1)) < 0.01)
        draws = bootstrap(x, x, np.zeros(500), [1], block_sessions=21, draws=199, seed=seed, sessions_per_year=1)
        both = (x.mean(axis=0), draws.returns), (x.mean(axis=0) / x.std(ddof=1), draws.sharpes)
        rejected.append([families.max_t(*each, ["greater"], 0.05, 500, 21)[0].p_value <= 0.05 for each in both])
    by_return, by_sharpe = np.mean(rejected, axis=0)
    print(f"rare crashes: return {by_return}, sharpe {by_sharpe}")
    assert by_sharpe < 0.05 < by_return
