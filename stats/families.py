"""Tests of several hypotheses at once, and the verdicts and detectable effects that follow.

A family is a group of hypotheses with one `level`: the most that the chance of any false claim among them may be.
Max-t holds that level from joint bootstrap draws, and Holm's method from any p-values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from prereg.protocol.ledger.events import Verdict
from prereg.protocol.spec.inference import Side
from prereg.stats.metrics import SMALLEST_SPREAD, Floats
from prereg.stats.significance import effective_degrees_of_freedom

_LARGEST_UNDEFINED_SHARE = 0.01
# These keep rounding from changing a count that should be whole, or failing a p-value that equals the level.
_RANK_TOLERANCE = 1e-9
_LEVEL_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Simultaneous:
    """The result for one hypothesis among several tested together. The defaults mean that it could not be tested."""

    standard_error: float = math.nan
    p_value: float = 1.0
    """Adjusted for the whole family, as is `p_opposite`."""
    p_opposite: float = 1.0
    """The p-value of the opposite claim."""
    lower: float = math.nan
    """With `upper`, bounds on the true value. Each holds for all of the hypotheses at once."""
    upper: float = math.nan


@dataclass(frozen=True)
class _MaxTDistribution:
    """The null distribution of a family's largest t statistic.

    The draws' deviations are on a normal scale, while a t statistic has an estimated standard error. So one is turned
    into the other by matching tail probabilities, between Student's t and the normal.
    """

    maxima: Floats
    """The largest standardised deviation in each draw, in ascending order."""
    degrees_of_freedom: float

    def p_value(self, t: float) -> float:
        """Return `(1 + maxima at least as large as t) / (draws + 1)`."""
        z = -special.ndtri(special.stdtr(self.degrees_of_freedom, -t))
        at_least_as_large = len(self.maxima) - int(np.searchsorted(self.maxima, z))
        return (1 + at_least_as_large) / (len(self.maxima) + 1)

    def critical_value(self, level: float) -> float:
        """Return the t beyond which the p-value is at most `level`. It is infinite if there are too few draws."""
        rank = math.floor(level * (len(self.maxima) + 1) + _RANK_TOLERANCE)
        if rank == 0:
            return math.inf
        return float(special.stdtrit(self.degrees_of_freedom, special.ndtr(self.maxima[-rank])))


def max_t(
    estimates: Floats, draws: Floats, sides: Sequence[Side], level: float, sessions: int, block_sessions: int
) -> list[Simultaneous]:
    """Test that each estimate differs from zero, against the largest standardised deviation in each joint draw.

    This is the single-step max-t test. Blocks understate a variance by the share `block_sessions / sessions`, and
    estimate it with few degrees of freedom. Both are corrected for, or a short study would reject too often.

    Args:
        estimates: Shape (hypotheses,).
        draws: Each estimate's value in each bootstrap draw, shape (hypotheses, draws). NaN where undefined.
        sides: What each hypothesis claims.
        level: The family-wise error rate of the bounds.
        sessions: The length of the sample.
        block_sessions: The bootstrap's block length.

    Returns:
        A result for each hypothesis. One whose estimate is undefined, or whose draws do not vary or are undefined more
        than 1% of the time, is not tested and does not count against the others.
    """
    spreads = _spreads(estimates, draws)
    testable = np.flatnonzero(spreads > SMALLEST_SPREAD).tolist()
    results = [Simultaneous() for _ in estimates]
    if not testable:
        return results

    deviations = (draws[testable] - estimates[testable, None]) / spreads[testable, None]
    null = _MaxTDistribution(
        maxima=_sorted_maxima(deviations, [sides[i] for i in testable]),
        degrees_of_freedom=effective_degrees_of_freedom(sessions, block_sessions),
    )
    critical_value = null.critical_value(level)

    for i in testable:
        estimate = float(estimates[i])
        standard_error = float(spreads[i]) / math.sqrt(1 - block_sessions / sessions)
        t = float(_toward_claim(estimate / standard_error, sides[i]))
        half_width = critical_value * standard_error
        results[i] = Simultaneous(
            standard_error=standard_error,
            p_value=null.p_value(t),
            p_opposite=1.0 if sides[i] == "two_sided" else null.p_value(-t),
            lower=estimate - half_width,
            upper=estimate + half_width,
        )
    return results


def _spreads(estimates: Floats, draws: Floats) -> Floats:
    """Return the standard deviation of each row of draws, or 0 if its estimate or too many of its draws are NaN."""
    defined = ~np.isnan(estimates) & (np.isnan(draws).mean(axis=1) <= _LARGEST_UNDEFINED_SHARE)
    spreads = np.zeros(len(estimates))
    spreads[defined] = np.nanstd(draws[defined], axis=1, ddof=1)
    return spreads


def _toward_claim(values: Floats | float, side: Side) -> Floats | float:
    """Orient values so that the larger one is, the more it favours a claim on this side."""
    if side == "greater":
        return values
    if side == "less":
        return -values
    return np.abs(values)


def _sorted_maxima(deviations: Floats, sides: Sequence[Side]) -> Floats:
    """Return the largest deviation in each draw, in ascending order, from deviations of shape (hypotheses, draws).

    The draws of a strategy with rare crashes have a short tail on the side of the claim, which would reject too often.
    So the maxima are found both toward the claims and away from them, and at each rank the larger is kept.
    """

    def one_tail(signed: Floats) -> Floats:
        oriented = np.array([_toward_claim(row, side) for row, side in zip(signed, sides, strict=True)])
        # An undefined draw counts as extreme in both directions.
        return np.sort(np.nan_to_num(oriented, nan=np.inf).max(axis=0))

    return np.maximum(one_tail(deviations), one_tail(-deviations))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return p-values adjusted by Holm's step-down method, in the order given.

    Of m p-values, the k-th smallest is multiplied by m - k + 1, and none may then fall below the one before it.
    """
    order = np.argsort(p_values, kind="stable")
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * multipliers)
    return [float(p_value) for p_value in np.minimum(adjusted, 1)]


def verdict(adjusted_p: float, adjusted_p_opposite: float, level: float) -> Verdict:
    """Return the verdict on a claim, from its adjusted p-value, that of its opposite, and its family's level."""
    if adjusted_p <= level + _LEVEL_TOLERANCE:
        return "supported"
    if adjusted_p_opposite <= level + _LEVEL_TOLERANCE:
        return "contradicted"
    return "inconclusive"


def margin(standard_error: float, level: float, side: Side, degrees_of_freedom: float = math.inf) -> float:
    """Return how far from zero an estimate must lie to be significant by Student's test."""
    tail = level / 2 if side == "two_sided" else level
    return -float(special.stdtrit(degrees_of_freedom, tail)) * standard_error


def detectable_effect(standard_error: float, distance: float, power: float) -> float:
    """Return the true effect whose estimate, if normal, lies beyond `distance` from zero with probability `power`."""
    return distance + float(special.ndtri(power)) * standard_error
