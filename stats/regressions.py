"""Least squares on time series, with Newey-West standard errors."""

from dataclasses import dataclass

import numpy as np

from prereg.stats.metrics import SMALLEST_SPREAD, Floats


@dataclass(frozen=True)
class Regression:
    """The intercept and then each regressor's slope, in the units of one row. NaN marks what cannot be estimated."""

    estimates: Floats
    standard_errors: Floats

    @property
    def t_statistics(self) -> Floats:
        """Each estimate over its standard error. An exact fit has none."""
        return self.estimates / np.where(self.standard_errors > SMALLEST_SPREAD, self.standard_errors, np.nan)


def with_intercept(regressors: Floats) -> Floats:
    """Return the design matrix: a column of ones, and then the regressors, which are shaped (rows, regressors)."""
    return np.column_stack([np.ones(len(regressors)), regressors])


def is_identified(regressors: Floats) -> bool:
    """Return whether there are more rows than terms, and no regressor is constant or follows from the others."""
    design = with_intercept(regressors)
    n_rows, n_terms = design.shape
    return bool(n_rows > n_terms and np.linalg.matrix_rank(design, rtol=1e-10) == n_terms)


def regress(outcomes: Floats, regressors: Floats, lags: int) -> Regression:
    """Regress a series on an intercept and some others.

    The standard errors have Bartlett weights and no small-sample correction, as statsmodels' HAC gives them.

    Args:
        outcomes: Shape (rows,).
        regressors: Shape (rows, regressors). With no regressors, the intercept is the mean.
        lags: How many autocovariances to include. With none, the standard errors are White's.
    """
    design = with_intercept(regressors)
    if not is_identified(regressors):
        undefined = np.full(design.shape[1], np.nan)
        return Regression(undefined, undefined)
    projection = np.linalg.pinv(design)
    estimates = projection @ outcomes
    # By term and row: what that row adds to the estimate's error.
    influence = projection * (outcomes - design @ estimates)
    variances = (influence * influence).sum(axis=1)
    for lag in range(1, min(lags, len(outcomes) - 1) + 1):
        variances += 2 * (1 - lag / (lags + 1)) * (influence[:, lag:] * influence[:, :-lag]).sum(axis=1)
    return Regression(estimates, np.sqrt(np.maximum(variances, 0)))


def mean_of(outcomes: Floats, lags: int) -> Regression:
    """Return the mean of a series, as the intercept of a regression on nothing else."""
    return regress(outcomes, np.empty((len(outcomes), 0)), lags)
