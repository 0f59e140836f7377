"""Tests one claim about all the specifications of a grid: that it holds for any, for most, or for all of them.

Each claim needs some number of the specifications to pass. If it needs them all, the largest unadjusted p-value is
already valid, since the claim is false as soon as one part is. Otherwise it rests on the stepdown, whose rejections are
all true but for a chance of the level, and so is any count of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from prereg.protocol.spec.inference import Side
from prereg.stats.bootstrap import Resampler
from prereg.stats.metrics import Floats
from prereg.stats.significance import DIRECTIONS
from prereg.stats.stepdown import Claim, Family
from prereg.stats.studentised import Tails, studentise

Quantifier = Literal["any", "most", "all"]


@dataclass(frozen=True)
class GridResult:
    """The result for a whole grid. The defaults mean that none of its specifications could be tested."""

    needed: int
    """How many specifications must pass."""
    tested: int = 0
    estimate: float = math.nan
    """That of the specification in place `needed`, counting from the one that favours the claim most."""
    standard_error: float = math.nan
    """That specification's own. It makes no allowance for how the specification was picked."""
    p_value: float = 1.0
    p_opposite: float = 1.0
    """The p-value of the claim that so many lie on the other side that too few are left."""
    p_margin: float = 1.0
    """The p-value of the claim that they all fall short of the margin, or for `most` that most do."""


def needed(quantifier: Quantifier, specifications: int) -> int:
    """Return how many of a grid's specifications must pass."""
    return {"any": 1, "most": specifications // 2 + 1, "all": specifications}[quantifier]


def over_grid(family: Family, quantifier: Quantifier, side: Side) -> GridResult:
    """Combine the tests of the same claim about every specification.

    A specification that cannot be tested never passes, and the others' adjusted p-values are raised in proportion, so
    that its absence does not help them.

    Args:
        family: A claim for each specification, all with this `side` and the same margin.
    """
    total = family.size
    count = needed(quantifier, total)
    tested = list(family.results().values())
    if not tested:
        return GridResult(count)

    def at_least(count: int, adjusted: list[float]) -> float:
        if count > len(tested):
            return 1.0
        return min(sorted(adjusted)[count - 1] * total / len(tested), 1.0)

    def every_one(unadjusted: list[float]) -> float:
        return max(unadjusted) if len(tested) == total else 1.0

    alone = [result.alone for result in tested if result.alone]
    if quantifier == "all":
        p_value = every_one([each.p_value for each in alone])
    else:
        p_value = at_least(count, [result.p_value for result in tested])
    if quantifier == "any":
        p_opposite = every_one([each.p_opposite for each in alone])
    else:
        p_opposite = at_least(total - count + 1, [result.p_opposite for result in tested])
    if quantifier == "most":
        p_margin = at_least(count, [result.p_margin for result in tested])
    else:
        p_margin = every_one([each.p_margin for each in alone])

    directions = DIRECTIONS[side]
    alone.sort(key=lambda each: max(direction * each.estimate for direction in directions), reverse=True)
    deciding = alone[min(count, len(alone)) - 1]
    return GridResult(count, len(tested), deciding.estimate, deciding.standard_error, p_value, p_opposite, p_margin)


def effects_needed(claims: Sequence[Claim], quantifier: Quantifier, resampler: Resampler, level: float) -> Floats:
    """Return, for each draw, the true effect that every specification would need for the claim to be supported.

    The draws stand for other samples, so the share of them below an effect is the test's power at that effect. Later
    steps of the stepdown are left out, which understates the power of `most` a little.

    Returns:
        Shape (draws,). Infinite where no effect would do.
    """
    directions = DIRECTIONS[claims[0].side]
    count = needed(quantifier, len(claims))
    tested = [each for each in studentise((claim.statistic for claim in claims), resampler) if each.is_testable]
    if count > len(tested):
        return np.full(resampler.draws, math.inf)
    tails = [Tails.of(each.pivots, directions[0]) for each in tested]
    tail_level = level / len(directions) * len(tested) / len(claims)
    if quantifier == "all":
        critical_values = [each.critical_value(tail_level) for each in tails]
    else:
        critical_values = [reduce(Tails.with_claim, tails).critical_value(tail_level)] * len(tested)
    by_specification = [
        each.observed.standard_error * (critical_value - directions[0] * np.nan_to_num(each.pivots))
        for each, critical_value in zip(tested, critical_values, strict=True)
    ]
    effects: Floats = np.partition(by_specification, count - 1, axis=0)[count - 1]
    return effects
