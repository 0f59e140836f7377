"""Summarises each series without giving away its prices: how many there are, on which dates, and each year's return.

A bundle publishes these summaries, so that an auditor whose own prices differ can see where they do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, with_config

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.halts import halted_rows, runs_of, traded_closes
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import present
from prereg.protocol.strict import Strict

_DECIMALS = 7

Stretch = tuple[date, date, int]
"""Some consecutive rows: the first date, the last, and how many there are."""


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True, slots=True)
class YearSummary:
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
    days = dates.tolist()
    series = []
    for column in columns:
        rows, prices = bars.closes_of(column)
        priced = position_of_row[rows]
        summary = Coverage(
            symbol=bars.symbols[column],
            present=len(priced),
            first=days[priced[0]] if priced.size else None,
            last=days[priced[-1]] if priced.size else None,
            missing=_missing_stretches(days, priced),
            years=_year_summaries(years[priced], np.log(prices)),
            halted=_stretches(days, position_of_row[halted_rows(bars, column)]),
            no_open=_stretches(days, position_of_row[_rows_without_open(bars, column)]),
        )
        series.append(summary)
    return PanelCoverage(len(dates), tuple(series))


def _stretches(days: Sequence[date], rows: Rows) -> tuple[Stretch, ...]:
    return tuple((days[run[0]], days[run[-1]], len(run)) for run in runs_of(rows))


def _rows_without_open(bars: Bars, column: int) -> Rows:
    if "open" not in bars.fields:
        return np.empty(0, dtype=np.intp)
    rows = traded_closes(bars, column).rows
    return rows[np.isnan(bars.fields["open"].at(rows, np.array(column)))]


def _missing_stretches(days: Sequence[date], priced: Rows) -> tuple[Stretch, ...]:
    """Each stretch of the days that lacks a price. `priced` has the positions of the others."""
    # With a price imagined before the first date and after the last, every missing stretch lies between two prices.
    bounds = np.concatenate([[-1], priced, [len(days)]])
    starts = bounds[:-1] + 1
    stops = bounds[1:]
    is_stretch = starts < stops
    pairs = zip(starts[is_stretch].tolist(), stops[is_stretch].tolist(), strict=True)
    return tuple((days[start], days[stop - 1], stop - start) for start, stop in pairs)


def _year_summaries(years: NDArray[np.int64], log_prices: Floats) -> dict[str, YearSummary]:
    """Each year's summary, measured from the last price before it. The first year is measured from its first price."""
    bounded = np.concatenate([[0], years, [0]])
    edges = np.flatnonzero(bounded[1:] != bounded[:-1])
    starts = edges[:-1]
    stops = edges[1:]
    base = log_prices[np.maximum(starts - 1, 0)]
    log_returns = (log_prices[stops - 1] - base).round(_DECIMALS).tolist()
    mean_paths = (np.add.reduceat(log_prices, starts) / (stops - starts) - base).round(_DECIMALS).tolist()
    return dict(zip(map(str, years[starts].tolist()), map(YearSummary, log_returns, mean_paths), strict=True))
