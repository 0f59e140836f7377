"""The tables of grids: each specification's figures, their spread, and how much each choice moves them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from pydantic import JsonValue

from prereg.analysis import grid_resampling
from prereg.analysis.grids import GRID_METRICS, GridAnalysis
from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import DrawnNumber, FurtherCells
from prereg.analysis.tables.spec import table
from prereg.marketdata.bars import Floats
from prereg.protocol.grids import Grid
from prereg.protocol.jsontext import shown
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.strategies import Specification
from prereg.stats.bootstrap import Interval
from prereg.stats.metrics import SMALLEST_SPREAD

_NO_BOUNDS = Interval(math.nan, math.nan)
_DECIMALS_COMPARED = 9
"""Means that agree this far are tied, so that every processor names the same best value."""


def choice_text(value: JsonValue) -> str:
    """Return one of a grid's values as a table shows it: text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else shown(value)


def _listed_texts(values: Grid) -> list[dict[str, str]]:
    """Return, for each specification that a grid lists, its value of each path as a table shows it."""
    by_path = [[choice_text(value) for value in each] for each in values.values()]
    return [dict(zip(values, texts, strict=True)) for texts in product(*by_path)]


def _grid_paths(protocol: Protocol) -> list[str]:
    """Return each path that any of the protocol's grids varies."""
    return list(dict.fromkeys(path for strategy in protocol.strategies.values() for path in strategy.grid or ()))


def _grids(analysis: Analysis) -> Iterator[tuple[str, GridAnalysis]]:
    """Yield each strategy that has a grid. A panel with none needs no daily series to say so."""
    for name in analysis.run.strategies:
        if analysis.protocol.strategies[name].grid:
            yield name, analysis.grids[name]


@dataclass(frozen=True, kw_only=True)
class SpecificationRow:
    """One specification under the baseline. Its figures are averaged over its seeds."""

    strategy: str
    specification: int
    further_cells: FurtherCells
    role: str
    """`primary` for the strategy as written, and otherwise `other`."""
    status: str
    """`run`, `ruined` or `failed`."""
    annualized_arithmetic_return: float
    return_ci_95_lower: DrawnNumber
    return_ci_95_upper: DrawnNumber
    cash_excess_sharpe: float
    sharpe_ci_95_lower: DrawnNumber
    sharpe_ci_95_upper: DrawnNumber
    annualized_one_way_turnover: float
    failure: str


@table(
    SpecificationRow,
    keys=("strategy", "specification"),
    stage="decisions",
    version=1,
    resampled=True,
    further_columns=_grid_paths,
)
def specifications(analysis: Analysis) -> Iterator[SpecificationRow]:
    """Each specification of each grid, under the baseline. After its number comes a column for each path that a grid
    varies. The 95% intervals are of the kind that `uncertainty.intervals` names, and are not adjusted for the size of
    the grid."""
    for name, grid in _grids(analysis):
        bounds = grid_resampling.resampled(analysis, name).intervals
        for each in grid.specifications:
            of_return = bounds.get((each.number, "return"), _NO_BOUNDS)
            of_sharpe = bounds.get((each.number, "sharpe"), _NO_BOUNDS)
            yield SpecificationRow(
                strategy=name,
                specification=each.number,
                further_cells={path: choice_text(value) for path, value in each.choices.items()},
                role="primary" if each is grid.series.specifications.primary else "other",
                status=_status(grid, each),
                annualized_arithmetic_return=grid.estimates["return"][each.number - 1],
                return_ci_95_lower=of_return.lower,
                return_ci_95_upper=of_return.upper,
                cash_excess_sharpe=grid.estimates["sharpe"][each.number - 1],
                sharpe_ci_95_lower=of_sharpe.lower,
                sharpe_ci_95_upper=of_sharpe.upper,
                annualized_one_way_turnover=grid.turnover(each),
                failure=grid.series.failures.get(each.number, ""),
            )


def _status(grid: GridAnalysis, specification: Specification) -> str:
    if specification.number in grid.series.failures:
        return "failed"
    return "run" if specification.number in grid.usable else "ruined"


@dataclass(frozen=True, kw_only=True)
class SpecificationEstimateRow:
    """What one hypothesis about a grid measures in one specification."""

    hypothesis: str
    specification: int
    strategy: str
    metric: str
    estimate: float
    standard_error: float


