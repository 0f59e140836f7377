"""Summarises each series without giving away its prices: how many there are, on which dates, and each year's return.

A bundle publishes these summaries, so that an auditor whose own prices differ can see where they do.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.marketdata.halts import halted_rows, runs_of, traded_closes
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import present
from prereg.protocol.strict import Strict

_DECIMALS = 7

Stretch = tuple[date, date, int]
"""Some consecutive rows: the first date, the last, and how many there are."""


class YearSummary(Strict):
    """Enough to tell where two downloads disagree. Neither figure changes when a series is rescaled."""

    log_return: float
    mean_log_path: float
    """The mean over the year's sessions of the log return so far, which moves when any one close does."""


class Coverage(Strict):
    """One series, among the dates on which any of the panel's series has a price."""

    symbol: str
    present: int
    first: date | None
    last: date | None
    missing: tuple[Stretch, ...]
    """Each stretch with no price."""
    years: dict[str, YearSummary]
    halted: tuple[Stretch, ...] = ()
    """Each stretch of halted sessions. Their unchanged closes count as present."""
    no_open: tuple[Stretch, ...] = ()
    """If opens were read, each stretch that has closes, is not halted, and has no open."""


class PanelCoverage(NamedTuple):
    """The summaries of all of a panel's series."""

    rows: int
    """The number of dates on which any series has a price."""
    series: tuple[Coverage, ...]


def coverage(bars: Bars, rates: Sequence[str]) -> PanelCoverage:
    """Summarise the closes of every symbol except `rates`, which are interest rates and not prices."""
    columns = [column for column, symbol in enumerate(bars.symbols) if symbol not in rates]
    has_price = present(bars.fields["close"]).any_of(np.array(columns, dtype=np.intp))
    dates = bars.dates[has_price]
    years = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    position_of_row = np.cumsum(has_price) - 1
    series = []
    for column in columns:
        rows, prices = bars.closes_of(column)
        summary = _series_coverage(bars.symbols[column], dates, years, position_of_row[rows], prices)
        untradable = {
            "halted": _stretches(dates, position_of_row[halted_rows(bars, column)]),
            "no_open": _stretches(dates, position_of_row[_rows_without_open(bars, column)]),
        }
        series.append(summary.model_copy(update=untradable))
    return PanelCoverage(len(dates), tuple(series))


def _stretches(dates: Dates, rows: Rows) -> tuple[Stretch, ...]:
    return tuple((dates[run[0]].item(), dates[run[-1]].item(), len(run)) for run in runs_of(rows))


def _rows_without_open(bars: Bars, column: int) -> Rows:
    if "open" not in bars.fields:
        return np.empty(0, dtype=np.intp)
    rows = traded_closes(bars, column).rows
    return rows[np.isnan(bars.fields["open"].at(rows, np.array(column)))]


def _series_coverage(symbol: str, dates: Dates, years: NDArray[np.int64], priced: Rows, prices: Floats) -> Coverage:
    """Summarise one series. `priced` gives the position of each of its `prices` among `dates` and their `years`."""
    # With a price imagined before the first date and after the last, every missing stretch lies between two prices.
    bounds = np.concatenate([[-1], priced, [len(dates)]])
    before_stretch = np.flatnonzero(np.diff(bounds) > 1)
    starts = bounds[before_stretch] + 1
    stops = bounds[before_stretch + 1]
    return Coverage(
        symbol=symbol,
        present=len(priced),
        first=dates[priced[0]].item() if priced.size else None,
        last=dates[priced[-1]].item() if priced.size else None,
        missing=tuple(zip(dates[starts].tolist(), dates[stops - 1].tolist(), (stops - starts).tolist(), strict=True)),
        years=_year_summaries(years[priced], np.log(prices)),
    )


def _year_summaries(years: NDArray[np.int64], log_prices: Floats) -> dict[str, YearSummary]:
    """Each year's summary, measured from the last price before it. The first year is measured from its first price."""
    starts = np.flatnonzero(np.diff(years, prepend=0))
    sessions = np.diff(starts, append=len(log_prices))
    base = log_prices[np.maximum(starts - 1, 0)]
    log_returns = np.round(log_prices[starts + sessions - 1] - base, _DECIMALS).tolist()
    mean_paths = np.round(np.add.reduceat(log_prices, starts) / sessions - base, _DECIMALS).tolist()
    return {
        str(year): YearSummary(log_return=log_return, mean_log_path=mean_path)
        for year, log_return, mean_path in zip(years[starts].tolist(), log_returns, mean_paths, strict=True)
    }
