"""Triple-barrier exits: a trade enters at the next open, and leaves at the first barrier it touches, or times out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.panel import Panel

UPPER = 1
LOWER = -1
BOTH = 2
"""One bar touched both barriers."""
TIMEOUT = 0
STILL_OPEN = 3
"""The prices ended first. The exit's row and price are then the last close's."""
NOT_ENTERED = 4
"""The asset was halted at the next open. The exit's row is that one, and there are no prices."""


@dataclass(frozen=True)
class Exits:
    """How each trade ended."""

    exit_row: Rows
    entry_price: Floats
    exit_price: Floats
    outcome: NDArray[np.int8]
    """One of this module's six codes."""
    due_row: Rows
    """The row on which it would have left, had no halt held it up."""
    held_up: Mask
    """Whether its asset was halted at its timeout."""

    def only(self, chosen: Mask) -> "Exits":
        """Return how some of the trades ended."""
        return Exits(**{name: values[chosen] for name, values in vars(self).items()})


def exits(panel: Panel, rows: Rows, columns: Rows, sides: Floats, widths: Floats, sessions: int) -> Exits:
    """Find where each trade leaves.

    A trade leaves at the barrier, or at the open if that gaps through it. When one bar touches both barriers their
    order is unknown, and the trade takes the loss. A bar's range includes its open and close, whatever its high and
    low say. A halted session touches nothing, and counts towards the timeout. A trade that times out during a halt
    leaves at the first open after it.

    Args:
        panel: With complete rows, as a protocol with trades requires. Only a halted asset lacks prices.
        rows: The row on which each trade is decided. It must not be the panel's last.
        columns: Each trade's symbol number.
        sides: Positive for a long trade, and negative for a short one.
        widths: Each trade's distance to either barrier, as a fraction of its entry price.
        sessions: The most rows for which a trade is held.
    """
    opens = panel.fields["open"].dense().ravel()
    closes = panel.close.dense().ravel()
    highs = np.maximum(panel.fields["high"].dense().ravel(), np.maximum(opens, closes))
    lows = np.minimum(panel.fields["low"].dense().ravel(), np.minimum(opens, closes))
    n_symbols = len(panel.symbols)
    last_row = len(panel.dates) - 1

    # `bar` is each trade's position in the flattened prices. It moves down a row at a time until it touches a barrier.
    bar = (rows + 1) * n_symbols + columns
    entry = opens[bar]
    not_entered = np.isnan(entry)
    upper = entry * (1 + widths)
    lower = entry * (1 - widths)
    for _ in range(sessions - 1):
        stops = (highs[bar] >= upper) | (lows[bar] <= lower) | (bar >= last_row * n_symbols) | not_entered
        bar += n_symbols * ~stops
    due_row = bar // n_symbols
    held_up = np.isnan(opens[bar]) & ~not_entered & (rows + sessions <= last_row)
    waiting = np.flatnonzero(held_up)
    while len(waiting):
        waiting = waiting[np.isnan(opens[bar[waiting]]) & (bar[waiting] < last_row * n_symbols)]
        bar[waiting] += n_symbols

    opening = opens[bar]
    # A trade that was held up leaves at the open, and sees no more of that bar.
    hits_upper = np.where(held_up, opening, highs[bar]) >= upper
    hits_lower = np.where(held_up, opening, lows[bar]) <= lower
    touches = hits_upper | hits_lower
    gaps_up = opening >= upper
    gaps = gaps_up | (opening <= lower)
    hits_both = hits_upper & hits_lower & ~gaps
    leaves_at_upper = gaps_up | (hits_both & (sides < 0)) | (hits_upper & ~hits_lower)

    price = np.where(leaves_at_upper, upper, lower)
    price = np.where(touches, price, closes[bar])
    price = np.where(gaps | held_up, opening, price)
    outcome = np.where(leaves_at_upper, np.int8(UPPER), np.int8(LOWER))
    outcome[hits_both] = BOTH
    outcome[~touches] = TIMEOUT
    outcome[~touches & (rows + sessions > last_row)] = STILL_OPEN
    outcome[np.isnan(opening)] = STILL_OPEN
    outcome[not_entered] = NOT_ENTERED
    exit_row = bar // n_symbols
    return Exits(exit_row, entry, price, outcome, due_row, held_up)
