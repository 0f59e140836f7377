"""How current a live record is: the sessions and decisions that have come since its results end."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

import numpy as np

from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.report.wording import count
from prereg.marketdata.exchange import Exchange
from prereg.marketdata.periods import Dates
from prereg.protocol.ledger.events import Commitment
from prereg.protocol.spec.document import Protocol
from prereg.strategies.live.decisions import deciding_strategies, decision_sessions


@dataclass(frozen=True)
class Currency:
    """What lies between the end of an interim's results and some later time."""

    runs_to: date
    """The last session of the results."""
    as_of: date
    """The date at the exchange at that later time."""
    sessions_since: int
    """Those of the registered window that had closed by then."""
    decisions_since: int
    """Those that had fallen due, counting each strategy on each panel."""
    committed_since: int
    """How many of those the bundle's ledger has a commitment for."""
    window_is_over: bool

    @classmethod
    def of(cls, bundle: Bundle, now: datetime) -> Self | None:
        """Measure a bundle at a time. Returns None unless it is an interim's."""
        protocol = bundle.plan.protocol
        if not protocol.is_to_date:
            return None
        runs_to = protocol.data.end
        whole = protocol.whole
        exchange = Exchange.of(whole.data)
        last_finished = min(exchange.last_finished(now) or date.min, whole.data.end)
        sessions = exchange.between(runs_to, last_finished)[1:]
        due = _decisions_among(sessions, whole)
        events = [entry.event for entry in bundle.state.ledger.entries]
        committed = {(each.panel, each.strategy, each.session) for each in events if isinstance(each, Commitment)}
        today = exchange.today(now)
        return cls(runs_to, today, len(sessions), len(due), len(due & committed), today > whole.data.end)

    def __str__(self) -> str:
        days = (self.as_of - self.runs_to).days
        if days < 0:
            return f"The record runs to {self.runs_to}, and your clock says {self.as_of}. One of the two is wrong."
        words = f"By your clock, the record ends {count(days, 'day')} ago, on {self.runs_to}."
        if not self.sessions_since:
            return f"{words} No session of its window has closed since."
        words += (
            f" It leaves out {count(self.sessions_since, 'later session')}, in which "
            f"{count(self.decisions_since, 'decision')} fell due; its ledger has {self.committed_since:,} of those."
        )
        return (
            f"{words} {'The window is over: ask for the final run.' if self.window_is_over else 'It is not current.'}"
        )


def _decisions_among(sessions: Dates, protocol: Protocol) -> set[tuple[str, str, date]]:
    """Return the panel, strategy and session of each decision that is due on these sessions."""
    due: set[tuple[str, str, date]] = set()
    for panel in protocol.panels:
        for name in deciding_strategies(protocol, panel):
            scheduled = decision_sessions(protocol, name)
            due.update((panel, name, session) for session in np.intersect1d(scheduled, sessions).tolist())
    return due
