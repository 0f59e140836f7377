"""A regression's intercept, in the form that the studentised bootstrap tests. Each draw has its own loadings."""

import numpy as np

from prereg.stats.metrics import Floats
from prereg.stats.regressions import is_identified, with_intercept
from prereg.stats.statistic import Evaluated, Statistic, Term, of_term

_SMALLEST_EIGENVALUE = 1e-10
"""Of the standardised factors' second moments. Below it, one factor is a combination of the others in that draw."""


class Intercept(Term):
    """The intercept of returns, shape (sessions,), on factors, shape (sessions, factors), for one session."""

    def __init__(self, returns: Floats, factors: Floats) -> None:
        centres = factors.mean(axis=0)
        spreads = factors.std(axis=0)
        # Standardised factors, and residuals in place of returns, keep the digits that sums of products would lose.
        self._design = with_intercept((factors - centres) / spreads)
        self._at_zero_factors = np.append(1.0, -centres / spreads)
        fitted = np.linalg.lstsq(self._design, returns)[0]
        self._estimate = float(self._at_zero_factors @ fitted)
        self._residuals = returns - self._design @ fitted
        self._rows, self._columns = np.triu_indices(self._design.shape[1])

    def series(self) -> Floats:
        """Return each column of the design times the residuals, and then the product of each pair of columns."""
        design = self._design.T
        return np.concatenate([design * self._residuals, design[self._rows] * design[self._columns]])

    def at(self, means: Floats) -> Evaluated:
        """Solve the normal equations of each draw, for how far its coefficients lie from the sample's."""
        n_terms = self._design.shape[1]
        moments = np.empty((means.shape[1], n_terms, n_terms))
        moments[:, self._rows, self._columns] = means[n_terms:].T
        moments[:, self._columns, self._rows] = means[n_terms:].T
        is_undefined = ~(np.linalg.eigvalsh(np.nan_to_num(moments))[:, 0] > _SMALLEST_EIGENVALUE)
        moments[is_undefined] = np.eye(n_terms)
        inverse = np.linalg.inv(moments)
        inverse[is_undefined] = np.nan

        shifts = np.einsum("dij,jd->id", inverse, means[:n_terms])
        by_product = (inverse @ self._at_zero_factors).T
        by_moment = -by_product[self._rows] * shifts[self._columns] - by_product[self._columns] * shifts[self._rows]
        by_moment[self._rows == self._columns] /= 2
        return Evaluated(self._estimate + self._at_zero_factors @ shifts, np.concatenate([by_product, by_moment]))


def annual_alpha(excess_returns: Floats, factors: Floats, sessions_per_year: float) -> Statistic:
    """Return the annualised alpha. It is undefined if a return is, or if one factor follows from the others."""
    sessions = len(excess_returns)
    if np.isnan(excess_returns).any() or not is_identified(factors):
        return Statistic(np.full(sessions, np.nan))
    return of_term(Intercept(excess_returns, factors), sessions, sessions_per_year)
