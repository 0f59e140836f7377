"""Tables of how good the predicted probabilities were, of one model against another, and of the trades they took.

A label is what a model tries to predict. `Scores` hold one seed's sums on each date, such as `names`, the number of
predictions, and `ups`, the number whose label went up.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import Seed
from prereg.analysis.tables.scores import p_value_of, scores_by_seed, scores_by_strategy, scoring_rules
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.inputs import scores_of
from prereg.protocol.design import label_overlap
from prereg.protocol.spec.learning import ReturnLabel
from prereg.protocol.spec.strategies import label_of
from prereg.stats.families import holm
from prereg.stats.predictions import UNFILTERED_WIN_RATE, clustered_test, quotient
from prereg.stats.significance import TestResult, against_draws


@dataclass(frozen=True, kw_only=True)
class ClassificationRow:
    """How good one seed's probabilities were."""

    strategy: str
    seed: Seed
    dates: int
    observations: int
    share_up: float
    accuracy: float
    balanced_accuracy: float
    auc: float
    brier: float
    log_loss: float
    calibration_error: float
    pooled_binomial_p: float
    date_clustered_p: float


@table(ClassificationRow, keys=("strategy", "seed"), stage="decisions", version=1)
def classification_metrics(analysis: Analysis) -> Iterator[ClassificationRow]:
    """How good the probabilities were. Both p-values ask whether accuracy is above one half; the pooled binomial
    takes calls on one date to be independent, and is shown only for comparison."""
    for (strategy, seed), scores in scores_by_seed(analysis, "brier").items():
        scoring = scoring_rules(analysis)
        overlap = label_overlap(analysis.protocol, strategy)
        pooled = scores.binomial_test("accuracy", 0.5)
        clustered = clustered_test(([scores], "accuracy"), 0.5, scoring.newey_west_lags, overlap)
        yield ClassificationRow(
            strategy=strategy,
            seed=seed,
            dates=len(scores.dates),
            observations=round(scores.total("names")),
            share_up=quotient(scores.total("ups"), scores.total("names")),
            accuracy=scores.metric("accuracy"),
            balanced_accuracy=scores.balanced_accuracy(),
            auc=scores.metric("auc"),
            brier=scores.metric("brier"),
            log_loss=scores.metric("log_loss"),
            calibration_error=scores.calibration_error(scoring.probability_bins or 0),
            pooled_binomial_p=pooled.greater,
            date_clustered_p=clustered.greater,
        )


@dataclass(frozen=True, kw_only=True)
class ReliabilityRow:
    """One bin of a strategy's stated probabilities. Bins are numbered from 1."""

    strategy: str
    bin: int
    observations: float
    """The mean over seeds, so not always whole."""
    mean_probability: float
    share_up: float


@table(ReliabilityRow, keys=("strategy", "bin"), stage="decisions", version=1)
def reliability(analysis: Analysis) -> Iterator[ReliabilityRow]:
    """Stated probability against what happened, in equal-width bins that have any prediction."""
    for strategy, by_seed in scores_by_strategy(analysis, "brier").items():
        bins = scoring_rules(analysis).probability_bins or 0
        totals = np.mean([scores.reliability(bins) for scores in by_seed], axis=0)
        for number, (count, probability_sum, ups) in enumerate(totals.tolist(), start=1):
            if count:
                yield ReliabilityRow(
                    strategy=strategy,
                    bin=number,
                    observations=count,
                    mean_probability=probability_sum / count,
                    share_up=ups / count,
                )


@dataclass(frozen=True, kw_only=True)
class ComparisonRow:
    """One strategy's metric less another's."""

    strategy: str
    other: str
    metric: str
    dates: int
    observations: int
    other_observations: int
    difference: float
    newey_west_t: float
    overlap_corrected_t: float
    two_sided_p: float
    holm_p: float


@table(ComparisonRow, keys=("strategy", "other", "metric"), stage="decisions", version=1)
def model_comparisons(analysis: Analysis) -> Iterator[ComparisonRow]:
    """Paired differences, on common dates, between strategies with one label. Holm's adjustment covers each metric's
    pairs. Unequal observations mean that one side scored assets that the other did not. These are description; only
    registered hypotheses get verdicts."""
    labels = {name: label_of(analysis.protocol.strategies[name]) for name in scores_by_strategy(analysis, "names")}
    ranking_pairs = []
    classifying_pairs = []
    for strategy, other in combinations(labels, 2):
        if labels[strategy] != labels[other]:
            continue
        if isinstance(labels[strategy], ReturnLabel):
            ranking_pairs.append((strategy, other))
        else:
            classifying_pairs.append((strategy, other))
    yield from _comparisons(analysis, ranking_pairs, "ic")
    yield from _comparisons(analysis, classifying_pairs, "accuracy")
    yield from _comparisons(analysis, classifying_pairs, "log_loss")


