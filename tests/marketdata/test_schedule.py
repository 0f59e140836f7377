"""Calendar schedules against pandas, and at the end of the data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereg.marketdata.periods import period_ends
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.spec.execution import CalendarSchedule
from prereg.protocol.spec.frequency import period_end, period_start


def decisions(dates, **keys):
    days = np.array(dates, "datetime64[D]")
    return days[scheduled_rows(days, CalendarSchedule(**keys), 0)].astype(str).tolist()


@pytest.mark.parametrize("on", ["first", "last"])
@pytest.mark.parametrize(
    ("kind", "months"), [("weekly", None), ("monthly", None), ("monthly", (6,)), ("monthly", (3, 6, 9, 12))]
)
def test_each_period_has_one_decision(kind, months, on):
    weekdays = pd.bdate_range("1968-01-01", "1971-12-31").to_series()
    sessions = weekdays[np.random.default_rng(0).random(len(weekdays)) > 0.05]
    expected = sessions.groupby(sessions.dt.to_period(kind[0].upper())).agg(on)
    expected = expected[expected.dt.month.isin(months or range(1, 13))]
    assert decisions(sessions, kind=kind, on=on, months=months) == expected.astype(str).tolist()


@pytest.mark.parametrize(
    ("days", "end", "last"),
    [
        ("B", "2024-08-29", "2024-07-31"),
        ("B", "2024-08-30", "2024-08-30"),
        ("D", "2024-08-30", "2024-07-31"),
        ("D", "2024-08-31", "2024-08-31"),
        ("W", "2024-08-18", "2024-07-28"),
        ("W", "2024-08-25", "2024-08-25"),
        ("ME", "2024-08-31", "2024-08-31"),
    ],
)
def test_a_month_that_the_data_cuts_short_has_no_last_session(days, end, last):
    assert decisions(pd.date_range("2024-01-01", end, freq=days), kind="monthly", on="last")[-1] == last


@given(st.dates(pd.Timestamp("1800-02-01").date(), pd.Timestamp("2199-01-01").date()))
def test_periods_are_those_of_pandas(day):
    for frequency in ("daily", "weekly", "monthly"):
        period = pd.Period(day, frequency[0].upper())
        assert period_start(day, frequency) == period.start_time.date()
        assert period_end(day, frequency) == period.end_time.date()
        assert period_ends(np.array([day], "datetime64[D]"), frequency).item() == period.end_time.date()
