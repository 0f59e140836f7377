"""The table of factor regressions: how much of each strategy's return is exposure to known factors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from prereg.analysis.factor_models import excess_returns_of, regress_on
from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import table
from prereg.protocol.spec.factors import ALPHA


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
