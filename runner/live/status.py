"""What `prereg status` says of a live study. It needs no price and no secret."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from prereg.artifacts.live_record import live_record
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.spec.document import Protocol
from prereg.runner.live.due import Agenda
from prereg.runner.stamping import unstamped
from prereg.strategies.live.decisions import decisions


@dataclass(frozen=True)
class LiveStatus:
    """A live study's decisions so far, and the next."""

    counts: dict[str, int]
    """How many decisions have each status, such as `on_time`. The tokens' signatures are for an audit to check."""
    due: tuple[str, ...]
    """The strategies, as `PANEL.STRATEGY`, whose latest decision is yet to be committed."""
    unstamped: int
    """How many commitments no stamp covers."""
    next_fill: datetime | None
    """The earliest fill still ahead, of a decision that is not committed or not stamped."""
    next_decision: datetime | None
    """The close after which the next one is due."""

    def notes(self) -> Iterator[str]:
        """Yield the same in sentences."""
        if self.counts:
            counted = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in self.counts.items())
            yield f"Decisions so far: {counted}."
        if self.due:
            yield f"A decision is due now for {', '.join(self.due)}."
        if self.unstamped:
            yield f"Commitments that wait for a timestamp: {self.unstamped:,}."
        if self.next_decision:
            yield f"The next decision is due after the close at {self.next_decision:%Y-%m-%d %H:%M} UTC."

    def next_step(self) -> str | None:
        """Return what to do, or None if nothing is left to decide or to stamp."""
        command = "`prereg decide --tsa URL`"
        if self.next_fill:
            return f"Run {command} before the fill at {self.next_fill:%Y-%m-%d %H:%M} UTC."
        if self.due:
            return f"Run {command}. The decision's fill has passed, so it is missing now, and will count as late."
        if self.next_decision:
            step = f"Run {command} after {self.next_decision:%Y-%m-%d %H:%M} UTC."
            return f"{step} `prereg interim` gives the results so far." if self.counts else step
        return None


def live_status(protocol: Protocol, ledger: Ledger, versions: Sequence[FrozenVersion], now: datetime) -> LiveStatus:
    """Describe a frozen study whose protocol names a calendar."""
    agenda = Agenda(protocol, ledger, versions, now)
    records = [live_record(ledger, versions, panel) for panel in protocol.panels]
    so_far = [decision for record in records for decision in decisions(record, protocol, now)]
    fills = [decision.fill for decision in so_far if decision.status == "pending" and decision.fill > now]
    return LiveStatus(
        counts=dict(Counter(decision.status for decision in so_far)),
        due=tuple(str(owner) for owner in agenda.owners if agenda.due(owner)),
        unstamped=len(unstamped(ledger)),
        next_fill=min(fills, default=None),
        next_decision=agenda.next_close(),
    )
