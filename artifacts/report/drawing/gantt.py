"""Draws Gantt charts: a labelled lane for each thing, with coloured stretches of time along it."""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import RIGHT, Box, Canvas, left_edge_after

_LANE_HEIGHT = 13
_NARROWEST_SPAN = 2


class Span(NamedTuple):
    """A stretch of time, in day numbers. It is not drawn if either end is undefined."""

    first_day: float | None
    last_day: float | None
    colour: str


class Lane(NamedTuple):
    """One line of the chart. A later colour covers an earlier one."""

    label: str
    spans: Sequence[Span]


def draw_gantt(canvas: Canvas, lanes: Sequence[Lane]) -> None:
    """Draw lanes over one calendar axis."""
    spans = [span for lane in lanes for span in lane.spans]
    axis = scales.calendar(day for span in spans for day in (span.first_day, span.last_day))
    left = left_edge_after(lane.label for lane in lanes)
    bottom = canvas.y + _LANE_HEIGHT * len(lanes)
    canvas.x_axis(axis, left, RIGHT, bottom)
    for i, lane in enumerate(lanes):
        _draw_lane(canvas, lane, axis, left, canvas.y + _LANE_HEIGHT * i)
    canvas.y = bottom + 18


def _draw_lane(canvas: Canvas, lane: Lane, axis: scales.Axis, left: float, top: float) -> None:
    canvas.row_label(top + 10, lane.label, left, size=10)
    boxes_by_colour: dict[str, list[Box]] = {}
    for span in lane.spans:
        if span.first_day is None or span.last_day is None:
            continue
        start = round(axis.at(span.first_day, left, RIGHT))
        end = round(axis.at(span.last_day, left, RIGHT))
        box = Box(start, top + 2, max(end - start, _NARROWEST_SPAN), 9)
        boxes_by_colour.setdefault(span.colour, []).append(box)
    for colour, boxes in boxes_by_colour.items():
        # Many short spans round to the same pixels, and are drawn once.
        canvas.boxes(dict.fromkeys(boxes), colour)
