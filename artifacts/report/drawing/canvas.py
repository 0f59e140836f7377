"""A figure in plain SVG, drawn from the top down. It is one column wide, in a paper or on a phone.

Coordinates are in pixels from the top left corner.
"""

from collections.abc import Iterable, Sequence
from datetime import date
from html import escape
from typing import Literal, NamedTuple

from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.drawing.palette import GRID, INK, MUTED, WASH, WHITE
from prereg.artifacts.report.drawing.scales import Axis
from prereg.artifacts.report.drawing.text_metrics import FONT_SIZE, fit_text, text_width

WIDTH = 440
LEFT = 8
RIGHT = WIDTH - LEFT
"""`LEFT` and `RIGHT` are the margins' inner edges."""
_BOLD_WIDENING = 1.07

Point = tuple[float, float]
"""x, then y."""


class Box(NamedTuple):
    """A rectangle."""

    left: float
    top: float
    width: float
    height: float


class Key(NamedTuple):
    """One entry of a legend."""

    symbol: Literal["dot", "ring", "tick", "box", "line", "thin", "dashed"]
    colour: str
    label: str


def left_edge_after(labels: Iterable[str], most_width: float = 165) -> float:
    """Return the x at which a plot can start, to the right of a column of labels at most `most_width` wide."""
    widest = max(map(text_width, labels), default=0)
    return LEFT + min(widest, most_width) + 10


def boundary_words(last_retrospective_day: date) -> str:
    """Say which sessions are of which kind."""
    return f"Sessions to {last_retrospective_day} are retrospective, and later ones prospective"


