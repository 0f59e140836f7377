"""The table of a sort's returns: each group's, and those of the spread, which is the top group less the bottom one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from prereg.analysis.factor_models import regress_on
from prereg.analysis.panel import Analysis
from prereg.analysis.series import seeds_of
from prereg.analysis.tables.spec import table
from prereg.engines.accounts import is_ruin
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.portfolios import SortPortfolio
from prereg.stats.metrics import mean_over_spread
from prereg.stats.regressions import mean_of
from prereg.strategies.sorting import GroupSeries

SPREAD = "spread"
"""Stands in place of a group's number."""


@dataclass(frozen=True, kw_only=True)
class Holdings:
    """What a group held, or the top and bottom groups together, averaged over the strategy's seeds."""

    names: float
    annualized_one_way_turnover: float
    decisions: int
    empty_decisions: float
    partial_decisions: float
    unweighted_names: float


@dataclass(frozen=True, kw_only=True)
class SortReturnRow:
    """One group or the spread, with its alpha under one factor model."""

    strategy: str
    group: Annotated[str, "mixed"]
    model: str | None
    mean_excess_return: float
    newey_west_t: float
    newey_west_lags: int
    sharpe: float
    alpha: float | None
    alpha_t: float | None
    holdings: Holdings


class _Column(NamedTuple):
    """A group or the spread."""

    name: str
    excess_returns: Floats
    holdings: Holdings


@table(SortReturnRow, keys=("strategy", "group", "model"), stage="decisions", version=1)
def sort_returns(analysis: Analysis) -> Iterator[SortReturnRow]:
    """Each sort's groups, lowest scores first, and the spread of the top over the bottom: annual returns before costs,
    with a row for each factor model. Names are means over decisions. An empty decision holds cash, a partial one lacks
    a cohort or a control group, and an unweighted name is left out because its weight is missing or zero."""
    for strategy in analysis.run.strategies:
        sort = analysis.protocol.sort_of(strategy)
        if sort:
            for column in _columns(analysis, strategy, sort):
                yield from _rows(analysis, strategy, column)


def _rows(analysis: Analysis, strategy: str, column: _Column) -> Iterator[SortReturnRow]:
    """Yield a row for each factor model. With none there is one row, whose lags are the bootstrap's block length."""
    protocol = analysis.protocol
    sessions_per_year = protocol.data.sessions_per_year
    for name in protocol.factor_models or [None]:
        lags = protocol.uncertainty.block_sessions
        alpha = None
        alpha_t = None
        if name:
            model = protocol.factor_models[name]
            lags = model.newey_west_lags
            regression = regress_on(model, column.excess_returns, analysis.series)
            alpha = sessions_per_year * regression.estimates[0]
            alpha_t = regression.t_statistics[0]
        yield SortReturnRow(
            strategy=strategy,
            group=column.name,
            model=name,
            mean_excess_return=sessions_per_year * column.excess_returns.mean(),
            newey_west_t=mean_of(column.excess_returns, lags).t_statistics[0],
            newey_west_lags=lags,
            sharpe=math.sqrt(sessions_per_year) * mean_over_spread(column.excess_returns),
            alpha=alpha,
            alpha_t=alpha_t,
            holdings=column.holdings,
        )


def _columns(analysis: Analysis, strategy: str, sort: SortPortfolio) -> Iterator[_Column]:
    """Yield each group and then the spread. A group that lost everything has no returns to average."""
    series = analysis.series
    sessions_per_year = analysis.protocol.data.sessions_per_year
    by_seed = [series.groups[strategy, seed] for seed in seeds_of(analysis.protocol, strategy)]
    returns_by_seed = np.array([groups.accounts.returns for groups in by_seed])
    returns = returns_by_seed.mean(axis=0)
    returns[:, is_ruin(returns_by_seed).any(axis=(0, 1))] = np.nan
    for group in range(sort.n_groups):
        holdings = _holdings(by_seed, [group], sort, sessions_per_year)
        yield _Column(str(group + 1), returns[:, group] - series.cash_returns, holdings)
    # The spread costs nothing to hold, so no cash return is taken from it.
    yield _Column(SPREAD, returns[:, -1] - returns[:, 0], _holdings(by_seed, [0, -1], sort, sessions_per_year))


def _holdings(
    by_seed: Sequence[GroupSeries], groups: list[int], sort: SortPortfolio, sessions_per_year: int
) -> Holdings:
    """Sum up what some groups held together."""

    def mean_total(arrays: list[Floats]) -> float:
        return float(np.mean([array[:, groups].sum(axis=1) for array in arrays]))

    fewest_parts = np.array([each.counts.parts[:, groups].min(axis=1) for each in by_seed])
    is_partial = (fewest_parts > 0) & (fewest_parts < sort.n_parts)
    return Holdings(
        names=mean_total([each.counts.names for each in by_seed]),
        annualized_one_way_turnover=sessions_per_year * mean_total([each.accounts.turnover for each in by_seed]),
        decisions=len(by_seed[0].decision_dates),
        empty_decisions=np.count_nonzero(fewest_parts == 0) / len(by_seed),
        partial_decisions=np.count_nonzero(is_partial) / len(by_seed),
        unweighted_names=mean_total([each.counts.unweighted for each in by_seed]),
    )


TABLES = (sort_returns,)
