"""Files with no header, whose columns the `headings` setting names."""

import pytest

from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.weights import read_weights
from prereg.protocol.errors import DataError

from support import needs_shared
from support.cases import reading, run_case, total_return

HEADINGS = ("date", "open", "close")
ROWS = "2024-01-02,1,2 / 2024-01-03,3,4"


@pytest.mark.parametrize("above", ["", " / ", "Daily bars / ", "Daily bars, 2024 / ", "Bars,daily /  / "])
def test_a_file_with_no_header_needs_headings(read, above):
    with pytest.raises(DataError, match=r"(?s)no header.*--headings"):
        read(above + ROWS)
    assert read(above + ROWS, headings=HEADINGS).fields["close"].dense().tolist() == [[2], [4]]


def test_a_file_with_a_header_keeps_it(read):
    assert read(f"date,close,open / {ROWS}", headings=HEADINGS).fields["close"].dense().tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("content", "headings", "message"),
    [
        (ROWS, ("date", "close"), "row 1 has 3 cells, and 2 headings"),
        (ROWS, (*HEADINGS, "volume"), "row 1 has 3 cells, and 4 headings"),
        (f"2024-01-32,5,6 / {ROWS}", HEADINGS, "row 1: '2024-01-32' is not a date"),
        ("45293,1,2 / 45294,3,4", HEADINGS, "row 1: '45293' is not a date"),
    ],
)
def test_headings_that_do_not_fit_are_refused(read, content, headings, message):
    with pytest.raises(DataError, match=message):
        read(content, headings=headings)


def test_rows_above_a_remark_are_not_taken_for_titles(read):
    content = f"{ROWS} / date,open,close / 2024-01-04,5,6"
    with pytest.raises(DataError, match="--headings"):
        read(content)
    assert read(content, headings=HEADINGS).fields["close"].dense().tolist() == [[2], [4], [6]]


def test_tapes_and_membership_tables_take_headings_too(read_with):
    tape = read_with(read_weights, "2024-01-31,A,0.5", headings=("date", "symbol", "weight"))
    assert tape.values.tolist() == [[0.5]]
    spells = read_with(read_membership, "A,2001-02-03, / B,,2005-06-30", headings=("symbol", "added", "removed"))
    assert [spell.symbol for spell in spells] == ["A", "B"]


@needs_shared
def test_the_case_of_metatrader(tmp_path):
    with pytest.raises(DataError, match='"headings"'):
        run_case("mt4_no_header", tmp_path / "default")
    edit = reading(headings=["date", "time", "open", "high", "low", "close", "volume"])
    # The other cases' -0.082989 is -0.082988 here, since these prices have one digit fewer.
    assert total_return(run_case("mt4_no_header", tmp_path, edit)) == pytest.approx(-0.082988, abs=5e-7)
