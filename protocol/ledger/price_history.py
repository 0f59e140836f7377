"""How a live study's prices changed from one read to the next, by the checksums in its ledger."""

import math
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from prereg.protocol.ledger.events import Checksums

ChangeKind = Literal["grown", "shrunk", "rescaled", "revised", "added", "removed"]


@dataclass(frozen=True)
class PriceChange:
    """One difference between a read of a panel's prices and the reads before it."""

    entry: int
    """The ledger entry of that read."""
    through: date
    kind: ChangeKind
    symbol: str = ""
    period: str = ""
    """A year or a month, such as `2019` or `2026-03`."""
    size: float | None = None
    """Dates gained or lost, the factor of a rescaling, or how far the checksum of a revised period moved."""


@dataclass
class PriceHistory:
    """One panel's latest checksums, and every change that led to them."""

    sessions: int = 0
    levels: dict[str, float] = field(default_factory=dict)
    returns: dict[str, dict[str, float]] = field(default_factory=dict)
    """By period and symbol."""
    changes: list[PriceChange] = field(default_factory=list)

    def read(self, entry: int, event: Checksums) -> None:
        """Take in the panel's next checksums, which are in the ledger entry with this number."""

        def note(kind: ChangeKind, symbol: str = "", period: str = "", size: float | None = None) -> None:
            self.changes.append(PriceChange(entry, event.through, kind, symbol, period, size))

        if self.sessions and event.sessions != self.sessions:
            note("grown" if event.sessions > self.sessions else "shrunk", size=abs(event.sessions - self.sessions))
        self.sessions = event.sessions
        for symbol, level in event.levels.items():
            if symbol in self.levels:
                note("rescaled", symbol, size=math.exp(level - self.levels[symbol]))
        self.levels |= event.levels
        for period, sums in event.returns.items():
            was_read = period in self.returns
            known = self.returns.setdefault(period, {})
            for symbol, value in sums.items():
                before = known.pop(symbol, None)
                if value is None:
                    note("removed", symbol, period)
                    continue
                known[symbol] = value
                if before is not None:
                    note("revised", symbol, period, abs(value - before))
                elif was_read:
                    note("added", symbol, period)
