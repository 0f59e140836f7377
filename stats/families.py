"""Tests of several hypotheses at once, and the verdicts that follow.

A family is a group of hypotheses with one `level`: the most that the chance of any false claim among them may be.
Holm's method holds that level from any p-values, and `stepdown.py` from joint bootstrap draws.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy

from prereg.protocol.ledger.events import Verdict
from prereg.protocol.spec.inference import Side

# Keeps rounding from failing a p-value that equals the level.
_LEVEL_TOLERANCE = 1e-12


def holm(p_values: Sequence[float]) -> list[float]:
    """Return p-values adjusted by Holm's step-down method, in the order given.

    Of m p-values, the k-th smallest is multiplied by m - k + 1, and none may then fall below the one before it.
    """
    order = np.argsort(p_values, kind="stable")
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * multipliers)
    return [float(p_value) for p_value in np.minimum(adjusted, 1)]


def coverage(level: float, sides: Sequence[Side]) -> float:
    """Return the chance that all the simultaneous bounds of a family hold, given its hypotheses' sides.

    The bounds that could support a claim fail with probability `level`, and so do those that could contradict one.
    A two-sided claim has only the first kind.
    """
    if all(side == "two_sided" for side in sides):
        return 1 - level
    return 1 - 2 * level


def verdict(adjusted_p: float, adjusted_p_opposite: float, adjusted_p_margin: float | None, level: float) -> Verdict:
    """Return the verdict on a claim, from its adjusted p-value, its opposite's, its margin's if any, and the level."""
    if adjusted_p <= level + _LEVEL_TOLERANCE:
        return "supported"
    if adjusted_p_opposite <= level + _LEVEL_TOLERANCE:
        return "contradicted"
    if adjusted_p_margin is not None and adjusted_p_margin <= level + _LEVEL_TOLERANCE:
        return "negligible"
    return "inconclusive"


def margin(standard_error: float, level: float, side: Side, degrees_of_freedom: float = math.inf) -> float:
    """Return how far from zero an estimate must lie to be significant by Student's test."""
    tail = level / 2 if side == "two_sided" else level
    return -float(scipy.special.stdtrit(degrees_of_freedom, tail)) * standard_error
