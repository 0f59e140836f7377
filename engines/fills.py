"""Says on which step each of a tape's decisions is filled under a variant, and to which weights.

A step is a moment at which prices are known. It is a session's close; or, where fills are at the open, step `2 * row`
is that row's open and the next step its close.
"""

from dataclasses import dataclass, replace

import numpy as np

from prereg.engines.market import Market
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Fill, Variant

LAG_SESSIONS: dict[Fill, int] = {
    "same_close": -1,
    "signal_close": 0,
    "next_close": 1,
    "next_open": 1,
    "open_to_close": 1,
}
"""The rows from a decision to its fill. `signal_close` trades at the close that the decision saw. `same_close` looks
ahead on purpose, to measure that mistake: it holds the target over the very session whose close the decision saw."""

_SELL_ALL = -1


@dataclass(frozen=True)
class Orders:
    """When the account trades, and to which weights."""

    steps: Rows
    """Ascending."""
    decisions: Rows
    """For each of those steps, the row of `weights` to trade to, or `_SELL_ALL`."""
    weights: PackedFloats
    max_gross: float

    @classmethod
    def none(cls, panel: Panel, max_gross: float) -> "Orders":
        """Return no orders. The cap still limits a retry of those that are open."""
        no_rows = np.empty(0, dtype=np.intp)
        return cls(no_rows, no_rows, Packed.of(np.empty((0, len(panel.symbols)))), max_gross)

    def symbols(self, orders: slice) -> Rows:
        """Return the symbols to which any of some orders gives a weight. One may be named more than once."""
        decisions = self.decisions[orders]
        named = [np.empty(0, dtype=np.intp)]
        for block, within, _ in self.weights.layout.split(decisions[decisions != _SELL_ALL]):
            named.append(block.columns[self.weights.matrix(block)[within].any(axis=0)])
        return np.concatenate(named)

    def targets(self, orders: slice, symbols: Rows) -> Floats:
        """Return the weights of some orders, by order and symbol."""
        decisions = self.decisions[orders]
        has_target = decisions != _SELL_ALL
        if has_target.all():
            return self.weights.take(decisions, symbols)
        targets = np.zeros((len(decisions), len(symbols)))
        targets[has_target] = self.weights.take(decisions[has_target], symbols)
        return targets


def orders_of(tape: Tape, market: Market, variant: Variant) -> Orders:
    """Find the step on which each decision is filled. Those that fall outside the panel are dropped."""
    panel = market.panel
    per_row = market.steps_for(variant).per_row
    decision_rows = panel.rows_of(tape.dates)
    weights = tape.packed
    if variant.comparator:
        # The same net exposure in equal weights. A decision from before the panel has row -1.
        net_exposure = weights.per_row(lambda matrix: matrix.sum(axis=1))
        weights = equal_weights(panel.eligible.rows(np.maximum(decision_rows, 0)), net_exposure)
    rows = decision_rows + LAG_SESSIONS[variant.fill] + variant.delay_sessions
    filled = (rows >= 0) & (rows < len(panel.dates))
    # Of two decisions that fall on one row, the later stands.
    filled[:-1] &= rows[:-1] < rows[1:]
    orders = Orders(rows[filled] * per_row, np.flatnonzero(filled), weights, tape.max_gross)
    if variant.fill == "open_to_close":
        return _flat_by_each_close(orders, len(panel.dates) * per_row)
    return orders


def _flat_by_each_close(orders: Orders, n_steps: int) -> Orders:
    """Buy the standing target at every open from the first fill on, and sell it at that day's close."""
    steps = np.arange(orders.steps.min(initial=n_steps), n_steps)
    decisions = np.full(len(steps), _SELL_ALL)
    decisions[::2] = orders.decisions[np.searchsorted(orders.steps, steps[::2], side="right") - 1]
    return replace(orders, steps=steps, decisions=decisions)


def equal_weights(members: PackedMask, exposure: Floats) -> PackedFloats:
    """Spread each row's net exposure evenly over its members."""
    each = exposure / np.maximum(members.per_row(lambda mask: mask.sum(axis=1)), 1)
    return Packed.of_blocks(members.layout, (mask * each[block.rows, None] for block, mask in members.blocks()))
