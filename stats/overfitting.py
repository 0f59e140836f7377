"""The probability of backtest overfitting (PBO), of Bailey, Borwein, López de Prado and Zhu (2017).

The sample is cut into contiguous blocks. For every way to take half of them, the specification with the best Sharpe
ratio on that half is ranked on the other half. PBO is the share of those ranks that fall below the middle.
"""

import itertools
import math
from functools import cache

import numpy as np

from prereg.stats.metrics import SMALLEST_SPREAD, Floats

BLOCKS = 16
FEWEST_SESSIONS = 2 * BLOCKS
_CELLS_AT_ONCE = 2**16
"""How many Sharpe ratios are worked on together, so that they stay in the processor's cache."""


def probability_of_overfitting(excess_returns: Floats) -> float:
    """Return the PBO of choosing among specifications, or NaN if there are fewer than two, or too few sessions.

    Args:
        excess_returns: Returns less cash, by session and specification.

    Where the sessions do not divide evenly, the first blocks are one longer. A specification whose returns do not vary
    on a half has a Sharpe ratio of 0 there. Ties share their mean rank, and the first of several equal bests is taken.
    """
    sessions, specifications = excess_returns.shape
    if specifications < 2 or sessions < FEWEST_SESSIONS:
        return math.nan
    blocks = np.array_split(excess_returns, BLOCKS)
    lengths = np.array([[len(block)] for block in blocks], dtype=np.float64)
    sums = np.array([block.sum(axis=0) for block in blocks])
    squares = np.array([np.square(block).sum(axis=0) for block in blocks])

    # Each half is the other half of another, so one pair of Sharpe ratios serves both.
    halves = _halves_with_first_block()
    step = max(_CELLS_AT_ONCE // specifications, 8)
    overfitted = 0
    for start in range(0, len(halves), step):
        some = halves[start : start + step]
        inside = _sharpe_ratios(some @ lengths, some @ sums, some @ squares)
        others = 1 - some
        outside = _sharpe_ratios(others @ lengths, others @ sums, others @ squares)
        overfitted += _count_below_middle(chosen_on=inside, ranked_on=outside)
        overfitted += _count_below_middle(chosen_on=outside, ranked_on=inside)
    return overfitted / (2 * len(halves))


@cache
def _halves_with_first_block() -> Floats:
    """Return a row for each half that holds the first block, with 1 for its blocks and 0 for the rest."""
    companions = np.array(list(itertools.combinations(range(1, BLOCKS), BLOCKS // 2 - 1)))
    halves = np.zeros((len(companions), BLOCKS))
    halves[:, 0] = 1
    np.put_along_axis(halves, companions, 1, axis=1)
    return halves


def _sharpe_ratios(sessions: Floats, sums: Floats, squares: Floats) -> Floats:
    """Return Sharpe ratios for one session, by half and specification."""
    means = sums / sessions
    variances = (squares - sums * means) / (sessions - 1)
    spreads = np.sqrt(np.maximum(variances, 0))
    ratios: Floats = np.divide(means, spreads, out=np.zeros_like(means), where=spreads > SMALLEST_SPREAD)
    return ratios


def _count_below_middle(chosen_on: Floats, ranked_on: Floats) -> int:
    """Count the halves whose best specification is beaten by more specifications than it beats on the other half."""
    best = chosen_on.argmax(axis=1, keepdims=True)
    its_result = np.take_along_axis(ranked_on, best, axis=1)
    better = np.count_nonzero(ranked_on > its_result, axis=1)
    worse = np.count_nonzero(ranked_on < its_result, axis=1)
    return int(np.count_nonzero(better > worse))
