"""Which decisions a live study owed, and what each amounts to. A run, `status` and an audit all ask here."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Literal, Self

import numpy as np

from prereg.marketdata.exchange import Exchange
from prereg.marketdata.periods import Dates, periods_of
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.design import schedule_of
from prereg.protocol.ledger.live import LiveRecord, TimedCommitment
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.plan import Plan
from prereg.protocol.spec.data import Data
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule
from prereg.protocol.spec.strategies import LiveStrategy, TapeStrategy, seed_names
from prereg.protocol.strict import Strict

Status = Literal["on_time", "late", "unstamped", "missing", "unscheduled", "pending"]
"""`unstamped` is early by the author's clock alone. `unscheduled` is a commitment for a session on which the prices
give no decision. `pending` is not on time so far, and has its fill after the record ends."""
FAULTS: tuple[Status, ...] = ("late", "unstamped", "missing", "unscheduled")
_ALWAYS = datetime.min.replace(tzinfo=UTC)
_NEVER = datetime.max.replace(tzinfo=UTC)


class CalendarGaps(Strict):
    """How the rows of an evaluation window differ from the exchange's sessions."""

    lacking: tuple[date, ...] = ()
    """Sessions with no row."""
    extra: tuple[date, ...] = ()
    """Rows on days that are no session."""

    @classmethod
    def of(cls, dates: Dates, data: Data) -> Self:
        """Compare a panel's dates with the calendar that the protocol names, if it names one."""
        if not data.calendar:
            return cls()
        sessions = Exchange.of(data).between(data.evaluation_start, data.end)
        rows = dates[dates >= np.datetime64(data.evaluation_start)]
        lacking = np.setdiff1d(sessions, rows)
        extra = np.setdiff1d(rows, sessions)
        return cls(lacking=tuple(lacking.tolist()), extra=tuple(extra.tolist()))

    def rows(self, sessions: Dates) -> Dates:
        """Return the dates of the rows, given the calendar's sessions."""
        return np.union1d(np.setdiff1d(sessions, _days(self.lacking)), _days(self.extra))

    def exchange(self, data: Data) -> Exchange:
        """Return the protocol's calendar, with every row among its sessions."""
        return Exchange.of(data).with_sessions(_days(self.extra))


NO_GAPS = CalendarGaps()


@dataclass(frozen=True)
class JudgedDecision:
    """One decision that was owed or made, and whether it was on time."""

    key: DecisionKey
    fill: datetime
    """When it was to be traded."""
    status: Status
    commitment: TimedCommitment | None


def decisions(
    record: LiveRecord, protocol: Protocol, until: datetime, gaps: CalendarGaps = NO_GAPS
) -> list[JudgedDecision]:
    """Return each decision that any version owed by some time, and any other that was committed, in order of key.

    Args:
        record: The panel's commitments and versions.
        protocol: As it is run. Where it fills earlier than the version that owed a decision did, its fill counts.
        until: Where the record ends: the close of its last session, or now.
        gaps: Those of the prices, if any were read.
    """
    # An amendment that moves the end back leaves all that had fallen due by then.
    until = max(until, record.terms[-1].since)
    scheduled: set[DecisionKey] = set()
    owed_by: dict[DecisionKey, Protocol] = {}
    for number, term in enumerate(record.terms):
        scheduled.update(_scheduled(term.protocol, record.panel, gaps))
        owed_by |= dict.fromkeys(_owed(record, number, until, gaps), term.protocol)
    committed = {each.key: each for each in record.commitments}
    for key, commitment in committed.items():
        owed_by.setdefault(key, record.terms[commitment.version - 1].protocol)

    exchanges = {id(each): gaps.exchange(each.data) for each in _with_calendar(record, protocol)}
    found = []
    for key, owner in sorted(owed_by.items()):
        exchange = exchanges[id(owner)]
        fill = exchange.fill_time(key.session, owner.execution)
        is_settled = fill <= min(until, exchange.close_of(owner.data.end))
        if protocol.data.calendar and protocol.data.evaluation_start <= key.session <= protocol.data.end:
            fill = min(fill, exchanges[id(protocol)].fill_time(key.session, protocol.execution))
        status = _status(committed.get(key), fill, is_settled=is_settled, is_scheduled=key in scheduled)
        found.append(JudgedDecision(key, fill, status, committed.get(key)))
    return found


def decisions_of_run(plan: Plan, gaps: CalendarGaps) -> list[JudgedDecision]:
    """Return the `decisions` of a run, whose record ends with its window. Only a frozen live study has any."""
    if plan.live is None:
        return []
    data = plan.protocol.data
    until = datetime.combine(data.end, time.max, UTC)
    if data.calendar:
        until = Exchange.of(data).close_of(data.end)
    return decisions(plan.live, plan.protocol, until, gaps)


