"""Encrypts each decision's salt and weights under the author's secret, so that a public ledger can carry them.

The key is scrypt of the secret, salted by the study's first lock. The cipher is AES-256-GCM, which also authenticates
the commitment's hash. What is encrypted has a weight for every symbol of the panel, held or not, so its length says
nothing about the positions.
"""

import base64
import hashlib
import json
import os
import struct
import zlib
from collections.abc import Mapping, Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from prereg.protocol.errors import IntegrityError, UsageError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Commitment
from prereg.protocol.ledger.openings import SALT_BYTES, DecisionKey, Opening, commitments_in, study_of

SECRET_VARIABLE = "PREREG_SECRET"
SHORTEST_SECRET = 32

_FEWEST_DISTINCT_CHARACTERS = 8
_HOW_TO_MAKE_ONE = (
    f"Make one with `openssl rand -hex 32`, keep it safe and out of Git, and set {SECRET_VARIABLE} to it."
)
_NONCE_BYTES = 12
_HEADER = struct.Struct(f"<{SALT_BYTES}s?I")
"""The salt, whether there are weights, and the number of symbols. The weights and then the symbols follow it."""


class Vault:
    """Seals and opens the commitments of one study.

    Args:
        ledger: The frozen study's ledger.
        secret: The author's secret. If None, it is read from the environment.

    Raises:
        UsageError: There is no secret, it is weak, or it is not the one that the ledger's commitments were made with.
    """

    def __init__(self, ledger: Ledger, secret: str | None = None) -> None:
        self._study = study_of(ledger)
        earlier = commitments_in(ledger)
        text = _checked_secret(secret, is_first_use=not earlier)
        key = hashlib.scrypt(os.fsencode(text), salt=self._study.encode(), n=2**14, r=8, p=1, dklen=32)
        self._cipher = AESGCM(key)
        if earlier and self._decrypt(earlier[0]) is None:
            raise UsageError(
                "This secret is not the one that the study's commitments were made with.",
                f"Set {SECRET_VARIABLE} to the secret of the first `prereg decide`. A study keeps one secret for good.",
            )

    def seal(self, key: DecisionKey, weights: Mapping[str, float] | None, symbols: Sequence[str]) -> Commitment:
        """Commit to a decision, with a fresh salt. Nothing is written.

        Args:
            key: The decision.
            weights: The target weights by symbol, or None to leave the holdings alone.
            symbols: All that could have been held. The commitment's length depends on these alone.
        """
        opening = Opening.of(self._study, key, weights)
        held = opening.weights or {}
        assert held.keys() <= set(symbols)
        header = _HEADER.pack(bytes.fromhex(opening.salt), weights is not None, len(symbols))
        numbers = struct.pack(f"<{len(symbols)}d", *(held.get(symbol, 0.0) for symbol in symbols))
        names = zlib.compress(json.dumps(list(symbols), separators=(",", ":")).encode())
        digest = sha256(opening.line)
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, header + numbers + names, digest.encode())
        return Commitment(
            panel=key.panel,
            strategy=key.strategy,
            seed=key.seed,
            session=key.session,
            sha256=digest,
            sealed_base64=base64.b64encode(sealed).decode(),
        )

    def open(self, commitment: Commitment) -> Opening:
        """The salt and weights behind a commitment. Raises `IntegrityError` unless they match its hash."""
        key = DecisionKey.of(commitment)
        plain = self._decrypt(commitment)
        if plain is None:
            raise IntegrityError(f"The commitment of {key} was altered, or made with another secret.")
        salt, has_weights, count = _HEADER.unpack_from(plain)
        numbers = struct.Struct(f"<{count}d")
        symbols = json.loads(zlib.decompress(plain[_HEADER.size + numbers.size :]))
        weights = dict(zip(symbols, numbers.unpack_from(plain, _HEADER.size), strict=True))
        opening = Opening.of(self._study, key, weights if has_weights else None, salt.hex())
        if not opening.opens(commitment, self._study):
            raise IntegrityError(f"The commitment of {key} was altered: it was made for another decision.")
        return opening

    def _decrypt(self, commitment: Commitment) -> bytes | None:
        try:
            sealed = base64.b64decode(commitment.sealed_base64)
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], commitment.sha256.encode())
        except (InvalidTag, ValueError):
            return None


def _checked_secret(given: str | None, is_first_use: bool) -> str:
    """The secret without the spaces and line ends around it, which files and CI settings add."""
    if given is None:
        given = os.environ.get(SECRET_VARIABLE, "")
    secret = given.strip()
    if not secret and is_first_use:
        raise UsageError("A live study needs a secret, which keeps its positions private.", _HOW_TO_MAKE_ONE)
    if not secret:
        raise UsageError(
            "The study's commitments are sealed, and no secret was given.",
            f"Set {SECRET_VARIABLE} to the secret of the first `prereg decide`.",
        )
    if is_first_use and (len(secret) < SHORTEST_SECRET or len(set(secret)) < _FEWEST_DISTINCT_CHARACTERS):
        raise UsageError(
            f"The secret is too easy to guess: it needs at least {SHORTEST_SECRET} random characters. Anyone who has "
            "the ledger can try guesses.",
            _HOW_TO_MAKE_ONE,
        )
    return secret
