"""The section on sequential hypotheses, which draws each one's evidence against its threshold, and their caution."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.blocks import Block, Fact, Figure, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import Key, Point
from prereg.artifacts.report.drawing.palette import BLUE, GREY, INK, ORANGE
from prereg.artifacts.report.drawing.plots import Curve, draw_curves, time_series
from prereg.artifacts.report.listings import number_column, text_column
from prereg.artifacts.report.markup import breakable, html
from prereg.artifacts.report.number_formats import P_VALUE
from prereg.artifacts.report.wording import count
from prereg.protocol.design import series_behind

_ABOVE = "e_value_above"
_BELOW = "e_value_below"
_LOWEST_DRAWN = 0.01
"""Smaller e-values are drawn at this height, so that they do not flatten the rest."""
_MOST_FIGURES = 20
_MOST_NAMED_BREACHES = 3
_COLUMNS = (
    text_column("Hypothesis", "hypothesis"),
    number_column("Whole blocks", "blocks", ",.0f"),
    number_column("Frozen volatility", "block_volatility_bps", ",.0f"),
    number_column("Observed volatility", "observed_volatility_bps", ",.0f"),
    number_column("Frozen worst loss", "worst_block_loss_bps", ",.0f"),
    number_column("Largest loss", "largest_loss_bps", ",.0f"),
    number_column("Largest gain", "largest_gain_bps", ",.0f"),
)


def sequential(report: Report) -> Section:
    """Draw each sequential hypothesis's e-values, and set its frozen values beside what happened."""
    lead = (
        "A sequential test starts with 1, and bets on each block of about a month. Its e-value is what the bets have "
        "made of that. With nothing to find, it seldom reaches the threshold, however often anyone looks. Reaching it "
        "once gives a verdict, unless a block breaches the frozen worst loss on that side."
    )
    return Section("sequential", "Sequential evidence", lead, report.by_panel(_figures_and_table))


def breaches(report: Report) -> Iterator[Fact]:
    """Name the hypotheses that had a block beyond their frozen worst loss."""
    rows = [row for row in report.tables.rows("sequential_tests") if row.is_filled("breach")]
    for row in rows[:_MOST_NAMED_BREACHES]:
        yield Fact("Breach", html("For {}, {}.", breakable(row["hypothesis"]), row["breach"]))
    if len(rows) > _MOST_NAMED_BREACHES:
        yield Fact("Breach", f"tables/sequential_tests.csv has {len(rows) - _MOST_NAMED_BREACHES:,} more.")


def _figures_and_table(panel: Panel) -> Iterator[Block]:
    tests = panel.rows("sequential_tests")
    for test in tests[:_MOST_FIGURES]:
        blocks = panel.rows("sequential_evidence", hypothesis=test["hypothesis"])
        if blocks:
            yield _figure(panel, test, blocks)
    yield from panel.listing("Frozen and observed, in basis points a block", tests, _COLUMNS)


def _figure(panel: Panel, test: Row, blocks: Sequence[Row]) -> Figure:
    favoured, other = (_BELOW, _ABOVE) if test["side"] == "less" else (_ABOVE, _BELOW)
    names = ("above zero", "below zero") if test["side"] == "two_sided" else ("for the claim", "against it")
    thick = _path(blocks, favoured)
    thin = _path(blocks, other)
    threshold = test.value("threshold") or 1
    days = [day for day, _ in thick] or [1.0]
    heights = [0.5, 1.5 * threshold, *(e_value for _, e_value in thick + thin)]
    curves = [
        Curve([(min(days), threshold), (max(days), threshold)], INK, width=1.2, dashed=True),
        Curve(thin, ORANGE, width=1),
        Curve(thick, BLUE, width=2),
    ]
    keys = [Key("line", BLUE, names[0]), Key("thin", ORANGE, names[1]), Key("dashed", INK, f"threshold, {threshold:g}")]
    boundary = _first_prospective_block(blocks)
    if boundary is not None and boundary is not blocks[0]:
        day = scales.day_number(boundary["first_session"]) or 1
        curves.insert(0, Curve([(day, min(heights)), (day, max(heights))], GREY, width=1.5))
        keys.append(Key("tick", GREY, "first wholly prospective block"))

    hypothesis = panel.protocol.hypotheses.get(test["hypothesis"])
    subtitle = f"E-values on a logarithmic scale; {_kind_of_blocks(panel, blocks)}"
    canvas = panel.canvas(
        test["hypothesis"], subtitle, series_behind(panel.protocol, hypothesis) if hypothesis else None
    )
    canvas.legend(keys)
    draw_curves(canvas, curves, scales.calendar(days), scales.logarithmic(heights), height=150)
    return panel.figure(f"sequential.{test['hypothesis']}", canvas, _caption(test, blocks))


def _path(blocks: Sequence[Row], column: str) -> list[Point]:
    """Return the e-value by day, from 1 on the first session."""
    start = scales.day_number(blocks[0]["first_session"])
    points = [(day, max(e_value, _LOWEST_DRAWN)) for day, e_value in time_series(blocks, "last_session", column)]
    return points if start is None else [(start, 1.0), *points]


def _first_prospective_block(blocks: Sequence[Row]) -> Row | None:
    """Return the first block that has no retrospective session."""
    for block in blocks:
        if block.value("retrospective_sessions") == 0:
            return block
    return None


def _kind_of_blocks(panel: Panel, blocks: Sequence[Row]) -> str:
    if not panel.run.has_market_prices:
        return "the prices are simulated"
    boundary = _first_prospective_block(blocks)
    if boundary is None:
        return "no block is prospective"
    if boundary is blocks[0]:
        return "every block is prospective"
    return "the first blocks are retrospective"


def _caption(test: Row, blocks: Sequence[Row]) -> str:
    last = blocks[-1]
    caption = html(
        "After {}, to {}, the claim's p-value is {}.",
        count(len(blocks), "block"),
        last["last_session"],
        last.quote("p_value", P_VALUE),
    )
    if any((block.value(each) or 0) < _LOWEST_DRAWN for block in blocks for each in (_ABOVE, _BELOW)):
        caption += f" Values below {_LOWEST_DRAWN} are drawn at {_LOWEST_DRAWN}."
    if test.is_filled("breach"):
        caption += html(" <b>Breach: {}.</b>", test["breach"])
    return caption


SECTIONS = {21: sequential}
