"""Times the bootstrap against resampling the same series with `arch`, and measures its memory as draws grow.

Both sides find return and Sharpe intervals for every strategy, and check the accounting identity in every draw.
"""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from arch.bootstrap import CircularBlockBootstrap

from benchmarks.timing import Ratio, best_of
from prereg.stats.bootstrap import Draws, Resampler, bootstrap, percentile_interval
from prereg.stats.statistic import annual_return, annual_sharpe
from prereg.stats.studentised import studentise

SESSIONS = 2_011
SESSIONS_PER_YEAR = 252
SEED = 20260618
DRAWS = 5_000
MAIN_BLOCK = 21
BLOCKS = (MAIN_BLOCK, 5, 63)
# An ETF panel's series, under six variants: three rules with one seed each, and the trees with five.
VARIANTS = 6
ONE_SEED_SERIES = 3 * VARIANTS
SEED_COUNTS = [1] * ONE_SEED_SERIES + [5] * VARIANTS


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
    one_seed = returns[:, :ONE_SEED_SERIES]
    for name, effects in (("each series", False), ("baselines and switches' effects", True)):
        yield Ratio(
            f"Studentised / percentile intervals of {name}, one seed",
            ours=best_of(partial(studentised_intervals, one_seed, cash, effects=effects)),
            reference=best_of(partial(percentile_intervals, one_seed, cash, effects=effects)),
            at_most=3,
        )
    yield Ratio(
        "Of the latter, the bare sums over the draws / the whole percentile intervals",
        ours=best_of(bare_sums),
        reference=best_of(partial(percentile_intervals, one_seed, cash, effects=True)),
        at_most=None,
    )
    yield Ratio(
        "The percentile bootstrap's memory beyond the statistics, 100,000 draws / 5,000",
        ours=working_megabytes(returns, cash, 100_000),
        reference=working_megabytes(returns, cash, DRAWS),
        at_most=1.01,
        unit="MB",
    )


def resample(
    returns: np.ndarray, cash: np.ndarray, block: int, draws: int, seed_counts: list[int] = SEED_COUNTS
) -> Draws:
    """Run our bootstrap, on returns that their contributions explain exactly."""
    resampler = Resampler(SESSIONS, block, draws, SEED)
    return bootstrap(returns, returns, cash, seed_counts, resampler, SESSIONS_PER_YEAR)


def our_intervals(returns: np.ndarray, cash: np.ndarray, block: int) -> np.ndarray:
    """Return the 95% interval of each strategy's return, then of each one's Sharpe ratio."""
    draws = resample(returns, cash, block, DRAWS)
    return np.array([percentile_interval(row) for row in (*draws.returns, *draws.sharpes)])


def baselines(series: int, *, effects: bool) -> list[int | None]:
    """Return, for each series, the position of the baseline to subtract from it, if any."""
    return [index - index % VARIANTS if effects and index % VARIANTS else None for index in range(series)]


def percentile_intervals(returns: np.ndarray, cash: np.ndarray, *, effects: bool) -> None:
    """Find the intervals of one-seed series at each block length, or with `effects` those that a run's tables hold."""
    series = returns.shape[1]
    for block in BLOCKS:
        draws = resample(returns, cash, block, DRAWS, [1] * series)
        for rows in (draws.returns, draws.sharpes):
            for row, baseline in zip(rows, baselines(series, effects=effects), strict=True):
                percentile_interval(row if baseline is None else row - rows[baseline])


def studentised_intervals(returns: np.ndarray, cash: np.ndarray, *, effects: bool) -> None:
    """Do the same by the studentised bootstrap."""
    of_return = [annual_return(column, SESSIONS_PER_YEAR) for column in returns.T]
    of_sharpe = [annual_sharpe(column - cash, SESSIONS_PER_YEAR) for column in returns.T]
    statistics = []
    for rows in (of_return, of_sharpe):
        for row, baseline in zip(rows, baselines(len(rows), effects=effects), strict=True):
            statistics.append(row if baseline is None else row.minus(rows[baseline]))
    for block in BLOCKS:
        for resampled in studentise(statistics, Resampler(SESSIONS, block, DRAWS, SEED)):
            resampled.interval()


def bare_sums() -> None:
    """Add up as many columns as the studentised intervals with `effects` need, and do nothing else.

    A series has two for its return and five for its Sharpe ratio, and an effect four more. The percentile has two.
    """
    effects = ONE_SEED_SERIES - ONE_SEED_SERIES // VARIANTS
    by_block = np.ones((SESSIONS, 7 * ONE_SEED_SERIES + 4 * effects))
    for block in BLOCKS:
        for _ in Resampler(SESSIONS, block, DRAWS, SEED).whole_totals(by_block):
            pass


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
    result_bytes = result.returns.nbytes + result.sharpes.nbytes
    return (peak_bytes - result_bytes) / 1e6
