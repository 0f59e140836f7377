"""Draws forest plots: a line for each estimate, with its label on the left and its value on the right."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import LEFT, RIGHT, Box, Canvas, Point, left_edge_after
from prereg.artifacts.report.drawing.palette import BLUE, GREY, MUTED, ORANGE
from prereg.artifacts.report.number_formats import Unit

_PLOT_RIGHT = RIGHT - 62
_LINE_HEIGHT = 17
_THIN_INTERVAL_HEIGHT = 3


class Interval(NamedTuple):
    """The two ends of a bar. Either may be undefined."""

    start: float | None
    end: float | None


_NO_INTERVAL = Interval(None, None)


@dataclass(frozen=True)
class Estimate:
    """One line of a forest plot."""

    label: str
    value: float | None
    """Drawn as a dot."""
    quote: Quote
    """The value as it is written."""
    interval: Interval = _NO_INTERVAL
    filled: bool = True
    """Whether the dot is solid."""
    thin_intervals: Sequence[Interval] = ()
    """Drawn beneath the main one."""
    ticks: Sequence[float | None] = ()
    """Other values, each drawn as a short orange stroke."""

    def drawn_values(self) -> list[float | None]:
        """Return every value that the axis must reach."""
        interval_ends = [end for interval in (self.interval, *self.thin_intervals) for end in interval]
        return [*interval_ends, *self.ticks, self.value]


def draw_forest(canvas: Canvas, estimates: Sequence[Estimate], unit: Unit, reference: float | None = 0.0) -> None:
    """Draw estimates on a scale of their own, with a vertical line at `reference` if there is one."""
    values = [value for estimate in estimates for value in estimate.drawn_values()]
    axis = scales.linear([reference, *values], unit)
    left = left_edge_after(estimate.label for estimate in estimates)
    most_thin_intervals = max((len(estimate.thin_intervals) for estimate in estimates), default=0)
    line_height = _LINE_HEIGHT + _THIN_INTERVAL_HEIGHT * most_thin_intervals
    top = canvas.y
    bottom = top + line_height * len(estimates)

    canvas.x_axis(axis, left, _PLOT_RIGHT, bottom)
    if reference is not None:
        x = axis.at(reference, left, _PLOT_RIGHT)
        canvas.line([(x, top), (x, bottom)], MUTED)
    for i, estimate in enumerate(estimates):
        _draw_estimate(canvas, estimate, axis, left, top + i * line_height + _LINE_HEIGHT / 2)
    canvas.y = bottom + 20


def draw_effects(canvas: Canvas, heading: str, effects: Sequence[Estimate], unit: Unit) -> None:
    """Draw a forest plot of effects under a heading. If all are exactly zero, say so instead."""
    canvas.subheading(canvas.y + 14, heading)
    canvas.y += 19
    values = [value for effect in effects for value in effect.drawn_values()]
    if values and all(value == 0 for value in values):
        canvas.text(LEFT, canvas.y + 10, "No effect on any strategy drawn", colour=MUTED)
        canvas.y += 20
    else:
        draw_forest(canvas, effects, unit)


def _draw_estimate(canvas: Canvas, estimate: Estimate, axis: scales.Axis, left: float, middle: float) -> None:
    """Draw one line of the plot, centred on the height `middle`."""

    def points(values: Iterable[float | None], y: float) -> list[Point]:
        return [(axis.at(value, left, _PLOT_RIGHT), y) for value in values if value is not None]

    canvas.row_label(middle + 4, estimate.label, left)
    canvas.text(RIGHT, middle + 4, estimate.quote, "end")
    for i, interval in enumerate(estimate.thin_intervals):
        canvas.line(points(interval, middle + 5.5 + _THIN_INTERVAL_HEIGHT * i), GREY)
    canvas.line(points(estimate.interval, middle), BLUE, 1.8)
    canvas.boxes([Box(x - 0.7, y - 5.5, 1.4, 11) for x, y in points(estimate.ticks, middle)], ORANGE)
    if estimate.value is not None:
        canvas.dot(axis.at(estimate.value, left, _PLOT_RIGHT), middle, BLUE, estimate.filled)
