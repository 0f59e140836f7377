"""Lines a dataset's rows up with a panel of weeks or months, whichever way its vendor dates a period's end."""

from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.datasets import Records, lagged_dates
from prereg.marketdata.periods import period_ends
from prereg.protocol.spec.frequency import Frequency

_MOST_DAYS_CLOSED = np.timedelta64(3, "D")
"""A weekend and a holiday put a period's last trading day at most this far before its last day."""
_MOST_STRAY_DATES = 0.1
"""The share of a file's dates that may lie elsewhere than at a period's end, if they are to name periods."""


def lined_up(records: Records, frequency: Frequency) -> Records:
    """Return the records with each date that may be a period's last trading day moved to that period's last day.

    Lags and expiry then count from the same day for CRSP's rows as for Compustat's. No row becomes known any earlier.
    """
    if frequency == "daily":
        return records
    ends = period_ends(records.dates, frequency)
    dates = np.where(ends - records.dates <= _MOST_DAYS_CLOSED, ends, records.dates)
    available = np.maximum(_after_weekends(records, frequency), lagged_dates(dates, records.dataset.available))
    return replace(records, dates=dates, available=available)


def _after_weekends(records: Records, frequency: Frequency) -> Dates:
    """Return the availability dates, with those of a weekend that ends a period moved to the first of the next.

    The period's close was on the Friday, before they were public. Dates that only name a period stay: those of a lag
    in months on monthly rows, and those of a file in which nearly all lie at a period's end.
    """
    available = records.available
    ends = period_ends(available, frequency)
    is_lagged_by_rows = frequency == "monthly" and records.dataset.available.after_months is not None
    if is_lagged_by_rows or np.mean(ends - available > _MOST_DAYS_CLOSED) <= _MOST_STRAY_DATES:
        return available
    last_weekdays = np.busday_offset(ends, 0, roll="backward")
    return np.where(available > last_weekdays, ends + 1, available)
