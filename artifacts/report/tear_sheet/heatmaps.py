"""A tear sheet's heatmaps: returns by month, and holdings over time."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tables.target_holdings import OTHER_LONGS, OTHER_SHORTS
from prereg.analysis.tear_sheets import Portfolio
from prereg.artifacts.report.blocks import Figure
from prereg.artifacts.report.cells import Row, distinct
from prereg.artifacts.report.context import Panel
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.heatmap import Tile, TileRow, draw_heatmap
from prereg.artifacts.report.drawing.palette import shade
from prereg.artifacts.report.number_formats import format_number
from prereg.artifacts.report.tear_sheet.lines import rows_of

MOST_YEARS = 30
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DARKEST_RETURN = 0.1
"""Every strategy's months are shaded on this one scale, so that a calm strategy looks calm."""
_OTHER_HOLDINGS = {OTHER_LONGS: "other longs", OTHER_SHORTS: "other shorts"}


def months_figure(panel: Panel, strategy: str) -> Iterator[Figure]:
    """Draw each month's return, a year to a row."""
    rows = rows_of(panel, "monthly_performance", Portfolio(strategy))
    if not rows:
        return
    by_month = {row["date"][: len("YYYY-MM")]: row for row in rows}
    years = list(dict.fromkeys(month[: len("YYYY")] for month in by_month))
    tile_rows = [
        TileRow(year, [_month_tile(by_month.get(f"{year}-{month:02}")) for month in range(1, 13)])
        for year in years[-MOST_YEARS:]
    ]
    canvas = panel.canvas(f"{panel.label(strategy)}: returns by month", "Net of costs", [strategy])
    draw_heatmap(canvas, _MONTH_NAMES, tile_rows, least_left=0, text_size=9)
    caption = ""
    if len(years) > MOST_YEARS:
        caption = f"The last {MOST_YEARS} of {len(years)} years. tables/monthly_performance.csv has them all."
    yield panel.figure(f"months.{strategy}", canvas, caption)


def _month_tile(row: Row | None) -> Tile | None:
    if row is None:
        return None
    net_return = row.value("net_return") or 0
    # A tile has room for a sign and two digits.
    number_format = ".1%" if abs(net_return) < 0.0995 else ".0%"
    return Tile(net_return / _DARKEST_RETURN, row.quote("net_return", number_format))


def holdings_figure(panel: Panel, strategy: str) -> Iterator[Figure]:
    """Draw the mean target weight of the largest holdings in each period, and that of the rest."""
    rows = panel.rows("target_holdings", strategy=strategy)
    if not rows:
        return
    weights: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        weights.setdefault((row["holding"], row["symbol"]), []).append(row.value("weight") or 0)
    # The others together, or one period all in one symbol, would leave every usual weight without a shade.
    named = [weight for (holding, _), each in weights.items() if holding not in _OTHER_HOLDINGS for weight in each]
    sizes = sorted(abs(weight) for weight in named if weight) or [1.0]
    darkest = sizes[len(sizes) * 19 // 20]

    canvas = panel.canvas(
        f"{panel.label(strategy)}: holdings", "Mean target weight over time, the most held first", [strategy]
    )
    has_shorts = any(min(each) < 0 for each in weights.values())
    canvas.legend(_weight_keys(darkest, (-1, -0.5, 0, 0.5, 1) if has_shorts else (0, 0.5, 1)))
    tile_rows = [
        TileRow(_OTHER_HOLDINGS.get(holding, symbol), [Tile(weight / darkest) for weight in each])
        for (holding, symbol), each in weights.items()
    ]
    draw_heatmap(canvas, _year_marks(distinct(rows, "first_session")), tile_rows, least_left=48)
    yield panel.figure(f"holdings.{strategy}", canvas)


def _weight_keys(darkest: float, strengths: Sequence[float]) -> list[Key]:
    number_format = ".0%" if darkest >= 0.1 else ".2%"
    keys = []
    for strength in strengths:
        beyond = {-1.0: " or less", 1.0: " or more"}.get(strength, "")
        keys.append(Key("box", shade(strength), format_number(strength * darkest, number_format) + beyond))
    return keys


def _year_marks(first_sessions: Sequence[str]) -> list[str]:
    """Name the periods that open a year, leaving out any that would crowd the one before."""
    least_gap = len(first_sessions) / 14
    marks = [""] * len(first_sessions)
    last_marked = -least_gap
    for number, date in enumerate(first_sessions):
        year = date[: len("YYYY")]
        opens_year = number == 0 or not first_sessions[number - 1].startswith(year)
        if opens_year and number - last_marked >= least_gap:
            marks[number] = year
            last_marked = number
    return marks
