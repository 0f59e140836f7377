"""Parses a column of dates. One order of day, month and year must explain the whole column, and only one.

`date_spellings.py` gives each distinct text its possible readings. Here those form an array of shape (texts, orders),
with a column for each field of `Readings` and NaT where a text is no date in that order. An order is such a column's
index.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.bars import Dates
from prereg.marketdata.readers.date_spellings import Readings, readings_of, time_of_day
from prereg.marketdata.readers.time_zones import trading_dates
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_ORDERS = Readings._fields
_YMD = _ORDERS.index("ymd")
_EVIDENT = _ORDERS.index("evident")
_NO_DATE = np.datetime64("NaT", "D")
_NAME_THE_ORDER = f"Say which comes first with {setting('date_order', 'dmy, mdy or ymd')}."
_DATES_THAT_PROVE_AN_ORDER = 40
"""A wrong order puts two dates in seven on a weekend, so forty weekdays by chance are one case in 700,000."""


def parse_dates(column: pa.ChunkedArray, settings: ReadSettings, where: Callable[[int], str]) -> Dates:
    """Return the trading date in each cell, and NaT for a cell that holds none.

    Args:
        column: Cells of text, numbers or dates.
        settings: Their `date_order`, `date_format`, `time_zone` and `until` apply.
        where: Takes a cell's index, and names its row for a message.

    Raises:
        DataError: If the cells are written in different orders, two orders explain them all, or they may be a day off.
    """
    may_be_iso_text = pa.types.is_string(column.type) and not settings.date_format
    if pa.types.is_date(column.type) or may_be_iso_text:
        with suppress(pa.ArrowInvalid):
            return np.asarray(pc.cast(column, pa.date32()).to_numpy(), "datetime64[D]")

    distinct = pc.unique(column)
    text_of_row = pc.index_in(column, distinct).to_numpy()
    texts = pc.cast(distinct, pa.string()).to_pylist()
    readings = np.array([readings_of(text, settings) for text in texts], "datetime64[D]").reshape(-1, len(_ORDERS))

    def describe(text_index: int) -> str:
        first_row = int(np.argmax(text_of_row == text_index))
        return f"{where(first_row)}: the date {texts[text_index]!r}"

    # A date that is after `until` however it is read has no say in the order, and cannot break it.
    until = np.datetime64(settings.until or date.max)
    earliest = np.fmin.reduce(readings, axis=1)
    is_later = earliest > until
    deciding = np.where(is_later[:, None], _NO_DATE, readings)
    order = _likeliest_order(deciding, settings)
    _refuse_other_orders(deciding, order, describe)
    if not settings.date_order and not np.isnat(deciding).all():
        order = _only_plausible_order(deciding, describe)
    shown = np.where(is_later & np.isnat(readings[:, order]), earliest, readings[:, order])

    # A time zone moves a date by a day at most.
    stays_later = earliest > until + 1
    moved = _as_trading_dates(texts, np.where(stays_later, _NO_DATE, shown), settings, describe)
    dates: Dates = np.where(stays_later, shown, moved)[text_of_row]
    return dates


def _as_trading_dates(
    texts: Sequence[str | None], shown: Dates, settings: ReadSettings, describe: Callable[[int], str]
) -> Dates:
    """Return the dates that the texts show, except where a time of day puts one on another date at the exchange.

    A column of nothing but midnights holds plain dates, whatever its offsets, and no zone moves those.
    """
    indices = np.flatnonzero(~np.isnat(shown)).tolist()
    clocks = [time_of_day(texts[index], settings.date_format) for index in indices]
    if not any(clock.hour or clock.minute or clock.second for clock in clocks):
        return shown
    days = shown.tolist()
    stamps = {index: datetime.combine(days[index], clock) for index, clock in zip(indices, clocks, strict=True)}
    dates = shown.copy()
    for index, day in trading_dates(stamps, settings.time_zone, describe).items():
        if day != stamps[index].date():
            dates[index] = day
    return dates


def _likeliest_order(readings: Dates, settings: ReadSettings) -> int:
    """Return the declared order if any text needs one, or else the order in which the most texts are dates."""
    valid = ~np.isnat(readings)
    if settings.date_order and valid[:, :_EVIDENT].any():
        return _ORDERS.index(settings.date_order)
    return int(np.argmax(valid.sum(axis=0)))


def _refuse_other_orders(readings: Dates, order: int, describe: Callable[[int], str]) -> None:
    """Refuse a text that is a date, but not in this order."""
    valid = ~np.isnat(readings)
    strays = np.flatnonzero(valid.any(axis=1) & ~valid[:, order])
    if not strays.size:
        return
    fault = f"{describe(strays[0])} does not follow the column's order"
    remedy = "Write every date in one way."
    if order == _EVIDENT:
        raise DataError(f"{fault}.", remedy)
    raise DataError(f"{fault} ({_ORDERS[order]}).", f"{remedy} {_NAME_THE_ORDER}")


def _only_plausible_order(readings: Dates, describe: Callable[[int], str]) -> int:
    """Return the order that explains every date, and refuse the column if two do and give different dates."""
    valid = ~np.isnat(readings)
    is_dated = valid.any(axis=1)
    dated_readings = readings[is_dated]
    orders: list[int] = np.flatnonzero(valid[is_dated].all(axis=0)).tolist()
    orders = _without_weekend_orders(dated_readings, orders)

    if _EVIDENT in orders and _YMD in orders:
        # 02-Jan-24 has its day first, unless that scatters over decades what would otherwise be close together.
        days = dated_readings.view(np.int64)
        if np.ptp(days[:, _EVIDENT]) <= 10 * np.ptp(days[:, _YMD]):
            return _EVIDENT

    order = orders[0]
    for rival in orders[1:]:
        differing = np.flatnonzero(is_dated & (readings[:, rival] != readings[:, order]))
        if differing.size:
            index = differing[0]
            raise DataError(
                f"{describe(index)} could be {readings[index, order]} or {readings[index, rival]}.", _NAME_THE_ORDER
            )
    return order


def _without_weekend_orders(readings: Dates, orders: list[int]) -> list[int]:
    """Drop the orders that put a date on a weekend, if another puts none there and enough dates bear that out."""
    weekday_orders = [order for order in orders if np.is_busday(readings[:, order]).all()]
    if not weekday_orders:
        return orders
    weekdays = readings[:, weekday_orders[0]]
    for order in orders:
        differing_count = np.count_nonzero(readings[:, order] != weekdays)
        if order not in weekday_orders and differing_count < _DATES_THAT_PROVE_AN_ORDER:
            return orders
    return weekday_orders
