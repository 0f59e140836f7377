"""Tables of what the portfolios earned."""

import math

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import PASSIVE, seeds_of
from prereg.analysis.sheet import Cell
from prereg.analysis.tables.spec import Rows, table
from prereg.marketdata.bars import Floats
from prereg.protocol.folder import sha256
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import ACCOUNT_METRICS, BUY_AND_HOLD, Metric
from prereg.stats import metrics
from prereg.stats.bootstrap import percentile_interval

_OUTCOMES = (
    "annualized_arithmetic_return cash_excess_sharpe cagr total_return max_drawdown annualized_volatility "
    "annualized_one_way_turnover annualized_gross_traded_notional arithmetic_cost_drag mean_risky_exposure"
)


def _with_note(values: list[float]) -> tuple[Cell, ...]:
    return *values, "Sharpe ratio undefined: returns in excess of cash do not vary" if math.isnan(values[1]) else ""


@table("strategy seed variant", f"observations {_OUTCOMES} note", always=True)
def seed_variant_metrics(a: Analysis) -> Rows:
    """Every outcome of every tape under every variant."""
    for name, seed in a.run.seeded():
        for variant in a.protocol.variants:
            found = a.metrics[name, seed, variant.name]
            yield name, seed, variant.name, a.sessions, *_with_note([found[each] for each in _OUTCOMES.split()])


@table("strategy variant", f"family_size observations {_OUTCOMES} note", always=True)
def family_summary(a: Analysis) -> Rows:
    """Each outcome's mean over a strategy's seeds."""
    for name in sorted(a.run.strategies):
        for variant in sorted(variant.name for variant in a.protocol.variants):
            values = [a.mean_over_seeds(name, variant, outcome) for outcome in _OUTCOMES.split()]
            yield name, variant, len(seeds_of(a.protocol, name)), a.sessions, *_with_note(values)


def contrast(a: Analysis, name: str, added: str, subtracted: str, metric: Metric, block: int) -> tuple[float, Floats]:
    """The paired difference between two variants, and its value in each draw."""
    (value, draws), (other, other_draws) = (a.resampled(name, v, metric, block) for v in (added, subtracted))
    return value - other, draws - other_draws


@table(
    "strategy switch block_length",
    "observations family_size replications seed annualized_mean_difference annualized_mean_ci_95_lower "
    "annualized_mean_ci_95_upper sharpe_difference sharpe_ci_95_lower sharpe_ci_95_upper undefined_sharpe_draws",
    always=True,
    resampled=True,
)
def contract_effects(a: Analysis) -> Rows:
    """What each switch does to return and Sharpe ratio, with 95% percentile intervals that are not adjusted for
    multiple testing."""
    rules = a.protocol.uncertainty
    for name in a.run.strategies:
        for variant in a.protocol.variants[1:]:
            switch, added, subtracted = variant.contrast
            for block in a.block_lengths:
                both = [contrast(a, name, added, subtracted, metric, block) for metric in ACCOUNT_METRICS]
                figures = [figure for value, draws in both for figure in (value, *percentile_interval(draws))]
                design = a.sessions, len(seeds_of(a.protocol, name)), rules.draws, rules.seed
                yield name, switch, block, *design, *figures, int(np.isnan(both[1][1]).sum())


@table(
    "strategy",
    "annualized_arithmetic_return return_ci_95_lower return_ci_95_upper cash_excess_sharpe sharpe_ci_95_lower "
    "sharpe_ci_95_upper",
    resampled=True,
)
def baseline_intervals(a: Analysis) -> Rows:
    """Each baseline's own return and Sharpe ratio, with 95% percentile intervals."""
    for name in a.run.strategies:
        both = [
            a.resampled(name, BASELINE, metric, a.protocol.uncertainty.block_sessions) for metric in ACCOUNT_METRICS
        ]
        yield name, *(figure for value, draws in both for figure in (value, *percentile_interval(draws)))


