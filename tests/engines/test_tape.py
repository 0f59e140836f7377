"""The canonical forms in which tapes are hashed and stored."""

import gzip
import hashlib
import json

import numpy as np
import pytest

from prereg.engines.tape import Tape, check_size, load, store
from prereg.protocol.errors import ProtocolError

DATES = np.array(["2020-01-02", "2020-02-03"], dtype="datetime64[D]")
TAPE = Tape(DATES, ('A"B', "É"), np.array([[1 / 3, -0.0], [1e-7, -0.25]]), 2)


def test_the_records_form_is_the_published_one():
    records = [
        {"decision_timestamp": f"{day}T00:00:00Z", "symbol": symbol, "target_weight": weight}
        for day, row in zip(DATES, [[1 / 3, 0.0], [1e-7, -0.25]], strict=True)
        for symbol, weight in zip(TAPE.symbols, row, strict=True)
    ]
    document = {"schema_version": 1, "max_gross": 2.0, "symbols": TAPE.symbols, "records": records}
    text = json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    assert (store(TAPE, "records").content, store(TAPE, "records").sha256) == (text, hashlib.sha256(text).hexdigest())


def test_the_compact_hash_is_of_the_uncompressed_file():
    stored = store(TAPE, "compact")
    assert stored.sha256 == hashlib.sha256(gzip.decompress(stored.content)).hexdigest()


def test_a_long_compact_tape_is_its_header_and_then_every_weight():
    weights = np.random.default_rng(0).normal(size=(700, 300))
    tape = Tape(DATES[0] + np.arange(700), tuple(f"S{number:03}" for number in range(300)), weights, 2)
    header, _, rest = gzip.decompress(store(tape, "compact").content).partition(b"\n")
    assert json.loads(header)["symbols"] == list(tape.symbols)
    assert rest == weights.astype("<f8").tobytes()


@pytest.mark.parametrize("form", ["records", "compact"])
def test_a_tape_reads_back_exactly(form):
    stored, tape = load(store(TAPE, form).content, form)
    assert (stored.sha256, tape.symbols) == (store(TAPE, form).sha256, TAPE.symbols)
    assert np.array_equal(tape.weights, TAPE.weights)
    assert np.array_equal(tape.dates, DATES)


@pytest.mark.parametrize("form", ["records", "compact"])
def test_anything_but_the_canonical_form_is_refused(form):
    content = store(TAPE, form).content
    unordered = store(Tape(DATES[::-1], TAPE.symbols, TAPE.weights, 2), form).content
    for bad in (b"", b"[]", content[:-3], content + b" ", unordered, gzip.compress(b"{}\n" + bytes(10**7))):
        with pytest.raises(ValueError, match=r"\w"):
            load(bad, form)


def test_a_tape_too_bulky_for_records_names_the_setting():
    with pytest.raises(ProtocolError, match="tape_form"):
        check_size(6000, 1000, "records")
