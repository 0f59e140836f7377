"""The descriptive figures of a tear sheet. None comes with a test or an interval.

Returns are simple returns, shape (sessions,), as fractions. A figure that is undefined is NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from prereg.stats.metrics import SMALLEST_SPREAD, Floats, drawdowns, mean_over_spread

SMALLEST_DRAWDOWN = 1e-5
"""An account this near to its peak is back at it. Two downloads of the same prices can differ by a part of this."""


def sortino(excess_returns: Floats, sessions_per_year: int) -> float:
    """Return the annualised mean over the downside deviation, in which every session counts and a gain is zero."""
    downside = math.sqrt(float(np.mean(np.minimum(excess_returns, 0) ** 2)))
    if downside <= SMALLEST_SPREAD:
        return math.nan
    return math.sqrt(sessions_per_year) * float(excess_returns.mean()) / downside


def calmar(cagr: float, max_drawdown: float) -> float:
    """Return the compound annual growth rate over the size of the deepest drawdown, which is given as 0 or less."""
    if max_drawdown > -SMALLEST_DRAWDOWN:
        return math.nan
    return cagr / -max_drawdown


class Relative(NamedTuple):
    """A portfolio against its benchmark. The active return is the portfolio's return less the benchmark's."""

    beta: float
    """Of returns in excess of cash, as is the correlation."""
    correlation: float
    tracking_error: float
    """The annualised standard deviation of the active return."""
    information_ratio: float
    """The annualised mean active return, over the tracking error."""


def relative(excess_returns: Floats, benchmark_excess_returns: Floats, sessions_per_year: int) -> Relative:
    """Compare two series of returns in excess of cash."""
    covariances = np.cov(excess_returns, benchmark_excess_returns)
    spreads = np.sqrt(covariances.diagonal())
    own_spread, benchmark_spread = np.where(spreads > SMALLEST_SPREAD, spreads, np.nan)
    active = excess_returns - benchmark_excess_returns
    return Relative(
        beta=covariances[0, 1] / benchmark_spread**2,
        correlation=covariances[0, 1] / (own_spread * benchmark_spread),
        tracking_error=math.sqrt(sessions_per_year) * float(active.std(ddof=1)),
        information_ratio=math.sqrt(sessions_per_year) * mean_over_spread(active),
    )


class Rolling(NamedTuple):
    """Annualised figures over trailing windows, each of shape (windows,)."""

    sharpe: Floats
    volatility: Floats


def rolling(returns: Floats, cash: Floats, ends: NDArray[np.intp], window: int, sessions_per_year: int) -> Rolling:
    """Measure the `window` sessions up to and including each row of `ends`. A window that is not full gives NaN."""

    def windows_of(values: Floats) -> Floats:
        padded = np.concatenate([np.full(window - 1, np.nan), values])
        return sliding_window_view(padded, window)[ends]

    excess = windows_of(returns - cash)
    spread = excess.std(axis=1, ddof=1)
    spread[spread <= SMALLEST_SPREAD] = np.nan
    scale = math.sqrt(sessions_per_year)
    return Rolling(scale * excess.mean(axis=1) / spread, scale * windows_of(returns).std(axis=1, ddof=1))


class Drawdown(NamedTuple):
    """One spell below an earlier peak. Its sessions are given as rows of the returns."""

    depth: float
    """Below zero."""
    start: int
    """The first session below the peak."""
    trough: int
    stop: int
    """The first session back at the peak, or the number of sessions if there is none."""

    def overlaps(self, other: "Drawdown") -> bool:
        """Return whether two spells share a session."""
        return self.start < other.stop and other.start < self.stop


def drawdown_spells(returns: Floats) -> list[Drawdown]:
    """Return every spell below an earlier peak, the earliest first. The starting value counts as a peak."""
    falls = drawdowns(returns)
    changes = np.flatnonzero(np.diff(falls < -SMALLEST_DRAWDOWN, prepend=False, append=False))
    spells = []
    for start, stop in changes.reshape(-1, 2).tolist():
        spell = falls[start:stop]
        depth = float(spell.min())
        # An account that sits in cash at its low would otherwise leave the trough's date to rounding.
        trough = start + int(np.argmax(spell <= depth + SMALLEST_SPREAD))
        spells.append(Drawdown(depth, start, trough, stop))
    return spells
