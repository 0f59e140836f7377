"""Puts weekly or monthly series on one calendar, however each file dates its rows, and refuses those that do not fit.

CRSP dates a month by its last trading day, French by the month alone, and Yahoo by its first day. All mean the close
of that month, so each row is moved to the last day of its period.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Dates, Request
from prereg.marketdata.periods import last_days, period_ends, periods_of, skipped_periods
from prereg.marketdata.readers.returns import RETURN_KINDS
from prereg.marketdata.readers.series import Series, is_later_than_previous, spacing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.frequency import PERIOD, Frequency, period_end

_FEWEST_DATES_TO_JUDGE = 3
_DAYS_AT_THE_END = 10
"""A month's last session falls within this many days of its end, even around the longest holidays."""
_MIDDLE_DAYS = {"monthly": (7, 20), "weekly": (2, 3)}
"""The days of a period that are neither its first session nor its last: Tuesday and Wednesday, in a week."""

_Found = Mapping[str, Sequence[Series]]


def on_period_ends(found: _Found, request: Request) -> _Found:
    """Return each symbol's series within the requested weeks or months, with every row dated by its period's end.

    An interest rate may be quoted more often. Each period then keeps its last quote.

    Raises:
        DataError: A file has another frequency, is dated in the middle of its periods, stops part of the way through
            the last month, or lacks a period's return.
    """
    frequency = request.frequency
    first_day = np.datetime64(request.start)
    last_day = np.datetime64(request.end)
    ends_of = _PeriodEnds(frequency)
    moved: dict[str, list[Series]] = {}
    prices_by_file: dict[str, list[Series]] = {}
    for symbol, pieces in found.items():
        moved[symbol] = []
        for whole in pieces:
            ends = ends_of(whole.dates)
            wanted = slice(ends.searchsorted(first_day), ends.searchsorted(last_day, side="right"))
            as_dated = whole.keep_rows(wanted)
            sessions = None if whole.crsp_sessions is None else ends_of.distinct(whole.crsp_sessions)
            series = replace(as_dated, dates=ends[wanted], crsp_sessions=sessions)
            if symbol in request.rates:
                moved[symbol].append(_last_quotes(series))
                continue
            _refuse_several_to_a_period(as_dated, series.dates, frequency)
            _refuse_skipped_returns(series, frequency)
            moved[symbol].append(series)
            prices_by_file.setdefault(series.origin, []).append(as_dated)
    for name, in_file in prices_by_file.items():
        dates = np.unique(np.concatenate([series.dates for series in in_file]))
        _refuse_other_spacing(name, dates, frequency)
        _refuse_mid_period_dates(name, dates, frequency)
        if frequency == "monthly":
            _refuse_part_of_a_month(name, dates, request)
    return moved


def wrong_frequency_error(what: str, found: str, declared: Frequency) -> DataError:
    """Return the error for prices whose `spacing` is `found`. `what` names them."""
    remedy = f"Supply {declared} prices."
    if found in PERIOD:
        remedy = f'{remedy} If all the files are {found}, set data.frequency to "{found}".'
    fault = f"{what} is {found}, and the protocol counts {declared} sessions."
    return DataError(fault, remedy, f"the prices are not {declared}")


class _PeriodEnds:
    """Moves arrays of dates to their periods' ends. An array that several series share is moved once."""

    def __init__(self, frequency: Frequency) -> None:
        self._frequency = frequency
        self._moved: dict[int, Dates] = {}
        self._distinct: dict[int, Dates] = {}

    def __call__(self, dates: Dates) -> Dates:
        if id(dates) not in self._moved:
            self._moved[id(dates)] = period_ends(dates, self._frequency)
        return self._moved[id(dates)]

    def distinct(self, dates: Dates) -> Dates:
        if id(dates) not in self._distinct:
            self._distinct[id(dates)] = np.unique(self(dates))
        return self._distinct[id(dates)]


