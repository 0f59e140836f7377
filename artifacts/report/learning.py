"""How good the predictions were, and how the models were fitted."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from prereg.artifacts.report import charts, scales
from prereg.artifacts.report.blocks import (
    Block,
    Column,
    Note,
    Panel,
    Section,
    breakable,
    by_panel,
    cut_short,
    spread,
)
from prereg.artifacts.report.canvas import BLUE, GREY, MUTED, ORANGE, SKY, Legend, Point
from prereg.artifacts.report.cells import P_VALUE, Row, fitting_form, grouped, shown
from prereg.artifacts.report.charts import Curve, Tile
from prereg.artifacts.report.performance import STRATEGY, series
from prereg.artifacts.report.switches import tape_name
from prereg.artifacts.report.wording import count, some
from prereg.protocol.spec.strategies import LearnedStrategy

_MOST_MODELS = 8
_MOST_FOLDS = 16
_MOST_COLUMNS = 24
_MOST_FEATURES = 48
_SMOOTHING_MONTHS = 12
_FEW_CALLS = 30
TAPE = Column("Strategy (seed)", lambda row: breakable(tape_name(row)))
_IC = (
    TAPE,
    Column("Dates", "dates", ",.0f"),
    Column("Mean IC", "mean_ic", "+.4f"),
    Column("Naive t", "naive_t", ".2f"),
    Column("Newey-West t", "newey_west_t", ".2f"),
    Column("Corrected t", "overlap_corrected_t", ".2f"),
    Column("Lags", "newey_west_lags", ".0f"),
    Column("Two-sided p", "two_sided_p", P_VALUE),
)
_CLASSES = (
    TAPE,
    Column("Calls", "observations", ",.0f"),
    Column("Share up", "share_up", ".2%"),
    Column("Accuracy", "accuracy", ".2%"),
    Column("Balanced", "balanced_accuracy", ".2%"),
    Column("AUC", "auc", ".3f"),
    Column("Brier", "brier", ".4f"),
    Column("Log loss", "log_loss", ".4f"),
    Column("Calibration error", "calibration_error", ".4f"),
    Column("Clustered p", "date_clustered_p", P_VALUE),
    Column("Pooled p", "pooled_binomial_p", P_VALUE),
)
_COMPARISONS = (
    STRATEGY,
    Column("Less", "other"),
    Column("Metric", "metric"),
    Column("Dates", "dates", ",.0f"),
    Column("Difference", "difference", "+.4f"),
    Column("Newey-West t", "newey_west_t", ".2f"),
    Column("Corrected t", "overlap_corrected_t", ".2f"),
    Column("Two-sided p", "two_sided_p", P_VALUE),
    Column("Holm p", "holm_p", P_VALUE),
)
_TRADES = (
    TAPE,
    Column("Events", "events", ",.0f"),
    Column("Taken", "taken", ",.0f"),
    Column("Win rate", "win_rate", ".1%"),
    Column("Win rate, all events", "unfiltered_win_rate", ".1%"),
    Column("Net return a trade", "mean_net_return", "+.2%"),
    Column("Net return, all events", "unfiltered_mean_net_return", "+.2%"),
    Column("Sharpe of trades", "trade_sharpe", ".3f"),
)
_TRADE_TESTS = (
    TAPE,
    Column("Binomial", "binomial_p", P_VALUE),
    Column("Kupiec", "kupiec_p", P_VALUE),
    Column("t test", "t_test_p", P_VALUE),
    Column("Random selection", "random_selection_p", P_VALUE),
    Column("Shifted selection", "shifted_selection_p", P_VALUE),
)


def predictions(panels: Sequence[Panel]) -> Section:
    """Scores and probabilities against what happened."""
    lead = (
        "The scores, judged before any portfolio is made of them. These p-values are description: only a registered "
        "hypothesis gets a verdict."
    )
    return Section("predictions", "Predictions", lead, by_panel(panels, _ranking, _probabilities, _comparisons))


def trades(panels: Sequence[Panel]) -> Section:
    """What a meta-model's filter added."""
    lead = (
        "The events that each model took, before the exposure cap, beside all the events of the primary signal. The "
        "binomial and Kupiec tests are against one half. Of the five tests, only the shifted selection respects that "
        "trades overlap."
    )
    return Section("trades", "Trades", lead, by_panel(panels, _trades))


def fitting(panels: Sequence[Panel]) -> Section:
    """The folds, and what the models leant on."""
    lead = (
        "Which dates each fit trained on and which it predicted, and the weight that it gave each feature: a "
        "coefficient for a linear model, and the library's own importance for trees."
    )
    return Section("fits", "Folds and features", lead, by_panel(panels, _folds, _importances))


