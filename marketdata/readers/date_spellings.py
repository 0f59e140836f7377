"""Works out which dates the text of one cell could mean.

`2024-01-02` and `2 Jan 2024` mean one date, but `01/02/03` means three. `dates.py` chooses for a whole column.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from prereg.marketdata.readers.months import month_of
from prereg.protocol.spec.reading import ReadSettings


class Readings(NamedTuple):
    """What a text means in each order of day, month and year. None where it is no date in that order."""

    dmy: date | None = None
    mdy: date | None = None
    ymd: date | None = None
    evident: date | None = None
    """What it means if the text itself shows the order, by a leading four-digit year or a month's name."""


_NO_DATE = Readings()
_DAY_ZERO = {"excel": datetime(1899, 12, 30), "stata": datetime(1960, 1, 1)}
"""Where each way of numbering days starts."""
_UNIX_UNITS_PER_SECOND = {"unix": 1, "unix_ms": 1_000}
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_UNIX_SECONDS = 10**10
"""The year 2286. A greater number is in a finer unit: Binance went from milliseconds to microseconds in 2025."""
_LONGEST_TEXT = 64
_CENTURY_PIVOT = 50
"""A two-digit year below this is in the 2000s, and any other is in the 1900s."""

# What may surround a date, and is removed before it is read.
_TIME = re.compile(
    r"(?:T|,?\s+|(?<=[a-z]\d{4}):)"  # after a T, a space, or the colon of SAS's 02JAN2024:16:00:00
    r"(?P<clock>\d{1,2}:\d\d(?::\d\d)?|\d{6})(?:[.,]\d+)?"  # 16:00, 16:00:00.5 or 160000
    r"\s*(?:(?P<half>[AP])\.?M\.?)?"
    r"\s*(?P<zone>[A-Z]{1,4}|[A-Z]+/\w+)?"  # EST or Asia/Tokyo
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?"  # +09:00
    r"\s*(?:[(\[].*[)\]])?$",  # (Eastern Standard Time)
    re.I,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", re.I)
_FILLER = re.compile(
    r"(?<=\d)(?:st|nd|rd|th|er)\b"  # 2nd or 1er
    r"|\b(?:de|of)\b"  # 2 de enero
    r"|[日일]$"  # "day" in Chinese, Japanese and Korean
    r"|^'",  # a spreadsheet's mark for text
    re.I,
)

# The spellings of a date. In order: 20240102; 2024年1月2; 01/02/24; and 2 Jan 2024 or Jan 2, 2024.
_COMPACT = re.compile(r"(?P<year>(?:18|19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?", re.ASCII)
_EAST_ASIAN = re.compile(r"(?P<year>\d{4})[年년] ?(?P<month>\d{1,2})[月월] ?(?P<day>\d{1,2})", re.ASCII)
_THREE_NUMBERS = re.compile(
    r"(?P<first>\d{1,4})(?P<mark>[-/.]) ?(?P<middle>\d{1,2})(?P=mark) ?(?P<last>\d{1,4})\.?", re.ASCII
)
_WITH_MONTH_NAME = re.compile(
    r"(?P<before>[0-9]{1,4})?[-/. ]*(?P<month>[^\W\d_]{3,})[-/., ]*"
    r"(?P<after>[0-9]{1,4})(?:[-/., ]+(?P<last>[0-9]{2,4}))?"
)


def readings_of(text: str | None, settings: ReadSettings) -> Readings:
    """Return the dates that a cell could mean. Any time of day is left to `time_of_day`."""
    text = _trimmed(text)
    if not 0 < len(text) <= _LONGEST_TEXT:
        return _NO_DATE
    return _parse(text, settings.date_format)


def is_date(text: str | None, settings: ReadSettings) -> bool:
    """Return whether a cell is a date in some order of day, month and year."""
    return any(readings_of(text, settings))


@lru_cache(maxsize=65_536)
def time_of_day(text: str | None, date_format: str | None) -> time:
    """Return the time that a cell with a date shows, to the second and with any offset. Midnight if it has none."""
    text = _trimmed(text)
    if date_format:
        with suppress(ValueError, OverflowError, re.error):
            return _parse_as_declared(text, date_format).timetz()
    parts = _TIME.search(text)
    if not parts:
        return time.min
    clock = parts["clock"]
    hour, minute, second = [*map(int, re.findall(r"\d\d?", clock)), 0][:3]
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] in "Pp" else 0)
    try:
        return time(hour, minute, second, tzinfo=_zone_of(parts))
    except ValueError:
        return time.min  # 24:00 is the end of the date that is shown.


