"""Summaries of each series' prices that can be published: how many, when, and each year's return."""

from collections.abc import Sequence
from datetime import date

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.protocol.strict import Strict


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


def coverage(bars: Bars, rates: Sequence[str]) -> tuple[int, tuple[Coverage, ...]]:
    """How many rows have any price, and each priced series' coverage of them."""
    columns = [n for n, symbol in enumerate(bars.symbols) if symbol not in rates]
    close = bars.fields["close"]
    rows = np.flatnonzero(~np.isnan(close)[:, columns].all(axis=1))
    dates = bars.dates[rows]
    years = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    return len(rows), tuple(_coverage(bars.symbols[n], dates, years, close[rows, n]) for n in columns)


def _coverage(symbol: str, dates: Dates, years: np.ndarray, close: Floats) -> Coverage:
    priced = ~np.isnan(close)
    edges = np.flatnonzero(np.diff(priced, prepend=True, append=True)).reshape(-1, 2).tolist()
    logs, own = np.log(close[priced]), years[priced]
    starts = np.flatnonzero(np.diff(own, prepend=0))
    sessions, base = np.diff(starts, append=len(logs)), logs[np.maximum(starts - 1, 0)]
    paths = np.add.reduceat(logs, starts) / sessions - base
    totals = zip(own[starts], logs[starts + sessions - 1] - base, paths, strict=True)
    first, last = dates[priced][[0, -1]].tolist() if priced.any() else (None, None)
    return Coverage(
        symbol=symbol,
        present=int(priced.sum()),
        first=first,
        last=last,
        missing=tuple((dates[start].item(), dates[stop - 1].item(), stop - start) for start, stop in edges),
        years={str(y): YearSummary(log_return=round(r, 7), mean_log_path=round(a, 7)) for y, r, a in totals},
    )
