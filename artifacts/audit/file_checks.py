"""Checks that a bundle's files are the ones that its ledger tells of, and that it holds no others."""

import re
from collections.abc import Iterator

from prereg.analysis.comparison import differences
from prereg.analysis.series_files import series_layout
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import DESCRIPTIONS, TABLES
from prereg.analysis.tables.sheets import combined, salted
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.audit.outcome import unless_method_changed
from prereg.artifacts.audit.payload import Payload
from prereg.artifacts.audit.stored_tables import StoredTables, read_sheet, wrong_columns
from prereg.artifacts.bundle.contents import (
    ENVIRONMENT,
    INDEX,
    LISTING,
    NOTES,
    REVEALED,
    SERIES,
    STUDY,
    Bundle,
    BundledPanel,
    Index,
    table_path,
)
from prereg.artifacts.bundle.formats import schema_faults
from prereg.artifacts.methods import FILES, MadeBy
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LOCK, PROTOCOL, frozen_path, sha256
from prereg.protocol.releases import newer_methods
from prereg.protocol.spec.document import Protocol

_DRAWN = re.compile(r"report\.html|README\.md|figures/[\w.-]+\.svg|schemas/[\w-]+\.schema\.json")
_SETTLED_COLUMNS = (*STAMPS, "verdict")
"""These follow from the ledger in the same way in every release, so no earlier method excuses a difference."""


def is_drawn(path: str) -> bool:
    """Whether a file is one of those that any release may draw in another way."""
    return bool(_DRAWN.fullmatch(path))


def format_faults(bundle: Bundle, index: Index) -> Iterator[str]:
    """Check the locks and protocols against their schemas, and each table's header against its method's."""
    for version in bundle.versions:
        folder = f"data/{STUDY}{frozen_path(version.lock.version, '')}"
        yield from schema_faults("lock", folder + LOCK, version.lock_content)
        yield from schema_faults("protocol", folder + PROTOCOL, version.files[PROTOCOL])
    if newer_methods(bundle.state.latest_methods, than=index.methods):
        yield f"data/{INDEX} claims earlier methods than the ledger that it holds."
    empty = {name: sheet for name, sheet in bundle.panel_sheets.items() if not sheet.rows}
    yield from _header_faults(empty, MadeBy(index.methods), bundle.plan.protocol)
    for run in bundle.runs:
        yield from _header_faults(bundle.sheets_of(run.name), MadeBy(run.attempt.start.methods), run.protocol)


def _header_faults(sheets: dict[str, Sheet], made_by: MadeBy, protocol: Protocol) -> Iterator[str]:
    for name, sheet in sheets.items():
        is_todays = name in DESCRIPTIONS and not made_by.changed([f"table.{name}"])
        if is_todays and sheet.columns != DESCRIPTIONS[name].columns_under(protocol):
            yield wrong_columns(table_path(name))


def altered_tables(panel: BundledPanel, stored: StoredTables) -> list[str]:
    """The tables whose stored rows of this panel do not have the hash that the ledger recorded."""
    found = salted(stored.digests_of(panel.run.name), panel.revealed)
    recorded = panel.run.result.tables
    return [name for name in {**recorded, **found} if found.get(name) != recorded.get(name)]


def record_faults(bundle: Bundle, stored: StoredTables) -> Iterator[str]:
    """Check every panel's files and rows against the ledger's hashes. Nothing is recomputed."""
    for name, panel in bundle.panels.items():
        yield from _listing_faults(panel, daily_series=bundle.daily_series)
        for table in altered_tables(panel, stored):
            yield f"data/{table_path(table)}: the rows of {name} are not those that the ledger records."
    rejoined = combined(bundle.sheets_of(name) for name in bundle.panels)
    for name, sheet in bundle.panel_sheets.items():
        is_empty = not sheet.rows and name in TABLES and TABLES[name].even_if_empty and not rejoined[name].rows
        if sheet != rejoined.get(name) and not is_empty:
            yield f"data/{table_path(name)} has rows out of order, or of no panel in this bundle."
    for name in sorted(rejoined.keys() - bundle.panel_sheets.keys()):
        if rejoined[name].rows:
            yield f"data/{table_path(name)} is missing."


