"""Where a study stands: its state, its history and its next step. Nothing here writes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from prereg.analysis.tables.study import hypotheses
from prereg.artifacts.timeline import Moment, timeline
from prereg.marketdata.sources.snapshot import read_snapshot
from prereg.protocol.errors import ConflictError, IntegrityError
from prereg.protocol.folder import PROTOCOL, RUNS, STAGING, bundle_folder
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.deviations import Deviation
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.frequency import period_end
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.trials.store import TrialStore
from prereg.protocol.verification import check_remains, intact_versions, no_study, verify

if TYPE_CHECKING:
    from prereg.runner.live.status import LiveStatus

Stage = Literal["draft", "frozen", "partly run", "finished", "drifted", "conflicted", "tampered"]


@dataclass(frozen=True)
class Status:
    """What `prereg status` shows."""

    state: Stage
    """`drifted` if working files differ from the frozen ones; `conflicted` if two clones each added to the ledger;
    `tampered` if the record itself does not hold."""
    next_step: str
    problems: tuple[str, ...] = ()
    version: int = 0
    protocol_sha256: str = ""
    trials: int = 0
    """The declared prior trials, plus those in the ledger."""
    panels: tuple[tuple[str, str, str], ...] = ()
    """Each panel, its binding run or "pending", and that run's evidence label."""
    notes: tuple[str, ...] = ()
    verdicts: tuple[dict[str, str], ...] = ()
    """The rows of the `hypotheses` table."""
    deviations: tuple[Deviation, ...] = ()
    history: tuple[Moment, ...] = ()
    live: "LiveStatus | None" = None
    """For a study that names a calendar, its decisions so far and the next."""

    def __repr__(self) -> str:
        verdicts = [f"  {row['hypothesis']}: {row['verdict']} ({row['standing']})" for row in self.verdicts]
        return "\n".join([f"Status({self.state})", *self.problems, *self.notes, *verdicts, f"Next: {self.next_step}"])


def status(folder: Path, now: datetime) -> Status:
    """Describe a study, sound or not."""
    ledger = Ledger()
    try:
        ledger = read_ledger(folder)
        check_remains(folder, ledger)
        versions = intact_versions(folder, ledger) if ledger.entries else ()
    except IntegrityError as error:
        history = tuple(timeline(StudyState(ledger))) if ledger.entries else ()
        stage: Stage = "conflicted" if isinstance(error, ConflictError) else "tampered"
        return Status(stage, error.remedy, (error.message,), history=history)
    if versions:
        return _of_frozen(folder, StudyState(ledger), versions, now)
    if not (folder / PROTOCOL).is_file():
        raise no_study(folder)
    trials = TrialStore(folder).read()
    if not trials.records:
        return Status("draft", "When `prereg rehearse` or `prereg develop` satisfies you, run `prereg freeze`.")
    count = len(trials.records) + trials.missing
    note = f"Development trials so far: {count:,}. They have read up to {trials.seen_until}."
    next_step = "When the files hold your choice from `prereg trials`, run `prereg freeze`."
    return Status("draft", next_step, trials=count, notes=(note,))


def _of_frozen(folder: Path, state: StudyState, versions: Sequence[FrozenVersion], now: datetime) -> Status:
    plans = [Plan.of(version.files) for version in versions]
    protocol = plans[-1].protocol
    notes = list(_bundle_notes(folder, state))
    drift = None
    try:
        notes += [f"Since the freeze, {change}." for change in verify(folder, state.ledger).version_changes]
        _check_snapshots(folder, state)
        notes += _development_notes(folder, state, protocol)
    except IntegrityError as error:
        drift = error
    notes += _window_notes(state, protocol)
    notes += [f"The ledger's {fault}." for fault in (*state.disorder, *state.clock_faults())]
    for name, attempt in state.binding.items():
        if name in protocol.panels and not attempt.binds(name):
            notes.append(f"{name} was excluded, which binds nothing. A run on fuller prices would take its place.")

    pending = [name for name in protocol.panels if name not in state.binding]
    next_step = _next_step(protocol, pending, now.date())
    live = None
    if protocol.data.calendar:
        from prereg.runner.live.status import live_status

        live = live_status(protocol, state.ledger, versions, now)
        notes += live.notes()
        next_step = live.next_step() or next_step
    stage: Stage = "frozen"
    if drift:
        stage = "drifted"
    elif not pending:
        stage = "finished"
    elif state.binding:
        stage = "partly run"
    return Status(
        state=stage,
        next_step=drift.remedy if drift else next_step,
        problems=(drift.message,) if drift else (),
        version=state.version,
        protocol_sha256=plans[-1].protocol_sha256,
        trials=protocol.disclosure.prior_trials + state.trials(),
        panels=tuple(_panel_row(state, name) for name in {**protocol.panels, **state.binding}),
        notes=tuple(notes),
        verdicts=tuple(hypotheses(state, plans).records()),
        deviations=tuple(state.deviations()),
        history=tuple(timeline(state)),
        live=live,
    )