def _ranking(panel: Panel) -> Iterator[Block]:
    yield from panel.listing("Information coefficients", "information_coefficients", _IC)
    months = {
        name: series(own, "month", "mean_ic") for name, own in grouped(panel.rows("ic_by_month"), "strategy").items()
    }
    names = [name for name in panel.run.strategies if name in months]
    if not names:
        return
    yield Note(
        "The IC is the rank correlation of scores and labels on a date. The naive t ignores that labels "
        "overlap, and Newey-West's counts the overlap in part. The corrected t counts it in full, and gives the p."
    )
    days = scales.calendar(day for name in names[:_MOST_MODELS] for day, _ in months[name])
    heights = scales.linear([0, *(ic for name in names[:_MOST_MODELS] for _, ic in months[name])])
    labels = [row.value("mean_label") for row in panel.rows("quantile_returns")]
    returns = scales.linear([0, *(1.15 * label for label in labels if label)], "%")
    for name in names[:_MOST_MODELS]:
        canvas = panel.canvas(f"{name}: IC over time", "Mean rank correlation of scores and labels")
        if len(months[name]) < 2 * _SMOOTHING_MONTHS:
            canvas.legend([("line", BLUE, "each month")])
            curves = [Curve(months[name], dotted=True)]
        else:
            canvas.legend([("thin", GREY, "each month"), ("line", BLUE, f"mean of {_SMOOTHING_MONTHS} months")])
            curves = [Curve(months[name], GREY, 0.8), _smoothed(months[name])]
        charts.lines(canvas, [Curve([(days.low, 0), (days.high, 0)], MUTED, 1), *curves], days, heights, 140)
        yield panel.figure(f"ic.{name}", canvas)
        if rows := panel.rows("quantile_returns", strategy=name):
            canvas, form = (
                panel.canvas(f"{name}: return by quantile", "Mean label, before costs"),
                fitting_form(labels, "%"),
            )
            charts.bars(
                canvas,
                [(r["quantile"], r.value("mean_label"), r.quote("mean_label", form)) for r in rows],
                returns,
                145,
            )
            canvas.caption("quantile of the score, lowest first")
            yield panel.figure(f"quantiles.{name}", canvas)
    yield from cut_short(len(names), _MOST_MODELS, "scored strategies", "ic_by_month")


def _smoothed(known: Sequence[Point]) -> Curve:
    windows = [known[end - _SMOOTHING_MONTHS : end] for end in range(_SMOOTHING_MONTHS, len(known) + 1)]
    return Curve([(window[-1][0], math.fsum(ic for _, ic in window) / len(window)) for window in windows])


def _probabilities(panel: Panel) -> Iterator[Block]:
    yield from panel.listing("Probabilities", "classification_metrics", _CLASSES)
    names = [name for name in panel.run.strategies if panel.rows("reliability", strategy=name)]
    if names:
        yield Note(
            "Both p-values ask whether accuracy is above one half. The pooled binomial takes calls on one date to be "
            "independent, which overstates the evidence, and is shown only for comparison. Calling every day up also "
            "beats one half in a rising market, so compare the accuracy with the share up."
        )
    for name in names[:_MOST_MODELS]:
        rows = panel.rows("reliability", strategy=name)
        bins = [[row.value(column) or 0 for column in ("mean_probability", "share_up", "observations")] for row in rows]
        axis = scales.linear([0, 1], "%", 5)
        canvas = panel.canvas(f"{name}: reliability", "How often the label was 1 (above), and the calls in each bin")
        few: Legend = [("ring", BLUE, f"under {_FEW_CALLS} calls")]
        canvas.legend([("line", BLUE, "observed"), *few, ("dashed", GREY, "perfect calibration")])
        curves = [
            Curve([(0, 0), (1, 1)], GREY, 1, dashed=True),
            Curve([(p, up) for p, up, size in bins if size >= _FEW_CALLS], dotted=True),
            Curve([(p, up) for p, up, size in bins if size < _FEW_CALLS], width=0, dotted=True),
        ]
        charts.lines(canvas, curves, axis, axis, 150, labelled=False)
        calls = scales.linear([0, *(size for _, _, size in bins)], steps=2)
        charts.lines(canvas, [Curve([(p, 0), (p, size)], SKY, 6) for p, _, size in bins], axis, calls, 40)
        canvas.caption("stated probability")
        yield panel.figure(f"reliability.{name}", canvas)
    yield from cut_short(len(names), _MOST_MODELS, "reliability curves", "reliability")


