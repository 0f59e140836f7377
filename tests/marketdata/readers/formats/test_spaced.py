"""Text whose cells are separated by spaces."""

import pytest

from prereg.marketdata.readers.prices import read_prices
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings


@pytest.mark.parametrize(
    "content",
    [
        "date A B / 2024-01-02 1.5 9 / 2024-01-03 2.5 NA",
        "Daily prices of funds /  /       A     B / 20240102   1.5   9 / 20240103   2.5  9  / Copyright 2024 Anyone",
        '"date" "Adj Close" "Close" / "1" "2024-01-02" 1.5 9 / "2" "2024-01-03" 2.5 9',
        "   A  B / date / 2024-01-02 00:00:00-05:00  1.5  9 / 2024-01-03 00:00:00-05:00  2.5  9",
        "Datum A B / 13.01.2024 1,5 9,5 / 14.01.2024 2,5 9,5",
        "symbol date close / A 2024-01-02 1.5 / A 2024-01-03 2.5",
        "date time close / 2024-01-02 16:00 1.5 / 2024-01-03 16:00 2.5",
    ],
)
def test_spaces_separate_cells(read, content):
    assert read(content).fields["close"].dense().tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date A B / 2024-01-02 1 2 / 2024-01-03   2 / 2024-01-04   2", "row 3 has 2 cells"),
        ("date A B / 2024-01-02 1 2 /  / 2024-01-03   2 / 2024-01-04   2", "row 4 has 2 cells"),
        ("date A B / 2024-01-02 1 2 / a remark / 2024-01-03   2 / 2024-01-04   2", "row 4 has 2 cells"),
        ("date A B / 2024-01-02   2 / 2024-01-03   2", "--headings"),
        ("Date Open Adj Close / 2024-01-02 00:00 1 2 / 2024-01-03 00:00 1 2", "--headings"),
        ("   A  Hi PRIOR / 2024-01-02 1 2 / 2024-01-03 1 2", "--headings"),
        ("date A / 2024-01-02 1 000.5 / 2024-01-03 1 000.5", "--headings"),
        ("date A / 2024-01-02 1 / 2024-01-03 1 / unknown 2 / 2024-01-05 3", "row 4: 'unknown' is not a date"),
    ],
)
def test_a_cell_is_never_put_under_the_wrong_heading(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_a_monthly_table_of_factors_needs_no_date_format():
    content = b"Made up.\n\n        Mkt-RF    RF\n196307   -0.50  0.25\n196308    5.00  0.25\n196309    1.00  0.25\n"
    file = read_prices(content, "factors.txt", ReadSettings(values="percent_returns"), ())
    market = next(series for series in file.series if series.symbol == "MKT-RF")
    assert market.dates.astype(str).tolist() == ["1963-07-31", "1963-08-31", "1963-09-30"]
    assert market.fields["close"].tolist() == [-0.5, 5, 1]
