"""What `decide` returns: the weights to trade."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from prereg.protocol.ledger.openings import DecisionKey

Outcome = Literal["committed", "already_committed", "nothing_due"]


@dataclass(frozen=True)
class Decision:
    """One strategy's committed target weights, which have yet to be traded."""

    panel: str
    strategy: str
    seed: str
    session: date
    """At whose close it was due."""
    is_new: bool
    """Whether this call committed it."""
    is_late: bool
    """Whether its own fill had passed when it was stamped or, while it has no stamp, when it was committed."""
    fill: datetime
    """The open or close at which to trade it: its own fill or, if it is late, the first one after that."""
    weights: dict[str, float] | None
    """Fractions of the account's value by symbol. Any other symbol's is 0. If None, leave the holdings alone."""
    sha256: str
    """The hash that the ledger holds."""

    @property
    def key(self) -> DecisionKey:
        """Which decision this is."""
        return DecisionKey(self.panel, self.strategy, self.seed, self.session)


@dataclass(frozen=True)
class Decisions:
    """What was due at one call of `decide`."""

    decisions: tuple[Decision, ...]
    awaiting_weights: tuple[str, ...]
    """The live strategies, as `PANEL.STRATEGY`, that have a decision due and were given no weights."""
    next_decision: datetime | None
    """The close after which another is due, or None if there are no more."""
    stamped: datetime | None = None
    """The time of the stamp that this call got, if it got one."""

    @property
    def outcome(self) -> Outcome:
        """`committed` if any decision is new."""
        if not self.decisions:
            return "nothing_due"
        return "committed" if any(decision.is_new for decision in self.decisions) else "already_committed"
