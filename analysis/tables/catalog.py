"""Every table that a panel contributes rows to."""

from collections.abc import Iterable

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import data, inference, portfolios, predictions
from prereg.analysis.tables.spec import Table

TABLES = {
    table.name: table
    for module in (portfolios, data, predictions, inference)
    for table in vars(module).values()
    if isinstance(table, Table)
}


def stamps(run: PanelRun) -> tuple[str, str, str]:
    """What each of a panel's rows ends with."""
    return run.plan.protocol_sha256, run.retrieval.input_sha256, run.evidence


def panel_sheets(analysis: Analysis, names: Iterable[str] = TABLES) -> dict[str, Sheet]:
    """One panel's rows of each table that has any."""
    run = analysis.run
    own = stamps(run)
    sheets = {
        name: Sheet.of(TABLES[name].columns, ((run.name, *row, *own) for row in TABLES[name].rows(analysis)))
        for name in names
    }
    return {name: sheet for name, sheet in sheets.items() if sheet.rows}
