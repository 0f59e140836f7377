"""A raw close is adjusted by what its file has for that, and is never passed off as adjusted, nor the reverse."""

from datetime import date

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prereg.protocol.errors import DataError

from support import needs_shared
from support.cases import run_case, total_return

# One share at 100 splits in two on the third day, and each new share pays 1 on the fourth.
RAW = [100, 102, 52, 50, 51]
SPLITS_ONLY = [100, 102, 104, 100, 102]
TOTAL = [100, 102, 104, 102, 104.04]
RETURNS = ["", 0.02, 104 / 102 - 1, 102 / 104 - 1, 0.02]
SPLIT = [1, 1, 2, 1, 1]
DIVIDEND = [0, 0, 0, 1, 0]
OPEN = [0.99 * close for close in RAW]
VOLUME = [10, 10, 20, 20, 20]
EVERY_FIELD = ("close", "open", "raw_close", "volume")


def table(columns, rows=range(5)):
    lines = [",".join([f"2024-01-0{row + 1}", *(str(cells[row]) for cells in columns.values())]) for row in rows]
    return " / ".join([",".join(["date", *columns]), *lines])


def column(bars, name="close"):
    return bars.fields[name].dense()[:, 0]


def bar(close="close", open_="open", volume="volume"):
    return {close: RAW, open_: OPEN, volume: VOLUME}


VENDORS = {
    "events": (bar() | {"split": SPLIT, "dividend": DIVIDEND}, TOTAL),
    "blank events": (bar() | {"Split Ratio": ["", 0, 2, "", ""], "Ex-Dividend": ["", "", "", 1, ""]}, TOTAL),
    "Tiingo without adjClose": (bar() | {"splitFactor": SPLIT, "divCash": DIVIDEND}, TOTAL),
    "Tushare": (bar(volume="vol") | {"adj_factor": [3, 3, 6, 6.12, 6.12]}, TOTAL),
    "J-Quants' factor alone": (bar() | {"AdjustmentFactor": [1, 1, 0.5, 1, 1]}, SPLITS_ONLY),
    "CRSP's factor": (bar("PRC", "OPENPRC", "VOL") | {"CFACPR": [4, 4, 2, 2, 2]}, SPLITS_ONLY),
    "CRSP's return": (bar("PRC", "OPENPRC", "VOL") | {"RET": RETURNS, "CFACPR": [4, 4, 2, 2, 2]}, TOTAL),
    "Compustat": (
        bar("prccd", "prcod", "cshtrd") | {"ajexdi": [2, 2, 1, 1, 1], "trfd": [1.5, "", 1.5, 1.53, 1.53]},
        TOTAL,
    ),
    "Compustat with no dividend": (
        bar("prccd", "prcod", "cshtrd") | {"ajexdi": [2, 2, 1, 1, 1], "trfd": [""] * 5},
        SPLITS_ONLY,
    ),
    "J-Quants": (bar() | {"AdjustmentFactor": [1, 1, 0.5, 1, 1], "AdjustmentClose": SPLITS_ONLY}, SPLITS_ONLY),
    "Alpha Vantage": (
        bar("4. close", "1. open", "6. volume") | {"5. adjusted close": TOTAL, "8. split coefficient": SPLIT},
        TOTAL,
    ),
    "a close that jumps beside its adjusted one": (bar() | {"adjusted_close": TOTAL}, TOTAL),
    "Sharadar": (
        {
            "open": [0.99 * close / 2 for close in SPLITS_ONLY],
            "close": [close / 2 for close in SPLITS_ONLY],
            "volume": [20] * 5,
            "closeadj": TOTAL,
            "closeunadj": RAW,
        },
        TOTAL,
    ),
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_each_vendors_file_gives_the_holders_return(read, vendor):
    columns, expected = VENDORS[vendor]
    bars = read(table(columns), fields=EVERY_FIELD)
    assert_allclose(column(bars), expected, rtol=1e-14)
    assert_allclose(column(bars, "open"), 0.99 * np.array(expected), rtol=1e-14)
    assert_array_equal(column(bars, "raw_close"), RAW)
    assert_array_equal(column(bars, "volume"), VOLUME)


@pytest.mark.parametrize("vendor", ["events", "Tushare", "CRSP's return", "Compustat"])
def test_neither_the_order_of_rows_nor_their_division_among_files_matters(read, vendor):
    columns, _ = VENDORS[vendor]
    whole = column(read(table(columns)))
    parts = read(table(columns, [1, 0]), other_files={"later.csv": table(columns, [4, 3, 3, 2])}, symbol="A")
    assert_array_equal(column(parts), whole)


@pytest.mark.parametrize("vendor", ["events", "Tushare", "CRSP's return", "CRSP's factor"])
def test_no_price_depends_on_a_later_event(read, vendor):
    content = table(VENDORS[vendor][0])
    assert_array_equal(column(read(content, end=date(2024, 1, 2))), column(read(content))[:2])


@pytest.mark.parametrize(
    "columns",
    [
        {"Close": TOTAL, "Dividends": DIVIDEND, "Stock Splits": [0, 0, 2, 0, 0]},
        {"Close": RAW, "Stock Splits": [0, 0, 2, 0, 0]},
        {"close": TOTAL, "dividend": DIVIDEND},
        {"close": TOTAL, "split": [1, 1, 1.05, 1, 1]},
        {"close": TOTAL, "adj_factor": [3, 3, 6, 6.12, 6.12]},
        {"close": TOTAL, "adj_factor": [3, 3, 3, 3.06, 3.06]},
        {"close": TOTAL, "trfd": [1, 1, 1, 1.02, 1.02]},
        {"close": RAW, "total_return": RETURNS},
    ],
)
def test_a_close_that_may_be_adjusted_already_needs_a_setting(read, columns):
    with pytest.raises(DataError, match=r'row \d.*not clear whether the close[\s\S]*"close_is"'):
        read(table(columns))
    assert_array_equal(column(read(table(columns), close_is="adjusted")), next(iter(columns.values())))


@pytest.mark.parametrize(
    "adjuster",
    [
        {"dividend": DIVIDEND, "Stock Splits": SPLIT},
        {"total_return": RETURNS},
        {"adj_factor": [3, 3, 6, 6.12, 6.12]},
        {"pct_chg": ["", *(100 * value for value in RETURNS[1:])]},
        {"return": ["", *np.log1p(RETURNS[1:])]},
    ],
)
def test_a_close_that_is_said_to_be_raw_is_adjusted(read, adjuster):
    assert_allclose(column(read(table({"close": RAW} | adjuster), close_is="raw")), TOTAL, rtol=1e-14)


@pytest.mark.parametrize(
    "beside",
    [
        {"Dividends": [0] * 5, "Stock Splits": [0] * 5},
        {"Dividends": [1, 0, 0, 0, 0], "Stock Splits": [0, 0, 2, 0, 0]},
        {"return": RETURNS},
        {"return": [*RETURNS[1:], "n.c."]},
        {"split": ["train", "train", "train", "test", "test"]},
    ],
    ids=["no event", "a split that left no jump", "its own change", "the next day's change", "labels"],
)
def test_a_close_is_left_alone_where_nothing_is_in_doubt(read, beside):
    assert_array_equal(column(read(table({"close": TOTAL} | beside))), TOTAL)


def test_a_factor_that_never_changes_does_not_show_a_close_to_be_raw(read):
    with pytest.raises(DataError, match="reads raw_close"):
        read(table({"close": TOTAL, "adj_factor": [3] * 5}), fields=("close", "raw_close"))


def test_an_event_on_a_row_without_a_close_counts_at_the_next(read):
    columns = {"close": [100, 102, "", "", 50], "split": SPLIT, "dividend": DIVIDEND}
    assert_allclose(column(read(table(columns))), [100, 102, 102])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"close": RAW, "split": [1, 1, 0.5, 1, 1]}, "row 4.*the opposite way"),
        ({"close": RAW, "split": [1, 1, "2:1", 1, 1]}, "row 4.*the split '2:1' is not a number"),
        ({"PRC": SPLITS_ONLY, "CFACPR": [2, 2, 1, 1, 1]}, "row 4.*without a jump"),
        ({"prccd": RAW, "ajexdi": [0, 0, 1, 1, 1]}, r"row 2.*divisor is 0\.0"),
    ],
)
def test_a_faulty_adjuster_is_refused(read, columns, message):
    with pytest.raises(DataError, match=message):
        read(table(columns))


