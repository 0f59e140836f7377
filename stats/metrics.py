"""The outcomes of one series of daily returns."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
SMALLEST_SPREAD = 1e-12
"""A daily standard deviation below this is rounding residue, and a ratio over it is undefined."""


def mean_over_spread(values: Floats) -> float:
    """The mean over the sample standard deviation, or NaN where that is zero."""
    spread = float(values.std(ddof=1)) if len(values) > 1 else 0.0
    return float(values.mean()) / spread if spread > SMALLEST_SPREAD else math.nan


def sharpe(returns: Floats, cash_returns: Floats, sessions_per_year: int) -> float:
    """The annualised Sharpe ratio of returns in excess of cash."""
    return math.sqrt(sessions_per_year) * mean_over_spread(returns - cash_returns)


def growth(returns: Floats) -> Floats:
    """NAV after each row, from 1."""
    return np.cumprod(1 + returns, dtype=np.float64)


def drawdowns(returns: Floats) -> Floats:
    """The fall from a running peak that starts at 1."""
    nav = growth(returns)
    return nav / np.maximum.accumulate(np.maximum(nav, 1)) - 1


def outcomes(returns: Floats, cash_returns: Floats, sessions_per_year: int) -> dict[str, float]:
    """The figures that follow from returns alone, by their column names."""
    final = growth(returns)[-1]
    return {
        "annualized_arithmetic_return": sessions_per_year * float(returns.mean()),
        "cash_excess_sharpe": sharpe(returns, cash_returns, sessions_per_year),
        "cagr": float(final ** (sessions_per_year / len(returns)) - 1),
        "total_return": float(final - 1),
        "max_drawdown": float(drawdowns(returns).min()),
        "annualized_volatility": math.sqrt(sessions_per_year) * float(returns.std(ddof=1)),
    }


def ranks(values: dict[str, float], tolerance: float = 1e-12) -> dict[str, int]:
    """Rank 1 is the highest. Values within `tolerance` are tied and go by name; undefined ones come last."""
    groups: list[list[str]] = []
    previous = math.inf
    for value, name in sorted(((-math.inf if math.isnan(v) else v, name) for name, v in values.items()), reverse=True):
        if previous - value > tolerance:
            groups.append([])
        groups[-1].append(name)
        previous = value
    return {name: rank for rank, name in enumerate((name for group in groups for name in sorted(group)), 1)}
