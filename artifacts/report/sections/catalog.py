"""Gathers the sections of every topic, and draws them in the order of the page.

Each topic's module ends with `SECTIONS`, which maps a place on the page to the function that draws a section. Lower
places come first, and the gaps between them leave room. To show a new table, edit only the nearest topic's module:

    def tail_risk(report: Report) -> Section:
        columns = [STRATEGY, number_column("Expected shortfall", "expected_shortfall", ".2%")]
        blocks = report.by_panel(list_table("The worst days", "tail_risk", columns))
        return Section("tails", "Tail risk", "How much each strategy loses on its worst days.", blocks)

    SECTIONS = {40: results, 45: tail_risk, 110: seeds}
"""

from operator import itemgetter

from prereg.artifacts.report.blocks import Section
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.header.live import has_live_record
from prereg.artifacts.report.sections import (
    agreement,
    costs,
    data,
    execution,
    fama_macbeth,
    fits,
    grids,
    growth,
    hypotheses,
    ledger,
    live,
    nulls,
    plan,
    power,
    predictions,
    price_changes,
    results,
    selection,
    sequential,
    sorts,
    switches,
    tear_sheets,
    trades,
    windows,
)

_REGISTRIES = (
    agreement.SECTIONS,
    costs.SECTIONS,
    data.SECTIONS,
    execution.SECTIONS,
    fama_macbeth.SECTIONS,
    fits.SECTIONS,
    grids.SECTIONS,
    growth.SECTIONS,
    hypotheses.SECTIONS,
    ledger.SECTIONS,
    live.SECTIONS,
    nulls.SECTIONS,
    plan.SECTIONS,
    power.SECTIONS,
    predictions.SECTIONS,
    price_changes.SECTIONS,
    results.SECTIONS,
    selection.SECTIONS,
    sequential.SECTIONS,
    sorts.SECTIONS,
    switches.SECTIONS,
    tear_sheets.SECTIONS,
    trades.SECTIONS,
    windows.SECTIONS,
)
_LEADING_A_LIVE_REPORT = ("live", "sequential")


def draw_sections(report: Report) -> list[Section]:
    """Return each section that has something to show, in the order of their places."""
    entries = [entry for registry in _REGISTRIES for entry in registry.items()]
    entries.sort(key=itemgetter(0))
    sections = [draw(report) for _, draw in entries]
    if has_live_record(report):
        sections.sort(key=lambda section: section.anchor not in _LEADING_A_LIVE_REPORT)
    return [section for section in sections if section.blocks]
