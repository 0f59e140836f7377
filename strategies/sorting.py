"""Runs a `sort` portfolio on a panel: evaluates its expressions, and applies its rules for dates with too few names.

The arithmetic is in `portfolios/sorts.py`. The strategy trades the top group less the bottom one. Each group is also
accounted for by itself, for the table of a sort's returns.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, TypeVar

import numpy as np

from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask, present
from prereg.marketdata.panel import Panel
from prereg.marketdata.periods import month_numbers
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.portfolios import SortPortfolio, quantiles_of
from prereg.protocol.spec.strategies import ExpressionStrategy, Scorer
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.portfolios import sorts
from prereg.strategies.portfolios.sorts import Cohorts, GroupTargets

_MOST_COHORTS_KEPT = 32
_MOST_SIZES_KEPT = 2
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class GroupAccounts:
    """What each of a sort's groups earned before costs. Both arrays are shaped (evaluated sessions, groups)."""

    returns: Floats
    turnover: Floats
    """One-way, as a share of the group's value."""


@dataclass(frozen=True)
class GroupCounts:
    """What each of a sort's groups held. All are shaped (decisions, groups)."""

    names: Floats
    """How many had a weight."""
    parts: Floats
    """How many portfolios were averaged. It is the cohorts times the control's groups, unless some were empty."""
    unweighted: Floats
    """How many members were left out because their `weight` was missing or zero."""


@dataclass(frozen=True)
class GroupSeries:
    """The record of a sort's groups, lowest scores first."""

    accounts: GroupAccounts
    decision_dates: Dates
    counts: GroupCounts


class _Sizes(NamedTuple):
    """A sort's `weight`, by decision and symbol."""

    values: PackedFloats
    """Zero where it has none, and for an unlisted name."""
    is_lacking: PackedMask
    """Where a listed name has none above zero."""


class Sort:
    """One sequence of a sort's decisions.

    Where the top or the bottom group is empty, the strategy and every group hold cash. So the spread is never one side
    alone, and is always the difference of those two groups.

    Args:
        portfolio: The sort's keys.
        cohorts: One for each of the schedule's rows, history included.
        sizes: What the weights within a group are proportional to.
        latest: By decision, the number of the cohort that is formed at it.
        held_for: By cohort, for how many decisions it is held.

    Attributes:
        spread: The strategy's weights, by decision and symbol: the top group's less the bottom group's.
        is_traded: By decision, whether both of those groups hold something.
    """

    def __init__(self, portfolio: SortPortfolio, cohorts: Cohorts, sizes: _Sizes, latest: Rows, held_for: Rows) -> None:
        self._portfolio = portfolio
        self._cohorts = cohorts
        self._sizes = sizes
        self._latest = latest
        self._held_for = held_for
        self.spread = sizes.values.with_cells(np.empty(sizes.values.layout.n_cells))
        self.is_traded = np.zeros(len(latest), dtype=np.bool_)
        tops = self._targets(portfolio.n_groups - 1)
        for (block, spread), top, bottom in zip(self.spread.blocks(), tops, self._targets(0), strict=True):
            np.subtract(top.weights, bottom.weights, out=spread)
            self.is_traded[block.rows] = (top.parts > 0) & (bottom.parts > 0)
        _clear_rows(self.spread, ~self.is_traded)

    def series(self, dates: Dates, account_for: Callable[[PackedFloats], Accounts]) -> GroupSeries:
        """Return the record of every group. `account_for` gives the accounts of weights decided on `dates`."""
        shape = (len(dates), self._portfolio.n_groups)
        counts = GroupCounts(*(np.zeros(shape) for _ in fields(GroupCounts)))
        returns = []
        turnover = []
        for group in range(self._portfolio.n_groups):
            by_block, parts = zip(*self._targets(group), strict=True)
            weights = Packed.of_blocks(self.spread.layout, by_block)
            _clear_rows(weights, ~self.is_traded)
            accounts = account_for(weights)
            returns.append(accounts.net_return)
            turnover.append(accounts.one_way_turnover)
            counts.names[:, group] = sorts.count_by_row(weights)
            counts.parts[:, group] = np.concatenate(parts) * self.is_traded
            counts.unweighted[:, group] = sorts.count_members(
                self._cohorts, group, self._sizes.is_lacking, self._latest, self._held_for
            )
        return GroupSeries(GroupAccounts(np.column_stack(returns), np.column_stack(turnover)), dates, counts)

    def _targets(self, group: int) -> Iterator[GroupTargets]:
        return sorts.group_targets(self._cohorts, group, self._sizes.values, self._latest, self._held_for)


def _clear_rows(weights: PackedFloats, rows: Mask) -> None:
    for block, matrix in weights.blocks():
        matrix[rows[block.rows]] = 0


