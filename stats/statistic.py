"""What the studentised bootstrap can test: a smooth function of the means of some series.

A Sharpe ratio, for example, is a function of the mean of returns and the mean of their squares. Given that function
and its gradient, the estimate and its influence follow, in the sample and in every draw. So a new metric is a `Term`,
and needs no change to the test. Differences and averages of statistics are statistics too.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prereg.stats import turbulence
from prereg.stats.metrics import SMALLEST_SPREAD, Floats, sum_of_products

VARIANCE_RESOLUTION = 1e-12
"""A draw's variance is a difference of large sums, so it is zero when this far below the series' own."""


class Evaluated(NamedTuple):
    """A term at several sets of means. Both arrays are NaN where it is undefined."""

    value: Floats
    """Shape (draws,)."""
    gradient: Floats
    """The derivative by each series' mean, shape (series, draws)."""


class InSample(NamedTuple):
    """A term in the sample itself. The arrays have shape (series,)."""

    value: float
    means: Floats
    gradient: Floats
    size: float
    """The sum over its series of gradient times standard deviation: its influence's, if nothing cancelled."""


class Term(ABC):
    """A smooth function of the means of a few series. Statistics that hold the same object share its sums."""

    @abstractmethod
    def series(self) -> Floats:
        """Return the series whose means it depends on, shape (series, sessions)."""

    @abstractmethod
    def at(self, means: Floats) -> Evaluated:
        """Return its value and gradient at each column of `means`, which has shape (series, draws)."""

    @cached_property
    def in_sample(self) -> InSample:
        """Its figures at the sample's own means."""
        series = self.series()
        means = series.sum(axis=1, keepdims=True) / series.shape[1]
        value, gradient = self.at(means)
        centred = series - means
        spreads = np.sqrt(np.einsum("sn,sn->s", centred, centred) / series.shape[1])
        return InSample(float(value[0]), means[:, 0], gradient[:, 0], float(np.abs(gradient[:, 0]) @ spreads))


class Mean(Term):
    """The mean of one series."""

    def __init__(self, values: Floats) -> None:
        self._values = values

    def series(self) -> Floats:
        """Return the series itself."""
        return self._values[None]

    def at(self, means: Floats) -> Evaluated:
        """Return the mean, whose derivative is 1."""
        return Evaluated(means[0], np.ones_like(means))


def smallest_variance(sample_variance: float | Floats) -> Floats:
    """Return the variance at or below which a draw's is rounding residue, given that of the whole sample."""
    return np.maximum(SMALLEST_SPREAD**2, VARIANCE_RESOLUTION * sample_variance)


class OfTwoMoments(Term):
    """A function of the mean and the variance of some returns."""

    def __init__(self, returns: Floats) -> None:
        self._sample_mean = float(returns.sum()) / len(returns)
        self._centred = returns - self._sample_mean
        self._sample_variance = sum_of_products(self._centred, self._centred) / len(returns)
        self._smallest_variance = smallest_variance(self._sample_variance)

    def series(self) -> Floats:
        """Return the returns and their squares. They are centred first, so that a variance loses few digits."""
        return np.array([self._centred, self._centred**2])

    def _variance_and_spread(self, means: Floats, if_constant: float) -> tuple[Floats, Floats]:
        """Return each draw's variance and sample standard deviation. Where returns do not vary, both are as given."""
        mean_centred, mean_square = means
        sessions = len(self._centred)
        variance = mean_square - mean_centred**2
        variance[variance <= self._smallest_variance] = if_constant
        return variance, np.sqrt(variance * (sessions / (sessions - 1)))


class SharpeRatio(OfTwoMoments):
    """The mean of excess returns over their sample standard deviation, for one session."""

    def __init__(self, excess_returns: Floats, sessions_per_year: float) -> None:
        super().__init__(excess_returns)
        self.sessions_per_year = sessions_per_year

    def at(self, means: Floats) -> Evaluated:
        """Return the ratio. Its gradient gives the influence `z - SR * (z² - 1) / 2`, of standardised returns `z`."""
        mean_centred = means[0]
        variance, spread = self._variance_and_spread(means, if_constant=np.nan)
        ratio = (self._sample_mean + mean_centred) / spread
        by_square = -ratio / (2 * variance)
        by_mean = 1 / spread - 2 * mean_centred * by_square
        return Evaluated(ratio, np.array([by_mean, by_square]))

    def standardised(self) -> tuple[float, Floats]:
        """Return the mean and the centred returns, each over the standard deviation. NaN if returns do not vary."""
        varies = self._sample_variance > self._smallest_variance
        spread = math.sqrt(self._sample_variance) if varies else math.nan
        return self._sample_mean / spread, self._centred / spread


class Linearised(NamedTuple):
    """A statistic in the sample."""

    estimate: float
    """NaN if it is undefined."""
    influence: Floats
    """Each session's centred contribution. To first order, the estimate's error is the mean of these."""


