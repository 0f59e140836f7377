"""Joins the panels' rows into whole tables, and hashes them for the ledger.

Each panel's rows keep the header that they were written with, which may be an earlier release's.
"""

from collections.abc import Iterable, Mapping, Sequence

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import TABLES
from prereg.analysis.tables.spec import STAMPS
from prereg.protocol.folder import sha256


def table_digests(sheets: Mapping[str, Sheet], revealed: bytes) -> dict[str, str]:
    """What the ledger records of a panel's tables: for each, the `salted` hash of its header and that panel's rows."""
    return salted({name: sha256(sheet.content()) for name, sheet in sheets.items()}, revealed)


def salted(digests: Mapping[str, str], revealed: bytes) -> dict[str, str]:
    """Mix the hash of a live study's revealed commitments, if it has any, into the hash of each table.

    Some tables follow from the weights alone. Anyone with the ledger could try portfolios until one had the plain hash.
    """
    if not revealed:
        return dict(digests)
    salt = sha256(revealed)
    return {name: sha256(f"{salt}{digest}".encode()) for name, digest in digests.items()}


def in_bundle_order(stored: Iterable[str]) -> list[str]:
    """The names of today's tables, then any of `stored` that only an earlier release wrote."""
    return [*TABLES, *sorted(set(stored) - TABLES.keys())]


def combined(by_panel: Iterable[Mapping[str, Sheet]]) -> dict[str, Sheet]:
    """Each table, with one panel's rows after another's. One that is always written is there even if it is empty."""
    panels = list(by_panel)
    whole = {}
    for name in in_bundle_order(name for sheets in panels for name in sheets):
        parts = [sheets[name] for sheets in panels if name in sheets]
        if parts:
            whole[name] = _joined(parts)
        elif TABLES[name].even_if_empty:
            whole[name] = Sheet(TABLES[name].columns, ())
    return whole


def of_panel(sheets: Mapping[str, Sheet], panel: str) -> dict[str, Sheet]:
    """One panel's rows of each table in which it has any."""
    own = {name: sheet.where(panel=panel) for name, sheet in sheets.items()}
    return {name: sheet for name, sheet in own.items() if sheet.rows}


def _joined(parts: Sequence[Sheet]) -> Sheet:
    """Where the parts' headers differ, the whole has every column, and a part's cells are blank in those it lacks."""
    if all(part.columns == parts[0].columns for part in parts):
        return Sheet(parts[0].columns, tuple(row for part in parts for row in part.rows))
    own_columns = dict.fromkeys(column for part in parts for column in part.columns if column not in STAMPS)
    columns = (*own_columns, *STAMPS)
    records = [record for part in parts for record in part.records()]
    return Sheet(columns, tuple(tuple(record.get(column, "") for column in columns) for record in records))
