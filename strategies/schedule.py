"""The rows of a panel on which a protocol's schedule has strategies decide."""

import numpy as np

from prereg.marketdata.layout import Rows
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import EverySchedule, Schedule


def scheduled_rows(panel: Panel, schedule: Schedule) -> Rows:
    """Return the schedule's rows over the whole panel, history included.

    A weekly or monthly schedule takes each period's first row. `every_n` counts from the first evaluated row.
    """
    rows = np.arange(len(panel.dates))
    if isinstance(schedule, EverySchedule):
        return rows[panel.first_evaluated % schedule.sessions :: schedule.sessions]
    if schedule.kind == "daily":
        return rows
    if schedule.kind == "monthly":
        periods = panel.dates.astype("datetime64[M]").astype(np.int64)
    else:
        # Day 0 was a Thursday, so three days more puts each week's start on a Monday.
        periods = (panel.dates.astype(np.int64) + 3) // 7
    return np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))


def decision_rows(panel: Panel, schedule: Schedule, *, every_offset: bool) -> Rows:
    """Return the schedule's rows inside the evaluation window.

    The `every_offset` switch tries each starting row of an `every_n` schedule. Strategies then decide on every row, and
    each variant trades its own share of those decisions.
    """
    rows = np.arange(len(panel.dates)) if every_offset else scheduled_rows(panel, schedule)
    return rows[rows >= panel.first_evaluated]
