"""Makes the no-signal null's draws of annual return at least as variable as the observed return is.

Resampling dates breaks up clusters of volatility. A rule that is invested in turbulent times then takes less risk in
the draws than it really took, and its real return lands outside them by luck alone.
"""

import math

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.inference import split_series
from prereg.stats.metrics import SMALLEST_SPREAD


def widened(draws: Floats, analysis: Analysis, subject: str, against: str | float | None) -> Floats:
    """Return the draws of a subject's annual return, less that of `against` if it is a series, as they are tested."""
    reference = analysis.series.cash_returns
    if isinstance(against, str):
        reference = analysis.mean_net_returns(*split_series(against))
    observed = analysis.mean_net_returns(*split_series(subject)) - reference
    return stretched(draws, observed, analysis.protocol.data.sessions_per_year)


def stretched(draws: Floats, observed: Floats, sessions_per_year: int) -> Floats:
    """Stretch draws about their mean, if their standard deviation is below the observed return's standard error.

    With no signal, returns are uncorrelated, so the plain standard error holds however volatility clusters. Where a few
    sessions hold most of the risk it is poorly known, so the variance is raised by its own standard error.

    Args:
        draws: The annual return in each draw, shape (draws,). NaN is undefined.
        observed: The real return in each session, shape (sessions,).
        sessions_per_year: Annualises it.
    """
    defined = draws[~np.isnan(draws)]
    if len(defined) < 2:
        return draws
    squares = (observed - observed.mean()) ** 2
    variance = squares.mean() + squares.std() / math.sqrt(len(observed))
    standard_error = sessions_per_year * math.sqrt(variance / len(observed))
    spread = defined.std(ddof=1)
    if not SMALLEST_SPREAD < spread < standard_error:
        return draws
    wider: Floats = defined.mean() + (draws - defined.mean()) * (standard_error / spread)
    return wider
