"""Weightings: how large each selected position is.

Each takes any `Selection`, and returns weights of the same shape (decisions x assets) as shares of the account:
positive for a long, negative for a short, and zero for the rest. A decision that selects nothing holds cash.
"""

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask
from prereg.strategies.portfolios.selection import Selection


def fixed_slots(selected: Selection, slots: int) -> Floats:
    """Every position has size 1 / `slots`, however many there are. An unfilled slot stays in cash."""
    return _signs(selected) / float(slots)


def equal_overall(selected: Selection) -> Floats:
    """All positions have the same size, and their absolute weights sum to 1."""
    return _signs(selected) / _divisor(selected.long | selected.short)


def equal_within_sides(selected: Selection) -> Floats:
    """The longs share a weight of 1 equally, and the shorts a weight of -1."""
    weights = selected.long / _divisor(selected.long)
    weights -= selected.short / _divisor(selected.short)
    return weights


def _signs(selected: Selection) -> NDArray[np.int8]:
    """1 for a long, -1 for a short, and 0 for the rest."""
    return selected.long.astype(np.int8) - selected.short


def _divisor(held: Mask) -> Floats:
    """The number of names held at each decision, as a column. It is 1 where none is, so that weights stay zero."""
    names = np.count_nonzero(held, axis=1, keepdims=True)
    return np.asarray(np.maximum(names, 1), dtype=np.float64)
