"""Tables of what luck alone could have given."""

import math
from collections.abc import Iterator

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import PASSIVE, rerun_statistics, seeds_of
from prereg.analysis.sheet import Cell
from prereg.analysis.tables.portfolios import contrast
from prereg.analysis.tables.spec import Rows, table
from prereg.analysis.tests.findings import findings, rerun_values
from prereg.marketdata.bars import Floats
from prereg.protocol.design import family_of
from prereg.protocol.ledger.events import Finding
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import ACCOUNT_METRICS, Hypothesis
from prereg.stats import families, selection
from prereg.stats.bootstrap import percentile_interval
from prereg.stats.significance import against_draws, effective_degrees_of_freedom

POWER = 0.8
_HISTOGRAM_BINS = 20


def _tradable(a: Analysis) -> list[str]:
    """A k-fold strategy earns real money on noise, which no correction for selection removes."""
    return [name for name in a.run.strategies if a.protocol.causality(name) != "not causal"]


@table(
    "strategy seed",
    "trials cash_excess_sharpe expected_best_sharpe skewness kurtosis deflated_sharpe_probability",
    always=True,
)
def deflated_sharpe(a: Analysis) -> Rows:
    """The chance that a baseline's true Sharpe ratio is above the best that so many trials give by luck. The trials'
    variance is that of the panel's strategies, or a Sharpe ratio's sampling variance if that is larger. K-fold
    strategies are left out."""
    year, names = a.protocol.data.sessions_per_year, _tradable(a)
    sharpes = [s for name in names if not math.isnan(s := a.mean_over_seeds(name, BASELINE, "cash_excess_sharpe"))]
    for name, seed in (pair for pair in a.run.seeded() if pair[0] in names):
        variance = max(float(np.var(sharpes, ddof=1)) / year if len(sharpes) > 1 else 0, 1 / (a.sessions - 1))
        excess = a.series.accounts[name, seed, BASELINE].net_return - a.series.cash_returns
        found = selection.deflated_sharpe(excess, a.run.trials, variance)
        sharpe, best = a.metrics[name, seed, BASELINE]["cash_excess_sharpe"], found.expected_best * math.sqrt(year)
        yield name, seed, a.run.trials, sharpe, best, found.skewness, found.kurtosis, found.probability


@table("benchmark", "distinct_strategies replications lower_p consistent_p upper_p", resampled=True)
def predictive_ability(a: Analysis) -> Rows:
    """Hansen's test that none of the panel's baselines has a higher mean return than the benchmark. K-fold strategies
    are left out."""
    if (test := a.protocol.predictive_ability) and (names := _tradable(a)):
        accounts, rules = a.series.accounts, a.protocol.uncertainty
        benchmark = a.series.cash_returns if test.benchmark == "cash" else accounts[PASSIVE].net_return
        returns = [
            np.mean([accounts[name, seed, BASELINE].net_return for seed in seeds_of(a.protocol, name)], axis=0)
            for name in names
        ]
        count, p_values = selection.predictive_ability(
            benchmark, np.column_stack(returns), rules.block_sessions, test.draws, rules.seed
        )
        yield test.benchmark, count, test.draws, *p_values


def _rerun(a: Analysis) -> Iterator[tuple[tuple[Cell, ...], float, Floats]]:
    for control in a.protocol.controls:
        for name, variant, metric in rerun_statistics(a.protocol, a.run.name, control, a.run.strategies):
            against = None if variant == BASELINE else f"{name}:{variant}"
            statistic = metric if variant == BASELINE else f"{metric}_minus_{variant}"
            yield (control, name, statistic), *rerun_values(a, control, name, against, metric)


@table(
    "control strategy statistic",
    "draws undefined_draws observed null_mean null_95_lower null_95_upper p_greater p_less",
)
def null_tests(a: Analysis) -> Rows:
    """Each statistic beside what the same procedure reported with no signal. The p-values are not adjusted."""
    for keys, observed, draws in _rerun(a):
        tails, defined = against_draws(observed, draws), draws[~np.isnan(draws)]
        null = defined.mean() if len(defined) else None, *percentile_interval(draws)
        yield *keys, len(draws), len(draws) - len(defined), observed, *null, tails.greater, tails.less


@table("control strategy statistic bin", "lower upper draws")
def null_distributions(a: Analysis) -> Rows:
    """The histogram of each statistic's reruns."""
    for keys, _, draws in _rerun(a):
        defined = draws[~np.isnan(draws)].round(12)
        if len(defined) and np.ptp(defined) > 1e-9:
            counts, edges = np.histogram(defined, _HISTOGRAM_BINS)
            yield from ((*keys, n + 1, edges[n], edges[n + 1], int(counts[n])) for n in range(_HISTOGRAM_BINS))


@table("kind name metric", "level power standard_error smallest_detectable_effect", resampled=True)
def detectable_effects(a: Analysis) -> Rows:
    """In a rehearsal: the true effect that a hypothesis, or a contrast's 95% interval, would detect four times in five,
    if real prices are as volatile as the simulated ones."""
    if a.run.evidence != "rehearsal":
        return
    protocol = a.protocol
    for name, found in findings(a).items():
        hypothesis, error = protocol.hypotheses[name], found.standard_error or math.nan
        effect = families.detectable_effect(error, _margin(a, hypothesis, found), POWER)
        yield "hypothesis", name, hypothesis.metric, protocol.families[hypothesis.family].level, POWER, error, effect
    for name in a.run.strategies:
        for switch, *pair in (variant.contrast for variant in protocol.variants[1:]):
            for metric in ACCOUNT_METRICS:
                draws = contrast(a, name, pair[0], pair[1], metric, protocol.uncertainty.block_sessions)[1]
                error = float(np.nanstd(draws)) if np.isfinite(draws).any() else math.nan
                effect = families.detectable_effect(error, families.margin(error, 0.05, "two_sided"), POWER)
                yield "contrast", f"{name}: {switch}", metric, 0.05, POWER, error, effect


def _margin(a: Analysis, hypothesis: Hypothesis, found: Finding) -> float:
    """How far from zero an estimate must lie to be supported, when no other member of its family is."""
    bound = found.upper if hypothesis.side == "less" else found.lower
    if bound is not None and found.estimate is not None:
        return abs(found.estimate - bound)
    level = a.protocol.families[hypothesis.family].level / len(family_of(a.protocol, hypothesis))
    freedom = effective_degrees_of_freedom(a.sessions, a.protocol.uncertainty.block_sessions)
    error = found.standard_error or math.nan
    return families.margin(error, level, hypothesis.side, freedom if hypothesis.test == "bootstrap" else math.inf)
