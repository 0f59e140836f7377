"""The allowance that a difference of Sharpe ratios gets for turbulent spells that its sample may lack.

Volatility comes in spells, and a few of them hold much of the long-run variance. Most samples of a few years have less
than their share, so they overstate a Sharpe ratio. That matters where two accounts meet turbulence differently: the one
that bears it looks better than it is, and one that steps aside, such as a volatility target, looks worse. The error
can be most of a standard error, and neither draws nor a jackknife can find it in a sample that is calm throughout.

Such a sample does show how the two variances move apart in milder spells. So a test allows for one missing year in
which they move apart by several times as much. Like a bias, the allowance falls in proportion to the sample's length.
"""

import math

import numpy as np

from prereg.stats.metrics import Floats, circular_sums, sum_of_products

_SWINGS_IN_MISSING_YEAR = 4
"""Chosen so that a volatility target on resampled SPY is seldom contradicted. No theory gives this number."""
_FEWEST_SESSIONS_IN_SPELL = 3


def overstatement(variance_gap: Floats, sharpe: float, sessions_per_year: float) -> float:
    """Return by how much a sample may overstate one Sharpe ratio less another. It is negative if it may understate.

    Args:
        variance_gap: The first account's squared standardised returns less the second's, shape (sessions,).
        sharpe: The mean of the two Sharpe ratios, in the units of the result.
    """
    sessions = len(variance_gap)
    month = min(max(round(sessions_per_year / 12), _FEWEST_SESSIONS_IN_SPELL), sessions)
    by_month = circular_sums(variance_gap, month) / month
    squares = by_month * by_month
    # Independent sessions would give the months this much variance, and no spells.
    of_noise = sum_of_products(variance_gap, variance_gap) / sessions / month
    of_spells = float(squares.sum()) / sessions - of_noise
    if not of_spells > 0:
        return 0.0
    # The account that bears turbulence is the one whose variance has the spikes.
    swing = float(np.sign(sum_of_products(squares, by_month))) * math.sqrt(of_spells)
    share_of_sample = sessions_per_year / sessions
    # A variance that is 2% higher makes a Sharpe ratio 1% smaller.
    return sharpe / 2 * _SWINGS_IN_MISSING_YEAR * swing * share_of_sample
