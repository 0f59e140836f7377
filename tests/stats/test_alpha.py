"""An intercept in the bootstrap, on all or some of a sample, against fitting each draw again."""

import numpy as np
import pytest
import statsmodels.api as sm

from prereg.stats.alpha import annual_alpha
from prereg.stats.bootstrap import Resampler, block_starts
from prereg.stats.studentised import Observed, studentise
from prereg.stats.subsamples import placed

SESSIONS = 90
BLOCK = 3


def sample(n_factors):
    rng = np.random.default_rng(n_factors)
    factors = rng.normal(0.01, 0.04, (SESSIONS, n_factors))
    return 0.002 + factors.sum(axis=1) + np.abs(factors[:, 0]) * rng.normal(size=SESSIONS), factors


@pytest.mark.parametrize("own", [np.arange(SESSIONS), np.arange(20, 75)], ids=["all", "window"])
@pytest.mark.parametrize("n_factors", [1, 4])
def test_each_draw_has_its_own_regression_and_standard_error(n_factors, own):
    returns, factors = sample(n_factors)
    statistic = placed(annual_alpha(returns[own], factors[own], 12), own, SESSIONS)
    (resampled,) = studentise([statistic], Resampler(SESSIONS, BLOCK, 20, seed=5))
    estimate = sm.OLS(returns[own], sm.add_constant(factors[own])).fit().params[0]
    assert resampled.observed.estimate == pytest.approx(12 * estimate)

    (every_start,) = block_starts(SESSIONS, BLOCK, 20, 5, 20)
    for starts, pivot in zip(every_start, resampled.pivots, strict=True):
        rows = (starts[:, None] + np.arange(BLOCK)).ravel() % SESSIONS
        kept = np.isin(rows, own)
        by_block = {"groups": np.repeat(np.arange(len(starts)), BLOCK)[kept], "use_correction": False}
        fit = sm.OLS(returns[rows[kept]], sm.add_constant(factors[rows[kept]])).fit("pinv", "cluster", by_block)
        assert pivot == pytest.approx((fit.params[0] - estimate) / fit.bse[0], rel=1e-7)


def test_an_alpha_that_is_undefined_or_cannot_vary_is_not_tested():
    returns, factors = sample(2)
    assert np.isnan(Observed.of(annual_alpha(returns * np.nan, factors, 12), BLOCK).estimate)
    assert np.isnan(Observed.of(annual_alpha(returns, factors[:, [0, 0]], 12), BLOCK).estimate)
    assert not Observed.of(annual_alpha(0.01 + factors @ [1, 2], factors, 12), BLOCK).varies


def test_a_factor_that_most_draws_lack_leaves_the_alpha_untested():
    returns, factors = sample(2)
    factors[1:, 1] = 0
    (resampled,) = studentise([annual_alpha(returns, factors, 12)], Resampler(SESSIONS, BLOCK, 99, seed=5))
    assert resampled.undefined_draws > 10
    assert not resampled.is_testable
