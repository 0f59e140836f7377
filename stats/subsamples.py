"""Statistics of some of a sample's sessions, so that those of different windows can be compared or tested together."""

import numpy as np

from prereg.stats.bootstrap import Rows
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Evaluated, Linearised, Statistic, Term


class Placed(Term):
    """A term of some sessions, as a term of all `sessions`. In a draw it is taken over those that the draw holds."""

    def __init__(self, term: Term, rows: Rows, sessions: int) -> None:
        self._term = term
        self._rows = rows
        self._sessions = sessions

    def series(self) -> Floats:
        """Return a series that is 1 on its own sessions, and then the term's series. All are 0 on the others."""
        own = self._term.series()
        series = np.zeros((1 + len(own), self._sessions))
        series[0, self._rows] = 1
        series[1:, self._rows] = own
        return series

    def at(self, means: Floats) -> Evaluated:
        """Return the term at its series' means over its own sessions. It is undefined in a draw that has none."""
        share = np.where(means[0] * self._sessions > 0.5, means[0], np.nan)
        own_means = means[1:] / share
        value, gradient = self._term.at(own_means)
        by_share = -(gradient * own_means).sum(axis=0, keepdims=True)
        return Evaluated(value, np.concatenate([by_share, gradient]) / share)


def placed(statistic: Statistic, rows: Rows, sessions: int) -> Statistic:
    """Return a statistic whose own sessions are these ascending rows, as a statistic of all `sessions`."""
    weights: dict[Term, float] = {Placed(term, rows, sessions): weight for term, weight in statistic.terms.items()}
    return Statistic(np.zeros(sessions), weights, statistic.unseen)


def joined(first: Linearised, second: Linearised) -> Linearised:
    """Return the sum of two estimates from different dates, with the first's influence followed by the second's."""
    dates = len(first.influence) + len(second.influence)
    influence = np.concatenate([part.influence * dates / len(part.influence) for part in (first, second)])
    return Linearised(first.estimate + second.estimate, influence)
