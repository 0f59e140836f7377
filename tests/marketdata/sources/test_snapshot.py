"""Snapshots keep halts and currencies, and those of the first release still give the hashes in its ledger."""

from dataclasses import replace

import numpy as np
import pytest

from prereg.marketdata.bars import Bars
from prereg.marketdata.canonical import all_fields_sha256, canonical_sha256
from prereg.marketdata.packed import Packed
from prereg.marketdata.sources import snapshot
from prereg.protocol.errors import DataError

from support.lifecycle import events
from support.records import FIXTURES, opened

HALTED = np.array([[False, False], [False, True], [True, True]])
DATES = np.arange("2020-01-01", "2020-01-04", dtype="datetime64[D]")
BARS = replace(Bars.of_matrices(DATES, ("A", "B"), {"close": np.ones((3, 2))}), halted=Packed.of(HALTED))


def bars_sha256(bars):
    return all_fields_sha256(bars, canonical_sha256(bars))


def test_halts_and_currencies_are_kept():
    content = snapshot.dump(BARS, {"B": "GBp", "A": "USD"})
    loaded = snapshot.load(content)
    np.testing.assert_array_equal(loaded.halted.dense(), HALTED)
    assert bars_sha256(loaded) == bars_sha256(BARS) != bars_sha256(replace(BARS, halted=None))
    assert snapshot.currencies_in(content) == {"A": "USD", "B": "GBp"}
    assert snapshot.dump(loaded, {"A": "USD", "B": "GBp"}) == content


@pytest.mark.parametrize("count", [b"2", b"9"])
def test_a_wrong_count_of_halts_is_damage(count):
    with pytest.raises(DataError, match="damaged"):
        snapshot.load(snapshot.dump(BARS).replace(b'"halts": 3', b'"halts": ' + count))


def test_snapshots_of_the_first_release_are_unchanged(tmp_path):
    study = opened(FIXTURES / "0.1.0" / "rules", tmp_path / "study")
    retrievals = [each for each in events(study.folder, "retrieval") if each.snapshot_sha256]
    assert retrievals
    for retrieval in retrievals:
        content = snapshot.read_snapshot(study.folder, retrieval)
        bars = snapshot.load(content)
        assert bars_sha256(bars) == retrieval.bars_sha256
        assert snapshot.currencies_in(content) == {}
        assert snapshot.dump(bars) == content
