"""The order of `decide`: what is due, prices, weights, one append to the ledger, the weights out, and last a stamp.

Nothing is written until every due decision has its weights, and none is shown until it is on the disk.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from functools import partial

from prereg.artifacts.methods import refuse_unknown_release
from prereg.artifacts.timestamp import check_url
from prereg.marketdata.exchange import DISTRIBUTION, Exchange
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DiskError, PreregError, UnavailableError, UsageError
from prereg.protocol.ledger.events import Commitment, Event
from prereg.protocol.ledger.openings import DecisionKey, commitments_in
from prereg.protocol.ledger.sealing import Vault
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import FileLedger
from prereg.protocol.plan import Plan
from prereg.protocol.spec.strategies import LiveStrategy, PythonStrategy
from prereg.protocol.to_date import with_closures
from prereg.protocol.verification import VerifiedProtocol, verify
from prereg.runner.data_paths import check_panels, paths_by_panel
from prereg.runner.fit_cache import fit_all
from prereg.runner.live.decisions import Decision, Decisions
from prereg.runner.live.due import Agenda, Owner
from prereg.runner.live.given_weights import GivenWeights, offers_by_owner
from prereg.runner.live.prices import LivePrices
from prereg.runner.live.targets import Target, Targets
from prereg.runner.live.to_date import check_clock, plan_to_date
from prereg.runner.locking import refusals_logged
from prereg.runner.panel_steps import prepare
from prereg.runner.preflight import Arguments
from prereg.runner.progress import Watcher
from prereg.runner.stamping import add_stamp, unstamped
from prereg.strategies.learning.learner import Fitter
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode
from prereg.strategies.user_code.rules import expect_rules

_UNTIL_THE_CALENDAR_KNOWS = (
    "A record never takes the author's word for a closure. A decision that it moves counts as late or missing until "
    f"{DISTRIBUTION} has it, so upgrade that before the final run."
)


def decide(
    log: FileLedger,
    arguments: Arguments,
    weights: GivenWeights,
    secret: str | None,
    tsa: str | None,
    on_weights: Callable[[Decisions], None] | None,
    shut: Sequence[date],
) -> Decisions:
    """Do as `Study.decide` says, in a study that no other command is writing to."""
    if tsa is not None:
        check_url(tsa)
    check_clock(log)
    with refusals_logged(log, "decide"):
        verified = verify(log.folder, log.ledger)
        refuse_unknown_release(StudyState(log.ledger))
    watcher = arguments.options.watcher
    try:
        found = _Decider(verified, log, arguments, weights, secret, shut).decide()
        if on_weights:
            on_weights(found)
    except (PreregError, OSError):
        # Today's stale prices, or a closed pipe, must not make an earlier commitment late.
        _stamp_commitments(log, verified, tsa, watcher)
        raise
    return replace(found, stamped=_stamp_commitments(log, verified, tsa, watcher))


class _Decider:
    """One call of `decide` on a verified study, up to its stamp."""

    def __init__(
        self,
        verified: VerifiedProtocol,
        log: FileLedger,
        arguments: Arguments,
        weights: GivenWeights,
        secret: str | None,
        shut: Sequence[date],
    ) -> None:
        frozen = Plan.of(verified.current.files)
        if shut:
            frozen = replace(frozen, protocol=with_closures(frozen.protocol, shut))
            arguments.options.watcher.note(_UNTIL_THE_CALENDAR_KNOWS)
        if any(isinstance(strategy, PythonStrategy) for strategy in frozen.protocol.strategies.values()):
            expect_rules()
        self._verified = verified
        self._log = log
        self._arguments = arguments
        self._watcher = arguments.options.watcher
        self._protocol = frozen.protocol
        self._to_date = plan_to_date(frozen, log)
        check_panels(arguments.panels, frozen.protocol)
        self._vault = Vault(log.ledger, secret)
        self._agenda = self._current_agenda()
        self._offers = offers_by_owner(weights, frozen.protocol)
        self._owners = [each for each in self._agenda.owners if not arguments.panels or each.panel in arguments.panels]

    def decide(self) -> Decisions:
        """Commit what is due, and return all that waits to be traded."""
        due = [owner for owner in self._owners if self._agenda.due(owner)]
        unsupplied = [owner for owner in due if self._is_live(owner) and owner not in self._offers]
        # Weights that are given again are read as at first, to be compared with what was committed.
        repeated = [owner for owner in self._owners if owner in self._offers and any(self._agenda.waiting(owner))]
        at_work = [owner for owner in self._owners if owner in (*due, *repeated) and owner not in unsupplied]

        entries_before = len(self._log.ledger.entries)
        if at_work and self._to_date:
            self._commit(self._to_date, at_work)
        agenda = self._current_agenda()
        decisions = tuple(self._waiting(agenda, entries_before))
        self._tell_of_weights(unsupplied, decisions)
        return Decisions(decisions, tuple(map(str, unsupplied)), agenda.next_close())

    def _current_agenda(self) -> Agenda:
        return Agenda(self._protocol, self._log.ledger, self._verified.versions, self._log.clock())

    def _is_live(self, owner: Owner) -> bool:
        return isinstance(self._protocol.strategies[owner.strategy], LiveStrategy)

    def _commit(self, plan: Plan, owners: Sequence[Owner]) -> None:
        """Read the prices, and append the new commitments in one write, below the checksums of what they saw."""
        panels = list(dict.fromkeys(owner.panel for owner in owners))
        paths = paths_by_panel(self._arguments.data, plan.protocol)
        pinned = self._verified.current.lock.pinned_prices
        prices = LivePrices(plan.protocol, self._log, paths, pinned, self._arguments.session, keeps_download=False)
        prices.check_not_frozen(plan.files)
        prices.check_available(panels)
        prices.release()
        code = UserCode(plan.code, prices.off_limits, trusted=True)

        events: list[Event] = []
        with self._arguments.options.workers(plan) as workers:
            fitter = partial(fit_all, workers, None, self._watcher)
            for panel in panels:
                read = prices.reads.pop(panel)
                prepared = prepare(plan, panel, read.bars, code)
                prepared.tell_of_prices(self._watcher)
                targets = Targets(prepared)
                found = [new for each in owners if each.panel == panel for new in self._new(each, targets, fitter)]
                if found:
                    events += [read.checksums, *(self._vault.seal(*target) for target in found)]
        if events:
            self._log.record_all(events)

    def _new(self, owner: Owner, targets: Targets, fitter: Fitter) -> list[Target]:
        """Return a strategy's decisions that have yet to be committed. The prices' rows say which session is due."""
        sessions = targets.sessions(owner.strategy)
        if not sessions:
            return []
        *earlier, session = sessions
        is_needed = self._agenda.needs(owner, session)
        skipped = self._agenda.skipped(owner, earlier)
        if is_needed and skipped:
            days = listing([str(day) for day in skipped])
            self._watcher.note(f"{owner} has no commitment for {days}. A skipped decision stays missing.")
        if owner in self._offers:
            offer = self._offers[owner]
            offer.check_date(session, self._agenda.next_session())
            target = targets.of_offer(owner.strategy, session, offer)
            if not is_needed:
                self._refuse_other_weights(target)
            return [target] if is_needed else []
        if not is_needed:
            return []
        try:
            found = list(targets.of_rule(owner.strategy, session, fitter))
        except TooShortError as short:
            self._watcher.note(f"{owner} has too little history, and decides nothing: {short}.")
            return []
        return [target for target in found if not self._agenda.has(owner, target.key.seed, session)]

    def _refuse_other_weights(self, target: Target) -> None:
        commitments = commitments_in(self._log.ledger)
        commitment = next((each for each in commitments if DecisionKey.of(each) == target.key), None)
        if commitment is not None and self._vault.open(commitment).weights != target.weights:
            raise UsageError(
                f"Other weights are already committed for {target.key}, and a commitment is final.",
                "Run `prereg decide` without --weights to see them. Nothing was recorded.",
            )

    def _waiting(self, agenda: Agenda, entries_before: int) -> Iterator[Decision]:
        """Yield the commitments to trade, opened from the ledger, so that what is shown is what was recorded."""
        for owner in self._owners:
            for timed, fill, is_late in agenda.waiting(owner):
                commitment = self._log.ledger.entries[timed.entry_number - 1].event
                assert isinstance(commitment, Commitment)
                yield Decision(
                    panel=owner.panel,
                    strategy=owner.strategy,
                    seed=timed.key.seed,
                    session=timed.key.session,
                    is_new=timed.entry_number > entries_before,
                    is_late=is_late,
                    fill=fill,
                    weights=self._vault.open(commitment).weights,
                    sha256=timed.sha256,
                )

    def _tell_of_weights(self, unsupplied: Sequence[Owner], decisions: Sequence[Decision]) -> None:
        """Tell of weights that were needed and not given, or given and not needed."""
        if unsupplied:
            fault = f"A decision is due for the live strategy {listing(list(map(str, unsupplied)))}."
            remedy = "Give its weights with --weights FILE."
            if not decisions:
                raise UsageError(fault, remedy)
            self._watcher.note(f"{fault} {remedy}")
        shown = {Owner(decision.panel, decision.strategy) for decision in decisions}
        for owner in self._offers:
            if owner not in shown:
                self._watcher.note(f"The weights for {owner} were not committed, since it has no decision due.")


def _stamp_commitments(
    log: FileLedger, verified: VerifiedProtocol, url: str | None, watcher: Watcher
) -> datetime | None:
    """Get a stamp if any commitment lacks one, and return its time. An outage is told, and is no error."""
    pending = unstamped(log.ledger)
    if not pending:
        return None
    what = f"The commitment of {_named(pending)}"
    retry = "A decision is on time only if `prereg decide --tsa URL` gets one before its fill."
    if url is None:
        watcher.note(f"{what} has no timestamp. {retry}")
        return None
    try:
        time = add_stamp(log, verified, url, log.clock)
    except (UnavailableError, OSError) as error:
        cause = DiskError.of(error) if isinstance(error, OSError) else error
        watcher.note(f"{cause.message}\n{what} has no timestamp. {retry}")
        return None
    watcher.note(f"{what} was timestamped at {time:%Y-%m-%d %H:%M:%S} UTC.")
    protocol = Plan.of(verified.current.files).protocol
    if protocol.data.calendar:
        exchange = Exchange.of(protocol.data)
        late = [each for each in pending if exchange.fill_time(each.session, protocol.execution) <= time]
        if late:
            watcher.note(f"The stamp came after the fill of {_named(late)}, which counts as late.")
    return time


def _named(commitments: Sequence[Commitment]) -> str:
    """Name the latest of some commitments, and count the others."""
    others = f" (and {len(commitments) - 1:,} more)" if len(commitments) > 1 else ""
    return f"{DecisionKey.of(commitments[-1])}{others}"
