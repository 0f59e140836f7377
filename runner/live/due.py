"""What a live study has to decide now and next, by its calendar and its ledger alone. No price is read."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from prereg.artifacts.live_record import live_record
from prereg.marketdata.exchange import Exchange, as_datetime, moment
from prereg.marketdata.periods import Dates
from prereg.protocol.design import schedule_of
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Amendment, Commitment, Freeze
from prereg.protocol.ledger.live import TimedCommitment
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule
from prereg.protocol.spec.strategies import LiveStrategy, seed_names
from prereg.strategies.live.decisions import deciding_strategies, decision_sessions


class Owner(NamedTuple):
    """A strategy on one panel, which owes a commitment at each of its decisions."""

    panel: str
    strategy: str

    def __str__(self) -> str:
        return f"{self.panel}.{self.strategy}"


class Waiting(NamedTuple):
    """A commitment that has yet to be traded."""

    commitment: TimedCommitment
    fill: datetime
    is_late: bool


class Agenda:
    """The latest and the next decision of each strategy, at one time.

    Args:
        protocol: The frozen one, which names a calendar.
        ledger: The study's.
        versions: Its frozen versions.
        now: The time.
    """

    def __init__(self, protocol: Protocol, ledger: Ledger, versions: Sequence[FrozenVersion], now: datetime) -> None:
        self.protocol = protocol
        self.exchange = Exchange.of(protocol.data)
        self.owners = [Owner(panel, name) for panel in protocol.panels for name in deciding_strategies(protocol, panel)]
        self._now = now
        recent = _recent_entries(ledger, self.owners)
        self._records = {panel: live_record(recent, versions, panel) for panel in protocol.panels}

    def due(self, owner: Owner) -> date | None:
        """Return the session of a strategy's latest decision, if it is owed and not committed."""
        sessions = [session for session in self._sessions(owner) if self.exchange.close_of(session) <= self._now]
        return sessions[-1] if sessions and self.needs(owner, sessions[-1]) else None

    def needs(self, owner: Owner, session: date) -> bool:
        """Whether a decision on this session is to be committed now, with at least one of the strategy's seeds."""
        if not self._is_owed(owner, session) or self._fill(session, self._now) is None:
            return False
        seeds = seed_names(self.protocol.strategies[owner.strategy])
        return not all(self.has(owner, seed, session) for seed in seeds)

    def has(self, owner: Owner, seed: str, session: date) -> bool:
        """Whether that decision, or a later one, is committed with this seed."""
        latest = self._latest(owner).get(seed)
        return latest is not None and latest.key.session >= session

    def skipped(self, owner: Owner, sessions: Sequence[date]) -> list[date]:
        """Return those of a strategy's decisions that it owed, and that came after its latest commitment."""
        committed = self._last_committed(owner)
        return [session for session in sessions if session > committed and self._is_owed(owner, session)]

    def waiting(self, owner: Owner) -> Iterator[Waiting]:
        """Yield a strategy's latest commitment with each seed, unless the time to trade it has passed."""
        for commitment in self._latest(owner).values():
            session = commitment.key.session
            fill = self._fill(session, commitment.time)
            if fill is not None and self._now < fill:
                yield Waiting(commitment, fill, fill > self.exchange.fill_time(session, self.protocol.execution))

    def next_close(self) -> datetime | None:
        """Return the close after which the next decision is due, or None if the window has no more."""
        closes = []
        for owner in self.owners:
            sessions = self._sessions(owner)
            to_come = (session for session in sessions if self.exchange.close_of(session) > self._now)
            session = next(to_come, None)
            if session is not None and self._fill(session, self._now):
                closes.append(self.exchange.close_of(session))
        return min(closes, default=None)

    def next_session(self) -> date:
        """Return the first session that has yet to close."""
        finished = self.exchange.last_finished(self._now) or date.min
        session: date = self.exchange.sessions_after(np.array([finished], "datetime64[D]"))[0].item()
        return session

    def _latest(self, owner: Owner) -> dict[str, TimedCommitment]:
        commitments = self._records[owner.panel].commitments
        return {each.key.seed: each for each in commitments if each.key.strategy == owner.strategy}

    def _last_committed(self, owner: Owner) -> date:
        return max((each.key.session for each in self._latest(owner).values()), default=date.min)

    def _sessions(self, owner: Owner) -> list[date]:
        """Return a strategy's decisions by the calendar, from its latest commitment on."""
        schedule = schedule_of(self.protocol, owner.strategy)
        committed = self._last_committed(owner)
        sessions: Dates = decision_sessions(self.protocol, owner.strategy)
        if isinstance(schedule, EverySchedule) and committed >= self.protocol.data.evaluation_start:
            # It counts rows, so a session that the prices lack has moved all the later decisions.
            sessions = self.exchange.between(committed, self.protocol.data.end)[:: schedule.sessions]
        days: list[date] = sessions[sessions >= np.datetime64(committed)].tolist()
        return days

    def _is_owed(self, owner: Owner, session: date) -> bool:
        """A rule owes no decision from before it was frozen. A live strategy has no weights but its commitments."""
        if isinstance(self.protocol.strategies[owner.strategy], LiveStrategy):
            return True
        terms = self._records[owner.panel].terms
        since = next(each.since for each in terms if owner.strategy in deciding_strategies(each.protocol, owner.panel))
        return since <= self.exchange.close_of(session)

    def _fill(self, session: date, time: datetime) -> datetime | None:
        """Return the first fill after `time` for a decision on `session`, or None if the window has none."""
        sessions = self.exchange.between(session, self.protocol.data.end)
        decided = np.union1d(np.array([session], "datetime64[D]"), sessions)[:-1]
        fills = self.exchange.fill_times(decided, self.protocol.execution)
        later = fills[fills > moment(time)]
        return as_datetime(later[0]) if len(later) else None


def _recent_entries(ledger: Ledger, owners: Sequence[Owner]) -> Ledger:
    """Leave out all that is above each strategy's latest commitments, but the freezes. Tokens take time to read."""
    latest = {}
    for entry in ledger.entries:
        event = entry.event
        if isinstance(event, Commitment) and (event.panel, event.strategy) in owners:
            latest[event.panel, event.strategy, event.seed] = entry.number
    first = min(latest.values(), default=len(ledger.entries))
    kept = [entry for entry in ledger.entries if entry.number >= first or isinstance(entry.event, Freeze | Amendment)]
    return Ledger(tuple(kept))
