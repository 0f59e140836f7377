"""The section on growth and drawdown: each strategy's wealth over time, beside its comparator and buy-and-hold."""

from collections.abc import Iterator
from dataclasses import dataclass

from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import Key, Point
from prereg.artifacts.report.drawing.palette import BLUE, GREY, ORANGE
from prereg.artifacts.report.drawing.plots import Curve, draw_curves, time_series
from prereg.artifacts.report.wording import count
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD

_COMPARATOR = "costed_comparator"


@dataclass(frozen=True)
class _Path:
    """One portfolio month by month, as points of a day number and a value. Both are empty if it was not run."""

    wealth: list[Point]
    drawdown: list[Point]


def growth(report: Report) -> Section:
    """Draw a figure of wealth and drawdown for each strategy."""
    lead = (
        "The value of 1 at each month's end, on a logarithmic scale, and the deepest drawdown within each month. A "
        "panel's figures share their scales. The comparator, where one was registered, spreads the strategy's own net "
        "exposure equally over the panel, on the same dates and at the same cost."
    )
    return Section("growth", "Growth and drawdown", lead, report.by_panel(_figures))


def _figures(panel: Panel) -> Iterator[Block]:
    if not panel.rows("growth"):
        return
    passive = _path(panel, BUY_AND_HOLD, BASELINE)
    baselines = {name: _path(panel, name, BASELINE) for name in panel.drawn_strategies}
    comparators = {name: _path(panel, name, _COMPARATOR) for name in panel.drawn_strategies}

    paths = [passive, *baselines.values(), *comparators.values()]
    day_axis = scales.calendar(day for path in paths for day, _ in path.wealth)
    wealth_axis = scales.logarithmic(wealth for path in paths for _, wealth in path.wealth)
    drawdowns = [drawdown for path in paths for _, drawdown in path.drawdown]
    drawdown_axis = scales.linear([0, *drawdowns], "%", steps=3)

    for name, baseline in baselines.items():
        comparator = comparators[name]
        canvas = panel.canvas(panel.label(name), "Growth of 1 (above) and drawdown (below)")
        canvas.legend(_legend(has_comparator=bool(comparator.wealth)))
        wealth_curves = _curves(baseline.wealth, comparator.wealth, passive.wealth)
        draw_curves(canvas, wealth_curves, day_axis, wealth_axis, height=130, label_x=False)
        drawdown_curves = _curves(baseline.drawdown, comparator.drawdown, passive.drawdown)
        draw_curves(canvas, drawdown_curves, day_axis, drawdown_axis, height=56)
        yield panel.figure(f"growth.{name}", canvas, _ruin_caption(panel, name))


def _ruin_caption(panel: Panel, strategy: str) -> str:
    """Say when a strategy's baseline was first ruined, if it was."""
    days = [row["ruined_on"] for row in panel.rows("ruined_accounts", strategy=strategy, variant=BASELINE)]
    if not days:
        return ""
    if len(panel.rows("seed_variant_metrics", strategy=strategy, variant=BASELINE)) > 1:
        return f"The line is the mean over seeds, with {count(len(days), 'seed')} ruined, the first on {min(days)}."
    return f"Ruined on {days[0]}. Zero is off a logarithmic scale, so the line ends at the foot of the plot."


def _path(panel: Panel, strategy: str, variant: str) -> _Path:
    """Read a portfolio's path. The table starts at the first month's end, so the starting wealth of 1 is added."""
    rows = panel.rows("growth", strategy=strategy, variant=variant)
    rows = _until_ruin(rows)
    wealth = time_series(rows, "date", "nav")
    first_day = _first_day(panel)
    if wealth and first_day is not None:
        wealth.insert(0, (first_day, 1.0))
    return _Path(wealth, time_series(rows, "date", "deepest_drawdown"))


def _until_ruin(rows: list[Row]) -> list[Row]:
    """Drop the months after the one in which nothing is left. A line along the plot's foot would look like wealth."""
    for number, row in enumerate(rows):
        if row.value("nav") == 0:
            return rows[: number + 1]
    return rows


def _first_day(panel: Panel) -> float | None:
    rows = panel.rows("panels")
    return scales.day_number(rows[0]["first_session"]) if rows else None


def _legend(has_comparator: bool) -> list[Key]:
    keys = [Key("line", BLUE, "strategy")]
    if has_comparator:
        keys.append(Key("dashed", ORANGE, "comparator"))
    keys.append(Key("thin", GREY, "buy and hold"))
    return keys


def _curves(strategy: list[Point], comparator: list[Point], passive: list[Point]) -> list[Curve]:
    """Style three portfolios' points as the legend says, with the strategy on top."""
    return [Curve(passive, GREY, width=1), Curve(comparator, ORANGE, width=1.2, dashed=True), Curve(strategy, BLUE)]


SECTIONS = {80: growth}
