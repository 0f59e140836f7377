"""The studentised circular block bootstrap: the test and the interval of one statistic.

The estimate's t statistic is compared with `(value in a draw - estimate) / standard error in that draw`, which we call
a pivot. A `direction` is +1 for a claim that the true value is above a number, and -1 for one that it is below.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from prereg.stats import draw_errors
from prereg.stats.bootstrap import Interval, Resampler
from prereg.stats.metrics import SMALLEST_SPREAD, Floats, circular_sums, sum_of_products
from prereg.stats.significance import TestResult
from prereg.stats.skewness import NO_SKEWNESS, Skewness, lowered, raised
from prereg.stats.statistic import NOTHING_UNSEEN, Statistic, Term, Unseen

_LARGEST_UNDEFINED_SHARE = 0.01
# Keeps rounding from changing a count that should be whole.
_RANK_TOLERANCE = 1e-9
# A draw whose variance is this far below the sample's holds none of the sessions on which the statistic moves.
_SMALLEST_VARIANCE_SHARE = 1e-6
# Products of block sums lose too many digits where terms cancel to this share of their own size.
_SMALLEST_SHARE_AFTER_CANCELLING = 1e-4
_MOST_SERIES_FOR_PRODUCTS = 12
_MOST_STATISTICS_IN_BATCH = 48
_MOST_PIVOTS_IN_BATCH = 2**20


@dataclass(frozen=True)
class Observed:
    """A statistic in the sample."""

    estimate: float
    standard_error: float
    """NaN if the estimate is undefined, and 0 if it has no sampling error."""
    skewness: Skewness
    unseen: Unseen = NOTHING_UNSEEN
    """As in `Statistic`. Each part counts against the claim that it would weaken, and never helps the opposite one."""

    @classmethod
    def of(cls, statistic: Statistic, block_sessions: int) -> Self:
        """Find the standard error from the sums of the statistic's influence over the blocks from every start."""
        _, influence = statistic.linearised()
        return cls.of_block_sums(statistic, circular_sums(influence, block_sessions), block_sessions)

    @classmethod
    def of_block_sums(cls, statistic: Statistic, sums: Floats, block_sessions: int) -> Self:
        """Find it from those sums, shape (sessions,)."""
        estimate = statistic.estimate
        standard_error = math.sqrt(sum_of_products(sums, sums) / block_sessions) / len(sums)
        if standard_error <= SMALLEST_SPREAD:
            return cls(estimate, 0.0, NO_SKEWNESS, statistic.unseen)
        return cls(estimate, standard_error, Skewness.of_block_sums(sums, block_sessions), statistic.unseen)

    @property
    def varies(self) -> bool:
        """Whether the estimate is defined, and would differ from sample to sample."""
        return self.standard_error > 0

    def t(self, direction: int, value: float = 0.0) -> float:
        """Return the t statistic for a claim that the truth lies beyond `value`, less the allowances."""
        t = direction * (self._cautious_estimate(direction) - value) / self.standard_error
        return lowered(t, self.skewness.unseen_against(direction))

    def bound(self, direction: int, critical_value: float) -> float:
        """Return the value at which `t` equals the critical value: a lower bound for +1, and an upper one for -1."""
        distance = raised(critical_value, self.skewness.unseen_against(direction)) * self.standard_error
        return self._cautious_estimate(direction) - direction * distance

    def _cautious_estimate(self, direction: int) -> float:
        if direction > 0:
            return self.estimate - self.unseen.lower
        return self.estimate + self.unseen.higher


@dataclass(frozen=True)
class Tails:
    """The null distribution of a claim's t statistic, or of the largest among several claims.

    A p-value is the tail toward the claim, or the mean of both tails if that is larger. The first alone rejects too
    often where the sample's skewness favours the claim, and the second alone where it opposes it.
    """

    toward: Floats
    """Each draw's pivot in the claim's direction, shape (draws,). An undefined one is infinite in both arrays."""
    away: Floats

    @classmethod
    def of(cls, pivots: Floats, direction: int) -> Self:
        """Orient one statistic's pivots for a claim."""
        rising = np.fmin(pivots, np.inf)
        falling = np.fmin(-pivots, np.inf)
        return cls(rising, falling) if direction > 0 else cls(falling, rising)

    def reversed(self) -> "Tails":
        """Return one statistic's distribution for the opposite claim."""
        return Tails(self.away, self.toward)

    def with_claim(self, other: "Tails") -> "Tails":
        """Return the distribution of the larger of two t statistics, on the same draws."""
        return Tails(np.maximum(self.toward, other.toward), np.maximum(self.away, other.away))

    def p_value(self, t: float) -> float:
        """Return the p-value of a t statistic. It is 1 unless the statistic favours the claim."""
        toward = int(np.count_nonzero(self.toward >= t))
        away = int(np.count_nonzero(self.away >= t))
        return p_value_of_counts(t, toward, away, len(self.toward))

    def critical_value(self, level: float) -> float:
        """Return the t beyond which the p-value is at most `level`. It is infinite if too few draws are defined."""
        return self.critical_values(level)[0]

    def critical_values(self, level: float) -> tuple[float, float]:
        """Return that, and the same for `reversed`."""
        allowed = level * (len(self.toward) + 1) + _RANK_TOLERANCE
        if allowed < 1:
            return math.inf, math.inf
        of_both = _nth_largest(np.concatenate([self.toward, self.away]), math.floor(2 * allowed))
        toward = _nth_largest(self.toward.copy(), math.floor(allowed))
        away = _nth_largest(self.away.copy(), math.floor(allowed))
        return max(toward, of_both, 0.0), max(away, of_both, 0.0)


