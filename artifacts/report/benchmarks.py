"""How a report names a panel's benchmarks. Buy-and-hold is never shown as the whole panel when it is not."""

from markupsafe import Markup

from prereg.artifacts.report.cells import UNDEFINED, Row
from prereg.artifacts.report.context import Panel
from prereg.artifacts.report.markup import breakable, html
from prereg.artifacts.report.outcomes import SHARPE
from prereg.protocol.spec.inference import BUY_AND_HOLD

_MOST_ON_FIRST_SCREEN = 2
_MOST_COUNTED_IN_LABEL = 999
"""Longer counts do not fit beside a figure."""


def benchmark_rows(panel: Panel) -> list[Row]:
    """Return the row of each registered benchmark, and then that of buy-and-hold."""
    return [*panel.rows("benchmarks"), *panel.rows(BUY_AND_HOLD)]


def benchmark_name(row: Row) -> str:
    """Name one of those rows."""
    return row["benchmark"] if row.has("benchmark") else "buy and hold"


def benchmark_label(row: Row) -> str:
    """Name one of those rows in a figure, as in "buy and hold, 1 of 4 assets"."""
    held = row.value("assets_held")
    later = row.value("assets_later")
    if held is None or not later:
        return benchmark_name(row)
    if held + later > _MOST_COUNTED_IN_LABEL:
        return f"{benchmark_name(row)}, {held / (held + later):.1%} of assets"
    return f"{benchmark_name(row)}, {held:,.0f} of {held + later:,.0f} assets"


def sharpe_ratios(panel: Panel) -> Markup:
    """Give the first benchmarks' Sharpe ratios, as in "0.61 for balanced and 0.54 for buy-and-hold"."""
    parts = []
    for row in benchmark_rows(panel)[:_MOST_ON_FIRST_SCREEN]:
        name = "buy-and-hold" if row.table == BUY_AND_HOLD else breakable(row["benchmark"])
        holds = html(" ({})", row.quote("holds")) if row.value("assets_later") else ""
        parts.append(html("{} for {}{}", SHARPE.quote(row), name, holds))
    return Markup(" and ").join(parts or [f"{UNDEFINED} for buy-and-hold"])
