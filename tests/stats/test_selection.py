"""Selection bias: the deflated Sharpe ratio, superior predictive ability and the selection tests."""
# ruff: noqa: T201  (the rates that are printed are those in docs/error-rates.md)

import itertools

import numpy as np
import pytest
from arch.bootstrap import SPA
from scipy import stats

from prereg.stats.metrics import mean_over_spread
from prereg.stats.selection import deflated_sharpe, predictive_ability, selection_draws, variance_of_trials
from prereg.stats.significance import against_draws, binomial

from support.inference import sampling_error


@pytest.mark.parametrize("trials", [1, 2, 100, 10**9])
def test_the_deflated_sharpe_ratio_follows_its_formula(trials):
    x = 0.0105 - np.random.default_rng(0).exponential(0.01, 1250)
    sharpe = x.mean() / x.std(ddof=1)
    gamma = 0.5772156649015329
    best = 0.04 * ((1 - gamma) * stats.norm.isf(1 / trials) + gamma * stats.norm.isf(1 / trials / np.e))
    best = best if trials > 1 else 0
    spread = np.sqrt(1 - stats.skew(x) * sharpe + (stats.kurtosis(x, fisher=False) - 1) / 4 * sharpe**2)
    found = deflated_sharpe(x, trials, 0.04**2)
    assert found.expected_best == pytest.approx(best, rel=1e-9)
    assert found.probability == pytest.approx(stats.norm.cdf((sharpe - best) * np.sqrt(1249) / spread), rel=1e-9)


def test_the_trials_variance_has_no_order_and_is_never_below_the_sampling_variance():
    rng = np.random.default_rng(0)
    sharpes = np.append(rng.normal(0, 0.05, 200), np.nan)
    (variance,) = {variance_of_trials(rng.permutation(sharpes)) for _ in range(20)}
    assert variance == pytest.approx(np.nanvar(sharpes, ddof=1))
    assert variance_of_trials([0.1, np.nan]) == 0
    x = rng.normal(0.001, 0.01, 101)
    assert deflated_sharpe(x, 10) == deflated_sharpe(x, 10, 0.005) == deflated_sharpe(x, 10, 0.01)
    assert deflated_sharpe(x, 10, 0.02).probability < deflated_sharpe(x, 10).probability


def test_the_expected_best_is_what_luck_gives_and_a_flat_series_has_no_ratio():
    rng = np.random.default_rng(0)
    luck = rng.normal(size=(4000, 100)).max(axis=1).mean()
    assert deflated_sharpe(rng.normal(size=50), 100, 1).expected_best == pytest.approx(luck, rel=0.02)
    assert np.isnan(deflated_sharpe(np.full(250, 0.001), 5, 1).probability)


@pytest.fixture
def returns():
    return np.random.default_rng(0).normal([0, 0.0005, 0, -0.002], [0.01, 0.01, 0.03, 0.01], (500, 4))


def test_predictive_ability_is_archs_seeded_test_of_losses(returns):
    theirs = SPA(-returns[:, 0], -returns[:, 1:], block_size=10, reps=300, bootstrap="circular", seed=7)
    theirs.compute()
    assert predictive_ability(returns[:, 0], returns[:, 1:], 10, 300, 7) == (3, tuple(theirs.pvalues))
    assert predictive_ability(returns[:, 0], returns[:, 1:] + 0.004, 10, 300, 7).p_values.consistent < 0.01
    assert predictive_ability(returns[:, 0], returns[:, 1:] - 0.004, 10, 300, 7).p_values.upper > 0.9


def test_copies_of_the_benchmark_or_of_a_strategy_change_nothing(returns):
    expected = predictive_ability(returns[:, 0], returns[:, 1:], 10, 200, 7)
    assert predictive_ability(returns[:, 0], returns[:, [0, 1, 2, 1, 3]], 10, 200, 7) == expected
    count, p_values = predictive_ability(returns[:, 0], returns[:, :1] + 1e-17, 10, 200, 7)
    assert count == 0 and np.isnan(p_values).all()


def test_a_volatile_strategy_does_not_hide_a_steady_one(returns):
    steady = np.column_stack([returns[:, 1] / 100 + 0.0001, returns[:, 2]])
    assert predictive_ability(np.zeros(500), steady, 10, 200, 7).p_values.consistent < 0.01


def test_selection_draws_are_even_over_all_subsets_and_all_shifts():
    returns = np.array([0.03, -0.011, 0.02, -0.047, 0.005, 0.013])
    taken = np.array([1, 1, 0, 1, 0, 0], dtype=bool)
    possible = {
        "random_selection": [returns[list(picked)] for picked in itertools.combinations(range(6), 3)],
        "shifted_selection": [returns[np.roll(taken, shift)] for shift in range(6)],
    }
    for name, draws in selection_draws(returns, taken, 6000, 0).items():
        values, counts = np.unique(draws.round(10), return_counts=True)
        assert values == pytest.approx(sorted(x.mean() / x.std(ddof=1) for x in possible[name]))
        assert stats.chisquare(counts).pvalue > 0.001


def test_shifting_holds_its_level_where_overlap_breaks_the_binomial_and_random_picks():
    rng = np.random.default_rng(0)
    studies = 1000
    rejected = []
    for seed in range(studies):
        returns = np.convolve(rng.normal(size=304), np.ones(5), "valid")
        taken = np.repeat(rng.permutation(60) < 12, 5)
        draws = selection_draws(returns, taken, 99, seed)
        observed = mean_over_spread(returns[taken])
        wins = int((returns[taken] > 0).sum())
        results = [
            against_draws(observed, draws["shifted_selection"]),
            against_draws(observed, draws["random_selection"]),
            binomial(wins, 60, 0.5),
        ]
        rejected.append([result.greater <= 0.05 for result in results])
    shifted, anywhere, counted = np.mean(rejected, axis=0)
    print(f"shifted {shifted}, random {anywhere}, binomial {counted}")
    assert abs(shifted - 0.05) < 3 * sampling_error(0.05, studies)
    assert min(anywhere, counted) > 0.12
