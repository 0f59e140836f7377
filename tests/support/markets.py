"""Tiny panels and tapes, for tests that go straight to the engines."""

from dataclasses import replace

import numpy as np

from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.layout import Layout
from prereg.marketdata.packed import Cells, Packed
from prereg.marketdata.panel import Panel, stored_lives
from prereg.protocol.spec.execution import Variant
from prereg.strategies.asset_costs import PanelCosts
from prereg.strategies.features.evaluator import Evaluator

from support.naive_account import LAGS


def panel_of(close, cash=0.0, opens=None, first_evaluated=0, delisting_return=0.0):
    """A dense panel of weekdays from 2020 on. `close` has one row for each: a price, or a price for each asset."""
    close = np.array(close, dtype=float).reshape(len(close), -1)
    fields = {"close": Packed.of(close)}
    if opens is not None:
        fields["open"] = Packed.of(np.array(opens, dtype=float).reshape(close.shape))
    return Panel(
        dates=np.busday_offset("2020-01-01", np.arange(len(close))),
        symbols=tuple(f"S{number:03}" for number in range(close.shape[1])),
        fields=fields,
        context={},
        cash_returns=np.zeros(len(close)) + cash,
        members=Packed.of(~np.isnan(close)),
        survivors=~np.isnan(close[-1]),
        first_evaluated=first_evaluated,
        sessions_per_year=252,
        delisting_return=delisting_return,
    )


def with_fields(panel, **fields):
    """A dense panel with these dense fields in place of all its own."""
    return replace(panel, fields={field: Packed.of(values) for field, values in fields.items()})


def dense_fields(panel):
    """Each of a panel's fields as a dense matrix, which for a dense panel is a view."""
    return {field: values.dense() for field, values in panel.fields.items()}


def in_blocks(panel, block_rows):
    """The same panel, forced into blocks of this many rows however small or full it is."""
    fields = dense_fields(panel)
    has_value = ~np.isnan(list(fields.values())).all(axis=0)
    lives = stored_lives(Packed.of(has_value).lives(), len(panel.dates))
    layout = Layout.in_blocks(len(panel.dates), lives.first, lives.last, block_rows)
    return replace(
        panel,
        fields={field: Packed.gather(layout, values, stand_in=np.nan) for field, values in fields.items()},
        members=Packed.gather(layout, panel.members.dense(), stand_in=False),
    )


def rough_market(seed):
    """Return a panel with halts, holidays, listings, delistings and jumps; targets by row; and the conventions."""
    rng = np.random.default_rng(seed)
    days = rng.integers(8, 45)
    assets = rng.integers(1, 7)
    moves = rng.normal(0, 0.03, (days, assets)) + rng.normal(0, 0.8, (days, assets)) * (rng.random((days, 1)) < 0.04)
    close = 50 * np.exp(moves.cumsum(axis=0))
    opens = close * np.exp(rng.normal(0, 0.02, close.shape) - moves * rng.integers(0, 2))
    opens[rng.random(close.shape) < 0.03] = np.nan
    close[rng.random(days) < rng.choice([0, 0.3]), : assets // 2 + 1] = np.nan
    for asset in range(assets):
        halt = rng.integers(days)
        close[halt : halt + rng.integers(0, 12), asset] = np.nan
        close[: max(rng.integers(-days, days // 2), 0), asset] = np.nan
        close[rng.integers(2, 3 * days) :, asset] = np.nan
    cash = rng.uniform(-1e-4, 5e-4, days)
    panel = panel_of(close, cash, opens, delisting_return=rng.choice([0.2, -0.3, -1], assets))
    # Some assets stay listed, but halted, for a few sessions after their last price.
    halted_until = panel.members.lives().last + rng.integers(0, 5, assets)
    halted = np.flatnonzero(halted_until < days)
    panel = replace(panel, halts=Cells(halted_until[halted], halted))

    cap = rng.choice([1, 1, 2, 5])
    lowest = rng.choice([0, -1])
    targets = {}
    for row in np.flatnonzero(rng.random(days) < rng.choice([0.1, 0.3, 1])).tolist():
        weights = rng.uniform(lowest, 1, assets) * (rng.random(assets) < 0.6)
        targets[row] = weights * cap * rng.choice([1, 1, 0.7]) / (np.abs(weights).sum() or 1)
    conventions = {
        "cost_bps": rng.choice([0, 13, 1000]),
        "borrow_bps": rng.choice([0, 500]),
        "fill": rng.choice(list(LAGS)),
        "earns_cash": rng.random() < 0.8,
    }
    return panel, targets, cap, conventions


def tape_of(panel, targets, max_gross=1.0):
    """`targets` maps each decision's row to its weights."""
    weights = np.array(list(targets.values()), dtype=float).reshape(len(targets), len(panel.symbols))
    return Tape(panel.dates[list(targets)], panel.symbols, weights, max_gross)


def market_of(panel, cost_bps=0.0, impact=None, **series):
    """A market with these costs. Their expressions may read `series`, each of which is by row and asset."""
    evaluator = Evaluator(panel.dates, panel.members, series.__getitem__)
    return Market(panel, PanelCosts(panel, cost_bps, impact, evaluator.packed))


def accounts_of(
    panel, targets, cost_bps=0.0, borrow_bps=0.0, fill="next_close", max_gross=1.0, series=None, **conventions
):
    """The accounts of `tape_of(panel, targets)`. `conventions` are further fields of the `Variant`."""
    variant = Variant("test", cost_bps, borrow_bps, fill, **conventions)
    market = market_of(panel, cost_bps, variant.impact, **series or {})
    return replay(tape_of(panel, targets, max_gross), market, variant)


def nav(accounts):
    """The account's value after each row, from a start of 1."""
    return np.cumprod(1 + accounts.net_return)