def _listing_faults(panel: BundledPanel, *, daily_series: bool) -> Iterator[str]:
    """Check a panel's notes, tapes and series against its `SHA256SUMS`, whose own hash is in the ledger."""
    run = panel.run
    folder = f"data/panels/{run.name}/"
    if sha256(panel.files[LISTING]) not in run.attempt.files_hashes(run.name):
        yield f"{folder}{LISTING} is not the one that the ledger records."
    listing = panel.files[LISTING].decode(errors="replace")
    listed = {}
    for line in listing.splitlines():
        digest, _, name = line.partition("  ")
        listed[name] = digest

    held = {name for name in listed if daily_series or not name.startswith(SERIES)}
    listed_as = {panel.stored_names.get(name, name): name for name in held}
    for name in sorted((listed_as.keys() | panel.files.keys()) - {LISTING}):
        if name not in panel.files:
            yield f"{folder}{name} is missing."
        elif name not in listed_as:
            yield f"{folder}{name} is no part of this bundle."
        elif _listed_sha256(panel, listed_as[name]) != listed[listed_as[name]]:
            yield f"{folder}{name} differs from what the run wrote."

    # A listing that the ledger vouches for could still hide a file, such as prices, in the folder.
    made_by = MadeBy(run.attempt.start.methods)
    due = {NOTES, ENVIRONMENT, *run.tape_files().values(), *series_layout(run.protocol, run.name, run.strategies)}
    if run.plan.live is not None:
        due.add(REVEALED)
    if listing != "".join(f"{listed.get(name)}  {name}\n" for name in sorted(due)):
        yield unless_method_changed(
            f"{folder}{LISTING} does not list exactly the files that this run writes.", made_by, [FILES]
        )
    for name in sorted(held - due):
        yield unless_method_changed(f"{folder}{name} is no part of this bundle.", made_by, [FILES])


def _listed_sha256(panel: BundledPanel, name: str) -> str | None:
    """The hash that the listing should give for a name. None for a file of positions that cannot be read."""
    if panel.stored_names.get(name, name) == name:
        return sha256(panel.files[name])
    try:
        return panel.stored_tape(name).sha256
    except ValueError:
        return None


def derived_faults(bundle: Bundle, index: Index, payload: Payload) -> Iterator[str]:
    """Write the verdicts, deviations, provenance and copies again from the ledger. No other file may be there."""
    for name, expected in bundle.ledger_sheets.items():
        try:
            yield from _ledger_table_faults(name, expected, payload, MadeBy(index.methods), bundle.plan.protocol)
        except IntegrityError as error:
            yield error.message
    expected_files = bundle.record_files()
    checked_elsewhere = {INDEX, *bundle.tables_by_path()}
    for path in sorted((expected_files.keys() | payload.keys()) - checked_elsewhere):
        if path not in payload:
            yield f"data/{path} is missing."
        elif path not in expected_files:
            if not is_drawn(path):
                yield f"data/{path} is no part of a bundle."
        elif payload[path] != expected_files[path]:
            yield _does_not_follow(path)
    if payload[INDEX] != index.model_dump_json(indent=2, exclude_unset=True).encode() + b"\n":
        yield _does_not_follow(INDEX)
    if index.withheld != bundle.withheld:
        yield f"data/{INDEX} misstates which files are withheld, or their hashes."


def _ledger_table_faults(
    name: str, expected: Sheet, payload: Payload, written_by: MadeBy, protocol: Protocol
) -> Iterator[str]:
    """Compare the stored `hypotheses` or `deviations` with today's."""
    path = table_path(name)
    method = [f"table.{name}"]
    found = read_sheet(payload, path)
    yield from _header_faults({name: found}, written_by, protocol)
    for difference in differences(name, DESCRIPTIONS[name].key_columns, found, expected):
        if difference.column in _SETTLED_COLUMNS:
            yield str(difference)
        else:
            yield unless_method_changed(str(difference), written_by, method)
    if payload[path] != expected.content() and not written_by.changed(method):
        yield _does_not_follow(path)


def _does_not_follow(path: str) -> str:
    return f"data/{path} is not what follows from the ledger and the frozen files."
