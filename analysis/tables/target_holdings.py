"""Tables of what the strategies meant to hold over time.

They follow from the tapes, which every export has, so they give away no price. A session's targets are those of the
latest decision before it. They do not drift with prices, and an account that was ruined has none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.periods import Periods
from prereg.analysis.series import seeds_of
from prereg.analysis.tables.columns import DateText
from prereg.analysis.tables.spec import table
from prereg.analysis.tear_sheets import featured
from prereg.engines.positions import Positions
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.portfolios import TradesPortfolio
from prereg.protocol.spec.strategies import Scorer

OTHER_LONGS = "other_longs"
OTHER_SHORTS = "other_shorts"
_NAMED_SYMBOLS = 10
_MOST_PERIODS = 40
_PERIOD_MONTHS = (1, 3, 12, 60, 120)


class _Targets(NamedTuple):
    """One seed's tape, and when each of its decisions was in force."""

    positions: Positions
    in_force: Rows
    """For each session, the number of its decision counting from 1, or 0 if it has none."""

    def by_session(self, values: Floats, groups: Rows | int = 0, group_count: int = 1) -> Floats:
        """Add up a value of each position within its group, for each session. The shape is (groups, sessions)."""
        slots = len(self.positions.dates) + 1
        sums = np.bincount(groups * slots + self.positions.rows() + 1, values, minlength=group_count * slots)
        return sums.astype(np.float64).reshape(group_count, slots)[:, self.in_force]

    def size_by_symbol(self) -> Floats:
        """Return the sum over sessions of each symbol's absolute weight."""
        positions = self.positions
        sessions = np.bincount(self.in_force, minlength=len(positions.dates) + 1)[1:]
        sizes = np.abs(positions.weights) * sessions[positions.rows()]
        return np.bincount(positions.columns, sizes, minlength=len(positions.symbols)).astype(np.float64)


def _strategies_with_targets(analysis: Analysis) -> Iterator[tuple[str, list[_Targets]]]:
    """Yield each one's targets by seed. A tape of barrier trades says when trades open, and not what is held."""
    protocol = analysis.protocol
    for strategy in featured(analysis.run):
        rule = protocol.strategies[strategy]
        if not (isinstance(rule, Scorer) and isinstance(rule.portfolio, TradesPortfolio)):
            yield strategy, [_targets(analysis, strategy, seed) for seed in seeds_of(protocol, strategy)]


def _targets(analysis: Analysis, strategy: str, seed: str) -> _Targets:
    ruin_row = analysis.series.accounts[strategy, seed, BASELINE].ruin_row
    positions = analysis.tapes[strategy, seed, BASELINE].positions()
    in_force = np.searchsorted(positions.dates, analysis.series.dates)
    if ruin_row is not None:
        in_force[ruin_row + 1 :] = 0
    return _Targets(positions, in_force)


@dataclass(frozen=True, kw_only=True)
class ExposureRow:
    """One strategy's targets in one month. The date is the month's last session."""

    strategy: str
    date: DateText
    net: float
    """Long weights less short ones."""
    positions: float


@table(ExposureRow, keys=("strategy", "date"), stage="accounts", version=1)
def target_exposure(analysis: Analysis) -> Iterator[ExposureRow]:
    """The sum of the target weights in force, and how many are not zero, averaged over each month's sessions and over
    seeds, for each strategy on a tear sheet."""
    for strategy, by_seed in _strategies_with_targets(analysis):
        months = Periods.of(analysis.series.dates, months=1)
        nets = np.mean([each.by_session(each.positions.weights)[0] for each in by_seed], axis=0)
        counts = np.mean([np.append(0, each.positions.counts)[each.in_force] for each in by_seed], axis=0)
        for date, net, count in zip(months.last_dates, months.means(nets), months.means(counts), strict=True):
            yield ExposureRow(strategy=strategy, date=date, net=round(net, 9), positions=count)


@dataclass(frozen=True, kw_only=True)
class HoldingRow:
    """One symbol's mean target weight in one period, or that of all the symbols that are not named."""

    strategy: str
    first_session: DateText
    holding: str
    """`symbol`, `other_longs` or `other_shorts`."""
    symbol: str
    weight: float


@table(HoldingRow, keys=("strategy", "first_session", "holding", "symbol"), stage="accounts", version=1)
def target_holdings(analysis: Analysis) -> Iterator[HoldingRow]:
    """The mean target weight of the ten symbols that each strategy on a tear sheet held most, and of its other long
    and short positions. Periods are months, or quarters, years or longer if that keeps them to 40."""
    for strategy, by_seed in _strategies_with_targets(analysis):
        periods = _few_periods(analysis.series.dates)
        sizes = np.sum([each.size_by_symbol() for each in by_seed], axis=0).round(6)
        named = np.argsort(-sizes, kind="stable")[: min(_NAMED_SYMBOLS, np.count_nonzero(sizes))]
        weights = periods.means(np.mean([_weights_by_holding(each, named) for each in by_seed], axis=0))
        holdings = [("symbol", by_seed[0].positions.symbols[column]) for column in named]
        holdings += [(OTHER_LONGS, ""), (OTHER_SHORTS, "")]
        for (holding, symbol), by_period in zip(holdings, weights, strict=True):
            if not by_period.any():
                continue
            for date, weight in zip(periods.first_dates, by_period.tolist(), strict=True):
                yield HoldingRow(strategy=strategy, first_session=date, holding=holding, symbol=symbol, weight=weight)


def _few_periods(dates: Dates) -> Periods:
    for months in _PERIOD_MONTHS:
        periods = Periods.of(dates, months)
        if len(periods.starts) <= _MOST_PERIODS:
            break
    return periods


def _weights_by_holding(targets: _Targets, named: Rows) -> Floats:
    """Return the weight of each named symbol, then of the other longs and the other shorts, by session."""
    positions = targets.positions
    others = len(named)
    group_of_symbol = np.full(len(positions.symbols), others)
    group_of_symbol[named] = np.arange(others)
    groups = group_of_symbol[positions.columns]
    groups[(groups == others) & (positions.weights < 0)] = others + 1
    return targets.by_session(positions.weights, groups, others + 2)


TABLES = (target_exposure, target_holdings)
