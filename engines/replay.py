"""One tape under one variant's conventions: which engine, when targets are filled, and what cash earns."""

from dataclasses import replace

import numpy as np

from prereg.engines import event, vectorized
from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.market import Market
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask, Rows
from prereg.protocol.spec.execution import Fill, Variant

LAG_SESSIONS: dict[Fill, int] = {
    "same_close": -1,
    "signal_close": 0,
    "next_close": 1,
    "next_open": 1,
    "open_to_close": 1,
}


def replay(tape: Tape, market: Market, variant: Variant) -> Accounts:
    """The accounts over the evaluation rows. Raises `RuinError` with the panel's row."""
    panel = market.panel
    decisions = panel.rows_of(tape.dates)
    weights = equal_weights(panel.members[decisions], tape.weights.sum(axis=1)) if variant.comparator else tape.weights
    rows = decisions + LAG_SESSIONS[variant.fill] + variant.delay_sessions
    # Of two decisions that fall on one row, the later stands.
    filled = (rows >= 0) & (rows < len(panel.dates)) & (np.diff(rows, append=rows[-1:] + 1) > 0)
    rows, weights = rows[filled], _chosen(weights, filled)
    first = int(rows.min(initial=panel.first_evaluated))
    per_row = 2 if variant.trades_at_open else 1
    steps = (market.opens_and_closes if variant.trades_at_open else market.closes).rows(slice(first * per_row, None))
    fills = (rows - first) * per_row
    if variant.fill == "open_to_close":
        fills, weights = _flat_by_each_close(fills, weights, len(steps.marks))
    if steps.listed is not None:
        weights = weights * steps.listed[fills]
    if not variant.earns_cash:
        steps = replace(steps, cash_returns=np.zeros_like(steps.cash_returns))
    engine = vectorized.run if variant.vectorized else event.run
    try:
        accounts = engine(steps, fills, weights, variant.cost_bps / 1e4, variant.borrow_bps_per_year / 1e4)
    except RuinError as ruin:
        raise RuinError(first + ruin.row // per_row) from None
    accounts = (_by_session(accounts) if variant.trades_at_open else accounts).rows(
        slice(panel.first_evaluated - first, None)
    )
    accounts.check_identity()
    return accounts


def equal_weights(members: Mask, exposure: Floats) -> Floats:
    """Each row's net exposure, spread evenly over its members."""
    weights: Floats = members * (exposure / np.maximum(members.sum(axis=1), 1))[:, None]
    return weights


def _chosen(weights: Floats, filled: Mask) -> Floats:
    """A view where the chosen rows are adjacent, since a daily tape is as large as the prices."""
    rows = np.flatnonzero(filled)
    return weights[rows[0] : rows[-1] + 1] if len(rows) and rows[-1] - rows[0] + 1 == len(rows) else weights[rows]


def _flat_by_each_close(fills: Rows, weights: Floats, steps: int) -> tuple[Rows, Floats]:
    """Buy the standing target at every open from the first fill on, and sell it at that close."""
    every = np.arange(fills.min(initial=steps), steps)
    targets = np.zeros((len(every), weights.shape[1]))
    targets[::2] = weights[np.searchsorted(fills, every[::2], side="right") - 1]
    return every, targets


def _by_session(steps: Accounts) -> Accounts:
    night, day = steps.rows(slice(0, None, 2)), steps.rows(slice(1, None, 2))
    growth = 1 + night.net_return
    return Accounts(
        net_return=growth * (1 + day.net_return) - 1,
        asset_contribution=night.asset_contribution + growth * day.asset_contribution,
        cash_contribution=night.cash_contribution + growth * day.cash_contribution,
        cost=night.cost + growth * day.cost,
        one_way_turnover=night.one_way_turnover + day.one_way_turnover,
        traded_notional=night.traded_notional + day.traded_notional,
        risky_exposure=day.risky_exposure,
    )
