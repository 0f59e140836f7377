"""Lines a dataset's rows up with a panel of weeks or months, whichever way its vendor dates a period's end."""

from dataclasses import replace

import numpy as np

from prereg.marketdata.datasets import Records, lagged_dates
from prereg.marketdata.periods import period_ends
from prereg.protocol.spec.frequency import Frequency

_MOST_DAYS_CLOSED = np.timedelta64(3, "D")
"""A weekend and a holiday put a period's last trading day at most this far before its last day."""


def lined_up(records: Records, frequency: Frequency) -> Records:
    """Return the records with each date that may be a period's last trading day moved to that period's last day.

    Lags and expiry then count from the same day for CRSP's rows as for Compustat's. No row becomes known any earlier.
    """
    if frequency == "daily":
        return records
    ends = period_ends(records.dates, frequency)
    dates = np.where(ends - records.dates <= _MOST_DAYS_CLOSED, ends, records.dates)
    available = np.maximum(records.available, lagged_dates(dates, records.dataset.available))
    return replace(records, dates=dates, available=available)
