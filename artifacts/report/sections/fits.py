"""The section on how models were fitted: the dates of each fold, and the weight that each feature got."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prereg.artifacts.report.abridging import evenly_spaced, note_if_cut, short_list
from prereg.artifacts.report.blocks import Block, Figure, Section
from prereg.artifacts.report.cells import Row, grouped
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.gantt import Lane, Span, draw_gantt
from prereg.artifacts.report.drawing.heatmap import Tile, TileRow, draw_heatmap
from prereg.artifacts.report.drawing.palette import GREY, ORANGE, SKY, shade
from prereg.artifacts.report.drawing.scales import day_number
from prereg.artifacts.report.number_formats import format_number
from prereg.artifacts.report.wording import count
from prereg.protocol.spec.learning import Estimator
from prereg.protocol.spec.strategies import LearnedStrategy

_MOST_MODELS = 8
_MOST_FOLDS = 16
_MOST_COLUMNS = 24
_MOST_NAMED_COLUMNS = 8
_MOST_FEATURES = 48
_LINEAR_MODELS = ("least_squares", "ridge", "lasso", "elastic_net", "logistic")


class _Fold(NamedTuple):
    """The dates of one fit. Each field is the text in the column of that name in the table `fits`."""

    fold: str
    asset: str
    """Blank if one model was fitted to all the assets."""
    train_start: str
    train_end: str
    label_end: str
    """When the last training label was known."""
    test_start: str
    test_end: str


def fits(report: Report) -> Section:
    """Draw the learned strategies' folds on a calendar, and their features' weights fold by fold."""
    lead = (
        "Which dates each fit trained on and which it predicted, and the weight that it gave each feature: a "
        "coefficient for a linear model, and the library's own importance for trees."
    )
    return Section("fits", "Folds and features", lead, report.by_panel(_fold_figures, _feature_figures))


def _fold_figures(panel: Panel) -> Iterator[Block]:
    """Draw one figure for each distinct set of folds, however many strategies share it."""
    strategies_by_folds: dict[tuple[_Fold, ...], list[str]] = {}
    for name in panel.strategies_in("fits"):
        strategies_by_folds.setdefault(_folds_of(panel, name), []).append(name)
    for folds in list(strategies_by_folds)[:_MOST_MODELS]:
        yield _fold_figure(panel, folds, strategies_by_folds[folds])
    yield from note_if_cut(len(strategies_by_folds), _MOST_MODELS, "sets of folds", "fits")


def _folds_of(panel: Panel, strategy: str) -> tuple[_Fold, ...]:
    """Return the folds of a strategy's first seed, on its first asset if it fits each one separately."""
    rows = panel.rows("fits", strategy=strategy)
    first = rows[0]
    of_first = [row for row in rows if row["seed"] == first["seed"] and row["asset"] == first["asset"]]
    return tuple(_Fold._make(row[column] for column in _Fold._fields) for row in of_first)


def _fold_figure(panel: Panel, folds: Sequence[_Fold], strategies: Sequence[str]) -> Figure:
    if len(folds) > _MOST_FOLDS:
        subtitle = f"{_MOST_FOLDS} of {len(folds):,} fits, evenly spaced"
    else:
        subtitle = count(len(folds), "fit")
    if folds[0].asset:
        subtitle += f", for {folds[0].asset}"
    canvas = panel.canvas(f"{short_list(strategies, 1)}: folds", subtitle)
    keys = [Key("box", SKY, "training dates"), Key("box", GREY, "their last labels"), Key("box", ORANGE, "predicted")]
    canvas.legend(keys)
    draw_gantt(canvas, [_lane(fold) for fold in evenly_spaced(folds, _MOST_FOLDS)])

    sentences = []
    if len(strategies) > 1:
        sentences.append(f"Shared by {short_list(strategies)}.")
    if any(panel.causality(name) == "not causal" for name in strategies):
        sentences.append("K-fold trains on both sides of a test fold. Its purge and embargo are not drawn.")
    return panel.figure(f"folds.{strategies[0]}", canvas, " ".join(sentences))


def _lane(fold: _Fold) -> Lane:
    train_start = day_number(fold.train_start)
    spans = [
        Span(train_start, day_number(fold.label_end), GREY),
        Span(train_start, day_number(fold.train_end), SKY),
        Span(day_number(fold.test_start), day_number(fold.test_end), ORANGE),
    ]
    return Lane(f"fit {fold.fold}", spans)


def _feature_figures(panel: Panel) -> Iterator[Block]:
    names = panel.strategies_in("feature_importance")
    for name in names[:_MOST_MODELS]:
        yield _feature_figure(panel, name)
    yield from note_if_cut(len(names), _MOST_MODELS, "models", "feature_importance")


def _feature_figure(panel: Panel, name: str) -> Figure:
    """Draw a heatmap of features by folds, the largest features first. Many folds are averaged into fewer columns."""
    rows_by_feature = grouped(panel.rows("feature_importance", strategy=name), "feature")
    fold_rows = next(iter(rows_by_feature.values()))
    folds_per_column = math.ceil(len(fold_rows) / _MOST_COLUMNS)
    weights = {feature: _mean_importances(rows, folds_per_column) for feature, rows in rows_by_feature.items()}
    every_weight = [weight for by_column in weights.values() for weight in by_column]
    largest = max(map(abs, every_weight)) or 1.0

    column = "a fold" if folds_per_column == 1 else f"the mean of {folds_per_column} folds"
    canvas = panel.canvas(f"{name}: features by fold", f"Each column is {column}, averaged over seeds and assets")
    strengths = (-1, 0, 1) if min(every_weight) < 0 else (0, 1)
    canvas.legend([Key("box", shade(strength), format_number(strength * largest, ".3g")) for strength in strengths])

    largest_first = sorted(weights, key=lambda feature: -math.fsum(map(abs, weights[feature])))
    tile_rows = [
        TileRow(feature, [Tile(weight / largest) for weight in weights[feature]])
        for feature in largest_first[:_MOST_FEATURES]
    ]
    draw_heatmap(canvas, _column_names(fold_rows[::folds_per_column]), tile_rows)
    return panel.figure(f"features.{name}", canvas, _feature_caption(panel, name, len(weights)))


def _mean_importances(rows: Sequence[Row], folds_per_column: int) -> list[float]:
    """Average one feature's importance over each run of so many folds. The last run may be shorter."""
    importances = [row.value("importance") or 0 for row in rows]
    runs = [importances[start : start + folds_per_column] for start in range(0, len(rows), folds_per_column)]
    return [math.fsum(run) / len(run) for run in runs]


def _column_names(first_folds: Sequence[Row]) -> list[str]:
    """Name columns by the month in which their first fold's predictions start. If they are many, name only some."""
    stride = len(first_folds) // _MOST_NAMED_COLUMNS + 1
    months = [row["test_start"][: len("YYYY-MM")] for row in first_folds]
    return [month if i % stride == 0 else "" for i, month in enumerate(months)]


def _feature_caption(panel: Panel, name: str, feature_count: int) -> str:
    sentences = []
    if feature_count > _MOST_FEATURES:
        sentences.append(f"The {_MOST_FEATURES} largest of {feature_count} features.")
    strategy = panel.protocol.strategies[name]
    model = strategy.model if isinstance(strategy, LearnedStrategy) else None
    if isinstance(model, Estimator) and model.kind in _LINEAR_MODELS and not model.standardize:
        sentences.append("The features are not standardised, so each coefficient has its feature's units.")
    return " ".join(sentences)


SECTIONS = {130: fits}
