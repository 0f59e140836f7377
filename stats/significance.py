"""Tests of a single statistic. Each gives both tail probabilities, from which the p-value of any side follows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from prereg.protocol.spec.inference import Side
from prereg.stats.metrics import SMALLEST_SPREAD, Floats
from prereg.stats.skewness import NO_SKEWNESS, Skewness

DIRECTIONS: dict[Side, tuple[int, ...]] = {"greater": (+1,), "less": (-1,), "two_sided": (+1, -1)}
"""The signs of the effects that would support a claim."""

# A difference of two sums is rounding residue when it is this far below them.
_SCATTER_RESOLUTION = 1e-12
_TIE_TOLERANCE = 1e-12


class PValues(NamedTuple):
    """The p-value of a claim, and that of the opposite claim."""

    claim: float
    opposite: float


@dataclass(frozen=True)
class TestResult:
    """The result of one test. If the test could not be made, its standard error is NaN and both tails are 1."""

    __test__: ClassVar[bool] = False  # Keeps pytest from collecting this class.

    estimate: float
    """The observed value less its value under the null."""
    standard_error: float = math.nan
    statistic: float = math.nan
    greater: float = 1.0
    """The probability, under the null, of a statistic at least this high."""
    less: float = 1.0
    """The probability, under the null, of a statistic at least this low."""
    rests_on_few_blocks: bool = False
    """Whether the test asked for stronger evidence, because a few blocks of dates hold much of the variance."""

    def p_values(self, side: Side) -> PValues:
        """Return the p-values for a claim on this side. A two-sided claim has no opposite, so that one is 1."""
        if side == "greater":
            return PValues(claim=self.greater, opposite=self.less)
        if side == "less":
            return PValues(claim=self.less, opposite=self.greater)
        smaller_tail = min(self.greater, self.less)
        return PValues(claim=min(2 * smaller_tail, 1.0), opposite=1.0)


def p_within_margin(test: Callable[[float], TestResult], side: Side, margin: float) -> float:
    """Return the p-value of the claim that an effect falls short of `margin`, on each side that a hypothesis claims.

    Args:
        test: Tests that the true effect is the given value.
    """
    p_values = []
    if side != "less":
        p_values.append(test(margin).less)
    if side != "greater":
        p_values.append(test(-margin).greater)
    return max(p_values)


def effective_degrees_of_freedom(observations: int, bandwidth: int) -> float:
    """Return the degrees of freedom of a variance estimated with Bartlett weights, or blocks, of this length."""
    return max(min(observations - 1, 1.5 * observations / bandwidth), 1)


def student(
    estimate: float, standard_error: float, degrees_of_freedom: float, skewness: Skewness = NO_SKEWNESS
) -> TestResult:
    """Test that the true value of `estimate` is zero, by Student's t, with an allowance for any skewness given."""
    if math.isnan(estimate) or math.isnan(standard_error) or standard_error <= SMALLEST_SPREAD:
        return TestResult(estimate)
    t = estimate / standard_error
    greater = float(scipy.special.stdtr(degrees_of_freedom, -skewness.corrected(t, +1)))
    less = float(scipy.special.stdtr(degrees_of_freedom, -skewness.corrected(-t, -1)))
    return TestResult(estimate, standard_error, t, greater, less, skewness.rests_on_few_blocks)


