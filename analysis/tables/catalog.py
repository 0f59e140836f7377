"""The registry of result tables, and the step that computes a panel's rows of them."""

from collections.abc import Iterable

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet, text_of
from prereg.analysis.tables import (
    benchmarks,
    capacity,
    data,
    development,
    execution,
    factors,
    fama_macbeth,
    grids,
    intervals,
    ledger_rows,
    nulls,
    portfolios,
    power,
    predictions,
    rankings,
    selection_bias,
    sequential,
    sorts,
    target_holdings,
    tear_sheets,
    training,
    windows,
)
from prereg.analysis.tables.spec import Description, Table

_PANEL_TABLES = (
    *portfolios.TABLES,
    *benchmarks.TABLES,
    *tear_sheets.TABLES,
    *target_holdings.TABLES,
    *execution.TABLES,
    *capacity.TABLES,
    *intervals.TABLES,
    *data.TABLES,
    *training.TABLES,
    *rankings.TABLES,
    *predictions.TABLES,
    *selection_bias.TABLES,
    *nulls.TABLES,
    *sorts.TABLES,
    *factors.TABLES,
    *fama_macbeth.TABLES,
    *windows.TABLES,
    *power.TABLES,
    *development.TABLES,
    *grids.TABLES,
    *sequential.TABLES,
)
TABLES: dict[str, Table] = {table.name: table for table in _PANEL_TABLES}
"""The tables to which each panel adds rows, in the order that bundles list them."""
DESCRIPTIONS: dict[str, Description] = {table.name: table for table in (*ledger_rows.TABLES, *TABLES.values())}
"""Every table, with those that follow from the ledger."""


def stamps(run: PanelRun) -> tuple[str, str, str]:
    """Return the cells that end each of a panel's rows, in the order of `spec.STAMPS`."""
    return run.plan.protocol_sha256, run.retrieval.input_sha256, run.evidence


def panel_sheets(analysis: Analysis, names: Iterable[str] = TABLES) -> dict[str, Sheet]:
    """Compute one panel's rows of the named tables. A table in which it has no rows is left out."""
    panel = analysis.run.name
    stamp_cells = stamps(analysis.run)
    sheets = {}
    for name in names:
        table = TABLES[name]
        values = table.cells_under(analysis.protocol, table.rows(analysis))
        rows = tuple((panel, *map(text_of, cells), *stamp_cells) for cells in values)
        if rows:
            sheets[name] = Sheet(table.columns_under(analysis.protocol), rows)
    return sheets
