"""Datasets as people save them, and the rows that are refused."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata.datasets import DatasetRequest
from prereg.marketdata.readers.datasets import read_dataset
from prereg.protocol.errors import DataError
from prereg.protocol.spec.datasets import Availability, Dataset
from prereg.protocol.spec.reading import ReadSettings


def read(content, columns=("book",), kind="per_symbol", symbols=("AAA", "BBB"), constants=(), reading=(), **available):
    available = Availability(**(available or {"after_days": 0}))
    dataset = Dataset(kind=kind, file="f.csv", columns=columns, available=available, expires_after_days=None)
    symbols = symbols if kind == "per_symbol" else ()
    request = DatasetRequest("funda", dataset, symbols, date(2030, 1, 1), dict(constants), frozenset({"book"}))
    content = content.encode() if isinstance(content, str) else content
    return read_dataset(content, request, [ReadSettings(**dict(reading))])


LONG = "date,symbol,book\n2020-03-31,AAA,-1.5\n2020-06-30,AAA,2\n2020-06-30,BBB,3\n"


@pytest.mark.parametrize(
    "content",
    [
        "date,AAA,BBB,ZZZ\n2020-03-31,-1.5,,oops\n2020-06-30,2,3,4\n",
        ",aaa,bbb\n2020Q1,-1.5,\n2020Q2,2,3\n",
        "Ticker;Quarter;Book;Other\nbbb;Q2 2020;3;x\nAAA;Q1 2020;-1,5;y\nAAA;Q2 2020;2;z\n",
        "A title\n\nyyyymm,tic,BOOK\n202003,AAA,(1.5)\n202006,AAA,2\n202006,BBB,3\n202006,ZZZ,4\n202006,ZZZ,5\n",
        LONG + "2031-01-01,AAA,9\n",
        pd.read_csv(io.StringIO(LONG), parse_dates=["date"]).to_parquet(),
    ],
    ids=["wide", "wide quarters", "european", "months", "later rows", "parquet"],
)
def test_the_same_values_give_the_same_records(content):
    records = read(content)
    assert records.columns["book"].tolist() == [-1.5, 2, 3]
    assert records.sha256 == read(LONG).sha256 != read(LONG.replace(",3", ",4")).sha256


@pytest.mark.parametrize(
    ("text", "date_format", "last_day"),
    [
        ("2020", None, "2020-12-31"),
        ("2020-02", None, "2020-02-29"),
        ("2020m2", None, "2020-02-29"),
        ("Feb 2020", None, "2020-02-29"),
        ("2020-Q3", None, "2020-09-30"),
        ("202002", "%Y%m", "2020-02-29"),
        ("Feb-20", "%b-%y", "2020-02-29"),
        ("FY2020", "FY%Y", "2020-12-31"),
        ("2020-02-01", None, "2020-02-01"),
    ],
)
def test_a_period_stands_for_its_last_day(text, date_format, last_day):
    records = read(f"date,book\n{text},1.5\n", kind="common", reading={"date_format": date_format})
    assert str(records.dates[0]) == last_day


def test_a_months_end_stays_a_months_end():
    days = ["2019-02-28", "2019-08-30", "2019-08-31", "2019-09-15", "2020-02-28"]
    records = read("date,book\n" + "".join(f"{day},1\n" for day in days), kind="common", after_months=6)
    assert list(map(str, records.available)) == ["2019-08-31", "2020-02-29", "2020-02-29", "2020-03-15", "2020-08-28"]


def test_the_column_of_availability_is_not_taken_for_the_own_date():
    records = read("date,period,book\n2020-02-15,2020-01,1\n2020-03-15,2020-01,2\n", kind="common", column="date")
    assert list(map(str, records.dates)) == ["2020-01-31"] * 2
    assert list(map(str, records.available)) == ["2020-02-15", "2020-03-15"]


def test_a_stray_full_stop_takes_no_row_from_a_symbol():
    with pytest.raises(DataError, match=r"row 2: AAA\. may be AAA with a stray full stop"):
        read(LONG.replace("AAA", "AAA.", 1))
    # Another security shares its dates, or is one of Compustat's.
    assert read(LONG + "2020-06-30,AAA.,7\n").sha256 == read(LONG).sha256
    assert read("gvkey,datadate,tic,book\n1,1990-03-31,AAA.,7\n2,2020-03-31,AAA,1\n").columns["book"].tolist() == [1]


def test_numbered_symbols_and_text():
    content = "permno,datadate,book,region\n10001,2020-03-31,,NA\n10002,2020-06-30,2,EU\n10002,2020-09-30,3,\n"
    records = read(content, ("book", "region"), symbols=("10001", "10002"))
    np.testing.assert_array_equal(records.columns["book"], [np.nan, 2, 3])
    assert records.columns["region"].tolist() == ["NA", "EU", None]


RELEASED = "date,symbol,book,released\n2020-03-31,AAA,1,2020-05-01\n"


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (LONG + "2020-06-30,AAA,2\n", {}, "row 5 repeats row 3: both are for AAA on 2020-06-30"),
        (RELEASED + "2020-03-31,AAA,2,2020-05-01\n", {"column": "released"}, "row 3 repeats row 2"),
        (
            RELEASED + "2020-06-30,AAA,2,2020-06-29\n",
            {"column": "released"},
            "row 3 is available on 2020-06-29, before",
        ),
        (RELEASED + "2020-06-30,AAA,2,\n", {"column": "released"}, "row 3 has no availability: released is blank"),
        (RELEASED + "2020-06-30,AAA,2,soon\n", {"column": "released"}, "row 3 has no availability"),
        (RELEASED, {"column": "rdq"}, "no column 'rdq'"),
        (LONG, {"symbols": ("XXX",)}, "none of the panel's symbols, 'XXX'. It has 'AAA'"),
        (LONG, {"columns": ("book", "sales")}, "no column 'sales'"),
        (LONG, {"kind": "common"}, "row 4 repeats row 3"),
        (LONG + "2020-09-30,BBB,1.2.3\n", {}, "row 5: '1.2.3' under 'book' is not a finite number"),
        (LONG + "2020-09-30,BBB,inf\n", {}, "row 5"),
        ("date,symbol,book\n2020-03-31,AAA,big\n", {}, "row 2: 'big'"),
        (
            "date,symbol,at\n2020-03-31,AAA,NYSE\n",
            {"columns": ("at",), "constants": {"at": {"nyse"}}},
            "no row has 'nyse'",
        ),
        ("date,AAA\n2020-03-31,1\n", {"columns": ("book", "sales")}, "no column of symbols"),
        ("date,AAA\n2040-03-31,1\n", {}, "no value that was available"),
    ],
)
def test_bad_input_is_refused_by_row_or_name(content, options, words):
    with pytest.raises(DataError) as caught:
        read(content, **options)
    assert words in caught.value.message


def test_statas_months_are_not_read_as_their_first_days():
    file = io.BytesIO()
    frame = pd.DataFrame({"date": pd.to_datetime(["2020-01-31", "2020-02-29"]), "book": [1.0, 2.0]})
    frame.to_stata(file, convert_dates={"date": "tm"}, write_index=False)
    with pytest.raises(DataError, match="first of a month"):
        read(file.getvalue(), kind="common")


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize("frequency", ["D", "M", "Q"])
def test_a_column_of_periods_gives_their_last_days(save, frequency):
    frame = pd.read_csv(io.StringIO(LONG), parse_dates=["date"])
    file = io.BytesIO()
    save(frame.assign(date=frame["date"].dt.to_period(frequency)), file)
    assert read(file.getvalue()).sha256 == read(LONG).sha256


SECURITIES = "PERMNO,date,TICKER,book\n10001,2020-02-28,,1\n10001,2020-03-31,AAA,2\n10002,2020-03-31,BBB,3\n"


@pytest.mark.parametrize(
    ("content", "symbols", "values"),
    [
        (SECURITIES, ("10001",), [1, 2]),
        (SECURITIES, ("AAA",), [2]),
        ("gvkey,LPERMNO,datadate,tic,book\n10001,10002.0,2020-03-31,A,4\n7,,2020-03-31,B,5\n", ("10001", "10002"), [4]),
    ],
)
def test_rows_are_matched_by_whatever_names_the_panel(content, symbols, values):
    records = read(content, symbols=symbols)
    assert records.columns["book"].tolist() == values
    assert symbols[records.tickers[0]] == symbols[-1]


def test_gvkeys_are_not_taken_for_permnos():
    content = "gvkey,datadate,book\n12141,2020-03-31,1\n12142,2020-03-31,2\n"
    with pytest.raises(DataError, match="LPERMNO"):
        read(content, symbols=("12141",))
    assert read(content, symbols=("12141",), reading={"symbol_column": "gvkey"}).columns["book"].tolist() == [1]


def test_crsps_codes_are_missing_and_its_prices_have_no_sign():
    content = "PERMNO,date,PRC,RET,SICCD\n1,2020-01-31,-5.5,C,Z\n1,2020-02-28,0,-99,6020\n1,2020-03-31,6,-0.5,6020\n"
    columns = read(content, columns=("prc", "ret", "siccd"), symbols=("1",)).columns
    expected = [[5.5, np.nan, 6], [np.nan, np.nan, -0.5], [np.nan, 6020, 6020]]
    np.testing.assert_array_equal(list(columns.values()), expected)


def test_a_row_that_became_public_after_the_cutoff_is_not_checked():
    content = LONG + "2020-09-30,AAA,oops\n"
    assert len(read(content, reading={"until": date(2020, 10, 15)}, after_days=45).dates) == 3
    with pytest.raises(DataError, match="oops"):
        read(content, after_days=45)


def test_a_text_is_one_value_however_its_accents_are_composed():
    content = "date,symbol,city\n2020-03-31,AAA,Z\u00fcrich\n2020-03-31,BBB,Zu\u0308rich\n"
    assert read(content, columns=("city",)).columns["city"].tolist() == ["Zürich", "Zürich"]


def test_a_constant_that_is_spelt_in_two_ways_is_refused():
    content = "date,symbol,exchange\n2020-03-31,AAA,NYSE\n2020-03-31,BBB,nyse\n"
    with pytest.raises(DataError, match="'nyse' on some rows, and 'NYSE' on others"):
        read(content, columns=("exchange",), constants={"exchange": frozenset({"NYSE"})})


def test_a_column_that_is_blank_throughout_the_file_is_refused():
    blank = "date,symbol,book,debt\n2020-03-31,AAA,1,\n2020-06-30,BBB,2,\n"
    with pytest.raises(DataError, match="'debt' is blank on every row"):
        read(blank, columns=("book", "debt"))
    assert np.isnan(read(blank + "2020-06-30,ZZZ,2,5\n", columns=("book", "debt")).columns["debt"]).all()


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_release_with_a_time_of_day_is_available_from_the_next_day(as_parquet):
    released = pd.to_datetime(["2020-04-21 16:30", "2020-07-21 00:00"])
    frame = pd.DataFrame({"date": ["2020-03-31", "2020-06-30"], "symbol": "AAA", "book": [1, 2], "released": released})
    records = read(frame.to_parquet() if as_parquet else frame.to_csv(index=False), column="released")
    assert records.available.astype(str).tolist() == ["2020-04-22", "2020-07-21"]
