"""Cuts a panel's sessions into calendar periods: months, quarters, years."""

from typing import NamedTuple, Self

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows


class Periods(NamedTuple):
    """The periods that hold a session. The first and the last may be incomplete."""

    starts: Rows
    """The row of each one's first session."""
    ends: Rows
    """The row of each one's last session."""
    first_dates: list[str]
    last_dates: list[str]

    @classmethod
    def of(cls, dates: Dates, months: int) -> Self:
        """Cut ascending dates into periods of this many months. Quarters and years start in January."""
        numbers = dates.astype("datetime64[M]").astype(np.int64) // months
        starts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 1))
        ends = np.append(starts[1:], len(dates)) - 1
        return cls(starts, ends, dates[starts].astype(str).tolist(), dates[ends].astype(str).tolist())

    def means(self, values: Floats) -> Floats:
        """Return each period's mean of values whose last axis is the sessions."""
        means: Floats = np.add.reduceat(values, self.starts, axis=-1) / (self.ends - self.starts + 1)
        return means
