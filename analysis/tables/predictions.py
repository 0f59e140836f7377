"""Tables of the models' fits, and of how good their predictions were.

A label is what a model tries to predict. `Scores` hold one seed's sums on each date, such as `names`, the number of
predictions, and `ups`, the number whose label went up.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import combinations

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import DateText, Seed
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.inputs import scores_of
from prereg.protocol.design import label_overlap
from prereg.protocol.spec.inference import Scoring, Side
from prereg.protocol.spec.learning import ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy, label_of
from prereg.stats.families import holm
from prereg.stats.predictions import UNFILTERED_WIN_RATE, Scores, clustered_test, quotient
from prereg.stats.significance import TestResult, against_draws, t_test
from prereg.strategies.learning.records import FitRecord


@dataclass(frozen=True, kw_only=True)
class FitDiagnosticsRow:
    """The size of one seed's training sets."""

    strategy: str
    seed: Seed
    first_training_rows: int
    minimum_training_rows: int
    maximum_training_rows: int
    minimum_training_months: int
    maximum_training_months: int


@table(FitDiagnosticsRow, keys=("strategy", "seed"), stage="decisions", version=1, always=True)
def learned_fit_diagnostics(analysis: Analysis) -> Iterator[FitDiagnosticsRow]:
    """How much each seed's fits trained on."""
    by_seed: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in analysis.notes.fits:
        by_seed[fit.strategy, fit.seed].append(fit)
    for (strategy, seed), seed_fits in by_seed.items():
        rows = [fit.training_rows for fit in seed_fits]
        months = [fit.training_months for fit in seed_fits]
        yield FitDiagnosticsRow(
            strategy=strategy,
            seed=str(seed),
            first_training_rows=rows[0],
            minimum_training_rows=min(rows),
            maximum_training_rows=max(rows),
            minimum_training_months=min(months),
            maximum_training_months=max(months),
        )


@dataclass(frozen=True, kw_only=True)
class FitRow:
    """One fit of one model."""

    strategy: str
    seed: Seed
    asset: str | None
    """Blank if one model serves all the assets."""
    fold: int
    train_start: date
    train_end: date
    label_end: date
    test_start: date
    test_end: date
    training_rows: int
    training_dates: int
    held_out_rows: int
    chosen_parameters: str
    threshold: float | None


@table(FitRow, keys=("strategy", "seed", "asset", "fold"), stage="decisions", version=1)
def fits(analysis: Analysis) -> Iterator[FitRow]:
    """Every fit's dates, and what it chose. With no held-out rows, a fit is uncalibrated."""
    for fit in analysis.notes.fits:
        yield FitRow(
            strategy=fit.strategy,
            seed=str(fit.seed),
            asset=fit.asset,
            fold=fit.fold,
            train_start=fit.train_start,
            train_end=fit.train_end,
            label_end=fit.label_end,
            test_start=fit.test_start,
            test_end=fit.test_end,
            training_rows=fit.training_rows,
            training_dates=fit.training_dates,
            held_out_rows=fit.held_out_rows,
            chosen_parameters=json.dumps(fit.chosen) if fit.chosen else "",
            threshold=fit.threshold,
        )


@dataclass(frozen=True, kw_only=True)
class ImportanceRow:
    """One feature's importance in one fold."""

    strategy: str
    fold: int
    feature: str
    test_start: date
    importance: float


@table(ImportanceRow, keys=("strategy", "fold", "feature"), stage="decisions", version=1)
def feature_importance(analysis: Analysis) -> Iterator[ImportanceRow]:
    """Coefficients, or the library's feature importances, in each fold, averaged over seeds and assets."""
    by_fold: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in analysis.notes.fits:
        if fit.importance:
            by_fold[fit.strategy, fit.fold].append(fit)
    for (name, fold), fold_fits in by_fold.items():
        strategy = analysis.protocol.strategies[name]
        features = strategy.features if isinstance(strategy, LearnedStrategy) else ()
        means = np.mean([fit.importance for fit in fold_fits], axis=0).tolist()
        test_start = fold_fits[0].test_start
        for feature, mean in zip(features, means, strict=True):
            yield ImportanceRow(strategy=name, fold=fold, feature=feature, test_start=test_start, importance=mean)


def _scores_by_seed(analysis: Analysis, column: str) -> dict[tuple[str, str], Scores]:
    """Return the scores that have this column, by strategy and seed.

    The column picks the kind of prediction: `ic` for rankings, `brier` for probabilities, `taken` for trades, and
    `names` for all of them.
    """
    found = {}
    for key in analysis.run.seeded():
        scores = analysis.series.scores.get(key)
        if scores is not None and column in scores.columns:
            found[key] = scores
    return found


def _scores_by_strategy(analysis: Analysis, column: str) -> dict[str, list[Scores]]:
    """Return each seed's scores, for every strategy whose scores have this column."""
    return {strategy: scores_of(analysis, strategy) for strategy, _ in _scores_by_seed(analysis, column)}


def _scoring(analysis: Analysis) -> Scoring:
    """Return the protocol's rules for scoring, which exist wherever there are scores."""
    assert analysis.protocol.scoring is not None
    return analysis.protocol.scoring


def _p_value(result: TestResult, side: Side) -> float:
    """Return the p-value of the claim on this side, without that of its opposite."""
    p_value, _ = result.p_values(side)
    return p_value


