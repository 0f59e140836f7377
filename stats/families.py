"""Control of the family-wise error rate, and the verdicts that follow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from prereg.protocol.ledger.events import Verdict
from prereg.protocol.spec.inference import Side
from prereg.stats.metrics import SMALLEST_SPREAD, Floats
from prereg.stats.significance import effective_degrees_of_freedom

_MOST_UNDEFINED_DRAWS = 0.01


@dataclass(frozen=True)
class Simultaneous:
    """One hypothesis among those tested together. Each bound holds for all of them at once."""

    standard_error: float = math.nan
    p_value: float = 1.0
    p_opposite: float = 1.0
    lower: float = math.nan
    upper: float = math.nan


def max_t(
    estimates: Floats, draws: Floats, sides: Sequence[Side], level: float, sessions: int, block_sessions: int
) -> list[Simultaneous]:
    """Single-step tests from the largest standardised deviation in each joint draw (one row for each estimate).

    Blocks understate a variance by `block / sessions`, and estimate it with few degrees of freedom. Both are corrected
    for, or a short study would reject too often. So would a strategy with rare crashes, whose draws have a short tail
    on the side of the claim: the longer of the two tails is used for both.
    """
    usable = ~np.isnan(estimates) & (np.isnan(draws).mean(axis=1) <= _MOST_UNDEFINED_DRAWS)
    spread = np.zeros(len(estimates))
    spread[usable] = np.nanstd(draws[usable], axis=1, ddof=1)
    usable &= spread > SMALLEST_SPREAD
    results = [Simultaneous()] * len(estimates)
    if not usable.any():
        return results
    sign = np.array([-1.0 if side == "less" else 1.0 for side in sides])
    both = np.array([side == "two_sided" for side in sides])
    # An undefined draw counts as extreme in both directions.
    z = ((draws - estimates[:, None]) * sign[:, None])[usable] / spread[usable, None]
    toward, away = (
        np.sort(np.nan_to_num(np.where(both[usable, None], np.abs(z), direction * z), nan=np.inf).max(axis=0))
        for direction in (1, -1)
    )
    largest, freedom = np.maximum(toward, away), effective_degrees_of_freedom(sessions, block_sessions)
    rank = math.floor(level * (len(largest) + 1) + 1e-9)
    critical = float(special.stdtrit(freedom, special.ndtr(largest[-rank]))) if rank else math.inf

    def chance(t: float) -> float:
        normal = -special.ndtri(special.stdtr(freedom, -t))
        return float(1 + len(largest) - np.searchsorted(largest, normal)) / (len(largest) + 1)

    for index in np.flatnonzero(usable).tolist():
        estimate, error = float(estimates[index]), float(spread[index]) / math.sqrt(1 - block_sessions / sessions)
        t = abs(estimate) / error if both[index] else sign[index] * estimate / error
        opposite, reach = 1.0 if both[index] else chance(-t), critical * error
        results[index] = Simultaneous(error, chance(t), opposite, estimate - reach, estimate + reach)
    return results


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(p) for p in np.minimum(adjusted, 1)]


def verdict(adjusted_p: float, adjusted_p_opposite: float, level: float) -> Verdict:
    """Supported or contradicted at the family's level, or else inconclusive."""
    if adjusted_p <= level + 1e-12:
        return "supported"
    return "contradicted" if adjusted_p_opposite <= level + 1e-12 else "inconclusive"


def detectable_effect(standard_error: float, distance: float, power: float) -> float:
    """The true effect whose estimate lies further than `distance` from zero with chance `power`."""
    return distance + float(special.ndtri(power)) * standard_error


def margin(standard_error: float, level: float, side: Side, freedom: float = math.inf) -> float:
    """The distance from zero at which an estimate is significant by Student's test."""
    return -float(special.stdtrit(freedom, level / 2 if side == "two_sided" else level)) * standard_error
