"""The section that opens a live study's report: each decision against its fill, and the accounts kept apart."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.blocks import Block, Figure, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import MOST_DRAWN_STRATEGIES, Panel, Report, list_table
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import RIGHT, Box, Canvas, Key, left_edge_after
from prereg.artifacts.report.drawing.palette import BLUE, GREY, INK, ORANGE
from prereg.artifacts.report.header.live import status_counts
from prereg.artifacts.report.listings import (
    STRATEGY_AND_SEED,
    Column,
    by_strategy_and_seed,
    number_column,
    text_column,
)
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.shared_columns import (
    DRAWDOWN,
    MEAN_RETURN,
    SHARPE_RATIO,
    TOTAL_RETURN,
)
from prereg.strategies.live.decisions import FAULTS

_LANE_HEIGHT = 30
_MARKS = {
    "on_time": Key("tick", BLUE, "on time"),
    "late": Key("dot", ORANGE, "late"),
    "missing": Key("ring", ORANGE, "missing"),
    "unstamped": Key("dot", GREY, "unstamped"),
    "unscheduled": Key("box", INK, "unscheduled"),
    "pending": Key("ring", GREY, "pending"),
}
"""How each status is drawn. Later ones cover earlier ones, so no fault hides behind a decision that was on time."""
_FIGURES = (number_column("Sessions", "sessions", ",.0f"), TOTAL_RETURN, MEAN_RETURN, SHARPE_RATIO, DRAWDOWN)


def _time_column(heading: str, column: str) -> Column:
    return Column(heading, lambda row: html("<time>{}</time>", row[column].replace("T", " ")[:16]))


_DECISION_COLUMNS = (
    STRATEGY_AND_SEED,
    text_column("Session", "session"),
    Column("Status", lambda row: row["status"].replace("_", " ")),
    _time_column("Logged (UTC)", "logged_time"),
    _time_column("Stamped (UTC)", "stamp_time"),
    _time_column("Fill (UTC)", "fill_time"),
    text_column("Ledger entry", "ledger_entry"),
)


def live_record(report: Report) -> Section:
    """Draw every decision, list those that were not on time, and set apart what must not be pooled."""
    lead = (
        "Each decision's weights were to be committed to the ledger, and stamped by a third party, before they were "
        "traded. Nothing is filled in afterwards. A live strategy trades a late decision at the next fill after its "
        "stamp, and keeps its holdings through a missing one. A frozen rule's results rest on the rule."
    )
    apart = [STRATEGY_AND_SEED, text_column("Sessions that were", "part"), *_FIGURES]
    both = [STRATEGY_AND_SEED, text_column("Weights", "account"), *_FIGURES]
    blocks = report.by_panel(
        _decisions,
        list_table("After the freeze, and before it", "prospective_results", apart),
        list_table("The rule on these prices, and as committed", "committed_accounts", both),
    )
    return Section("live", "Live record", lead, blocks)


def _decisions(panel: Panel) -> Iterator[Block]:
    decisions = panel.rows("commitments")
    if not decisions:
        return
    yield _figure(panel, decisions)
    faults = [row for row in decisions if row["status"] in FAULTS]
    yield from panel.listing("Decisions that were not on time", faults, _DECISION_COLUMNS)
    latest_first = sorted(decisions, key=lambda row: row["session"], reverse=True)
    yield from panel.listing("Every decision, the latest first", latest_first, _DECISION_COLUMNS, folded=True)


def _figure(panel: Panel, decisions: Sequence[Row]) -> Figure:
    """Draw a lane for each strategy and seed, with a mark at each decision's session."""
    lanes = by_strategy_and_seed(decisions)
    drawn = list(lanes)[:MOST_DRAWN_STRATEGIES]
    canvas = panel.canvas("Decisions", f"On {panel.name}: {status_counts(decisions)}")
    present = {row["status"] for row in decisions}
    canvas.legend([key for status, key in _MARKS.items() if status in present])
    axis = scales.calendar(scales.day_number(row["session"]) for row in decisions)
    left = left_edge_after(drawn) + 4
    bottom = canvas.y + _LANE_HEIGHT * len(drawn)
    canvas.x_axis(axis, left, RIGHT - 4, bottom)
    for number, name in enumerate(drawn):
        middle = canvas.y + _LANE_HEIGHT * (number + 0.5)
        canvas.row_label(middle + 3.5, name, left, size=10)
        for status, key in _MARKS.items():
            days = [scales.day_number(row["session"]) for row in lanes[name] if row["status"] == status]
            # Daily decisions fall on the same pixels, and are drawn once.
            places = dict.fromkeys(round(axis.at(day, left, RIGHT - 4)) for day in days if day is not None)
            _draw_marks(canvas, key, list(places), middle)
    canvas.y = bottom + 18
    caption = f"These are the first {len(drawn)} of {len(lanes)}." if len(drawn) < len(lanes) else ""
    return panel.figure("decisions", canvas, caption)


def _draw_marks(canvas: Canvas, key: Key, places: Sequence[int], y: float) -> None:
    if key.symbol == "tick":
        canvas.boxes([Box(x - 1, y - 7, 2, 14) for x in places], key.colour)
    elif key.symbol == "box":
        canvas.boxes([Box(x - 4, y - 4, 8, 8) for x in places], key.colour)
    else:
        for x in places:
            canvas.dot(x, y, key.colour, filled=key.symbol == "dot", radius=4)


SECTIONS = {1: live_record}
