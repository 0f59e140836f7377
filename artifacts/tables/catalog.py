"""Every table that a panel contributes rows to."""

from collections.abc import Iterable, Mapping

from prereg.artifacts.analysis import Analysis, PanelRun
from prereg.artifacts.sheet import Sheet
from prereg.artifacts.tables import data, luck, portfolios, predictions
from prereg.artifacts.tables.spec import Table
from prereg.protocol.folder import sha256

TABLES = {
    table.name: table
    for module in (portfolios, data, predictions, luck)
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


def digests(sheets: Mapping[str, Sheet]) -> dict[str, str]:
    """What the ledger records of one panel's tables."""
    return {name: sha256(sheet.content()) for name, sheet in sheets.items()}


def combined(by_panel: Iterable[Mapping[str, Sheet]]) -> dict[str, Sheet]:
    """Each table, with one panel's rows after another's."""
    panels = list(by_panel)
    sheets = {
        name: Sheet(table.columns, tuple(row for own in panels if name in own for row in own[name].rows))
        for name, table in TABLES.items()
    }
    return {name: sheet for name, sheet in sheets.items() if sheet.rows or TABLES[name].always}


def of_panel(sheets: Mapping[str, Sheet], panel: str) -> dict[str, Sheet]:
    """One panel's rows again."""
    own = {name: sheets[name].where(panel=panel) for name in TABLES if name in sheets}
    return {name: sheet for name, sheet in own.items() if sheet.rows}
