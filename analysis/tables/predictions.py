"""Tables of fits, and of how good the predictions were."""

import json
from collections import defaultdict
from itertools import combinations

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import Rows, table
from prereg.analysis.tests.findings import scores_of, single_series_test
from prereg.protocol.design import label_overlap
from prereg.protocol.spec.inference import Metric, Scoring, Side
from prereg.protocol.spec.learning import ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy, label_of
from prereg.stats import significance
from prereg.stats.families import holm
from prereg.stats.predictions import UNFILTERED_WIN_RATE, Scores, clustered_test, quotient
from prereg.strategies.learning.records import FitRecord


def _scored(a: Analysis, column: str) -> dict[tuple[str, str], Scores]:
    return {
        key: a.series.scores[key]
        for key in a.run.seeded()
        if key in a.series.scores and column in a.series.scores[key].columns
    }


def _families(a: Analysis, column: str) -> dict[str, list[Scores]]:
    return {name: scores_of(a, name) for name, _ in _scored(a, column)}


def _rules(a: Analysis) -> Scoring:
    assert a.protocol.scoring is not None
    return a.protocol.scoring


@table(
    "strategy seed",
    "first_training_rows minimum_training_rows maximum_training_rows minimum_training_months maximum_training_months",
    always=True,
)
def learned_fit_diagnostics(a: Analysis) -> Rows:
    """How much each seed's fits trained on."""
    by_seed: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in a.notes.fits:
        by_seed[fit.strategy, fit.seed].append(fit)
    for key, own in by_seed.items():
        rows, months = [fit.training_rows for fit in own], [fit.training_months for fit in own]
        yield *key, rows[0], min(rows), max(rows), min(months), max(months)


@table(
    "strategy seed asset fold",
    "train_start train_end label_end test_start test_end training_rows training_dates held_out_rows "
    "chosen_parameters threshold",
)
def fits(a: Analysis) -> Rows:
    """Every fit's dates, and what it chose. With no held-out rows, a fit is uncalibrated."""
    for f in a.notes.fits:
        dates = f.train_start, f.train_end, f.label_end, f.test_start, f.test_end
        chosen = json.dumps(f.chosen) if f.chosen else ""
        yield (
            f.strategy,
            f.seed,
            f.asset,
            f.fold,
            *dates,
            f.training_rows,
            f.training_dates,
            f.held_out_rows,
            chosen,
            f.threshold,
        )


@table("strategy fold feature", "test_start importance")
def feature_importance(a: Analysis) -> Rows:
    """Coefficients, or the library's feature importances, in each fold, averaged over seeds and assets."""
    by_fold: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in (fit for fit in a.notes.fits if fit.importance):
        by_fold[fit.strategy, fit.fold].append(fit)
    for (name, fold), own in by_fold.items():
        strategy, means = a.protocol.strategies[name], np.mean([fit.importance for fit in own], axis=0).tolist()
        for feature, mean in zip(
            strategy.features if isinstance(strategy, LearnedStrategy) else (), means, strict=True
        ):
            yield name, fold, feature, own[0].test_start, mean


@table(
    "strategy seed", "dates observations mean_ic naive_t newey_west_t newey_west_lags overlap_corrected_t two_sided_p"
)
def information_coefficients(a: Analysis) -> Rows:
    """The mean rank correlation of scores and labels. The naive t ignores that labels overlap, and Newey-West's
    counts the overlap in part. The corrected t counts it in full, as hypotheses do, and gives the p-value."""
    for key, scores in _scored(a, "ic").items():
        ic, lags = scores.columns["ic"], _rules(a).newey_west_lags
        naive = significance.t_test(float(ic.sum()), float((ic * ic).sum()), len(ic), 0.0)
        plain, full = (clustered_test(([scores], "ic"), 0.0, lags, n) for n in (0, label_overlap(a.protocol, key[0])))
        counts = len(ic), round(scores.total("names"))
        statistics = naive.statistic, plain.statistic, lags, full.statistic
        yield *key, *counts, plain.estimate, *statistics, full.p_values("two_sided")[0]


@table("strategy month", "dates mean_ic")
def ic_by_month(a: Analysis) -> Rows:
    """Each month's mean IC, averaged over seeds."""
    for name, seeds in _families(a, "ic").items():
        months, month, counts = np.unique(
            seeds[0].dates.astype("datetime64[M]"), return_inverse=True, return_counts=True
        )
        means = np.bincount(month, np.mean([scores.columns["ic"] for scores in seeds], axis=0)) / counts
        yield from ((name, *point) for point in zip(months.astype(str).tolist(), counts.tolist(), means, strict=True))


