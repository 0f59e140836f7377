"""Reads a bundle's contents back from its files, trusting only what the ledger vouches for."""

from pydantic import ValidationError

from prereg.analysis.notes import Notes
from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.audit.payload import Payload, files_under, required
from prereg.artifacts.audit.stored_tables import StoredTables
from prereg.artifacts.bundle.contents import (
    ENVIRONMENT,
    EXPLORED,
    INDEX,
    LISTING,
    NOTES,
    REVEALED,
    STUDY,
    Bundle,
    BundledPanel,
    Index,
)
from prereg.artifacts.bundle.formats import schema_faults
from prereg.artifacts.live_record import before_run, has_live_record, with_revealed_lines
from prereg.artifacts.methods import VALIDATION, is_known
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, PROSE, PROTOCOL
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.events import Amendment, Freeze, Result, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion, read_versions
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import RUN_KINDS
from prereg.protocol.validation import rules

_LARGEST_INDEX_BYTES = 2**22
_MOST_ROWS = 400 * 366
"""Every day between the first and the last that a protocol may name."""
_UNKNOWN_METHODS = "names method versions that no release up to this one has had. If it is a later one's, upgrade."


def read_index(payload: Payload) -> Index:
    """What the bundle says it is."""
    content = required(payload, INDEX, _LARGEST_INDEX_BYTES)
    faults = schema_faults("bundle", f"data/{INDEX}", content)
    if faults:
        raise IntegrityError("\n".join([*faults, "If the bundle's format is newer than this prereg, upgrade."]))
    index = Index.model_validate_json(content)
    if not index.runs:
        raise IntegrityError(f"data/{INDEX} names no run.")
    if not is_known(index.methods):
        raise IntegrityError(f"data/{INDEX} {_UNKNOWN_METHODS}")
    return index


def read_state(payload: Payload) -> StudyState:
    """The ledger, whose chain must hold, and whose method versions must be those of real releases."""
    ledger = parse_ledger(required(payload, STUDY + LEDGER))
    if not ledger.entries:
        raise IntegrityError(f"data/{STUDY}{LEDGER} is empty.")
    for entry in ledger.entries:
        if isinstance(entry.event, Freeze | Amendment | Start) and not is_known(entry.event.methods):
            raise IntegrityError(f"Ledger entry {entry.number} {_UNKNOWN_METHODS}")
    return StudyState(ledger)


def read_bundle(payload: Payload, index: Index, state: StudyState, tables: StoredTables) -> Bundle:
    """The contents. Tables and panel files are taken as they stand, for the audit to check."""
    versions = _frozen_versions(payload, index, state)
    plans: dict[str, Plan] = {}
    panels = {}
    faults = []
    for name, run in index.runs.items():
        attempt = state.attempts.get(run)
        if attempt is None or not isinstance(attempt.end, Result) or name not in attempt.end.panels:
            raise IntegrityError(f"data/{INDEX} names run {run} for {name}, and the ledger has no such result.")
        if run not in plans:
            plans[run] = _plan_as_run(payload, index, versions, attempt)
        # Only registered runs may share a bundle.
        is_alone = set(index.runs.values()) == {run}
        if name not in plans[run].protocol.panels or not (attempt.kind.binds or is_alone):
            raise IntegrityError(f"data/{INDEX}: run {run} cannot stand for {name} here.")
        try:
            plan = plans[run]
            above = before_run(state.ledger, run)
            if has_live_record(plan, attempt.start, above, versions):
                lines = required(payload, f"panels/{name}/{REVEALED}")
                plan = with_revealed_lines(plan, above, versions, name, lines)
            panels[name] = _panel(payload, PanelRun.of(name, plan, state, run))
        except IntegrityError as error:
            faults.append(error.message)
    if faults:
        raise IntegrityError("\n".join(faults))
    return Bundle(state, versions, panels, tables.whole, index.daily_series, tables.own)