@table(SpecificationEstimateRow, keys=("hypothesis", "specification"), stage="decisions", version=1, resampled=True)
def specification_estimates(analysis: Analysis) -> Iterator[SpecificationEstimateRow]:
    """For each hypothesis with `over_grid`, what it tests in each specification: the metric, less that of what it is
    compared with, and the standard error of that. Both are blank if the specification could not be tested."""
    for strategy, grid in _grids(analysis):
        for name, hypothesis in grid_resampling.hypotheses_over_grid(analysis, strategy).items():
            by_number = grid_resampling.estimates(analysis, strategy, hypothesis)
            for each in grid.specifications:
                found = by_number.get(each.number)
                yield SpecificationEstimateRow(
                    hypothesis=name,
                    specification=each.number,
                    strategy=strategy,
                    metric=hypothesis.metric,
                    estimate=found.estimate if found else math.nan,
                    standard_error=found.standard_error if found else math.nan,
                )


@dataclass(frozen=True, kw_only=True)
class GridSummaryRow:
    """How one metric varies over one grid."""

    strategy: str
    metric: str
    specifications: int
    without_estimate: int
    """How many failed, were ruined, or have no value of the metric."""
    primary: float
    lowest: float
    first_quartile: float
    median: float
    third_quartile: float
    highest: float
    non_standard_error: float
    probability_of_overfitting: float | None = None
    cash: float
    """The metric of an account that holds only cash."""


@table(GridSummaryRow, keys=("strategy", "metric"), stage="decisions", version=1)
def grid_summary(analysis: Analysis) -> Iterator[GridSummaryRow]:
    """How the annualised return and the Sharpe ratio vary over each grid. The non-standard error is their interquartile
    range. The probability of backtest overfitting is the share of the ways to halve the sample in which the best Sharpe
    ratio on one half is below the median on the other. Both are descriptions, and neither is a test. Returns include
    interest, so `cash` gives what cash alone earned."""
    for name, grid in _grids(analysis):
        cash_return = analysis.protocol.data.sessions_per_year * analysis.series.cash_returns.mean()
        for metric in GRID_METRICS:
            estimates = grid.estimates[metric]
            defined = estimates[~np.isnan(estimates)]
            lowest, first, median, third, highest = np.quantile(
                defined if len(defined) else [math.nan], np.arange(5) / 4
            )
            row = GridSummaryRow(
                strategy=name,
                metric=metric,
                specifications=len(estimates),
                without_estimate=len(estimates) - len(defined),
                primary=estimates[grid.series.specifications.primary.number - 1],
                lowest=lowest,
                first_quartile=first,
                median=median,
                third_quartile=third,
                highest=highest,
                non_standard_error=third - first,
                cash=cash_return if metric == "return" else 0.0,
            )
            if metric == "sharpe":
                row = replace(row, probability_of_overfitting=grid.probability_of_overfitting())
            yield row


@dataclass(frozen=True, kw_only=True)
class GridEffectRow:
    """How much one path of a grid moves one metric."""

    strategy: str
    metric: str
    path: str
    lowest_at: str
    lowest_mean: float
    highest_at: str
    highest_mean: float
    difference: float
    variance_share: float


@table(GridEffectRow, keys=("strategy", "metric", "path"), stage="decisions", version=1)
def grid_effects(analysis: Analysis) -> Iterator[GridEffectRow]:
    """How much each choice moves the result. The specifications are grouped by their value of one path, and the groups
    with the lowest and the highest mean are named. The variance share is the part of the estimates' variance that lies
    between the groups. Specifications with no estimate are left out, as is a primary that the grid does not list."""
    for name, grid in _grids(analysis):
        values: Grid = analysis.protocol.strategies[name].grid or {}
        listed = _listed_texts(values)
        for metric in GRID_METRICS:
            for path in values:
                groups = defaultdict(list)
                for texts, estimate in zip(listed, grid.estimates[metric].tolist(), strict=False):
                    if not math.isnan(estimate):
                        groups[texts[path]].append(estimate)
                if groups:
                    yield _effect(name, metric, path, {value: np.array(group) for value, group in groups.items()})


def _effect(strategy: str, metric: str, path: str, groups: dict[str, Floats]) -> GridEffectRow:
    """Compare the estimates of the specifications that have each of a path's values."""
    means = {value: float(group.mean()) for value, group in groups.items()}
    rounded = {value: round(mean, _DECIMALS_COMPARED) for value, mean in means.items()}
    lowest = min(rounded, key=rounded.__getitem__)
    highest = max(rounded, key=rounded.__getitem__)
    estimates = np.concatenate(list(groups.values()))
    fitted = np.repeat(list(means.values()), [len(group) for group in groups.values()])
    varies = estimates.std() > SMALLEST_SPREAD
    return GridEffectRow(
        strategy=strategy,
        metric=metric,
        path=path,
        lowest_at=lowest,
        lowest_mean=means[lowest],
        highest_at=highest,
        highest_mean=means[highest],
        difference=means[highest] - means[lowest],
        variance_share=float(fitted.var() / estimates.var()) if varies else math.nan,
    )


TABLES = (specifications, specification_estimates, grid_summary, grid_effects)
