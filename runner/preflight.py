"""Checks what must hold before a run, an exploration or a rehearsal starts, and makes it ready."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count

from pydantic import JsonValue

from prereg.artifacts.methods import current_methods, refuse_unknown_release
from prereg.protocol.changes import protocol_changes
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import PROTOCOL, RUNS, frozen_path, read_if_present
from prereg.protocol.ledger.events import Dates, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import FileLedger, MemoryLedger
from prereg.protocol.parsing import parse_stored_protocol, refuse
from prereg.protocol.plan import Plan, read_draft
from prereg.protocol.privacy import path_faults
from prereg.protocol.run_kinds import EXPLORATION, INTERIM, REGISTERED, REHEARSAL, RunKind
from prereg.protocol.spec.document import Protocol
from prereg.protocol.trials.store import TrialStore
from prereg.protocol.trials.yardsticks import yardstick_trials
from prereg.protocol.verification import VerifiedProtocol
from prereg.runner.data_paths import Data, check_panels, paths_by_panel
from prereg.runner.environment import freeze_commit
from prereg.runner.live.prices import LivePrices
from prereg.runner.live.to_date import plan_of_a_look
from prereg.runner.options import RunOptions
from prereg.runner.prices import Prices
from prereg.runner.rehearsal import RehearsalArguments, markets_for
from prereg.runner.repeatability import refuse_unrepeatable
from prereg.runner.run import Run
from prereg.runner.runnable import check_runnable
from prereg.runner.trials import trial_names


@dataclass(frozen=True)
class Arguments:
    """What the caller gave for a run of a frozen study."""

    panels: Sequence[str]
    """Empty for all of them."""
    data: Data
    session: object
    """An HTTP session for yfinance, or None."""
    options: RunOptions


def registered(verified: VerifiedProtocol, log: FileLedger, arguments: Arguments) -> Run:
    """The frozen study as it stands. It is refused until its window is over."""
    plan = Plan.of(verified.current.files)
    end = plan.protocol.data.end
    if end >= log.clock().date():
        fault = f"The study's window ends on {end}, so it cannot be run yet."
        raise IntegrityError(fault, f"Run it from {end + timedelta(days=1)} (UTC) on.", record=fault)
    return _frozen_run(REGISTERED, plan, verified, log, arguments)


def interim(verified: VerifiedProtocol, log: FileLedger, arguments: Arguments) -> Run:
    """The frozen study through its last finished session."""
    plan = plan_of_a_look(Plan.of(verified.current.files), log)
    return _frozen_run(INTERIM, plan, verified, log, arguments)


def exploration(
    verified: VerifiedProtocol, log: FileLedger, arguments: Arguments, settings: Mapping[str, JsonValue]
) -> Run:
    """The frozen study with some values replaced. It stops short of sessions that the registered run has yet to see."""
    frozen = Plan.of(verified.current.files)
    plan = frozen.with_settings(settings)
    refuse(path_faults({PROTOCOL: plan.files[PROTOCOL]}))
    last_day = _last_day_to_explore(frozen.protocol, log)
    if plan.protocol.data.end > last_day:
        if last_day <= plan.protocol.data.evaluation_start:
            fault = f"Sessions after {last_day} are prospective, and nothing else is in the evaluation window."
            raise IntegrityError(
                fault, "Explore an earlier window with --set data.evaluation_start=DATE.", record=fault
            )
        arguments.options.watcher.note(f"Sessions after {last_day} are prospective, so this exploration ends there.")
        plan = plan.with_settings({"data.end": str(last_day)})
    check_runnable(plan, frozen, verified.folder, version=len(verified.versions))
    # If it may read the whole registered window, the files that it is given bind the registered run too.
    # A look at development dates alone shows nothing of that window, and so binds none of its prices.
    is_development = Dates.of(frozen.protocol.data).is_for_development(plan.protocol.data.end)
    also_binds = frozen.protocol if frozen.protocol.data.end <= last_day and not is_development else None
    return _frozen_run(EXPLORATION, plan, verified, log, arguments, also_binds)


def rehearsal(study_log: FileLedger, panels: Sequence[str], arguments: RehearsalArguments, options: RunOptions) -> Run:
    """The working files on simulated prices. No strategy sees a real price, so its ledger is its own, in memory."""
    folder = study_log.folder
    log = MemoryLedger(folder, study_log.clock)
    frozen = None
    if study_log.ledger.entries:
        frozen = read_if_present(folder / frozen_path(StudyState(study_log.ledger).version, PROTOCOL))
    plan = read_draft(folder, frozen).plan
    start = unfrozen_start(REHEARSAL, plan, log, panels)
    registered = parse_stored_protocol(frozen) if frozen else None
    markets = markets_for(plan, registered, start.panels, arguments, log, options.watcher)
    prices = Prices(plan.protocol, log, paths_by_panel(None, plan.protocol), {}, simulations=markets.simulations)
    return Run(plan, start, (), prices, options, markets)


def unfrozen_start(kind: RunKind, plan: Plan, log: MemoryLedger, panels: Sequence[str]) -> Start:
    """The entry that opens a run of the working files, in a ledger of its own."""
    names = (f"{kind.name}-{log.clock():%Y%m%dT%H%M%SZ}-{number}" for number in count(1))
    return Start(
        kind=kind.name,
        run=next(name for name in names if not (log.folder / RUNS / name).exists()),
        protocol_sha256=plan.protocol_sha256,
        panels=_chosen_panels(plan.protocol, panels),
        trials=plan.trial_digests,
        yardsticks=yardstick_trials(plan.protocol, plan.trial_digests),
        explored=(),
        version_changes=(),
        git_commit=None,
        methods=current_methods(),
        dates=Dates.of(plan.protocol.data),
    )


def _last_day_to_explore(frozen: Protocol, log: FileLedger) -> date:
    """Yesterday, once every panel has been run as it stands. Until then, sessions after the freeze must stay unseen."""
    state = StudyState(log.ledger)
    yesterday = log.clock().date() - timedelta(days=1)
    if state.run_as_it_stands >= frozen.panels.keys():
        return yesterday
    return min(yesterday, state.last_substantive_freeze.date())


def _frozen_run(
    kind: RunKind,
    plan: Plan,
    verified: VerifiedProtocol,
    log: FileLedger,
    arguments: Arguments,
    also_binds: Protocol | None = None,
) -> Run:
    version = verified.current
    state = StudyState(log.ledger)
    refuse_unknown_release(state)
    trials = trial_names(plan, state, verified.versions, verified.folder)
    start = Start(
        kind=kind.name,
        run=f"{log.clock():%Y%m%dT%H%M%SZ}-{kind.noun}-{len(log.ledger.entries) + 1}",
        protocol_sha256=plan.protocol_sha256,
        panels=_chosen_panels(plan.protocol, arguments.panels),
        trials=trials,
        yardsticks=yardstick_trials(plan.protocol, trials),
        explored=tuple(protocol_changes(version.files[PROTOCOL], plan.files[PROTOCOL])),
        version_changes=verified.version_changes,
        git_commit=freeze_commit(verified.folder, version.lock.version, version.lock_content),
        methods=current_methods(),
        dates=Dates.of(plan.protocol.data),
        seal=TrialStore(verified.folder).seal(log.ledger),
    )
    for change in verified.version_changes:
        arguments.options.watcher.note(f"Since the freeze, {change}. This is recorded.")
    paths = paths_by_panel(arguments.data, plan.protocol)
    access = LivePrices if kind.is_registered and plan.protocol.data.calendar else Prices
    prices = access(plan.protocol, log, paths, version.lock.pinned_prices, arguments.session)
    prices.registered = also_binds
    prices.check_not_frozen(plan.files)
    run = Run(plan, start, verified.versions, prices, arguments.options)
    refuse_unrepeatable(plan, start.panels, prices, run.tapes)
    return run


def _chosen_panels(protocol: Protocol, names: Sequence[str]) -> tuple[str, ...]:
    """The named panels in the protocol's order, or all of them if none is named."""
    check_panels(names, protocol)
    return tuple(name for name in protocol.panels if not names or name in names)
