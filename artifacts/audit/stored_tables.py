"""Reads a bundle's tables under the headers that they were stored with, and hashes their stored bytes."""

import csv
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import DESCRIPTIONS, TABLES
from prereg.analysis.tables.sheets import in_bundle_order
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.audit.payload import Payload, required
from prereg.artifacts.bundle.contents import table_path
from prereg.artifacts.methods import MadeBy
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import sha256
from prereg.protocol.releases import RELEASES

_COLUMN_NAME = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
"""A plain name, or a dotted path that a grid varies."""


@dataclass
class StoredTables:
    """The tables to which panels add rows. One that cannot be read is taken as empty, so that the audit goes on."""

    whole: dict[str, Sheet] = field(default_factory=dict)
    own: dict[str, dict[str, Sheet]] = field(default_factory=dict)
    """By panel and table: rows that are stored a second time, under a header of their own."""
    digests: dict[tuple[str, str], str] = field(default_factory=dict)
    """By panel and table: the hash of the stored header and of that panel's stored lines."""
    faults: list[str] = field(default_factory=list)

    def digests_of(self, panel: str) -> dict[str, str]:
        """One panel's hashes by table, to compare with the ledger's."""
        return {table: digest for (owner, table), digest in self.digests.items() if owner == panel}


def read_tables(payload: Payload, panels: Iterable[str], written_by: MadeBy) -> StoredTables:
    """Read every table that some release has had. Any other file is left for the audit to name as a stray."""
    stored = StoredTables(own={panel: {} for panel in panels})
    for name in _panel_table_names():
        is_due = name in TABLES and TABLES[name].even_if_empty and written_by.had(f"table.{name}")
        if not is_due and table_path(name) not in payload:
            continue
        try:
            _read_table(payload, name, stored)
        except IntegrityError as error:
            stored.whole[name] = Sheet(TABLES[name].columns if name in TABLES else ("panel", *STAMPS), ())
            stored.faults.append(error.message)
    return stored


def read_sheet(payload: Payload, path: str) -> Sheet:
    """One table, whose header must have the shape that every release gives it: distinct names, the stamps last."""
    try:
        sheet = Sheet.parse(required(payload, path))
    except ValueError as error:
        raise IntegrityError(f"data/{path} is malformed: {error}.") from None
    columns = sheet.columns
    are_names = len(set(columns)) == len(columns) and all(map(_COLUMN_NAME.fullmatch, columns))
    if not are_names or "panel" not in columns or columns[-len(STAMPS) :] != STAMPS:
        raise IntegrityError(wrong_columns(path))
    return sheet


def wrong_columns(path: str) -> str:
    """The fault of a table whose header is not its method's."""
    return f"data/{path} does not have that table's columns."


def _panel_table_names() -> list[str]:
    """Today's, then those that only an earlier release wrote."""
    methods = [method for versions in RELEASES.values() for method in versions]
    released = [method.removeprefix("table.") for method in methods if method.startswith("table.")]
    return in_bundle_order(name for name in released if name not in DESCRIPTIONS)


def _read_table(payload: Payload, name: str, stored: StoredTables) -> None:
    stored.whole[name] = read_sheet(payload, table_path(name))
    for panel, digest in _digests_by_panel(payload[table_path(name)]).items():
        stored.digests[panel, name] = digest
    for panel, sheets in stored.own.items():
        path = table_path(name, panel)
        if path in payload:
            sheets[name] = read_sheet(payload, path)
            stored.digests[panel, name] = sha256(payload[path])


def _digests_by_panel(content: bytes) -> dict[str, str]:
    """For each panel named in the first column, the hash of the header's bytes and of its own rows' bytes."""
    lines = content.splitlines(keepends=True)
    # A quoted cell may span lines, so the CSV reader says where each row ends.
    reader = csv.reader(line.decode() for line in lines)
    next(reader)
    start = reader.line_num
    header = b"".join(lines[:start])
    hashes = {}
    for row in reader:
        if row[0] not in hashes:
            hashes[row[0]] = hashlib.sha256(header)
        hashes[row[0]].update(b"".join(lines[start : reader.line_num]))
        start = reader.line_num
    return {panel: running.hexdigest() for panel, running in hashes.items()}
