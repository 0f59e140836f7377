"""Gives each timestamp in a column its trading date, and refuses a column that may be a day off.

Midnight in Paris is 23:00 on the day before in UTC. A rule that is given Tuesday's close under Monday's date sees the
future. Such a column gives itself away: its times are midnights further east, and it has Sundays and no Fridays.
"""

from calendar import FRIDAY, MONDAY, SATURDAY, SUNDAY, THURSDAY, TUESDAY, WEDNESDAY
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

Stamps = Mapping[int, datetime]
"""A column's distinct timestamps, each under the index by which a message can name it."""


_SUNDAY_TO_THURSDAY = {SUNDAY, MONDAY, TUESDAY, WEDNESDAY, THURSDAY}
_TUESDAY_TO_SATURDAY = {TUESDAY, WEDNESDAY, THURSDAY, FRIDAY, SATURDAY}
_WEEKS_THAT_PROVE_A_SHIFT = 3
_RARE_SUNDAYS = 1 / 20
"""An exchange may hold a special session on a Sunday, but on no greater share of its days than this."""
_MOST_TIMES_OF_DAILY_BARS = 12
"""A column with more times of day than this holds trades or snapshots, and a midnight among them is chance."""
_FURTHEST_EAST = timedelta(hours=13)
_SUNDAY_MARKET_OFFSETS = (timedelta(hours=2), timedelta(hours=6))
"""From Cairo to Dhaka, exchanges trade from Sunday to Thursday."""
_LATEST_SUNDAY_CLOSE = time(17, 30)
_USUAL_UTC_TIMES = {time(13, 30), time(14, 30), time(15, 30), time(16, 30), time(20), time(21)}
"""New York's open, Europe's close and New York's close, each in summer and winter."""
_LAST_YEAR_MOVED = 9998
"""A later year stands for an open end, and could not be moved a day on."""

_NAME_THE_ZONE = setting("time_zone", "ZONE")


def trading_dates(stamps: Stamps, time_zone: str | None, describe: Callable[[int], str]) -> dict[int, date]:
    """Return the date of each timestamp: the one that it has in `time_zone`, or else the one that it shows.

    Times with no offset are local, unless they look a day off. They are then taken for UTC.

    Args:
        stamps: The timestamps, as they are written.
        time_zone: The exchange's, if the settings name it.
        describe: Takes a key of `stamps`, and names its row and text for a message.

    Raises:
        DataError: If the dates may be a day off and no zone is named, or are a day off in the zone that is.
    """
    doubtful = _in_a_shifted_week(stamps, _is_a_local_sunday_session) or _possible_midnights(stamps)
    if time_zone is None:
        if doubtful:
            raise DataError(
                f"{describe(_best_example(doubtful))} may be a day off: it looks like a time that is written in "
                "another zone than the exchange's.",
                f"Name the exchange's zone, such as Europe/Paris, with {_NAME_THE_ZONE}. "
                "For a market whose days are those of UTC, name UTC.",
            )
        return {index: stamp.date() for index, stamp in stamps.items()}

    zone = ZoneInfo(time_zone)
    naive_is_utc = any(stamp.tzinfo is None for stamp in doubtful.values())
    local = {index: _in_zone(stamp, zone, naive_is_utc=naive_is_utc) for index, stamp in stamps.items()}
    shifted = _in_a_shifted_week(local, _has_sunday_markets)
    if shifted:
        index = _best_example(shifted)
        raise DataError(
            f"{describe(index)} is a {local[index]:%A} in {time_zone}, and such rows fall on five days of the week "
            "that are not Monday to Friday. They are a day off.",
            f'Correct {_NAME_THE_ZONE}, or give each exchange a file and a zone of its own with "files". '
            "For a bar that opens on the evening before its date, name a zone in which that evening is past midnight.",
        )
    return {index: stamp.date() for index, stamp in local.items()}


def _in_zone(stamp: datetime, zone: ZoneInfo, *, naive_is_utc: bool) -> datetime:
    if stamp.tzinfo is None and naive_is_utc:
        stamp = stamp.replace(tzinfo=UTC)
    if stamp.tzinfo is None or not 1 < stamp.year <= _LAST_YEAR_MOVED:
        return stamp
    return stamp.astimezone(zone)


