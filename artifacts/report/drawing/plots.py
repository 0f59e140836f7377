"""Draws line charts and bar charts, which have their vertical axis on the left."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prereg.artifacts.report.cells import Quote, Row
from prereg.artifacts.report.drawing.canvas import RIGHT, Box, Canvas, Point
from prereg.artifacts.report.drawing.palette import BLUE, MUTED
from prereg.artifacts.report.drawing.scales import Axis, day_number
from prereg.artifacts.report.drawing.text_metrics import fit_text, text_width

_PLOT_LEFT = 48


@dataclass(frozen=True)
class Curve:
    """One line of a line chart. Its points are in the axes' units."""

    points: Sequence[Point]
    colour: str = BLUE
    width: float = 1.7
    dashed: bool = False
    dots: bool = False
    """Whether each point is marked. A curve of one point always is."""
    joined: bool = True
    """If not, no line is drawn, and the dots are hollow."""


@dataclass(frozen=True)
class Bar:
    """One bar of a bar chart."""

    label: str
    value: float | None
    quote: Quote
    """The value as it is written."""


def time_series(rows: Iterable[Row], date_column: str, value_column: str) -> list[Point]:
    """Return a day number and a value for each row that has both."""
    points = []
    for row in rows:
        day = day_number(row[date_column])
        value = row.value(value_column)
        if day is not None and value is not None:
            points.append((day, value))
    return points


def draw_curves(
    canvas: Canvas, curves: Sequence[Curve], x_axis: Axis, y_axis: Axis, height: float, label_x: bool = True
) -> None:
    """Draw curves in a plot `height` pixels tall, the last on top. Leave x unlabelled if a plot below shares it."""
    top = canvas.y
    bottom = top + height
    canvas.x_axis(x_axis, _PLOT_LEFT, RIGHT, bottom, label_x)
    canvas.y_axis(y_axis, _PLOT_LEFT, bottom)
    for curve in curves:
        pixels = [(x_axis.at(x, _PLOT_LEFT, RIGHT), y_axis.at(y, bottom, top)) for x, y in curve.points]
        if curve.joined:
            canvas.line(pixels, curve.colour, curve.width, curve.dashed)
        if curve.dots or len(pixels) == 1:
            for x, y in pixels:
                canvas.dot(x, y, curve.colour, filled=curve.joined, radius=2.2)
    canvas.y = bottom + (18 if label_x else 10)


def draw_bars(canvas: Canvas, bars: Sequence[Bar], y_axis: Axis, height: float) -> None:
    """Draw one or more bars from zero in a plot `height` pixels tall, each with its value if there is room."""
    top = canvas.y
    bottom = top + height
    slot_width = (RIGHT - _PLOT_LEFT) / len(bars)
    canvas.y_axis(y_axis, _PLOT_LEFT, bottom)
    zero = y_axis.at(0, bottom, top)
    for i, bar in enumerate(bars):
        middle = _PLOT_LEFT + (i + 0.5) * slot_width
        end = y_axis.at(bar.value or 0, bottom, top)
        box = Box(middle - slot_width * 0.35, min(zero, end), slot_width * 0.7, abs(end - zero))
        canvas.boxes([box], BLUE)
        canvas.text(middle, bottom + 12, fit_text(bar.label, slot_width, 10), "middle", colour=MUTED, size=10)
        if text_width(bar.quote.text, 9) < slot_width + 2:
            canvas.text(middle, box.top - 3, bar.quote, "middle", size=9)
    canvas.line([(_PLOT_LEFT, zero), (RIGHT, zero)], MUTED)
    canvas.y = bottom + 18
