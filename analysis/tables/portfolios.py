"""Tables of what the portfolios earned.

A tape is one seed's target weights over time. A variant is a set of trading conventions under which a tape is
accounted for: the baseline, or the baseline with one convention changed by a switch. In these tables' stored names,
"family" means the seeds of one strategy.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.causality import caution_cell
from prereg.analysis.panel import Analysis
from prereg.analysis.periods import Periods
from prereg.analysis.series import benchmark_key, seeds_of
from prereg.analysis.tables.columns import DateText, Digest, Seed
from prereg.analysis.tables.outcomes import OUTCOME_NAMES, Outcomes
from prereg.analysis.tables.spec import table
from prereg.marketdata.bars import Floats
from prereg.protocol.design import benchmarks_of
from prereg.protocol.folder import sha256
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.stats import metrics


@dataclass(frozen=True, kw_only=True)
class SeedVariantRow:
    """How one seed's tape did under one variant."""

    strategy: str
    seed: Seed
    variant: str
    observations: int
    outcomes: Outcomes
    note: str


@table(SeedVariantRow, keys=("strategy", "seed", "variant"), stage="accounts", version=1, even_if_empty=True)
def seed_variant_metrics(analysis: Analysis) -> Iterator[SeedVariantRow]:
    """Every outcome of every tape under every variant."""
    for strategy, seed in analysis.run.seeded():
        for variant in analysis.protocol.variants:
            outcomes = Outcomes.of(analysis.metrics[strategy, seed, variant.name])
            yield SeedVariantRow(
                strategy=strategy,
                seed=seed,
                variant=variant.name,
                observations=analysis.sessions,
                outcomes=outcomes,
                note=outcomes.note,
            )


@dataclass(frozen=True, kw_only=True)
class SummaryRow:
    """How one strategy did under one variant, on average over its seeds."""

    strategy: str
    variant: str
    family_size: int
    observations: int
    outcomes: Outcomes
    note: str


@table(SummaryRow, keys=("strategy", "variant"), stage="accounts", version=1, even_if_empty=True)
def family_summary(analysis: Analysis) -> Iterator[SummaryRow]:
    """Each outcome's mean over a strategy's seeds."""
    variants = sorted(variant.name for variant in analysis.protocol.variants)
    for strategy in sorted(analysis.run.strategies):
        for variant in variants:
            means = Outcomes.of({name: analysis.mean_over_seeds(strategy, variant, name) for name in OUTCOME_NAMES})
            yield SummaryRow(
                strategy=strategy,
                variant=variant,
                family_size=len(seeds_of(analysis.protocol, strategy)),
                observations=analysis.sessions,
                outcomes=means,
                note=means.note,
            )


@dataclass(frozen=True, kw_only=True)
class ConformanceRow:
    """How far the two engines disagree on one tape."""

    strategy: str
    seed: Seed
    observations: int
    max_absolute_daily_return_difference: float
    final_wealth_difference: float
    event_return_sha256: Digest
    vectorized_return_sha256: Digest


@table(ConformanceRow, keys=("strategy", "seed"), stage="accounts", version=1, even_if_empty=True)
def engine_conformance(analysis: Analysis) -> Iterator[ConformanceRow]:
    """The vectorized engine less the event-driven one. A digest is of the returns as little-endian doubles."""
    if "vectorized" not in analysis.protocol.switches:
        return
    for strategy, seed in analysis.run.seeded():
        event_driven = analysis.series.accounts[strategy, seed, BASELINE].net_return
        vectorized = analysis.series.accounts[strategy, seed, "vectorized"].net_return
        yield ConformanceRow(
            strategy=strategy,
            seed=seed,
            observations=analysis.sessions,
            max_absolute_daily_return_difference=np.abs(vectorized - event_driven).max(),
            final_wealth_difference=metrics.growth(vectorized)[-1] - metrics.growth(event_driven)[-1],
            event_return_sha256=_digest(event_driven),
            vectorized_return_sha256=_digest(vectorized),
        )


def _digest(returns: Floats) -> str:
    # Adding zero turns -0.0 into 0.0, so that equal returns have equal bytes.
    return sha256((returns + 0.0).astype("<f8").tobytes())


@dataclass(frozen=True, kw_only=True)
class RankRow:
    """One strategy's place under one variant. A positive change is a rise from its place under the baseline."""

    variant: str
    strategy: str
    baseline_rank: int
    variant_rank: int
    rank_change: int


@table(RankRow, keys=("variant", "strategy"), stage="accounts", version=1, even_if_empty=True)
def rank_reversals(analysis: Analysis) -> Iterator[RankRow]:
    """The order of the strategies by family Sharpe ratio under each variant. Rank 1 is the highest."""
    baseline_ranks = _sharpe_ranks(analysis, BASELINE)
    for variant in analysis.protocol.variants:
        ranks = _sharpe_ranks(analysis, variant.name)
        for strategy in sorted(ranks):
            yield RankRow(
                variant=variant.name,
                strategy=strategy,
                baseline_rank=baseline_ranks[strategy],
                variant_rank=ranks[strategy],
                rank_change=baseline_ranks[strategy] - ranks[strategy],
            )


