"""The rows of a panel on which a protocol's schedule has strategies decide."""

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.execution import EverySchedule, Schedule


def scheduled_rows(dates: Dates, schedule: Schedule, start: int) -> Rows:
    """Return the schedule's rows among all the dates, history included.

    A weekly or monthly schedule takes each period's first row. `every_n` counts, both ways, from the row `start`.
    """
    rows = np.arange(len(dates))
    if isinstance(schedule, EverySchedule):
        return rows[start % schedule.sessions :: schedule.sessions]
    if schedule.kind == "daily":
        return rows
    if schedule.kind == "monthly":
        periods = dates.astype("datetime64[M]").astype(np.int64)
    else:
        # Day 0 was a Thursday, so three days more puts each week's start on a Monday.
        periods = (dates.astype(np.int64) + 3) // 7
    return np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))
