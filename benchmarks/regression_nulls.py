"""Simulated alphas, slopes and pairs of windows whose true value is zero, on which tests' error rates are measured.

As in `null_markets.py`, each public function simulates one sample and returns its statistic.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks import null_markets
from benchmarks.null_markets import YEAR, garch_returns
from prereg.stats.alpha import annual_alpha
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Statistic, weighted_sum
from prereg.stats.subsamples import placed

Market = Callable[[Generator, int], Statistic]

_LOADINGS = np.array([1.0, 0.5, -0.5, 0.3, 0.3, -0.3])
_NAMES = 30
_BURN_IN = 50


def _alpha(residuals: Floats, factors: Floats, sessions_per_year: int) -> Statistic:
    return annual_alpha(factors @ _LOADINGS[: factors.shape[1]] + residuals, factors, sessions_per_year)


def _daily_factors(rng: Generator, sessions: int) -> Floats:
    """Return three factors, each with a premium. The first has fat tails and changing volatility."""
    return 0.0003 + np.column_stack([garch_returns(rng, sessions), rng.normal(0, 0.005, (sessions, 2))])


def alpha_normal(rng: Generator, sessions: int) -> Statistic:
    """A three-factor alpha with normal residuals."""
    return _alpha(rng.normal(0, 0.005, sessions), _daily_factors(rng, sessions), YEAR)


def alpha_changing_beta(rng: Generator, sessions: int) -> Statistic:
    """A three-factor alpha whose market loading wanders, as momentum's does. Its residuals grow with the market's."""
    factors = _daily_factors(rng, sessions)
    extra_loading = lfilter([0.1], [1, -0.98], rng.normal(size=10 * _BURN_IN + sessions))[-sessions:]
    return _alpha(extra_loading * factors[:, 0] + rng.normal(0, 0.003, sessions), factors, YEAR)


def alpha_crashes(rng: Generator, sessions: int) -> Statistic:
    """A three-factor alpha whose residuals are `null_markets.crashes`."""
    return _alpha(null_markets.crashes(rng, sessions).linear / YEAR, _daily_factors(rng, sessions), YEAR)


def monthly_alpha(n_factors: int) -> Market:
    """Return the market of a monthly alpha, whose factors and residuals have Student's t(5) tails."""

    def market(rng: Generator, months: int) -> Statistic:
        factors = 0.005 + 0.025 * rng.standard_t(5, (months, n_factors))
        return _alpha(0.025 * rng.standard_t(5, months), factors, 12)

    return market


def slope(rng: Generator, dates: int) -> Statistic:
    """The mean slope on a characteristic that is correlated with a priced one.

    Returns have t(5) tails, and load on the characteristic through a factor with no premium and an AR(0.2) return.
    """
    shocks = rng.normal(size=(_BURN_IN + dates, _NAMES, 2))
    characteristics = lfilter([0.44], [1, -0.9], shocks, axis=0)[_BURN_IN:] @ np.array([[1, 0.5], [0, 1]])
    premiums = np.column_stack([lfilter([1], [1, -0.2], 0.01 * rng.standard_t(5, dates)), np.full(dates, 0.005)])
    returns = np.einsum("dnk,dk->dn", characteristics, premiums) + 0.05 * rng.standard_t(5, (dates, _NAMES))
    centred = characteristics - characteristics.mean(axis=1, keepdims=True)
    slopes = np.linalg.solve(centred.mT @ centred, centred.mT @ returns[:, :, None])
    return Statistic(slopes[:, 0, 0])


def two_windows(market: Market, later_share: float, later_scale: float = 1.0) -> Market:
    """Return the market of a later window's statistic less an earlier one's, where neither has an effect.

    Args:
        market: Simulates each window.
        later_share: Of the sessions.
        later_scale: How many times as volatile the later window is.
    """

    def compared(rng: Generator, sessions: int) -> Statistic:
        earlier_rows, later_rows = np.split(np.arange(sessions), [sessions - round(later_share * sessions)])
        earlier = placed(market(rng, len(earlier_rows)), earlier_rows, sessions)
        later = placed(market(rng, len(later_rows)), later_rows, sessions)
        return weighted_sum([(later_scale, later), (-1.0, earlier)])

    return compared


def within(market: Market, share: float) -> Market:
    """Return the market of a window's statistic on the draws of a longer sample, as a `max_t` family can need."""

    def of_window(rng: Generator, sessions: int) -> Statistic:
        rows = np.arange(round(share * sessions))
        return placed(market(rng, len(rows)), rows, sessions)

    return of_window
