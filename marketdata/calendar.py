"""Checks a panel's dates against the window and the calendar that the protocol declares."""

from collections.abc import Sequence

import numpy as np

from prereg.marketdata.coverage import Coverage
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.validation.window import CALENDAR_SLACK, DAYS_TO_JUDGE_A_CALENDAR, FEWEST_EVALUATED_SESSIONS

_LONGEST_CLOSURE_WEEKDAYS = 3
_MOST_SERIES_NAMED = 5


def exclusion_reason(panel: Panel, data: spec.Data) -> str | None:
    """Return why the frozen rules leave this panel out of the study, or None if they do not."""
    if panel.first_evaluated < data.minimum_history_sessions:
        return f"{panel.first_evaluated} rows before evaluation; the protocol requires {data.minimum_history_sessions}"
    evaluated = panel.dates[panel.first_evaluated :]
    # A month of which the window holds only a few days may have no session in it at all.
    margin = np.timedelta64(4, "D")
    first_month = (np.datetime64(data.evaluation_start) + margin).astype("datetime64[M]")
    last_month = (np.datetime64(data.end) - margin).astype("datetime64[M]")
    lacking = np.setdiff1d(np.arange(first_month, last_month + 1), evaluated.astype("datetime64[M]"))
    if len(lacking):
        return f"no row in {len(lacking)} evaluation month(s), the first being {lacking[0]}"
    if len(evaluated) < FEWEST_EVALUATED_SESSIONS:
        return "fewer than three evaluation rows"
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
    _check_edge(name, "start", np.datetime64(data.evaluation_start), dates[0], extent)
    _check_edge(name, "end", dates[-1] + 1, np.datetime64(data.end) + 1, extent)
    days = int((dates[-1] - dates[0]).astype(int))
    if days < DAYS_TO_JUDGE_A_CALENDAR:
        return
    yearly = 365.25 * (len(dates) - 1) / days
    declared = data.sessions_per_year
    if not 1 / CALENDAR_SLACK < yearly / declared < CALENDAR_SLACK:
        fault = f"Panel {name} has about {yearly:.0f} rows a year, and data.sessions_per_year is {declared}."
        remedy = "Every annual figure would be wrong. Check the prices, or amend that setting."
        raise DataError(f"{fault} {extent}", remedy, record=fault)


def _check_edge(name: str, edge: str, first: np.datetime64, after: np.datetime64, extent: str) -> None:
    """Refuse a gap at one edge of the window, from `first` up to `after`, that is longer than any market holiday."""
    if np.busday_count(first, after) > _LONGEST_CLOSURE_WEEKDAYS:
        fault = f"Panel {name} has no row from {first} to {after - 1}, at the {edge} of its evaluation window."
        raise DataError(f"{fault} {extent}", "Give prices that cover the window, or amend its dates.", record=fault)
