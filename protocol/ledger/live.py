"""What a ledger says of one panel's live decisions: what was promised when, and what was committed when."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from prereg.protocol.ledger.openings import DecisionKey, Opening
from prereg.protocol.spec.document import Protocol


class VersionInForce(NamedTuple):
    """A frozen version, and the time from which it was in force."""

    since: datetime
    protocol: Protocol


@dataclass(frozen=True)
class TimedCommitment:
    """A commitment, with what is known of when it was made."""

    key: DecisionKey
    sha256: str
    entry_number: int
    version: int
    """The frozen version that was in force, counted from 1."""
    logged: datetime
    """Its time by the author's clock, or that of an entry or a stamp above it, if that is later."""
    stamped: datetime | None
    """The earliest time in a token below it. Each token covers every entry above its own."""
    opening: Opening | None
    """None if it is not revealed."""

    @property
    def time(self) -> datetime:
        """When it counts as made."""
        return self.stamped or self.logged


@dataclass(frozen=True)
class LiveRecord:
    """One panel's commitments, earliest first, with every version that may have owed any."""

    panel: str
    terms: tuple[VersionInForce, ...]
    commitments: tuple[TimedCommitment, ...]

    def of_tape(self, strategy: str, seed: str) -> list[TimedCommitment]:
        """Return the revealed commitments of one strategy and seed, in the order of their sessions."""
        own = [each for each in self.commitments if (each.key.strategy, each.key.seed) == (strategy, seed)]
        return sorted((each for each in own if each.opening), key=lambda each: each.key.session)