@table("strategy quantile", "observations mean_label")
def quantile_returns(a: Analysis) -> Rows:
    """The mean label in each quantile of the score, lowest first."""
    for name, seeds in _families(a, "ic").items():
        for n in range(1, (_rules(a).quantiles or 0) + 1):
            names, labels = (
                sum(scores.total(f"quantile_{n}_{part}") for scores in seeds) for part in ("names", "label")
            )
            yield name, n, round(names / len(seeds)), quotient(labels, names)


@table(
    "strategy seed",
    "dates observations share_up accuracy balanced_accuracy auc brier log_loss calibration_error "
    "pooled_binomial_p date_clustered_p",
)
def classification_metrics(a: Analysis) -> Rows:
    """How good the probabilities were. Both p-values ask whether accuracy is above one half; the pooled binomial
    takes calls on one date to be independent, and is shown only for comparison."""
    judged: tuple[Metric, ...] = ("auc", "brier", "log_loss")
    for key, scores in _scored(a, "brier").items():
        counts = len(scores.dates), round(scores.total("names")), quotient(scores.total("ups"), scores.total("names"))
        quality = scores.metric("accuracy"), scores.balanced_accuracy(), *map(scores.metric, judged)
        pooled = single_series_test(a, key, "binomial", "accuracy", 0.5).greater
        lags = _rules(a).newey_west_lags, label_overlap(a.protocol, key[0])
        clustered = clustered_test(([scores], "accuracy"), 0.5, *lags).greater
        yield *key, *counts, *quality, scores.calibration_error(_rules(a).probability_bins or 0), pooled, clustered


@table("strategy bin", "observations mean_probability share_up")
def reliability(a: Analysis) -> Rows:
    """Stated probability against what happened, in equal-width bins that have any prediction."""
    for name, seeds in _families(a, "brier").items():
        totals = np.mean([scores.reliability(_rules(a).probability_bins or 0) for scores in seeds], axis=0)
        for n, (names, stated, ups) in enumerate(totals.tolist(), 1):
            if names:
                yield name, n, names, stated / names, ups / names


@table(
    "strategy other metric",
    "dates observations other_observations difference newey_west_t overlap_corrected_t two_sided_p holm_p",
)
def model_comparisons(a: Analysis) -> Rows:
    """Paired differences, on common dates, between strategies with one label. Holm's adjustment covers each metric's
    pairs. Unequal observations mean that one side scored assets that the other did not. These are description; only
    registered hypotheses get verdicts."""
    scored, labels = _families(a, "names"), {name: label_of(s) for name, s in a.protocol.strategies.items()}
    pairs = [(one, other) for one, other in combinations(scored, 2) if labels[one] == labels[other]]

    def paired(one: str, other: str, metric: str, overlap: int) -> significance.TestResult:
        return clustered_test((scored[one], metric), (scored[other], metric), _rules(a).newey_west_lags, overlap)

    for metric in ("ic", "accuracy", "log_loss"):
        own = [pair for pair in pairs if isinstance(labels[pair[0]], ReturnLabel) == (metric == "ic")]
        tests = [paired(*pair, metric, min(label_overlap(a.protocol, name) for name in pair)) for pair in own]
        p_values = [test.p_values("two_sided")[0] for test in tests]
        for pair, test, chance, adjusted in zip(own, tests, p_values, holm(p_values), strict=True):
            dates = np.intersect1d(scored[pair[0]][0].dates, scored[pair[1]][0].dates)
            counts = [round(scored[name][0].on(dates).total("names")) for name in pair]
            statistics = paired(*pair, metric, 0).statistic, test.statistic
            yield *pair, metric, len(dates), *counts, test.estimate, *statistics, chance, adjusted


@table(
    "strategy seed",
    "events taken wins win_rate unfiltered_win_rate mean_net_return unfiltered_mean_net_return trade_sharpe "
    "binomial_p kupiec_p t_test_p random_selection_p shifted_selection_p",
)
def trade_tests(a: Analysis) -> Rows:
    """The events that a model took, before the exposure cap, against all events. The p-values are not adjusted. The
    binomial and Kupiec tests are against one half; only the shifted selection respects that trades overlap."""
    tests: dict[str, tuple[float, Side]] = {
        "binomial": (0.5, "greater"),
        "kupiec": (0.5, "two_sided"),
        "t": (0.0, "two_sided"),
        "random_selection": (0.0, "greater"),
        "shifted_selection": (0.0, "greater"),
    }
    for key, scores in _scored(a, "taken").items():
        counts = [round(scores.total(column)) for column in ("names", "taken", "taken_wins")]
        rates = scores.metric("win_rate"), scores.ratio(UNFILTERED_WIN_RATE)[0]
        means = scores.metric("trade_return"), quotient(scores.total("event_return"), scores.total("names"))
        p_values = [
            single_series_test(a, key, test, "win_rate", x).p_values(side)[0] for test, (x, side) in tests.items()
        ]
        yield *key, *counts, *rates, *means, scores.metric("trade_sharpe"), *p_values
