"""The series that a request needs are checked and joined, and the rest are not looked at."""

from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prereg.protocol.errors import DataError


@pytest.mark.parametrize("cell", ["0", "-3", "inf", "1e999", "abc", "12.5*", "#DIV/0!", "5%", "1.2.3", '"1,5"', "2K"])
def test_a_bad_price_is_refused_by_its_row(read, cell):
    with pytest.raises(DataError, match=r"A\.csv, row 6 \(A on 2024-01-04\)") as raised:
        read(f"Title /  / date,A / 2024-01-02,1.5 / 2024-01-03,1.6 / 2024-01-04,{cell}")
    assert raised.value.record == "bad data"


def test_a_request_sees_only_its_own_symbols_and_dates(read):
    content = "date,B,a,C / 2024-01-01,0,x,1 / 2024-01-02,1,2,0 / 2024-01-03,,,1 / 2024-01-04,3,,? / 2024-01-05,5,6,1"
    bars = read(content, ["B", "A"], start=date(2024, 1, 2), end=date(2024, 1, 4))
    assert bars.symbols == ("A", "B")
    assert bars.dates.tolist() == [date(2024, 1, 2), date(2024, 1, 4)]
    assert_array_equal(bars.fields["close"].dense(), [[2, 1], [np.nan, 3]])
    assert bars.fields["close"].dense().flags.c_contiguous


def test_files_are_joined_if_they_agree(read):
    content = "date,A / 2024-01-02,1 / 2024-01-03,2 / 2024-01-04,"
    bars = read(content, other_files={"0.csv": "date,A / 2024-01-03,2 / 2024-01-04,3"})
    assert bars.fields["close"].dense()[:, 0].tolist() == [1, 2, 3]
    with pytest.raises(DataError, match=r"2\.5 in 0\.csv, row 2.*2\.0 in A\.csv, row 3"):
        read(content, other_files={"0.csv": "date,A / 2024-01-03,2.5"})


def test_only_a_rate_may_be_sparse_zero_or_negative(read):
    with pytest.raises(DataError, match="is weekly"):
        read("date,A / 2024-01-05,1 / 2024-01-12,2 / 2024-01-19,3")
    bars = read("date,A / 2024-01-01,-0.5 / 2024-02-01,-0.25% / 2024-03-01,0", rates=["A"])
    assert bars.fields["close"].dense()[:, 0].tolist() == [-0.5, -0.25, 0]