def _sharpe_ranks(analysis: Analysis, variant: str) -> dict[str, int]:
    """Rank by Sharpe ratio. Ruined strategies come last, below even one that held only cash and so has none."""
    ruined = sorted(strategy for strategy in analysis.run.strategies if analysis.is_ruined(strategy, variant))
    solvent = [strategy for strategy in analysis.run.strategies if strategy not in ruined]
    ranks = metrics.ranks({strategy: analysis.estimate(strategy, variant, "sharpe") for strategy in solvent})
    return ranks | {strategy: rank for rank, strategy in enumerate(ruined, start=len(solvent) + 1)}


@dataclass(frozen=True, kw_only=True)
class TapeRow:
    """One seed's tape."""

    strategy: str
    seed: Seed
    sha256: Digest
    decision_count: int
    record_count: int
    causality: str
    caution: str
    """What to know beside the label, such as the files that the strategy's code opened."""


@table(TapeRow, keys=("strategy", "seed"), stage="accounts", version=2, even_if_empty=True)
def target_tapes(analysis: Analysis) -> Iterator[TapeRow]:
    """The hash of each tape's canonical form, and whether its decisions used only the past."""
    for strategy, seed in analysis.run.seeded():
        tape = analysis.tapes[strategy, seed, BASELINE]
        causality = analysis.run.causality[strategy]
        yield TapeRow(
            strategy=strategy,
            seed=seed,
            sha256=tape.sha256,
            decision_count=tape.decisions,
            record_count=tape.records,
            causality=causality.label,
            caution=caution_cell([causality]),
        )


@dataclass(frozen=True, kw_only=True)
class DispersionRow:
    """The spread of one outcome over a strategy's seeds."""

    strategy: str
    variant: str
    metric: str
    family_size: int
    mean: float
    standard_deviation: float
    minimum: float
    maximum: float


@table(DispersionRow, keys=("strategy", "variant", "metric"), stage="accounts", version=1, even_if_empty=True)
def seed_dispersion(analysis: Analysis) -> Iterator[DispersionRow]:
    """How far the seeds of one strategy disagree."""
    for strategy in analysis.run.strategies:
        if len(seeds_of(analysis.protocol, strategy)) == 1:
            continue
        for variant in analysis.protocol.variants:
            for outcome in ("annualized_arithmetic_return", "cash_excess_sharpe"):
                values = np.array(analysis.seed_values(strategy, variant.name, outcome))
                yield DispersionRow(
                    strategy=strategy,
                    variant=variant.name,
                    metric=outcome,
                    family_size=len(values),
                    mean=values.mean(),
                    standard_deviation=values.std(ddof=1),
                    minimum=values.min(),
                    maximum=values.max(),
                )


@dataclass(frozen=True, kw_only=True)
class BuyAndHoldRow:
    """How the panel's passive portfolio did."""

    observations: int
    outcomes: Outcomes
    note: str
    assets_held: int | None
    assets_later: int | None
    holds: str


@table(BuyAndHoldRow, keys=(), stage="accounts", version=2, even_if_empty=True)
def buy_and_hold(analysis: Analysis) -> Iterator[BuyAndHoldRow]:
    """The assets that are eligible at the first decision, bought in equal weights at the baseline's fill and cost. It
    never trades again, so it holds none of the assets that list or join later."""
    if not analysis.run.strategies:
        return
    outcomes = Outcomes.of(analysis.metrics[benchmark_key(BUY_AND_HOLD)])
    bought = analysis.notes.buy_and_hold
    yield BuyAndHoldRow(
        observations=analysis.sessions,
        outcomes=outcomes,
        note=outcomes.note,
        assets_held=bought.assets_held if bought else None,
        assets_later=bought.assets_later if bought else None,
        holds=bought.in_words if bought else "",
    )


@dataclass(frozen=True, kw_only=True)
class GrowthRow:
    """One portfolio in one month. The date is the month's last session, and NAV starts at 1."""

    strategy: str
    variant: str
    date: DateText
    nav: float
    deepest_drawdown: float


@table(GrowthRow, keys=("strategy", "variant", "date"), stage="accounts", version=1)
def growth(analysis: Analysis) -> Iterator[GrowthRow]:
    """NAV at each month's end, and the deepest drawdown within that month, each averaged over seeds."""
    if not analysis.run.strategies:
        return
    protocol = analysis.protocol
    series = analysis.series
    months = Periods.of(series.dates, months=1)

    variants = [variant.name for variant in protocol.variants if variant.name == BASELINE or variant.comparator]
    portfolios = [(strategy, variant) for strategy in analysis.run.strategies for variant in variants]
    portfolios += [(name, BASELINE) for name in benchmarks_of(protocol, analysis.run.name)]
    for strategy, variant in portfolios:
        by_seed = analysis.net_returns_by_seed(strategy, variant)
        navs = np.mean([metrics.growth(returns)[months.ends] for returns in by_seed], axis=0)
        troughs = np.mean(
            [np.minimum.reduceat(metrics.drawdowns(returns), months.starts) for returns in by_seed], axis=0
        )
        for date, nav, trough in zip(months.last_dates, navs.tolist(), troughs.tolist(), strict=True):
            yield GrowthRow(strategy=strategy, variant=variant, date=date, nav=nav, deepest_drawdown=trough)


TABLES = (
    seed_variant_metrics,
    family_summary,
    engine_conformance,
    rank_reversals,
    target_tapes,
    seed_dispersion,
    buy_and_hold,
    growth,
)
