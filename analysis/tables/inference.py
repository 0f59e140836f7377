"""Tables that set the results beside what chance alone could give.

A control runs the whole procedure many times on data that hold no signal. Each repetition is a draw.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import PASSIVE, rerun_statistics, seeds_of
from prereg.analysis.tables.columns import Seed
from prereg.analysis.tables.intervals import contrast
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.findings import findings
from prereg.analysis.tests.inputs import rerun_values
from prereg.marketdata.bars import Floats
from prereg.protocol.design import family_of
from prereg.protocol.ledger.events import Finding
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import ACCOUNT_METRICS, Hypothesis
from prereg.stats import families, selection
from prereg.stats.bootstrap import percentile_interval
from prereg.stats.significance import against_draws, effective_degrees_of_freedom

_POWER = 0.8
_CONTRAST_LEVEL = 0.05
_HISTOGRAM_BINS = 20
_NARROWEST_HISTOGRAM = 1e-9


def _causal_strategies(analysis: Analysis) -> list[str]:
    """Return the strategies that do not train on the future.

    A k-fold strategy does. It earns real money on noise, which no correction for selection removes.
    """
    return [name for name in analysis.run.strategies if analysis.protocol.causality(name) != "not causal"]


@dataclass(frozen=True, kw_only=True)
class DeflatedSharpeRow:
    """One seed's Sharpe ratio beside the best to expect of the study's trials. Both are annualized."""

    strategy: str
    seed: Seed
    trials: int
    cash_excess_sharpe: float
    expected_best_sharpe: float
    skewness: float
    kurtosis: float
    deflated_sharpe_probability: float


@table(DeflatedSharpeRow, keys=("strategy", "seed"), stage="accounts", version=1, even_if_empty=True)
def deflated_sharpe(analysis: Analysis) -> Iterator[DeflatedSharpeRow]:
    """The chance that a baseline's true Sharpe ratio is above the best that so many trials give by luck. The trials'
    variance is that of the panel's strategies, or a Sharpe ratio's sampling variance if that is larger. K-fold
    strategies are left out."""
    strategies = _causal_strategies(analysis)
    if not strategies:
        return
    trial_variance = _trial_variance(analysis, strategies)
    for strategy in strategies:
        for seed in seeds_of(analysis.protocol, strategy):
            accounts = analysis.series.accounts[strategy, seed, BASELINE]
            excess = accounts.net_return - analysis.series.cash_returns
            if accounts.ruin_row is not None:
                excess[accounts.ruin_row :] = math.nan
            deflated = selection.deflated_sharpe(excess, analysis.run.trials, trial_variance)
            yield DeflatedSharpeRow(
                strategy=strategy,
                seed=seed,
                trials=analysis.run.trials,
                cash_excess_sharpe=analysis.metrics[strategy, seed, BASELINE]["cash_excess_sharpe"],
                expected_best_sharpe=deflated.expected_best * math.sqrt(analysis.protocol.data.sessions_per_year),
                skewness=deflated.skewness,
                kurtosis=deflated.kurtosis,
                deflated_sharpe_probability=deflated.probability,
            )


def _trial_variance(analysis: Analysis, strategies: list[str]) -> float:
    """Return the variance of the strategies' per-session Sharpe ratios, or one ratio's sampling variance if larger."""
    sampling_variance = 1 / (analysis.sessions - 1)
    sharpes = [analysis.estimate(strategy, BASELINE, "sharpe") for strategy in strategies]
    defined = [sharpe for sharpe in sharpes if not math.isnan(sharpe)]
    if len(defined) < 2:
        return sampling_variance
    return max(float(np.var(defined, ddof=1)) / analysis.protocol.data.sessions_per_year, sampling_variance)


@dataclass(frozen=True, kw_only=True)
class PredictiveAbilityRow:
    """The three p-values of Hansen's test of superior predictive ability."""

    benchmark: str
    distinct_strategies: int
    replications: int
    lower_p: float
    consistent_p: float
    upper_p: float


