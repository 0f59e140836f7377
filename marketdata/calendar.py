"""Checks a panel's dates against the window and the calendar that the protocol declares."""

from collections.abc import Sequence

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.coverage import Coverage
from prereg.marketdata.panel import Panel
from prereg.marketdata.periods import period_ends, skipped_periods
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.frequency import PERIOD
from prereg.protocol.validation.window import CALENDAR_SLACK, DAYS_TO_JUDGE_A_CALENDAR, FEWEST_EVALUATED_SESSIONS

_LONGEST_CLOSURE_WEEKDAYS = 3
_MOST_SERIES_NAMED = 5
_DAYS_PER_YEAR = 365.25
_ROUNDING_SHARE = 0.04
"""How far the rows in a year may be from `sessions_per_year`. By convention 252 serves from 243 to every weekday."""
_ROWS_OF_CHANCE = 10
"""A further allowance, in rows, for the holidays that happen to fall in a window."""
_CHANGE_OF_CALENDAR = 1.12
"""If one year has this many times the rows of another, the working week changed, and no convention serves both."""


def exclusion_reason(panel: Panel, data: spec.Data) -> str | None:
    """Return why the frozen rules leave this panel out of the study, or None if they do not."""
    reason = missing_rows(panel, data)
    if reason is None and len(panel.dates) - panel.first_evaluated < FEWEST_EVALUATED_SESSIONS:
        return "fewer than three evaluation rows"
    return reason


def missing_rows(panel: Panel, data: spec.Data) -> str | None:
    """Return which rows of its history or its window a panel lacks, if that excludes it however long it goes on."""
    if panel.first_evaluated < data.minimum_history_sessions:
        return f"{panel.first_evaluated} rows before evaluation; the protocol requires {data.minimum_history_sessions}"
    evaluated = panel.dates[panel.first_evaluated :]
    # A month of which the window holds only a few days may have no session in it at all.
    margin = np.timedelta64(6 if data.frequency == "weekly" else 4, "D")
    first_month = (np.datetime64(data.evaluation_start) + margin).astype("datetime64[M]")
    last_month = (np.datetime64(data.end) - margin).astype("datetime64[M]")
    lacking = np.setdiff1d(np.arange(first_month, last_month + 1), evaluated.astype("datetime64[M]"))
    if len(lacking):
        return f"no row in {len(lacking)} evaluation month(s), the first being {lacking[0]}"
    return None


def describe_extent(series: Sequence[Coverage], data: spec.Data, panel: spec.Panel) -> str:
    """Say which series keep a panel's rows short, for a message about rows that it lacks.

    A row needs a price of the cash fund, and under `complete_rows` one of every series. So the series at fault are
    those of them that have fewer prices than the fullest asset. If none has, the fullest assets are themselves short.
    """
    needed = {panel.cash} if isinstance(panel.cash, str) else set()
    if data.alignment == "complete_rows":
        needed.update(panel.symbols)
        needed.update(context.symbol for context in panel.context.values())
    asset_symbols = set(panel.symbols)
    assets = [one for one in series if one.symbol in asset_symbols]
    fullest = max((one.present for one in assets), default=0)
    at_fault = [one for one in series if one.symbol in needed and one.present < fullest]
    if at_fault:
        return f"Its shortest series: {_spans(sorted(at_fault, key=lambda one: one.present))}."
    return f"Its longest series: {_spans(sorted(assets, key=lambda one: -one.present))}."


def _spans(series: Sequence[Coverage]) -> str:
    """Describe the first few series. Those with the same span share a phrase."""
    symbols_by_span: dict[str, list[str]] = {}
    for one in series[:_MOST_SERIES_NAMED]:
        span = f"{one.present:,} prices, from {one.first} to {one.last}" if one.present else "no price"
        symbols_by_span.setdefault(span, []).append(one.symbol)
    return "; ".join(f"{', '.join(symbols)} ({span})" for span, symbols in symbols_by_span.items())