def test_an_adjusted_file_is_not_joined_to_a_raw_one(read):
    later = {"later.csv": table({"close": RAW}, [4])}
    with pytest.raises(DataError, match="not adjusted in the same way"):
        read(table({"close": RAW, "split": SPLIT}, range(4)), other_files=later, symbol="A")


@pytest.mark.parametrize(
    "columns",
    [{"close": RAW}, {"A": RAW}, {"Close": RAW, "Adj Close": [0.98 * close for close in RAW]}],
    ids=["one close", "wide", "Yahoo's"],
)
def test_raw_close_is_refused_until_something_says_that_it_is_raw(read, columns):
    with pytest.raises(DataError, match=r"reads raw_close[\s\S]*close_is[\s\S]*`close \* volume`"):
        read(table(columns), fields=("close", "raw_close"))
    assert_array_equal(column(read(table(columns), fields=("close", "raw_close"), close_is="raw"), "raw_close"), RAW)


@pytest.mark.parametrize(("heading", "values"), [("Adj Close", None), ("return", "returns")])
def test_no_setting_makes_an_adjusted_close_or_an_index_raw(read, heading, values):
    with pytest.raises(DataError, match="reads raw_close"):
        read(table({heading: RAW}), fields=("close", "raw_close"), close_is="raw", values=values)


def test_an_unreadable_open_is_not_hidden_by_an_unreadable_close_on_another_date(read):
    columns = {"open": [1, 1, 1, "x", 1], "close": ["?", 1, 1, 1, 1], "adj close": [2] * 5}
    with pytest.raises(DataError, match=r"row 5.*the open 'x'"):
        read(table(columns), fields=("close", "open"), start=date(2024, 1, 2))


def test_only_an_adjusted_close_sets_the_scale_of_the_open(read):
    content = table({"open": [90] * 5, "close": [100] * 5, "Ask": [101] * 5, "TRI": [200] * 5})
    fields = ("close", "open")
    assert column(read(content, fields=fields, price_column="Ask"), "open")[0] == 90
    assert column(read(content, price_column="TRI"))[0] == 200
    with pytest.raises(DataError, match="close_is"):
        read(content, fields=fields, price_column="TRI")
    assert column(read(content, fields=fields, price_column="TRI", close_is="adjusted"), "open")[0] == 180
    assert column(read(content, fields=fields, price_column="TRI", close_is="raw"), "open")[0] == 90


@needs_shared
@pytest.mark.parametrize("case", ["adjustmentclose_ignored", "crsp_prc_beside_ret", "split_column", "alpha_vantage"])
def test_the_market_cases(case, tmp_path):
    assert total_return(run_case(case, tmp_path)) == pytest.approx(-0.082989, abs=1e-6)
