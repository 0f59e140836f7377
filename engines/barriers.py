"""Where a trade that enters at the next open leaves: at its first barrier, or at its timeout."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel, Rows

UPPER, LOWER, BOTH, TIMEOUT, STILL_OPEN = 1, -1, 2, 0, 3


@dataclass(frozen=True)
class Exits:
    """One value for each event."""

    row: Rows
    entry_price: Floats
    price: Floats
    outcome: NDArray[np.int8]
    """`STILL_OPEN` where the prices end first: `row` and `price` are then the last close."""


def exits(panel: Panel, rows: Rows, columns: Rows, sides: Floats, widths: Floats, sessions: int) -> Exits:
    """Scan the `sessions` rows after each event, which must have at least one.

    A trade leaves at the barrier, or at the open if that gaps through it. When one bar touches both barriers their
    order is unknown, and the trade takes the loss.
    """
    opens, highs, lows, closes = (panel.fields[field].ravel() for field in ("open", "high", "low", "close"))
    width, last = len(panel.symbols), len(panel.dates) - 1
    entry = opens[(rows + 1) * width + columns]
    upper, lower = entry * (1 + widths), entry * (1 - widths)
    end = np.minimum(rows + sessions, last)
    timed_out = rows + sessions <= last
    row = end.copy()
    # From the last session back to the first, so that the earliest touch is written last.
    for step in range(sessions, 0, -1):
        scanned = np.minimum(rows + step, last)
        cell = scanned * width + columns
        np.copyto(row, scanned, where=(highs[cell] >= upper) | (lows[cell] <= lower))
    cell = row * width + columns
    opening, above, below = opens[cell], highs[cell] >= upper, lows[cell] <= lower
    gapped = (above & (opening >= upper)) | (below & (opening <= lower))
    both = above & below & ~gapped
    up = np.where(gapped, opening >= upper, np.where(both, sides < 0, above))
    touched = above | below
    price = np.where(touched, np.where(gapped, opening, np.where(up, upper, lower)), closes[cell])
    outcome = np.where(
        touched, np.where(both, BOTH, np.where(up, UPPER, LOWER)), np.where(timed_out, TIMEOUT, STILL_OPEN)
    )
    return Exits(row, entry, price, outcome.astype(np.int8))
