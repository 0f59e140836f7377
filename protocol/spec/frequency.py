"""How far apart a panel's rows are. A session is a row, whether it stands for a day, a week or a month."""

import calendar
from datetime import date, timedelta
from typing import Literal

Frequency = Literal["daily", "weekly", "monthly"]

PERIOD: dict[Frequency, str] = {"daily": "day", "weekly": "week", "monthly": "month"}
"""The time that one row stands for."""
SESSION: dict[Frequency, str] = {"daily": "session", "weekly": "week", "monthly": "month"}
"""What messages and reports call one row."""
PERIODS_PER_YEAR: dict[Frequency, int] = {"weekly": 52, "monthly": 12}
"""Daily data has no entry, since each market has a count of its own."""
TYPICAL_SESSIONS: dict[Frequency, dict[Frequency, int]] = {
    "daily": {"monthly": 21, "weekly": 5, "daily": 1},
    "weekly": {"monthly": 4, "weekly": 1},
    "monthly": {"monthly": 1},
}
"""By the data's frequency, the sessions in a period of each kind of schedule that it allows."""


def period_start(day: date, frequency: Frequency) -> date:
    """Return the first day whose return is in the same row as this day's."""
    if frequency == "monthly":
        return day.replace(day=1)
    if frequency == "weekly":
        return day - timedelta(days=day.weekday())
    return day


def period_end(day: date, frequency: Frequency) -> date:
    """Return the date of the row that a day belongs to: the day itself, its week's Sunday, or its month's last day."""
    if frequency == "monthly":
        return day.replace(day=calendar.monthrange(day.year, day.month)[1])
    if frequency == "weekly":
        return day + timedelta(days=6 - day.weekday())
    return day


def count_of_sessions(count: int, frequency: Frequency) -> str:
    """Return a number of rows in words, such as `1 session` or `12 months`."""
    plural = "" if count == 1 else "s"
    return f"{count} {SESSION[frequency]}{plural}"
