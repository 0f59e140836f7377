"""A figure in plain SVG, drawn from the top down. It is one column wide, in a paper or on a phone."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Literal

from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.scales import Axis

WIDTH = 440
LEFT, RIGHT = 8, WIDTH - 8
# Blue, vermilion and sky are from Okabe and Ito's palette. No figure relies on hue alone.
INK, MUTED, GRID, GREY = "#1b2430", "#5a6472", "#e3e6ea", "#8a929c"
BLUE, ORANGE, SKY, WHITE = "#0072b2", "#d55e00", "#a5d2ee", "#fff"
Key = Literal["dot", "ring", "tick", "line", "thin", "dashed", "box"]
Legend = Sequence[tuple[Key, str, str]]
"""Each entry's shape, colour and words."""
Point = tuple[float, float]


def text_width(text: str, size: float = 11) -> float:
    """About how wide Helvetica sets a text."""
    narrow = sum(map(text.count, "fijlrt.,:;()[]/ "))
    wide = sum(letter in "mw%" or "A" <= letter <= "Z" or letter > "\u2e7f" for letter in text)
    return size * (0.56 * len(text) - 0.27 * narrow + 0.33 * wide)


def fitted(text: str, room: float, size: float = 11) -> str:
    """A text, shortened in the middle if need be, since long names tend to differ at their ends."""
    if len(text) * size <= room or text_width(text, size) <= room:
        return text
    keep = min(len(text) // 2, int(room / size * 2))
    while keep > 1 and text_width(short := f"{text[:keep]}\u2026{text[-keep:]}", size) > room:
        keep -= 1
    return short if keep > 1 else text[:1] + "\u2026"


class Canvas:
    """`y` is the top of what is still free."""

    def __init__(self, title: str, subtitle: str, evidence: str, source: str) -> None:
        self._title, self._evidence, self._source = title, evidence, source
        self._parts: list[str] = []
        self.text(LEFT, 17, fitted(title, (RIGHT - LEFT) / 1.07, 13), size=13, bold=True)
        self.text(LEFT, 33, fitted(subtitle, RIGHT - LEFT), colour=MUTED)
        self.y = 44.0

    def text(
        self,
        x: float,
        y: float,
        text: str | Quote,
        anchor: Literal["start", "middle", "end"] = "start",
        *,
        colour: str = INK,
        size: float = 11,
        bold: bool = False,
        slanted: bool = False,
    ) -> None:
        """Words whose baseline is at `y`."""
        place = f'transform="translate({x:.1f} {y:.1f}) rotate(-35)"' if slanted else f'x="{x:.1f}" y="{y:.1f}"'
        style = (
            (f' text-anchor="{anchor}"' if anchor != "start" else "")
            + (f' fill="{colour}"' if colour != INK else "")
            + (f' font-size="{size}"' if size != 11 else "")
            + (' font-weight="bold"' if bold else "")
        )
        words, mark = (text.text, f' data-cell="{text.cell}"') if isinstance(text, Quote) else (text, "")
        self._parts.append(f"<text {place}{style}{mark}>{escape(words)}</text>")

    def line(self, points: Iterable[Point], colour: str, width: float = 1, dashed: bool = False) -> None:
        """A line through points."""
        if path := " ".join([f"{x:.1f},{y:.1f}" for x, y in points]):
            stroke = f'stroke="{colour}" stroke-width="{width}"' + (' stroke-dasharray="4 3"' if dashed else "")
            self._parts.append(f'<path d="M{path}" fill="none" {stroke}/>')

    def boxes(self, boxes: Iterable[tuple[float, float, float, float]], colour: str) -> None:
        """Rectangles, each as left, top, width and height."""
        if path := "".join([f"M{x:.1f},{y:.1f}h{w:.1f}v{h:.1f}H{x:.1f}z" for x, y, w, h in boxes]):
            self._parts.append(f'<path d="{path}" fill="{colour}"/>')

    def dot(self, x: float, y: float, colour: str, filled: bool = True, radius: float = 3.2) -> None:
        """A point, solid or hollow."""
        paint = f'fill="{colour if filled else WHITE}" stroke="{colour}" stroke-width="1.3"'
        self._parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" {paint}/>')

    def legend(self, entries: Legend) -> None:
        """Keys in as many rows as they need."""
        x = float(LEFT)
        for key, colour, words in entries:
            lead = 21 if key in ("line", "thin", "dashed") else 12
            if x > LEFT and x + lead + text_width(words, 10) > RIGHT:
                x, self.y = LEFT, self.y + 14
            y = self.y + 4
            if key in ("dot", "ring"):
                self.dot(x + 4, y, colour, key == "dot")
            elif key == "box":
                self.boxes([(x, y - 4, 9, 8)], colour)
            elif key == "tick":
                self.line([(x + 4, y - 5), (x + 4, y + 5)], colour, 1.5)
            else:
                self.line([(x, y), (x + 17, y)], colour, 1 if key == "thin" else 1.8, key == "dashed")
            self.text(x + lead, y + 3.5, words, colour=MUTED, size=10)
            x += lead + text_width(words, 10) + 12
        self.y += 19 if entries else 0

    def x_axis(self, axis: Axis, left: float, right: float, bottom: float, labelled: bool = True) -> None:
        """Upright grid lines from `y` down to `bottom`, with their values below."""
        for value, words in axis.ticks:
            x = axis.at(value, left, right)
            self.line([(x, self.y), (x, bottom)], GRID)
            if labelled:
                half = text_width(words, 10) / 2
                self.text(min(max(x, half), WIDTH - half), bottom + 12, words, "middle", colour=MUTED, size=10)

    def y_axis(self, axis: Axis, left: float, bottom: float) -> None:
        """Level grid lines between `y` and `bottom`, with their values on the left."""
        for value, words in axis.ticks:
            y = axis.at(value, bottom, self.y)
            self.line([(left, y), (RIGHT, y)], GRID)
            self.text(left - 5, y + 3.5, words, "end", colour=MUTED, size=10)

    def caption(self, words: str) -> None:
        """A centred line, such as an axis's name."""
        self.text(WIDTH / 2, self.y + 8, fitted(words, RIGHT - LEFT, 10), "middle", colour=MUTED, size=10)
        self.y += 14

    def svg(self) -> str:
        """Finish the figure with its evidence label, which travels with it wherever it is pasted."""
        self.line([(LEFT, self.y + 4), (RIGHT, self.y + 4)], GRID)
        self.text(LEFT, self.y + 17, f"Evidence: {self._evidence}", size=10, bold=True)
        self.text(RIGHT, self.y + 17, fitted(self._source, 240, 9), "end", colour=MUTED, size=9)
        height = round(self.y + 24)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
            f'role="img"><title>{escape(self._title)}</title><rect width="{WIDTH}" height="{height}" fill="{WHITE}"/>'
            f'<g font-family="Helvetica, Arial, sans-serif" font-size="11" fill="{INK}" stroke-linejoin="round">'
            f"{''.join(self._parts)}</g></svg>"
        )
