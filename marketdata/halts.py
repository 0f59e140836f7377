"""Reads the halted sessions of some bars: those on which the source shows an asset as listed, but not trading."""

import numpy as np

from prereg.marketdata.bars import Bars, Closes
from prereg.marketdata.layout import Rows


def halted_rows(bars: Bars, column: int) -> Rows:
    """Return the rows on which the symbol at this position is halted."""
    if bars.halted is None or not bars.ever_halted[column]:
        return np.empty(0, dtype=np.intp)
    stored = bars.halted.column(column)
    return stored.first_row + np.flatnonzero(stored.values)


def traded_closes(bars: Bars, column: int) -> Closes:
    """Return a symbol's closes, without those that a halt only repeats."""
    closes = bars.closes_of(column)
    halted = halted_rows(bars, column)
    if not len(halted):
        return closes
    traded = ~np.isin(closes.rows, halted)
    return Closes(closes.rows[traded], closes.prices[traded])


def runs_of(rows: Rows) -> list[Rows]:
    """Cut ascending rows into runs of consecutive ones."""
    if not len(rows):
        return []
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
