"""Measures of how much of a result could come from selection alone.

For picking the best of many strategies, there are the deflated Sharpe ratio and Hansen's test of superior predictive
ability. For a model that picks which trades to take, there are draws of selections made with no skill.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prereg.stats.metrics import SMALLEST_SPREAD, Floats, mean_over_spread

SELECTIONS = ("random_selection", "shifted_selection")
"""The names of the two series that `selection_draws` gives. A bundle stores them as columns, in this order."""

_NORMAL = statistics.NormalDist()
_CELLS_IN_CHUNK = 2**18


class Deflated(NamedTuple):
    """A Sharpe ratio, judged against the best of some worthless trials."""

    expected_best: float
    """The highest Sharpe ratio, per session, that so many trials would be expected to give by luck."""
    probability: float
    """One minus the p-value of a test that the true Sharpe ratio is at most `expected_best`. It is not the chance that
    the strategy has skill."""


@dataclass(frozen=True)
class Moments:
    """What the deflated Sharpe ratio needs of one strategy's returns. The figures are NaN if those do not vary."""

    sessions: int
    sharpe: float
    """Per session, and not annualised."""
    skewness: float
    kurtosis: float
    """Not the excess: a normal distribution has 3."""

    @classmethod
    def of(cls, excess: Floats) -> Self:
        """Measure returns in excess of cash, shape (sessions,)."""
        sharpe = mean_over_spread(excess)
        if math.isnan(sharpe):
            return cls(len(excess), math.nan, math.nan, math.nan)
        z = (excess - excess.mean()) / excess.std()
        return cls(len(excess), sharpe, skewness=float((z * z * z).mean()), kurtosis=float((z * z * z * z).mean()))

    def deflated_sharpe(self, trials: int, trial_variance: float = 0.0) -> Deflated:
        """Compute the deflated Sharpe ratio of Bailey and López de Prado.

        Args:
            trials: How many strategies it was compared with on these sessions, itself included and yardsticks not.
            trial_variance: The variance of their Sharpe ratios, per session. The sampling variance of one worthless
                trial's is used if that is larger, and so by default.
        """
        sampling_variance = 1 / (self.sessions - 1)
        expected_best = _expected_best_sharpe(trials, max(trial_variance, sampling_variance))
        sharpe = self.sharpe
        sharpe_variance = (1 - self.skewness * sharpe + (self.kurtosis - 1) / 4 * sharpe**2) / (self.sessions - 1)
        if not sharpe_variance > 0:
            return Deflated(expected_best, math.nan)
        return Deflated(expected_best, _NORMAL.cdf((sharpe - expected_best) / math.sqrt(sharpe_variance)))


def variance_of_trials(sharpes: Iterable[float]) -> float:
    """Return the sample variance of the Sharpe ratios that are not NaN, or 0 if there are fewer than two.

    The sum is exact, so their order changes no digit.
    """
    defined = [float(sharpe) for sharpe in sharpes if not math.isnan(sharpe)]
    if len(defined) < 2:
        return 0.0
    return statistics.variance(defined)


def deflated_sharpe(excess: Floats, trials: int, trial_variance: float = 0.0) -> Deflated:
    """Return `Moments.deflated_sharpe` of some returns in excess of cash."""
    return Moments.of(excess).deflated_sharpe(trials, trial_variance)


def _expected_best_sharpe(trials: int, trial_variance: float) -> float:
    """Approximate the expected maximum of independent normal Sharpe ratios whose true value is zero."""
    if trials <= 1:
        return 0.0
    lower_quantile = -_NORMAL.inv_cdf(1 / trials)
    upper_quantile = -_NORMAL.inv_cdf(1 / (trials * math.e))
    return math.sqrt(trial_variance) * ((1 - np.euler_gamma) * lower_quantile + np.euler_gamma * upper_quantile)


class HansenPValues(NamedTuple):
    """The p-value of Hansen's test is `consistent`. The other two bound it."""

    lower: float
    consistent: float
    upper: float


class HansenResult(NamedTuple):
    """The result of the test of superior predictive ability."""

    distinct_strategies: int
    """How many were tested. If none, the p-values are NaN."""
    p_values: HansenPValues


def predictive_ability(benchmark: Floats, returns: Floats, block_sessions: int, draws: int, seed: int) -> HansenResult:
    """Run Hansen's test that no strategy has a higher mean return than the benchmark, by circular block bootstrap.

    Args:
        benchmark: Its returns, shape (sessions,).
        returns: The strategies' returns, shape (sessions, strategies).
    """
    from arch.bootstrap import SPA

    # `arch` gives p = 0 for a strategy that equals the benchmark, so those are removed first, and so are repeats.
    distinct: list[Floats] = []
    for strategy in returns.T:
        if all((strategy - other).std() > SMALLEST_SPREAD for other in (benchmark, *distinct)):
            distinct.append(strategy)
    if not distinct:
        return HansenResult(0, HansenPValues(math.nan, math.nan, math.nan))

    # `arch` compares losses, so returns are negated.
    losses = -np.column_stack(distinct)
    test = SPA(-benchmark, losses, block_sessions, draws, bootstrap="circular", studentize=True, seed=seed)
    test.compute()
    p_values = HansenPValues(
        lower=float(test.pvalues["lower"]),
        consistent=float(test.pvalues["consistent"]),
        upper=float(test.pvalues["upper"]),
    )
    return HansenResult(len(distinct), p_values)


def selection_draws(returns: Floats, taken: NDArray[np.bool_], draws: int, seed: int) -> dict[str, Floats]:
    """Draw selections of as many trades as a model took, with no skill, and return each one's Sharpe ratio per trade.

    `random_selection` picks trades anywhere. `shifted_selection` slides the model's own choices round in time, which
    keeps their runs, and so the overlap of neighbouring trades.

    Args:
        returns: The net return of every event that could have been traded, in time order, shape (events,).
        taken: Which of them the model took, in the same shape.

    Returns:
        For each of `SELECTIONS`, the mean return over its standard deviation, shape (draws,). It is NaN where the
        selected returns do not vary, and throughout if fewer than two trades were taken.
    """
    events = len(returns)
    taken_events = np.flatnonzero(taken)
    at_random = np.full(draws, np.nan)
    shifted = np.full(draws, np.nan)
    if len(taken_events) > 1:
        rng = np.random.default_rng(seed)
        # Both kinds take turns at one random stream, so the size of a chunk is part of the method.
        chunk = max(_CELLS_IN_CHUNK // events, 1)
        for done in range(0, draws, chunk):
            size = min(chunk, draws - done)
            shuffled = rng.permuted(np.tile(returns, (size, 1)), axis=1)
            at_random[done : done + size] = _sharpe_of_rows(shuffled[:, : len(taken_events)])
            offsets = rng.integers(0, events, size=(size, 1))
            shifted[done : done + size] = _sharpe_of_rows(returns[(taken_events + offsets) % events])
    return dict(zip(SELECTIONS, (at_random, shifted), strict=True))


def _sharpe_of_rows(returns: Floats) -> Floats:
    """Return each row's mean over its sample standard deviation, or NaN where the row does not vary."""
    spread = returns.std(axis=1, ddof=1)
    spread[spread <= SMALLEST_SPREAD] = np.nan
    ratios: Floats = returns.mean(axis=1) / spread
    return ratios
