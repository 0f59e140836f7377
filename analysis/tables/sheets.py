"""Joins the panels' rows into whole tables, and parts them again."""

from collections.abc import Iterable, Mapping

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import TABLES
from prereg.protocol.folder import sha256


def table_digests(sheets: Mapping[str, Sheet]) -> dict[str, str]:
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
