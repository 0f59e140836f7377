"""Romano and Wolf's stepdown: tests a family of claims on shared draws of the studentised bootstrap.

Each claim's t statistic is compared with the largest pivot, in each draw, among the claims that are no stronger
than it. Going from the weakest claim to the strongest, that is a running maximum. So memory does not grow with the
number of claims times the number of draws, and a family may hold thousands.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import tee
from typing import NamedTuple

from prereg.protocol.spec.inference import Side
from prereg.stats.bootstrap import Resampler
from prereg.stats.metrics import Floats
from prereg.stats.significance import DIRECTIONS, p_within_margin
from prereg.stats.statistic import Statistic
from prereg.stats.studentised import Observed, Studentised, Tails, studentise

_MOST_PIVOTS_KEPT = 2**24
"""Beyond this many, pivots are drawn again each time that they are needed."""


class Claim(NamedTuple):
    """That the true value of a statistic lies on one side of zero."""

    statistic: Statistic
    side: Side
    margin: float | None = None
    """The smallest effect worth having, if the effect is also to be tested for being smaller."""


class Alone(NamedTuple):
    """What a claim's own test says, with no adjustment for the others."""

    estimate: float
    standard_error: float
    p_value: float
    p_opposite: float
    p_margin: float


@dataclass(frozen=True)
class Simultaneous:
    """The result for one claim among several tested together. The defaults mean that it could not be tested."""

    p_value: float = 1.0
    """Adjusted for the whole family, as the next two are."""
    p_opposite: float = 1.0
    """The p-value of the opposite claim."""
    p_margin: float = 1.0
    """The p-value of the claim that the effect is smaller than its margin."""
    lower: float = math.nan
    """With `upper`, bounds on the true value. `families.coverage` gives the chance that all of a family's hold."""
    upper: float = math.nan
    alone: Alone | None = None


class _Member(NamedTuple):
    """What is kept of a claim that can be tested."""

    observed: Observed
    directions: tuple[int, ...]
    margin: float | None
    alone: Alone
    critical_value_alone: dict[int, float]
    """By direction. A two-sided claim's own test, of two separate tails, can be stricter than its family's."""


class _Step(NamedTuple):
    """One comparison in a stepdown."""

    t: float
    member: int
    directions: tuple[int, ...]


def stepdown(claims: Sequence[Claim], resampler: Resampler, level: float) -> list[Simultaneous]:
    """Test claims together, so that the chance of any false support is at most `level`.

    Their opposites are a second family at that level, and their margins a third. A claim that cannot be tested does
    not count against the others.

    Args:
        claims: A sequence that builds each claim when it is indexed keeps only a few dozen in memory.
        level: Sets the bounds. The p-values do not depend on it.
    """
    family = _Family(claims, resampler, level)
    of_claims = []
    of_opposites = []
    of_margins = []
    for index, member in family.members.items():
        t = member.observed.t
        of_claims.append(_Step(max(map(t, member.directions)), index, member.directions))
        for direction in member.directions:
            if len(member.directions) == 1:
                of_opposites.append(_Step(t(-direction), index, (-direction,)))
            if member.margin is not None:
                of_margins.append(_Step(t(-direction, direction * member.margin), index, (-direction,)))

    claimed = family.step_down(of_claims)
    opposite = family.step_down(of_opposites)
    within_margin = family.step_down(of_margins)

    results = [Simultaneous()] * len(claims)
    for index, member in family.members.items():
        bounds = {}
        for direction in (+1, -1):
            if direction in member.directions:
                critical_value = max(claimed.critical_value, member.critical_value_alone[direction])
            else:
                critical_value = opposite.critical_value
            bounds[direction] = member.observed.bound(direction, critical_value)
        results[index] = Simultaneous(
            p_value=max(claimed.p_values[index], member.alone.p_value),
            p_opposite=opposite.p_values.get(index, 1.0),
            p_margin=within_margin.p_values.get(index, 1.0),
            lower=bounds[+1],
            upper=bounds[-1],
            alone=member.alone,
        )
    return results


class _Adjusted(NamedTuple):
    """What one stepdown found."""

    p_values: dict[int, float]
    """By member. One with two steps, which must both pass, has the larger."""
    critical_value: float
    """Of the largest t statistic among all the steps."""


def _tails(pivots: Floats, directions: tuple[int, ...]) -> Tails:
    return reduce(Tails.with_claim, (Tails.of(pivots, direction) for direction in directions))


class _Family:
    """The claims that can be tested, by their position among all the claims."""

    def __init__(self, claims: Sequence[Claim], resampler: Resampler, level: float) -> None:
        self._claims = claims
        self._resampler = resampler
        self._level = level
        self._keeps_pivots = len(claims) * resampler.draws <= _MOST_PIVOTS_KEPT
        self._kept: dict[int, Floats] = {}
        self.members: dict[int, _Member] = {}
        in_order, to_resample = tee(claims)
        results = studentise((claim.statistic for claim in to_resample), resampler)
        for index, (claim, resampled) in enumerate(zip(in_order, results, strict=True)):
            if resampled.is_testable:
                self.members[index] = self._member(claim, resampled)
                if self._keeps_pivots:
                    self._kept[index] = resampled.pivots

    def step_down(self, steps: list[_Step]) -> _Adjusted:
        """Adjust the p-values of these comparisons for one another."""
        weakest_first = sorted(steps)
        largest: Tails | None = None
        p_values = []
        for step, pivots in zip(weakest_first, self._pivots(weakest_first), strict=True):
            own = _tails(pivots, step.directions)
            largest = largest.with_claim(own) if largest else own
            p_values.append(largest.p_value(step.t))

        # No claim may pass unless every stronger one has.
        by_member = {}
        so_far = 0.0
        for step, p_value in zip(reversed(weakest_first), reversed(p_values), strict=True):
            so_far = max(so_far, p_value)
            by_member[step.member] = so_far
        return _Adjusted(by_member, largest.critical_value(self._level) if largest else math.inf)

    def _member(self, claim: Claim, resampled: Studentised) -> _Member:
        directions = DIRECTIONS[claim.side]
        tail = self._level / len(directions)
        observed = resampled.observed
        p_values = resampled.test().p_values(claim.side)
        p_margin = 1.0 if claim.margin is None else p_within_margin(resampled.test, claim.side, claim.margin)
        return _Member(
            observed=observed,
            directions=directions,
            margin=claim.margin,
            alone=Alone(observed.estimate, observed.standard_error, p_values.claim, p_values.opposite, p_margin),
            critical_value_alone={
                direction: Tails.of(resampled.pivots, direction).critical_value(tail) for direction in directions
            },
        )

    def _pivots(self, steps: list[_Step]) -> Iterator[Floats]:
        """Yield the pivots of each step's statistic."""
        if self._keeps_pivots:
            return (self._kept[step.member] for step in steps)
        statistics = (self._claims[step.member].statistic for step in steps)
        return (resampled.pivots for resampled in studentise(statistics, self._resampler))
