"""The report's opening figures: the growth of its first few strategies, each against its benchmark."""

from prereg.analysis.tear_sheets import featured
from prereg.artifacts.report.blocks import Figure, Section
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.markup import html
from prereg.artifacts.report.tear_sheet.curves import draw_wealth, ruin_caption
from prereg.artifacts.report.tear_sheet.lines import lines_of

_MOST_FIGURES = 4
"""Two rows, so that they end on the second screen, and the hypotheses follow at once."""


def growth(report: Report) -> Section:
    """Draw the value of 1 in the first strategies of the first panels."""
    panels = [panel for panel in report.detailed_panels if panel.rows("growth")][:_MOST_FIGURES]
    figures = []
    for panel in panels:
        figures += [_figure(panel, strategy) for strategy in featured(panel.run)[: _MOST_FIGURES // len(panels)]]
    total = sum(len(panel.run.strategies) for panel in report.panels)
    shown = ""
    if len(figures) < total:
        shown = f"These are {len(figures)} of {total}, chosen by their place in the protocol. "
    template = (
        "What 1 grew to, after costs. This only describes: the tests are under Hypotheses. "
        '{}The <a href="#{}">tear sheets</a> say more.'
    )
    return Section("growth", "Growth", html(template, shown, "tear-sheets"), figures)


def _figure(panel: Panel, strategy: str) -> Figure:
    canvas = panel.canvas(panel.label(strategy), f"Growth of 1 on a logarithmic scale, on {panel.name}", [strategy])
    draw_wealth(canvas, panel, lines_of(panel, strategy), height=120)
    return panel.figure(f"overview.{strategy}", canvas, ruin_caption(panel, strategy))


SECTIONS = {5: growth}
