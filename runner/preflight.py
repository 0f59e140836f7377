"""What must hold before a run, an exploration or a rehearsal starts."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import count
from typing import Literal

from pydantic import JsonValue

from prereg.protocol.changes import protocol_changes
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PROTOCOL, RUNS
from prereg.protocol.ledger.events import Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import FileLedger, MemoryLedger
from prereg.protocol.parsing import refuse
from prereg.protocol.plan import Plan, read_draft
from prereg.protocol.privacy import path_faults
from prereg.protocol.verification import VerifiedProtocol
from prereg.runner.environment import freeze_commit
from prereg.runner.options import RunOptions
from prereg.runner.prices import Data, Prices, Simulation, check_panels, paths_by_panel
from prereg.runner.run import Run


def registered(
    verified: VerifiedProtocol,
    log: FileLedger,
    panels: Sequence[str],
    data: Data,
    session: object,
    means: RunOptions,
) -> Run:
    """The frozen study, once its window is over."""
    plan = Plan.of(verified.current.files)
    if (end := plan.protocol.data.end) >= log.clock().date():
        fault = f"The study's window ends on {end}, so it cannot be run yet."
        raise IntegrityError(fault, f"Run it from {end + timedelta(days=1)} (UTC) on.", fault)
    return _frozen_run("start", plan, verified, log, panels, data, session, means)


def exploration(
    verified: VerifiedProtocol,
    log: FileLedger,
    settings: Mapping[str, JsonValue],
    panels: Sequence[str],
    data: Data,
    session: object,
    means: RunOptions,
) -> Run:
    """The frozen study with some values replaced. It stops short of sessions that the registered run has yet to see."""
    frozen, history = Plan.of(verified.current.files), StudyState(log.ledger)
    plan = frozen.with_settings(settings)
    refuse(path_faults({PROTOCOL: plan.files[PROTOCOL]}))
    last = log.clock().date() - timedelta(days=1)
    if not history.run_as_it_stands >= frozen.protocol.panels.keys():
        last = min(last, history.last_substantive_freeze.date())
    if plan.protocol.data.end > last:
        if last <= plan.protocol.data.evaluation_start:
            fault = f"Sessions after {last} are prospective, and nothing else is in the evaluation window."
            raise IntegrityError(fault, "Explore an earlier window with --set data.evaluation_start=DATE.", fault)
        means.watcher.note(f"Sessions after {last} are prospective, so this exploration ends there.")
        plan = plan.with_settings({"data.end": str(last)})
    run = _frozen_run("exploration", plan, verified, log, panels, data, session, means)
    if frozen.protocol.data.end <= last:
        run.prices.registered = frozen.protocol
    return run


def rehearsal(log: MemoryLedger, panels: Sequence[str], simulation: Simulation, means: RunOptions) -> Run:
    """The working files on simulated prices. No real price is read, so the study's ledger is left alone."""
    plan = read_draft(log.folder).plan
    name = f"rehearsal-{log.clock():%Y%m%dT%H%M%SZ}"
    run = next(f"{name}-{n}" for n in count(1) if not (log.folder / RUNS / f"{name}-{n}").exists())
    prices = Prices(plan.protocol, log, paths_by_panel(None, plan.protocol), {}, simulation=simulation)
    return Run(plan, _start("rehearsal", run, plan, panels), (), prices, means)


def _frozen_run(
    kind: Literal["start", "exploration"],
    plan: Plan,
    verified: VerifiedProtocol,
    log: FileLedger,
    panels: Sequence[str],
    data: Data,
    session: object,
    means: RunOptions,
) -> Run:
    version = verified.current
    run = f"{log.clock():%Y%m%dT%H%M%SZ}-{'run' if kind == 'start' else kind}-{len(log.ledger.entries) + 1}"
    start = _start(kind, run, plan, panels).model_copy(
        update={
            "explored": tuple(protocol_changes(version.files[PROTOCOL], plan.files[PROTOCOL])),
            "version_changes": verified.version_changes,
            "git_commit": freeze_commit(verified.folder, version.lock.version, version.lock_content),
        }
    )
    for change in verified.version_changes:
        means.watcher.note(f"Since the freeze, {change}. This is recorded.")
    prices = Prices(plan.protocol, log, paths_by_panel(data, plan.protocol), version.lock.pinned_prices, session)
    prices.check_not_frozen(plan.files)
    return Run(plan, start, verified.versions, prices, means)


def _start(kind: Literal["start", "exploration", "rehearsal"], run: str, plan: Plan, panels: Sequence[str]) -> Start:
    check_panels(panels, plan.protocol)
    return Start(
        kind=kind,
        run=run,
        protocol_sha256=plan.protocol_sha256,
        panels=tuple(name for name in plan.protocol.panels if not panels or name in panels),
        trials=plan.trial_digests,
        explored=(),
        version_changes=(),
        git_commit=None,
    )
