"""A test by betting, which may be read after every block without raising its chance of a false verdict.

Three bettors start with a capital of 1, and stake a share of it on each block's return. The **evidence** is their mean
capital. If no block's expected return is above zero, whatever came before it, then by Ville's inequality the evidence
ever reaches `1 / level` with a chance of at most `level`.

Returns are fractions, of shape (..., blocks). To bet that they are below zero, negate them.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prereg.stats.metrics import Floats

_BLOCKS_PER_YEAR = 12
_SHARPE_RATIOS = (0.5, 1.0, 1.5)
"""Each bettor stakes what would grow its capital fastest, if this were the annual Sharpe ratio."""
_PRIOR_BLOCKS = 6
"""The frozen volatility counts as this many blocks."""
_BISECTIONS = 12


@dataclass(frozen=True)
class Bets:
    """The two frozen values that size the stakes, as fractions of the capital in one block."""

    volatility: float
    """The expected standard deviation of a block's return. A wrong one costs power, and never validity."""
    worst_loss: float
    """No block is to lose more. One that does is a **breach**."""

    def evidence(self, returns: Floats) -> Floats:
        """Return the evidence, after each block, that the mean return is above zero.

        A gain counts for no more than `worst_loss`, so a block at most doubles the evidence. Otherwise a `worst_loss`
        that is far too small would turn one ordinary gain into a verdict.
        """
        squares = returns**2
        earlier_squares = np.zeros_like(squares)
        earlier_squares[..., 1:] = np.cumsum(squares[..., :-1], axis=-1)
        earlier_blocks = np.arange(returns.shape[-1])
        variances = (_PRIOR_BLOCKS * self.volatility**2 + earlier_squares) / (_PRIOR_BLOCKS + earlier_blocks)
        annual_volatilities = np.sqrt(_BLOCKS_PER_YEAR * variances)
        counted = np.minimum(returns, self.worst_loss)
        capitals = []
        for sharpe_ratio in _SHARPE_RATIOS:
            stakes = np.minimum(sharpe_ratio / annual_volatilities, 1 / self.worst_loss)
            capitals.append(np.cumprod(np.maximum(1 + stakes * counted, 0), axis=-1))
        mean: Floats = np.mean(capitals, axis=0)
        return mean

    def p_values(self, returns: Floats) -> Floats:
        """Return the p-value after each block: one over the most evidence so far.

        From a breach onward it is 1. The evidence was gathered on a promise that the breach shows to be false.
        """
        most_evidence = np.maximum.accumulate(np.maximum(self.evidence(returns), 1), axis=-1)
        is_breached = np.logical_or.accumulate(returns < -self.worst_loss, axis=-1)
        return np.where(is_breached, 1.0, 1 / most_evidence)

    def effects_needed(self, returns: Floats, level: float) -> Floats:
        """Return the least that must be added to every block of each study, for its last p-value to reach `level`.

        Args:
            returns: Shape (studies, blocks).

        Returns:
            Shape (studies,). Infinite where it would not be enough for every block to gain `worst_loss`.
        """

        def passes(effects: Floats) -> NDArray[np.bool_]:
            return self.p_values(returns + effects[:, None])[:, -1] <= level

        too_small = np.zeros(len(returns))
        enough = self.worst_loss - returns.min(axis=1)
        is_within_reach = passes(enough)
        for _ in range(_BISECTIONS):
            middle = (too_small + enough) / 2
            passed = passes(middle)
            enough = np.where(passed, middle, enough)
            too_small = np.where(passed, too_small, middle)
        return np.where(is_within_reach, enough, math.inf)


def block_sums(returns: Floats, block_sessions: int) -> Floats:
    """Sum returns of shape (sessions,) over whole blocks from the first session. Those left over do not count."""
    blocks = len(returns) // block_sessions
    sums: Floats = returns[: blocks * block_sessions].reshape(blocks, block_sessions).sum(axis=1)
    return sums


def standard_deviation(block_returns: Floats) -> float:
    """Return the sample standard deviation of some blocks' returns, or NaN if there are fewer than two."""
    return float(block_returns.std(ddof=1)) if len(block_returns) > 1 else math.nan
