"""The kinds of chart. Each draws on a canvas below what is already there."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prereg.artifacts.report.canvas import (
    BLUE,
    GREY,
    INK,
    LEFT,
    MUTED,
    ORANGE,
    RIGHT,
    SKY,
    WHITE,
    Canvas,
    Point,
    fitted,
    text_width,
)
from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.scales import Axis, Unit, calendar, linear

Interval = tuple[float | None, float | None]
Box = tuple[float, float, float, float]
# From the most negative to the most positive. Lightness carries the size, so it survives grey print.
SHADES = ("#b84f00", "#e58a45", "#f3bd94", "#fbe6d6", "#f3f4f6", "#dcecf7", "#a5d2ee", "#5aa6d6", "#00649d")
_PLOT_LEFT = 48


def label_room(labels: Iterable[str], most: float = 165) -> float:
    """Where the plot starts, to the right of these labels."""
    return LEFT + min(max(map(text_width, labels), default=0), most) + 10


class Estimate(NamedTuple):
    """One line of a forest plot."""

    label: str
    value: float | None
    quote: Quote
    interval: Interval = (None, None)
    filled: bool = True
    others: Sequence[Interval] = ()
    """Thin intervals, beneath the main one."""
    ticks: Sequence[float | None] = ()


def forest(
    canvas: Canvas, lines: Sequence[Estimate], unit: Unit, heading: str = "", reference: float | None = 0.0
) -> None:
    """Estimates with their intervals, on a scale of their own."""
    if heading:
        canvas.text(LEFT, canvas.y + 14, fitted(heading, RIGHT - LEFT - 30), bold=True)
        canvas.y += 19
    ends = [end for e in lines for pair in (e.interval, *e.others, e.ticks, [e.value]) for end in pair]
    if heading and all(end == 0 for end in ends):
        canvas.text(LEFT, canvas.y + 10, "No effect on any strategy drawn", colour=MUTED)
        canvas.y += 20
        return
    axis, left, right = linear([reference, *ends], unit), label_room(e.label for e in lines), RIGHT - 62
    pitch = 17 + 3 * max((len(e.others) for e in lines), default=0)
    bottom = canvas.y + pitch * len(lines)
    canvas.x_axis(axis, left, right, bottom)

    def at(values: Iterable[float | None], y: float) -> list[Point]:
        return [(axis.at(value, left, right), y) for value in values if value is not None]

    canvas.line(at([reference], canvas.y) + at([reference], bottom), MUTED)
    for n, estimate in enumerate(lines):
        y = canvas.y + n * pitch + 8.5
        canvas.text(LEFT, y + 4, fitted(estimate.label, left - LEFT - 9))
        canvas.text(RIGHT, y + 4, estimate.quote, "end")
        for depth, other in enumerate(estimate.others):
            canvas.line(at(other, y + 5.5 + 3 * depth), GREY)
        canvas.line(at(estimate.interval, y), BLUE, 1.8)
        canvas.boxes([(x - 0.7, y - 5.5, 1.4, 11) for x, _ in at(estimate.ticks, y)], ORANGE)
        for x, _ in at([estimate.value], y):
            canvas.dot(x, y, BLUE, estimate.filled)
    canvas.y = bottom + 20


class Curve(NamedTuple):
    """One line of a line chart."""

    points: Sequence[Point]
    colour: str = BLUE
    width: float = 1.7
    """With 0 the points stand alone, and are hollow."""
    dashed: bool = False
    dotted: bool = False


def lines(canvas: Canvas, curves: Sequence[Curve], x: Axis, y: Axis, height: float, labelled: bool = True) -> None:
    """Curves over shared axes, the last on top."""
    top, bottom = canvas.y, canvas.y + height
    canvas.x_axis(x, _PLOT_LEFT, RIGHT, bottom, labelled)
    canvas.y_axis(y, _PLOT_LEFT, bottom)
    for curve in curves:
        points = [(x.at(across, _PLOT_LEFT, RIGHT), y.at(up, bottom, top)) for across, up in curve.points]
        canvas.line(points if curve.width else (), curve.colour, curve.width, curve.dashed)
        for point in points if curve.dotted or len(points) == 1 else ():
            canvas.dot(*point, curve.colour, filled=curve.width > 0, radius=2.2)
    canvas.y = bottom + (18 if labelled else 10)


def bars(canvas: Canvas, values: Sequence[tuple[str, float | None, Quote]], y: Axis, height: float) -> None:
    """A bar from zero for each label, with its value where there is room."""
    top, bottom, pitch = canvas.y, canvas.y + height, (RIGHT - _PLOT_LEFT) / len(values)
    canvas.y_axis(y, _PLOT_LEFT, bottom)
    zero = y.at(0, bottom, top)
    for n, (label, value, quote) in enumerate(values):
        middle, end = _PLOT_LEFT + (n + 0.5) * pitch, y.at(value or 0, bottom, top)
        canvas.boxes([(middle - pitch * 0.35, min(zero, end), pitch * 0.7, abs(end - zero))], BLUE)
        canvas.text(middle, bottom + 12, fitted(label, pitch, 10), "middle", colour=MUTED, size=10)
        if text_width(quote.text, 9) < pitch + 2:
            canvas.text(middle, min(zero, end) - 3, quote, "middle", size=9)
    canvas.line([(_PLOT_LEFT, zero), (RIGHT, zero)], MUTED)
    canvas.y = bottom + 18


class Tile(NamedTuple):
    """One cell of a matrix."""

    shade: float
    """From -1 to 1."""
    quote: Quote | None = None


def matrix(canvas: Canvas, columns: Sequence[str], rows: Sequence[tuple[str, Sequence[Tile]]]) -> None:
    """Shaded cells, with the columns' names below. A column with a blank name is left unnamed."""
    left, pitch = label_room([label for label, _ in rows], 190), 17 if len(rows) <= 24 else 13
    left = max(left, 90)
    width = (RIGHT - left) / max(len(columns), 1)
    by_shade: dict[int, list[Box]] = {}
    words = []
    for n, (label, tiles) in enumerate(rows):
        y = canvas.y + n * pitch
        canvas.text(LEFT, y + pitch / 2 + 3.5, fitted(label, left - LEFT - 9))
        for column, tile in enumerate(tiles):
            shade = 4 + round(4 * min(max(tile.shade, -1), 1))
            by_shade.setdefault(shade, []).append((left + column * width, y, width - 1, pitch - 1))
            if tile.quote:
                words.append((left + (column + 0.5) * width, y + pitch / 2 + 3, tile.quote, shade in (0, 8)))
    for shade, boxes in by_shade.items():
        canvas.boxes(boxes, SHADES[shade])
    for x, y, quote, dark in words:
        canvas.text(x, y, quote, "middle", colour=WHITE if dark else INK, size=10)
    canvas.y += pitch * len(rows)
    names = [fitted(name, 115, 10) for name in columns]
    longest = max((text_width(name, 10) for name in names), default=0)
    slanted = longest > width - 4
    for column, name in enumerate(names):
        if name:
            x, y = left + (column + 0.5) * width + 3 * slanted, canvas.y + 11
            canvas.text(x, y, name, "end" if slanted else "middle", colour=MUTED, size=10, slanted=slanted)
    canvas.y += 16 + slanted * longest * 0.58


