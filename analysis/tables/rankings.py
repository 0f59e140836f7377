"""Tables of how well strategies ranked the assets.

A label is the later return that a strategy's score tries to predict. A date's information coefficient (IC) is the rank
correlation of the assets' scores and labels. `names` counts the assets that had both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import DateText, Seed
from prereg.analysis.tables.scores import p_value_of, scores_by_seed, scores_by_strategy, scoring_rules
from prereg.analysis.tables.spec import table
from prereg.protocol.design import label_overlap
from prereg.stats.predictions import clustered_test, quotient
from prereg.stats.significance import t_test


@dataclass(frozen=True, kw_only=True)
class InformationCoefficientRow:
    """One seed's mean information coefficient (IC), and three t-statistics of it against zero."""

    strategy: str
    seed: Seed
    dates: int
    observations: int
    mean_ic: float
    naive_t: float
    newey_west_t: float
    newey_west_lags: int
    overlap_corrected_t: float
    two_sided_p: float


@table(InformationCoefficientRow, keys=("strategy", "seed"), stage="decisions", version=1)
def information_coefficients(analysis: Analysis) -> Iterator[InformationCoefficientRow]:
    """The mean rank correlation of scores and labels. The naive t ignores that labels overlap, and Newey-West's
    counts the overlap in part. The corrected t counts it in full, as hypotheses do, and gives the p-value."""
    for (strategy, seed), scores in scores_by_seed(analysis, "ic").items():
        ic = scores.columns["ic"]
        lags = scoring_rules(analysis).newey_west_lags
        naive = t_test(float(ic.sum()), float((ic * ic).sum()), len(ic), 0.0)
        newey_west = clustered_test(([scores], "ic"), 0.0, lags, 0)
        corrected = clustered_test(([scores], "ic"), 0.0, lags, label_overlap(analysis.protocol, strategy))
        yield InformationCoefficientRow(
            strategy=strategy,
            seed=seed,
            dates=len(ic),
            observations=round(scores.total("names")),
            mean_ic=newey_west.estimate,
            naive_t=naive.statistic,
            newey_west_t=newey_west.statistic,
            newey_west_lags=lags,
            overlap_corrected_t=corrected.statistic,
            two_sided_p=p_value_of(corrected, "two_sided"),
        )


@dataclass(frozen=True, kw_only=True)
class MonthlyIcRow:
    """One strategy's mean information coefficient in one month."""

    strategy: str
    month: DateText
    dates: int
    mean_ic: float


@table(MonthlyIcRow, keys=("strategy", "month"), stage="decisions", version=1)
def ic_by_month(analysis: Analysis) -> Iterator[MonthlyIcRow]:
    """Each month's mean IC, averaged over seeds."""
    for strategy, by_seed in scores_by_strategy(analysis, "ic").items():
        daily_ic = np.mean([scores.columns["ic"] for scores in by_seed], axis=0)
        month_of_date = by_seed[0].dates.astype("datetime64[M]")
        months, month_index, counts = np.unique(month_of_date, return_inverse=True, return_counts=True)
        means = np.bincount(month_index, daily_ic) / counts
        for month, count, mean in zip(months.astype(str).tolist(), counts.tolist(), means.tolist(), strict=True):
            yield MonthlyIcRow(strategy=strategy, month=month, dates=count, mean_ic=mean)


@dataclass(frozen=True, kw_only=True)
class QuantileRow:
    """One quantile of a strategy's scores, averaged over its seeds."""

    strategy: str
    quantile: int
    observations: int
    mean_label: float


@table(QuantileRow, keys=("strategy", "quantile"), stage="decisions", version=1)
def quantile_returns(analysis: Analysis) -> Iterator[QuantileRow]:
    """The mean label in each quantile of the score, lowest first."""
    for strategy, by_seed in scores_by_strategy(analysis, "ic").items():
        quantiles = scoring_rules(analysis).quantiles or 0
        for quantile in range(1, quantiles + 1):
            count = sum(scores.total(f"quantile_{quantile}_names") for scores in by_seed)
            label_sum = sum(scores.total(f"quantile_{quantile}_label") for scores in by_seed)
            yield QuantileRow(
                strategy=strategy,
                quantile=quantile,
                observations=round(count / len(by_seed)),
                mean_label=quotient(label_sum, count),
            )


TABLES = (information_coefficients, ic_by_month, quantile_returns)