class Sorter:
    """Makes the sorts of one panel. Those on one expression that differ only in weights or timing share cohorts.

    Args:
        panel: The prices and the members.
        evaluator: Evaluates expressions on that panel.
        may_be_empty: Whether a sort may hold cash at every decision.
    """

    def __init__(self, panel: Panel, evaluator: Evaluator, *, may_be_empty: bool) -> None:
        self._panel = panel
        self._evaluator = evaluator
        self._may_be_empty = may_be_empty
        self._formed: dict[Hashable, Cohorts] = {}
        self._weighed: dict[Hashable, _Sizes] = {}

    def sort(self, name: str, strategy: Scorer, scores: PackedFloats, scheduled: Rows, decisions: Rows) -> Sort:
        """Sort the names by their scores.

        Args:
            name: The strategy's.
            strategy: Its portfolio must be a sort.
            scores: On the `scheduled` rows, with NaN for a name that is not eligible.
            scheduled: The schedule's rows, history included. A cohort is formed on each, or in `formation_months`.
            decisions: Those of them on which the strategy decides. They are consecutive among them.

        Raises:
            StrategyError: A `weight` is negative, or the strategy would never hold anything.
        """
        portfolio = strategy.portfolio
        assert isinstance(portfolio, SortPortfolio)
        if isinstance(strategy, ExpressionStrategy):
            cohorts = self._shared_cohorts(strategy.score, portfolio, scores, scheduled)
        else:
            cohorts = self._cohorts(portfolio, scores, scheduled)
        key = (portfolio.weight, decisions.tobytes())
        sizes = _shared(self._weighed, _MOST_SIZES_KEPT, key, lambda: self._sizes(name, portfolio, decisions))
        held_for = sorts.holding_periods(self._is_formed(portfolio, scheduled), portfolio.cohorts)
        sort = Sort(portfolio, cohorts, sizes, scheduled.searchsorted(decisions), held_for)
        if not sort.is_traded.any() and not self._may_be_empty:
            raise _never_traded(name, portfolio, cohorts)
        return sort

    def _is_formed(self, portfolio: SortPortfolio, rows: Rows) -> Mask:
        """Return, for each of the schedule's rows, whether its groups are ever held."""
        if portfolio.formation_months is None:
            return np.ones(len(rows), dtype=np.bool_)
        return np.isin(month_numbers(self._panel.dates[rows]), portfolio.formation_months)

    def _shared_cohorts(self, expression: str, portfolio: SortPortfolio, scores: PackedFloats, rows: Rows) -> Cohorts:
        key = (expression, portfolio.groups, portfolio.breakpoints_among, portfolio.control, rows.tobytes())
        return _shared(self._formed, _MOST_COHORTS_KEPT, key, lambda: self._cohorts(portfolio, scores, rows))

    def _cohorts(self, portfolio: SortPortfolio, scores: PackedFloats, rows: Rows) -> Cohorts:
        among = self._panel.eligible.rows(rows)
        if portfolio.breakpoints_among:
            condition = self._values(portfolio.breakpoints_among, rows).cells
            among = among.with_cells((condition != 0) & ~np.isnan(condition))
        control = None
        if portfolio.control:
            keys = portfolio.control
            control = sorts.Control(self._values(keys.score, rows), quantiles_of(keys.groups), keys.dependent)
        return sorts.form(scores, among, quantiles_of(portfolio.groups), control)

    def _values(self, text: str, rows: Rows) -> PackedFloats:
        return self._evaluator.carried(text, rows, self._panel.late_members, self._panel.eligible)

    def _sizes(self, name: str, portfolio: SortPortfolio, rows: Rows) -> _Sizes:
        """Return `weight` on some rows. A cohort keeps a name that has left the universe, so all listed names count."""
        panel = self._panel
        values = self._evaluator.carried(portfolio.weight, rows, panel.late, panel.eligible)
        is_negative = values.with_cells((values.cells < 0) & panel.eligible.rows(rows).cells)
        if is_negative.cells.any():
            decisions, symbols = is_negative.nonzero()
            where = f"Strategy {name} on {panel.dates[rows[decisions[0]]]}"
            fault = f"{where}: portfolio.weight is negative for {panel.symbols[symbols[0]]}."
            remedy = "Give a size, such as a market value. CRSP marks a quoted price with a minus sign: take its abs()."
            raise StrategyError(fault, remedy, record=fault)
        is_listed = present(panel.close).replaced(panel.late.cells, True).rows(rows)
        has_size = is_listed.cells & (values.cells > 0)
        sizes = values.with_cells(np.where(has_size, values.cells, 0.0))
        return _Sizes(sizes, is_lacking=values.with_cells(is_listed.cells & ~has_size))


def _shared(kept: dict[Hashable, _Value], most: int, key: Hashable, make: Callable[[], _Value]) -> _Value:
    """Return what is kept under a key. If nothing is, make it and keep it, in place of the oldest if need be."""
    if key not in kept:
        if len(kept) == most:
            del kept[next(iter(kept))]
        kept[key] = make()
    return kept[key]


def _never_traded(name: str, portfolio: SortPortfolio, cohorts: Cohorts) -> StrategyError:
    """Return the error for a sort whose top or bottom group is empty at every decision, with the first cause found."""
    groups = cohorts.groups.cells
    if (groups == sorts.UNSORTED).all():
        cause = f"no date has enough names to set the breakpoints of {portfolio.n_groups} groups"
        remedy = "Ask for fewer groups, or check that the score, breakpoints_among and any control have values."
    elif not (groups == 0).any():
        cause = "so many names tie at the lowest score that the bottom group is always empty"
        remedy = "A score on a breakpoint goes up. Choose quantiles above the tie, or give the tied names no score."
    else:
        cause = "at every decision, the top or the bottom group has no name with a portfolio.weight above zero"
        remedy = "Check that the weight and the score have values in the evaluation window."
    fault = f"Strategy {name} would never hold anything: {cause}."
    return StrategyError(fault, remedy, record=fault)