def _comparisons(panel: Panel) -> list[Block]:
    many = len(panel.rows("model_comparisons")) > 12
    return panel.listing("Paired comparisons, on common dates", "model_comparisons", _COMPARISONS, folded=many)


def _trades(panel: Panel) -> Iterator[Block]:
    yield from panel.listing("Events taken, against all events", "trade_tests", _TRADES)
    yield from panel.listing("P-values, not adjusted", "trade_tests", _TRADE_TESTS)


def _folds(panel: Panel) -> Iterator[Block]:
    """One figure for each distinct set of folds."""
    columns = ("fold", "asset", "train_start", "train_end", "label_end", "test_start", "test_end")
    users: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for name in panel.run.strategies:
        if fits := panel.rows("fits", strategy=name):
            own = [row for row in fits if (row["seed"], row["asset"]) == (fits[0]["seed"], fits[0]["asset"])]
            users.setdefault(tuple(tuple(row[column] for column in columns) for row in own), []).append(name)
    for folds, names in list(users.items())[:_MOST_MODELS]:
        rows = []
        for fold, _, *dates in spread(folds, _MOST_FOLDS):
            start, end, matured, first, last = map(scales.day_of, dates)
            rows.append((f"fit {fold}", [(start, matured, GREY), (start, end, SKY), (first, last, ORANGE)]))
        drawn = f"{len(rows)} of {len(folds):,} fits, evenly spaced" if folds[_MOST_FOLDS:] else count(len(rows), "fit")
        canvas = panel.canvas(f"{some(names, 1)}: folds", drawn + (f", for {folds[0][1]}" if folds[0][1] else ""))
        canvas.legend(
            [("box", SKY, "training dates"), ("box", GREY, "their last labels"), ("box", ORANGE, "predicted")]
        )
        charts.timeline(canvas, rows)
        notes = [f"Shared by {some(names)}."] * (len(names) > 1)
        if any(panel.protocol.causality(name) == "not causal" for name in names):
            notes.append("K-fold trains on both sides of a test fold. Its purge and embargo are not drawn.")
        yield panel.figure(f"folds.{names[0]}", canvas, " ".join(notes))
    yield from cut_short(len(users), _MOST_MODELS, "sets of folds", "fits")


def _importances(panel: Panel) -> Iterator[Block]:
    names = [name for name in panel.run.strategies if panel.rows("feature_importance", strategy=name)]
    for name in names[:_MOST_MODELS]:
        by_feature = grouped(panel.rows("feature_importance", strategy=name), "feature")
        folds = next(iter(by_feature.values()))
        size = -(-len(folds) // _MOST_COLUMNS)
        means = {feature: _means(own, size) for feature, own in by_feature.items()}
        order = sorted(means, key=lambda feature: -math.fsum(map(abs, means[feature])))[:_MOST_FEATURES]
        largest = max(abs(mean) for own in means.values() for mean in own) or 1.0
        starts = [row["test_start"][:7] for row in folds[::size]]
        columns = f"Each column is {'a fold' if size == 1 else f'the mean of {size} folds'}"
        canvas = panel.canvas(f"{name}: features by fold", f"{columns}, averaged over seeds and assets")
        negative = any(mean < 0 for own in means.values() for mean in own)
        shades = [(charts.SHADES[0], -largest)] * negative + [(charts.SHADES[4], 0), (charts.SHADES[8], largest)]
        canvas.legend([("box", colour, shown(value, ".3g")) for colour, value in shades])
        named = [start if n % (len(starts) // 8 + 1) == 0 else "" for n, start in enumerate(starts)]
        charts.matrix(canvas, named, [(f, [Tile(mean / largest) for mean in means[f]]) for f in order])
        yield panel.figure(f"features.{name}", canvas, _feature_caption(panel, name, len(means)))
    yield from cut_short(len(names), _MOST_MODELS, "models", "feature_importance")


def _means(rows: Sequence[Row], size: int) -> list[float]:
    values = [row.value("importance") or 0 for row in rows]
    return [math.fsum(values[a:b]) / (b - a) for a, b in pairwise([*range(0, len(values), size), len(values)])]


def _feature_caption(panel: Panel, name: str, features: int) -> str:
    strategy = panel.protocol.strategies[name]
    notes = [f"The {_MOST_FEATURES} largest of {features} features."] * (features > _MOST_FEATURES)
    if isinstance(strategy, LearnedStrategy) and not getattr(strategy.model, "standardize", True):
        linear = strategy.model.kind in ("least_squares", "ridge", "lasso", "elastic_net", "logistic")
        notes += ["The features are not standardised, so each coefficient has its feature's units."] * linear
    return " ".join(notes)
