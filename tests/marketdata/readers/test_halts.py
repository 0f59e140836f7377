"""Sessions with a price at which nothing could be traded."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prereg.marketdata.canonical import all_fields_sha256, canonical_sha256
from prereg.protocol.errors import DataError


def table(*rows, first_day=1):
    dated = [f"2024-01-{day:02},{row}" for day, row in enumerate(rows, first_day)]
    return " / ".join(["date,open,low,close,volume", *dated])


def halted_rows(bars):
    return [] if bars.halted is None else bars.halted.nonzero().rows.tolist()


@pytest.mark.parametrize(
    ("rows", "halted"),
    [
        (["1,1,1,5", "2,2,2,5", "2,2,2,0", "2,2,2,", "3,3,3,5"], [2, 3]),
        (["1,1,1,5", "2,2,2,5", "2,2,2,5", "3,3,3,0"], []),
        (["1,1,1,0", "2,2,2,0", "2,2,2,0", "3,3,3,5"], []),
        (["1,1,1,5", "2,2,2,5", *["2,2,2,0"] * 4], [2, 3, 4, 5]),
        (["1,1,1,5", "2,2,2,5", "0,0,2,5", "3,3,3,5"], [2]),
        (["0,0,1,5", "0,0,2,5", "0,0,3,5"], []),
        (["1,1,1,5", "2,2,2,5", "0,0,3,5", "0,0,4,0", "5,5,5,5"], [3]),
    ],
    ids=["no volume", "one sign alone", "seldom any volume", "mostly halted", "open of 0", "never an open", "traded"],
)
@pytest.mark.parametrize("fields", [("close",), ("close", "low", "open", "volume")])
def test_which_sessions_are_halted_whatever_fields_are_read(read, rows, halted, fields):
    assert halted_rows(read(table(*rows), fields=fields)) == halted


@pytest.mark.parametrize("later_rows", [0, 5])
def test_with_no_volume_an_open_of_zero_beside_a_new_close_is_no_halt_whatever_follows(read, later_rows):
    rows = ["0,1", "0,2", "0,3", *(f"{close},{close}" for close in range(4, 5 + later_rows))]
    text = " / ".join(["date,open,close", *(f"2024-01-{day:02},{row}" for day, row in enumerate(rows, 1))])
    assert halted_rows(read(text)) == []


def test_an_open_of_zero_is_missing_and_a_low_of_zero_alone_is_refused(read):
    bars = read(table("1,1,1,5", "0,0,1,0"), fields=("close", "open", "low"))
    assert_array_equal(bars.fields["open"].dense()[:, 0], [1, np.nan])
    assert_array_equal(bars.fields["low"].dense()[:, 0], [1, np.nan])
    with pytest.raises(DataError, match=r"the low is 0\.0"):
        read(table("1,1,1,5", "1,0,1,5"), fields=("close", "low"))


def test_a_halt_is_seen_at_the_start_of_a_second_file(read):
    later = {"later.csv": table("2,2,2,0", "3,3,3,5", first_day=3)}
    assert halted_rows(read(table("1,1,1,5", "2,2,2,5"), other_files=later, symbol="A")) == [2]


def test_halts_are_hashed(read):
    one = read(table("1,1,1,5", "1,1,1,0", "1,1,1,5"))
    other = read(table("1,1,1,5", "1,1,1,5", "1,1,1,0"))
    closes = canonical_sha256(one)
    assert closes == canonical_sha256(other)
    assert len({all_fields_sha256(bars, closes) for bars in (one, other, replace(one, halted=None))}) == 3
