"""Reads a bundle's contents back from its files, trusting only what the ledger vouches for."""

from collections.abc import Mapping

from pydantic import ValidationError

from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.catalog import TABLES
from prereg.artifacts.bundle.contents import (
    ENVIRONMENT,
    EXPLORED,
    INDEX,
    LISTING,
    NOTES,
    STUDY,
    Bundle,
    BundledPanel,
    Index,
)
from prereg.artifacts.bundle.formats import schema_faults
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, PROSE, PROTOCOL
from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import Attempt, StudyState
from prereg.protocol.lock import FrozenVersion, read_versions
from prereg.protocol.plan import Plan

LARGEST_DOCUMENT_BYTES = 256 * 2**20
_LARGEST_INDEX_BYTES = 2**16
_MOST_ROWS = 400 * 366
"""Every day between the first and the last that a protocol may name."""


def required(payload: Mapping[str, bytes], name: str, limit: int = LARGEST_DOCUMENT_BYTES) -> bytes:
    """A file that nothing can be checked without."""
    if name not in payload:
        raise IntegrityError(f"data/{name} is missing.")
    if len(payload[name]) > limit:
        raise IntegrityError(f"data/{name} is larger than the limit of {limit:,} bytes.")
    return payload[name]


def read_index(payload: Mapping[str, bytes]) -> Index:
    """What the bundle says it is."""
    content = required(payload, INDEX, _LARGEST_INDEX_BYTES)
    if faults := schema_faults("bundle", f"data/{INDEX}", content):
        raise IntegrityError("\n".join(faults), "If its format is newer than this prereg, upgrade.")
    index = Index.model_validate_json(content)
    if not index.runs:
        raise IntegrityError(f"data/{INDEX} names no run.")
    return index


def read_history(payload: Mapping[str, bytes]) -> StudyState:
    """The ledger, whose chain must hold."""
    ledger = parse_ledger(required(payload, STUDY + LEDGER))
    if not ledger.entries:
        raise IntegrityError(f"data/{STUDY}{LEDGER} is empty.")
    return StudyState(ledger)


def read_bundle(payload: Mapping[str, bytes], index: Index, history: StudyState, sheets: Mapping[str, Sheet]) -> Bundle:
    """The contents. Tables and panel files are taken as they stand, for the audit to check."""
    rehearsal = history.ledger.entries[0].event.kind == "rehearsal" and not history.version
    versions = () if rehearsal else read_versions(lambda name: payload.get(STUDY + name), history.ledger)
    plans: dict[str, Plan] = {}
    panels, faults = {}, []
    for name, run in index.runs.items():
        attempt = history.attempts.get(run)
        if attempt is None or not isinstance(attempt.end, Result) or name not in attempt.end.panels:
            raise IntegrityError(f"data/{INDEX} names run {run} for {name}, and the ledger has no such result.")
        plan = plans[run] = plans.get(run) or _plan(payload, versions, attempt)
        if name not in plan.protocol.panels or (attempt.start.kind != "start" and len(set(index.runs.values())) > 1):
            raise IntegrityError(f"data/{INDEX}: run {run} cannot stand for {name} here.")
        try:
            panels[name] = _panel(payload, PanelRun.of(name, plan, history, run))
        except IntegrityError as error:
            faults.append(error.message)
    if faults:
        raise IntegrityError("\n".join(faults))
    return Bundle(history, versions, panels, sheets, index.daily_series)


def _plan(payload: Mapping[str, bytes], versions: tuple[FrozenVersion, ...], attempt: Attempt) -> Plan:
    if versions:
        files = dict(versions[attempt.version - 1].files)
    else:
        files = {name.removeprefix(STUDY): c for name, c in payload.items() if name.startswith(STUDY)}
        files = {name: content for name, content in files.items() if name != LEDGER}
        declared = Plan.of(files | {PROTOCOL: required(payload, STUDY + PROTOCOL)}).protocol.declared_files()
        files = {name: c for name, c in files.items() if name in (PROTOCOL, PROSE, *declared) or name.endswith(".py")}
        required(payload, STUDY + PROSE)
    if attempt.exploratory:
        files[PROTOCOL] = required(payload, EXPLORED)
    plan = Plan.of(files)
    if plan.protocol_sha256 != attempt.start.protocol_sha256:
        name = EXPLORED if attempt.exploratory else STUDY + PROTOCOL
        raise IntegrityError(f"data/{name} is not the protocol that run {attempt.start.run} started with.")
    return plan


def _panel(payload: Mapping[str, bytes], run: PanelRun) -> BundledPanel:
    folder = f"panels/{run.name}/"
    for name in (LISTING, ENVIRONMENT):
        required(payload, folder + name)
    try:
        notes = Notes.model_validate_json(required(payload, folder + NOTES))
    except ValidationError as error:
        raise IntegrityError(f"data/{folder}{NOTES} is malformed: {error.errors()[0]['msg']}.") from None
    if not 0 <= notes.history_rows <= notes.rows_kept <= notes.rows_read <= _MOST_ROWS:
        raise IntegrityError(f"data/{folder}{NOTES} counts rows that no prices could have.")
    return BundledPanel(
        run, notes, {name.removeprefix(folder): c for name, c in payload.items() if name.startswith(folder)}
    )


def read_sheet(payload: Mapping[str, bytes], name: str, columns: tuple[str, ...]) -> Sheet:
    """A table, which must have its own header."""
    try:
        sheet = Sheet.parse(required(payload, f"tables/{name}.csv"))
    except ValueError as error:
        raise IntegrityError(f"data/tables/{name}.csv is malformed: {error}.") from None
    if sheet.columns != columns:
        raise IntegrityError(f"data/tables/{name}.csv does not have that table's columns.")
    return sheet


def read_sheets(payload: Mapping[str, bytes]) -> tuple[dict[str, Sheet], list[str]]:
    """The panels' tables, and their faults. One that cannot be read is taken as empty, so that the audit goes on."""
    sheets, faults = {}, []
    for name, table in TABLES.items():
        if table.always or f"tables/{name}.csv" in payload:
            try:
                sheets[name] = read_sheet(payload, name, table.columns)
            except IntegrityError as error:
                sheets[name] = Sheet(table.columns, ())
                faults.append(error.message)
    return sheets, faults