def _frozen_versions(payload: Payload, index: Index, state: StudyState) -> tuple[FrozenVersion, ...]:
    """Every frozen version, each held to the validation rules that were in force when it was frozen."""
    first = state.ledger.entries[0].event
    if isinstance(first, Start) and not RUN_KINDS[first.kind].needs_freeze and not state.version:
        return ()
    versions = read_versions(lambda name: payload.get(STUDY + name), state.ledger, index.withheld)
    events = state.ledger.lock_events
    previous = None
    for event, version in zip(events, versions, strict=True):
        plan = Plan.of(version.files, version.withheld)
        _validate(plan, previous, event.methods[VALIDATION], to_freeze=True)
        previous = plan
    return versions


def _validate(plan: Plan, previous: Plan | None, rules_version: int, *, to_freeze: bool) -> None:
    earlier = None
    if previous is not None:
        earlier = rules.Earlier.compared(previous.protocol, previous.files[PROTOCOL], plan.files[PROTOCOL])
    refuse(rules.faults(plan.protocol, earlier, rules_version, to_freeze=to_freeze))


def _plan_as_run(payload: Payload, index: Index, versions: tuple[FrozenVersion, ...], attempt: Attempt) -> Plan:
    """A frozen version, an exploration's changed copy of one, or a rehearsal's working files."""
    path = STUDY + PROTOCOL
    if not versions:
        plan = _working_plan(payload, index)
    elif attempt.kind.changes_settings:
        path = EXPLORED
        version = versions[attempt.version - 1]
        frozen = Plan.of(version.files, version.withheld)
        plan = Plan.of({**version.files, PROTOCOL: required(payload, EXPLORED)}, version.withheld)
        _validate(plan, frozen, attempt.start.methods[VALIDATION], to_freeze=False)
    else:
        version = versions[attempt.version - 1]
        plan = as_run(Plan.of(version.files, version.withheld), attempt)
    if plan.protocol_sha256 != attempt.start.protocol_sha256:
        raise IntegrityError(f"data/{path} is not the protocol that run {attempt.start.run} started with.")
    return plan


def as_run(frozen: Plan, attempt: Attempt) -> Plan:
    """The frozen plan of a registered run, which for an interim ends at the session that its start names."""
    if not attempt.kind.to_date:
        return frozen
    data = frozen.protocol.data
    dates = attempt.start.dates
    if data.calendar is None or dates is None or not data.evaluation_start <= dates.end <= data.end:
        raise IntegrityError(f"Run {attempt.start.run} is no look at the window of a live study.")
    return frozen.through(dates.end)


def _working_plan(payload: Payload, index: Index) -> Plan:
    """A rehearsal's plan. No lock lists its files, so they are the protocol, the prose, code and what is declared."""
    for name in (PROTOCOL, PROSE):
        required(payload, STUDY + name)
    files = files_under(payload, STUDY)
    wanted = {PROTOCOL, PROSE, *Plan.of(files, index.withheld).protocol.declared_files()}
    wanted |= {name for name in (*files, *index.withheld) if name.endswith(".py")}
    held = {name: content for name, content in files.items() if name in wanted}
    withheld = {name: digest for name, digest in index.withheld.items() if name in wanted and name not in held}
    plan = Plan.of(held, withheld)
    # It may be a rehearsal of a study that was frozen under the first rules, which nothing here can show.
    _validate(plan, None, rules_version=1, to_freeze=False)
    return plan


def _panel(payload: Payload, run: PanelRun) -> BundledPanel:
    folder = f"panels/{run.name}/"
    for name in (LISTING, ENVIRONMENT):
        required(payload, folder + name)
    try:
        notes = Notes.model_validate_json(required(payload, folder + NOTES))
    except ValidationError as error:
        raise IntegrityError(f"data/{folder}{NOTES} is malformed: {error.errors()[0]['msg']}.") from None
    if not 0 <= notes.history_rows <= notes.rows_kept <= notes.rows_read <= _MOST_ROWS:
        raise IntegrityError(f"data/{folder}{NOTES} counts rows that no prices could have.")
    return BundledPanel(run, notes, files_under(payload, folder))
