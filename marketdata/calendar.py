"""Checks a panel's dates against the window and the calendar that the protocol declares."""

import numpy as np

from prereg.marketdata.panel import Panel
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec

_LONGEST_CLOSURE_WEEKDAYS = 3
_DAYS_TO_JUDGE_A_CALENDAR = 90
_CALENDAR_SLACK = 1.25


def exclusion_reason(panel: Panel, data: spec.Data) -> str | None:
    """Why the frozen rules leave this panel out, if they do."""
    if panel.first_evaluated < data.minimum_history_sessions:
        return f"{panel.first_evaluated} rows before evaluation; the protocol requires {data.minimum_history_sessions}"
    # A month of which the window holds only a few days may have no session in it at all.
    margin = np.timedelta64(4, "D")
    first, last = np.datetime64(data.evaluation_start) + margin, np.datetime64(data.end) - margin
    months = np.arange(first.astype("datetime64[M]"), last.astype("datetime64[M]") + 1)
    lacking = np.setdiff1d(months, panel.dates[panel.first_evaluated :].astype("datetime64[M]"))
    if len(lacking):
        return f"no row in {len(lacking)} evaluation month(s), the first being {lacking[0]}"
    return "fewer than three evaluation rows" if len(panel.dates) - panel.first_evaluated < 3 else None


class CalendarError(DataError):
    """Prices do not fit the frozen dates. Like a file that cannot be read, they bind nothing."""


def check_calendar(panel: Panel, data: spec.Data, name: str) -> None:
    """Refuse prices that would quietly shorten the frozen window, or be annualised by the wrong count."""
    dates = panel.dates[panel.first_evaluated :]
    edges = {
        "start": (np.datetime64(data.evaluation_start), dates[0]),
        "end": (dates[-1] + 1, np.datetime64(data.end) + 1),
    }
    for edge, (first, after) in edges.items():
        if np.busday_count(first, after) > _LONGEST_CLOSURE_WEEKDAYS:
            fault = f"Panel {name} has no row from {first} to {after - 1}, at the {edge} of its evaluation window."
            raise CalendarError(fault, "Give prices that cover the window, or amend its dates.", fault)
    days = int((dates[-1] - dates[0]).astype(int))
    yearly = 365.25 * (len(dates) - 1) / days
    if (
        days >= _DAYS_TO_JUDGE_A_CALENDAR
        and not 1 / _CALENDAR_SLACK < yearly / data.sessions_per_year < _CALENDAR_SLACK
    ):
        fault = (
            f"Panel {name} has about {yearly:.0f} rows a year, and data.sessions_per_year is {data.sessions_per_year}."
        )
        raise CalendarError(
            fault, "Every annual figure would be wrong. Check the prices, or amend that setting.", fault
        )
