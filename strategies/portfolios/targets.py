"""Decides what a portfolio holds: its target weights or, for a `trades` portfolio, the events that it trades."""

import heapq

import numpy as np

from prereg.engines.tape import GROSS_TOLERANCE
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.protocol.spec.portfolios import Portfolio, ThresholdRule
from prereg.strategies.portfolios.registry import PORTFOLIOS


def weights(portfolio: Portfolio, scores: Floats) -> Floats:
    """Compute a portfolio's target weights.

    Args:
        portfolio: Any kind but `trades` and `sort`.
        scores: Decisions x assets, in symbol order, with NaN where an asset has no score.

    Returns:
        Shares of the account, shaped like `scores`. A short position is negative.
    """
    compute = PORTFOLIOS[type(portfolio)]
    return compute(portfolio, scores)


def chosen_threshold(rule: ThresholdRule, probabilities: Floats, net_returns: Floats) -> float:
    """Choose the probability from which events are traded: the candidate whose trades earned most on average.

    A tie goes to the first candidate listed. If none has `rule.minimum_trades` trades, the lowest is chosen.

    Args:
        rule: The candidate thresholds.
        probabilities: The model's prediction for each event that was held out of its training.
        net_returns: What a trade on each of those events returned, after costs.
    """
    mean_returns = {}
    for candidate in rule.candidates:
        trade_returns = net_returns[probabilities >= candidate]
        if len(trade_returns) >= rule.minimum_trades:
            mean_returns[candidate] = trade_returns.mean()
    if not mean_returns:
        return min(rule.candidates)
    return max(mean_returns, key=lambda candidate: mean_returns[candidate])


def within_cap(rows: Rows, exit_rows: Rows, weight: float, max_gross: float) -> Mask:
    """Mark the trades that fit under the cap on gross exposure, first come, first served.

    Args:
        rows: The session at whose close each trade is decided, ascending.
        exit_rows: The session in which each trade ends. Its place is free for a decision at that session's close.
        weight: The size of one trade, as a share of the account.
        max_gross: The cap on the total size of the open trades.
    """
    capacity = int((max_gross + GROSS_TOLERANCE) / weight)
    open_trade_exits: list[int] = []  # a heap, with the earliest exit first
    admitted = np.zeros(len(rows), dtype=bool)
    for trade, (row, exit_row) in enumerate(zip(rows.tolist(), exit_rows.tolist(), strict=True)):
        while open_trade_exits and open_trade_exits[0] <= row:
            heapq.heappop(open_trade_exits)
        if len(open_trade_exits) < capacity:
            heapq.heappush(open_trade_exits, exit_row)
            admitted[trade] = True
    return admitted
