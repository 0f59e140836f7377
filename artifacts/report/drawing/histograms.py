"""Draws histograms of a statistic's null distribution, each with the value that was observed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import LEFT, RIGHT, Box, Canvas
from prereg.artifacts.report.drawing.palette import BLUE, GREY, INK, MUTED, ORANGE, SKY
from prereg.artifacts.report.drawing.text_metrics import text_width
from prereg.artifacts.report.number_formats import Unit

_PLOT_HEIGHT = 48
_TALLEST_BAR = 44
_BAR_GAP = 0.6
_SUMMARY_SPACING = 140


class Bin(NamedTuple):
    """How many draws fell between two values."""

    lower: float
    upper: float
    draws: float


@dataclass(frozen=True)
class Histogram:
    """The draws of one statistic."""

    label: str
    bins: Sequence[Bin]
    mean: float | None
    """Of the draws."""
    observed: float | None
    summary: Mapping[str, Quote]
    """Up to three named numbers, written below the label."""


def draw_histograms(canvas: Canvas, histograms: Sequence[Histogram], unit: Unit, reference: float | None) -> None:
    """Draw histograms one above the other on a common scale, with a dashed line at `reference` if there is one."""
    values = [reference]
    for histogram in histograms:
        values += [edge for bin_ in histogram.bins for edge in (bin_.lower, bin_.upper)]
        values += [histogram.mean, histogram.observed]
    axis = scales.linear(values, unit, steps=6)
    for histogram in histograms:
        _draw_heading(canvas, histogram)
        _draw_plot(canvas, histogram, axis, reference)


def _draw_heading(canvas: Canvas, histogram: Histogram) -> None:
    canvas.subheading(canvas.y + 10, histogram.label)
    for i, (name, quote) in enumerate(histogram.summary.items()):
        x = LEFT + _SUMMARY_SPACING * i
        canvas.text(x, canvas.y + 24, name, colour=MUTED, size=10)
        canvas.text(x + text_width(name, 10) + 4, canvas.y + 24, quote, size=10)
    canvas.y += 30


def _draw_plot(canvas: Canvas, histogram: Histogram, axis: scales.Axis, reference: float | None) -> None:
    top = canvas.y
    bottom = top + _PLOT_HEIGHT
    canvas.x_axis(axis, LEFT, RIGHT, bottom)
    canvas.boxes(_bars(histogram.bins, axis, bottom), SKY)
    canvas.line([(LEFT, bottom), (RIGHT, bottom)], GREY)
    if reference is not None:
        x = axis.at(reference, LEFT, RIGHT)
        canvas.line([(x, top), (x, bottom)], INK, dashed=True)
    if histogram.observed is not None:
        x = axis.at(histogram.observed, LEFT, RIGHT)
        canvas.line([(x, top), (x, bottom)], ORANGE, width=2)
    if histogram.mean is not None:
        canvas.dot(axis.at(histogram.mean, LEFT, RIGHT), bottom - 4, BLUE)
    canvas.y = bottom + 20


def _bars(bins: Sequence[Bin], axis: scales.Axis, bottom: float) -> list[Box]:
    """Return a bar for each bin that is not empty, scaled to the fullest."""
    most_draws = max([1.0, *(bin_.draws for bin_ in bins)])
    bars = []
    for bin_ in bins:
        if not bin_.draws:
            continue
        left = axis.at(bin_.lower, LEFT, RIGHT)
        right = axis.at(bin_.upper, LEFT, RIGHT)
        height = _TALLEST_BAR * bin_.draws / most_draws
        bars.append(Box(left, bottom - height, max(right - left - _BAR_GAP, _BAR_GAP), height))
    return bars
