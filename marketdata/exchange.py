"""An exchange's sessions, with the times at which each opens and closes, from `exchange_calendars`."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.periods import Dates
from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.spec.data import Data
from prereg.protocol.spec.execution import Execution

DISTRIBUTION = "exchange-calendars"
Times = NDArray[np.datetime64]
"""Moments in UTC, to the microsecond."""
_TIME = "datetime64[us]"
_BUILT_THROUGH_YEAR = 2040
"""Building takes about as long for any span, and a long one serves both a plan and that plan to date."""


@dataclass(frozen=True)
class Exchange:
    """The sessions of some years, ascending. Each is named by its local date."""

    name: str
    zone: ZoneInfo
    sessions: Dates
    opens: Times
    closes: Times
    """On a half day, the early one."""

    @classmethod
    def of(cls, data: Data) -> Self:
        """Return the calendar that a protocol names, from the year before its evaluation window to the year after.

        Raises:
            ProtocolError: There is no such calendar, or its holidays are not known for the whole window.
        """
        assert data.calendar is not None
        last_year = data.end.year + 1
        built = _load(data.calendar, data.evaluation_start.year - 1, max(last_year, _BUILT_THROUGH_YEAR))
        if built.sessions[0].item() > data.evaluation_start or built.sessions[-1].item() <= data.end:
            raise ProtocolError(
                f"data.calendar: the sessions of {data.calendar} are not known for all of {data.evaluation_start} to "
                f"{data.end}, and the one after.",
                f"Shorten the window, or upgrade {DISTRIBUTION}: some exchanges announce holidays a year at a time.",
            )
        kept = built.sessions <= np.datetime64(date(last_year, 12, 31))
        kept &= ~np.isin(built.sessions, np.array(data.closures, "datetime64[D]"))
        return cls(built.name, built.zone, built.sessions[kept], built.opens[kept], built.closes[kept])

    def between(self, first: date, last: date) -> Dates:
        """Return the sessions from one day to another, both included."""
        return self.sessions[(self.sessions >= np.datetime64(first)) & (self.sessions <= np.datetime64(last))]

    def sessions_after(self, days: Dates) -> Dates:
        """Return the first session after each day."""
        return self.sessions[np.searchsorted(self.sessions, days, side="right")]

    def last_finished(self, now: datetime) -> date | None:
        """Return the latest of these sessions that has closed by `now`, or None if none has."""
        finished = int(np.searchsorted(self.closes, moment(now), side="right"))
        return self.sessions[finished - 1].item() if finished else None

    def today(self, now: datetime) -> date:
        """Return the date at the exchange."""
        return now.astimezone(self.zone).date()

    def close_of(self, day: date) -> datetime:
        """Return the close of the last session on or before a day."""
        return as_datetime(self.closes[np.searchsorted(self.sessions, np.datetime64(day), side="right") - 1])

    def fill_times(self, decided: Dates, execution: Execution) -> Times:
        """Return when a target that is decided at the close of each of these days is traded."""
        times = self.closes if execution.fill == "next_close" else self.opens
        return times[np.searchsorted(self.sessions, decided, side="right")]

    def fill_time(self, decided: date, execution: Execution) -> datetime:
        """Return the same for one day."""
        return as_datetime(self.fill_times(np.array([decided], "datetime64[D]"), execution)[0])

    def with_sessions(self, days: Dates) -> Self:
        """Return the calendar with further days as sessions. Nothing says when they traded, so each is over at once."""
        extra = np.setdiff1d(days, self.sessions)
        midnights = [datetime(day.year, day.month, day.day, tzinfo=self.zone) for day in extra.tolist()]
        starts = np.array([moment(midnight) for midnight in midnights], _TIME)
        places = np.searchsorted(self.sessions, extra)
        sessions = np.insert(self.sessions, places, extra)
        opens = np.insert(self.opens, places, starts)
        closes = np.insert(self.closes, places, starts)
        return type(self)(self.name, self.zone, sessions, opens, closes)


@lru_cache(maxsize=8)
def _holidays(name: str, first_year: int, last_year: int) -> tuple[date, ...]:
    sessions = _load(name, first_year, last_year).sessions
    days = np.arange(sessions[0], sessions[-1])
    return tuple(np.setdiff1d(days[np.is_busday(days)], sessions).tolist())


def holidays(data: Data) -> tuple[date, ...]:
    """Return the weekdays from `data.start` on that are no sessions, as far as a protocol's calendar says."""
    if data.calendar is None:
        return ()
    return _holidays(data.calendar, data.start.year - 1, data.end.year + 1)


def moment(time: datetime) -> np.datetime64:
    """Return a time that knows its zone as one of `Times`."""
    return np.datetime64(time.astimezone(UTC).replace(tzinfo=None), "us")


def as_datetime(time: np.datetime64) -> datetime:
    """Return one of `Times` as a time that knows its zone."""
    naive: datetime = time.astype(datetime)
    return naive.replace(tzinfo=UTC)


@lru_cache(maxsize=8)
def _load(name: str, first_year: int, last_year: int) -> Exchange:
    """Return the sessions of these years, as far as the library has them."""
    import exchange_calendars

    names = exchange_calendars.get_calendar_names()
    if name not in names:
        raise ProtocolError(
            f"data.calendar: there is no calendar {name!r}.{suggestion(name.upper(), names)}",
            "Give the exchange's ISO code, such as XNYS for New York, XLON for London or XTKS for Tokyo, or 24/7.",
        )
    first = date(first_year, 1, 1)
    last = date(last_year, 12, 31)
    try:
        calendar = exchange_calendars.get_calendar(name, start=first, end=last)
    except ValueError:  # Its holidays are recorded for some years only.
        calendar = _within_bounds(exchange_calendars.get_calendar(name), first, last)
    return Exchange(
        name=name,
        zone=calendar.tz,
        sessions=calendar.sessions.to_numpy().astype("datetime64[D]"),
        opens=calendar.opens.dt.tz_convert(None).to_numpy().astype(_TIME),
        closes=calendar.closes.dt.tz_convert(None).to_numpy().astype(_TIME),
    )


def _within_bounds(usual: Any, first: date, last: date) -> Any:
    """Return a calendar like `usual` for as many of the days as it can have, or `usual` if it can have none."""
    if usual.bound_min() is not None:
        first = max(first, usual.bound_min().date())
    if usual.bound_max() is not None:
        last = min(last, usual.bound_max().date())
    return type(usual)(start=first, end=last) if first < last else usual
