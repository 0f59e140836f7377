"""The draws of the joint circular block bootstrap, and percentile intervals of return and Sharpe ratio.

A draw strings together blocks of consecutive sessions, which start at random and wrap round the end of the sample.
Every series uses the same blocks, so differences between series can be tested.

Statistics depend only on the sums of a few series. So a draw adds up its blocks' sums, which come from prefix
sums, and no resampled copy of a series is ever made.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from prereg.protocol.errors import IntegrityError, ProtocolError
from prereg.stats.metrics import Floats, circular_sums
from prereg.stats.statistic import smallest_variance

_BLOCKS_IN_CHUNK = 2**18
_MOST_DRAWS_IN_CHUNK = 1_000
_MOST_BLOCKS_KEPT = 2**20
_COLUMNS_IN_TILE = 50
_DRAWS_IN_DIGEST = 100
_IDENTITY_TOLERANCE = 1e-11

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Draws:
    """Annualised statistics in each bootstrap draw. A strategy's figure is the mean over its seeds."""

    returns: Floats
    """Arithmetic mean return, shape (strategies, draws)."""
    sharpes: Floats
    """Sharpe ratio in excess of cash, shape (strategies, draws). NaN where a draw has no variance."""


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


def block_starts(sessions: int, block_sessions: int, draws: int, seed: int, chunk: int) -> Iterator[Rows]:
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


class _Chunk(NamedTuple):
    """The blocks of some draws."""

    whole: "scipy.sparse.csr_array"
    """A row for each draw with a 1 at the start of each of its blocks but the last, so that a product adds them up."""
    last_rows: Rows
    """The row of `Resampler.block_sums` that holds each draw's last block."""