def newey_west(
    estimate: float, influence: Floats, lags: int, overlap: int = 0, *, allow_for_skewness: bool = False
) -> TestResult:
    """Test that a mean over dates is zero, with a standard error that allows for autocorrelation.

    The usual Bartlett weights lose up to a third of the variance of labels that overlap. So the first `overlap` lags
    count in full, and what centring takes from the variance is put back. The variance is never below the usual one.

    Args:
        estimate: The mean.
        influence: Each date's centred contribution to it, shape (dates,).
        lags: How many autocovariances to include. With none, the test only clusters by date.
        overlap: At how many of the first lags labels share sessions. With none, this is Newey and West's own test.
        allow_for_skewness: Whether the p-values do, as a registered test's must. `skewness.py` says how.
    """
    dates = len(influence)
    if dates < 2 * (lags + 1):
        return TestResult(estimate)
    squares = (influence * influence).sum()
    lagged_products = np.array([(influence[lag:] * influence[:-lag]).sum() for lag in range(1, lags + 1)])
    taper = np.arange(lags, 0, -1)

    bartlett_weights = taper / (lags + 1)
    variance_of_sum = squares + (2 * bartlett_weights) @ lagged_products
    degrees_of_freedom = effective_degrees_of_freedom(dates, lags + 1)

    if overlap:
        weights = np.minimum(taper / (lags + 1 - overlap), 1)
        left_by_centring = 1 - (1 + 2 * weights.sum()) / dates
        corrected = (squares + (2 * weights) @ lagged_products) / left_by_centring
        variance_of_sum = max(variance_of_sum, corrected)
        degrees_of_freedom = dates / float(1 + (2 * weights) @ weights)

    standard_error = math.sqrt(max(variance_of_sum, 0)) / dates
    skewness = Skewness.of(influence, lags + 1) if allow_for_skewness else NO_SKEWNESS
    return student(estimate, standard_error, degrees_of_freedom, skewness)


def t_test(total: float, total_of_squares: float, count: float, against: float) -> TestResult:
    """Test that the mean of independent observations equals `against`, given their sum, sum of squares and count."""
    if count == 0:
        return TestResult(math.nan)
    estimate = total / count - against
    if count < 2:
        return TestResult(estimate)
    scatter = total_of_squares - total**2 / count
    if scatter <= _SCATTER_RESOLUTION * total_of_squares:
        return TestResult(estimate)
    variance = scatter / (count - 1)
    return student(estimate, math.sqrt(variance / count), count - 1)


def binomial(successes: int, trials: int, rate: float) -> TestResult:
    """Test that independent trials succeed at `rate`, by the exact binomial tails. The statistic is `successes`."""
    if trials == 0 or not 0 < rate < 1:
        return TestResult(math.nan)
    return TestResult(
        estimate=successes / trials - rate,
        standard_error=_standard_error_of_rate(rate, trials),
        statistic=successes,
        greater=float(scipy.special.bdtrc(successes - 1, trials, rate)),
        less=float(scipy.special.bdtr(successes, trials, rate)),
    )


def kupiec(successes: int, trials: int, rate: float) -> TestResult:
    """Test that independent trials succeed at `rate`, by Kupiec's likelihood ratio, which is the statistic.

    The tails are those of its signed square root, so the two-sided p-value is the usual chi-square one.
    """
    if trials == 0 or not 0 < rate < 1:
        return TestResult(math.nan)
    observed = successes / trials
    divergence = float(scipy.special.rel_entr(observed, rate) + scipy.special.rel_entr(1 - observed, 1 - rate))
    likelihood_ratio = 2 * trials * divergence
    z = math.copysign(math.sqrt(max(likelihood_ratio, 0)), observed - rate)
    return TestResult(
        estimate=observed - rate,
        standard_error=_standard_error_of_rate(rate, trials),
        statistic=likelihood_ratio,
        greater=float(scipy.special.ndtr(-z)),
        less=float(scipy.special.ndtr(z)),
    )


def _standard_error_of_rate(rate: float, trials: int) -> float:
    return math.sqrt(rate * (1 - rate) / trials)


def against_draws(observed: float, draws: Floats) -> TestResult:
    """Test a statistic by where it falls among its values in random draws under the null.

    Each tail is `(1 + draws at least as extreme) / (draws + 1)`. Ties and undefined (NaN) draws count as extreme in
    both tails, so they weigh against any claim. The estimate is `observed` less the mean of the draws.
    """
    defined = draws[~np.isnan(draws)]
    if math.isnan(observed) or len(defined) < 2:
        return TestResult(math.nan)
    tolerance = _TIE_TOLERANCE * max(1, abs(observed))
    if np.abs(defined - observed).max() <= tolerance:
        return TestResult(0.0)
    at_least_as_high = len(draws) - int((draws < observed - tolerance).sum())
    at_least_as_low = len(draws) - int((draws > observed + tolerance).sum())
    return TestResult(
        estimate=observed - float(defined.mean()),
        standard_error=float(defined.std(ddof=1)),
        statistic=observed,
        greater=(1 + at_least_as_high) / (len(draws) + 1),
        less=(1 + at_least_as_low) / (len(draws) + 1),
    )
