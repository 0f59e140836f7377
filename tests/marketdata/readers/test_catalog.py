"""What is refused, what a setting decides, and what a request selects."""

import hashlib
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from prereg.marketdata.bars import Request
from prereg.marketdata.readers.catalog import Source, price_files, read_files
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, settings_for

NAN = np.nan
ALWAYS = (date(1900, 1, 1), date(2100, 1, 1))


@pytest.fixture
def read(tmp_path):
    """Read text in which `/ ` ends a line as the file A.csv, with any further files."""

    def read(content, symbols="A", fields=("close",), rates=(), window=ALWAYS, more=(), **settings):
        for name, text in {"A.csv": content, **dict(more)}.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.replace(" / ", "\n").encode())
        catalog = read_files([tmp_path], [ReadSettings(**settings)], tuple(rates))
        return catalog.select(Request(tuple(symbols), *window, fields, tuple(rates)))

    return read


@pytest.mark.parametrize("cell", ["0", "-3", "inf", "1e999", "abc", "12.5*", "#DIV/0!", "5%", "1.2.3", '"1,5"', "2K"])
def test_a_bad_price_is_refused_by_its_row(read, cell):
    with pytest.raises(DataError, match=r"A\.csv, row 6 \(A on 2024-01-04\)") as raised:
        read(f"Title /  / date,A / 2024-01-02,1.5 / 2024-01-03,1.6 / 2024-01-04,{cell}")
    assert raised.value.record == "bad data"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,A / 2024-01-02,1 / 2024-01-03,2 / 2024-01-02,3", r"1\.0 in A\.csv, row 2 .*3\.0 in A\.csv, row 4"),
        ("date,close / 2024-01-02,2.5 / 2024-01-02,0.24 Dividend", "row 3.*not a number"),
        ("date,A,A / 2024-01-02,1,2", "two values"),
        ("date,A / 2024-01-02 10:00,1 / 2024-01-02 11:00,2", "intraday"),
        ("date,A / 2024-01-02,1 / 2024-02-30,2 / 2024-03-01,2", "row 3: '2024-02-30' is not a date"),
        ("date,A / 2024-01-32,1 / 2024-02-01,2 / 2024-02-02,2", "row 2: '2024-01-32' is not a date"),
        ("date,A / ,1.5 / 2024-02-01,2 / 2024-02-02,2", "row 2: '' is not a date"),
        ("date,A / 2024-01-02,1 / 2024-01-03,2 / ,3", "row 4: '' is not a date"),
        ("date,A / 2024-01-02,1 / 2024-01-03;2 / 2024-01-04,3", "row 3"),
        ("date,A / 2024-01-02,1 / 0224-01-03,2", "row 3: 0224-01-03 is not between"),
        ("date,A / 13/01/2024,1 / 14/01/2024,1 / 01/15/2024,2", "row 4.*does not follow"),
        ("date,A / 2024-02-01,1 / 13/01/2024,1 / 14/01/2024,2", "row 2.*does not follow"),
        ("One, two, three / date,A / 2024-01-02,999.5 / 2024-01-03,1,000.5", "row 4 has more cells"),
        ("date,A / 2024-01-02,1,5 / 2024-01-03,1,6", "row 2 has more cells"),
        ("date,A,B / 2024-01-02,1,2 / 2024-01-03,1,2 / 2024-01-04,2", "row 4 has 2 cells"),
        ('date,A,note / 2024-01-02,1,"x / 2024-01-03,2,y / 2024-01-04,3,z', "row 2: a quotation mark"),
        ("date,A,B / 2024-01-02,1,2 / date,B,A / 2024-01-03,2,1", "row 3: a second, different header"),
        ("date,A,x,B / 2024-01-02,1,2024-01-03,2", "other dates"),
        (",A,,B, / ,Close,Date,Close,Date / 2024-01-02,1,2024-01-03,2,2024-01-04", "could each be meant"),
        ("date,symbol,close / 2024-01-02,A,1 / 2024-01-03,,2", "row 3: the symbol is blank"),
        ("date,A, / 2024-01-02,1,2.5", "no heading"),
        ("2024-01-02,1 / 2024-01-03,2", "no header"),
        ("Price,Open,Open / Ticker,A,B / 2024-01-02,1,2", "--price-column"),
        ("date,A", "no rows"),
        ("", "empty"),
        (b"\x1f\x8b\x08", "format that is not read"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1 cut short", "cannot be read"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "key", "value", "day", "price"),
    [
        ("date,A / 01/02/2024,1.5", "date_order", "dmy", "2024-02-01", 1.5),
        ("date,A / 01/02/2024,1.5", "date_order", "mdy", "2024-01-02", 1.5),
        ("date,A / 24-01-13,1.5", "date_order", "ymd", "2024-01-13", 1.5),
        ("date,A / 24-Jan-02,1.5 / 24-Jan-05,1.5", "date_order", "ymd", "2024-01-02", 1.5),
        ("date,A / 45293,1.5", "date_format", "excel", "2024-01-02", 1.5),
        ("time,A / 1704205800,1.5", "date_format", "unix", "2024-01-02", 1.5),
        ("date,A / 2024/002,1.5", "date_format", "%Y/%j", "2024-01-02", 1.5),
        ("date;A / 2024-01-02;141.264", "decimal", ",", "2024-01-02", 141264),
        ("date,A / 2024-01-02,141.264", "decimal", ".", "2024-01-02", 141.264),
        ('date,A / 2024-01-02,"1,234"', "decimal", ".", "2024-01-02", 1234),
        ("date,symbol,bid,ask / 2024-01-02,A,1,2", "price_column", "Ask", "2024-01-02", 2),
        ("date,close,closing price / 2024-01-02,1,2", "price_column", "close", "2024-01-02", 1),
        ("signal,fill,close / 2024-01-02,2024-01-03,1", "date_column", "fill", "2024-01-03", 1),
        ("date,x,y,close / 2024-01-02,A,u,1 / 2024-01-02,B,u,2", "symbol_column", "x", "2024-01-02", 1),
        ("date,B / 2024-01-02,1", "symbol", "A", "2024-01-02", 1),
        (
            "date;clôture / 2024-01-02;1,5".replace(" / ", "\n").encode("cp1252"),
            "encoding",
            "cp1252",
            "2024-01-02",
            1.5,
        ),
        ("date\tA\n2024-01-02\t1.5".encode("utf-16"), "encoding", "utf-16", "2024-01-02", 1.5),
        ("date,return / 2024-01-02,0.5", "values", "returns", "2024-01-02", 1.5),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_decides_it(read, content, key, value, day, price):
    with pytest.raises(DataError, match=f'--{key.replace("_", "-")} .*"{key}" in data.reading'):
        read(content)
    bars = read(content, **{key: value})
    assert (str(bars.dates[0]), bars.fields["close"][0, 0]) == (day, price)


def test_first_days_of_months_are_not_taken_for_days_of_january(read):
    rows = [f"01/{month:02}/{year},1" for year in range(2000, 2020) for month in range(1, 13)]
    with pytest.raises(DataError, match="--date-order"):
        read(" / ".join(["date,A", *rows]))


def test_a_late_cell_settles_the_decimal_mark(read):
    rows = [f"{day:%Y-%m-%d};1.000" for day in pd.bdate_range("2020-01-01", periods=300)]
    assert read(" / ".join(["date;A", *rows, "2021-02-24;999,5"])).fields["close"][[0, -1], 0].tolist() == [1000, 999.5]


def test_bars_in_an_unknown_language_are_not_taken_for_symbols(read):
    days = pd.bdate_range("2024-01-01", periods=30)
    rows = [f"{day:%Y-%m-%d},{100 + n % 2},103,99,{101 - n % 2}" for n, day in enumerate(days)]
    content = " / ".join(["Päivä,Avaus,Ylin,Alin,Päätös", *rows])
    with pytest.raises(DataError, match="look like one symbol's open"):
        read(content, ["Ylin"])
    assert read(content, price_column="päätös").fields["close"][0, 0] == 101


def test_a_workbook_with_two_tables_needs_its_sheet_named(read, tmp_path_factory):
    book, path = openpyxl.Workbook(), tmp_path_factory.mktemp("book") / "book.xlsx"
    for title, price in (("old", 1), ("new", 141.264), ("broken", "#DIV/0!")):
        sheet = book.create_sheet(title)
        for row in (["date", "A"], [date(2024, 1, 2), price], [date(2024, 1, 3), "1,5"]):
            sheet.append(row)
    book.save(path)
    with pytest.raises(DataError, match=r"(?s)'old', 'new'.*--sheet"):
        read(path.read_bytes())
    with pytest.raises(DataError, match="Did you mean 'new'"):
        read(path.read_bytes(), sheet="nev")
    with pytest.raises(DataError, match=r"row 2.*#DIV/0!"):
        read(path.read_bytes(), sheet="broken")
    assert read(path.read_bytes(), sheet="new").fields["close"][:, 0].tolist() == [141.264, 1.5]


def test_the_adjusted_close_is_preferred_and_sets_the_scale(read):
    content = "Date,Open,High,Low,Close,Adj Close,Volume / 2024-01-02,90,110,80,100,50,1.5M"
    bars = read(content, fields=("close", "open", "high", "low", "volume", "raw_close"))
    values = {name: matrix.item() for name, matrix in bars.fields.items()}
    assert values == {"close": 50, "open": 45, "high": 55, "low": 40, "volume": 1.5e6, "raw_close": 100}
    assert read(content, fields=("close", "open"), price_column="Close").fields["open"].item() == 90


def test_a_field_may_be_missing_for_some_symbols_but_not_for_all(read):
    with pytest.raises(DataError, match="open, which no file has"):
        read("date,close / 2024-01-02,2", fields=("close", "open"))
    more = {"B.csv": "date,open,close / 2024-01-02,3,4"}
    bars = read("date,close / 2024-01-02,2", "AB", ("open", "raw_close"), more=more)
    assert list(bars.fields) == ["open", "raw_close"]
    assert_array_equal(bars.fields["open"], [[NAN, 3]])
    assert_array_equal(bars.fields["raw_close"], [[2, 4]])


def test_a_request_sees_only_its_own_symbols_and_dates(read):
    content = "date,B,a,C / 2024-01-01,0,x,1 / 2024-01-02,1,2,0 / 2024-01-03,,,1 / 2024-01-04,3,,? / 2024-01-05,5,6,1"
    bars = read(content, "BA", window=(date(2024, 1, 2), date(2024, 1, 4)))
    assert (bars.symbols, bars.dates.tolist()) == (("A", "B"), [date(2024, 1, 2), date(2024, 1, 4)])
    assert_array_equal(bars.fields["close"], [[2, 1], [NAN, 3]])
    assert bars.fields["close"].flags.c_contiguous


def test_rows_may_leave_out_the_blanks_at_their_end(read):
    bars = read("date,A,B / 2024-01-02,1 / 2024-01-03,2 / 2024-01-04,3,4 / 2024-01-05,5,6 / 2024-01-08,7,8", "AB")
    assert_array_equal(bars.fields["close"], [[1, NAN], [2, NAN], [3, 4], [5, 6], [7, 8]])


def test_files_are_joined_if_they_agree(read):
    content = "date,A / 2024-01-02,1 / 2024-01-03,2 / 2024-01-04,"
    bars = read(content, more={"0.csv": "date,A / 2024-01-03,2 / 2024-01-04,3"})
    assert bars.fields["close"][:, 0].tolist() == [1, 2, 3]
    with pytest.raises(DataError, match=r"2\.5 in 0\.csv, row 2.*2\.0 in A\.csv, row 3"):
        read(content, more={"0.csv": "date,A / 2024-01-03,2.5"})


def test_a_missing_symbol_gets_a_suggestion_unless_it_may_be_absent(read, tmp_path):
    with pytest.raises(DataError, match="Did you mean 'BRK-B'"):
        read("date,BRK-B / 2024-01-02,1", ["BRK.B"])
    catalog = read_files([tmp_path], [])
    bars = catalog.select(Request(("BRK-B", "GONE"), *ALWAYS, may_be_absent=("GONE",)))
    assert_array_equal(bars.fields["close"], [[1, NAN]])
    with pytest.raises(DataError, match="no value for BRK-B from 2025-01-01"):
        catalog.select(Request(("BRK-B",), date(2025, 1, 1), date(2025, 2, 1)))


def test_only_a_rate_may_be_sparse_zero_or_negative(read):
    with pytest.raises(DataError, match="is weekly"):
        read("date,A / 2024-01-05,1 / 2024-01-12,2 / 2024-01-19,3")
    bars = read("date,A / 2024-01-01,-0.5 / 2024-02-01,-0.25% / 2024-03-01,0", rates="A")
    assert bars.fields["close"][:, 0].tolist() == [-0.5, -0.25, 0]


@pytest.mark.parametrize(
    ("cells", "values", "index"),
    [
        (["0.1", "-0.5", "0"], "returns", [1.1, 0.55, 0.55]),
        (["", "10%", "(50%)"], "returns", [1, 1.1, 0.55]),
        (["-99.99", "10%", "-50"], "percent_returns", [1, 1.1, 0.55]),
    ],
)
def test_every_return_is_compounded(read, cells, values, index):
    content = "date,A / 2024-01-02,{} / 2024-01-03,{} / 2024-01-04,{}".format(*cells)
    assert_allclose(read(content, values=values).fields["close"][:, 0], index, rtol=1e-15)


def test_no_return_is_invented(read):
    with pytest.raises(DataError, match=r"row 3.*the return is missing"):
        read("date,A / 2024-01-02,0.1 / 2024-01-03, / 2024-01-04,0.1", values="returns")
    with pytest.raises(DataError, match="spread over"):
        read("date,A / 2024-01-02,0.1", values="returns", more={"B.csv": "date,A / 2024-01-03,0.1"})


def test_a_positive_column_among_returns_is_not_taken_for_prices(read):
    with pytest.raises(DataError, match="not prices"):
        read("date,B,A / 2024-01-02,-0.1,0.01 / 2024-01-03,-0.2,0.01")


def test_sources_are_the_files_that_supplied_a_symbol(read, tmp_path):
    read("date,Close,Adj Close / 2024-01-02,2,1", more={"B.csv": "date,B / 2024-01-02,1", "~$A.xlsx": "", "x.png": ""})
    assert [file.name for file in price_files(tmp_path)] == ["A.csv", "B.csv"]
    digest = hashlib.sha256((tmp_path / "A.csv").read_bytes()).hexdigest()
    catalog = read_files([tmp_path, tmp_path / "A.csv"], [])
    assert catalog.sources(Request(("A",), *ALWAYS)) == (Source("A.csv", digest, "Adj Close"),)
    assert len(catalog.files) == 2


def test_settings_apply_by_file_name_and_the_later_one_holds():
    entries = [ReadSettings(decimal=".", date_order="dmy"), ReadSettings(files="b3_*.csv", decimal=",")]
    assert settings_for("B3_daily.CSV", entries) == ReadSettings(decimal=",", date_order="dmy")
    assert settings_for("other.csv", entries) == entries[0]
