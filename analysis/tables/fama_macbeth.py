"""The table of Fama-MacBeth regressions: the mean over dates of each cross-section's slopes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.causality import Causality, caution_cell
from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import table
from prereg.stats.predictions import quotient
from prereg.stats.regressions import Regression, mean_of

_TOO_FEW_DATES = Regression(np.full(1, math.nan), np.full(1, math.nan))


@dataclass(frozen=True, kw_only=True)
class SlopeRow:
    """One term of one regression: the intercept, or a regressor's slope. The later columns are the regression's."""

    regression: str
    term: str
    estimate: float
    standard_error: float
    newey_west_t: float
    newey_west_lags: int
    dates: int
    thin_dates: int
    collinear_dates: int
    mean_names: float
    mean_r_squared: float
    causality: str
    caution: str


@table(SlopeRow, keys=("regression", "term"), stage="decisions", version=1)
def fama_macbeth(analysis: Analysis) -> Iterator[SlopeRow]:
    """The mean slope of returns less cash, from one decision to the next, on each regressor. It is not annualised.
    Standard errors are Newey-West's, with no small-sample correction. Dates count those that have slopes: a thin date
    has too few names, and on a collinear one a regressor is constant or follows from the others."""
    run = analysis.run
    for name in run.regressions:
        regression = analysis.protocol.fama_macbeth[name]
        causality = Causality.of_regression(analysis.protocol, name, run.name, run.code.get(name))
        every_date = analysis.series.slopes[name]
        usable = every_date.usable
        dates = len(usable.dates)
        thin_dates = int(np.count_nonzero(every_date.names < regression.minimum_names))
        for term, slopes in zip(regression.terms, usable.estimates.T, strict=True):
            mean = mean_of(slopes, regression.newey_west_lags) if dates >= regression.fewest_dates else _TOO_FEW_DATES
            yield SlopeRow(
                regression=name,
                term=term,
                estimate=quotient(slopes.sum(), dates),
                standard_error=mean.standard_errors[0],
                newey_west_t=mean.t_statistics[0],
                newey_west_lags=regression.newey_west_lags,
                dates=dates,
                thin_dates=thin_dates,
                collinear_dates=len(every_date.dates) - dates - thin_dates,
                mean_names=quotient(usable.names.sum(), dates),
                mean_r_squared=quotient(usable.r_squared.sum(), dates),
                causality=causality.label,
                caution=caution_cell([causality]),
            )


TABLES = (fama_macbeth,)