def faults_by_live_strategy(plan: Plan, gaps: CalendarGaps) -> dict[str, int]:
    """Return how many decisions of each of a run's `live` strategies were not on time."""
    strategies = plan.protocol.strategies
    faults = {name: 0 for name in strategies if plan.live and isinstance(strategies[name], LiveStrategy)}
    for decision in decisions_of_run(plan, gaps) if faults else ():
        if decision.status in FAULTS and decision.key.strategy in faults:
            faults[decision.key.strategy] += 1
    return faults


def decision_sessions(protocol: Protocol, strategy: str, gaps: CalendarGaps = NO_GAPS) -> Dates:
    """Return the sessions of the evaluation window on which a strategy decides."""
    data = protocol.data
    dates = gaps.rows(Exchange.of(data).sessions)
    first_evaluated = int(np.searchsorted(dates, np.datetime64(data.evaluation_start)))
    rows = scheduled_rows(dates, schedule_of(protocol, strategy), first_evaluated)
    sessions: Dates = dates[rows[rows >= first_evaluated]]
    return sessions[sessions <= np.datetime64(data.end)]


def deciding_strategies(protocol: Protocol, panel: str) -> list[str]:
    """Return the strategies that owe commitments on a panel. A tape's weights were all frozen with the plan."""
    if not protocol.data.calendar or panel not in protocol.panels:
        return []
    return [name for name, each in protocol.strategies_on(panel).items() if not isinstance(each, TapeStrategy)]


def rules_with_commitments(protocol: Protocol, panel: str) -> list[str]:
    """Return those of them whose weights follow from the frozen plan."""
    names = deciding_strategies(protocol, panel)
    return [name for name in names if not isinstance(protocol.strategies[name], LiveStrategy)]


def _status(commitment: TimedCommitment | None, fill: datetime, *, is_settled: bool, is_scheduled: bool) -> Status:
    if commitment is None:
        return "missing" if is_settled else "pending"
    if not is_scheduled:
        return "unscheduled"
    if commitment.stamped is not None and commitment.stamped < fill:
        return "on_time"
    if not is_settled:
        return "pending"
    return "late" if commitment.time >= fill else "unstamped"


def _with_calendar(record: LiveRecord, protocol: Protocol) -> list[Protocol]:
    protocols = [protocol, *(term.protocol for term in record.terms)]
    return [each for each in protocols if each.data.calendar]


def _scheduled(protocol: Protocol, panel: str, gaps: CalendarGaps) -> Iterator[DecisionKey]:
    for name in deciding_strategies(protocol, panel):
        yield from _keys(protocol, panel, name, decision_sessions(protocol, name, gaps))


def _owed(record: LiveRecord, number: int, until: datetime, gaps: CalendarGaps) -> Iterator[DecisionKey]:
    """Yield the decisions that fell due while one version was in force, and that its window has room to fill."""
    since, protocol = record.terms[number]
    replaced = record.terms[number + 1].since if number + 1 < len(record.terms) else _NEVER
    earlier = {name for term in record.terms[:number] for name in deciding_strategies(term.protocol, record.panel)}
    for name in deciding_strategies(protocol, record.panel):
        exchange = gaps.exchange(protocol.data)
        last_close = exchange.close_of(protocol.data.end)
        # A live strategy has no weights but its commitments, so it owes its whole window.
        is_new_and_live = name not in earlier and isinstance(protocol.strategies[name], LiveStrategy)
        start = _ALWAYS if is_new_and_live else since
        sessions = np.union1d(decision_sessions(protocol, name, gaps), _cut_sessions(protocol, name, gaps))
        for key in _keys(protocol, record.panel, name, sessions):
            close = exchange.close_of(key.session)
            if start <= close < min(replaced, last_close) and close <= until:
                yield key


def _cut_sessions(protocol: Protocol, strategy: str, gaps: CalendarGaps) -> Dates:
    """Return the calendar's decisions that have no row, and no other row of their week or month in their place."""
    cut = np.intersect1d(decision_sessions(protocol, strategy), _days(gaps.lacking))
    schedule = schedule_of(protocol, strategy)
    if isinstance(schedule, EverySchedule):
        return cut
    with_a_decision = periods_of(decision_sessions(protocol, strategy, gaps), schedule.kind)
    unreplaced: Dates = cut[~np.isin(periods_of(cut, schedule.kind), with_a_decision)]
    return unreplaced


def _keys(protocol: Protocol, panel: str, strategy: str, sessions: Dates) -> Iterator[DecisionKey]:
    for seed in seed_names(protocol.strategies[strategy]):
        for session in sessions.tolist():
            yield DecisionKey(panel, strategy, seed, session)


def _days(days: tuple[date, ...]) -> Dates:
    return np.array(days, "datetime64[D]")
