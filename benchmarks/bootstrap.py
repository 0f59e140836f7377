"""Times the bootstrap against resampling the same series with `arch`, and measures its memory as draws grow.

Both sides find return and Sharpe intervals for every strategy, and check the accounting identity in every draw.
"""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from arch.bootstrap import CircularBlockBootstrap

from benchmarks.timing import Ratio, best_of
from prereg.stats.bootstrap import Draws, bootstrap, percentile_interval

SESSIONS = 2_011
SESSIONS_PER_YEAR = 252
SEED = 20260618
DRAWS = 5_000
MAIN_BLOCK = 21
BLOCKS = (MAIN_BLOCK, 5, 63)
# An ETF panel's series, under six variants: three rules with one seed each, and the trees with five.
SEED_COUNTS = [1] * 18 + [5] * 6


def measure(scratch: Path) -> Iterator[Ratio]:
    """Check that both sides give the same intervals, then yield the ratios of time and of memory."""
    rng = np.random.default_rng(0)
    returns = rng.normal(4e-4, 0.01, (SESSIONS, sum(SEED_COUNTS)))
    cash = rng.uniform(0, 2e-4, SESSIONS)
    np.testing.assert_allclose(
        our_intervals(returns, cash, MAIN_BLOCK), arch_intervals(returns, cash, MAIN_BLOCK), rtol=0, atol=1e-11
    )
    yield Ratio(
        "Bootstrap of an ETF panel, three block lengths / arch",
        ours=best_of(lambda: [our_intervals(returns, cash, block) for block in BLOCKS]),
        reference=best_of(lambda: [arch_intervals(returns, cash, block) for block in BLOCKS], 1),
        at_most=0.02,
    )
    yield Ratio(
        "Its memory beyond the statistics, 100,000 draws / 5,000",
        ours=working_megabytes(returns, cash, 100_000),
        reference=working_megabytes(returns, cash, DRAWS),
        at_most=1.01,
        unit="MB",
    )


def resample(returns: np.ndarray, cash: np.ndarray, block: int, draws: int) -> Draws:
    """Run our bootstrap, on returns that their contributions explain exactly."""
    return bootstrap(
        returns,
        returns,
        cash,
        SEED_COUNTS,
        block_sessions=block,
        draws=draws,
        seed=SEED,
        sessions_per_year=SESSIONS_PER_YEAR,
    )


def our_intervals(returns: np.ndarray, cash: np.ndarray, block: int) -> np.ndarray:
    """Return the 95% interval of each strategy's return, then of each one's Sharpe ratio."""
    draws = resample(returns, cash, block, DRAWS)
    return np.array([percentile_interval(row) for row in (*draws.returns, *draws.sharpes)])


def arch_intervals(returns: np.ndarray, cash: np.ndarray, block: int) -> np.ndarray:
    """Return the same intervals as `our_intervals`, from resampled copies of the series."""
    first_accounts = np.cumsum(SEED_COUNTS) - SEED_COUNTS

    def statistics(net: np.ndarray, explained: np.ndarray, rate: np.ndarray) -> np.ndarray:
        mean = net.mean(axis=0)
        assert np.abs(mean - explained.mean(axis=0)).max() < 1e-11
        excess = net - rate[:, None]
        annual_return = SESSIONS_PER_YEAR * mean
        sharpe = np.sqrt(SESSIONS_PER_YEAR) * (mean - rate.mean()) / excess.std(axis=0, ddof=1)
        means_over_seeds = [np.add.reduceat(each, first_accounts) / SEED_COUNTS for each in (annual_return, sharpe)]
        return np.concatenate(means_over_seeds)

    resampler = CircularBlockBootstrap(block, returns, returns, cash, seed=np.random.default_rng(SEED))
    return np.quantile(resampler.apply(statistics, DRAWS), [0.025, 0.975], axis=0).T


def working_megabytes(returns: np.ndarray, cash: np.ndarray, draws: int) -> float:
    """Return the peak memory of our bootstrap, less that of the draws which it returns."""
    tracemalloc.start()
    result = resample(returns, cash, MAIN_BLOCK, draws)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    result_bytes = result.returns.nbytes + result.sharpes.nbytes + result.cash_returns.nbytes
    return (peak_bytes - result_bytes) / 1e6
