"""Several tables in one file, and Kenneth French's library, whose files are like that."""

import csv
import math

import numpy as np
import pytest

from prereg.protocol.errors import DataError
from prereg.runner import inspect

from support import SHARED, needs_shared
from support.cases import reading, run_case, total_return

FRENCH = SHARED / "data" / "french"
THREE_TABLES = (
    "Made up /  /   Value  Weighted / ,A,B / 20240102,1,2 / 20240103,3,4 /  / Annual / ,A / 2023,9 / 2024,8"
    " /  / Equal Weighted / ,B,C,A / 20240102,5,0,6 / 20240103,7,0,8 /  / Copyright 2024"
)


def closes(bars):
    return bars.fields["close"].dense()[:, 0].tolist()


def test_the_tables_are_listed(read):
    with pytest.raises(DataError, match=r"(?s)3 tables.*1\. row 4: 'Value.*2\. row 9: 'Annual'.*3\. row 14.*--table"):
        read(THREE_TABLES)


@pytest.mark.parametrize("separator", [",", ";", "  "])
@pytest.mark.parametrize(
    ("table", "expected"), [(1, [1, 3]), ("value weighted", [1, 3]), ("3", [6, 8]), ("Equal Weighted", [6, 8])]
)
def test_a_table_is_chosen_by_number_or_title(read, separator, table, expected):
    assert closes(read(THREE_TABLES.replace(",", separator), table=table)) == expected


@pytest.mark.parametrize(
    ("content", "table", "message"),
    [
        (THREE_TABLES, 4, "no table"),
        (THREE_TABLES, "Equal Weigted", "Did you mean 'Equal Weighted'"),
        (THREE_TABLES.replace("20240103,7", "20240103,7,0,8 / 20240132,7"), 3, "row 17: '20240132' is not a date"),
        (THREE_TABLES.replace("20240103,3", "20240103,3,4 / soon,3"), 1, "row 7: 'soon' is not a date"),
        ("date,A / 2024-01-02,1", 2, "no table"),
    ],
)
def test_a_wrong_choice_or_a_faulty_row_is_refused(read, content, table, message):
    with pytest.raises(DataError, match=message):
        read(content, table=table)


def test_tables_under_different_titles_are_joined_only_on_request(read):
    content = "Firm X / date,close / 2024-01-02,1 / Firm Y / date,close / 2024-01-03,2"
    with pytest.raises(DataError, match="holds 2 tables"):
        read(content)
    assert closes(read(content, table="all")) == [1, 2]


@pytest.mark.parametrize(
    "content",
    [
        "Prices / date,A / 2024-01-02,1 / Page 1 of 2 / Prices / date,A / 2024-01-03,2",
        "date,A / 2024-01-02,1 /  / Market closed,holiday / 2024-01-03,2",
        "symbol,date,close / 50,2024-01-02,9 / 50,2024-01-03,9 / A,2024-01-02,1 / A,2024-01-03,2 / 51,20240102,9 / End",
        "X / date,symbol,close / 2024-01-02,A,1 / Y / date,symbol,close / 2024-01-03,A,2",
    ],
)
def test_new_pages_and_remarks_begin_no_table(read, content):
    assert closes(read(content)) == [1, 2]


@needs_shared
def test_the_case_of_two_tables(tmp_path):
    with pytest.raises(DataError, match=r"(?s)Value Weighted.*Equal Weighted.*table"):
        run_case("french_two_tables", tmp_path / "default")
    results = run_case("french_two_tables", tmp_path, reading(values="percent_returns", table=1))
    assert total_return(results) == pytest.approx(0.012577, abs=5e-7)


