"""The figures of each specification of a grid. They are those that it would have as a strategy of its own."""

import math
from functools import cached_property

import numpy as np

from prereg.analysis.grid_series import GridSeries
from prereg.engines.accounts import is_ruin
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.inference import Metric
from prereg.protocol.spec.strategies import Specification
from prereg.stats.metrics import sharpe
from prereg.stats.overfitting import probability_of_overfitting

GRID_METRICS: tuple[Metric, ...] = ("return", "sharpe")


class GridAnalysis:
    """One strategy's grid on one panel. Arrays have a value for each specification, in the order of their numbers."""

    def __init__(self, series: GridSeries, cash_returns: Floats, sessions_per_year: int) -> None:
        self.specifications = series.specifications.all
        self.series = series
        self._cash_returns = cash_returns
        self._sessions_per_year = sessions_per_year

    def net_returns(self, specification: Specification) -> Floats:
        """Return a specification's net returns, shape (seeds, sessions)."""
        return self.series.net_returns[self.series.rows(specification)]

    @cached_property
    def usable(self) -> dict[int, Specification]:
        """By number, the specifications that have figures: they did not fail, and no seed's account was ruined."""
        ruined = is_ruin(self.series.net_returns.min(axis=1))
        ran = (each for each in self.specifications if each.number not in self.series.failures)
        return {each.number: each for each in ran if not ruined[self.series.rows(each)].any()}

    @cached_property
    def estimates(self) -> dict[Metric, Floats]:
        """The annualised return and Sharpe ratio, averaged over seeds. NaN where there is none."""
        found = {metric: np.full(len(self.specifications), math.nan) for metric in GRID_METRICS}
        for number, specification in self.usable.items():
            by_seed = self.net_returns(specification)
            returns = [self._sessions_per_year * net.mean() for net in by_seed]
            sharpes = [sharpe(net, self._cash_returns, self._sessions_per_year) for net in by_seed]
            found["return"][number - 1] = sum(returns) / len(by_seed)
            found["sharpe"][number - 1] = sum(sharpes) / len(by_seed)
        return found

    def turnover(self, specification: Specification) -> float:
        """Return a specification's annualised one-way turnover, averaged over seeds, or NaN if it failed."""
        if specification.number in self.series.failures:
            return math.nan
        return self._sessions_per_year * float(self.series.mean_turnover[self.series.rows(specification)].mean())

    def probability_of_overfitting(self) -> float:
        """Return the PBO of choosing among the usable specifications, each with its seeds' mean return."""
        excess = np.empty((len(self.usable), len(self._cash_returns)))
        for row, specification in enumerate(self.usable.values()):
            excess[row] = self.net_returns(specification).mean(axis=0) - self._cash_returns
        return probability_of_overfitting(excess.T)
