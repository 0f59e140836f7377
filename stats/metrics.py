"""Performance metrics of one series of returns.

Returns are simple returns, one for each session, as fractions: 0.01 is 1%.
"""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SMALLEST_SPREAD = 1e-12
"""A daily standard deviation below this is rounding residue, and a ratio over it is undefined."""


def mean_over_spread(values: Floats) -> float:
    """Return the mean over the sample standard deviation, or NaN if the values do not vary."""
    if len(values) < 2:
        return math.nan
    spread = float(values.std(ddof=1))
    return float(values.mean()) / spread if spread > SMALLEST_SPREAD else math.nan


def sharpe(returns: Floats, cash_returns: Floats, sessions_per_year: int) -> float:
    """Return the annualised Sharpe ratio of returns in excess of cash."""
    return math.sqrt(sessions_per_year) * mean_over_spread(returns - cash_returns)


def growth(returns: Floats) -> Floats:
    """Return the net asset value after each session, of an account that starts at 1."""
    return np.cumprod(1 + returns, dtype=np.float64)


def drawdowns(returns: Floats) -> Floats:
    """Return each session's fall from the highest value so far, as a fraction at or below 0. The start counts."""
    nav = growth(returns)
    peak = np.maximum.accumulate(np.maximum(nav, 1))
    return nav / peak - 1


def outcomes(returns: Floats, cash_returns: Floats, sessions_per_year: int) -> dict[str, float]:
    """Return the performance figures that follow from returns alone, by their column names in the result tables."""
    final_nav = growth(returns)[-1]
    return {
        "annualized_arithmetic_return": sessions_per_year * float(returns.mean()),
        "cash_excess_sharpe": sharpe(returns, cash_returns, sessions_per_year),
        "cagr": float(final_nav ** (sessions_per_year / len(returns)) - 1),
        "total_return": float(final_nav - 1),
        "max_drawdown": float(drawdowns(returns).min()),
        "annualized_volatility": math.sqrt(sessions_per_year) * float(returns.std(ddof=1)),
    }


def ranks(values: dict[str, float], tolerance: float = 1e-12) -> dict[str, int]:
    """Rank named values, with 1 for the highest and NaN last.

    A value within `tolerance` of the next higher one is tied with it. Ties are broken by name, in ascending order.
    """
    sortable = {name: -math.inf if math.isnan(value) else value for name, value in values.items()}
    tied_groups: list[list[str]] = []
    previous = math.inf
    for name, value in sorted(sortable.items(), key=lambda item: item[1], reverse=True):
        if not tied_groups or previous - value > tolerance:
            tied_groups.append([])
        tied_groups[-1].append(name)
        previous = value
    best_first = [name for group in tied_groups for name in sorted(group)]
    return {name: rank for rank, name in enumerate(best_first, start=1)}


def sum_of_products(first: Floats, second: Floats) -> float:
    """Return the dot product of two series. Unlike `@`, its last digits do not depend on the number of threads."""
    return float(np.einsum("n,n->", first, second))


def circular_sums(series: Floats, *lengths: int) -> Floats:
    """Return the sum of so many sessions from each start, wrapping round the end, for one length after another.

    Sessions are the first axis, so the result has `len(series)` rows for each length.
    """
    sessions = len(series)
    longest = max(lengths)
    # Both arrays keep the series' order in memory, so that a few long series are read and written in long runs.
    prefix = np.empty_like(series, np.float64, shape=(1 + sessions + longest, *series.shape[1:]))
    sums = np.empty_like(prefix, shape=(len(lengths) * sessions, *series.shape[1:]))
    prefix[0] = 0
    prefix[1 : 1 + sessions] = series
    prefix[1 + sessions :] = series[:longest]
    prefix.cumsum(axis=0, out=prefix)
    for number, length in enumerate(lengths):
        its_sums = sums[number * sessions : (number + 1) * sessions]
        np.subtract(prefix[length : length + sessions], prefix[:sessions], out=its_sums)
    return sums


def finite_or_none(value: float) -> float | None:
    """Return a figure as JSON can hold it: None if it is undefined or infinite."""
    return float(value) if math.isfinite(value) else None
