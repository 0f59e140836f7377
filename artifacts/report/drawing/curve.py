"""Draws a specification curve: estimates in ascending order, above a matrix that shows the choices behind each.

Every specification has a column of its own while there is room. Beyond that, neighbours share one, and the matrix is
shaded by how many of them made each choice.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import LEFT, RIGHT, Box, Canvas, Key, left_edge_after
from prereg.artifacts.report.drawing.forest import Interval
from prereg.artifacts.report.drawing.palette import BLUE, GREY, GRID, INK, MUTED, ORANGE, SKY, shade
from prereg.artifacts.report.drawing.text_metrics import fit_text
from prereg.artifacts.report.number_formats import Unit

_PLOT_HEIGHT = 150
_ROW_HEIGHT = 11
_LABEL_SIZE = 10
_LEAST_LEFT = 52
_WIDEST_LABEL = 120
_MOST_OWN_COLUMNS = 240
_SHARED_COLUMNS = 80
_MOST_DOTS = 60
_MOST_ROWS_OF_A_PATH = 10
_WIDEST_MARK = 9


@dataclass(frozen=True)
class Estimated:
    """One specification."""

    value: float | None
    """None if it has no estimate."""
    interval: Interval
    choices: Mapping[str, str]
    """Its value of each path."""
    is_primary: bool


class _Column(NamedTuple):
    middle: float
    width: float
    members: Sequence[Estimated]
    """In ascending order. Either all have an estimate, or none has."""

    @property
    def has_estimates(self) -> bool:
        return self.members[0].value is not None

    def box(self, top: float, bottom: float) -> Box:
        """Return a mark between two heights. A wide column keeps a gap from its neighbours."""
        width = self.width if len(self.members) > 1 or self.width < 3 else min(0.7 * self.width, _WIDEST_MARK)
        return Box(self.middle - width / 2, top, width, bottom - top)


def draw_curve(
    canvas: Canvas, specifications: Sequence[Estimated], values: Mapping[str, Sequence[str]], unit: Unit, cash: float
) -> None:
    """Draw the curve and its matrix.

    `values` lists each path's values, in the order of the matrix's rows. `cash` is the level of an account that holds
    only cash. A worthless long-short strategy lies there, and not at zero.
    """
    row_of = {path: _row_labels(listed) for path, listed in values.items()}
    labels = [_brief(label) for of_path in row_of.values() for label in dict.fromkeys(of_path.values())]
    left = max(left_edge_after(labels, _WIDEST_LABEL), _LEAST_LEFT)
    columns = _columns(specifications, left)
    are_shared = len(columns) < len(specifications)

    interval = "Median 95% interval" if are_shared else "95% interval"
    keys = [Key("line", BLUE, "Estimate"), Key("box", SKY, interval), Key("dot", ORANGE, "Primary")]
    if not all(column.has_estimates for column in columns):
        keys.append(Key("box", GREY, "No estimate"))
    if cash:
        keys.append(Key("dashed", INK, "Cash"))
    canvas.legend(keys)
    _draw_estimates(canvas, columns, left, unit, cash)
    for path, row_labels in row_of.items():
        _draw_choices(canvas, columns, left, path, row_labels)
    canvas.y += 4
    canvas.axis_title(f"{len(specifications):,} specifications, from the lowest estimate to the highest")
    if are_shared:
        canvas.axis_title("Neighbours share a column. The darker a cell, the more of them made that choice")


def _row_labels(values: Sequence[str]) -> dict[str, str]:
    """Return the label of each value's row. Where values are many, a run of them shares a row."""
    return {
        value: run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}"
        for run in (values[part] for part in _parts(len(values), _MOST_ROWS_OF_A_PATH))
        for value in run
    }


def _brief(label: str) -> str:
    """Drop the punctuation of a JSON object, so that `{"kind": "weekly"}` reads `weekly`."""
    return re.sub(r'"kind": |["{}]', "", label) if label.startswith("{") else label


