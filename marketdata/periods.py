"""Numbers the days, weeks or months that dates fall in, and dates each period by its last day."""

import numpy as np
from numpy.typing import NDArray

from prereg.protocol.spec.frequency import Frequency

Dates = NDArray[np.datetime64]
Periods = NDArray[np.int64]
"""Days, weeks or months, counted from the one that holds 1 January 1970."""
_DAYS_FROM_MONDAY = 3
"""1 January 1970 was a Thursday, and weeks run from Monday to Sunday."""


def periods_of(dates: Dates, frequency: Frequency) -> Periods:
    """Return the period that each date falls in."""
    if frequency == "monthly":
        return dates.astype("datetime64[M]").astype(np.int64)
    days = dates.astype(np.int64)
    if frequency == "weekly":
        return (days + _DAYS_FROM_MONDAY) // 7
    return days


def month_numbers(dates: Dates) -> NDArray[np.int64]:
    """Return each date's month of the year, January being 1."""
    return periods_of(dates, "monthly") % 12 + 1


def last_days(periods: Periods, frequency: Frequency) -> Dates:
    """Return the last day of each period."""
    if frequency == "monthly":
        days: Dates = (periods + 1).astype("datetime64[M]").astype("datetime64[D]") - 1
        return days
    if frequency == "weekly":
        return (7 * periods + 6 - _DAYS_FROM_MONDAY).astype("datetime64[D]")
    return periods.astype("datetime64[D]")


def period_ends(dates: Dates, frequency: Frequency) -> Dates:
    """Return the date of the row that each date belongs to."""
    return last_days(periods_of(dates, frequency), frequency)


def skipped_periods(dates: Dates, frequency: Frequency) -> Dates:
    """Return the last day of each period that lies between some ascending dates and holds none of them."""
    periods = periods_of(dates, frequency)
    if (np.diff(periods) <= 1).all():
        return dates[:0]
    return last_days(np.setdiff1d(np.arange(periods[0], periods[-1]), periods), frequency)
