"""One date's regression of returns on characteristics, across assets."""

from typing import NamedTuple

import numpy as np

from prereg.stats.metrics import SMALLEST_SPREAD, Floats

_SMALLEST_SINGULAR_VALUE = 1e-8
"""As a share of the largest, among standardised regressors. Below it, they are collinear but for rounding."""


class CrossSection(NamedTuple):
    """A least-squares fit."""

    estimates: Floats
    """The intercept, and then each regressor's slope."""
    r_squared: float
    """Zero if every asset had the same return."""


def fit(returns: Floats, regressors: Floats) -> CrossSection | None:
    """Regress returns, shape (assets,), on an intercept and regressors, shape (assets, regressors).

    Returns None if a regressor is constant, or is a combination of the others. Their units make no difference to that.
    """
    centres = regressors.mean(axis=0)
    centred = regressors - centres
    spreads = np.abs(centred).max(axis=0)
    if (spreads <= SMALLEST_SPREAD * np.abs(centres)).any():
        return None
    surprises = returns - returns.mean()
    scaled_slopes, _, rank, _ = np.linalg.lstsq(centred / spreads, surprises, rcond=_SMALLEST_SINGULAR_VALUE)
    if rank < regressors.shape[1]:
        return None
    slopes = scaled_slopes / spreads
    r_squared = 0.0
    if surprises.std() > SMALLEST_SPREAD:
        r_squared = float((centred @ slopes).var() / surprises.var())
    return CrossSection(np.append(returns.mean() - centres @ slopes, slopes), r_squared)
