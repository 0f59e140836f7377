"""The table of factor regressions: how much of each strategy's return is exposure to known factors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series, seeds_of
from prereg.analysis.tables.spec import table
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.factors import ALPHA, FactorModel
from prereg.stats.regressions import Regression, regress


def regress_on(model: FactorModel, excess_returns: Floats, series: Series) -> Regression:
    """Regress each session's excess return on a model's factors."""
    factors = np.column_stack([series.factors[factor] for factor in model.factors])
    return regress(excess_returns, factors, model.newey_west_lags)


def excess_returns_of(analysis: Analysis, strategy: str, variant: str) -> Floats:
    """Return a strategy's return less cash in each session, averaged over its seeds. It is NaN if one was ruined.

    An account earns interest on the proceeds of its shorts. So for a long-short strategy this is the spread itself.
    """
    series = analysis.series
    if analysis.is_ruined(strategy, variant):
        return np.full(len(series.dates), np.nan)
    by_seed = [series.accounts[strategy, seed, variant].net_return for seed in seeds_of(analysis.protocol, strategy)]
    excess_returns: Floats = np.mean(by_seed, axis=0) - series.cash_returns
    return excess_returns


@dataclass(frozen=True, kw_only=True)
class FactorRegressionRow:
    """One term of one regression: `alpha`, or a factor's loading."""

    strategy: str
    variant: str
    model: str
    term: str
    estimate: float
    standard_error: float
    newey_west_t: float


@table(FactorRegressionRow, keys=("strategy", "variant", "model", "term"), stage="accounts", version=1)
def factor_regressions(analysis: Analysis) -> Iterator[FactorRegressionRow]:
    """Each strategy's return after costs and less cash, averaged over its seeds, regressed on each factor model. The
    term alpha is annualised. Standard errors are Newey-West's, with no small-sample correction."""
    protocol = analysis.protocol
    if not protocol.factor_models:
        return
    for strategy, variant in product(analysis.run.strategies, protocol.variants):
        excess_returns = excess_returns_of(analysis, strategy, variant.name)
        for name, model in protocol.factor_models.items():
            regression = regress_on(model, excess_returns, analysis.series)
            for position, term in enumerate((ALPHA, *model.factors)):
                scale = protocol.data.sessions_per_year if term == ALPHA else 1
                yield FactorRegressionRow(
                    strategy=strategy,
                    variant=variant.name,
                    model=name,
                    term=term,
                    estimate=scale * regression.estimates[position],
                    standard_error=scale * regression.standard_errors[position],
                    newey_west_t=regression.t_statistics[position],
                )


TABLES = (factor_regressions,)
