"""Where a study stands: its state, its history and its next step. Nothing here writes."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.study import hypotheses
from prereg.artifacts.timeline import Moment, timeline
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PROTOCOL, RUNS, STAGING
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import Deviation, StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.protocol.plan import Plan
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.verification import check_remains, intact_versions, no_study, verify
from prereg.runner.prices import read_snapshot


@dataclass(frozen=True)
class Status:
    """What `prereg status` shows."""

    state: Literal["draft", "frozen", "partly run", "finished", "drifted", "tampered"]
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
    deviations: tuple[Deviation, ...] = ()
    history: tuple[Moment, ...] = ()


def status(folder: Path, today: date) -> Status:
    """Describe a study, sound or not."""
    ledger = Ledger()
    try:
        ledger = read_ledger(folder)
        check_remains(folder, ledger)
        plans = [Plan.of(version.files) for version in intact_versions(folder, ledger)] if ledger.entries else []
    except IntegrityError as error:
        moments = tuple(timeline(StudyState(ledger))) if ledger.entries else ()
        return Status("tampered", error.remedy, (error.message,), history=moments)
    if not plans and not (folder / PROTOCOL).is_file():
        raise no_study(folder)
    if not plans:
        return Status("draft", "Try the design with `prereg rehearse`, then lock it with `prereg freeze`.")
    return _of_frozen(folder, StudyState(ledger), plans, today)


def _of_frozen(folder: Path, history: StudyState, plans: list[Plan], today: date) -> Status:
    protocol, notes, problems = plans[-1].protocol, list(_bundle_notes(folder, history)), []
    try:
        notes += [f"Since the freeze, {change}." for change in verify(folder, history.ledger).version_changes]
        for retrieval in {
            r.snapshot_sha256: r for a in history.attempts.values() for r in a.retrievals.values()
        }.values():
            read_snapshot(folder, retrieval)
    except IntegrityError as error:
        problems.append(error)
    notes += [*_window_notes(history, protocol), *(f"The ledger's {fault}." for fault in history.disorder)]
    binding = {name: history.binding.get(name) for name in {**protocol.panels, **history.binding}}
    pending = [name for name, attempt in binding.items() if attempt is None]
    verdicts: Sheet = hypotheses(history, plans)
    return Status(
        state="drifted" if problems else "finished" if not pending else "partly run" if history.binding else "frozen",
        next_step=problems[0].remedy if problems else _next_step(plans[-1], pending, today),
        problems=tuple(problem.message for problem in problems),
        version=history.version,
        protocol_sha256=plans[-1].protocol_sha256,
        trials=protocol.disclosure.prior_trials + history.trials(),
        panels=tuple((n, a.start.run, a.evidence(n)) if a else (n, "pending", "") for n, a in binding.items()),
        notes=tuple(notes),
        verdicts=tuple(verdicts.records()),
        deviations=tuple(history.deviations()),
        history=tuple(timeline(history)),
    )


def _bundle_notes(folder: Path, history: StudyState) -> list[str]:
    notes = []
    for run, attempt in history.attempts.items():
        if attempt.end is None:
            notes.append(f"Run {run} is unfinished: it was killed, or is still running.")
        elif isinstance(attempt.end, Result) and (folder / STAGING / run).is_dir():
            notes.append(f"Run {run} finished, and the next run will move its bundle into {RUNS}/.")
        elif isinstance(attempt.end, Result) and not (folder / RUNS / run).is_dir():
            notes.append(f"The bundle of {run} is absent from {RUNS}/. The ledger keeps its figures.")
    return notes


def _window_notes(history: StudyState, protocol: Protocol) -> list[str]:
    data, frozen = protocol.data, history.last_substantive_freeze.date()
    if data.end <= frozen:
        notes = [f"Every session is retrospective: the window ended by the last substantive freeze, on {frozen}."]
    elif data.evaluation_start > frozen:
        notes = [f"Every evaluated session is prospective: the last substantive freeze was on {frozen}."]
    else:
        notes = [f"Sessions up to {frozen} are retrospective. Only those after it, up to {data.end}, are prospective."]
    if stale := [name for name in protocol.panels if name in history.binding and name not in history.run_as_it_stands]:
        notes.append(f"{', '.join(stale)}: not run since the last amendment. A new run is listed beside the first.")
    return notes


def _next_step(plan: Plan, pending: list[str], today: date) -> str:
    data = plan.protocol.data
    if not pending:
        return "Share it with `prereg export results.zip`, or `prereg export results.zip --for-auditor`."
    if data.end >= today:
        return f"Wait for the window to end, and run it from {data.end + timedelta(days=1)} on."
    panels = "" if len(pending) == len(plan.protocol.panels) else "".join(f" --panel {name}" for name in pending)
    files = " --data PATH" if isinstance(data.source, FileSource) and not data.source.pinned else ""
    return f"Run it with `prereg run{panels}{files}`."
