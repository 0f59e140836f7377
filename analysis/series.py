"""`Series`, the arrays that a panel's result tables are computed from. `series_files.py` stores them.

Accounts have a row for each session, and prediction scores one for each date that had predictions. Selections and
controls have a row for each random draw. A control repeats the whole procedure on data that hold no signal, and its
draws are stored under the name `reruns`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from prereg.analysis.grid_series import GridSeries
from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import (
    ACCOUNT_METRICS,
    BUY_AND_HOLD,
    METRICS_OF_LABEL,
    Control,
    Metric,
    split_series,
)
from prereg.protocol.spec.strategies import DETERMINISTIC, label_of, seed_names
from prereg.stats.metrics import sharpe
from prereg.stats.predictions import Scores
from prereg.strategies.fama_macbeth import Slopes
from prereg.strategies.sorting import GroupSeries

AccountKey = tuple[str, str, str]
"""A strategy, one of its seeds, and a variant of the trading conventions."""
SeedKey = tuple[str, str]
"""A strategy and one of its seeds."""
StatisticKey = tuple[str, str, Metric]
"""A strategy, a variant and a metric."""

PASSIVE: AccountKey = (BUY_AND_HOLD, DETERMINISTIC, BASELINE)
"""The key of the buy-and-hold portfolio's accounts."""


@dataclass(frozen=True)
class Series:
    """One panel's series."""

    dates: Dates
    """The evaluated sessions."""
    cash_returns: Floats
    """What cash earned in each session."""
    accounts: dict[AccountKey, Accounts] = field(default_factory=dict)
    scores: dict[SeedKey, Scores] = field(default_factory=dict)
    selections: dict[SeedKey, dict[str, Floats]] = field(default_factory=dict)
    """By selection test, the Sharpe ratio of the trades that each draw picked with no skill."""
    reruns: dict[Control, dict[str, Floats]] = field(default_factory=dict)
    """Each statistic's value in each of a control's draws, under the name that `column_of` gives it."""
    groups: dict[SeedKey, GroupSeries] = field(default_factory=dict)
    """What the groups of each sort held and earned."""
    factors: dict[str, Floats] = field(default_factory=dict)
    """Each factor's return in each session, in the order of `Protocol.factors`."""
    slopes: dict[str, Slopes] = field(default_factory=dict)
    """The cross-sections of each Fama-MacBeth regression."""
    grids: dict[str, GridSeries] = field(default_factory=dict)
    """By strategy, the returns of every specification of its grid."""
    committed: dict[SeedKey, Accounts] = field(default_factory=dict)
    """In a study with a calendar, each frozen rule's baseline with the weights that were committed."""

    @staticmethod
    def none() -> "Series":
        """Return series with no sessions, as an excluded panel has."""
        return Series(np.empty(0, dtype="datetime64[D]"), np.empty(0))

    def statistic(self, protocol: Protocol, statistic: StatisticKey) -> float:
        """Return a statistic's mean over its strategy's seeds. Returns and Sharpe ratios are annualized.

        They are NaN if the account of any seed was ruined.
        """
        strategy, variant, metric = statistic
        sessions_per_year = protocol.data.sessions_per_year
        values = []
        for seed in seeds_of(protocol, strategy):
            if metric in ACCOUNT_METRICS and self.accounts[strategy, seed, variant].ruin_row is not None:
                values.append(np.nan)
            elif metric == "sharpe":
                returns = self.accounts[strategy, seed, variant].net_return
                values.append(sharpe(returns, self.cash_returns, sessions_per_year))
            elif metric == "return":
                values.append(sessions_per_year * self.accounts[strategy, seed, variant].net_return.mean())
            else:
                values.append(self.scores[strategy, seed].metric(metric))
        return float(np.mean(values))


def benchmark_key(name: str) -> AccountKey:
    """Return the key of a benchmark's accounts."""
    return (name, DETERMINISTIC, BASELINE)


def benchmark_keys(protocol: Protocol, panel: str) -> list[AccountKey]:
    """Return the keys of buy-and-hold, and then of a panel's registered benchmarks."""
    return [benchmark_key(name) for name in benchmarks_of(protocol, panel)]


def seeds_of(protocol: Protocol, strategy: str) -> tuple[str, ...]:
    """Return the names of the seeds of a strategy, or of a benchmark."""
    if strategy not in protocol.strategies:
        return (DETERMINISTIC,)
    return seed_names(protocol.strategies[strategy])


def column_of(statistic: StatisticKey) -> str:
    """Return a statistic's name in a control's file of draws, such as `trend:baseline:sharpe`."""
    return ":".join(statistic)


def rerun_statistics(protocol: Protocol, panel: str, control: Control, strategies: Sequence[str]) -> list[StatisticKey]:
    """Return what each of a control's draws records, of those `strategies` that the control covers.

    That is return and Sharpe ratio under the baseline, under each comparator, and under any variant that a hypothesis
    tests with this control; and every prediction metric of a strategy whose predictions are scored. A benchmark
    that such a hypothesis is tested against has its return and Sharpe ratio recorded too.
    """
    tested: set[tuple[str, str]] = set()
    for hypothesis in protocol.hypotheses_on(panel).values():
        if hypothesis.test == control:
            tested.update(map(split_series, hypothesis.named_series))

    statistics: list[StatisticKey] = []
    for strategy in strategies:
        if strategy not in protocol.controls[control].strategies:
            continue
        for variant in protocol.variants:
            if variant.name == BASELINE or variant.comparator or (strategy, variant.name) in tested:
                statistics += [(strategy, variant.name, metric) for metric in ACCOUNT_METRICS]
        label = label_of(protocol.strategies[strategy])
        if protocol.scoring and label:
            statistics += [(strategy, BASELINE, metric) for metric in METRICS_OF_LABEL[label.kind]]
    for name in protocol.benchmarks_on(panel):
        if statistics and (name, BASELINE) in tested:
            statistics += [(name, BASELINE, metric) for metric in ACCOUNT_METRICS]
    return statistics
