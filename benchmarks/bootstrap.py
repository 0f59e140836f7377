"""The bootstrap against resampling the same series with `arch`, and its memory as draws grow."""

import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from arch.bootstrap import CircularBlockBootstrap

from benchmarks.timing import Ratio, best_of
from prereg.stats.bootstrap import bootstrap, percentile_interval

SESSIONS, SEED = 2_011, 20260618
# An ETF panel's series: three rules and five seeds of the trees, under six variants.
FAMILIES = [1] * 18 + [5] * 6


def measure(scratch: Path) -> Iterator[Ratio]:
    """Both sides find return and Sharpe intervals for every family, and check the accounting identity in every draw."""
    rng = np.random.default_rng(0)
    returns, cash = rng.normal(4e-4, 0.01, (SESSIONS, sum(FAMILIES))), rng.uniform(0, 2e-4, SESSIONS)
    edges = np.cumsum(FAMILIES) - FAMILIES

    def draw(block: int, draws: int) -> tuple[np.ndarray, np.ndarray]:
        found = bootstrap(
            returns, returns, cash, FAMILIES, block_sessions=block, draws=draws, seed=SEED, sessions_per_year=252
        )
        return found.returns, found.sharpes

    def ours(block: int) -> np.ndarray:
        return np.array([percentile_interval(family) for statistic in draw(block, 5_000) for family in statistic])

    def statistics(net: np.ndarray, explained: np.ndarray, rate: np.ndarray) -> np.ndarray:
        mean, excess = net.mean(axis=0), net - rate[:, None]
        assert np.abs(mean - explained.mean(axis=0)).max() < 1e-11
        both = 252 * mean, np.sqrt(252) * (mean - rate.mean()) / excess.std(axis=0, ddof=1)
        return np.concatenate([np.add.reduceat(each, edges) / FAMILIES for each in both])

    def arch(block: int) -> np.ndarray:
        resampler = CircularBlockBootstrap(block, returns, returns, cash, seed=np.random.default_rng(SEED))
        return np.quantile(resampler.apply(statistics, 5_000), [0.025, 0.975], axis=0).T

    def working_memory(draws: int) -> float:
        tracemalloc.start()
        draw(21, draws)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return (peak - 8 * draws * (2 * len(FAMILIES) + 1)) / 1e6

    np.testing.assert_allclose(ours(21), arch(21), rtol=0, atol=1e-11)
    blocks = (21, 5, 63)
    seconds = best_of(lambda: [ours(block) for block in blocks])
    yield Ratio(
        "Bootstrap of an ETF panel, three block lengths / arch",
        seconds,
        best_of(lambda: [arch(b) for b in blocks], 1),
        0.02,
    )
    yield Ratio(
        "Its memory beyond the statistics, 100,000 draws / 5,000",
        working_memory(100_000),
        working_memory(5_000),
        1.01,
        "MB",
    )