@table(PredictiveAbilityRow, keys=("benchmark",), stage="accounts", version=1, resampled=True)
def predictive_ability(analysis: Analysis) -> Iterator[PredictiveAbilityRow]:
    """Hansen's test that none of the panel's baselines has a higher mean return than the benchmark. K-fold strategies
    are left out. A ruined strategy counts as tried, and never as beating the benchmark."""
    protocol = analysis.protocol
    test = protocol.predictive_ability
    strategies = _causal_strategies(analysis)
    if not test or not strategies or analysis.is_ruined(test.benchmark, BASELINE):
        return
    series = analysis.series
    benchmark = series.cash_returns if test.benchmark == "cash" else series.accounts[PASSIVE].net_return
    mean_returns = []
    for strategy in strategies:
        by_seed = [series.accounts[strategy, seed, BASELINE].net_return for seed in seeds_of(protocol, strategy)]
        returns = np.mean(by_seed, axis=0)
        if analysis.is_ruined(strategy, BASELINE):
            # Leaving it out would shrink the set of trials after their results were seen.
            returns -= max(returns.mean() - benchmark.mean(), 0)
        mean_returns.append(returns)
    distinct, (lower_p, consistent_p, upper_p) = selection.predictive_ability(
        benchmark,
        np.column_stack(mean_returns),
        protocol.uncertainty.block_sessions,
        test.draws,
        protocol.uncertainty.seed,
    )
    yield PredictiveAbilityRow(
        benchmark=test.benchmark,
        distinct_strategies=distinct,
        replications=test.draws,
        lower_p=lower_p,
        consistent_p=consistent_p,
        upper_p=upper_p,
    )


@dataclass(frozen=True)
class _NullStatistic:
    """One statistic of one strategy, as observed and in each of a control's draws. An undefined draw is NaN."""

    control: str
    strategy: str
    name: str
    observed: float
    draws: Floats

    @property
    def defined_draws(self) -> Floats:
        return self.draws[~np.isnan(self.draws)]


def _null_statistics(analysis: Analysis) -> Iterator[_NullStatistic]:
    """Yield what each control recorded. A variant other than the baseline appears as the baseline less that variant."""
    run = analysis.run
    for control in analysis.protocol.controls:
        for strategy, variant, metric in rerun_statistics(analysis.protocol, run.name, control, run.strategies):
            name: str = metric
            against = None
            if variant != BASELINE:
                name = f"{metric}_minus_{variant}"
                against = f"{strategy}:{variant}"
            observed, draws = rerun_values(analysis, control, strategy, against, metric)
            yield _NullStatistic(control, strategy, name, observed, draws)


@dataclass(frozen=True, kw_only=True)
class NullTestRow:
    """One statistic against its draws under one control."""

    control: str
    strategy: str
    statistic: str
    draws: int
    undefined_draws: int
    observed: float
    null_mean: float | None
    null_95_lower: float
    null_95_upper: float
    p_greater: float
    p_less: float


@table(NullTestRow, keys=("control", "strategy", "statistic"), stage="decisions", version=1)
def null_tests(analysis: Analysis) -> Iterator[NullTestRow]:
    """Each statistic beside what the same procedure reported with no signal. The p-values are not adjusted."""
    for statistic in _null_statistics(analysis):
        defined = statistic.defined_draws
        result = against_draws(statistic.observed, statistic.draws)
        lower, upper = percentile_interval(statistic.draws)
        yield NullTestRow(
            control=statistic.control,
            strategy=statistic.strategy,
            statistic=statistic.name,
            draws=len(statistic.draws),
            undefined_draws=len(statistic.draws) - len(defined),
            observed=statistic.observed,
            null_mean=defined.mean() if len(defined) else None,
            null_95_lower=lower,
            null_95_upper=upper,
            p_greater=result.greater,
            p_less=result.less,
        )


@dataclass(frozen=True, kw_only=True)
class NullBinRow:
    """One bin of a histogram of draws. Bins are numbered from 1."""

    control: str
    strategy: str
    statistic: str
    bin: int
    lower: float
    upper: float
    draws: int