def _nth_largest(scratch: Floats, rank: int) -> float:
    """This reorders `scratch`."""
    scratch.partition(len(scratch) - rank)
    return float(scratch[-rank])


def p_value_of_counts(t: float, toward: int, away: int, draws: int) -> float:
    """Return the p-value of a t statistic, given how many draws reach it in each of `Tails`."""
    if not t > 0:
        return 1.0
    return max(1 + toward, (1 + toward + away) / 2) / (draws + 1)


@dataclass(frozen=True)
class Studentised:
    """A statistic in the sample, and in each draw."""

    observed: Observed
    pivots: Floats
    """Shape (draws,). NaN where the draw's statistic is undefined or has no standard error."""
    undefined_draws: int
    """In how many draws the statistic itself is undefined."""

    @cached_property
    def is_testable(self) -> bool:
        """Whether the estimate varies, and at least 99% of the draws have a pivot."""
        share_undefined = int(np.count_nonzero(np.isnan(self.pivots))) / len(self.pivots)
        return self.observed.varies and share_undefined <= _LARGEST_UNDEFINED_SHARE

    def test(self, value: float = 0.0) -> TestResult:
        """Test that the statistic's true value is `value`."""
        observed = self.observed
        difference = observed.estimate - value
        if not self.is_testable:
            return TestResult(difference)
        tails = Tails.of(self.pivots, +1)
        return TestResult(
            estimate=difference,
            standard_error=observed.standard_error,
            statistic=difference / observed.standard_error,
            greater=tails.p_value(observed.t(+1, value)),
            less=tails.reversed().p_value(observed.t(-1, value)),
            rests_on_few_blocks=observed.skewness.rests_on_few_blocks,
        )

    def interval(self, coverage: float = 0.95) -> Interval:
        """Return the values that a two-sided test would not reject. Both ends are NaN if it cannot be made.

        That includes an estimate that does not vary: a rule that never acted in the sample may act in another.
        """
        if not self.is_testable:
            return Interval(math.nan, math.nan)
        observed = self.observed
        tail = (1 - coverage) / 2
        for_lower, for_upper = Tails.of(self.pivots, +1).critical_values(tail)
        lower = observed.bound(+1, for_lower)
        upper = observed.bound(-1, for_upper)
        if math.isinf(lower) or math.isinf(upper):
            return Interval(math.nan, math.nan)
        return Interval(lower, upper)


def studentise(statistics: Iterable[Statistic], resampler: Resampler) -> Iterator[Studentised]:
    """Resample each statistic on the same draws. They are read, and their results yielded, a few dozen at a time."""
    remaining = iter(statistics)
    size = min(math.ceil(_MOST_PIVOTS_IN_BATCH / resampler.draws), _MOST_STATISTICS_IN_BATCH)
    while batch := list(islice(remaining, size)):
        yield from _studentise_batch(batch, resampler)


def _studentise_batch(statistics: Sequence[Statistic], resampler: Resampler) -> Iterator[Studentised]:
    small = [statistic for statistic in statistics if _count_of_series(statistic) <= _MOST_SERIES_FOR_PRODUCTS]
    terms = dict.fromkeys(term for statistic in small for term in statistic.terms)
    block_sums = {term: draw_errors.centred_block_sums(term, resampler) for term in terms}
    observed = {statistic: _observed(statistic, block_sums, resampler) for statistic in small}
    quick = [statistic for statistic in small if _keeps_digits(statistic, observed[statistic])]
    by_products = {}
    if quick:
        found = draw_errors.from_products([statistic.terms for statistic in quick], block_sums, resampler)
        by_products = dict(zip(quick, found, strict=True))

    for statistic in statistics:
        seen = observed.get(statistic) or Observed.of(statistic, resampler.block_sessions)
        if not seen.varies:
            undefined_draws = resampler.draws if math.isnan(seen.estimate) else 0
            yield Studentised(seen, np.full(resampler.draws, np.nan), undefined_draws)
            continue
        values, variances = by_products.get(statistic) or draw_errors.block_by_block(statistic.terms, resampler)
        has_error = variances > _SMALLEST_VARIANCE_SHARE * seen.standard_error**2
        pivots = (values - seen.estimate) / np.sqrt(np.where(has_error, variances, np.nan))
        yield Studentised(seen, pivots, int(np.count_nonzero(np.isnan(values))))


def _count_of_series(statistic: Statistic) -> int:
    return sum(len(term.in_sample.means) for term in statistic.terms)


def _observed(statistic: Statistic, block_sums: Mapping[Term, Floats], resampler: Resampler) -> Observed:
    """Return `Observed.of` the statistic, from the block sums that its draws need too."""
    sums = np.zeros(resampler.sessions)
    for term, weight in statistic.terms.items():
        whole_blocks = block_sums[term][:, : resampler.sessions]
        sums += np.einsum("s,sn->n", weight * term.in_sample.gradient, whole_blocks)
    return Observed.of_block_sums(statistic, sums, resampler.block_sessions)


def _keeps_digits(statistic: Statistic, observed: Observed) -> bool:
    """Return whether a statistic varies, and `draw_errors.from_products` is accurate for it."""
    size = sum(abs(weight) * term.in_sample.size for term, weight in statistic.terms.items())
    smallest_error = _SMALLEST_SHARE_AFTER_CANCELLING * size / math.sqrt(len(statistic.linear))
    return observed.varies and observed.standard_error > smallest_error
