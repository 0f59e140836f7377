"""The table of how much capital a strategy could run before market impact takes its edge."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.spec import table
from prereg.protocol.design import benchmarks_of
from prereg.protocol.spec.execution import BASELINE, ZERO_IMPACT
from prereg.protocol.spec.inference import CASH


@dataclass(frozen=True, kw_only=True)
class CapacityRow:
    """One strategy's edge over one alternative. Returns are annualised means, averaged over seeds."""

    strategy: str
    against: str
    capital: float
    edge_before_impact: float | None
    """The return under `zero_impact`, less the alternative's."""
    impact_drag: float | None
    """The return under `zero_impact`, less the baseline's."""
    break_even_capital: float | None


@table(CapacityRow, keys=("strategy", "against"), stage="accounts", version=1)
def capacity(analysis: Analysis) -> Iterator[CapacityRow]:
    """The capital at which market impact takes all of a strategy's mean return over cash, or over a benchmark. The
    drag at the stated capital is scaled by the square root of capital, so it is an extrapolation with no interval. It
    is 0 if there is no edge before impact, and blank if impact takes nothing or an account was ruined."""
    protocol = analysis.protocol
    impact = protocol.execution.impact
    if impact is None or not analysis.run.strategies:
        return
    series = analysis.series
    alternatives = {CASH: protocol.data.sessions_per_year * float(series.cash_returns.mean())}
    for name in benchmarks_of(protocol, analysis.run.name):
        alternatives[name] = series.statistic(protocol, (name, BASELINE, "return"))
    for strategy in analysis.run.strategies:
        before_impact = series.statistic(protocol, (strategy, ZERO_IMPACT, "return"))
        drag = before_impact - series.statistic(protocol, (strategy, BASELINE, "return"))
        for against, alternative in alternatives.items():
            edge = before_impact - alternative
            yield CapacityRow(
                strategy=strategy,
                against=against,
                capital=impact.capital,
                edge_before_impact=edge,
                impact_drag=drag,
                break_even_capital=_break_even(impact.capital, edge, drag),
            )


def _break_even(capital: float, edge: float, drag: float) -> float | None:
    """Solve `edge = drag * sqrt(break_even / capital)`."""
    if edge <= 0:
        return 0.0
    if np.isnan(edge) or not drag > 0:
        return None
    return capital * (edge / drag) ** 2


TABLES = (capacity,)