@table(NullBinRow, keys=("control", "strategy", "statistic", "bin"), stage="decisions", version=1)
def null_distributions(analysis: Analysis) -> Iterator[NullBinRow]:
    """The histogram of each statistic's reruns."""
    for statistic in _null_statistics(analysis):
        draws = statistic.defined_draws.round(12)
        has_spread = len(draws) > 0 and np.ptp(draws) > _NARROWEST_HISTOGRAM
        if not has_spread:
            continue
        counts, edges = np.histogram(draws, _HISTOGRAM_BINS)
        for index, count in enumerate(counts.tolist()):
            yield NullBinRow(
                control=statistic.control,
                strategy=statistic.strategy,
                statistic=statistic.name,
                bin=index + 1,
                lower=edges[index],
                upper=edges[index + 1],
                draws=count,
            )


@dataclass(frozen=True, kw_only=True)
class DetectableEffectRow:
    """The smallest true effect that one hypothesis, or one switch's contrast, would detect."""

    kind: str
    name: str
    metric: str
    level: float
    power: float
    standard_error: float
    smallest_detectable_effect: float


@table(DetectableEffectRow, keys=("kind", "name", "metric"), stage="decisions", version=1, resampled=True)
def detectable_effects(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    """In a rehearsal: the true effect that a hypothesis, or a contrast's 95% interval, would detect four times in five,
    if real prices are as volatile as the simulated ones."""
    if analysis.run.attempt.kind.real_prices:
        return
    yield from _detectable_by_hypotheses(analysis)
    yield from _detectable_by_contrasts(analysis)


def _detectable_by_hypotheses(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    for name, finding in findings(analysis).items():
        hypothesis = analysis.protocol.hypotheses[name]
        standard_error = finding.standard_error or math.nan
        margin = _margin(analysis, hypothesis, finding)
        yield DetectableEffectRow(
            kind="hypothesis",
            name=name,
            metric=hypothesis.metric,
            level=analysis.protocol.families[hypothesis.family].level,
            power=_POWER,
            standard_error=standard_error,
            smallest_detectable_effect=families.detectable_effect(standard_error, margin, _POWER),
        )


def _margin(analysis: Analysis, hypothesis: Hypothesis, finding: Finding) -> float:
    """Return how far from zero an estimate must lie to be supported, when no other member of its family is."""
    bound = finding.upper if hypothesis.side == "less" else finding.lower
    if bound is not None and finding.estimate is not None:
        return abs(finding.estimate - bound)
    # With no simultaneous interval to read it from, use Holm's first step: the level shared among the whole family.
    protocol = analysis.protocol
    level = protocol.families[hypothesis.family].level / len(family_of(protocol, hypothesis))
    degrees_of_freedom = math.inf
    if hypothesis.test == "bootstrap":
        degrees_of_freedom = effective_degrees_of_freedom(analysis.sessions, protocol.uncertainty.block_sessions)
    return families.margin(finding.standard_error or math.nan, level, hypothesis.side, degrees_of_freedom)


def _detectable_by_contrasts(analysis: Analysis) -> Iterator[DetectableEffectRow]:
    block = analysis.protocol.uncertainty.block_sessions
    for strategy in analysis.run.strategies:
        for variant in analysis.protocol.variants[1:]:  # The first is the baseline.
            switch, added, subtracted = variant.contrast
            for metric in ACCOUNT_METRICS:
                _, draws = contrast(analysis, strategy, added, subtracted, metric, block)
                standard_error = float(np.nanstd(draws)) if np.isfinite(draws).any() else math.nan
                margin = families.margin(standard_error, _CONTRAST_LEVEL, "two_sided")
                yield DetectableEffectRow(
                    kind="contrast",
                    name=f"{strategy}: {switch}",
                    metric=metric,
                    level=_CONTRAST_LEVEL,
                    power=_POWER,
                    standard_error=standard_error,
                    smallest_detectable_effect=families.detectable_effect(standard_error, margin, _POWER),
                )


TABLES = (deflated_sharpe, predictive_ability, null_tests, null_distributions, detectable_effects)
