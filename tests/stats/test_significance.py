"""Single tests, against published figures, SciPy and statsmodels."""
# ruff: noqa: T201  (the rates that are printed are those in docs/error-rates.md)

import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from prereg.stats.significance import against_draws, binomial, kupiec, newey_west, t_test

from support.inference import sampling_error


def test_the_known_answers_for_39_wins_of_59():
    assert round(binomial(39, 59, 0.5).greater, 9) == 0.009168544
    assert round(binomial(39, 59, 0.5).p_values("two_sided").claim, 4) == 0.0183
    assert round(kupiec(39, 59, 0.5).statistic, 6) == 6.229048
    assert round(kupiec(39, 59, 0.5).p_values("two_sided").claim, 9) == 0.012567126


@pytest.mark.parametrize(("wins", "trades", "exact", "ratio"), [(103, 204, 0.4721, 0.8886), (78, 151, 0.3725, 0.6841)])
def test_the_other_published_counts(wins, trades, exact, ratio):
    assert round(binomial(wins, trades, 0.5).greater, 4) == exact
    assert round(kupiec(wins, trades, 0.5).p_values("two_sided").claim, 4) == ratio


@pytest.mark.parametrize("wins", [0, 7, 20])
def test_counts_match_scipy_at_any_rate(wins):
    for side in ("greater", "less"):
        assert binomial(wins, 20, 0.3).p_values(side).claim == pytest.approx(
            stats.binomtest(wins, 20, 0.3, side).pvalue
        )
    expected = stats.power_divergence([wins, 20 - wins], [6, 14], lambda_="log-likelihood").pvalue
    assert kupiec(wins, 20, 0.3).p_values("two_sided").claim == pytest.approx(expected)


def test_t_matches_scipy():
    x = np.random.default_rng(0).normal(0.002, 0.01, 59)
    for side in ("greater", "less", "two_sided"):
        expected = stats.ttest_1samp(x, 0.001, alternative=side.replace("_", "-")).pvalue
        assert t_test(x.sum(), x @ x, 59, 0.001).p_values(side).claim == pytest.approx(expected)


def test_what_has_no_spread_or_no_observations_is_never_significant():
    equal = [np.full(count, size) for count in range(9) for size in (0.001, 0.0145, 0.07, 0.3)]
    undefined = [t_test(x.sum(), x @ x, len(x), 0) for x in equal] + [binomial(0, 0, 0.5), kupiec(0, 0, 0.5)]
    undefined += [binomial(5, 5, 1.0), against_draws(math.nan, np.arange(99.0)), newey_west(1, np.ones(9), 4)]
    assert {(result.greater, result.less) for result in undefined} == {(1, 1)}


def test_draws_that_all_equal_the_statistic_give_no_standard_error():
    result = against_draws(0.3, 0.3 + np.arange(99) * 1e-17)
    assert math.isnan(result.standard_error) and (result.greater, result.less) == (1, 1)


def test_ties_and_undefined_draws_count_against_a_claim():
    result = against_draws(2.0, np.array([0, 1, 1, 1, 1, 2 - 1e-15, 3, np.nan, -1]))
    assert (result.greater, result.less) == (4 / 10, 9 / 10)


@pytest.mark.parametrize("lags", [0, 5, 21])
def test_newey_west_matches_statsmodels(lags):
    x = np.convolve(np.random.default_rng(0).normal(size=300), np.ones(5), "valid")
    expected = sm.OLS(x, np.ones(len(x))).fit(cov_type="HAC", cov_kwds={"maxlags": lags}).tvalues[0]
    assert newey_west(x.mean(), x - x.mean(), lags).statistic == pytest.approx(expected)


@pytest.mark.parametrize(("dates", "horizon"), [(186, 21), (1000, 21), (500, 5)])
def test_counting_the_overlap_in_full_holds_the_level_that_bartlett_weights_miss(dates, horizon):
    rng = np.random.default_rng(0)
    studies = 2000
    series = [np.convolve(rng.normal(size=dates + horizon - 1), np.ones(horizon), "valid") for _ in range(studies)]

    def rejection_rate(**options):
        return np.mean([newey_west(x.mean(), x - x.mean(), horizon, **options).greater <= 0.05 for x in series])

    plain = rejection_rate(overlap=0)
    full = rejection_rate(overlap=horizon - 1, allow_for_skewness=True)
    print(f"{dates} dates, {horizon}-session labels: Bartlett {plain}, in full {full}")
    assert full < 0.05 + 2 * sampling_error(0.05, studies) < plain
