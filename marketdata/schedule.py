"""The rows of a panel on which a schedule has strategies decide."""

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.exchange import Exchange
from prereg.marketdata.layout import Rows
from prereg.marketdata.periods import month_numbers, periods_of
from prereg.protocol.spec.execution import EverySchedule, Schedule

_ROWS_THAT_SHOW_A_WEEK = 30
"""A market's working days are taken to be the days of the week that this many of its latest rows fall on."""


def scheduled_rows(dates: Dates, schedule: Schedule, start: int, exchange: Exchange | None = None) -> Rows:
    """Return the schedule's rows among all the dates, history included.

    A calendar schedule takes each period's first or last row. `every_n` counts, both ways, from the row `start`.
    The exchange, if there is one, knows whether a holiday makes the final row the last of its period.
    """
    if isinstance(schedule, EverySchedule):
        return np.arange(start % schedule.sessions, len(dates), schedule.sessions)
    periods = periods_of(dates, schedule.kind)
    if schedule.on == "first" or not len(dates):
        rows = np.flatnonzero(np.diff(periods, prepend=periods[:1] - 1))
    else:
        # The final row ends its period only if the session after it would fall in the next.
        following = _next_working_day(dates)
        if exchange is not None and dates[-1] >= exchange.sessions[0]:
            following = exchange.sessions_after(dates[-1:])
        rows = np.flatnonzero(np.diff(periods, append=periods_of(following, schedule.kind)))
    if schedule.months is None:
        return rows
    return rows[np.isin(month_numbers(dates[rows]), schedule.months)]


def _next_working_day(dates: Dates) -> Dates:
    """Return, as an array of one, the first day after the dates on which the market usually trades."""
    weekdays = dates[-_ROWS_THAT_SHOW_A_WEEK:].astype(np.int64) % 7
    next_week = dates[-1] + np.arange(1, 8)
    working_days: Dates = next_week[np.isin(next_week.astype(np.int64) % 7, weekdays)]
    return working_days[:1]
