"""Weekly and monthly files line up however they are dated, and those that do not fit are refused."""

from datetime import date

import pandas as pd
import pytest

from prereg.marketdata.bars import Request
from prereg.marketdata.quality import screen
from prereg.marketdata.readers.catalog import read_files
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import FlagRules, ReadSettings

MONTH_ENDS = ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"]
REPORT = FlagRules(spike="report", stale="report", bars="report", jump="report", gap="report")


@pytest.fixture
def select(tmp_path):
    """A function that saves one file for each symbol, with ` / ` between its rows, and returns their bars."""

    def bars(files, frequency="monthly", end=date(2024, 4, 30), rates=(), **settings):
        for symbol, rows in files.items():
            (tmp_path / f"{symbol}.csv").write_text(rows.replace(" / ", "\n"))
        catalog = read_files([tmp_path], [ReadSettings(**settings)], rates)
        return catalog.select(Request(tuple(files), date(2000, 1, 1), end, rates=rates, frequency=frequency))

    return bars


def rows(dates, values=(1, 2, 3, 4), header="date,close"):
    return " / ".join([header, *(f"{day},{value}" for day, value in zip(dates, values, strict=True))])


@pytest.mark.parametrize(
    "dates",
    [
        ["202401", "202402", "202403", "202404"],
        ["2024-01", "2024-02", "2024-03", "2024-04"],
        ["Jan 2024", "Feb 2024", "Mar 2024", "Apr 2024"],
        ["20240131", "20240229", "20240328", "20240430"],
        ["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"],
    ],
)
def test_rows_of_one_month_line_up(select, dates):
    bars = select({"A": rows(dates), "B": rows(MONTH_ENDS)})
    assert bars.dates.astype(str).tolist() == MONTH_ENDS
    assert bars.fields["close"].dense().tolist() == [[1, 1], [2, 2], [3, 3], [4, 4]]


def test_rows_of_one_week_line_up(select):
    mondays = pd.date_range("2024-03-11", periods=4, freq="7D").date
    bars = select({"A": rows(mondays), "B": rows(["2024-03-15", "2024-03-22", "2024-03-28", "2024-04-05"])}, "weekly")
    assert bars.dates.astype(str).tolist() == ["2024-03-17", "2024-03-24", "2024-03-31", "2024-04-07"]
    assert bars.fields["close"].dense().tolist() == [[1, 1], [2, 2], [3, 3], [4, 4]]


def test_a_daily_rate_keeps_each_months_last_quote(select):
    quotes = rows(["2024-01-30", "2024-01-31", "2024-02-28", "2024-02-29"], [5.1, 5.2, 5.3, ""])
    bars = select({"A": rows(MONTH_ENDS), "R": quotes}, rates=("R",))
    assert bars.dates.astype(str).tolist() == MONTH_ENDS
    assert bars.closes_of(1).prices.tolist() == [5.2, 5.3]


@pytest.mark.parametrize(
    ("dates", "frequency", "message"),
    [
        (["2024-01-29", "2024-01-30", "2024-01-31", "2024-02-01"], "monthly", "row 3 .* same month as its row of"),
        (["2024-01-05", "2024-01-12", "2024-01-19", "2024-01-26"], "monthly", "same month"),
        (["2024-01-08", "2024-01-09", "2024-01-10", "2024-01-11"], "weekly", "same week"),
        (["2023Q1", "2023Q2", "2023Q3", "2023Q4"], "monthly", "A.csv is sparser than monthly"),
        (MONTH_ENDS, "weekly", "A.csv is monthly, and the protocol counts weekly"),
        (["202401", "202402", "202403", "202404"], "daily", 'set data.frequency to "monthly"'),
        ([*MONTH_ENDS[:3], "2024-04-12"], "monthly", "stops on 2024-04-12, so its last row covers only part"),
    ],
)
def test_another_frequency_is_refused(select, dates, frequency, message):
    with pytest.raises(DataError, match=message):
        select({"A": rows(dates)}, frequency)


def test_returns_with_a_month_left_out_are_refused(select):
    with pytest.raises(DataError, match="no row of A for the month to 2024-02-29"):
        select({"A": rows(["202312", "202401", "202403", "202404"], [0.1] * 4)}, values="returns")


def test_percent_and_fractions_are_not_taken_for_each_other(select):
    months = pd.period_range("2020-01", periods=30, freq="M")
    with pytest.raises(DataError, match="percent_returns"):
        select({"A": rows(months, [4.2, -3.1] * 15)}, values="returns")
    with pytest.raises(DataError, match="They look like fractions"):
        select({"A": rows(months, [0.042, -0.031] * 15)}, values="percent_returns")


def test_flags_follow_the_frequency(select):
    months = pd.period_range("2020-01", periods=14, freq="M")
    closes = [10, 19, 12.7, 13, "", "", 14, 140, 150, 150, 150, 150, 150, 160]
    flags = screen(select({"A": rows(months, closes)}), REPORT, frequency="monthly").flags
    assert [str(flag) for flag in flags] == [
        "A, 2020-05-31 to 2020-06-30: gap: no price for 2 months",
        "A, 2020-08-31: jump: the price rises by a factor of 10.00, as after a missed split or a slipped decimal",
        "A, 2020-10-31 to 2021-01-31: stale: the price repeats for 4 months",
    ]


def test_a_month_is_halted_only_if_its_volume_is_zero(select):
    months = pd.period_range("2020-01", periods=6, freq="M")
    cells = ["10,5", "11,5", "11,", "12,5", "12,0", "13,5"]
    bars = select({"A": rows(months, cells, "date,close,volume")})
    assert bars.halted.dense()[:, 0].tolist() == [False, False, False, False, True, False]


def test_a_crsp_stock_that_lives_two_months_keeps_its_return(tmp_path):
    lines = ["PERMNO,date,PRC,RET", "10002,20240229,10,0.5", "10002,20240328,10,0.1"]
    lines += [f"10001,{day},10,0.0" for day in (20240131, 20240229, 20240328, 20240430)]
    (tmp_path / "crsp.csv").write_text("\n".join(lines))
    request = Request(("10002",), date(2024, 1, 1), date(2024, 4, 30), frequency="monthly")
    closes = read_files([tmp_path], []).select(request).closes_of(0).prices
    assert closes[1] / closes[0] == pytest.approx(1.1)


@pytest.mark.parametrize(
    ("frequency", "dates"),
    [
        ("monthly", ["2024-01-15", "2024-02-15", "2024-03-15", "2024-04-15"]),
        ("weekly", ["2024-03-06", "2024-03-13", "2024-03-20", "2024-03-27"]),
    ],
)
def test_prices_from_the_middle_of_each_period_are_refused(select, frequency, dates):
    with pytest.raises(DataError, match=f"A.csv is dated in the middle of each .*, as on {dates[0]}"):
        select({"A": rows(dates)}, frequency)
