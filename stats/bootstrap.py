"""The joint circular block bootstrap of annualised return and Sharpe ratio.

A draw strings together blocks of consecutive sessions, which start at random and wrap round the end of the sample.
Every series uses the same blocks, so differences between series can be tested.

Both statistics depend only on sums and sums of squares. So a draw adds up its blocks' sums, which come from prefix
sums, and no resampled copy of a series is ever made.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from prereg.protocol.errors import IntegrityError, ProtocolError
from prereg.stats.metrics import SMALLEST_SPREAD, Floats

_CELLS_IN_CHUNK = 2**16
_DRAWS_IN_DIGEST = 100
_IDENTITY_TOLERANCE = 1e-11
# A draw's variance is a difference of large sums, so it is zero when this far below the series' own.
_VARIANCE_RESOLUTION = 1e-12


@dataclass(frozen=True)
class Draws:
    """Annualised statistics in each bootstrap draw. A strategy's figure is the mean over its seeds."""

    returns: Floats
    """Arithmetic mean return, shape (strategies, draws)."""
    sharpes: Floats
    """Sharpe ratio in excess of cash, shape (strategies, draws). NaN where a draw has no variance."""
    cash_returns: Floats
    """The mean return of cash, shape (draws,)."""


class Interval(NamedTuple):
    """The two ends of a range."""

    lower: float
    upper: float


def check_block(sessions: int, block_sessions: int) -> None:
    """Raise `ProtocolError` if a block is so long that every draw would look like the series itself."""
    if 2 * block_sessions > sessions:
        raise ProtocolError(
            f"A block of {block_sessions} sessions is more than half of the {sessions} evaluation sessions.",
            "Shorten the blocks in `uncertainty`, or lengthen the window.",
        )


def block_starts(sessions: int, block_sessions: int, draws: int, seed: int, chunk: int) -> Iterator[NDArray[np.int64]]:
    """Yield the row at which each block starts, for `chunk` draws at a time, in arrays of shape (draws, blocks).

    Stacked, they equal `default_rng(seed).integers(0, sessions, (draws, blocks))`, whatever `chunk` is.
    """
    rng = np.random.default_rng(seed)
    blocks = math.ceil(sessions / block_sessions)
    for done in range(0, draws, chunk):
        yield rng.integers(0, sessions, size=(min(chunk, draws - done), blocks))


def starts_digest(sessions: int, block_sessions: int, draws: int, seed: int) -> str:
    """Hash the block starts of the first 100 draws, to show whether another NumPy gives the same random stream."""
    starts = next(block_starts(sessions, block_sessions, draws, seed, _DRAWS_IN_DIGEST))
    return hashlib.sha256(starts.astype("<i8").tobytes()).hexdigest()


