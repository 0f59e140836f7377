"""The section on predictions: scores and probabilities against what happened, before any portfolio is formed.

The information coefficient (IC) is the rank correlation of scores and labels on one date. A call is one prediction of
a direction.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prereg.artifacts.report.abridging import note_if_cut
from prereg.artifacts.report.blocks import Block, Figure, Note, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report, list_table
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import Key, Point
from prereg.artifacts.report.drawing.palette import BLUE, GREY, MUTED, SKY
from prereg.artifacts.report.drawing.plots import Bar, Curve, draw_bars, draw_curves, time_series
from prereg.artifacts.report.listings import STRATEGY, STRATEGY_AND_SEED, number_column, text_column
from prereg.artifacts.report.number_formats import P_VALUE, three_digit_format

_MOST_MODELS = 8
_SMOOTHING_MONTHS = 12
_FEW_CALLS = 30
IC_COLUMNS = (
    number_column("Dates", "dates", ",.0f"),
    number_column("Mean IC", "mean_ic", "+.4f"),
    number_column("Naive t", "naive_t", ".2f"),
    number_column("Newey-West t", "newey_west_t", ".2f"),
    number_column("Corrected t", "overlap_corrected_t", ".2f"),
    number_column("Lags", "newey_west_lags", ".0f"),
    number_column("Two-sided p", "two_sided_p", P_VALUE),
)
CALL_COLUMNS = (
    number_column("Calls", "observations", ",.0f"),
    number_column("Share up", "share_up", ".2%"),
    number_column("Accuracy", "accuracy", ".2%"),
    number_column("Balanced", "balanced_accuracy", ".2%"),
    number_column("Brier", "brier", ".4f"),
    number_column("Log loss", "log_loss", ".4f"),
)
_CLASSIFICATION_COLUMNS = (
    STRATEGY_AND_SEED,
    *CALL_COLUMNS,
    number_column("AUC", "auc", ".3f"),
    number_column("Calibration error", "calibration_error", ".4f"),
    number_column("Clustered p", "date_clustered_p", P_VALUE),
    number_column("Pooled p", "pooled_binomial_p", P_VALUE),
)
_COMPARISON_COLUMNS = (
    STRATEGY,
    text_column("Less", "other"),
    text_column("Metric", "metric"),
    number_column("Dates", "dates", ",.0f"),
    number_column("Difference", "difference", "+.4f"),
    number_column("Newey-West t", "newey_west_t", ".2f"),
    number_column("Corrected t", "overlap_corrected_t", ".2f"),
    number_column("Two-sided p", "two_sided_p", P_VALUE),
    number_column("Holm p", "holm_p", P_VALUE),
)


def predictions(report: Report) -> Section:
    """Show how well scores ranked returns, how well probabilities were calibrated, and how the models compare."""
    lead = (
        "The scores, judged before any portfolio is made of them. These p-values decide nothing: only a registered "
        "hypothesis gets a verdict."
    )
    blocks = report.by_panel(
        list_table("Information coefficients", "information_coefficients", [STRATEGY_AND_SEED, *IC_COLUMNS]),
        _ranking_figures,
        list_table("Probabilities", "classification_metrics", _CLASSIFICATION_COLUMNS),
        _reliability_figures,
        list_table("Paired comparisons, on common dates", "model_comparisons", _COMPARISON_COLUMNS, fold_above=12),
    )
    return Section("predictions", "Predictions", lead, blocks)


def _ranking_figures(panel: Panel) -> Iterator[Block]:
    """Draw each scored strategy's IC over time and its return by quantile, on scales that the panel shares."""
    names = panel.strategies_in("ic_by_month")
    if not names:
        return
    yield Note(
        "The IC is the rank correlation of scores and labels on a date. The naive t ignores that labels "
        "overlap, and Newey-West's counts the overlap in part. The corrected t counts it in full, and gives the p."
    )
    monthly_ics = {
        name: time_series(panel.rows("ic_by_month", strategy=name), "month", "mean_ic") for name in names[:_MOST_MODELS]
    }
    every_point = [point for points in monthly_ics.values() for point in points]
    day_axis = scales.calendar(day for day, _ in every_point)
    ic_axis = scales.linear([0, *(ic for _, ic in every_point)])
    for name, points in monthly_ics.items():
        yield _ic_figure(panel, name, points, day_axis, ic_axis)
        if panel.rows("quantile_returns", strategy=name):
            yield _quantile_figure(panel, name)
    yield from note_if_cut(len(names), _MOST_MODELS, "scored strategies", "ic_by_month")


