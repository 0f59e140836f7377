"""Prediction metrics. Each is a reducer over per-date sums, so no asset's own label is ever needed again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prereg.protocol.spec.inference import Metric
from prereg.stats.metrics import Floats
from prereg.stats.significance import TestResult, newey_west, t_test

UNFILTERED_WIN_RATE = "unfiltered_win_rate"
_RATIOS = {
    "ic": ("ic", None),
    "accuracy": ("correct", "names"),
    "brier": ("brier", "names"),
    "log_loss": ("log_loss", "names"),
    "win_rate": ("taken_wins", "taken"),
    "trade_return": ("taken_return", "taken"),
    UNFILTERED_WIN_RATE: ("ups", "names"),
}


@dataclass(frozen=True)
class Scores:
    """One strategy's and seed's statistics on each date that had predictions and finished labels."""

    dates: NDArray[np.datetime64]
    columns: Mapping[str, Floats]

    def total(self, column: str) -> float:
        """A column's sum."""
        return float(self.columns[column].sum())

    def on(self, dates: NDArray[np.datetime64]) -> "Scores":
        """The statistics of some of the dates."""
        chosen = np.isin(self.dates, dates)
        return Scores(self.dates[chosen], {name: values[chosen] for name, values in self.columns.items()})

    def ratio(self, name: str) -> tuple[float, Floats]:
        """A metric that is one sum over another, and each date's centred contribution to it."""
        above, below = _RATIOS[name]
        counts = self.columns[below] if below else np.ones(len(self.dates))
        if not counts.sum():
            return math.nan, np.zeros(len(self.dates))
        value = self.total(above) / float(counts.sum())
        return value, (self.columns[above] - value * counts) / counts.mean()

    def metric(self, metric: Metric) -> float:
        """One figure over all the dates."""
        if metric == "auc":
            ups, downs = self.total("ups"), self.total("names") - self.total("ups")
            return quotient(self.total("up_rank_sum") - ups * (ups + 1) / 2, ups * downs)
        if metric == "trade_sharpe":
            return quotient(self.trade_t_test(0.0).statistic, math.sqrt(self.total("taken")))
        return self.ratio(metric)[0]

    def trade_t_test(self, against: float) -> TestResult:
        """The t-test of the taken trades' net returns."""
        return t_test(self.total("taken_return"), self.total("taken_return_squares"), self.total("taken"), against)

    def balanced_accuracy(self) -> float:
        """The mean of the recall of ups and the recall of downs."""
        ups, correct_ups = self.total("ups"), self.total("correct_ups")
        return (
            quotient(correct_ups, ups) + quotient(self.total("correct") - correct_ups, self.total("names") - ups)
        ) / 2

    def reliability(self, bins: int) -> list[tuple[float, float, float]]:
        """For each bin: its predictions' count, their sum, and the sum of their outcomes."""
        return [
            (self.total(f"bin_{n}_names"), self.total(f"bin_{n}_probability"), self.total(f"bin_{n}_ups"))
            for n in range(1, bins + 1)
        ]

    def calibration_error(self, bins: int) -> float:
        """The count-weighted mean gap between predicted and observed frequency."""
        return quotient(sum(abs(stated - ups) for _, stated, ups in self.reliability(bins)), self.total("names"))


def quotient(above: float, below: float) -> float:
    """A ratio that is NaN over zero."""
    return above / below if below else math.nan


def clustered_test(
    subject: tuple[Sequence[Scores], str], against: tuple[Sequence[Scores], str] | float, lags: int, overlap: int = 0
) -> TestResult:
    """Newey-West over dates, of a ratio averaged over seeds, less a number or less another ratio on common dates."""
    sides = [(1.0, subject)] if isinstance(against, float | int) else [(1.0, subject), (-1.0, against)]
    dates = np.intersect1d(sides[0][1][0][0].dates, sides[-1][1][0][0].dates)
    estimate, influence = -against if isinstance(against, float | int) else 0.0, np.zeros(len(dates))
    for sign, (seeds, name) in sides:
        for scores in seeds:
            value, contribution = scores.on(dates).ratio(name)
            estimate += sign * value / len(seeds)
            influence += sign * contribution / len(seeds)
    return newey_west(estimate, influence, lags, overlap)
