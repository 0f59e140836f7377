"""Single tests. Each gives the chance of so high and of so low a statistic, from which any side follows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from prereg.protocol.spec.inference import Side
from prereg.stats.metrics import SMALLEST_SPREAD, Floats

# A difference of two sums is rounding residue when it is this far below them.
_SCATTER_RESOLUTION = 1e-12


@dataclass(frozen=True)
class TestResult:
    """The outcome of one test. One that cannot be made has NaN figures and both p_values at 1."""

    estimate: float
    standard_error: float = math.nan
    statistic: float = math.nan
    greater: float = 1.0
    less: float = 1.0

    def p_values(self, side: Side) -> tuple[float, float]:
        """The p-value of the claim, and that of its opposite. A two-sided claim has no opposite."""
        if side == "two_sided":
            return min(2 * min(self.greater, self.less), 1.0), 1.0
        return (self.greater, self.less) if side == "greater" else (self.less, self.greater)


def effective_degrees_of_freedom(observations: int, bandwidth: int) -> float:
    """The degrees of freedom of a variance estimated with Bartlett weights, or with blocks, of this length."""
    return max(min(observations - 1, 1.5 * observations / bandwidth), 1)


def student(estimate: float, standard_error: float, freedom: float) -> TestResult:
    """Student's test that `estimate` is zero."""
    if not standard_error > SMALLEST_SPREAD or math.isnan(estimate):
        return TestResult(estimate)
    t = estimate / standard_error
    return TestResult(estimate, standard_error, t, float(special.stdtr(freedom, -t)), float(special.stdtr(freedom, t)))


def newey_west(estimate: float, influence: Floats, lags: int, overlap: int = 0) -> TestResult:
    """Test a mean over dates, given each date's centred contribution. With no lags, it clusters by date.

    Bartlett weights lose up to a third of the variance of labels that overlap. So the first `overlap` lags count in
    full, and what centring takes from the variance is put back. The result is never below Newey and West's own.
    """
    dates = len(influence)
    if dates < 2 * (lags + 1):
        return TestResult(estimate)
    products = np.array([(influence[lag:] * influence[: dates - lag]).sum() for lag in range(lags + 1)])
    remaining = np.arange(lags, 0, -1)
    variance, freedom = (
        products[0] + 2 * remaining / (lags + 1) @ products[1:],
        effective_degrees_of_freedom(dates, lags + 1),
    )
    if overlap:
        weights = np.minimum(remaining / (lags + 1 - overlap), 1)
        variance = max(variance, (products[0] + 2 * weights @ products[1:]) / (1 - (1 + 2 * weights.sum()) / dates))
        freedom = dates / float(1 + 2 * weights @ weights)
    return student(estimate, math.sqrt(max(variance, 0)) / dates, freedom)


def t_test(total: float, total_of_squares: float, count: float, against: float) -> TestResult:
    """The one-sample t-test, which takes observations to be independent."""
    if count < 2:
        return TestResult(total / count - against if count else math.nan)
    scatter = total_of_squares - total**2 / count
    variance = scatter / (count - 1) if scatter > _SCATTER_RESOLUTION * total_of_squares else 0.0
    return student(total / count - against, math.sqrt(variance / count), count - 1)


def binomial(successes: int, trials: int, rate: float) -> TestResult:
    """The exact binomial test, which takes trials to be independent."""
    if not trials or not 0 < rate < 1:
        return TestResult(math.nan)
    greater, less = special.bdtrc(successes - 1, trials, rate), special.bdtr(successes, trials, rate)
    error = math.sqrt(rate * (1 - rate) / trials)
    return TestResult(successes / trials - rate, error, successes, float(greater), float(less))


def kupiec(successes: int, trials: int, rate: float) -> TestResult:
    """Kupiec's likelihood-ratio test. Its two-sided p-value is the chi-square one."""
    if not trials or not 0 < rate < 1:
        return TestResult(math.nan)
    observed = successes / trials
    ratio = 2 * trials * float(special.rel_entr(observed, rate) + special.rel_entr(1 - observed, 1 - rate))
    z = math.copysign(math.sqrt(max(ratio, 0)), observed - rate)
    error = math.sqrt(rate * (1 - rate) / trials)
    return TestResult(observed - rate, error, ratio, float(special.ndtr(-z)), float(special.ndtr(z)))


def against_draws(observed: float, draws: Floats) -> TestResult:
    """Where a statistic falls among its draws under a null. An undefined draw counts against the claim."""
    defined = draws[~np.isnan(draws)]
    if math.isnan(observed) or len(defined) < 2:
        return TestResult(math.nan)
    ties = 1e-12 * max(1, abs(observed))
    if np.abs(defined - observed).max() <= ties:
        return TestResult(0.0)
    beyond = (~(draws < observed - ties)).sum(), (~(draws > observed + ties)).sum()
    greater, less = (float(1 + count) / (len(draws) + 1) for count in beyond)
    return TestResult(observed - float(defined.mean()), float(defined.std(ddof=1)), observed, greater, less)
