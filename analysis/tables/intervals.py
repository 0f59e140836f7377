"""Tables of returns and Sharpe ratios with bootstrap intervals.

A variant is a set of trading conventions. The baseline is the protocol's own, and a switch makes another by changing
one of them. `family_size` counts a strategy's seeds, over which every figure is averaged.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from prereg.analysis.panel import Analysis, Bounds, Figure
from prereg.analysis.series import seeds_of
from prereg.analysis.tables.columns import DrawnCount, DrawnNumber
from prereg.analysis.tables.spec import table
from prereg.protocol.spec.execution import BASELINE, Variant

_CHARGES = ("cost_bps", "borrow_bps_per_year", "financing_bps_per_year")


@dataclass(frozen=True, kw_only=True)
class EffectRow:
    """What one switch does to one strategy, with intervals at one block length."""

    strategy: str
    switch: str
    block_length: int
    observations: int
    family_size: int
    replications: int
    seed: int
    """The bootstrap's seed, and not a strategy's."""
    annualized_mean_difference: float
    annualized_mean_ci_95_lower: DrawnNumber
    annualized_mean_ci_95_upper: DrawnNumber
    sharpe_difference: float
    sharpe_ci_95_lower: DrawnNumber
    sharpe_ci_95_upper: DrawnNumber
    undefined_sharpe_draws: DrawnCount


@table(
    EffectRow,
    keys=("strategy", "switch", "block_length"),
    stage="accounts",
    version=1,
    even_if_empty=True,
    resampled=True,
)
def contract_effects(analysis: Analysis) -> Iterator[EffectRow]:
    """What each switch does to return and Sharpe ratio, with 95% intervals of the kind that
    `uncertainty.intervals` names. They are not adjusted for multiple testing."""
    protocol = analysis.protocol
    for strategy in analysis.run.strategies:
        for variant in protocol.variants[1:]:  # The first is the baseline.
            switch, added, subtracted = variant.contrast
            mean = analysis.estimate(strategy, added, "return") - analysis.estimate(strategy, subtracted, "return")
            sharpe = analysis.estimate(strategy, added, "sharpe") - analysis.estimate(strategy, subtracted, "sharpe")
            for block in analysis.block_lengths:
                of_mean = analysis.intervals(block)[Figure(strategy, "return", added, subtracted)]
                if protocol.uncertainty.intervals == "studentised":
                    of_mean = _on_its_side(of_mean, mean, _known_sign(protocol.variants[0], variant))
                of_sharpe = analysis.intervals(block)[Figure(strategy, "sharpe", added, subtracted)]
                yield EffectRow(
                    strategy=strategy,
                    switch=switch,
                    block_length=block,
                    observations=analysis.sessions,
                    family_size=len(seeds_of(protocol, strategy)),
                    replications=protocol.uncertainty.draws,
                    seed=protocol.uncertainty.seed,
                    annualized_mean_difference=mean,
                    annualized_mean_ci_95_lower=of_mean.lower,
                    annualized_mean_ci_95_upper=of_mean.upper,
                    sharpe_difference=sharpe,
                    sharpe_ci_95_lower=of_sharpe.lower,
                    sharpe_ci_95_upper=of_sharpe.upper,
                    undefined_sharpe_draws=of_sharpe.undefined_draws,
                )


def _known_sign(baseline: Variant, variant: Variant) -> int:
    """Return +1 if a switch lowers a charge, which can only raise the return, -1 if it raises one, and otherwise 0."""
    for charge in _CHARGES:
        before = getattr(baseline, charge)
        after = getattr(variant, charge)
        if after == before:
            continue
        if after == 0:
            return +1
        if isinstance(before, float | int):
            return +1 if after < before else -1
    return 0


def _on_its_side(bounds: Bounds, estimate: float, sign: int) -> Bounds:
    """Cut an interval at zero if its effect has a known sign. Only impossible values go, so coverage is unchanged.

    The bootstrap does not know the sign. If one trade holds most of the cost, it allows for a gain as large.
    """
    if sign * estimate > 0 and bounds.lower < 0 < bounds.upper:
        return bounds._replace(lower=0.0) if sign > 0 else bounds._replace(upper=0.0)
    return bounds


@dataclass(frozen=True, kw_only=True)
class IntervalRow:
    """One strategy's return and Sharpe ratio under the baseline."""

    strategy: str
    annualized_arithmetic_return: float
    return_ci_95_lower: DrawnNumber
    return_ci_95_upper: DrawnNumber
    cash_excess_sharpe: float
    sharpe_ci_95_lower: DrawnNumber
    sharpe_ci_95_upper: DrawnNumber


@table(IntervalRow, keys=("strategy",), stage="accounts", version=1, resampled=True)
def baseline_intervals(analysis: Analysis) -> Iterator[IntervalRow]:
    """Each baseline's own return and Sharpe ratio, with the 95% intervals that `uncertainty.intervals` names."""
    block = analysis.protocol.uncertainty.block_sessions
    for strategy in analysis.run.strategies:
        of_return = analysis.intervals(block)[Figure(strategy, "return")]
        of_sharpe = analysis.intervals(block)[Figure(strategy, "sharpe")]
        yield IntervalRow(
            strategy=strategy,
            annualized_arithmetic_return=analysis.estimate(strategy, BASELINE, "return"),
            return_ci_95_lower=of_return.lower,
            return_ci_95_upper=of_return.upper,
            cash_excess_sharpe=analysis.estimate(strategy, BASELINE, "sharpe"),
            sharpe_ci_95_lower=of_sharpe.lower,
            sharpe_ci_95_upper=of_sharpe.upper,
        )


TABLES = (contract_effects, baseline_intervals)
