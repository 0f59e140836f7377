"""The registry of result tables, and the step that computes a panel's rows of them."""

from collections.abc import Iterable, Sequence

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet, text_of
from prereg.analysis.tables import (
    benchmarks,
    capacity,
    commitments,
    data,
    development,
    execution,
    factors,
    fama_macbeth,
    grids,
    intervals,
    ledger_rows,
    live_prices,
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
from prereg.analysis.tables.spec import STAMPS, Description, Table
from prereg.protocol.design import series_behind

_PANEL_TABLES = (
    *portfolios.TABLES,
    *benchmarks.TABLES,
    *tear_sheets.TABLES,
    *target_holdings.TABLES,
    *execution.TABLES,
    *capacity.TABLES,
    *intervals.TABLES,
    *data.TABLES,
    *live_prices.TABLES,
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
    *commitments.TABLES,
)
TABLES: dict[str, Table] = {table.name: table for table in _PANEL_TABLES}
"""The tables to which each panel adds rows, in the order that bundles list them."""
DESCRIPTIONS: dict[str, Description] = {table.name: table for table in (*ledger_rows.TABLES, *TABLES.values())}
"""Every table, with those that follow from the ledger."""


def stamps(run: PanelRun) -> tuple[str, str, str]:
    """Return the cells that end each of a panel's rows, in the order of `spec.STAMPS`."""
    return run.plan.protocol_sha256, run.retrieval.input_sha256, run.evidence


def stamped(run: PanelRun, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    """Return rows, which have all of `columns` but the last few, with their stamps.

    A row about one strategy or hypothesis has that one's label, whatever a `live` strategy beside it did.
    """
    shared = stamps(run)
    if run.evidence == run.evidence_of(()):
        return tuple((*row, *shared) for row in rows)
    with_stamps = []
    for row in rows:
        cells = dict(zip(columns[: -len(STAMPS)], row, strict=True))
        strategies = None
        if cells.get("hypothesis") in run.protocol.hypotheses:
            strategies = series_behind(run.protocol, run.protocol.hypotheses[cells["hypothesis"]])
        elif "strategy" in cells:
            strategies = {cells["strategy"]}
        with_stamps.append((*row, *shared[:-1], run.evidence_of(strategies)))
    return tuple(with_stamps)


def panel_sheets(analysis: Analysis, names: Iterable[str] = TABLES) -> dict[str, Sheet]:
    """Compute one panel's rows of the named tables. A table in which it has no rows is left out."""
    panel = analysis.run.name
    sheets = {}
    for name in names:
        table = TABLES[name]
        values = table.cells_under(analysis.protocol, table.rows(analysis))
        columns = table.columns_under(analysis.protocol)
        rows = stamped(analysis.run, columns, ((panel, *map(text_of, cells)) for cells in values))
        if rows:
            sheets[name] = Sheet(columns, rows)
    return sheets
