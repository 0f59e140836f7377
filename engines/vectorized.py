"""The vectorized engine: the last target is held constant, as if the account were rebalanced to it each step for free.

That is the shortcut `(weights * returns).sum()` of many backtests. Only a change of target pays a cost.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from prereg.engines import orders
from prereg.engines.accounts import Accounts
from prereg.engines.costs import FREE, Costs
from prereg.engines.leg import SMALLEST_MARK, Leg, LegResult
from prereg.marketdata.bars import Floats


class _Held(NamedTuple):
    """By step: the net and the gross weight held through it, and what those holdings returned."""

    net: Floats
    gross: Floats
    asset_return: Floats


def run(leg: Leg, costs: Costs) -> LegResult:
    """Account for a leg."""
    # Costs shrink the account here, but leave its weights as they are.
    leg, held_up = orders.execute(leg, partial(_weights_left, leg), rates_on=lambda _: FREE)
    weights = np.concatenate([leg.initial_weights[None], leg.targets])
    held = _held(leg, weights)
    interest = (1 - held.net) * leg.cash_returns
    borrow_fee = costs.borrow_per_year * leg.years * (held.gross - held.net) / 2
    fees = borrow_fee + costs.financing_per_year * leg.years * np.maximum(held.net - 1, 0)
    growth_before_trading = 1 + held.asset_return + interest - fees

    notional, turnover, trading_cost = _trades(leg, weights, costs)
    accounts = Accounts(
        net_return=np.maximum(growth_before_trading, 0) * (1 - trading_cost) - 1,
        asset_contribution=held.asset_return,
        cash_contribution=interest,
        cost=fees + trading_cost * growth_before_trading,
        one_way_turnover=turnover,
        traded_notional=notional,
        risky_exposure=held.gross,
        **held_up._asdict(),
    )
    return LegResult(accounts, leg.targets, trading_cost, _weights_left(leg, weights[-1], 0, -1))


def _weights_left(leg: Leg, weights: Floats, _start: int, end: int) -> Floats:
    """Return the weights that are still held on step `end`. Only a delisting changes them, by turning one into cash."""
    return np.where(leg.marks[end] > 0, weights, 0.0)


def _held(leg: Leg, weights: Floats) -> _Held:
    """Follow the weights from step to step. Their first row is the leg's opening one, and the others follow fills."""
    held_on_step = np.searchsorted(leg.fills, np.arange(len(leg.marks)))
    net = weights.sum(axis=1)[held_on_step]
    gross = np.abs(weights).sum(axis=1)[held_on_step]
    returns = np.zeros(len(leg.marks))
    for steps in leg.chunks(1, len(leg.marks)):
        marks = leg.marks[steps.start - 1 : steps.stop]
        marks_before = marks[:-1]
        held = weights.take(held_on_step[steps], axis=0)
        if leg.unpriced is not None:
            held *= marks_before > 0
            marks_before = np.maximum(marks_before, SMALLEST_MARK)
            net[steps] = held.sum(axis=1)
            gross[steps] = np.abs(held).sum(axis=1)
        returns[steps] = np.einsum("ij,ij->i", held, marks[1:] / marks_before - 1)

    # A mark falls to zero at a delisting, so the proceeds are still to be added.
    delisted = leg.delistings
    recovered = delisted.proceeds / leg.marks[delisted.steps - 1, delisted.assets]
    np.add.at(returns, delisted.steps, weights[held_on_step[delisted.steps], delisted.assets] * recovered)
    return _Held(net, gross, returns)


def _trades(leg: Leg, weights: Floats, costs: Costs) -> tuple[Floats, Floats, Floats]:
    """Return each step's traded notional, one-way turnover and cost, from the changes between rows of `weights`."""
    notional = np.zeros(len(leg.marks))
    turnover = np.zeros(len(leg.marks))
    cost = np.zeros(len(leg.marks))
    for fills in leg.chunks(0, len(leg.fills)):
        steps = leg.fills[fills]
        changes = np.diff(weights[fills.start : fills.stop + 1], axis=0)
        if leg.unpriced is not None:
            changes *= leg.marks[steps] > 0
        notional[steps] = np.abs(changes).sum(axis=1)
        turnover[steps] = (notional[steps] + np.abs(changes.sum(axis=1))) / 2
        rates = costs.rates(steps)
        costs.check_known(steps, rates, changes)
        cost[steps] = rates.cost(changes, notional[steps])
    return notional, turnover, cost
