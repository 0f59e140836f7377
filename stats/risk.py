"""Volatility and expected shortfall, as statistics that the studentised bootstrap can test.

Risk comes in spells that outlast any block, and a calm sample holds no sign of the spell that it missed. Resampled as a
mean is, two years of GARCH returns show a volatility "significantly" below the true one in four studies of ten. Longer
blocks or batches do not mend that: the samples that understate risk also understate its error. So a claim of less risk
must survive one more year, in which the portfolio's returns are those of the sample scaled up to a crisis. A claim
of more risk than a number needs the same ratio, since a timing rule may spend the missing spell in cash.
"""

import math
from dataclasses import replace

import numpy as np

from prereg.stats.crisis import Crisis
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Evaluated, OfTwoMoments, Statistic, Unseen, of_term, weighted_sum


class StandardDeviation(OfTwoMoments):
    """The sample standard deviation of returns, for one session."""

    def at(self, means: Floats) -> Evaluated:
        """Return the standard deviation. Where returns do not vary it is zero, and so is its gradient."""
        mean_centred = means[0]
        variance, spread = self._variance_and_spread(means, if_constant=0)
        by_square = np.divide(spread, 2 * variance, out=np.zeros_like(spread), where=variance > 0)
        return Evaluated(spread, np.array([-2 * mean_centred * by_square, by_square]))


def annual_volatility(returns: Floats, sessions_per_year: float, invested: Floats | None = None) -> Statistic:
    """Return the annualised standard deviation of returns. `invested` is as in `Crisis.growth_alone`."""
    volatility = of_term(StandardDeviation(returns), len(returns), math.sqrt(sessions_per_year))
    return _allowing_for(volatility, Crisis(sessions_per_year).growth_alone(returns, invested))


def expected_shortfall(
    returns: Floats, tail: float, sessions_per_year: float, invested: Floats | None = None
) -> Statistic:
    """Return one session's mean loss in the worst share `tail` of sessions. The one on the edge counts in part.

    That is the mean of `q + max(loss - q, 0) / tail`, where `q` is the loss on the edge (Rockafellar and Uryasev).
    This `q` makes the mean smallest, so an error in it has no effect to first order, and every draw keeps the sample's.
    """
    losses = -returns
    edge = np.sort(losses)[-math.ceil(tail * len(losses))]
    by_session = edge + np.maximum(losses - edge, 0) / tail
    return _allowing_for(Statistic(by_session), Crisis(sessions_per_year, tail).growth_alone(returns, invested))


def _allowing_for(risk: Statistic, growth: float) -> Statistic:
    """Return a risk whose true value may be higher, or lower, by the factor by which a crisis would raise it."""
    if not growth > 1:
        return risk
    return replace(risk, unseen=Unseen(lower=(1 - 1 / growth) * risk.estimate, higher=(growth - 1) * risk.estimate))


def risk_difference(subject: Statistic, against: Statistic, growth_of_ratio: float | None = None) -> Statistic:
    """Return one portfolio's risk less another's, with the sampling error of the logarithm of their ratio.

    A turbulent spell that doubles both risks doubles their difference too, but cannot change which is the larger. So
    it is left out of the error, which is then that of the difference at this sample's level of risk. The
    crisis strikes only the portfolio that is claimed to be safer: a calm sample cannot show that it would strike both.

    Args:
        growth_of_ratio: If `against` is passive, the factor by which a crisis could raise the subject's risk over
            its risk. It takes the place of the crisis that strikes the subject alone.
    """
    first = subject.estimate
    second = against.estimate
    if not (first > 0 and second > 0) or math.isclose(first, second):
        return subject.minus(against)
    level = (first - second) / math.log(first / second)
    difference = _with_error_times(subject, level / first).minus(_with_error_times(against, level / second))
    lower = level * math.log1p(against.unseen.higher / second)
    if growth_of_ratio is None:
        growth_of_ratio = 1 + subject.unseen.higher / first
    higher = level * math.log(growth_of_ratio)
    return replace(difference, unseen=Unseen(lower, higher))


def _with_error_times(statistic: Statistic, factor: float) -> Statistic:
    """Return a statistic with the same estimate, whose influence and draws lie `factor` times as far from it."""
    return weighted_sum([(factor, statistic)]).minus((factor - 1) * statistic.estimate)
