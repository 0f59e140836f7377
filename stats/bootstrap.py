"""The joint circular block bootstrap of annualised return and Sharpe ratio.

Both depend only on sums and sums of squares. So a draw adds up its blocks' sums, which come from prefix sums, and no
resampled copy of a series is ever made.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from prereg.protocol.errors import IntegrityError, ProtocolError
from prereg.stats.metrics import SMALLEST_SPREAD, Floats

_CELLS_IN_CHUNK = 2**16
_IDENTITY_TOLERANCE = 1e-11
# A draw's variance is a difference of large sums, so it is zero when this far below the series' own.
_VARIANCE_RESOLUTION = 1e-12


@dataclass(frozen=True)
class Draws:
    """One row for each family and one column for each draw. An undefined Sharpe ratio is NaN."""

    returns: Floats
    sharpes: Floats
    cash_returns: Floats


def check_block(sessions: int, block_sessions: int) -> None:
    """Refuse a block so long that every draw would look like the series itself."""
    if 2 * block_sessions > sessions:
        raise ProtocolError(
            f"A block of {block_sessions} sessions is more than half of the {sessions} evaluation sessions.",
            "Shorten the blocks in `uncertainty`, or lengthen the window.",
        )


def block_starts(sessions: int, block_sessions: int, draws: int, seed: int, chunk: int) -> Iterator[NDArray[np.int64]]:
    """`default_rng(seed).integers(0, sessions, (draws, blocks))`, a few draws at a time."""
    rng, blocks = np.random.default_rng(seed), -(-sessions // block_sessions)
    for done in range(0, draws, chunk):
        yield rng.integers(0, sessions, size=(min(chunk, draws - done), blocks))


def starts_digest(sessions: int, block_sessions: int, draws: int, seed: int) -> str:
    """A hash of the first 100 draws' starts, which shows whether another NumPy gives the same stream."""
    starts = next(block_starts(sessions, block_sessions, draws, seed, 100))
    return hashlib.sha256(starts.astype("<i8").tobytes()).hexdigest()


def resampled_sums(series: Floats, block_sessions: int, draws: int, seed: int) -> Iterator[Floats]:
    """Each column's sum in each draw, a few draws at a time. Every column uses the same rows."""
    sessions, columns = series.shape
    check_block(sessions, block_sessions)
    blocks = -(-sessions // block_sessions)
    last_block = sessions - (blocks - 1) * block_sessions
    prefix = np.cumsum(np.concatenate([np.zeros((1, columns)), series, series[:block_sessions]]), axis=0)
    # The sums of whole blocks by their start, then those of the shorter block that ends a draw.
    sums = np.concatenate([prefix[n : n + sessions] - prefix[:sessions] for n in (block_sessions, last_block)])
    chunk = max(_CELLS_IN_CHUNK // max(blocks, columns), 1)
    ones = np.ones(chunk * blocks)
    for starts in block_starts(sessions, block_sessions, draws, seed, chunk):
        starts[:, -1] += sessions
        rows = np.arange(0, starts.size + 1, blocks)
        yield csr_array((ones[: starts.size], starts.ravel(), rows), shape=(len(starts), 2 * sessions)) @ sums


def bootstrap(
    returns: Floats,
    explained: Floats,
    cash_returns: Floats,
    family_sizes: Sequence[int],
    *,
    block_sessions: int,
    draws: int,
    seed: int,
    sessions_per_year: int,
) -> Draws:
    """Resample the columns of `returns` together, and average each statistic over each family of adjacent columns.

    `explained` holds what each return's contributions add up to. In every draw the two must agree.
    """
    sessions, count = returns.shape
    excess = returns - cash_returns[:, None]
    centre = excess.mean(axis=0)
    centred = excess - centre
    floor = np.maximum(SMALLEST_SPREAD**2, _VARIANCE_RESOLUTION * centred.var(axis=0))
    # A draw's mean of the first column bounds every series' gap in that draw. The second checks the sums themselves.
    identity = np.abs(returns - explained).sum(axis=1), explained.sum(axis=1)
    series = np.column_stack([centred, centred**2, cash_returns, *identity])
    sizes = np.array(family_sizes)
    edges = np.cumsum(sizes) - sizes
    out = np.empty((2 * len(sizes) + 1, draws))
    done = 0
    for sums in resampled_sums(series, block_sessions, draws, seed):
        sums /= sessions
        shift, squares, cash, gaps, parts = np.split(sums, [count, *range(2 * count, 2 * count + 3)], axis=1)
        mean = centre + shift
        total = (mean + cash).sum(axis=1, keepdims=True)
        if not (gaps + np.abs(total - parts)).max() <= _IDENTITY_TOLERANCE:
            raise IntegrityError("In a bootstrap draw, a net return is not the sum of its contributions.")
        variance = (squares - shift**2) * (sessions / (sessions - 1))
        sharpe = mean * np.sqrt(sessions_per_year / np.where(variance > floor, variance, np.nan))
        by_family = [np.add.reduceat(s, edges, axis=1) / sizes for s in (sessions_per_year * (mean + cash), sharpe)]
        out[:, done : done + len(sums)] = np.hstack([*by_family, sessions_per_year * cash]).T
        done += len(sums)
    return Draws(out[: len(sizes)], out[len(sizes) : -1], out[-1])


def percentile_interval(draws: Floats) -> tuple[float, float]:
    """The central 95% of the draws that are defined."""
    defined = draws[~np.isnan(draws)]
    lower, upper = np.quantile(defined, [0.025, 0.975]) if len(defined) else (np.nan, np.nan)
    return float(lower), float(upper)