@dataclass(frozen=True, kw_only=True)
class InformationCoefficientRow:
    """One seed's mean information coefficient (IC), and three t-statistics of it against zero."""

    strategy: str
    seed: Seed
    dates: int
    observations: int
    mean_ic: float
    naive_t: float
    newey_west_t: float
    newey_west_lags: int
    overlap_corrected_t: float
    two_sided_p: float


@table(InformationCoefficientRow, keys=("strategy", "seed"), stage="decisions", version=1)
def information_coefficients(analysis: Analysis) -> Iterator[InformationCoefficientRow]:
    """The mean rank correlation of scores and labels. The naive t ignores that labels overlap, and Newey-West's
    counts the overlap in part. The corrected t counts it in full, as hypotheses do, and gives the p-value."""
    for (strategy, seed), scores in _scores_by_seed(analysis, "ic").items():
        ic = scores.columns["ic"]
        lags = _scoring(analysis).newey_west_lags
        naive = t_test(float(ic.sum()), float((ic * ic).sum()), len(ic), 0.0)
        newey_west = clustered_test(([scores], "ic"), 0.0, lags, 0)
        corrected = clustered_test(([scores], "ic"), 0.0, lags, label_overlap(analysis.protocol, strategy))
        yield InformationCoefficientRow(
            strategy=strategy,
            seed=seed,
            dates=len(ic),
            observations=round(scores.total("names")),
            mean_ic=newey_west.estimate,
            naive_t=naive.statistic,
            newey_west_t=newey_west.statistic,
            newey_west_lags=lags,
            overlap_corrected_t=corrected.statistic,
            two_sided_p=_p_value(corrected, "two_sided"),
        )


@dataclass(frozen=True, kw_only=True)
class MonthlyIcRow:
    """One strategy's mean information coefficient in one month."""

    strategy: str
    month: DateText
    dates: int
    mean_ic: float


@table(MonthlyIcRow, keys=("strategy", "month"), stage="decisions", version=1)
def ic_by_month(analysis: Analysis) -> Iterator[MonthlyIcRow]:
    """Each month's mean IC, averaged over seeds."""
    for strategy, by_seed in _scores_by_strategy(analysis, "ic").items():
        daily_ic = np.mean([scores.columns["ic"] for scores in by_seed], axis=0)
        month_of_date = by_seed[0].dates.astype("datetime64[M]")
        months, month_index, counts = np.unique(month_of_date, return_inverse=True, return_counts=True)
        means = np.bincount(month_index, daily_ic) / counts
        for month, count, mean in zip(months.astype(str).tolist(), counts.tolist(), means.tolist(), strict=True):
            yield MonthlyIcRow(strategy=strategy, month=month, dates=count, mean_ic=mean)


@dataclass(frozen=True, kw_only=True)
class QuantileRow:
    """One quantile of a strategy's scores, averaged over its seeds."""

    strategy: str
    quantile: int
    observations: int
    mean_label: float


@table(QuantileRow, keys=("strategy", "quantile"), stage="decisions", version=1)
def quantile_returns(analysis: Analysis) -> Iterator[QuantileRow]:
    """The mean label in each quantile of the score, lowest first."""
    for strategy, by_seed in _scores_by_strategy(analysis, "ic").items():
        quantiles = _scoring(analysis).quantiles or 0
        for quantile in range(1, quantiles + 1):
            count = sum(scores.total(f"quantile_{quantile}_names") for scores in by_seed)
            label_sum = sum(scores.total(f"quantile_{quantile}_label") for scores in by_seed)
            yield QuantileRow(
                strategy=strategy,
                quantile=quantile,
                observations=round(count / len(by_seed)),
                mean_label=quotient(label_sum, count),
            )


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
    for (strategy, seed), scores in _scores_by_seed(analysis, "brier").items():
        scoring = _scoring(analysis)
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
    for strategy, by_seed in _scores_by_strategy(analysis, "brier").items():
        bins = _scoring(analysis).probability_bins or 0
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
    labels = {name: label_of(analysis.protocol.strategies[name]) for name in _scores_by_strategy(analysis, "names")}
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
        return clustered_test(subject, against, _scoring(analysis).newey_west_lags, overlap)

    corrected_tests = []
    for strategy, other in pairs:
        overlap = min(label_overlap(analysis.protocol, strategy), label_overlap(analysis.protocol, other))
        corrected_tests.append(paired_test(strategy, other, overlap))
    adjusted = holm([_p_value(test, "two_sided") for test in corrected_tests])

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
            two_sided_p=_p_value(corrected, "two_sided"),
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
    for (strategy, seed), scores in _scores_by_seed(analysis, "taken").items():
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
            binomial_p=_p_value(scores.binomial_test("win_rate", 0.5), "greater"),
            kupiec_p=_p_value(scores.kupiec_test("win_rate", 0.5), "two_sided"),
            t_test_p=_p_value(scores.trade_t_test(0.0), "two_sided"),
            random_selection_p=_p_value(against_draws(trade_sharpe, draws["random_selection"]), "greater"),
            shifted_selection_p=_p_value(against_draws(trade_sharpe, draws["shifted_selection"]), "greater"),
        )


TABLES = (
    learned_fit_diagnostics,
    fits,
    feature_importance,
    information_coefficients,
    ic_by_month,
    quantile_returns,
    classification_metrics,
    reliability,
    model_comparisons,
    trade_tests,
)
