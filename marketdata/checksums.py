"""Checksums of a panel's closes, which show what a provider has rescaled or revised, and give no price away.

A hash would change with every dividend, since a provider then rescales all the earlier closes. A sum of log returns
does not, and it can be compared with a tolerance for rounding. Each return is weighted, with a sign opposite to its
neighbours', so that neither one changed close nor one changed return can cancel out.
"""

from datetime import date

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.protocol.ledger.events import Checksums
from prereg.protocol.ledger.price_history import PriceHistory

TOLERANCE = 1e-4
"""A checksum that moves by no more than this has only been rounded. It is one basis point of one return."""
_FEWEST_RETURNS = 5
"""The checksum of a period with fewer could give one away."""
_DECIMALS = 6
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def checksums(
    panel: str, bars: Bars, rates: tuple[str, ...], known: PriceHistory, first_month: date, next_session: date
) -> Checksums:
    """Return the ledger entry for a read. It lists only what `known` lacks, or has another value for.

    Args:
        panel: The panel's name.
        bars: Its prices so far.
        rates: The symbols that are interest rates. Their changes stand for returns, and they have no level.
        known: The checksums of the earlier reads.
        first_month: From the year of this day on, a period is a month. Before it, a period is a year.
        next_session: The session after the bars. Its period is unfinished, and so has no checksum yet.
    """
    periods, period_of_row = np.unique(_periods(bars.dates, first_month), return_inverse=True)
    is_whole = periods != _periods(np.array([next_session], "datetime64[D]"), first_month)
    levels = {}
    sums: dict[str, dict[str, float]] = {}
    for column, symbol in enumerate(bars.symbols):
        rows, closes = bars.closes_of(column)
        logs = closes if symbol in rates else np.log(closes)
        period_of_return = period_of_row[rows[1:]]
        weighted = np.diff(logs) * _weights(bars.dates[rows[1:]], period_of_return)
        totals = np.bincount(period_of_return, weighted, len(periods))
        counts = np.bincount(period_of_return, minlength=len(periods))
        summed = np.flatnonzero(is_whole & (counts >= _FEWEST_RETURNS))
        for period, total in zip(periods[summed].tolist(), totals[summed].tolist(), strict=True):
            sums.setdefault(period, {})[symbol] = total
        if len(summed) and symbol not in rates:
            levels[symbol] = float(logs[period_of_row[rows] == summed[0]].mean())

    returns: dict[str, dict[str, float | None]] = {}
    for period in sorted(sums.keys() | known.returns.keys()):
        now = sums.get(period, {})
        before = known.returns.get(period, {})
        changed = {**_changed(now, before), **dict.fromkeys(sorted(before.keys() - now.keys()))}
        if changed:
            returns[period] = changed
    return Checksums(
        panel=panel,
        through=bars.dates[-1].item(),
        sessions=len(bars.dates),
        levels=_changed(levels, known.levels),
        returns=returns,
    )


def _periods(dates: Dates, first_month: date) -> np.typing.NDArray[np.str_]:
    """Name each date's period, as `2019` or `2026-03`."""
    years = dates.astype("datetime64[Y]")
    is_monthly = years >= np.datetime64(first_month, "Y")
    return np.where(is_monthly, dates.astype("datetime64[M]").astype(str), years.astype(str))


def _weights(dates: Dates, periods: np.typing.NDArray[np.intp]) -> Floats:
    """Return a weight for each of a symbol's returns: between 1 and 2 by its date, and of alternating sign."""
    place_in_period = np.arange(len(periods)) - np.searchsorted(periods, periods)
    sizes = 1 + (dates.astype(np.int64) ** 2 * _GOLDEN_RATIO) % 1
    return np.where(place_in_period % 2, -sizes, sizes)


def _changed(values: dict[str, float], before: dict[str, float]) -> dict[str, float]:
    """Keep the values that are new, or further than the tolerance from those before."""
    return {
        symbol: round(value, _DECIMALS)
        for symbol, value in values.items()
        if symbol not in before or abs(value - before[symbol]) > TOLERANCE
    }
