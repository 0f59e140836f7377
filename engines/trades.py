"""Event-driven accounts for overlapping trades, each with its own shares from its entry to its barrier."""

import numpy as np

from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.barriers import STILL_OPEN, Exits
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel, Rows
from prereg.protocol.spec.execution import Variant


def run(panel: Panel, rows: Rows, columns: Rows, weights: Floats, exits: Exits, variant: Variant) -> Accounts:
    """The accounts over the evaluation rows, of trades decided on `rows`, which ascend.

    A trade is sized on the NAV at its decision, less its own entry cost. Interest and borrow fees accrue overnight.
    """
    cost_rate, borrow_rate = variant.cost_bps / 1e4, variant.borrow_bps_per_year / 1e4 / panel.sessions_per_year
    cash_returns = panel.cash_returns * variant.earns_cash
    entering = np.searchsorted(rows + 1, np.arange(len(panel.dates) + 1))
    closes_at = np.where(exits.outcome == STILL_OPEN, -1, exits.row)
    shares, marks = np.zeros(len(rows)), exits.entry_price.copy()
    days = np.zeros((7, len(panel.dates)))
    nav = cash = 1.0
    held = np.empty(0, dtype=np.intp)
    for row in range(panel.first_evaluated, len(panel.dates)):
        new = np.arange(entering[row], entering[row + 1])
        interest, gain, fee, exposure, trades = cash * cash_returns[row], 0.0, 0.0, 0.0, np.empty(0)
        if len(new) or len(held):
            fee = -borrow_rate * np.minimum(shares[held] * marks[held], 0).sum()
            bought = weights[new] * nav / (1 + cost_rate * np.abs(weights[new]).sum())
            shares[new] = bought / marks[new]
            held = np.concatenate([held, new])
            leaving, before = closes_at[held] == row, shares[held] * marks[held]
            marks[held] = np.where(leaving, exits.price[held], panel.close[row, columns[held]])
            after = shares[held] * marks[held]
            gain, exposure = (after - before).sum(), np.abs(before).sum()
            trades, held = np.concatenate([bought, -after[leaving]]), held[~leaving]
        traded, net_bought = np.abs(trades).sum(), trades.sum()
        cost = fee + cost_rate * traded
        cash += interest - cost - net_bought
        previous, nav = nav, cash + (shares[held] * marks[held]).sum()
        if not nav > 0:
            raise RuinError(row)
        days[:, row] = nav - previous, gain, interest, cost, (traded + abs(net_bought)) / 2, traded, exposure
        days[:, row] /= previous
    accounts = Accounts(*days[:, panel.first_evaluated :])
    accounts.check_identity()
    return accounts
