"""Prints the sequential test's tables in docs/error-rates.md: `python -m benchmarks.sequential_error_rates`.

It exits with 1 if a goal is missed. Cases that resample SPY need the real prices in ../shared.
"""

import math
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks import null_markets as markets
from benchmarks.processes import SHARED
from benchmarks.simulation import LEVEL, generator
from prereg.stats.metrics import Floats
from prereg.stats.sequential import Bets, block_sums
from prereg.stats.statistic import Statistic

STUDIES = 20_000
MONTHS = 60
SHARPE_RATIO = 1.1
LARGEST_SIZE = 0.03
LEAST_POWER = 0.48
_MONTH = 21


class Null(NamedTuple):
    """A market whose true mean return is zero."""

    name: str
    market: Callable[[Generator, int], Statistic]
    block_sessions: int = _MONTH
    needs_spy: bool = False

    def block_returns(self, studies: int) -> Floats:
        """Simulate five years of each study, shape (studies, months)."""
        rng = generator(f"{self.name}, sequential")
        sessions = MONTHS * self.block_sessions
        # A statistic's observations are annualised.
        daily = (self.market(rng, sessions).linear / (12 * self.block_sessions) for _ in range(studies))
        return np.array([block_sums(returns, self.block_sessions) for returns in daily])


@cache
def _trend_rule_true_difference() -> float:
    rule, spy = markets.trend_rule_and_spy(np.random.default_rng(0), markets.SESSIONS_FOR_TRUTH)
    return float(np.mean(rule - spy))


def _trend_rule(rng: Generator, sessions: int) -> Statistic:
    rule, spy = markets.trend_rule_and_spy(rng, sessions)
    return Statistic(markets.YEAR * (rule - spy - _trend_rule_true_difference()))


NORMAL = Null("Normal", markets.normal)
CRASHES = Null("Crashes on 1% of sessions", markets.crashes)
MONTHLY_PUT = Null("Monthly short put", markets.monthly_short_put, block_sessions=1, needs_spy=True)
NULLS = (
    NORMAL,
    Null("GJR-GARCH with t(5)", markets.garch),
    Null("AR(0.3)", markets.autoregressive),
    Null("Resampled SPY", markets.resampled_spy, needs_spy=True),
    Null("Daily short put on SPY", markets.short_put, needs_spy=True),
    CRASHES,
    MONTHLY_PUT,
    Null("200-day rule against SPY", _trend_rule, needs_spy=True),
    Null("Bear markets", markets.bear_markets),
)


class Frozen(NamedTuple):
    """The two frozen values, in true standard deviations of a block."""

    volatility: float
    worst_loss: float


SOUND = Frozen(1, 4)
MISJUDGED = (Frozen(0.5, 4), Frozen(2, 4), Frozen(1, 2), Frozen(1, 8), Frozen(0.5, 2), Frozen(2, 8))


class Rates(NamedTuple):
    """Shares of the studies, under a look after every block."""

    supported: float
    """At some look, with no true effect."""
    still_supported: float
    """The same, and no later breach withdrew it."""
    contradicted: float
    power: float
    """Supported after the last block, with a true effect."""
    breached: float
    """With no true effect, some block lost more than the frozen worst."""

    def __str__(self) -> str:
        return " | ".join(f"{100 * share:.1f}" for share in self)


def rates(block_returns: Floats, frozen: Frozen) -> Rates:
    """Test studies of shape (studies, months), as they are and with a Sharpe ratio added."""
    deviation = float(block_returns.std())
    bets = Bets(frozen.volatility * deviation, frozen.worst_loss * deviation)
    supported = bets.p_values(block_returns) <= LEVEL
    contradicted = bets.p_values(-block_returns) <= LEVEL
    found = bets.p_values(block_returns + SHARPE_RATIO * deviation / math.sqrt(12)) <= LEVEL
    return Rates(
        supported=supported.any(axis=1).mean(),
        still_supported=supported[:, -1].mean(),
        contradicted=contradicted.any(axis=1).mean(),
        power=found[:, -1].mean(),
        breached=(block_returns.min(axis=1) < -bets.worst_loss).mean(),
    )


def main() -> int:
    """Print both tables in Markdown."""
    headings = f"Supported | Still supported | Contradicted | Power | Breached |\n|---|{'---:|' * 5}"
    print(f"| Null | {headings}")
    missed = 0
    simulated = {}
    for null in NULLS:
        if null.needs_spy and not SHARED.is_dir():
            print(f"Skipped {null.name}: it needs the real prices in ../shared.", file=sys.stderr)
            continue
        simulated[null] = null.block_returns(STUDIES)
        found = rates(simulated[null], SOUND)
        print(f"| {null.name} | {found} |", flush=True)
        missed += max(found.supported, found.contradicted) > LARGEST_SIZE
        missed += null is NORMAL and found.power < LEAST_POWER

    print(f"\n| Null, volatility, worst loss | {headings}")
    for null in (NORMAL, CRASHES, MONTHLY_PUT):
        for frozen in MISJUDGED if null in simulated else ():
            print(f"| {null.name}, {frozen.volatility:g}, {frozen.worst_loss:g} | {rates(simulated[null], frozen)} |")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