def _comparisons(analysis: Analysis, pairs: list[tuple[str, str]], metric: str) -> Iterator[ComparisonRow]:
    """Compare each pair of strategies on one metric, and adjust the pairs' p-values together."""

    def paired_test(strategy: str, other: str, overlap: int) -> TestResult:
        subject = (scores_of(analysis, strategy), metric)
        against = (scores_of(analysis, other), metric)
        return clustered_test(subject, against, scoring_rules(analysis).newey_west_lags, overlap)

    corrected_tests = []
    for strategy, other in pairs:
        overlap = min(label_overlap(analysis.protocol, strategy), label_overlap(analysis.protocol, other))
        corrected_tests.append(paired_test(strategy, other, overlap))
    adjusted = holm([p_value_of(test, "two_sided") for test in corrected_tests])

    for (strategy, other), corrected, holm_p in zip(pairs, corrected_tests, adjusted, strict=True):
        # The seeds of a strategy score the same dates and assets, so the first gives the counts.
        scores = scores_of(analysis, strategy)[0]
        other_scores = scores_of(analysis, other)[0]
        common_dates = np.intersect1d(scores.dates, other_scores.dates)
        yield ComparisonRow(
            strategy=strategy,
            other=other,
            metric=metric,
            dates=len(common_dates),
            observations=round(scores.on(common_dates).total("names")),
            other_observations=round(other_scores.on(common_dates).total("names")),
            difference=corrected.estimate,
            newey_west_t=paired_test(strategy, other, overlap=0).statistic,
            overlap_corrected_t=corrected.statistic,
            two_sided_p=p_value_of(corrected, "two_sided"),
            holm_p=holm_p,
        )


@dataclass(frozen=True, kw_only=True)
class TradeTestRow:
    """The events that one seed's model took as trades. `unfiltered` figures are of all events, taken or not."""

    strategy: str
    seed: Seed
    events: int
    taken: int
    wins: int
    win_rate: float
    unfiltered_win_rate: float
    mean_net_return: float
    unfiltered_mean_net_return: float
    trade_sharpe: float
    binomial_p: float
    kupiec_p: float
    t_test_p: float
    random_selection_p: float
    shifted_selection_p: float


@table(TradeTestRow, keys=("strategy", "seed"), stage="decisions", version=1)
def trade_tests(analysis: Analysis) -> Iterator[TradeTestRow]:
    """The events that a model took, before the exposure cap, against all events. The p-values are not adjusted. The
    binomial and Kupiec tests are against one half; only the shifted selection respects that trades overlap."""
    for (strategy, seed), scores in scores_by_seed(analysis, "taken").items():
        trade_sharpe = scores.metric("trade_sharpe")
        draws = analysis.series.selections[strategy, seed]
        unfiltered_win_rate, _ = scores.ratio(UNFILTERED_WIN_RATE)
        yield TradeTestRow(
            strategy=strategy,
            seed=seed,
            events=round(scores.total("names")),
            taken=round(scores.total("taken")),
            wins=round(scores.total("taken_wins")),
            win_rate=scores.metric("win_rate"),
            unfiltered_win_rate=unfiltered_win_rate,
            mean_net_return=scores.metric("trade_return"),
            unfiltered_mean_net_return=quotient(scores.total("event_return"), scores.total("names")),
            trade_sharpe=trade_sharpe,
            binomial_p=p_value_of(scores.binomial_test("win_rate", 0.5), "greater"),
            kupiec_p=p_value_of(scores.kupiec_test("win_rate", 0.5), "two_sided"),
            t_test_p=p_value_of(scores.trade_t_test(0.0), "two_sided"),
            random_selection_p=p_value_of(against_draws(trade_sharpe, draws["random_selection"]), "greater"),
            shifted_selection_p=p_value_of(against_draws(trade_sharpe, draws["shifted_selection"]), "greater"),
        )


TABLES = (classification_metrics, reliability, model_comparisons, trade_tests)
