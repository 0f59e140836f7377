"""Runs a Fama-MacBeth regression on a panel: one cross-section for each decision of the protocol's schedule.

The regressors are expressions, which read no later row. The return is what a holder would have had before costs, from
the baseline's fill of that decision to its fill of the next. Who is in a cross-section is settled at the first of those
fills, so an asset that is later delisted stays in, with its delisting return.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from prereg.engines.market import Steps
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fama_macbeth import FamaMacBeth
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.stats.fama_macbeth import fit

if TYPE_CHECKING:  # An audit reads `Slopes`, and should not wait for every strategy's code to load.
    from prereg.strategies.backtest import Backtest


@dataclass(frozen=True)
class Slopes:
    """A regression's cross-sections. Each array has a row for each, whether or not it could be estimated."""

    dates: Dates
    """The last session of each one's return."""
    sessions: Floats
    """How many sessions that return spans."""
    names: Floats
    estimated: Floats
    """1, or 0 where the names were too few or the regressors collinear. The figures below are then 0 too."""
    r_squared: Floats
    estimates: Floats
    """Shaped (dates, terms), with the intercept first."""

    def only(self, chosen: Mask) -> "Slopes":
        """Return some of the cross-sections."""
        return Slopes(**{field.name: getattr(self, field.name)[chosen] for field in fields(self)})

    @property
    def usable(self) -> "Slopes":
        """The cross-sections that have slopes."""
        return self.only(self.estimated > 0)


class _Periods(NamedTuple):
    """The holding periods that lie wholly among the evaluated sessions."""

    steps: Steps
    decisions: Rows
    entries: Rows
    """The step at which each begins, as `exits` has the step at which each ends."""
    exits: Rows


def slopes_of(regression: FamaMacBeth, backtest: "Backtest") -> Slopes:
    """Estimate every cross-section of a regression."""
    periods = _periods(backtest)
    first_rows = (periods.entries + 1) // periods.steps.per_row
    last_rows = periods.exits // periods.steps.per_row
    count = len(periods.decisions)
    slopes = Slopes(
        dates=backtest.panel.dates[last_rows],
        sessions=(last_rows - first_rows + 1).astype(np.float64),
        names=np.zeros(count),
        estimated=np.zeros(count),
        r_squared=np.zeros(count),
        estimates=np.zeros((count, len(regression.terms))),
    )
    for period, (symbols, regressors) in enumerate(_characteristics(regression, backtest, periods.decisions)):
        returns = _excess_returns(periods.steps, periods.entries[period], periods.exits[period], symbols)
        is_bought = ~np.isnan(returns)
        slopes.names[period] = np.count_nonzero(is_bought)
        if slopes.names[period] < regression.minimum_names:
            continue
        fitted = fit(returns[is_bought], regressors[is_bought])
        if fitted:
            slopes.estimated[period] = 1
            slopes.r_squared[period] = fitted.r_squared
            slopes.estimates[period] = fitted.estimates
    return slopes


def check_slopes(where: str, regression: FamaMacBeth, slopes: Slopes) -> None:
    """Raise `DataError`, with the main cause, unless enough dates have slopes. `where` starts its message."""
    usable = len(slopes.usable.dates)
    if usable >= regression.fewest_dates:
        return
    thin = np.count_nonzero(slopes.names < regression.minimum_names)
    collinear = len(slopes.dates) - usable - thin
    fault = (
        f"{where}: {regression.newey_west_lags} lags need {regression.fewest_dates} dates with slopes, "
        f"and {usable} of its {len(slopes.dates)} dates have them."
    )
    if len(slopes.dates) < regression.fewest_dates:
        remedy = "Use fewer lags, more dates, or a schedule that decides more often."
    elif thin >= collinear:
        fault += f" On {thin}, fewer than {regression.minimum_names} eligible assets have every regressor."
        remedy = "Check that each regressor has values by then, or lower minimum_names."
    else:
        fault += f" On {collinear}, a regressor is the same for every asset, or is a combination of the others."
        remedy = "Leave that one out. The intercept is always included, so leave out one of a full set of dummies."
    raise DataError(fault, remedy, record=fault)


def _periods(backtest: "Backtest") -> _Periods:
    decisions = backtest.sequences_of(BUY_AND_HOLD).get(0, np.empty(0, np.intp))
    baseline = backtest.protocol.baseline
    if baseline.trades_at_open:
        steps = backtest.market.opens_and_closes
        entries = steps.per_row * (decisions + 1)
    else:
        steps = backtest.market.closes
        entries = decisions + (baseline.fill == "next_close")
    n_steps = steps.layout.n_rows
    exits = entries + 1 if baseline.fill == "open_to_close" else np.append(entries, n_steps)[1:]
    is_whole = ((entries + 1) // steps.per_row >= backtest.panel.first_evaluated) & (exits < n_steps)
    return _Periods(steps, decisions[is_whole], entries[is_whole], exits[is_whole])


def _characteristics(regression: FamaMacBeth, backtest: "Backtest", rows: Rows) -> Iterator[tuple[Rows, Floats]]:
    """Yield, for each row, the eligible symbols that have every regressor, and those, shaped (symbols, regressors)."""
    panel = backtest.panel
    values = [
        backtest.evaluator.carried(text, rows, panel.late_members, panel.eligible) for text in regression.regressors
    ]
    for block, eligible in panel.eligible.rows(rows).blocks():
        matrices = [each.matrix(block) for each in values]
        for row, is_eligible in enumerate(eligible):
            regressors = np.column_stack([matrix[row] for matrix in matrices])
            is_known = is_eligible & np.isfinite(regressors).all(axis=1)
            yield block.columns[is_known], regressors[is_known]


def _excess_returns(steps: Steps, entry: int, leave: int, symbols: Rows) -> Floats:
    """Return each symbol's return less cash between two steps, or NaN if it had no price to be bought at."""
    at_entry = slice(entry, entry + 1)
    growth = steps.marks(slice(leave, leave + 1), symbols)[0] / steps.marks(at_entry, symbols)[0]
    returns: Floats = growth - np.prod(1 + steps.cash_returns[entry + 1 : leave + 1])
    unpriced = steps.unpriced(at_entry, symbols)
    if unpriced is not None:
        returns[unpriced[0]] = np.nan
    return returns