def _zone_of(parts: re.Match[str]) -> tzinfo | None:
    """Return the zone that a match of `_TIME` states. An abbreviation such as IST states none, as several share it."""
    if parts["sign"]:
        offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        return timezone(-offset if parts["sign"] == "-" else offset)
    name = parts["zone"] or ""
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if "/" in name:
        with suppress(ZoneInfoNotFoundError, OSError):
            return ZoneInfo(name)
    return None


def _trimmed(text: str | None) -> str:
    return (text or "").strip().strip('"')


@lru_cache(maxsize=65_536)
def _parse(text: str, date_format: str | None) -> Readings:
    """Try each spelling in turn. Beside a declared `date_format`, only the likes of 2024-01-02 are accepted."""
    if date_format:
        with suppress(ValueError, OverflowError, re.error):
            return Readings(evident=_parse_as_declared(text, date_format).date())

    text = _TIME.sub("", text)
    text = _WEEKDAY.sub("", text)
    text = _FILLER.sub("", text).strip()

    numbers = _THREE_NUMBERS.fullmatch(text)
    if numbers and len(numbers["first"]) == 4:
        return Readings(evident=_date(year=numbers["first"], month=numbers["middle"], day=numbers["last"]))
    east_asian = _EAST_ASIAN.fullmatch(text)
    if east_asian:
        return Readings(evident=_date(**east_asian.groupdict()))
    if date_format:
        return _NO_DATE

    if numbers:
        return _in_every_order(numbers["first"], numbers["middle"], numbers["last"])
    compact = _COMPACT.fullmatch(text)
    if compact:
        return Readings(evident=_date(**compact.groupdict()))
    return _parse_with_month_name(text)


def _parse_as_declared(text: str, date_format: str) -> datetime:
    """Parse a day's number, a Unix time or a `strptime` pattern, and raise if the text is not one."""
    if date_format in _DAY_ZERO:
        # A fraction of a day is seldom exact in binary.
        return _DAY_ZERO[date_format] + timedelta(milliseconds=round(float(text) * 86_400_000))
    if date_format in _UNIX_UNITS_PER_SECOND:
        # A float cannot hold every count of nanoseconds.
        count = int(text) if text.isdigit() else math.floor(float(text))
        seconds = count // _UNIX_UNITS_PER_SECOND[date_format]
        while abs(seconds) > _MOST_UNIX_SECONDS:
            seconds //= 1_000
        return _UNIX_EPOCH + timedelta(seconds=seconds)
    return datetime.strptime(text, date_format)


def _in_every_order(first: str, middle: str, last: str) -> Readings:
    return Readings(
        dmy=_date(day=first, month=middle, year=last),
        mdy=_date(month=first, day=middle, year=last),
        ymd=_date(year=first, month=middle, day=last),
    )


def _parse_with_month_name(text: str) -> Readings:
    """Parse a month's name with two numbers: one on each side of it, or both after it."""
    parts = _WITH_MONTH_NAME.fullmatch(text)
    if not parts:
        return _NO_DATE
    month = month_of(parts["month"])
    numbers = [number for number in parts.group("before", "after", "last") if number]
    if month is None or len(numbers) != 2:
        return _NO_DATE

    first, second = numbers
    day_first = _date(day=first, month=month, year=second)
    year_first = _date(year=first, month=month, day=second)
    if len(first) == 4:
        return Readings(evident=year_first)
    if len(second) == 4 or not parts["before"]:
        return Readings(evident=day_first)
    # 02-Jan-24 usually has its day first, but may have its year first.
    return Readings(dmy=day_first, mdy=day_first, ymd=year_first, evident=day_first)


def _date(year: str, month: str | int, day: str) -> date | None:
    """Return the date with these digits, or None if there is no such day."""
    if len(year) not in (2, 4) or len(str(month)) > 2 or len(day) > 2:
        return None
    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year < _CENTURY_PIVOT else 1900
    try:
        return date(full_year, int(month), int(day))
    except ValueError:
        return None
