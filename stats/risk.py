"""Volatility and expected shortfall, as statistics that the studentised bootstrap can test.

Risk comes in spells that outlast any block, and a calm sample holds no sign of the spell that it missed. Resampled as a
mean is, two years of GARCH returns show a volatility "significantly" below the true one in four studies of ten. So the
sampling error of both measures is taken to be a stated multiple of what the blocks show.
"""

import math

import numpy as np

from prereg.stats.metrics import SMALLEST_SPREAD, Floats
from prereg.stats.statistic import VARIANCE_RESOLUTION, Evaluated, Statistic, Term, of_term, weighted_sum

UNSEEN_SPELLS_FACTOR = 4
"""The smallest whole number that keeps false verdicts within their bound in `benchmarks/risk_error_rates.py`."""


class StandardDeviation(Term):
    """The sample standard deviation of returns, for one session."""

    def __init__(self, returns: Floats) -> None:
        self._centred = returns - returns.mean()
        self._smallest_variance = max(SMALLEST_SPREAD**2, VARIANCE_RESOLUTION * float(returns.var()))

    def series(self) -> Floats:
        """Return the centred returns and their squares."""
        return np.array([self._centred, self._centred**2])

    def at(self, means: Floats) -> Evaluated:
        """Return the standard deviation. Where returns do not vary it is zero, and so is its gradient."""
        mean_centred, mean_square = means
        sessions = len(self._centred)
        variance = mean_square - mean_centred**2
        variance[variance <= self._smallest_variance] = 0
        spread = np.sqrt(variance * (sessions / (sessions - 1)))
        by_square = np.divide(spread, 2 * variance, out=np.zeros_like(spread), where=variance > 0)
        return Evaluated(spread, np.array([-2 * mean_centred * by_square, by_square]))


def annual_volatility(returns: Floats, sessions_per_year: float) -> Statistic:
    """Return the annualised standard deviation of returns."""
    volatility = of_term(StandardDeviation(returns), len(returns), math.sqrt(sessions_per_year))
    return _with_error_times(volatility, UNSEEN_SPELLS_FACTOR)


def expected_shortfall(returns: Floats, tail: float) -> Statistic:
    """Return one session's mean loss in the worst share `tail` of sessions. The one on the edge counts in part.

    That is the mean of `q + max(loss - q, 0) / tail`, where `q` is the loss on the edge (Rockafellar and Uryasev).
    This `q` makes the mean smallest, so an error in it has no effect to first order, and every draw keeps the sample's.
    """
    losses = -returns
    edge = np.sort(losses)[-math.ceil(tail * len(losses))]
    shortfall = Statistic(edge + np.maximum(losses - edge, 0) / tail)
    return _with_error_times(shortfall, UNSEEN_SPELLS_FACTOR)


def risk_difference(subject: Statistic, against: Statistic) -> Statistic:
    """Return one portfolio's risk less another's, with the sampling error of the logarithm of their ratio.

    A turbulent spell that doubles both risks doubles their difference too, but cannot change which is the larger. So
    it is left out of the error, which is then that of the difference at this sample's level of risk.
    """
    first = subject.linearised().estimate
    second = against.linearised().estimate
    if not (first > 0 and second > 0) or math.isclose(first, second):
        return subject.minus(against)
    level = (first - second) / math.log(first / second)
    return _with_error_times(subject, level / first).minus(_with_error_times(against, level / second))


def _with_error_times(statistic: Statistic, factor: float) -> Statistic:
    """Return a statistic with the same estimate, whose influence and draws lie `factor` times as far from it."""
    return weighted_sum([(factor, statistic)]).minus((factor - 1) * statistic.linearised().estimate)
