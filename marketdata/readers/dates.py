"""Dates as people write them. One order of day, month and year is settled for a whole column."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.bars import Dates
from prereg.marketdata.readers.vocabulary import month_of
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_LONGEST = 64
_TIME = re.compile(
    r"(?:T|,?\s+|(?<=[a-z]\d{4}):)(?:\d{1,2}:\d\d(?::\d\d)?|\d{6})(?:[.,]\d+)?\s*(?:[AP]\.?M\.?)?"
    r"\s*(?:[A-Z]{1,4}|[A-Z]+/\w+)?\s*(?:[+-]\d\d(?::?\d\d)?)?\s*(?:[(\[].*[)\]])?$",
    re.I,
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", re.I)
_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:de|of)\b|[日일]$|^'", re.I)
_NUMERIC = re.compile(
    r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?|(\d{4})[年년] ?(\d{1,2})[月월] ?(\d{1,2})", re.ASCII
)
_COMPACT = re.compile(r"((?:18|19|20)\d\d)(\d\d)(\d\d)(?:\.0)?", re.ASCII)
_NAMED = re.compile(r"([0-9]{1,4})?[-/. ]*([^\W\d_]{3,})[-/., ]*([0-9]{1,4})(?:[-/., ]+([0-9]{2,4}))?")
_ORDERS = ("dmy", "mdy", "ymd")
_YMD, _SHOWN = 2, 3
_COUNTS = {
    "excel": (date(1899, 12, 30), 1),
    "unix": (date(1970, 1, 1), 86_400),
    "unix_ms": (date(1970, 1, 1), 86_400_000),
}
_CENTURY_PIVOT = 50
_DATES_THAT_PROVE_AN_ORDER = 40

Readings = tuple[date | None, ...]
"""What a text means in each of `_ORDERS`, and last, what it means if a long year or a month's name shows its order."""
_NO_DATE: Readings = (None,) * 4


def _date(year: str, month: str | int, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2 or len(str(month)) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_PIVOT else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


def _spelt_out(day: date | None) -> Readings:
    return (None, None, None, day)


def _with_month_name(before: str | None, name: str, after: str, last: str | None) -> Readings:
    month = month_of(name)
    if month is None or (before is None) == (last is None):
        return _NO_DATE
    first, second = (before, after) if before else (after, last or "")
    if len(first) == 4 or len(second) == 4 or not before:
        return _spelt_out(_date(first, month, second) if len(first) == 4 else _date(second, month, first))
    usual = _date(second, month, first)
    return (usual, usual, _date(first, month, second), usual)


@lru_cache(maxsize=65_536)
def _readings(text: str, pattern: str | None) -> Readings:
    if pattern:
        with suppress(ValueError, OverflowError, re.error):
            if pattern in _COUNTS:
                origin, per_day = _COUNTS[pattern]
                return _spelt_out(origin + timedelta(days=float(text) // per_day))
            return _spelt_out(datetime.strptime(text, pattern).date())
    text = _FILLER.sub("", _WEEKDAY.sub("", _TIME.sub("", text))).strip()
    if found := _COMPACT.fullmatch(text):
        return _NO_DATE if pattern else _spelt_out(_date(*found.groups()))
    if found := _NUMERIC.fullmatch(text):
        a, b, c = found.group(1, 3, 4) if found[1] else found.group(5, 6, 7)
        if len(a) == 4:
            return _spelt_out(_date(a, b, c))
        return _NO_DATE if pattern else (_date(c, b, a), _date(c, a, b), _date(a, b, c), None)
    found = None if pattern else _NAMED.fullmatch(text)
    return _with_month_name(found[1], found[2], found[3], found[4]) if found else _NO_DATE


def _read(text: str | None, settings: ReadSettings) -> Readings:
    text = (text or "").strip().strip('"')
    return _readings(text, settings.date_format) if 0 < len(text) <= _LONGEST else _NO_DATE


def is_date(text: str | None, settings: ReadSettings) -> bool:
    """Whether a cell is a date in some order."""
    return any(_read(text, settings))


def parse_dates(column: pa.ChunkedArray, settings: ReadSettings, where: Callable[[int], str]) -> Dates:
    """The local calendar date in each cell, and NaT in a cell that holds none. `where` names a cell's row."""
    if pa.types.is_date(column.type) or (pa.types.is_string(column.type) and not settings.date_format):
        with suppress(pa.ArrowInvalid):
            return np.asarray(pc.cast(column, pa.date32()).to_numpy(), "datetime64[D]")
    distinct = pc.unique(column)
    codes = pc.index_in(column, distinct).to_numpy()
    texts = pc.cast(distinct, pa.string()).to_pylist()
    table = np.array([_read(text, settings) for text in texts], "datetime64[D]").reshape(-1, 4)

    def cell(index: int) -> str:
        return f"{where(int(np.argmax(codes == index)))}: the date {texts[index]!r}"

    dates: Dates = table[:, _settle_order(table, settings, cell)][codes]
    return dates


def _settle_order(table: Dates, settings: ReadSettings, cell: Callable[[int], str]) -> int:
    """Which column of `table`, a row of `Readings` for each distinct text, holds the dates that are meant."""
    valid = ~np.isnat(table)
    dated = valid.any(axis=1)
    remedy = f"Say which comes first with {setting('date_order', 'dmy, mdy or ymd')}."
    best = int(np.argmax(valid.sum(axis=0)))
    if settings.date_order and valid[:, :_SHOWN].any():
        best = _ORDERS.index(settings.date_order)
    if (strays := np.flatnonzero(dated & ~valid[:, best])).size:
        order = f" ({_ORDERS[best]})" if best != _SHOWN else ""
        raise DataError(
            f"{cell(strays[0])} does not follow the column's order{order}.",
            f"Write every date in one way. {remedy if order else ''}".strip(),
        )
    if settings.date_order or not dated.any():
        return best
    orders = _without_weekend_orders(table[dated], list(np.flatnonzero(valid[dated].all(axis=0))))
    if _SHOWN in orders and _YMD in orders:
        # 02-Jan-24 has its day first, unless that scatters over decades what would otherwise be close together.
        days = table[dated].view(np.int64)
        if np.ptp(days[:, _SHOWN]) <= 10 * np.ptp(days[:, _YMD]):
            return _SHOWN
    for other in orders[1:]:
        if (differing := np.flatnonzero(dated & (table[:, other] != table[:, orders[0]]))).size:
            row = differing[0]
            raise DataError(f"{cell(row)} could be {table[row, orders[0]]} or {table[row, other]}.", remedy)
    return int(orders[0])


def _without_weekend_orders(table: Dates, orders: Sequence[int]) -> Sequence[int]:
    """A wrong order puts two dates in seven on a weekend. Forty weekdays by chance are one case in 700,000."""
    clean = [order for order in orders if np.is_busday(table[:, order]).all()]
    if not clean:
        return orders
    differing = [np.count_nonzero(table[:, order] != table[:, clean[0]]) for order in orders if order not in clean]
    return clean if min(differing, default=0) >= _DATES_THAT_PROVE_AN_ORDER else orders
