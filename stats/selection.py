"""What picking the best of many is worth: the deflated Sharpe ratio, superior predictive ability, random selection."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from prereg.stats.metrics import SMALLEST_SPREAD, Floats, mean_over_spread

_NORMAL = NormalDist()
_CELLS_IN_CHUNK = 2**18


@dataclass(frozen=True)
class Deflated:
    """Sharpe ratios are per session."""

    skewness: float
    kurtosis: float
    expected_best: float
    probability: float
    """That the true Sharpe ratio is above the best that the trials would give by luck."""


def deflated_sharpe(excess: Floats, trials: int, trial_variance: float) -> Deflated:
    """The deflated Sharpe ratio of Bailey and López de Prado, from excess returns."""
    best = 0.0
    if trials > 1:
        quantiles = -_NORMAL.inv_cdf(1 / trials), -_NORMAL.inv_cdf(1 / (trials * math.e))
        best = math.sqrt(trial_variance) * ((1 - np.euler_gamma) * quantiles[0] + np.euler_gamma * quantiles[1])
    sharpe = mean_over_spread(excess)
    if math.isnan(sharpe):
        return Deflated(math.nan, math.nan, best, math.nan)
    z = (excess - excess.mean()) / excess.std()
    skewness, kurtosis = float((z * z * z).mean()), float((z * z * z * z).mean())
    variance = (1 - skewness * sharpe + (kurtosis - 1) / 4 * sharpe**2) / (len(excess) - 1)
    probability = _NORMAL.cdf((sharpe - best) / math.sqrt(variance)) if variance > 0 else math.nan
    return Deflated(skewness, kurtosis, best, probability)


def predictive_ability(
    benchmark: Floats, returns: Floats, block_sessions: int, draws: int, seed: int
) -> tuple[int, list[float]]:
    """Hansen's test over the columns of `returns`: how many are distinct, then its lower, consistent and upper p-value.

    `arch` gives p = 0 for a model that equals the benchmark, so those are removed first, and so are repeats.
    """
    from arch.bootstrap import SPA

    distinct = [benchmark]
    for column in returns.T:
        if all((column - other).std() > SMALLEST_SPREAD for other in distinct):
            distinct.append(column)
    if len(distinct) == 1:
        return 0, [math.nan] * 3
    losses = -np.column_stack(distinct[1:])
    test = SPA(-benchmark, losses, block_sessions, draws, bootstrap="circular", studentize=True, seed=seed)
    test.compute()
    return len(distinct) - 1, [float(test.pvalues[name]) for name in ("lower", "consistent", "upper")]


def selection_draws(returns: Floats, taken: NDArray[np.bool_], draws: int, seed: int) -> dict[str, Floats]:
    """The mean over the standard deviation of as many trades as were taken, picked with no skill.

    `random_selection` picks them anywhere. `shifted_selection` slides the real choices round in time, which keeps
    their runs, and so the overlap of neighbouring trades.
    """
    rng, events, count = np.random.default_rng(seed), len(returns), int(taken.sum())
    found = {name: np.full(draws, np.nan) for name in ("random_selection", "shifted_selection")}
    chunk = max(_CELLS_IN_CHUNK // max(events, 1), 1)
    for done in range(0, draws if count > 1 else 0, chunk):
        size = min(chunk, draws - done)
        anywhere = rng.permuted(np.tile(returns, (size, 1)), axis=1)[:, :count]
        shifted = returns[(np.flatnonzero(taken) + rng.integers(0, events, size=(size, 1))) % events]
        for values, picked in zip(found.values(), (anywhere, shifted), strict=True):
            spread = picked.std(axis=1, ddof=1)
            values[done : done + size] = picked.mean(axis=1) / np.where(spread > SMALLEST_SPREAD, spread, np.nan)
    return found
