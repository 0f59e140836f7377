"""Metrics and tests of a strategy's predictions.

Each is computed from sums over the assets of each date, so a bundle need not hold any single asset's label.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.protocol.spec.inference import Metric
from prereg.stats.metrics import Floats
from prereg.stats.significance import TestResult, binomial, kupiec, newey_west, t_test
from prereg.stats.statistic import Linearised

UNFILTERED_WIN_RATE = "unfiltered_win_rate"
"""The win rate of all events, whether or not the strategy took them."""


class _RatioColumns(NamedTuple):
    """The two columns of `Scores` whose totals make a metric. With no denominator, it is a mean over dates."""

    numerator: str
    denominator: str | None


_RATIOS = {
    "ic": _RatioColumns("ic", None),
    "accuracy": _RatioColumns("correct", "names"),
    "brier": _RatioColumns("brier", "names"),
    "log_loss": _RatioColumns("log_loss", "names"),
    "win_rate": _RatioColumns("taken_wins", "taken"),
    "trade_return": _RatioColumns("taken_return", "taken"),
    UNFILTERED_WIN_RATE: _RatioColumns("ups", "names"),
}


class Ratio(NamedTuple):
    """A metric that is one total over another."""

    value: float
    influence: Floats
    """Each date's centred contribution. To first order, the metric's error is the mean of these."""


class ProbabilityBin(NamedTuple):
    """The predictions whose stated probability fell in one range."""

    predictions: float
    total_probability: float
    ups: float


@dataclass(frozen=True)
class Scores:
    """The prediction statistics of one seed of a strategy, on each date that had predictions and finished labels.

    Each column has one value for each date. `ic` is the date's rank correlation, and the others sum over its assets:
    `names` counts predictions, `ups` the labels that were up (or wins), `correct` the right calls, and `taken` the
    events that were traded. `strategies/learning/scoring.py` makes them.
    """

    dates: NDArray[np.datetime64]
    columns: Mapping[str, Floats]

    def total(self, column: str) -> float:
        """Return a column's sum over all dates."""
        return float(self.columns[column].sum())

    def on(self, dates: NDArray[np.datetime64]) -> "Scores":
        """Return the statistics of these dates only."""
        chosen = np.isin(self.dates, dates)
        return Scores(self.dates[chosen], {name: values[chosen] for name, values in self.columns.items()})

    def ratio(self, name: str) -> Ratio:
        """Return a metric that is one total over another, such as `accuracy`. It is NaN if nothing was counted."""
        numerator, denominator = _RATIOS[name]
        counts = self.columns[denominator] if denominator else np.ones(len(self.dates))
        if counts.sum() == 0:
            return Ratio(math.nan, np.zeros(len(self.dates)))
        value = self.total(numerator) / float(counts.sum())
        influence = (self.columns[numerator] - value * counts) / counts.mean()
        return Ratio(value, influence)

    def metric(self, metric: Metric) -> float:
        """Return a prediction metric over all dates, or NaN if it is undefined."""
        if metric == "auc":
            # The Mann-Whitney statistic, over the number of (up, down) pairs.
            ups = self.total("ups")
            downs = self.total("names") - ups
            return quotient(self.total("up_rank_sum") - ups * (ups + 1) / 2, ups * downs)
        if metric == "trade_sharpe":
            # A t statistic is the mean over the standard deviation, times the root of the count.
            return quotient(self.trade_t_test(0.0).statistic, math.sqrt(self.total("taken")))
        return self.ratio(metric).value

    def balanced_accuracy(self) -> float:
        """Return the mean of the recall of ups and the recall of downs."""
        ups = self.total("ups")
        downs = self.total("names") - ups
        correct_ups = self.total("correct_ups")
        correct_downs = self.total("correct") - correct_ups
        return (quotient(correct_ups, ups) + quotient(correct_downs, downs)) / 2

    def reliability(self, bins: int) -> list[ProbabilityBin]:
        """Return the totals of each of the protocol's probability bins, from the lowest."""
        return [
            ProbabilityBin(
                predictions=self.total(f"bin_{number}_names"),
                total_probability=self.total(f"bin_{number}_probability"),
                ups=self.total(f"bin_{number}_ups"),
            )
            for number in range(1, bins + 1)
        ]

    def calibration_error(self, bins: int) -> float:
        """Return the mean gap between predicted and observed frequency, with each bin weighted by its count."""
        gaps = [abs(each.total_probability - each.ups) for each in self.reliability(bins)]
        return quotient(sum(gaps), self.total("names"))

    def trade_t_test(self, against: float) -> TestResult:
        """Test that the mean net return of the trades taken equals `against`."""
        return t_test(self.total("taken_return"), self.total("taken_return_squares"), self.total("taken"), against)

    def binomial_test(self, metric: Metric, rate: float) -> TestResult:
        """Test that `accuracy` or `win_rate` equals `rate`, by the exact binomial tail."""
        successes, trials = self._successes_and_trials(metric)
        return binomial(successes, trials, rate)

    def kupiec_test(self, metric: Metric, rate: float) -> TestResult:
        """Test that `accuracy` or `win_rate` equals `rate`, by Kupiec's likelihood ratio."""
        successes, trials = self._successes_and_trials(metric)
        return kupiec(successes, trials, rate)

    def _successes_and_trials(self, metric: Metric) -> tuple[int, int]:
        successes, trials = _RATIOS[metric]
        assert trials is not None
        return round(self.total(successes)), round(self.total(trials))


SeedsAndMetric = tuple[Sequence[Scores], str]
"""The scores of each of a strategy's seeds, and the name of the `Scores.ratio` to average over them."""


def quotient(numerator: float, denominator: float) -> float:
    """Divide, giving NaN where the denominator is zero."""
    return numerator / denominator if denominator else math.nan


def clustered_test(subject: SeedsAndMetric, against: SeedsAndMetric | float, lags: int, overlap: int = 0) -> TestResult:
    """Test a prediction metric by Newey-West, with all the assets of a date as one observation.

    Args:
        subject: As for `difference`, and so is `against`.
        lags: How many scored dates apart two observations may still be correlated.
        overlap: How many of those lags have labels that share sessions.
    """
    estimate, influence = difference(subject, against)
    return newey_west(estimate, influence, lags, overlap)


def difference(subject: SeedsAndMetric, against: SeedsAndMetric | float) -> Linearised:
    """Return a prediction metric less its reference, with each date's influence.

    Args:
        subject: The metric, which is averaged over seeds.
        against: A number, or another metric to subtract. Two metrics are compared on the dates that they share.
    """
    dates = _dates_of(subject)
    signed_terms = [(1.0, subject)]
    if isinstance(against, tuple):
        dates = np.intersect1d(dates, _dates_of(against))
        signed_terms.append((-1.0, against))
        estimate = 0.0
    else:
        estimate = -against

    influence = np.zeros(len(dates))
    for sign, (seeds, name) in signed_terms:
        for scores in seeds:
            ratio = scores.on(dates).ratio(name)
            estimate += sign * ratio.value / len(seeds)
            influence += sign * ratio.influence / len(seeds)
    return Linearised(estimate, influence)


def _dates_of(term: SeedsAndMetric) -> NDArray[np.datetime64]:
    """Return the dates on which a strategy was scored, which are those of its first seed."""
    seeds, _ = term
    return seeds[0].dates
