"""The vectorized engine: the last target is held constant, as if re-pegged every step for free."""

import numpy as np

from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.market import CELLS_IN_CACHE, Steps
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Rows


def run(steps: Steps, fills: Rows, weights: Floats, cost_rate: float, borrow_rate: float) -> Accounts:
    """Change to `weights` on the steps `fills`, which ascend, starting from cash."""
    count, width = steps.marks.shape
    stretch = np.searchsorted(fills, np.arange(count))
    targets = np.concatenate([np.zeros((1, width)), weights])
    assets, traded, turnover = np.zeros(count), np.zeros(count), np.zeros(count)
    block = max(CELLS_IN_CACHE // width, 1)
    for start in range(1, count, block):
        marks = steps.marks[start - 1 : start + block]
        held = targets.take(stretch[start : start + block], axis=0)
        assets[start : start + block] = np.einsum("ij,ij->i", held, marks[1:] / marks[:-1] - 1)
    for start in range(0, len(fills), block):
        trades, rows = np.diff(targets[start : start + block + 1], axis=0), fills[start : start + block]
        traded[rows] = np.abs(trades).sum(axis=1)
        turnover[rows] = (traded[rows] + np.abs(trades.sum(axis=1))) / 2
    invested, gross = targets.sum(axis=1)[stretch], np.abs(targets).sum(axis=1)[stretch]
    cash = (1 - invested) * steps.cash_returns
    fee = borrow_rate * steps.years * (gross - invested) / 2
    before_trading = 1 + assets + cash - fee
    if not (solvent := (before_trading > 0) & (cost_rate * traded < 1)).all():
        raise RuinError(int(solvent.argmin()))
    net = before_trading * (1 - cost_rate * traded) - 1
    return Accounts(net, assets, cash, fee + cost_rate * traded * before_trading, turnover, traded, gross)