def _in_a_shifted_week(stamps: Stamps, may_trade_on_sunday: Callable[[datetime], bool]) -> Stamps:
    """Return the stamps of some hour that runs from Sunday to Thursday, or Tuesday to Saturday, week after week.

    Each hour is judged alone, since one table may hold several exchanges, and summer may be shifted and winter not.
    """
    for group in _grouped(stamps, lambda stamp: (stamp.hour, stamp.utcoffset())):
        weekdays = _weekday_counts(group)
        are_plain_dates = all(stamp.time() == time.min for stamp in group.values())
        if are_plain_dates or min(weekdays.values()) < _WEEKS_THAT_PROVE_A_SHIFT:
            continue
        if set(weekdays) == _TUESDAY_TO_SATURDAY:
            return group
        if set(weekdays) == _SUNDAY_TO_THURSDAY and not all(map(may_trade_on_sunday, group.values())):
            return group
    return {}


def _possible_midnights(stamps: Stamps) -> Stamps:
    """Return stamps that could be the next day's midnight further east, if their weekdays do not rule that out."""
    if len({stamp.time() for stamp in stamps.values()}) > _MOST_TIMES_OF_DAILY_BARS:
        return {}
    candidates = {index: stamp for index, stamp in stamps.items() if _could_be_midnight(stamp)}
    for group in _grouped(candidates, lambda stamp: (stamp.time(), stamp.utcoffset())):
        weekdays = _weekday_counts(group)
        stamp = next(iter(group.values()))
        # A market that never closes, with its own offset stated. Only UTC's midnight is likely to be written so.
        is_local = bool(stamp.utcoffset()) and weekdays[FRIDAY] > 0 and stamp.astimezone(UTC).time() != time.min
        if weekdays[SUNDAY] > _RARE_SUNDAYS * len(group) and not is_local:
            return group

    # A Friday would become a Saturday, and so shows that the dates are right. Without one, as in a weekly tape of
    # Thursdays, only the time can tell.
    if _weekday_counts(candidates)[FRIDAY] or not _is_in_utc(candidates.values()):
        return {}
    return {index: stamp for index, stamp in candidates.items() if stamp.time() not in _USUAL_UTC_TIMES}


def _could_be_midnight(stamp: datetime) -> bool:
    """Return whether the next day begins at this instant in some zone. A stamp with no offset may be in UTC."""
    if stamp.minute % 15 or stamp.second or stamp.year > _LAST_YEAR_MOVED or _is_a_local_sunday_session(stamp):
        return False
    until_midnight = timedelta(days=1) - timedelta(hours=stamp.hour, minutes=stamp.minute)
    return (stamp.utcoffset() or timedelta()) + until_midnight <= _FURTHEST_EAST


def _is_in_utc(stamps: Collection[datetime]) -> bool:
    """Return whether stamps say that they are in UTC, or show it by moving an hour with daylight saving."""
    offsets = {stamp.utcoffset() for stamp in stamps}
    if offsets != {None}:
        return offsets == {timedelta()}
    hours = {stamp.hour for stamp in stamps}
    return len(hours) == 2 and max(hours) - min(hours) == 1


def _has_sunday_markets(stamp: datetime) -> bool:
    lowest, highest = _SUNDAY_MARKET_OFFSETS
    return lowest <= (stamp.utcoffset() or timedelta()) <= highest


def _is_a_local_sunday_session(stamp: datetime) -> bool:
    return _has_sunday_markets(stamp) and stamp.time() <= _LATEST_SUNDAY_CLOSE


def _grouped(stamps: Stamps, key: Callable[[datetime], object]) -> Sequence[Stamps]:
    groups: dict[object, dict[int, datetime]] = defaultdict(dict)
    for index, stamp in stamps.items():
        groups[key(stamp)][index] = stamp
    return list(groups.values())


def _weekday_counts(stamps: Stamps) -> Counter[int]:
    return Counter(stamp.weekday() for stamp in stamps.values())


def _best_example(stamps: Stamps) -> int:
    """Return the key of the first stamp on a weekend, or else of the first."""
    return min(stamps, key=lambda index: (stamps[index].weekday() < SATURDAY, index))