class Resampler:
    """The blocks of every draw from a sample, and the sums of any series over them.

    A draw's last block is cut short, so that the draw has as many sessions as the sample.
    """

    def __init__(self, sessions: int, block_sessions: int, draws: int, seed: int) -> None:
        check_block(sessions, block_sessions)
        self.sessions = sessions
        self.block_sessions = block_sessions
        self.draws = draws
        self.seed = seed
        self.blocks = math.ceil(sessions / block_sessions)
        self.last_block_sessions = sessions - (self.blocks - 1) * block_sessions
        self._draws_in_chunk = min(max(_BLOCKS_IN_CHUNK // self.blocks, 1), _MOST_DRAWS_IN_CHUNK)

    def block_sums(self, series: Floats) -> Floats:
        """Return the sum of each block that a draw could hold. Sessions are the first axis.

        Row i is the whole block that starts at session i, and row `sessions + i` is the short one.
        """
        return circular_sums(series, self.block_sessions, self.last_block_sessions)

    def chunks(self) -> Iterator[Rows]:
        """Yield the rows of `block_sums` that make up each draw, in arrays of shape (some draws, blocks)."""
        for rows in block_starts(self.sessions, self.block_sessions, self.draws, self.seed, self._draws_in_chunk):
            rows[:, -1] += self.sessions
            yield rows

    def whole_totals(self, by_block: Floats) -> Iterator[tuple[Rows, list[Floats]]]:
        """Add up some figures of each block over each draw's whole blocks, which are all but its last.

        Args:
            by_block: Shape (sessions, figures). Row i is the whole block that starts at session i.

        Yields:
            For some draws at a time, the row of `block_sums` that holds each one's last block, and the totals. Those
            come in parts of shape (some figures, some draws).
        """
        # Rows are read at random, which is fastest from a table that fits in the processor's cache.
        count = math.ceil(by_block.shape[1] / _COLUMNS_IN_TILE)
        tiles = [np.ascontiguousarray(tile) for tile in np.array_split(by_block, count, axis=1)]
        for whole, last_rows in self._matrices():
            yield last_rows, [np.asarray(whole @ tile).T for tile in tiles]

    def totals(self, series: Floats) -> Iterator[Floats]:
        """Yield the sums of some series, shape (sessions, series), in each draw, in shape (series, some draws)."""
        sums = self.block_sums(series)
        for last_rows, parts in self.whole_totals(sums[: self.sessions]):
            totals = np.concatenate(parts, out=np.empty((series.shape[1], len(last_rows))))
            totals += sums.take(last_rows, axis=0).T
            yield totals

    def _matrices(self) -> Iterable[_Chunk]:
        """Return every chunk. Unless they are large they are made once, however many series are resampled."""
        if self.draws * self.blocks <= _MOST_BLOCKS_KEPT:
            return self._kept_matrices
        return self._new_matrices()

    @cached_property
    def _kept_matrices(self) -> list[_Chunk]:
        return list(self._new_matrices())

    def _new_matrices(self) -> Iterator[_Chunk]:
        whole_blocks = self.blocks - 1
        ones = np.ones(min(self.draws, self._draws_in_chunk) * whole_blocks)
        for rows in self.chunks():
            starts = rows[:, :-1].ravel()
            offsets = np.arange(0, starts.size + 1, whole_blocks)
            whole = scipy.sparse.csr_array((ones[: starts.size], starts, offsets), shape=(len(rows), self.sessions))
            yield _Chunk(whole, rows[:, -1].copy())


def bootstrap(
    returns: Floats,
    explained: Floats,
    cash_returns: Floats,
    seed_counts: Sequence[int],
    resampler: Resampler,
    sessions_per_year: float,
) -> Draws:
    """Resample all accounts together, and return each strategy's return and Sharpe ratio in each draw.

    Args:
        returns: Net returns, shape (sessions, accounts). The accounts of one strategy's seeds are adjacent.
        explained: What the contributions to each net return add up to, in the same shape.
        cash_returns: Shape (sessions,).
        seed_counts: How many adjacent accounts belong to each strategy. Each variant counts as a strategy here.

    Raises:
        IntegrityError: In some draw, `returns` and `explained` disagree.
    """
    sessions, accounts = returns.shape
    excess = returns - cash_returns[:, None]
    # Centring keeps the sums of squares small, so that a draw's variance loses few digits.
    sample_mean = excess.mean(axis=0)
    centred = np.subtract(excess, sample_mean, out=excess)
    variance_floor = smallest_variance(centred.var(axis=0))[:, None]
    unexplained = np.abs(returns - explained).sum(axis=1)
    series = np.column_stack([centred, centred**2, cash_returns, unexplained, explained.sum(axis=1)])
    boundaries = [accounts, 2 * accounts, 2 * accounts + 1, 2 * accounts + 2]

    seeds = np.array(seed_counts)
    of_strategies = [slice(*ends) for ends in pairwise(accumulate(seed_counts, initial=0))]

    def mean_over_seeds(by_account: Floats) -> Floats:
        """Turn shape (accounts, draws) into (strategies, draws)."""
        means: Floats = np.array([by_account[own].sum(axis=0) for own in of_strategies]) / seeds[:, None]
        return means

    draws = resampler.draws
    result = Draws(np.empty((len(seeds), draws)), np.empty((len(seeds), draws)))
    done = 0
    for sums in resampler.totals(series):
        means = np.divide(sums, sessions, out=sums)
        mean_centred, mean_square, mean_cash, mean_unexplained, mean_explained = np.split(means, boundaries)
        mean_excess = sample_mean[:, None] + mean_centred
        mean_return = mean_excess + mean_cash
        _check_identity(mean_return, mean_explained, mean_unexplained)

        variance = (mean_square - mean_centred**2) * (sessions / (sessions - 1))
        variance[variance <= variance_floor] = np.nan
        sharpe = mean_excess * np.sqrt(sessions_per_year / variance)

        chunk = slice(done, done + sums.shape[1])
        result.returns[:, chunk] = mean_over_seeds(sessions_per_year * mean_return)
        result.sharpes[:, chunk] = mean_over_seeds(sharpe)
        done = chunk.stop
    return result


def _check_identity(mean_return: Floats, mean_explained: Floats, mean_unexplained: Floats) -> None:
    """Raise `IntegrityError` unless, in every draw, each mean net return is the sum of its contributions.

    Args:
        mean_return: Shape (accounts, draws).
        mean_explained: The contributions, summed over accounts, shape (1, draws). This checks the resampled sums.
        mean_unexplained: The absolute gaps, summed over accounts, shape (1, draws). This bounds each account's gap.
    """
    error_of_sums = np.abs(mean_return.sum(axis=0) - mean_explained)
    largest_gap = (mean_unexplained + error_of_sums).max()
    if math.isnan(largest_gap) or largest_gap > _IDENTITY_TOLERANCE:
        raise IntegrityError("In a bootstrap draw, a net return is not the sum of its contributions.")


def percentile_interval(draws: Floats) -> Interval:
    """Return the central 95% of the draws, leaving out NaN. Both ends are NaN if every draw is."""
    defined = draws[~np.isnan(draws)]
    if len(defined) == 0:
        return Interval(math.nan, math.nan)
    defined.sort()
    return Interval(_quantile(defined, 0.025), _quantile(defined, 0.975))


def _quantile(ascending: Floats, share: float) -> float:
    """Return `np.quantile` of sorted values, to the last bit. That function takes several times as long as the sort."""
    place = (len(ascending) - 1) * share
    below = float(ascending[math.floor(place)])
    above = float(ascending[math.ceil(place)])
    beyond = place - math.floor(place)
    if beyond < 0.5:
        return below + (above - below) * beyond
    return above - (above - below) * (1 - beyond)
