"""Tiny panels and tapes, for tests that go straight to the engines."""

import numpy as np

from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Variant


def panel_of(close, cash=0.0, opens=None, first_evaluated=0, delisting_return=0.0):
    close = np.array(close, dtype=float).reshape(len(close), -1)
    return Panel(
        dates=np.busday_offset("2020-01-01", np.arange(len(close))),
        symbols=tuple(f"S{n:03}" for n in range(close.shape[1])),
        fields={"close": close} | ({} if opens is None else {"open": np.array(opens, float).reshape(close.shape)}),
        context={},
        cash_returns=np.zeros(len(close)) + cash,
        members=~np.isnan(close),
        survivors=~np.isnan(close[-1]),
        first_evaluated=first_evaluated,
        sessions_per_year=252,
        delisting_return=delisting_return,
    )


def tape_of(panel, targets):
    """`targets` maps each decision's row to its weights."""
    weights = np.array(list(targets.values()), dtype=float).reshape(len(targets), len(panel.symbols))
    return Tape(panel.dates[list(targets)], panel.symbols, weights, 1.0)


def accounts_of(panel, targets, cost_bps=0.0, borrow_bps=0.0, fill="next_close", **conventions):
    return replay(tape_of(panel, targets), Market(panel), Variant("test", cost_bps, borrow_bps, fill, **conventions))


def nav(accounts):
    return np.cumprod(1 + accounts.net_return)
