"""Lists the tables that a paper prints. A new one is a function from a `Sample` to tables, named here."""

from prereg.artifacts.export.paper import accounts, cross_section, grids, live
from prereg.artifacts.export.paper.hypotheses import hypotheses_table
from prereg.artifacts.export.paper.samples import Sample
from prereg.artifacts.export.paper.table import Table
from prereg.artifacts.report.context import Report

_OF_EACH_SAMPLE = (
    live.decisions,
    live.accounts_apart,
    accounts.performance,
    cross_section.sorts,
    accounts.alphas,
    cross_section.slopes,
    grids.grid_summary,
    grids.robustness,
    accounts.switches,
)


def paper_tables(report: Report) -> list[Table]:
    """Return the hypotheses, and then each panel's tables: on all its sessions, and on each window's."""
    tables = [hypotheses_table(report)]
    for panel in report.panels:
        for window in (None, *panel.protocol.windows):
            for tables_of in _OF_EACH_SAMPLE:
                tables += tables_of(Sample(panel, window))
    return tables
