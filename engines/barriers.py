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
    order is unknown, and the trade takes the loss. A bar's range includes its open and close, whatever its high and
    low say.
    """
    opens, closes = panel.fields["open"].ravel(), panel.close.ravel()
    highs = np.maximum(panel.fields["high"].ravel(), np.maximum(opens, closes))
    lows = np.minimum(panel.fields["low"].ravel(), np.minimum(opens, closes))
    width, last = len(panel.symbols), len(panel.dates) - 1
    cell, last_cell = (rows + 1) * width + columns, last * width + columns
    entry = opens[cell]
    upper, lower = entry * (1 + widths), entry * (1 - widths)
    # A trade moves on to the next row until it touches, and then stays there.
    for _ in range(sessions - 1):
        cell += width * ((highs[cell] < upper) & (lows[cell] > lower) & (cell < last_cell))
    opening, above, below = opens[cell], highs[cell] >= upper, lows[cell] <= lower
    gapped, touched = (opening >= upper) | (opening <= lower), above | below
    both = above & below & ~gapped
    up = (opening >= upper) | (both & (sides < 0)) | (above & ~below)
    price = np.where(gapped, opening, np.where(touched, np.where(up, upper, lower), closes[cell]))
    outcome = np.full(len(rows), TIMEOUT, dtype=np.int8)
    for code, where in ((STILL_OPEN, rows + sessions > last), (LOWER, touched), (UPPER, up), (BOTH, both)):
        outcome += where * (code - outcome)
    return Exits(cell // width, entry, price, outcome)
