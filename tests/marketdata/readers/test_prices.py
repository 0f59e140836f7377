"""A price file that is faulty, or open to two readings, is refused with the cause or the setting that decides."""

import pytest

from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, settings_for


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
        ("date,A,B / 2024-01-02,1,2 / date,B,A / 2024-01-03,2,1", r"(?s)holds 2 tables.*2. row 3.*--table"),
        ("date,A,x,B / 2024-01-02,1,2024-01-03,2", "other dates"),
        (",A,,B, / ,Close,Date,Close,Date / 2024-01-02,1,2024-01-03,2,2024-01-04", "could each be the one to read"),
        ("date,symbol,close / 2024-01-02,A,1 / 2024-01-03,,2", "row 3: the symbol is blank"),
        ("date,A, / 2024-01-02,1,2.5", "no heading"),
        ("2024-01-02,1 / 2024-01-03,2", "(?s)no header.*--headings"),
        ("Price,Open,Open / Ticker,A,B / 2024-01-02,1,2", "--price-column"),
        ("date,A", "no rows"),
        ("", "empty"),
        (b"\x1f\x8b\x08", "damaged or cut short"),
        (b"PK\x03\x04 cut short", "damaged or cut short"),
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
        ("date;clôture\n2024-01-02;1,5".encode("cp1252"), "encoding", "cp1252", "2024-01-02", 1.5),
        ("date\tA\n2024-01-02\t1.5".encode("utf-16"), "encoding", "utf-16", "2024-01-02", 1.5),
        ("date,return / 2024-01-02,0.5", "values", "returns", "2024-01-02", 1.5),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_decides_it(read, content, key, value, day, price):
    option = "--" + key.replace("_", "-")
    with pytest.raises(DataError, match=f'{option} .*"{key}" in data.reading'):
        read(content)
    bars = read(content, **{key: value})
    assert str(bars.dates[0]) == day
    assert bars.fields["close"].dense()[0, 0] == price


def test_settings_apply_by_file_name_and_the_later_one_holds():
    entries = [ReadSettings(decimal=".", date_order="dmy"), ReadSettings(files="b3_*.csv", decimal=",")]
    assert settings_for("B3_daily.CSV", entries) == ReadSettings(decimal=",", date_order="dmy")
    assert settings_for("other.csv", entries) == entries[0]


def test_a_positive_column_among_returns_is_not_taken_for_prices(read):
    with pytest.raises(DataError, match="not prices"):
        read("date,B,A / 2024-01-02,-0.1,0.01 / 2024-01-03,-0.2,0.01")