def resampled_sums(series: Floats, block_sessions: int, draws: int, seed: int) -> Iterator[Floats]:
    """Yield each column's sum in each draw, a few draws at a time. Every column uses the same rows.

    Args:
        series: Shape (sessions, columns).

    Yields:
        Arrays of shape (some draws, columns), in order, until there have been `draws` rows.
    """
    sessions, columns = series.shape
    check_block(sessions, block_sessions)
    blocks = math.ceil(sessions / block_sessions)
    # A draw's last block is cut short, so that the draw has as many sessions as the sample.
    last_block_sessions = sessions - (blocks - 1) * block_sessions

    # Row i of `block_sums` is the whole block that starts at session i, and row `sessions + i` is the short one.
    prefix = np.cumsum(np.concatenate([np.zeros((1, columns)), series, series[:block_sessions]]), axis=0)
    block_sums = np.concatenate(
        [prefix[length : length + sessions] - prefix[:sessions] for length in (block_sessions, last_block_sessions)]
    )

    chunk = max(_CELLS_IN_CHUNK // max(blocks, columns), 1)
    ones = np.ones(chunk * blocks)
    for starts in block_starts(sessions, block_sessions, draws, seed, chunk):
        starts[:, -1] += sessions
        # A sparse matrix with a row for each draw and a 1 for each of its blocks, so that a product adds them up.
        row_offsets = np.arange(0, starts.size + 1, blocks)
        chosen = csr_array((ones[: starts.size], starts.ravel(), row_offsets), shape=(len(starts), 2 * sessions))
        yield chosen @ block_sums


def bootstrap(
    returns: Floats,
    explained: Floats,
    cash_returns: Floats,
    seed_counts: Sequence[int],
    *,
    block_sessions: int,
    draws: int,
    seed: int,
    sessions_per_year: int,
) -> Draws:
    """Resample all accounts together, and return each strategy's return and Sharpe ratio in each draw.

    Args:
        returns: Net returns, shape (sessions, accounts). The accounts of one strategy's seeds are adjacent.
        explained: What the contributions to each net return add up to, in the same shape.
        cash_returns: Shape (sessions,).
        seed_counts: How many adjacent accounts belong to each strategy. Each variant counts as a strategy here.
        seed: Seeds the draws.

    Raises:
        IntegrityError: In some draw, `returns` and `explained` disagree.
        ProtocolError: The block is longer than half of the sample.
    """
    sessions, accounts = returns.shape
    excess = returns - cash_returns[:, None]
    # Centring keeps the sums of squares small, so that a draw's variance loses few digits.
    sample_mean = excess.mean(axis=0)
    centred = excess - sample_mean
    smallest_variance = np.maximum(SMALLEST_SPREAD**2, _VARIANCE_RESOLUTION * centred.var(axis=0))
    unexplained = np.abs(returns - explained).sum(axis=1)
    series = np.column_stack([centred, centred**2, cash_returns, unexplained, explained.sum(axis=1)])
    boundaries = [accounts, 2 * accounts, 2 * accounts + 1, 2 * accounts + 2]

    seeds = np.array(seed_counts)
    first_accounts = np.cumsum(seeds) - seeds

    def mean_over_seeds(by_account: Floats) -> Floats:
        """Turn shape (draws, accounts) into (strategies, draws)."""
        by_strategy: Floats = np.add.reduceat(by_account, first_accounts, axis=1) / seeds
        return by_strategy.T

    result = Draws(np.empty((len(seeds), draws)), np.empty((len(seeds), draws)), np.empty(draws))
    done = 0
    for sums in resampled_sums(series, block_sessions, draws, seed):
        means = np.divide(sums, sessions, out=sums)
        mean_centred, mean_square, mean_cash, mean_unexplained, mean_explained = np.split(means, boundaries, axis=1)
        mean_excess = sample_mean + mean_centred
        mean_return = mean_excess + mean_cash
        _check_identity(mean_return, mean_explained, mean_unexplained)

        variance = (mean_square - mean_centred**2) * (sessions / (sessions - 1))
        variance[variance <= smallest_variance] = np.nan
        sharpe = mean_excess * np.sqrt(sessions_per_year / variance)

        chunk = slice(done, done + len(means))
        result.returns[:, chunk] = mean_over_seeds(sessions_per_year * mean_return)
        result.sharpes[:, chunk] = mean_over_seeds(sharpe)
        result.cash_returns[chunk] = sessions_per_year * mean_cash[:, 0]
        done = chunk.stop
    return result


def _check_identity(mean_return: Floats, mean_explained: Floats, mean_unexplained: Floats) -> None:
    """Raise `IntegrityError` unless, in every draw, each mean net return is the sum of its contributions.

    Args:
        mean_return: Shape (draws, accounts).
        mean_explained: The contributions, summed over accounts, shape (draws, 1). This checks the resampled sums.
        mean_unexplained: The absolute gaps, summed over accounts, shape (draws, 1). This bounds each account's gap.
    """
    error_of_sums = np.abs(mean_return.sum(axis=1, keepdims=True) - mean_explained)
    largest_gap = (mean_unexplained + error_of_sums).max()
    if math.isnan(largest_gap) or largest_gap > _IDENTITY_TOLERANCE:
        raise IntegrityError("In a bootstrap draw, a net return is not the sum of its contributions.")


def percentile_interval(draws: Floats) -> Interval:
    """Return the central 95% of the draws, leaving out NaN. Both ends are NaN if every draw is."""
    defined = draws[~np.isnan(draws)]
    if len(defined) == 0:
        return Interval(math.nan, math.nan)
    lower, upper = np.quantile(defined, [0.025, 0.975])
    return Interval(float(lower), float(upper))
