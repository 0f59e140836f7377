"""Prints the tables of error rates in docs/error-rates.md: `python -m benchmarks.error_rates [TABLE]...`.

It exits with 1 if a rate that has a bound is beyond it. Cases that resample SPY need the real prices in ../shared.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from benchmarks import null_markets as markets
from benchmarks import regression_nulls as regressions
from benchmarks import simulation
from benchmarks.processes import SHARED
from benchmarks.regression_nulls import two_windows
from benchmarks.simulation import BOUND, SHORT_SAMPLE_BOUND, Bound, Rates, Sample, Study
from prereg.stats.statistic import Statistic

EFFECT = 2.49
"""In standard errors. A test that knew the standard error of a normal estimate would find it 80% of the time."""
_SHORTEST_LONG_SAMPLE = 504
_FAMILY_MEMBERS = 5


@dataclass(frozen=True)
class Null:
    """A market in which every claim is false, and the lengths at which it is tried."""

    name: str
    market: Callable[[np.random.Generator, int], Statistic]
    lengths: tuple[int, ...] = (252, 504, 1260)
    block: int = 21
    needs_spy: bool = False

    def sample(self, length: int) -> Sample:
        """Return the function that simulates one sample of this length."""
        return lambda rng: self.market(rng, length)

    def bound_at(self, length: int) -> Bound:
        """Return the bound on the rates at this length."""
        return BOUND if length >= _SHORTEST_LONG_SAMPLE else SHORT_SAMPLE_BOUND


OF_RETURN = (
    Null("Normal", markets.normal),
    Null("GJR-GARCH with t(5)", markets.garch),
    Null("AR(0.3)", markets.autoregressive),
    Null("Resampled SPY", markets.resampled_spy, needs_spy=True),
    Null("Daily short put on SPY", markets.short_put, needs_spy=True),
    Null("Crashes on 1% of sessions", markets.crashes),
    Null("Monthly short put, blocks of 3", markets.monthly_short_put, lengths=(60,), block=3, needs_spy=True),
)
OF_SHARPE = (Null("Crashes, Sharpe", markets.crashes_sharpe),)
OF_SHARPE_DIFFERENCE = (
    Null("Two normal series, Sharpe", markets.normal_pair),
    Null("200-day rule against SPY, Sharpe", markets.trend_rule, needs_spy=True),
    Null("The same in runs of 1,000", markets.trend_rule_in_long_runs, needs_spy=True),
    Null("Volatility target against SPY, Sharpe", markets.volatility_target, needs_spy=True),
)
"""The allowance for turbulent spells was tuned to these."""
HELD_OUT = (
    Null("Bear markets", markets.bear_markets),
    Null("Smoothed, skewed returns, Sharpe", markets.smoothed),
    Null("Variance target, wandering volatility, Sharpe", markets.variance_target),
    Null("Buying dips against SPY, Sharpe", markets.dip_buyer, needs_spy=True),
    Null("Calm sectors against all, Sharpe", markets.calm_sectors, needs_spy=True),
)
"""These played no part in the design of the test, and must play none: they show how it does on the unforeseen."""
OF_REGRESSIONS = (
    Null("Alpha, normal residuals", regressions.alpha_normal, lengths=(504,)),
    Null("Alpha, changing beta", regressions.alpha_changing_beta, lengths=(504,)),
    Null("Alpha, crashes", regressions.alpha_crashes, lengths=(504,)),
    Null("Monthly alpha, 3 factors", regressions.monthly_alpha(3), lengths=(60, 504), block=6),
    Null("Monthly alpha, 6 factors", regressions.monthly_alpha(6), lengths=(60,), block=6),
    Null("Monthly slope", regressions.slope, lengths=(60, 504), block=6),
)
OF_WINDOWS = (
    Null("Halves, normal", two_windows(markets.normal, 1 / 2), lengths=(504,)),
    Null("Halves, Sharpe with crashes", two_windows(markets.crashes_sharpe, 1 / 2), lengths=(1008,)),
    Null("Last third, crashes", two_windows(markets.crashes, 1 / 3), lengths=(1512,)),
    Null("Last 8 blocks, GARCH, 3 times as volatile", two_windows(markets.garch, 2 / 15, 3), lengths=(1260,)),
    Null("Halves, monthly alpha", two_windows(regressions.monthly_alpha(3), 1 / 2), lengths=(64,), block=4),
    Null("Last 48 months, alpha", two_windows(regressions.monthly_alpha(3), 2 / 21), lengths=(504,), block=6),
    Null("Halves, monthly slope", two_windows(regressions.slope, 1 / 2), lengths=(60,), block=3),
    Null("A third, on the draws of all", regressions.within(markets.garch, 1 / 3), lengths=(1512,)),
)


@dataclass(frozen=True)
class Row:
    """What was measured on one null at one length."""

    null: Null
    length: int
    rates: Rates
    power: float

    @property
    def holds(self) -> bool:
        """Whether the rates are within their bound."""
        return self.null.bound_at(self.length).holds(self.rates)

    def __str__(self) -> str:
        shares = (self.rates.supported, self.rates.contradicted, self.rates.covered, self.power)
        cells = ["" if np.isnan(share) else f"{100 * share:.1f}" for share in shares]
        name = self.null.name if self.holds else f"**{self.null.name}**"
        return f"| {name} | {self.length:,} | {' | '.join(cells)} |"


def measured(nulls: tuple[Null, ...], study_of: Callable[..., Study]) -> Iterator[Row]:
    """Yield a row for each null and length. `study_of` takes a sample, a block length and an `effect`."""
    for null in nulls:
        if null.needs_spy and not SHARED.is_dir():
            print(f"Skipped {null.name}: it needs the real prices in ../shared.", file=sys.stderr)
            continue
        for length in null.lengths:
            name = f"{null.name}, {length}"
            sample = null.sample(length)
            effect = EFFECT * simulation.true_standard_error(name, sample)
            without_effect = simulation.rates(name, study_of(sample, null.block))
            with_effect = simulation.rates(name, study_of(sample, null.block, effect=effect))
            yield Row(null, length, without_effect, with_effect.supported)


_FAMILY_NULLS = tuple(
    replace(null, lengths=(504,))
    for null in OF_RETURN
    if null.market in (markets.normal, markets.garch, markets.crashes)
)
_SHORTEST_FOR_NEWEY_WEST = (
    Null("Normal", markets.normal, lengths=(168,)),
    Null("Daily short put on SPY", markets.short_put, lengths=(168,), needs_spy=True),
    Null("Monthly short put, blocks of 3", markets.monthly_short_put, lengths=(24,), block=3, needs_spy=True),
)
"""Eight spans of the lags, the fewest that a protocol may register."""
TABLES = {
    "bootstrap": partial(measured, OF_RETURN + OF_SHARPE, simulation.bootstrap_study),
    "sharpe_differences": partial(measured, OF_SHARPE_DIFFERENCE, simulation.bootstrap_study),
    "held_out": partial(measured, HELD_OUT, simulation.bootstrap_study),
    "newey_west": partial(measured, OF_RETURN, simulation.newey_west_study),
    "newey_west_shortest": partial(measured, _SHORTEST_FOR_NEWEY_WEST, simulation.newey_west_study),
    "regressions": partial(measured, OF_REGRESSIONS + OF_WINDOWS, simulation.bootstrap_study),
    "regressions_newey_west": partial(measured, OF_REGRESSIONS + OF_WINDOWS, simulation.newey_west_study),
    "families": partial(measured, _FAMILY_NULLS, partial(simulation.family_study, members=_FAMILY_MEMBERS)),
}


def main(names: list[str]) -> int:
    """Print the named tables, or all, in Markdown. A null whose rates are beyond their bound is in bold."""
    if unknown := set(names) - set(TABLES):
        sys.exit(f"No table {', '.join(unknown)}. Choose among {', '.join(TABLES)}.")
    missed = 0
    for name in names or TABLES:
        print(f"\n{name}\n\n| Null | Length | Supported | Contradicted | Covered | Power |\n|---|{'---:|' * 5}")
        for row in TABLES[name]():
            print(row, flush=True)
            missed += not row.holds and row.null not in HELD_OUT
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