@table(
    "strategy seed",
    "observations max_absolute_daily_return_difference final_wealth_difference event_return_sha256 "
    "vectorized_return_sha256",
    always=True,
)
def engine_conformance(a: Analysis) -> Rows:
    """The vectorized engine less the event-driven one. A digest is of the returns as little-endian doubles."""
    for name, seed in a.run.seeded() if "vectorized" in a.protocol.switches else ():
        event, vector = (a.series.accounts[name, seed, variant].net_return for variant in (BASELINE, "vectorized"))
        wealth = metrics.growth(vector)[-1] - metrics.growth(event)[-1]
        digests = (sha256((returns + 0.0).astype("<f8").tobytes()) for returns in (event, vector))
        yield name, seed, a.sessions, np.abs(vector - event).max(), wealth, *digests


@table("variant strategy", "baseline_rank variant_rank rank_change", always=True)
def rank_reversals(a: Analysis) -> Rows:
    """The order of the strategies by family Sharpe ratio under each variant. Rank 1 is the highest."""
    ranks = {
        variant.name: metrics.ranks(
            {name: a.mean_over_seeds(name, variant.name, "cash_excess_sharpe") for name in a.run.strategies}
        )
        for variant in a.protocol.variants
    }
    for variant, rank in ranks.items():
        for name in sorted(rank):
            yield variant, name, ranks[BASELINE][name], rank[name], ranks[BASELINE][name] - rank[name]


@table("strategy seed", "sha256 decision_count record_count causality", always=True)
def target_tapes(a: Analysis) -> Rows:
    """The hash of each tape's canonical form, and whether its decisions used only the past."""
    for name, seed in a.run.seeded():
        tape = a.tapes[name, seed, BASELINE]
        yield name, seed, tape.sha256, tape.decisions, tape.records, a.protocol.causality(name)


@table("strategy variant metric", "family_size mean standard_deviation minimum maximum", always=True)
def seed_dispersion(a: Analysis) -> Rows:
    """How far the seeds of one strategy disagree."""
    for name in (name for name in a.run.strategies if len(seeds_of(a.protocol, name)) > 1):
        for variant in a.protocol.variants:
            for outcome in _OUTCOMES.split()[:2]:
                values = np.array(a.seed_values(name, variant.name, outcome))
                yield (
                    name,
                    variant.name,
                    outcome,
                    len(values),
                    values.mean(),
                    values.std(ddof=1),
                    values.min(),
                    values.max(),
                )


@table("", f"observations {_OUTCOMES} note", always=True)
def buy_and_hold(a: Analysis) -> Rows:
    """Equal weights, bought at the baseline's first fill and at its cost. It is description only."""
    if a.run.strategies:
        yield a.sessions, *_with_note([a.metrics[PASSIVE][outcome] for outcome in _OUTCOMES.split()])


@table("strategy variant date", "nav deepest_drawdown")
def growth(a: Analysis) -> Rows:
    """NAV at each month's end, and the deepest drawdown within that month, each averaged over seeds."""
    if not a.run.strategies:
        return
    months = a.series.dates.astype("datetime64[M]").astype(np.int64)
    starts = np.flatnonzero(np.diff(months, prepend=months[0] - 1))
    ends = np.append(starts[1:], a.sessions) - 1
    dates = a.series.dates[ends].astype(str).tolist()
    variants = [variant.name for variant in a.protocol.variants if variant.name == BASELINE or variant.comparator]
    for name, variant in [*((name, v) for name in a.run.strategies for v in variants), (BUY_AND_HOLD, BASELINE)]:
        returns = [a.series.accounts[name, seed, variant].net_return for seed in seeds_of(a.protocol, name)]
        navs = np.mean([metrics.growth(r)[ends] for r in returns], axis=0).tolist()
        deepest = np.mean([np.minimum.reduceat(metrics.drawdowns(r), starts) for r in returns], axis=0).tolist()
        yield from ((name, variant, *point) for point in zip(dates, navs, deepest, strict=True))
