"""What a commitment hides: one decision's target weights, and the salt that keeps its hash from being guessed.

An opening is one line of JSON, and its commitment holds the SHA-256 of that line, newline included.
"""

import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Self

from pydantic import ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Commitment, Digest, Freeze
from prereg.protocol.strict import Strict

SALT_BYTES = 32


@dataclass(frozen=True, order=True)
class DecisionKey:
    """Names one decision. A ledger may hold at most one commitment for each."""

    panel: str
    strategy: str
    seed: str
    session: date

    @classmethod
    def of(cls, record: "Commitment | Opening") -> Self:
        """The decision that a commitment or an opening is for."""
        return cls(record.panel, record.strategy, record.seed, record.session)

    def __str__(self) -> str:
        seed = f" (seed {self.seed})" if self.seed.isdigit() else ""
        return f"{self.strategy}{seed} on {self.panel} for {self.session}"


class Opening(Strict):
    """A decision in the clear."""

    study: Digest
    """The hash of the study's first lock."""
    panel: str
    strategy: str
    seed: str
    session: date
    salt: Digest
    weights: dict[str, float] | None
    """The target weights that are not zero, by ticker. If null, the holdings are left alone."""

    @classmethod
    def of(cls, study: str, key: DecisionKey, weights: Mapping[str, float] | None, salt: str | None = None) -> Self:
        """The opening of a decision, with a fresh salt unless one is given."""
        held = None
        if weights is not None:
            held = {symbol: float(weights[symbol]) for symbol in sorted(weights) if weights[symbol] != 0}
        return cls(
            study=study,
            panel=key.panel,
            strategy=key.strategy,
            seed=key.seed,
            session=key.session,
            salt=salt or secrets.token_hex(SALT_BYTES),
            weights=held,
        )

    @classmethod
    def parse(cls, line: bytes) -> Self:
        """Read a stored opening. Raises `IntegrityError` unless `line` is exactly the result's `line`."""
        try:
            opening = cls.model_validate_json(line)
        except ValidationError:
            raise IntegrityError("A revealed commitment is not a decision's salt and weights.") from None
        if opening.line != line:
            raise IntegrityError(f"The revealed commitment of {DecisionKey.of(opening)} was rewritten.")
        return opening

    @property
    def line(self) -> bytes:
        """The bytes that are hashed. Stored records depend on this form, so it never changes."""
        fields = {
            "study": self.study,
            "panel": self.panel,
            "strategy": self.strategy,
            "seed": self.seed,
            "session": self.session.isoformat(),
            "salt": self.salt,
            "weights": self.weights,
        }
        return json.dumps(fields, separators=(",", ":")).encode() + b"\n"

    def opens(self, commitment: Commitment, study: str) -> bool:
        """Whether this is what was committed, in the study whose first lock has the hash `study`."""
        is_for_it = self.study == study and DecisionKey.of(self) == DecisionKey.of(commitment)
        return is_for_it and sha256(self.line) == commitment.sha256


def study_of(ledger: Ledger) -> str:
    """The hash of the first lock in a frozen study's ledger, which ties commitments to the study."""
    return next(entry.event.lock_sha256 for entry in ledger.entries if isinstance(entry.event, Freeze))


def commitments_in(ledger: Ledger) -> list[Commitment]:
    """The ledger's commitments, earliest first."""
    return [entry.event for entry in ledger.entries if isinstance(entry.event, Commitment)]
