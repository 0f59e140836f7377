"""A tear sheet's line charts: growth and drawdown, rolling figures, and exposure. All share one axis of time."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tear_sheets import Portfolio, rolling_window
from prereg.artifacts.report.blocks import Figure
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Panel
from prereg.artifacts.report.drawing import scales
from prereg.artifacts.report.drawing.canvas import Canvas, Key, Point
from prereg.artifacts.report.drawing.palette import BLUE, INK, MUTED
from prereg.artifacts.report.drawing.plots import Curve, draw_curves, time_series
from prereg.artifacts.report.drawing.scales import Axis
from prereg.artifacts.report.number_formats import Unit
from prereg.artifacts.report.tear_sheet.lines import Line, lines_of, rows_of, seed_count
from prereg.artifacts.report.wording import count
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.frequency import count_of_sessions


def growth_figure(panel: Panel, strategy: str) -> Iterator[Figure]:
    """Draw the value of 1 at each month's end, over the deepest drawdown within each month."""
    if not panel.rows("growth", strategy=strategy):
        return
    lines = lines_of(panel, strategy)
    canvas = panel.canvas(
        panel.label(strategy), "Growth of 1 on a logarithmic scale (above), and drawdown (below)", [strategy]
    )
    draw_wealth(canvas, panel, lines, height=165, label_x=False)
    drawdowns = [line.curve(time_series(_months(panel, line), "date", "deepest_drawdown")) for line in lines]
    _draw_from_zero(canvas, panel, drawdowns, "%", height=64)
    yield panel.figure(f"growth.{strategy}", canvas, ruin_caption(panel, strategy))


def draw_wealth(canvas: Canvas, panel: Panel, lines: Sequence[Line], height: float, label_x: bool = True) -> None:
    """Draw a legend, and the value of 1 in each portfolio."""
    canvas.legend([line.key for line in lines])
    curves = [line.curve(_wealth(panel, line)) for line in reversed(lines)]
    wealth_axis = scales.logarithmic(wealth for curve in curves for _, wealth in curve.points)
    draw_curves(canvas, curves, _day_axis(panel, curves), wealth_axis, height, label_x)


def ruin_caption(panel: Panel, strategy: str) -> str:
    """Say when a strategy's baseline was first ruined, if it was."""
    days = [row["ruined_on"] for row in panel.rows("ruined_accounts", strategy=strategy, variant=BASELINE)]
    if not days:
        return ""
    if seed_count(panel, strategy) > 1:
        return f"The line is the mean over seeds, with {count(len(days), 'seed')} ruined, the first on {min(days)}."
    return f"Ruined on {days[0]}. Zero is off a logarithmic scale, so the line ends at the foot of the plot."


def rolling_figure(panel: Panel, strategy: str) -> Iterator[Figure]:
    """Draw the rolling Sharpe ratio over the rolling volatility, if the study is long enough to have them."""
    rows_by_line = {line: rows_of(panel, "monthly_performance", line.portfolio) for line in lines_of(panel, strategy)}

    def curves_of(column: str) -> list[Curve]:
        return [line.curve(time_series(rows, "date", column)) for line, rows in rows_by_line.items()]

    volatilities = curves_of("rolling_volatility")
    if not volatilities[0].points:
        return
    window = count_of_sessions(rolling_window(panel.protocol), panel.protocol.data.frequency)
    subtitle = f"Sharpe ratio (above) and volatility (below) of the last {window}"
    canvas = panel.canvas(f"{panel.label(strategy)}: rolling figures", subtitle, [strategy])
    canvas.legend([line.key for line, rows in rows_by_line.items() if rows])
    _draw_from_zero(canvas, panel, curves_of("rolling_sharpe"), "f", height=68, label_x=False)
    _draw_from_zero(canvas, panel, volatilities, "%", height=58)
    yield panel.figure(f"rolling.{strategy}", canvas)


def exposure_figure(panel: Panel, strategy: str) -> Iterator[Figure]:
    """Draw each month's mean gross exposure and, if the strategy has targets, their sum and their number."""
    gross = time_series(rows_of(panel, "monthly_performance", Portfolio(strategy)), "date", "gross_exposure")
    if not gross:
        return
    targets = panel.rows("target_exposure", strategy=strategy)[: len(gross)]
    title = f"{panel.label(strategy)}: exposure"
    if targets:
        canvas = panel.canvas(
            title, "Share of the account (above) and number of positions (below); monthly means", [strategy]
        )
        canvas.legend([Key("line", BLUE, "gross, as held"), Key("dashed", INK, "net, as targeted")])
        net = Curve(time_series(targets, "date", "net"), INK, width=1, dashed=True)
        _draw_from_zero(canvas, panel, [net, Curve(gross)], "%", height=78, label_x=False)
        _draw_from_zero(canvas, panel, [Curve(time_series(targets, "date", "positions"))], "f", height=48)
    else:
        canvas = panel.canvas(title, "Gross, as a share of the account; monthly means", [strategy])
        _draw_from_zero(canvas, panel, [Curve(gross)], "%", height=155)
    yield panel.figure(f"exposure.{strategy}", canvas)


def _draw_from_zero(
    canvas: Canvas, panel: Panel, curves: Sequence[Curve], unit: Unit, height: float, label_x: bool = True
) -> None:
    """Draw curves, the first on top, on a linear axis that has a line at zero."""
    day_axis = _day_axis(panel, curves)
    value_axis = scales.linear([0, *(value for curve in curves for _, value in curve.points)], unit, steps=3)
    zero = Curve([(day_axis.low, 0), (day_axis.high, 0)], MUTED, width=0.6)
    draw_curves(canvas, [zero, *reversed(curves)], day_axis, value_axis, height, label_x)


def _day_axis(panel: Panel, curves: Sequence[Curve]) -> Axis:
    """Return an axis of the whole evaluation window, however little of it the curves cover."""
    window = [row[column] for row in panel.rows("panels") for column in ("first_session", "last_session")]
    return scales.calendar([*map(scales.day_number, window), *(day for curve in curves for day, _ in curve.points)])


def _months(panel: Panel, line: Line) -> list[Row]:
    """Return the months up to the one in which nothing is left. A line along the plot's foot would look like wealth."""
    rows = rows_of(panel, "growth", line.portfolio)
    for number, row in enumerate(rows):
        if row.value("nav") == 0:
            return rows[: number + 1]
    return rows


def _wealth(panel: Panel, line: Line) -> list[Point]:
    """Read a portfolio's wealth. The table starts at the first month's end, so the starting wealth of 1 is added."""
    wealth = time_series(_months(panel, line), "date", "nav")
    first_day = _first_day(panel)
    if wealth and first_day is not None:
        wealth.insert(0, (first_day, 1.0))
    return wealth


def _first_day(panel: Panel) -> float | None:
    rows = panel.rows("panels")
    return scales.day_number(rows[0]["first_session"]) if rows else None
