"""The vectorized engine: the last target is held constant, as if the account were rebalanced to it each step for free.

That is the shortcut `(weights * returns).sum()` of many backtests. Only a change of target pays a cost.
"""

import numpy as np

from prereg.engines.accounts import Accounts, Costs, RuinError
from prereg.engines.leg import Leg, LegResult
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows


def run(leg: Leg, costs: Costs) -> LegResult:
    """Account for a leg. Raises `RuinError` with the step on which the account's value is no longer positive."""
    weights = np.concatenate([leg.initial_weights[None], leg.targets])
    held_on_step = np.searchsorted(leg.fills, np.arange(len(leg.marks)))
    invested = weights.sum(axis=1)[held_on_step]
    gross = np.abs(weights).sum(axis=1)[held_on_step]
    asset_return = _asset_returns(leg, weights, held_on_step)
    interest = (1 - invested) * leg.cash_returns
    borrow_fee = costs.borrow_per_year * leg.years * (gross - invested) / 2
    growth_before_trading = 1 + asset_return + interest - borrow_fee

    notional, turnover = _trades(leg, weights)
    trading_cost = costs.per_trade * notional
    solvent = (growth_before_trading > 0) & (trading_cost < 1)
    if not solvent.all():
        raise RuinError(int(solvent.argmin()))
    accounts = Accounts(
        net_return=growth_before_trading * (1 - trading_cost) - 1,
        asset_contribution=asset_return,
        cash_contribution=interest,
        cost=borrow_fee + trading_cost * growth_before_trading,
        one_way_turnover=turnover,
        traded_notional=notional,
        risky_exposure=gross,
    )
    return LegResult(accounts, leg.targets)


def _asset_returns(leg: Leg, weights: Floats, held_on_step: Rows) -> Floats:
    """Return each step's weighted asset return, where `held_on_step` picks each step's row of `weights`."""
    returns = np.zeros(len(leg.marks))
    chunk = leg.chunk_rows
    for start in range(1, len(leg.marks), chunk):
        steps = slice(start, start + chunk)
        marks = leg.marks[start - 1 : start + chunk]
        held = weights.take(held_on_step[steps], axis=0)
        returns[steps] = np.einsum("ij,ij->i", held, marks[1:] / marks[:-1] - 1)
    return returns


def _trades(leg: Leg, weights: Floats) -> tuple[Floats, Floats]:
    """Return each step's traded notional and one-way turnover, from the changes between the rows of `weights`."""
    notional = np.zeros(len(leg.marks))
    turnover = np.zeros(len(leg.marks))
    chunk = leg.chunk_rows
    for start in range(0, len(leg.fills), chunk):
        steps = leg.fills[start : start + chunk]
        changes = np.diff(weights[start : start + chunk + 1], axis=0)
        notional[steps] = np.abs(changes).sum(axis=1)
        turnover[steps] = (notional[steps] + np.abs(changes.sum(axis=1))) / 2
    return notional, turnover
