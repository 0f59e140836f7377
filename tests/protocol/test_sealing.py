"""Commitments hide a decision, open only with the secret, and can be checked by a stranger."""

import hashlib
from dataclasses import replace
from datetime import date

import pytest

from prereg.protocol.errors import IntegrityError, UsageError
from prereg.protocol.ledger.chain import Ledger, parse_ledger
from prereg.protocol.ledger.events import Freeze
from prereg.protocol.ledger.openings import DecisionKey, Opening, commitments_in
from prereg.protocol.ledger.sealing import Vault

from support.clocks import SECRET, SetClock

NOW = SetClock("2020-01-31 22:00")()
STUDY = "a" * 64
FROZEN = Ledger().extended(Freeze(lock_sha256=STUDY, protocol_sha256="b" * 64), NOW)
KEY = DecisionKey("main", "trend", "deterministic", date(2020, 1, 31))
SYMBOLS = ["BBB", "AAA", "ÄÖ 1"]
DECISIONS = [None, {}, {"AAA": 1.0}, {"AAA": 1 / 3, "BBB": -1e-300, "ÄÖ 1": 0.1 + 0.2}]


@pytest.fixture(scope="module")
def vault():
    return Vault(FROZEN, SECRET)


@pytest.mark.parametrize("weights", DECISIONS)
def test_a_stored_commitment_opens_to_the_same_bits(vault, weights):
    stored = parse_ledger(FROZEN.extended(vault.seal(KEY, weights, SYMBOLS), NOW).content)
    opening = Vault(stored, f" {SECRET}\n").open(commitments_in(stored)[0])
    assert opening.weights == weights
    assert Opening.parse(opening.line) == opening


def test_a_stranger_can_recompute_the_hash(vault):
    commitment = vault.seal(KEY, {"BBB": 0.25, "AAA": 0.5, "ÄÖ 1": -0.0}, SYMBOLS)
    line = (
        f'{{"study":"{STUDY}","panel":"main","strategy":"trend","seed":"deterministic","session":"2020-01-31",'
        f'"salt":"{vault.open(commitment).salt}","weights":{{"AAA":0.5,"BBB":0.25}}}}\n'
    )
    assert hashlib.sha256(line.encode()).hexdigest() == commitment.sha256
    with pytest.raises(IntegrityError, match="rewritten"):
        Opening.parse(line.replace("0.5", "0.50").encode())


def test_neither_the_length_nor_the_hash_gives_the_positions_away(vault):
    commitments = [vault.seal(KEY, weights, SYMBOLS) for weights in DECISIONS * 2]
    assert len({len(each.model_dump_json()) for each in commitments}) == 1
    assert len({each.sha256 for each in commitments}) == len(commitments)


def test_a_commitment_cannot_be_moved_to_another_decision_or_study(vault):
    commitment = vault.seal(KEY, {"AAA": 1.0}, SYMBOLS)
    with pytest.raises(IntegrityError, match="another decision"):
        vault.open(commitment.model_copy(update={"session": date(2020, 2, 28)}))
    other = vault.seal(replace(KEY, strategy="other"), {"BBB": 1.0}, SYMBOLS)
    for sealed in (other.sealed_base64, "", "é"):
        with pytest.raises(IntegrityError, match="altered"):
            vault.open(commitment.model_copy(update={"sealed_base64": sealed}))
    assert not vault.open(commitment).opens(commitment, "c" * 64)


@pytest.mark.parametrize(("secret", "fault"), [("", "needs a secret"), ("hunter2", "guess"), ("ab" * 20, "guess")])
def test_a_weak_secret_is_refused(secret, fault):
    with pytest.raises(UsageError, match=fault):
        Vault(FROZEN, secret)


def test_the_secret_comes_from_the_environment_and_never_changes(vault, monkeypatch):
    ledger = FROZEN.extended(vault.seal(KEY, {}, SYMBOLS), NOW)
    monkeypatch.setenv("PREREG_SECRET", SECRET)
    assert Vault(ledger).open(commitments_in(ledger)[0]).weights == {}
    with pytest.raises(UsageError, match="not the one") as refusal:
        Vault(ledger, SECRET[::-1])
    assert SECRET[::-1] not in str(refusal.value)
    monkeypatch.delenv("PREREG_SECRET")
    with pytest.raises(UsageError, match="no secret was given"):
        Vault(ledger)