def _parts(length: int, most: int) -> list[slice]:
    """Cut a sequence into at most this many runs of nearly equal length."""
    count = min(length, most)
    return [slice(part * length // count, (part + 1) * length // count) for part in range(count)]


def _columns(specifications: Sequence[Estimated], left: float) -> list[_Column]:
    """Lay out those with no estimate first, and then the others in ascending order."""
    missing = [each for each in specifications if each.value is None]
    ranked = sorted((each for each in specifications if each.value is not None), key=lambda each: each.value or 0)
    total = len(specifications)
    wanted = total if total <= _MOST_OWN_COLUMNS else _SHARED_COLUMNS
    groups = [
        kind[part] for kind in (missing, ranked) for part in _parts(len(kind), max(wanted * len(kind) // total, 1))
    ]
    width = (RIGHT - left) / len(groups)
    return [_Column(left + (place + 0.5) * width, width, group) for place, group in enumerate(groups)]


def _median(values: Sequence[float | None]) -> float | None:
    known = sorted(value for value in values if value is not None)
    return known[len(known) // 2] if known else None


def _draw_estimates(canvas: Canvas, columns: Sequence[_Column], left: float, unit: Unit, cash: float) -> None:
    """A shared column shows its median interval, and the line runs through its lowest and its highest estimate."""
    intervals = [
        Interval(_median([each.interval.start for each in members]), _median([each.interval.end for each in members]))
        for _, _, members in columns
    ]
    extremes = [members[place].value for _, _, members in columns for place in (0, -1)]
    axis = scales.linear([0.0, cash, *extremes, *(end for interval in intervals for end in interval)], unit)
    top = canvas.y
    bottom = top + _PLOT_HEIGHT

    def height(value: float | None) -> float:
        return axis.at(value or 0.0, bottom, top)

    canvas.y_axis(axis, left, bottom)
    canvas.boxes([column.box(bottom - 6, bottom) for column in columns if not column.has_estimates], GREY)
    bounded = [(column, ends) for column, ends in zip(columns, intervals, strict=True) if None not in ends]
    canvas.boxes([column.box(height(ends.end), height(ends.start)) for column, ends in bounded], SKY)
    canvas.line([(left, height(0)), (RIGHT, height(0))], MUTED)
    if cash:
        canvas.line([(left, height(cash)), (RIGHT, height(cash))], INK, dashed=True)

    points = []
    for middle, width, members in (column for column in columns if column.has_estimates):
        if len(members) == 1:
            points.append((middle, height(members[0].value)))
        else:
            points.append((middle - width / 2, height(members[0].value)))
            points.append((middle + width / 2, height(members[-1].value)))
    canvas.line(points, BLUE, 1.8)
    if len(columns) <= _MOST_DOTS:
        for x, y in points:
            canvas.dot(x, y, BLUE, radius=2)
    for column in columns:
        for primary in (each for each in column.members if each.is_primary and each.value is not None):
            canvas.dot(column.middle, height(primary.value), ORANGE)
    canvas.y = bottom + 4


def _draw_choices(
    canvas: Canvas, columns: Sequence[_Column], left: float, path: str, row_labels: Mapping[str, str]
) -> None:
    """Draw one path's rows of the matrix."""
    canvas.subheading(canvas.y + 13, path)
    canvas.y += 17
    top_of = {}
    for label in dict.fromkeys(row_labels.values()):
        top_of[label] = canvas.y
        middle = canvas.y + _ROW_HEIGHT / 2
        text = fit_text(_brief(label), left - LEFT - 5, _LABEL_SIZE)
        canvas.text(left - 5, middle + 3.5, text, "end", colour=MUTED, size=_LABEL_SIZE)
        canvas.line([(left, middle), (RIGHT, middle)], GRID)
        canvas.y += _ROW_HEIGHT

    marks = defaultdict(list)
    primary_marks = []
    for column in columns:
        counts = Counter(row_labels[each.choices[path]] for each in column.members)
        for label, count in counts.items():
            box = column.box(top_of[label] + 1, top_of[label] + _ROW_HEIGHT - 1)
            # A square root keeps a choice that few made in sight.
            colour = shade(math.sqrt(count / len(column.members))) if column.has_estimates else GREY
            marks[colour].append(box)
            if len(column.members) == 1 and column.members[0].is_primary:
                primary_marks.append(box)
    for colour, boxes in marks.items():
        canvas.boxes(boxes, colour)
    canvas.boxes(primary_marks, ORANGE)
