"""Regressions, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from prereg.stats.regressions import mean_of, regress


def sample(n_rows, n_regressors):
    rng = np.random.default_rng(n_rows)
    regressors = rng.normal(0.005, 0.04, (n_rows, n_regressors))
    errors = np.convolve(rng.standard_t(4, n_rows + 2), [0.02, 0.01, 0.005], "valid")
    return 0.003 + regressors.sum(axis=1) + errors, regressors


@pytest.mark.parametrize(("n_rows", "n_regressors", "lags"), [(400, 3, 6), (60, 1, 0), (30, 5, 12), (500, 0, 6)])
def test_it_equals_statsmodels_hac_with_no_correction(n_rows, n_regressors, lags):
    outcomes, regressors = sample(n_rows, n_regressors)
    design = np.column_stack([np.ones(n_rows), regressors])
    expected = sm.OLS(outcomes, design).fit(cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": False})
    found = regress(outcomes, regressors, lags) if n_regressors else mean_of(outcomes, lags)
    np.testing.assert_allclose(found.estimates, expected.params, rtol=1e-11)
    np.testing.assert_allclose(found.standard_errors, expected.bse, rtol=1e-11)
    np.testing.assert_allclose(found.t_statistics, expected.tvalues, rtol=1e-11)


def test_what_cannot_be_estimated_is_nan():
    outcomes, regressors = sample(40, 2)
    collinear = np.column_stack([regressors, regressors.sum(axis=1)])
    assert np.isnan(regress(outcomes, collinear, 3).estimates).all()
    assert np.isnan(regress(outcomes[:3], regressors[:3], 0).estimates).all()
    assert np.isnan(regress(np.full(40, np.nan), regressors, 3).t_statistics).all()


def test_an_exact_fit_has_no_t():
    _, regressors = sample(40, 2)
    found = regress(regressors[:, 0], regressors, 3)
    np.testing.assert_allclose(found.estimates, [0, 1, 0], atol=1e-14)
    assert np.isnan(found.t_statistics).all()