Span = tuple[float | None, float | None, str]
"""A first day, a last day and a colour."""


def timeline(canvas: Canvas, rows: Sequence[tuple[str, Sequence[Span]]]) -> None:
    """Stretches of time on a line for each label. Later spans cover earlier ones."""
    axis = calendar(day for _, spans in rows for span in spans for day in span[:2])
    left, bottom = label_room(label for label, _ in rows), canvas.y + 13 * len(rows)
    canvas.x_axis(axis, left, RIGHT, bottom)
    for n, (label, spans) in enumerate(rows):
        y = canvas.y + 13 * n
        canvas.text(LEFT, y + 10, fitted(label, left - LEFT - 9, 10), size=10)
        by_colour: dict[str, dict[Box, None]] = {}
        for first, last, colour in spans:
            if first is not None and last is not None:
                start, end = round(axis.at(first, left, RIGHT)), round(axis.at(last, left, RIGHT))
                by_colour.setdefault(colour, {})[start, y + 2, max(end - start, 2), 9] = None
        for colour, boxes in by_colour.items():
            canvas.boxes(boxes, colour)
    canvas.y = bottom + 18


class Histogram(NamedTuple):
    """Draws of a statistic, beside the value that was observed."""

    label: str
    bins: Sequence[tuple[float, float, float]]
    """Each bin's lower edge, upper edge and count."""
    mean: float | None
    observed: float | None
    figures: Sequence[tuple[str, Quote]]


def histograms(canvas: Canvas, rows: Sequence[Histogram], unit: Unit, reference: float | None) -> None:
    """One above the other on a common scale, so that a shift between them shows."""
    edges = [edge for row in rows for lower, upper, _ in row.bins for edge in (lower, upper)]
    axis = linear([reference, *edges, *(value for row in rows for value in (row.mean, row.observed))], unit, 6)
    for row in rows:
        canvas.text(LEFT, canvas.y + 10, fitted(row.label, RIGHT - LEFT - 30), bold=True)
        for n, (name, quote) in enumerate(row.figures):
            canvas.text(LEFT + 140 * n, canvas.y + 24, name, colour=MUTED, size=10)
            canvas.text(LEFT + 140 * n + text_width(name, 10) + 4, canvas.y + 24, quote, size=10)
        canvas.y += 30
        bottom, tallest = canvas.y + 48, max([1.0, *(count for _, _, count in row.bins)])
        canvas.x_axis(axis, LEFT, RIGHT, bottom)
        sides = [(axis.at(a, LEFT, RIGHT), axis.at(b, LEFT, RIGHT), 44 * n / tallest) for a, b, n in row.bins if n]
        canvas.boxes([(a, bottom - height, max(b - a - 0.6, 0.6), height) for a, b, height in sides], SKY)
        canvas.line([(LEFT, bottom), (RIGHT, bottom)], GREY)
        for value, colour, width in ((reference, INK, 1), (row.observed, ORANGE, 2)):
            if value is not None:
                x = axis.at(value, LEFT, RIGHT)
                canvas.line([(x, canvas.y), (x, bottom)], colour, width, dashed=colour == INK)
        if row.mean is not None:
            canvas.dot(axis.at(row.mean, LEFT, RIGHT), bottom - 4, BLUE)
        canvas.y = bottom + 20
