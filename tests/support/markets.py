"""Tiny panels and tapes, for tests that go straight to the engines."""

from dataclasses import replace

import numpy as np

from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.layout import Layout
from prereg.marketdata.packed import Packed
from prereg.marketdata.panel import Panel, stored_lives
from prereg.protocol.spec.execution import Variant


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


def tape_of(panel, targets, max_gross=1.0):
    """`targets` maps each decision's row to its weights."""
    weights = np.array(list(targets.values()), dtype=float).reshape(len(targets), len(panel.symbols))
    return Tape(panel.dates[list(targets)], panel.symbols, weights, max_gross)


def accounts_of(panel, targets, cost_bps=0.0, borrow_bps=0.0, fill="next_close", max_gross=1.0, **conventions):
    """The accounts of `tape_of(panel, targets)`. `conventions` are further fields of the `Variant`."""
    variant = Variant("test", cost_bps, borrow_bps, fill, **conventions)
    return replay(tape_of(panel, targets, max_gross), Market(panel), variant)


def nav(accounts):
    """The account's value after each row, from a start of 1."""
    return np.cumprod(1 + accounts.net_return)