MONTHLY_RETURNS = {"date_format": "%Y%m", "values": "percent_returns"}
ANNUAL_RETURNS = {"date_format": "%Y", "values": "percent_returns"}
MONTHLY_LEVELS = {"date_format": "%Y%m"}
FRENCH_TABLES = [
    ("10_Industry_Portfolios_Daily.csv", 1, {"values": "percent_returns"}),
    ("F-F_Research_Data_Factors_m.csv", 1, MONTHLY_RETURNS),
    ("ind30_m_vw_rets.csv", 1, MONTHLY_RETURNS),
    ("ind49_m_vw_rets.csv", 1, MONTHLY_RETURNS),
    ("ind30_m_nfirms.csv", 1, MONTHLY_LEVELS),
    ("ind30_m_size.csv", 1, MONTHLY_LEVELS),
    ("10_Portfolios_Prior_12_2.CSV", 1, {"table": 1, **MONTHLY_RETURNS}),
    ("10_Portfolios_Prior_12_2.CSV", 1140, {"table": "Average Equal Weighted Returns -- Monthly", **MONTHLY_RETURNS}),
    ("10_Portfolios_Prior_12_2.CSV", 2279, {"table": 3, **ANNUAL_RETURNS}),
    ("10_Portfolios_Prior_12_2.CSV", 2377, {"table": 4, **ANNUAL_RETURNS}),
    ("10_Portfolios_Prior_12_2.CSV", 2475, {"table": 5, **MONTHLY_LEVELS}),
    ("10_Portfolios_Prior_12_2.CSV", 3614, {"table": 6, **MONTHLY_LEVELS}),
    ("10_Portfolios_Prior_12_2.CSV", 4753, {"table": 7, "date_format": "%Y", "values": "rate"}),
]
"""Each file, the row of the table's header, and the settings that read it."""


def expected_levels(cells, *, are_returns):
    """Return a column's numbers, or the index that they compound to. A missing return has no level."""
    levels = []
    level = 1.0
    for value in map(float, cells):
        if value in (-99.99, -999):
            levels.append(math.nan)
        elif are_returns:
            level *= 1 + value / 100
            levels.append(level)
        else:
            levels.append(value)
    return np.array(levels)


@needs_shared
@pytest.mark.parametrize(("name", "header_row", "settings"), FRENCH_TABLES)
def test_every_value_of_frenchs_tables(name, header_row, settings):
    header, *rows = list(csv.reader((FRENCH / name).read_text("utf-8").splitlines()))[header_row - 1 :]
    rows = rows[: rows.index([])] if [] in rows else rows
    close = inspect(FRENCH / name, **settings).close
    assert close.index.strftime(settings.get("date_format", "%Y%m%d")).tolist() == [row[0].strip() for row in rows]
    assert len(close.columns) == len(header) - 1
    for position, heading in enumerate(header[1:], start=1):
        cells = [row[position] for row in rows]
        expected = expected_levels(cells, are_returns=settings.get("values") == "percent_returns")
        first = np.flatnonzero(~np.isnan(expected))[0]
        if first:
            expected[first - 1] = 1.0
        (symbol,) = [symbol for symbol in close if symbol.upper() == heading.strip().upper()]
        np.testing.assert_allclose(close[symbol], expected, rtol=1e-12)


@needs_shared
def test_every_value_of_the_momentum_deciles():
    path = FRENCH / "m_m_pt_tot.txt"
    with pytest.raises(DataError, match="--headings"):
        inspect(path)
    close = inspect(path, headings=["date", "symbol", "return", "size", "firms"], values="returns").close
    rows = np.loadtxt(path)
    for decile in range(1, 11):
        own = rows[rows[:, 1] == decile]
        assert close.index.strftime("%Y%m%d").astype(int).tolist() == own[:, 0].tolist()
        np.testing.assert_allclose(close[str(decile)], np.cumprod(1 + own[:, 2]), rtol=1e-12)


@needs_shared
def test_no_french_file_is_left_out():
    assert {path.name for path in FRENCH.iterdir()} == {"m_m_pt_tot.txt", *(name for name, _, _ in FRENCH_TABLES)}