class Unseen(NamedTuple):
    """How much lower, and how much higher, a turbulent year that the sample lacks could make an estimate."""

    lower: float = 0.0
    higher: float = 0.0

    def times(self, factor: float) -> "Unseen":
        """Return that of a multiple of the estimate. A negative factor swaps the two."""
        if factor < 0:
            return Unseen(-factor * self.higher, -factor * self.lower)
        return Unseen(factor * self.lower, factor * self.higher)

    def plus(self, other: "Unseen") -> "Unseen":
        """Return that of the sum of two estimates."""
        return Unseen(self.lower + other.lower, self.higher + other.higher)


NOTHING_UNSEEN = Unseen()


@dataclass(frozen=True, eq=False)
class Statistic:
    """The mean of one series, plus a weighted sum of other terms."""

    linear: Floats
    """Shape (sessions,). A sum of means is the mean of a sum, so however many are combined they stay one series."""
    weights: Mapping[Term, float] = field(default_factory=dict)
    unseen: Unseen = NOTHING_UNSEEN
    """For Sharpe ratios see `turbulence.py`, and for risk `risk.py`."""

    @cached_property
    def terms(self) -> Mapping[Term, float]:
        """The weight of every term, the mean included unless it is zero throughout."""
        if self.weights and not self.linear.any():
            return self.weights
        return {Mean(self.linear): 1.0, **self.weights}

    @property
    def estimate(self) -> float:
        """Its value in the sample. NaN if it is undefined."""
        return sum(weight * term.in_sample.value for term, weight in self.terms.items())

    def times(self, factor: float) -> "Statistic":
        """Return a multiple of it."""
        if factor == 1:
            return self
        weights = {term: factor * weight for term, weight in self.weights.items()}
        return Statistic(factor * self.linear, weights, self.unseen.times(factor))

    def minus(self, other: "Statistic | float") -> "Statistic":
        """Subtract a number, or another statistic of the same sessions."""
        if not isinstance(other, Statistic):
            return replace(self, linear=self.linear - other) if other else self
        difference = weighted_sum([(1.0, self), (-1.0, other)])
        if self._is_sharpe_ratio() and other._is_sharpe_ratio():
            return replace(difference, unseen=_unseen_in_sharpe_difference(difference))
        return difference

    def _is_sharpe_ratio(self) -> bool:
        """Return whether it is one account's Sharpe ratio, or the mean of several."""
        is_ratio = [isinstance(term, SharpeRatio) and weight > 0 for term, weight in self.weights.items()]
        return bool(is_ratio) and all(is_ratio)

    def linearised(self) -> Linearised:
        """Return the estimate and its influence."""
        influence = np.zeros(len(self.linear))
        for term, weight in self.terms.items():
            _, means, gradient, _ = term.in_sample
            influence += np.einsum("s,sn->n", weight * gradient, term.series() - means[:, None])
        return Linearised(self.estimate, influence)


def _unseen_in_sharpe_difference(difference: Statistic) -> Unseen:
    variance_gap = np.zeros(len(difference.linear))
    mean_sharpe = 0.0
    for term, weight in difference.weights.items():
        assert isinstance(term, SharpeRatio)
        sessions_per_year = term.sessions_per_year
        ratio, standardised = term.standardised()
        variance_gap += weight / math.sqrt(sessions_per_year) * standardised**2
        mean_sharpe += abs(weight) * ratio / 2
    return Unseen(lower=1.0).times(turbulence.overstatement(variance_gap, mean_sharpe, sessions_per_year))


def weighted_sum(parts: Iterable[tuple[float, Statistic]]) -> Statistic:
    """Return the sum of one or more statistics, each times its weight. They are read one at a time."""
    remaining = iter(parts)
    factor, first = next(remaining)
    scaled = first.times(factor)
    linear = scaled.linear
    weights = dict(scaled.weights)
    unseen = scaled.unseen
    for factor, statistic in remaining:
        scaled = statistic.times(factor)
        linear = linear + scaled.linear
        unseen = unseen.plus(scaled.unseen)
        for term, weight in scaled.weights.items():
            weights[term] = weights.get(term, 0.0) + weight
    return Statistic(linear, weights, unseen)


def average(statistics: Iterable[Statistic], count: int) -> Statistic:
    """Return the mean of `count` statistics, such as one strategy's seeds."""
    return weighted_sum((1 / count, statistic) for statistic in statistics)


def of_term(term: Term, sessions: int, scale: float = 1.0) -> Statistic:
    """Return one term, times `scale`, as a statistic."""
    return Statistic(np.zeros(sessions), {term: scale})


def annual_return(returns: Floats, sessions_per_year: float) -> Statistic:
    """Return the annualised arithmetic mean of returns."""
    return Statistic(sessions_per_year * returns)


def annual_sharpe(excess_returns: Floats, sessions_per_year: float) -> Statistic:
    """Return the annualised Sharpe ratio of returns in excess of cash."""
    ratio = SharpeRatio(excess_returns, sessions_per_year)
    return of_term(ratio, len(excess_returns), math.sqrt(sessions_per_year))
