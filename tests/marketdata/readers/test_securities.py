"""Different securities are never joined into one series, and one security is never cut in two."""

from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from prereg.protocol.errors import DataError

from support import needs_shared
from support.cases import frozen_case

# The first firm goes from OLD to NEW by way of a blank, and the second then takes OLD.
TICKERS = (
    "PERMNO,date,TICKER,close / 1,2024-01-02,OLD,1 / 1,2024-01-03,,2 / 1,2024-01-04,NEW,3 / 1,2024-01-05,NEW,4 / "
    "2,2024-01-04,OLD,30 / 2,2024-01-05,OLD,40"
)


def closes(bars):
    return bars.fields["close"].dense().T


@pytest.mark.parametrize("symbol", ["1", "NEW", "new"])
def test_a_security_keeps_its_history_through_a_change_of_ticker(read, symbol):
    assert_array_equal(closes(read(TICKERS, [symbol])), [[1, 2, 3, 4]])


@pytest.mark.parametrize("settings", [{}, {"symbol_column": "TICKER"}])
def test_a_ticker_stands_for_its_one_holder_within_the_dates(read, settings):
    with pytest.raises(DataError, match="OLD is the ticker of 2 different securities, '1', '2'"):
        read(TICKERS, ["OLD"], **settings)
    assert_array_equal(closes(read(TICKERS, ["OLD"], start=date(2024, 1, 3), **settings)), [[30, 40]])
    with pytest.raises(DataError, match="NEW is the ticker of '1' at other times"):
        read(TICKERS, ["NEW"], end=date(2024, 1, 3), **settings)


def test_a_ticker_that_changes_hands_between_files_is_noticed(read):
    later = {"later.csv": "permno,date,ticker,close / 2,2024-01-03,X,30"}
    with pytest.raises(DataError, match="2 different securities"):
        read("permno,date,ticker,close / 1,2024-01-02,X,1", ["X"], other_files=later)


def test_one_security_is_not_two_assets(read):
    with pytest.raises(DataError, match="are one security"):
        read(TICKERS, ["1", "NEW"])


def test_a_companys_issues_are_told_apart(read):
    content = "gvkey,iid,datadate,close / 001690,01,2024-01-02,1 / 001690,02,2024-01-03,50 / 007,01,2024-01-03,9"
    assert_array_equal(closes(read(content, ["001690-02", "007"])), [[50], [9]])
    with pytest.raises(DataError, match="'001690-01', '001690-02'"):
        read(content, ["001690"])


def test_a_row_with_no_identifier_goes_by_its_ticker(read):
    content = "permno,date,ticker,close / 1.0,2024-01-02,X,1 / ,2024-01-02,SPY,5 / NA,2024-01-02,QQQ,6"
    assert_array_equal(closes(read(content, ["1", "QQQ", "SPY"])), [[1], [6], [5]])
    with pytest.raises(DataError, match="row 5: the symbol is blank"):
        read(f"{content} / ,2024-01-03,,7")


def test_the_file_of_one_security_still_names_it(read):
    assert_array_equal(closes(read("permno,date,close / 1,2024-01-02,3 / 1,2024-01-03,4")), [[3, 4]])


@pytest.mark.parametrize(
    "content",
    [
        "date,ticker,close / 2024-01-02,XPC,1 / 2024-01-03,xpc,2 / 2024-01-04,Xpc,3 / 2024-01-04,XpC,25",
        "date,xpc,XpC / 2024-01-02,1, / 2024-01-03,2, / 2024-01-04,3,25",
    ],
)
def test_mixed_case_is_another_security_and_lower_case_is_not(read, content):
    assert_array_equal(closes(read(content, ["XPC", "XpC"])), [[1, 2, 3], [np.nan, np.nan, 25]])


@needs_shared
def test_the_spliced_case_ends_where_the_common_share_does(tmp_path):
    study, prices = frozen_case("case_spliced", tmp_path)
    with pytest.raises(DataError, match=r"XPC \(50 prices"):
        study.run(data=prices)


@pytest.mark.parametrize("permno", ["10,000", "10.000", "10 000", "10'000"])
def test_an_identifier_loses_a_thousands_mark(read, permno):
    content = f'PERMNO,date,close / "{permno}",2024-01-02,1 / 10000,2024-01-03,2 / 10001,2024-01-03,9'
    assert read(content, ["10000"]).fields["close"].dense().tolist() == [[1], [2]]
