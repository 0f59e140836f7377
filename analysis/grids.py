"""The figures of each specification of a grid. They are those that it would have as a strategy of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from prereg.analysis.grid_series import GridSeries
from prereg.engines.accounts import is_ruin
from prereg.marketdata.bars import Floats
from prereg.protocol.spec.inference import Hypothesis, Metric
from prereg.protocol.spec.strategies import Specification
from prereg.stats.bootstrap import Interval
from prereg.stats.metrics import sharpe
from prereg.stats.overfitting import BlockSums
from prereg.stats.spreading import Spread, in_turn
from prereg.stats.stepdown import Family

GRID_METRICS: tuple[Metric, ...] = ("return", "sharpe")
_CELLS_AT_ONCE = 2**16


@dataclass
class Resampled:
    """What the bootstrap gives for some of a grid's specifications."""

    intervals: dict[tuple[int, Metric], Interval] = field(default_factory=dict)
    """The 95% intervals of those that are usable, by number."""
    families: dict[Hypothesis, Family] = field(default_factory=dict)
    """For each hypothesis about a count of the specifications, its claim about each."""

    def add(self, other: "Resampled") -> None:
        """Take over the results of other specifications."""
        self.intervals |= other.intervals
        for hypothesis, family in other.families.items():
            self.families.setdefault(hypothesis, Family()).add(family)


class GridAnalysis:
    """One strategy's grid on one panel. Arrays have a value for each specification, in the order of their numbers."""

    def __init__(self, series: GridSeries, cash_returns: Floats, sessions_per_year: int) -> None:
        self.specifications = series.specifications.all
        self.series = series
        self._cash_returns = cash_returns
        self._sessions_per_year = sessions_per_year
        self._overfitting: float | None = None
        self.resampled: Resampled | None = None
        """Kept by `grid_resampling.resampled`."""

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

    def probability_of_overfitting(self, spread: Spread = in_turn) -> float:
        """Return the PBO of choosing among the usable specifications, each with its seeds' mean return."""
        if not self.usable:
            return math.nan
        if self._overfitting is None:
            self._overfitting = BlockSums.of(self._excess_returns()).probability_of_overfitting(spread)
        return self._overfitting

    def _excess_returns(self) -> Iterator[Floats]:
        """Yield those returns less cash, in arrays of shape (sessions, a few specifications)."""
        usable = list(self.usable.values())
        step = max(_CELLS_AT_ONCE // len(self._cash_returns), 1)
        for start in range(0, len(usable), step):
            by_seed = map(self.net_returns, usable[start : start + step])
            yield (np.array([sum(net) / len(net) for net in by_seed]) - self._cash_returns).T
