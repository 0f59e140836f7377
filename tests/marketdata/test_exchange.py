"""Exchange calendars, against holidays and hours that the exchanges publish."""

from datetime import UTC, date, datetime
from types import SimpleNamespace

import numpy as np
import pytest

from prereg.marketdata.exchange import Exchange
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.execution import CalendarSchedule


def exchange(name="XNYS", start=date(2024, 1, 2), end=date(2024, 12, 31)):
    return Exchange.of(SimpleNamespace(calendar=name, evaluation_start=start, end=end, closures=()))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "now", "session"),
    [
        ("XNYS", "2024-03-08 20:59", "2024-03-07"),
        ("XNYS", "2024-03-08 21:00", "2024-03-08"),
        ("XNYS", "2024-03-11 20:00", "2024-03-11"),  # Summer time has begun.
        ("XNYS", "2024-03-31 12:00", "2024-03-28"),  # Good Friday, and a weekend.
        ("XNYS", "2024-11-29 18:00", "2024-11-29"),  # A half day.
        ("XASX", "2024-01-10 04:00", "2024-01-09"),
        ("XASX", "2024-01-10 06:00", "2024-01-10"),
        ("24/7", "2024-01-07 23:59", "2024-01-06"),
    ],
)
def test_the_last_finished_session(name, now, session):
    assert str(exchange(name).last_finished(utc(now))) == session


@pytest.mark.parametrize(
    ("name", "decided", "fill", "time"),
    [
        ("XNYS", date(2024, 3, 28), "next_open", "2024-04-01 13:30"),
        ("XNYS", date(2024, 11, 27), "next_close", "2024-11-29 18:00"),
        ("XNYS", date(2024, 12, 31), "open_to_close", "2025-01-02 14:30"),
        ("XASX", date(2024, 1, 9), "next_open", "2024-01-09 23:00"),  # It is already the 10th in Sydney.
    ],
)
def test_the_time_of_a_fill(name, decided, fill, time):
    assert exchange(name).fill_time(decided, SimpleNamespace(fill=fill)) == utc(time)


def test_a_row_on_a_holiday_fills_as_its_day_begins():
    with_good_friday = exchange().with_sessions(np.array(["2024-03-28", "2024-03-29"], "datetime64[D]"))
    fill = with_good_friday.fill_time(date(2024, 3, 28), SimpleNamespace(fill="next_close"))
    assert fill == utc("2024-03-29 04:00")


def test_the_day_before_good_friday_2024_ends_its_month():
    dates = exchange().between(date(2024, 1, 2), date(2024, 3, 28))
    schedule = CalendarSchedule(kind="monthly", on="last")
    ends = dates[scheduled_rows(dates, schedule, 0, exchange())].astype(str).tolist()
    assert ends == ["2024-01-31", "2024-02-29", "2024-03-28"]
    assert len(scheduled_rows(dates, schedule, 0)) == 2


def test_an_unknown_calendar_is_refused():
    with pytest.raises(ProtocolError, match=r"no calendar 'xnys'.*XNYS"):
        exchange("xnys")


def test_a_calendar_serves_only_the_years_whose_holidays_it_knows():
    assert exchange("XSAU", date(2021, 6, 1), date(2022, 6, 1)).sessions[0] >= np.datetime64("2021-01-01")
    with pytest.raises(ProtocolError, match="not known for all of"):
        exchange("XSHG", end=date(2090, 1, 1))
