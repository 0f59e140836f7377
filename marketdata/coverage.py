"""Summarises each series without giving away its prices: how many there are, on which dates, and each year's return.

A bundle publishes these summaries, so that an auditor whose own prices differ can see where they do.
"""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.protocol.strict import Strict

_DECIMALS = 7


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
    missing: tuple[tuple[date, date, int], ...]
    """Each stretch with no price: its first and last date, and its rows."""
    years: dict[str, YearSummary]


class PanelCoverage(NamedTuple):
    """The summaries of all of a panel's series."""

    rows: int
    """The number of dates on which any series has a price."""
    series: tuple[Coverage, ...]


def coverage(bars: Bars, rates: Sequence[str]) -> PanelCoverage:
    """Summarise the closes of every symbol except `rates`, which are interest rates and not prices."""
    columns = [column for column, symbol in enumerate(bars.symbols) if symbol not in rates]
    close = bars.fields["close"]
    all_missing = np.isnan(close)[:, columns].all(axis=1)
    rows = np.flatnonzero(~all_missing)
    dates = bars.dates[rows]
    years = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    series = tuple(_series_coverage(bars.symbols[column], dates, years, close[rows, column]) for column in columns)
    return PanelCoverage(len(rows), series)


def _series_coverage(symbol: str, dates: Dates, years: NDArray[np.int64], close: Floats) -> Coverage:
    """Summarise one series. `dates`, their `years` and `close` have one value for each row."""
    priced = ~np.isnan(close)
    priced_dates = dates[priced]
    # With a price imagined before and after the series, the changes pair up as each missing stretch's start and stop.
    changes = np.flatnonzero(np.diff(priced, prepend=True, append=True))
    stretches = changes.reshape(-1, 2).tolist()
    return Coverage(
        symbol=symbol,
        present=len(priced_dates),
        first=priced_dates[0].item() if priced_dates.size else None,
        last=priced_dates[-1].item() if priced_dates.size else None,
        missing=tuple((dates[start].item(), dates[stop - 1].item(), stop - start) for start, stop in stretches),
        years=_year_summaries(years[priced], np.log(close[priced])),
    )


def _year_summaries(years: NDArray[np.int64], log_prices: Floats) -> dict[str, YearSummary]:
    """Each year's summary, measured from the last price before it. The first year is measured from its first price."""
    starts = np.flatnonzero(np.diff(years, prepend=0))
    sessions = np.diff(starts, append=len(log_prices))
    base = log_prices[np.maximum(starts - 1, 0)]
    log_returns = log_prices[starts + sessions - 1] - base
    mean_paths = np.add.reduceat(log_prices, starts) / sessions - base
    return {
        str(year): YearSummary(log_return=round(log_return, _DECIMALS), mean_log_path=round(mean_path, _DECIMALS))
        for year, log_return, mean_path in zip(years[starts], log_returns, mean_paths, strict=True)
    }
