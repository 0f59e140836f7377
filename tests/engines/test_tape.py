"""The canonical forms in which tapes are hashed and stored."""

import gzip
import hashlib
import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from prereg.engines.positions import Positions, write_npz
from prereg.engines.tape import Tape, check_size, load, store
from prereg.marketdata.layout import Layout
from prereg.marketdata.packed import Packed
from prereg.protocol.errors import ProtocolError

DATES = np.array(["2020-01-02", "2020-02-03"], dtype="datetime64[D]")
TAPE = Tape(DATES, ('A"B', "É"), np.array([[1 / 3, -0.0], [1e-7, -0.25]]), 2)


def records_bytes(tape):
    records = [
        {"decision_timestamp": f"{day}T00:00:00Z", "symbol": symbol, "target_weight": weight + 0.0}
        for day, row in zip(tape.dates, tape.weights.tolist(), strict=True)
        for symbol, weight in zip(tape.symbols, row, strict=True)
    ]
    document = {"schema_version": 1, "max_gross": 2.0, "symbols": tape.symbols, "records": records}
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()


def compact_bytes(tape):
    header = {"dates": [str(day) for day in tape.dates], "max_gross": 2.0, "schema_version": 1, "symbols": tape.symbols}
    line = json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
    return line + b"\n" + (tape.weights + 0.0).astype("<f8").tobytes()


CANONICAL = {"records": records_bytes, "compact": compact_bytes}


def canonical_file(tape, form):
    return records_bytes(tape) if form == "records" else gzip.compress(compact_bytes(tape))


def ragged(decisions, symbols, life, share=0.5):
    """A tape in blocks, whose symbols list one after another, and are held on a share of their dates."""
    first = np.linspace(-life, decisions, symbols).astype(np.intp)
    layout = Layout.in_blocks(decisions, first, first + life, block_rows=life // 2)
    random = np.random.default_rng(0)
    packed = Packed(layout, random.normal(size=layout.n_cells) * (random.random(layout.n_cells) < share))
    for _, block in packed.blocks():
        block[:, -1] = 0
    return Tape(DATES[0] + np.arange(decisions), tuple(f"S{number:04}" for number in range(symbols)), packed, 2)


def test_a_small_tape_of_records_is_stored_in_the_published_form():
    assert store(TAPE, "records").content == records_bytes(TAPE)


@pytest.mark.parametrize("form", CANONICAL)
@pytest.mark.parametrize("tape", [TAPE, ragged(700, 120, 40), ragged(300, 90, 20, share=0)])
def test_a_tape_has_its_canonical_hash_and_reads_back_exactly_however_it_is_stored(tape, form):
    stored = store(tape, form)
    assert stored.sha256 == hashlib.sha256(CANONICAL[form](tape)).hexdigest()
    for content in (stored.content, canonical_file(tape, form)):
        loaded = load(content, form)
        back = loaded.tape()
        assert (loaded.sha256, back.symbols, back.max_gross) == (stored.sha256, tape.symbols, 2)
        assert np.array_equal(back.weights, tape.weights)
        assert np.array_equal(back.dates, tape.dates)


def test_numpy_alone_opens_a_file_of_positions():
    arrays = np.load(io.BytesIO(store(TAPE, "compact").content))
    assert np.array_equal(arrays["dates"].repeat(arrays["counts"]), DATES[[0, 1, 1]])
    assert arrays["symbols"][arrays["columns"]].tolist() == ['A"B', 'A"B', "É"]
    assert arrays["weights"].tolist() == [1 / 3, 1e-7, -0.25]


def test_a_ragged_tape_takes_bytes_and_memory_for_its_positions_alone():
    tape = ragged(5000, 4000, 50)
    dense_bytes = 8 * 5000 * 4000
    tracemalloc.start()
    stored = store(tape, "compact")
    load(stored.content, "compact").tape().newly_opened()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(stored.content) < 10 * np.count_nonzero(tape.packed.cells)
    assert peak_bytes < dense_bytes / 5


def test_newly_opened_weight_is_that_in_assets_not_held_before():
    tape = ragged(200, 60, 10)
    previous = np.vstack([np.zeros(60), tape.weights[:-1]])
    np.testing.assert_allclose(tape.newly_opened(), (np.abs(tape.weights) * (previous == 0)).sum(axis=1), rtol=1e-14)


@pytest.mark.parametrize("form", CANONICAL)
def test_anything_but_the_canonical_form_is_refused(form):
    content = canonical_file(TAPE, form)
    unordered = Tape(DATES[::-1], TAPE.symbols, TAPE.weights, 2)
    too_long = gzip.compress(compact_bytes(TAPE) + bytes(10**7))
    negative_zero = gzip.compress(compact_bytes(TAPE).replace(bytes(8), np.array(-0.0, "<f8").tobytes()))
    bad_files = [b"", b"[]", content[:-3], content + b" ", too_long, negative_zero, gzip.compress(b"{}\n")]
    for bad in (*bad_files, canonical_file(unordered, form), store(unordered, form).content):
        with pytest.raises(ValueError, match=r"\w"):
            load(bad, form)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"prices": np.ones(3)}, "its arrays are not"),
        ({"weights": np.ones(10**6)}, "weights is too large"),
        ({"weights": np.ones(2)}, "does not have the positions"),
        ({"weights": np.ones(3, "<f4")}, "wrong type"),
        ({"weights": np.array([1, 2, None])}, "allow_pickle"),
        ({"weights": np.array([1.0, 0.0, 1.0])}, "or zero"),
        ({"columns": np.array([0, 1, 1], "<u2")}, "out of order"),
        ({"columns": np.array([0, 0, 2], "<u2")}, "of no symbol"),
        ({"counts": np.array([0, 3], "<u2")}, "more positions"),
        ({"symbols": np.array(["A" * 101, "B"])}, "too long"),
    ],
)
def test_an_unsound_file_of_positions_is_refused(changes, words):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **{**np.load(io.BytesIO(store(TAPE, "compact").content)), **changes})
    with pytest.raises(ValueError, match=words):
        load(buffer.getvalue(), "compact")


