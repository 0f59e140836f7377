"""The section on Fama-MacBeth regressions."""

from collections.abc import Iterator

from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.slope_tables import slope_table


def fama_macbeth(report: Report) -> Section:
    """Show each regression's mean slopes."""
    lead = (
        "At each decision, the assets' returns until the next one, before costs and less cash, are regressed on what "
        "was known of them. These t-statistics are not adjusted for the number of regressors, and decide no verdict."
    )
    return Section("fama-macbeth", "Fama-MacBeth regressions", lead, report.by_panel(_slopes))


def _slopes(panel: Panel) -> Iterator[Block]:
    rows = panel.rows("fama_macbeth")
    if rows:
        yield from slope_table(rows).blocks("Mean slopes", panel.run.evidence)


SECTIONS = {47: fama_macbeth}
