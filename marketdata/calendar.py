"""Checks a panel's dates against the window and the calendar that the protocol declares."""

import numpy as np

from prereg.marketdata.panel import Panel
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec

_LONGEST_CLOSURE_WEEKDAYS = 3
_DAYS_TO_JUDGE_A_CALENDAR = 90
_CALENDAR_SLACK = 1.25
"""The factor by which the rows in a year may differ from `sessions_per_year`."""


class CalendarError(DataError):
    """Prices do not fit the frozen dates. As with a file that cannot be read, the study may be run again on others."""


def exclusion_reason(panel: Panel, data: spec.Data) -> str | None:
    """Return why the frozen rules leave this panel out of the study, or None if they do not."""
    if panel.first_evaluated < data.minimum_history_sessions:
        return f"{panel.first_evaluated} rows before evaluation; the protocol requires {data.minimum_history_sessions}"
    evaluated = panel.dates[panel.first_evaluated :]
    # A month of which the window holds only a few days may have no session in it at all.
    margin = np.timedelta64(4, "D")
    first_month = (np.datetime64(data.evaluation_start) + margin).astype("datetime64[M]")
    last_month = (np.datetime64(data.end) - margin).astype("datetime64[M]")
    lacking = np.setdiff1d(np.arange(first_month, last_month + 1), evaluated.astype("datetime64[M]"))
    if len(lacking):
        return f"no row in {len(lacking)} evaluation month(s), the first being {lacking[0]}"
    if len(evaluated) < 3:
        return "fewer than three evaluation rows"
    return None


def check_calendar(panel: Panel, data: spec.Data, name: str) -> None:
    """Refuse prices that would quietly shorten the frozen window, or be annualised by the wrong count.

    Raises:
        CalendarError: Naming the panel as `name`.
    """
    dates = panel.dates[panel.first_evaluated :]
    _check_edge(name, "start", np.datetime64(data.evaluation_start), dates[0])
    _check_edge(name, "end", dates[-1] + 1, np.datetime64(data.end) + 1)
    days = int((dates[-1] - dates[0]).astype(int))
    if days < _DAYS_TO_JUDGE_A_CALENDAR:
        return
    yearly = 365.25 * (len(dates) - 1) / days
    declared = data.sessions_per_year
    if not 1 / _CALENDAR_SLACK < yearly / declared < _CALENDAR_SLACK:
        fault = f"Panel {name} has about {yearly:.0f} rows a year, and data.sessions_per_year is {declared}."
        remedy = "Every annual figure would be wrong. Check the prices, or amend that setting."
        raise CalendarError(fault, remedy, fault)


def _check_edge(name: str, edge: str, first: np.datetime64, after: np.datetime64) -> None:
    """Refuse a gap at one edge of the window, from `first` up to `after`, that is longer than any market holiday."""
    if np.busday_count(first, after) > _LONGEST_CLOSURE_WEEKDAYS:
        fault = f"Panel {name} has no row from {first} to {after - 1}, at the {edge} of its evaluation window."
        raise CalendarError(fault, "Give prices that cover the window, or amend its dates.", fault)
