"""Romano and Wolf's stepdown: tests a family of claims on shared draws of the studentised bootstrap.

Each claim's t statistic is compared with the largest pivot, in each draw, among the claims that are no stronger
than it. `maxima.py` counts those draws without keeping the pivots, so a family may hold any number of claims.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Literal, NamedTuple, Self

import numpy as np

from prereg.protocol.spec.inference import Side
from prereg.stats.bootstrap import Resampler
from prereg.stats.maxima import Reached
from prereg.stats.significance import DIRECTIONS, p_within_margin
from prereg.stats.statistic import Statistic
from prereg.stats.studentised import Studentised, Tails, p_value_of_counts, studentise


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


class Member(NamedTuple):
    """A claim, with its statistic resampled."""

    number: int
    """Tells it from the others of its family."""
    resampled: Studentised
    side: Side
    margin: float | None


class _Step(NamedTuple):
    """One comparison in a stepdown."""

    number: int
    """Its member's."""
    t: float
    tails: Tails


@dataclass
class _Stepdown:
    """What is kept of some comparisons that are adjusted for one another."""

    numbers: list[int]
    t: list[float]
    toward: Reached
    away: Reached
    largest: Tails
    """The distribution of the largest t statistic of them all."""

    @classmethod
    def of(cls, steps: Sequence[_Step]) -> Self:
        t = np.array([step.t for step in steps])
        toward = np.array([step.tails.toward for step in steps])
        away = np.array([step.tails.away for step in steps])
        largest = Tails(toward.max(axis=0), away.max(axis=0))
        return cls([step.number for step in steps], t.tolist(), Reached.of(t, toward), Reached.of(t, away), largest)

    def add(self, other: Self) -> None:
        self.numbers += other.numbers
        self.t += other.t
        self.toward = self.toward.joined(other.toward)
        self.away = self.away.joined(other.away)
        self.largest = self.largest.with_claim(other.largest)

    def p_values(self) -> dict[int, float]:
        """Return each member's adjusted p-value. One with two steps, which must both pass, has the larger."""
        t = np.array(self.t)
        toward = self.toward.counts(t).tolist()
        away = self.away.counts(t).tolist()
        draws = len(self.largest.toward)
        # No claim may pass unless every stronger one has.
        by_member = {}
        so_far = 0.0
        for step in np.argsort(-t).tolist():
            so_far = max(so_far, p_value_of_counts(self.t[step], toward[step], away[step], draws))
            by_member[self.numbers[step]] = so_far
        return by_member


_Question = Literal["claim", "opposite", "margin"]


@dataclass
class Family:
    """Claims that are tested together. Their opposites are a second family, and their margins a third.

    It holds no draws of any one claim. Parts of it may be made apart, and added in any order.
    """

    size: int = 0
    """How many claims it has, including those that cannot be tested. They do not count against the others."""
    alone: dict[int, Alone] = field(default_factory=dict)
    """By number, for the claims that can be tested."""
    _stepdowns: dict[_Question, _Stepdown] = field(default_factory=dict)

    @classmethod
    def of(cls, members: Sequence[Member]) -> Self:
        """Return the family of some claims that were resampled on the same draws."""
        testable = [member for member in members if member.resampled.is_testable]
        steps = defaultdict(list)
        for member in testable:
            for question, step in _steps(member):
                steps[question].append(step)
        alone = {member.number: _alone(member) for member in testable}
        return cls(len(members), alone, {question: _Stepdown.of(each) for question, each in steps.items()})

    def add(self, other: "Family") -> None:
        """Take over the claims of another family, which has the same draws and other numbers."""
        self.size += other.size
        self.alone |= other.alone
        for question, part in other._stepdowns.items():
            if question in self._stepdowns:
                self._stepdowns[question].add(part)
            else:
                self._stepdowns[question] = part

    def results(self) -> dict[int, Simultaneous]:
        """Return the p-values of each claim that can be tested, in the order of their numbers. There are no bounds."""
        adjusted = {question: each.p_values() for question, each in self._stepdowns.items()}
        return {
            number: Simultaneous(
                p_value=max(adjusted["claim"][number], alone.p_value),
                p_opposite=adjusted.get("opposite", {}).get(number, 1.0),
                p_margin=adjusted.get("margin", {}).get(number, 1.0),
                alone=alone,
            )
            for number, alone in sorted(self.alone.items())
        }

    def bound(self, member: Member, direction: int, level: float) -> float:
        """Return a testable member's lower bound for a direction of +1, and its upper bound for -1."""
        directions = DIRECTIONS[member.side]
        if direction in directions:
            # A two-sided claim's own test, of two separate tails, can be stricter than its family's.
            own = Tails.of(member.resampled.pivots, direction).critical_value(level / len(directions))
            critical_value = max(self._stepdowns["claim"].largest.critical_value(level), own)
        else:
            critical_value = self._stepdowns["opposite"].largest.critical_value(level)
        return member.resampled.observed.bound(direction, critical_value)


def members_of(claims: Sequence[Claim], resampler: Resampler) -> list[Member]:
    """Resample some claims, and number them from 0."""
    resampled = studentise((claim.statistic for claim in claims), resampler)
    numbered = enumerate(zip(claims, resampled, strict=True))
    return [Member(number, drawn, claim.side, claim.margin) for number, (claim, drawn) in numbered]


def stepdown(claims: Sequence[Claim], resampler: Resampler, level: float) -> list[Simultaneous]:
    """Test claims together, so that the chance of any false support is at most `level`.

    Args:
        level: Sets the bounds. The p-values do not depend on it.
    """
    members = members_of(claims, resampler)
    family = Family.of(members)
    results = [Simultaneous()] * len(claims)
    for number, result in family.results().items():
        lower = family.bound(members[number], +1, level)
        upper = family.bound(members[number], -1, level)
        results[number] = replace(result, lower=lower, upper=upper)
    return results


def _steps(member: Member) -> Iterator[tuple[_Question, _Step]]:
    """Yield each comparison that a claim makes, with the stepdown that it belongs to."""
    t = member.resampled.observed.t
    tails = {direction: Tails.of(member.resampled.pivots, direction) for direction in DIRECTIONS[member.side]}
    yield "claim", _Step(member.number, max(map(t, tails)), reduce(Tails.with_claim, tails.values()))
    for direction, own in tails.items():
        if len(tails) == 1:
            yield "opposite", _Step(member.number, t(-direction), own.reversed())
        if member.margin is not None:
            yield "margin", _Step(member.number, t(-direction, direction * member.margin), own.reversed())


def _alone(member: Member) -> Alone:
    resampled = member.resampled
    p_values = resampled.test().p_values(member.side)
    p_margin = 1.0 if member.margin is None else p_within_margin(resampled.test, member.side, member.margin)
    observed = resampled.observed
    return Alone(observed.estimate, observed.standard_error, p_values.claim, p_values.opposite, p_margin)
