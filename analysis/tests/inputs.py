"""Reads from a panel's `Analysis` the numbers that hypothesis tests work on."""

from typing import NamedTuple

from prereg.analysis import null_returns
from prereg.analysis.panel import Analysis
from prereg.analysis.series import column_of, seeds_of
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.inference import Control, Hypothesis, Metric, split_series
from prereg.stats.predictions import Scores


class Sampled(NamedTuple):
    """A statistic as it was observed, and its value in each random draw."""

    observed: float
    draws: Floats

    def minus(self, other: "Sampled") -> "Sampled":
        """Subtract another statistic that was computed on the same draws."""
        return Sampled(self.observed - other.observed, self.draws - other.draws)


def rerun_values(
    analysis: Analysis, control: Control, subject: str, against: str | float | None, metric: Metric
) -> Sampled:
    """Return a metric, with its value each time that the strategy was run again under a null.

    Args:
        control: Which null: prices with no signal, or shuffled training labels.
        subject: A strategy, or `strategy:variant`.
        against: Another such series, whose metric is subtracted. Anything else subtracts nothing.
    """

    def under_null(series: str) -> Sampled:
        strategy, variant = split_series(series)
        statistic = (strategy, variant, metric)
        observed = analysis.series.statistic(analysis.protocol, statistic)
        return Sampled(observed, analysis.series.reruns[control][column_of(statistic)])

    sampled = under_null(subject)
    if isinstance(against, str):
        sampled = sampled.minus(under_null(against))
    if control == "no_signal_null" and metric == "return":
        return sampled._replace(draws=null_returns.widened(sampled.draws, analysis, subject, against))
    return sampled


def scores_of(analysis: Analysis, strategy: str) -> list[Scores]:
    """Return the per-date prediction statistics of each of a strategy's seeds."""
    return [analysis.series.scores[strategy, seed] for seed in seeds_of(analysis.protocol, strategy)]


def subject_scores(analysis: Analysis, hypothesis: Hypothesis) -> Scores:
    """Return the per-date prediction statistics of a subject that has one seed, in its window if it has one."""
    return analysis.within(hypothesis.window).series.scores[_only_seed(analysis, hypothesis)]


def subject_selections(analysis: Analysis, hypothesis: Hypothesis) -> Floats:
    """Return the `trade_sharpe` of each no-skill selection that the hypothesis's test drew for a one-seed subject."""
    return analysis.series.selections[_only_seed(analysis, hypothesis)][hypothesis.test]


def _only_seed(analysis: Analysis, hypothesis: Hypothesis) -> tuple[str, str]:
    """Return the key of the subject's series: its strategy and its one seed."""
    strategy = split_series(hypothesis.subject).strategy
    (seed,) = seeds_of(analysis.protocol, strategy)
    return strategy, seed
