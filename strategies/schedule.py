"""The rows on which decisions fall."""

import numpy as np

from prereg.marketdata.panel import Panel, Rows
from prereg.protocol.spec.execution import EverySchedule, Schedule


def scheduled_rows(panel: Panel, schedule: Schedule) -> Rows:
    """Over the whole panel, history included."""
    rows = np.arange(len(panel.dates))
    if isinstance(schedule, EverySchedule):
        return rows[panel.first_evaluated % schedule.sessions :: schedule.sessions]
    if schedule.kind == "daily":
        return rows
    # Day 0 was a Thursday, so three days more puts each week's start on a Monday.
    weeks = (panel.dates.astype(np.int64) + 3) // 7
    periods = panel.dates.astype("datetime64[M]").astype(np.int64) if schedule.kind == "monthly" else weeks
    return np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))


def decision_rows(panel: Panel, schedule: Schedule, *, every_offset: bool) -> Rows:
    """Inside the evaluation window. For `every_offset`, every row: each variant then trades its own share of them."""
    rows = np.arange(len(panel.dates)) if every_offset else scheduled_rows(panel, schedule)
    return rows[rows >= panel.first_evaluated]