def _ic_figure(
    panel: Panel, name: str, monthly_ic: Sequence[Point], day_axis: scales.Axis, ic_axis: scales.Axis
) -> Figure:
    canvas = panel.canvas(f"{name}: IC over time", "Mean rank correlation of scores and labels")
    zero_line = Curve([(day_axis.low, 0), (day_axis.high, 0)], MUTED, width=1)
    if len(monthly_ic) < 2 * _SMOOTHING_MONTHS:
        canvas.legend([Key("line", BLUE, "each month")])
        curves = [zero_line, Curve(monthly_ic, dots=True)]
    else:
        canvas.legend([Key("thin", GREY, "each month"), Key("line", BLUE, f"mean of {_SMOOTHING_MONTHS} months")])
        curves = [zero_line, Curve(monthly_ic, GREY, width=0.8), Curve(_trailing_means(monthly_ic))]
    draw_curves(canvas, curves, day_axis, ic_axis, height=140)
    return panel.figure(f"ic.{name}", canvas)


def _trailing_means(monthly_ic: Sequence[Point]) -> list[Point]:
    """Return the mean of each full window of months, dated by its last."""
    means = []
    for end in range(_SMOOTHING_MONTHS, len(monthly_ic) + 1):
        window = monthly_ic[end - _SMOOTHING_MONTHS : end]
        last_day, _ = window[-1]
        means.append((last_day, math.fsum(ic for _, ic in window) / _SMOOTHING_MONTHS))
    return means


def _quantile_figure(panel: Panel, name: str) -> Figure:
    panel_returns = [row.value("mean_label") for row in panel.rows("quantile_returns")]
    # The axis reaches past the longest bar, to leave room for its number.
    axis = scales.linear([0, *(1.15 * value for value in panel_returns if value)], "%")
    number_format = three_digit_format(panel_returns, "%")
    bars = [
        Bar(row["quantile"], row.value("mean_label"), row.quote("mean_label", number_format))
        for row in panel.rows("quantile_returns", strategy=name)
    ]
    canvas = panel.canvas(f"{name}: return by quantile", "Mean label, before costs")
    draw_bars(canvas, bars, axis, height=145)
    canvas.axis_title("quantile of the score, lowest first")
    return panel.figure(f"quantiles.{name}", canvas)


class _ProbabilityBin(NamedTuple):
    """The calls whose stated probabilities fell in one range."""

    probability: float
    """The mean of those probabilities."""
    share_up: float
    calls: float


def _reliability_figures(panel: Panel) -> Iterator[Block]:
    names = panel.strategies_in("reliability")
    if not names:
        return
    yield Note(
        "Both p-values ask whether accuracy is above one half. The pooled binomial takes calls on one date to be "
        "independent, which overstates the evidence, and is shown only for comparison. Calling every day up also "
        "beats one half in a rising market, so compare the accuracy with the share up."
    )
    for name in names[:_MOST_MODELS]:
        yield _reliability_figure(panel, name)
    yield from note_if_cut(len(names), _MOST_MODELS, "reliability curves", "reliability")


def _reliability_figure(panel: Panel, name: str) -> Figure:
    """Draw how often the label was 1 against the stated probability, above the number of calls in each bin."""
    bins = [_probability_bin(row) for row in panel.rows("reliability", strategy=name)]
    canvas = panel.canvas(f"{name}: reliability", "How often the label was 1 (above), and the calls in each bin")
    keys = [
        Key("line", BLUE, "observed"),
        Key("ring", BLUE, f"under {_FEW_CALLS} calls"),
        Key("dashed", GREY, "perfect calibration"),
    ]
    canvas.legend(keys)

    probability_axis = scales.linear([0, 1], "%", steps=5)
    full = [(bin_.probability, bin_.share_up) for bin_ in bins if bin_.calls >= _FEW_CALLS]
    sparse = [(bin_.probability, bin_.share_up) for bin_ in bins if bin_.calls < _FEW_CALLS]
    diagonal = Curve([(0, 0), (1, 1)], GREY, width=1, dashed=True)
    curves = [diagonal, Curve(full, dots=True), Curve(sparse, dots=True, joined=False)]
    draw_curves(canvas, curves, probability_axis, probability_axis, height=150, label_x=False)

    calls_axis = scales.linear([0, *(bin_.calls for bin_ in bins)], steps=2)
    stems = [Curve([(bin_.probability, 0), (bin_.probability, bin_.calls)], SKY, width=6) for bin_ in bins]
    draw_curves(canvas, stems, probability_axis, calls_axis, height=40)
    canvas.axis_title("stated probability")
    return panel.figure(f"reliability.{name}", canvas)


def _probability_bin(row: Row) -> _ProbabilityBin:
    return _ProbabilityBin(
        probability=row.value("mean_probability") or 0,
        share_up=row.value("share_up") or 0,
        calls=row.value("observations") or 0,
    )


SECTIONS = {50: predictions}
