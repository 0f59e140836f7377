"""The studentised bootstrap, against a naive loop over `arch`'s resampled copies."""

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap

from prereg.stats import draw_errors
from prereg.stats.bootstrap import Resampler
from prereg.stats.statistic import Evaluated, Statistic, Term, annual_return, annual_sharpe, average, of_term
from prereg.stats.studentised import Tails, studentise

SESSIONS = 250
DRAWS = 199


def skewed_returns(accounts, seed=0):
    rng = np.random.default_rng(seed)
    return 0.011 - rng.exponential(0.01, (SESSIONS, accounts)) + rng.normal(0, 0.005, (SESSIONS, 1))


def alone(statistic, block=21):
    (resampled,) = studentise([statistic], Resampler(SESSIONS, block, DRAWS, seed=7))
    return resampled


def naive_return(returns):
    return 252 * returns.mean(axis=0), 252 * (returns - returns.mean(axis=0))


def naive_sharpe(returns):
    z = (returns - returns.mean(axis=0)) / returns.std(axis=0)
    ratio = returns.mean(axis=0) / returns.std(axis=0)
    scale = np.sqrt(252 * (SESSIONS - 1) / SESSIONS)
    return scale * ratio, scale * (z - ratio * (z**2 - 1) / 2)


@pytest.mark.parametrize("block", [1, 21, 50])
@pytest.mark.parametrize("seeds", [1, 7])
@pytest.mark.parametrize(("ours", "naive"), [(annual_return, naive_return), (annual_sharpe, naive_sharpe)])
def test_a_mean_over_seeds_less_a_benchmark_equals_that_of_resampled_copies(ours, naive, seeds, block):
    returns = skewed_returns(seeds + 1)
    weights = np.array([1 / seeds] * seeds + [-1])
    *of_seeds, benchmark = (ours(column, 252) for column in returns.T)
    found = alone(average(of_seeds, seeds).minus(benchmark).minus(0.3), block)

    estimate, influence = (each @ weights for each in naive(returns))
    every_block = [np.roll(influence, -start)[:block].sum() for start in range(SESSIONS)]
    assert found.observed.estimate == pytest.approx(estimate - 0.3)
    assert found.observed.standard_error == pytest.approx(np.sqrt(np.mean(np.square(every_block)) / block / SESSIONS))

    pivots = []
    for (copy,), _ in CircularBlockBootstrap(block, returns, seed=np.random.default_rng(7)).bootstrap(DRAWS):
        value, influence = (each @ weights for each in naive(copy))
        block_sums = np.add.reduceat(influence, range(0, SESSIONS, block))
        pivots.append((value - estimate) / (np.linalg.norm(block_sums) / SESSIONS))
    assert found.pivots == pytest.approx(pivots, abs=1e-9)


def test_statistics_that_share_terms_and_batches_have_the_pivots_that_each_has_alone():
    first, *others = (annual_sharpe(column, 252) for column in skewed_returns(60).T)
    statistics = [other.minus(first) for other in others]
    together = studentise(statistics, Resampler(SESSIONS, 21, DRAWS, seed=7))
    for statistic, found in zip(statistics, together, strict=True):
        assert found.pivots.tolist() == alone(statistic).pivots.tolist()


def test_accounts_that_barely_differ_lose_no_digits():
    returns, change = skewed_returns(2).T
    sharpe = annual_sharpe(returns, 252)
    slight, slighter = (alone(annual_sharpe(returns + size * change, 252).minus(sharpe)) for size in (1e-5, 1e-8))
    assert slighter.pivots == pytest.approx(slight.pivots, abs=1e-3)


class MeanInWindow(Term):
    """A metric that the product does not have."""

    def __init__(self, returns, inside):
        self.both = np.array([returns * inside, inside])

    def series(self):
        return self.both

    def at(self, means):
        total, share = means
        return Evaluated(total / share, np.array([1 / share, -total / share**2]))


def test_a_new_term_needs_only_its_series_and_gradient():
    returns = skewed_returns(1)[:, 0]
    early = np.arange(SESSIONS) < 120
    before, after = (of_term(MeanInWindow(returns, inside), SESSIONS) for inside in (early, ~early))
    change = after.minus(before)
    resampler = Resampler(SESSIONS, 4, 2600, seed=1)
    block_sums = {term: draw_errors.centred_block_sums(term, resampler) for term in change.terms}
    (by_products,) = draw_errors.from_products([change.terms], block_sums, resampler)
    np.testing.assert_allclose(by_products, draw_errors.block_by_block(change.terms, resampler), atol=1e-15)
    observed = alone(change, block=1).observed
    assert observed.estimate == pytest.approx(returns[~early].mean() - returns[early].mean())
    assert observed.standard_error == pytest.approx(np.sqrt(returns[early].var() / 120 + returns[~early].var() / 130))


def test_a_p_value_is_the_larger_of_its_own_tail_and_half_of_both():
    pivots = np.array([-4.0, -3, -2.5, 0, 0, 0, 1, 1, 3])
    assert Tails.of(pivots, +1).p_value(2) == (1 + 4) / 2 / 10
    assert Tails.of(pivots, -1).p_value(2) == (1 + 3) / 10
    assert Tails.of(pivots, +1).p_value(-0.1) == 1
    pivots[3] = np.nan
    assert Tails.of(pivots, -1).p_value(2) == (1 + 4) / 10


@pytest.mark.parametrize("seed", range(5))
def test_an_interval_holds_exactly_the_values_that_the_test_does_not_reject(seed):
    resampled = alone(annual_sharpe(skewed_returns(1, seed)[:, 0] ** 3, 252))
    lower, upper = resampled.interval()
    for value, is_rejected in (
        (lower - 1e-9, True),
        (lower + 1e-9, False),
        (upper - 1e-9, False),
        (upper + 1e-9, True),
    ):
        assert (resampled.test(value).p_values("two_sided").claim <= 0.05) == is_rejected


@pytest.mark.filterwarnings("error")
def test_what_does_not_vary_or_is_undefined_or_rests_on_one_session_is_not_tested():
    returns = skewed_returns(1)[:, 0]
    no_difference = alone(annual_sharpe(2 * returns, 252).minus(annual_sharpe(returns, 252)))
    undefined = alone(annual_sharpe(np.full(SESSIONS, 0.001), 252))
    one_session = alone(Statistic(np.eye(SESSIONS)[100]))
    for resampled in (no_difference, undefined, one_session):
        assert resampled.test().p_values("greater") == (1, 1)
    assert undefined.undefined_draws == DRAWS
    assert np.isnan([no_difference.interval(), undefined.interval(), one_session.interval()]).all()