def _last_quotes(rates: Series) -> Series:
    quoted = rates.without_blanks("close")
    is_last = np.ones(len(quoted.dates), bool)
    is_last[:-1] = is_later_than_previous(quoted.dates)
    return quoted.keep_rows(is_last)


def _refuse_several_to_a_period(series: Series, ends: Dates, frequency: Frequency) -> None:
    """Refuse two dates with values in one period. Blank rows are harmless, as beside a daily rate in a wide file."""
    if is_later_than_previous(ends).all():
        return
    rows = np.flatnonzero(~np.isnan(series.fields["close"]))
    shares_a_period = is_later_than_previous(series.dates[rows]) & ~is_later_than_previous(ends[rows])
    if shares_a_period.any():
        earlier, later = rows[shares_a_period.argmax() :][:2]
        period = PERIOD[frequency]
        raise DataError(
            f"{series.where(later)} is in the same {period} as its row of {series.dates[earlier]}, "
            f"and the protocol counts {frequency} sessions.",
            f"Give every file one row to a {period}, or correct data.frequency.",
            f"the prices are not {frequency}",
        )


def _refuse_skipped_returns(series: Series, frequency: Frequency) -> None:
    """Compounding would count a period with no row as a return of 0. CRSP's have a rule of their own."""
    has_returns = series.values in RETURN_KINDS or "return" in series.adjusters
    if not has_returns or series.crsp_sessions is not None:
        return
    skipped = skipped_periods(series.dates, frequency)
    if len(skipped):
        raise DataError(
            f"{series.origin} has no row of {series.symbol} for the {PERIOD[frequency]} to {skipped[0]}, "
            "so later returns cannot be compounded.",
            "Add it (0 if the market was closed), supply prices, or choose dates that leave it out.",
            f"a {PERIOD[frequency]} is missing from the returns of {series.symbol}",
        )


def _refuse_other_spacing(name: str, dates: Dates, frequency: Frequency) -> None:
    """Refuse a file whose rows are further apart than the protocol's."""
    ends = np.unique(period_ends(dates, frequency))
    if len(ends) >= _FEWEST_DATES_TO_JUDGE and spacing(ends) != frequency:
        raise wrong_frequency_error(name, spacing(ends), frequency)


def _refuse_mid_period_dates(name: str, dates: Dates, frequency: Frequency) -> None:
    """Refuse prices from the 15th or from Wednesdays, which would be joined to data from later in the period."""
    day_numbers = (dates - last_days(periods_of(dates, frequency) - 1, frequency)).astype(np.int64)
    first, last = _MIDDLE_DAYS[frequency]
    is_in_middle = (day_numbers >= first) & (day_numbers <= last)
    if len(dates) >= _FEWEST_DATES_TO_JUDGE and is_in_middle.mean() > 0.5:
        period = PERIOD[frequency]
        raise DataError(
            f"{name} is dated in the middle of each {period}, as on {dates[is_in_middle][0]}. A row stands for the "
            f"{period}'s close, so a strategy would trade at these prices with data from after them.",
            f"Supply each {period}'s last close. If all your files and datasets are as of the same day, or the dates "
            f"only name the {period}, move them to its end.",
            f"the prices are not from the end of each {period}",
        )


def _refuse_part_of_a_month(name: str, dates: Dates, request: Request) -> None:
    """Refuse a file that was saved during the request's last month, whose row then covers only some of it."""
    if len(dates) < _FEWEST_DATES_TO_JUDGE:
        return
    last = dates[-1].item()
    month_end = period_end(last, "monthly")
    days_left = (period_ends(dates, "monthly") - dates).astype(np.int64)
    is_dated_late = np.median(days_left) <= _DAYS_AT_THE_END
    if month_end == request.end and is_dated_late and days_left[-1] > _DAYS_AT_THE_END:
        raise DataError(
            f"{name} stops on {last}, so its last row covers only part of that month.",
            "Supply the whole month, or end the study a month earlier.",
            "the last month is cut short",
        )
