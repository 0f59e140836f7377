"""Tables that set the results beside what chance alone could give.

A control runs the whole procedure many times on data that hold no signal. Each repetition is a draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import rerun_statistics
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.inputs import rerun_values
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.execution import BASELINE
from prereg.stats.bootstrap import percentile_interval
from prereg.stats.significance import against_draws

_HISTOGRAM_BINS = 20
_NARROWEST_HISTOGRAM = 1e-9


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


@table(NullTestRow, keys=("control", "strategy", "statistic"), stage="decisions", version=2)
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


@table(NullBinRow, keys=("control", "strategy", "statistic", "bin"), stage="decisions", version=2)
def null_distributions(analysis: Analysis) -> Iterator[NullBinRow]:
    """The histogram of each statistic's reruns."""
    for statistic in _null_statistics(analysis):
        draws = statistic.defined_draws.round(12)
        draws = draws[np.isfinite(draws)]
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


TABLES = (null_tests, null_distributions)