def test_symbols_of_no_width_are_refused_before_they_are_listed():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, array in np.load(io.BytesIO(store(TAPE, "compact").content)).items():
            with archive.open(f"{name}.npy", "w") as member:
                if name == "symbols":
                    header = {"descr": "<U0", "fortran_order": False, "shape": (10**6,)}
                    np.lib.format.write_array_header_1_0(member, header)
                else:
                    np.lib.format.write_array(member, array)
    with pytest.raises(ValueError, match="symbols are empty"):
        load(buffer.getvalue(), "records")


def test_a_damaged_file_of_positions_is_refused_or_is_the_same_tape():
    stored = store(TAPE, "compact")
    assert zipfile.is_zipfile(io.BytesIO(stored.content))
    for at in range(len(stored.content)):
        flipped = bytearray(stored.content)
        flipped[at] ^= 1 << at % 8
        for damaged in (stored.content[:at], bytes(flipped)):
            try:
                assert load(damaged, "compact").sha256 == stored.sha256
            except ValueError:
                continue


@pytest.mark.parametrize("form", CANONICAL)
def test_both_forms_have_one_limit(form):
    check_size(15_000, 10_000, form)
    with pytest.raises(ProtocolError, match="limit of 150,000,000 weights"):
        check_size(15_001, 10_000, form)


def test_a_sparse_tape_may_decide_daily_on_20000_symbols_for_60_years():
    check_size(15_120, 20_000, "compact", is_sparse=True)
    with pytest.raises(ProtocolError, match="limit of 400,000,000 weights"):
        check_size(20_001, 20_000, "compact", is_sparse=True)


def test_a_small_file_that_counts_too_many_positions_is_refused_unread():
    dates = np.datetime64("1960-01-01") + np.arange(15_000)
    symbols = tuple(f"S{number:05}" for number in range(20_000))
    counts = np.full(len(dates), 10_001)
    content = write_npz(Positions(1.0, dates, symbols, counts, np.empty(0, np.uint16), np.empty(0)))
    with pytest.raises(ValueError, match="more positions than any tape"):
        load(content, "compact")