def check_calendar(panel: Panel, data: spec.Data, name: str, extent: str) -> None:
    """Refuse prices that would quietly shorten the frozen window, or be annualised by the wrong count.

    Raises:
        DataError: Naming the panel as `name`, and ending with `extent`, which `describe_extent` gives.
    """
    dates = panel.dates[panel.first_evaluated :]
    if data.frequency != "daily":
        _check_periods(panel, data, name, extent)
        return
    _check_edge(name, "start", np.datetime64(data.evaluation_start), dates[0], extent)
    _check_edge(name, "end", dates[-1] + 1, np.datetime64(data.end) + 1, extent)
    days = int((dates[-1] - dates[0]).astype(int))
    if days < DAYS_TO_JUDGE_A_CALENDAR:
        return
    yearly = _rows_a_year(dates)
    declared = data.sessions_per_year
    allowance = 1.0 if _has_changing_year(dates) else _usual_allowance(declared, dates)
    if abs(yearly - declared) > allowance or not 1 / CALENDAR_SLACK < yearly / declared < CALENDAR_SLACK:
        fault = f"Panel {name} has about {yearly:.0f} rows a year, and data.sessions_per_year is {declared}."
        remedy = f"Every annual figure would be wrong. If no prices are missing, amend that setting to {yearly:.0f}."
        raise DataError(f"{fault} {extent}", remedy, record=fault)


def sessions_per_year_in(rows: slice, dates: Dates, data: spec.Data) -> int:
    """Return the count that annualises the figures of some of the evaluated dates.

    It is the declared one where that serves. Otherwise it is their own, as it always is if the working week changed:
    the declared count is then an average of different calendars. Less than a year is judged by the year around it.
    """
    declared = data.sessions_per_year
    if data.frequency != "daily" or _years(dates) * _DAYS_PER_YEAR < DAYS_TO_JUDGE_A_CALENDAR:
        return declared
    padding = max(declared - (rows.stop - rows.start), 0) // 2
    judged = dates[max(rows.start - padding, 0) : rows.stop + padding]
    yearly = _rows_a_year(judged)
    if _has_changing_year(dates) or abs(yearly - declared) > _usual_allowance(declared, judged):
        return round(yearly)
    return declared


def _years(dates: Dates) -> float:
    return int((dates[-1] - dates[0]).astype(int)) / _DAYS_PER_YEAR


def _rows_a_year(dates: Dates) -> float:
    return (len(dates) - 1) / _years(dates)


def _usual_allowance(declared: int, dates: Dates) -> float:
    """Return how far the rows a year of some dates may be from the declared count, on an unchanging calendar."""
    return _ROUNDING_SHARE * declared + _ROWS_OF_CHANCE / _years(dates)


def _has_changing_year(dates: Dates) -> bool:
    """Return whether the whole calendar years among some dates differ in length by more than holidays explain."""
    _, rows_by_year = np.unique(dates.astype("datetime64[Y]"), return_counts=True)
    whole_years = rows_by_year[1:-1]
    return len(whole_years) > 1 and bool(whole_years.max() > _CHANGE_OF_CALENDAR * whole_years.min())


def _check_periods(panel: Panel, data: spec.Data, name: str, extent: str) -> None:
    """Refuse weekly or monthly rows that skip a period, in the history too: one row would then hold two returns."""
    window = period_ends(np.array([data.evaluation_start, data.end], "datetime64[D]"), data.frequency)
    spanned = np.union1d(panel.dates, window)
    lacking = np.setdiff1d(np.union1d(skipped_periods(spanned, data.frequency), window), panel.dates)
    if len(lacking):
        period = PERIOD[data.frequency]
        fault = f"Panel {name} has no row for {len(lacking)} {period}(s), the first ending on {lacking[0]}."
        remedy = f"Give prices for every {period} (the last one again, if the market was closed), or amend the dates."
        raise DataError(f"{fault} {extent}", remedy, record=fault)


def _check_edge(name: str, edge: str, first: np.datetime64, after: np.datetime64, extent: str) -> None:
    """Refuse a gap at one edge of the window, from `first` up to `after`, that is longer than any market holiday."""
    if np.busday_count(first, after) > _LONGEST_CLOSURE_WEEKDAYS:
        fault = f"Panel {name} has no row from {first} to {after - 1}, at the {edge} of its evaluation window."
        raise DataError(f"{fault} {extent}", "Give prices that cover the window, or amend its dates.", record=fault)
