"""Tables that allow for having tried several strategies: the deflated Sharpe ratio, and Hansen's test."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series import benchmark_key, seeds_of
from prereg.analysis.tables.columns import Seed
from prereg.analysis.tables.spec import table
from prereg.protocol.roles import yardsticks
from prereg.protocol.spec.execution import BASELINE
from prereg.stats import selection


def _causal_strategies(analysis: Analysis) -> list[str]:
    """Return the strategies that are not known to train on the future, or to take data or weights that could hold it.

    One that does can earn real money on noise, which no correction for selection removes.
    """
    return [name for name, causality in analysis.run.causality.items() if not causality.read_beyond_history]


def counted_trials(run: PanelRun) -> int | None:
    """Return the number of trials that deflate a run's Sharpe ratios. An exploration has none."""
    return None if run.attempt.kind.changes_settings else run.trials


@dataclass(frozen=True, kw_only=True)
class DeflatedSharpeRow:
    """One seed's Sharpe ratio beside the best to expect of the study's trials. Sharpe ratios are annualized."""

    strategy: str
    seed: Seed
    trials: int | None = None
    cash_excess_sharpe: float
    expected_best_sharpe: float | None = None
    skewness: float
    kurtosis: float
    deflated_sharpe_probability: float | None = None
    sampling_expected_best_sharpe: float | None = None
    sampling_deflated_sharpe_probability: float | None = None
    deflated_for_10_trials: float
    deflated_for_100_trials: float
    deflated_for_1000_trials: float


@table(DeflatedSharpeRow, keys=("strategy", "seed"), stage="accounts", version=2, even_if_empty=True)
def deflated_sharpe(analysis: Analysis) -> Iterator[DeflatedSharpeRow]:
    """One minus the p-value of a test that a baseline's true Sharpe ratio is no more than the best that so many
    worthless trials would show on these dates. The trials' variance is that of the panel's strategies, or a Sharpe
    ratio's sampling variance if that is larger; the `sampling_` figures use the sampling variance alone, and so do
    the last three, which suppose a number of trials. An exploration has only those, since a count in mid-search would
    flatter whichever setting came first. Yardsticks, k-fold strategies, tapes and those whose code opened data are left
    out."""
    protocol = analysis.protocol
    left_out = yardsticks(protocol)
    candidates = [name for name in _causal_strategies(analysis) if name not in left_out]
    root_of_year = math.sqrt(protocol.data.sessions_per_year)
    sharpes = [analysis.estimate(name, BASELINE, "sharpe") / root_of_year for name in candidates]
    sharpes += [sharpe / root_of_year for name in candidates for sharpe in analysis.grid_sharpes.get(name, ())]
    trial_variance = selection.variance_of_trials(sharpes)
    trials = counted_trials(analysis.run)
    for strategy in candidates:
        for seed in seeds_of(protocol, strategy):
            accounts = analysis.series.accounts[strategy, seed, BASELINE]
            excess = accounts.net_return - analysis.series.cash_returns
            if accounts.ruin_row is not None:
                excess[accounts.ruin_row :] = math.nan
            moments = selection.Moments.of(excess)
            row = DeflatedSharpeRow(
                strategy=strategy,
                seed=seed,
                cash_excess_sharpe=analysis.metrics[strategy, seed, BASELINE]["cash_excess_sharpe"],
                skewness=moments.skewness,
                kurtosis=moments.kurtosis,
                deflated_for_10_trials=moments.deflated_sharpe(10).probability,
                deflated_for_100_trials=moments.deflated_sharpe(100).probability,
                deflated_for_1000_trials=moments.deflated_sharpe(1000).probability,
            )
            if trials is not None:
                deflated = moments.deflated_sharpe(trials, trial_variance)
                by_sampling = moments.deflated_sharpe(trials)
                row = replace(
                    row,
                    trials=trials,
                    expected_best_sharpe=deflated.expected_best * root_of_year,
                    deflated_sharpe_probability=deflated.probability,
                    sampling_expected_best_sharpe=by_sampling.expected_best * root_of_year,
                    sampling_deflated_sharpe_probability=by_sampling.probability,
                )
            yield row


@dataclass(frozen=True, kw_only=True)
class PredictiveAbilityRow:
    """The three p-values of Hansen's test of superior predictive ability."""

    benchmark: str
    distinct_strategies: int
    replications: int
    lower_p: float
    consistent_p: float
    upper_p: float


@table(PredictiveAbilityRow, keys=("benchmark",), stage="accounts", version=2, resampled=True)
def predictive_ability(analysis: Analysis) -> Iterator[PredictiveAbilityRow]:
    """Hansen's test that none of the panel's baselines has a higher mean return than the benchmark. K-fold strategies,
    tapes and those whose code opened data are left out. A ruined strategy counts as tried, and never as beating the
    benchmark."""
    protocol = analysis.protocol
    test = protocol.predictive_ability
    strategies = _causal_strategies(analysis)
    if not test or not strategies or analysis.is_ruined(test.benchmark, BASELINE):
        return
    series = analysis.series
    benchmark = series.cash_returns
    if test.benchmark != "cash":
        benchmark = series.accounts[benchmark_key(test.benchmark)].net_return
    mean_returns = []
    for strategy in strategies:
        returns = analysis.mean_net_returns(strategy, BASELINE)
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


TABLES = (deflated_sharpe, predictive_ability)