def _panel_row(state: StudyState, name: str) -> tuple[str, str, str]:
    attempt = state.binding.get(name)
    if attempt is None:
        return name, "pending", ""
    return name, attempt.start.run, attempt.evidence(name)


def _check_snapshots(folder: Path, state: StudyState) -> None:
    """Raise `IntegrityError` if a kept download was edited. Each is read once, however many runs used it."""
    retrievals = [retrieval for attempt in state.attempts.values() for retrieval in attempt.retrievals.values()]
    for retrieval in {each.snapshot_sha256: each for each in retrievals}.values():
        read_snapshot(folder, retrieval)


def _bundle_notes(folder: Path, state: StudyState) -> Iterator[str]:
    """Tell of runs that have not ended, and of finished ones, but for interims, whose bundles are not in `runs/`."""
    for run, attempt in state.attempts.items():
        if attempt.end is None:
            yield f"Run {run} is unfinished: it was killed, or is still running."
        elif not isinstance(attempt.end, Result):
            continue
        elif (folder / STAGING / run).is_dir():
            yield f"Run {run} finished, and the next run will move its bundle into {RUNS}/."
        elif not attempt.kind.to_date and not (folder / RUNS / run).is_dir():
            yield f"The bundle of {run} is absent from {RUNS}/. The ledger keeps its figures."
    for panel, attempt in state.binding.items():
        if not any(bundle_folder(folder, name) for name in attempt.bundle_names(panel)):
            yield f"To export {panel}, first restore its bundle with `prereg run` on the same prices."


def _development_notes(folder: Path, state: StudyState, protocol: Protocol) -> Iterator[str]:
    """Tell which dates the trials have read, and of those that the ledger has yet to seal."""
    unsealed = TrialStore(folder).seal(state.ledger)
    developed = state.developed.with_seal(unsealed) if unsealed else state.developed
    if developed.count:
        yield developed.describe(protocol.data.evaluation_start)
    if unsealed:
        yield f"The next run or amendment will seal {len(unsealed.trials):,} of them."


def _window_notes(state: StudyState, protocol: Protocol) -> Iterator[str]:
    """Tell which sessions came after the freeze, and which panels were last run under an earlier version."""
    data = protocol.data
    frozen = state.last_substantive_freeze.date()
    if not data.source.real_market:
        yield "The prices are generated from a frozen seed, so no session is prospective."
    elif data.end <= frozen:
        yield f"Every session is retrospective: all of this data existed before the plan was frozen, on {frozen}."
    elif data.evaluation_start > period_end(frozen, data.frequency):
        yield f"Every evaluated session is prospective: the plan was frozen before any of them, on {frozen}."
    else:
        yield f"Sessions up to {frozen} are retrospective. Only those after it, up to {data.end}, are prospective."
    bound = {name for name, attempt in state.binding.items() if attempt.binds(name)}
    stale = [name for name in protocol.panels if name in bound - state.run_as_it_stands]
    if stale:
        yield f"{', '.join(stale)}: not run since the last amendment. A new run is listed beside the first."


def _next_step(protocol: Protocol, pending: list[str], today: date) -> str:
    data = protocol.data
    if not pending:
        return "Share it with `prereg export results.zip`, or `prereg export results.zip --for-auditor`."
    if data.end >= today:
        return f"Wait for the window to end, and run it from {data.end + timedelta(days=1)} on."
    command = "prereg run"
    if len(pending) < len(protocol.panels):
        command += "".join(f" --panel {name}" for name in pending)
    if isinstance(data.source, FileSource) and not data.source.pinned:
        command += " --data PATH"
    return f"Run it with `{command}`."