class Canvas:
    """Collects a figure's shapes. Each chart draws below `y`, the top of the free space, and then moves `y` down.

    Args:
        title: Set in bold at the top.
        subtitle: Set below the title.
        evidence: The evidence label, set in the footer so that it travels with the figure wherever that is pasted.
        source: What the figure was drawn from, also for the footer.
        last_retrospective_day: If the figure pools both kinds of session, where they part. The footer says so, and
            an axis of time is marked there.
    """

    def __init__(
        self, title: str, subtitle: str, evidence: str, source: str, last_retrospective_day: date | None = None
    ) -> None:
        self._last_retrospective_day = last_retrospective_day
        self._is_shaded = False
        self._title = title
        self._evidence = evidence
        self._source = source
        self._elements: list[str] = []
        self.text(LEFT, 17, fit_text(title, (RIGHT - LEFT) / _BOLD_WIDENING, 13), size=13, bold=True)
        self.text(LEFT, 33, fit_text(subtitle, RIGHT - LEFT), colour=MUTED)
        self.y = 44.0

    def text(
        self,
        x: float,
        y: float,
        words: str | Quote,
        anchor: Literal["start", "middle", "end"] = "start",
        *,
        colour: str = INK,
        size: float = FONT_SIZE,
        bold: bool = False,
        slanted: bool = False,
    ) -> None:
        """Write words with their `anchor` at `x` and their baseline at `y`. A quoted cell keeps its address."""
        attributes = f'x="{x:.1f}" y="{y:.1f}"'
        if slanted:
            attributes = f'transform="translate({x:.1f} {y:.1f}) rotate(-35)"'
        if anchor != "start":
            attributes += f' text-anchor="{anchor}"'
        if colour != INK:
            attributes += f' fill="{colour}"'
        if size != FONT_SIZE:
            attributes += f' font-size="{size}"'
        if bold:
            attributes += ' font-weight="bold"'
        if isinstance(words, Quote):
            if words.address is not None:
                attributes += f' data-cell="{words.address}"'
            words = words.text
        self._elements.append(f"<text {attributes}>{escape(words)}</text>")

    def row_label(self, y: float, label: str, plot_left: float, size: float = FONT_SIZE) -> None:
        """Write a label at the left margin, shortened to stay clear of a plot that starts at `plot_left`."""
        self.text(LEFT, y, fit_text(label, plot_left - LEFT - 9, size), size=size)

    def subheading(self, y: float, words: str) -> None:
        """Write the bold heading of one of several plots."""
        self.text(LEFT, y, fit_text(words, RIGHT - LEFT - 30), bold=True)

    def line(self, points: Iterable[Point], colour: str, width: float = 1, dashed: bool = False) -> None:
        """Draw a line through points, if there are any."""
        path = " ".join([f"{x:.1f},{y:.1f}" for x, y in points])
        if not path:
            return
        stroke = f'stroke="{colour}" stroke-width="{width}"'
        if dashed:
            stroke += ' stroke-dasharray="4 3"'
        self._elements.append(f'<path d="M{path}" fill="none" {stroke}/>')

    def boxes(self, boxes: Iterable[Box], colour: str) -> None:
        """Fill rectangles, if there are any. They make one element, which keeps a large figure's file small."""
        outlines = [f"M{left:.1f},{top:.1f}h{width:.1f}v{height:.1f}H{left:.1f}z" for left, top, width, height in boxes]
        if outlines:
            self._elements.append(f'<path d="{"".join(outlines)}" fill="{colour}"/>')

    def dot(self, x: float, y: float, colour: str, filled: bool = True, radius: float = 3.2) -> None:
        """Draw a point, solid or hollow."""
        fill = colour if filled else WHITE
        paint = f'fill="{fill}" stroke="{colour}" stroke-width="1.3"'
        self._elements.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" {paint}/>')

    def legend(self, keys: Sequence[Key]) -> None:
        """Draw a legend from left to right, on as many lines as it needs."""
        x: float = LEFT
        for key in keys:
            symbol_width = 21 if key.symbol in ("line", "thin", "dashed") else 12
            label_width = text_width(key.label, 10)
            if x > LEFT and x + symbol_width + label_width > RIGHT:
                x = LEFT
                self.y += 14
            middle = self.y + 4
            self._legend_symbol(key, x, middle)
            self.text(x + symbol_width, middle + 3.5, key.label, colour=MUTED, size=10)
            x += symbol_width + label_width + 12
        self.y += 19

    def _legend_symbol(self, key: Key, x: float, y: float) -> None:
        match key.symbol:
            case "dot" | "ring":
                self.dot(x + 4, y, key.colour, filled=key.symbol == "dot")
            case "box":
                self.boxes([Box(x, y - 4, 9, 8)], key.colour)
            case "tick":
                self.line([(x + 4, y - 5), (x + 4, y + 5)], key.colour, 1.5)
            case "thin":
                self.line([(x, y), (x + 17, y)], key.colour)
            case "line" | "dashed":
                self.line([(x, y), (x + 17, y)], key.colour, 1.8, dashed=key.symbol == "dashed")

    def x_axis(self, axis: Axis, left: float, right: float, bottom: float, labelled: bool = True) -> None:
        """Draw vertical grid lines from `y` down to `bottom`, with their values below."""
        self._mark_retrospective(axis, left, right, bottom)
        for tick in axis.ticks:
            x = axis.at(tick.value, left, right)
            self.line([(x, self.y), (x, bottom)], GRID)
            if labelled:
                half_width = text_width(tick.label, 10) / 2
                x_inside_figure = min(max(x, half_width), WIDTH - half_width)
                self.text(x_inside_figure, bottom + 12, tick.label, "middle", colour=MUTED, size=10)

    def _mark_retrospective(self, axis: Axis, left: float, right: float, bottom: float) -> None:
        """Shade the retrospective part of a plot over time."""
        if not axis.is_time or self._last_retrospective_day is None:
            return
        x = axis.at(self._last_retrospective_day.toordinal() + 0.5, left, right)
        if x > left:
            self.boxes([Box(left, self.y, x - left, bottom - self.y)], WASH)
            self.line([(x, self.y), (x, bottom)], MUTED, dashed=True)
            self._is_shaded = True

    def y_axis(self, axis: Axis, left: float, bottom: float) -> None:
        """Draw horizontal grid lines between `y` and `bottom`, with their values on the left."""
        for tick in axis.ticks:
            y = axis.at(tick.value, bottom, self.y)
            self.line([(left, y), (RIGHT, y)], GRID)
            self.text(left - 5, y + 3.5, tick.label, "end", colour=MUTED, size=10)

    def axis_title(self, words: str) -> None:
        """Write a centred line below a plot."""
        self.text(WIDTH / 2, self.y + 8, fit_text(words, RIGHT - LEFT, 10), "middle", colour=MUTED, size=10)
        self.y += 14

    def svg(self) -> str:
        """Draw the footer, and return the finished figure. Call it once."""
        if self._last_retrospective_day:
            shading = " (unshaded)" if self._is_shaded else ""
            self.axis_title(boundary_words(self._last_retrospective_day) + shading)
        self.line([(LEFT, self.y + 4), (RIGHT, self.y + 4)], GRID)
        self.text(LEFT, self.y + 17, f"Evidence: {self._evidence}", size=10, bold=True)
        self.text(RIGHT, self.y + 17, fit_text(self._source, 240, 9), "end", colour=MUTED, size=9)
        height = round(self.y + 24)
        size = f'width="{WIDTH}" height="{height}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {WIDTH} {height}" role="img">'
            f"<title>{escape(self._title)}</title>"
            f'<rect {size} fill="{WHITE}"/>'
            f'<g font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}" fill="{INK}" '
            f'stroke-linejoin="round">{"".join(self._elements)}</g>'
            "</svg>"
        )
