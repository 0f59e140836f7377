"""Draws heatmaps: labelled rows of shaded tiles, with the columns' names below."""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.drawing.canvas import RIGHT, Box, Canvas, left_edge_after
from prereg.artifacts.report.drawing.palette import MUTED, shade, text_colour_on
from prereg.artifacts.report.drawing.text_metrics import fit_text, text_width

_MOST_TALL_ROWS = 24
_SLANTED_HEIGHT = 0.58
"""The height of slanted text, as a share of its width."""


class Tile(NamedTuple):
    """One cell of a heatmap."""

    strength: float
    """From -1 (dark orange) to 1 (dark blue)."""
    quote: Quote | None = None
    """What is written on it."""


class TileRow(NamedTuple):
    """One row of a heatmap."""

    label: str
    tiles: Sequence[Tile | None]
    """None leaves a gap."""


class _Inscription(NamedTuple):
    """A tile's number, and where and in what colour it is written."""

    x: float
    y: float
    quote: Quote
    colour: str


def draw_heatmap(
    canvas: Canvas, column_names: Sequence[str], rows: Sequence[TileRow], least_left: float = 90, text_size: float = 10
) -> None:
    """Draw a heatmap, to the right of its labels and of `least_left`. A column whose name is blank is left unnamed."""
    left = max(left_edge_after((row.label for row in rows), most_width=190), least_left)
    width = (RIGHT - left) / max(len(column_names), 1)
    height = 17 if len(rows) <= _MOST_TALL_ROWS else 13
    boxes_by_colour: dict[str, list[Box]] = {}
    inscriptions = []
    for i, row in enumerate(rows):
        top = canvas.y + i * height
        middle = top + height / 2
        canvas.row_label(middle + 3.5, row.label, left)
        for j, tile in enumerate(row.tiles):
            if tile is None:
                continue
            colour = shade(tile.strength)
            boxes_by_colour.setdefault(colour, []).append(Box(left + j * width, top, width - 1, height - 1))
            if tile.quote is not None:
                centre = left + (j + 0.5) * width
                inscriptions.append(_Inscription(centre, middle + 3, tile.quote, text_colour_on(colour)))

    # The numbers come after the tiles, so that they lie on top.
    for colour, boxes in boxes_by_colour.items():
        canvas.boxes(boxes, colour)
    for x, y, quote, colour in inscriptions:
        canvas.text(x, y, quote, "middle", colour=colour, size=text_size)
    canvas.y += height * len(rows)
    _draw_column_names(canvas, column_names, left, width)


def _draw_column_names(canvas: Canvas, column_names: Sequence[str], left: float, column_width: float) -> None:
    """Write each name below its column. All are slanted if any is too wide to lie level."""
    names = [fit_text(name, 115, 10) for name in column_names]
    widest = max((text_width(name, 10) for name in names), default=0)
    slanted = widest > column_width - 4
    for j, name in enumerate(names):
        if not name:
            continue
        centre = left + (j + 0.5) * column_width
        if slanted:
            canvas.text(centre + 3, canvas.y + 11, name, "end", colour=MUTED, size=10, slanted=True)
        else:
            canvas.text(centre, canvas.y + 11, name, "middle", colour=MUTED, size=10)
    slanted_height = widest * _SLANTED_HEIGHT if slanted else 0
    canvas.y += 16 + slanted_height
