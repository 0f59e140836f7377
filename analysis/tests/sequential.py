"""What the `sequential` test works on: the subject's net return less its reference, summed over whole blocks."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.windows import rows_in
from prereg.engines.accounts import is_ruin
from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.design import sequential_block_sessions
from prereg.protocol.spec.inference import CASH, Hypothesis, split_series
from prereg.stats.sequential import Bets, block_sums, standard_deviation
from prereg.stats.significance import TestResult

BPS = 10_000
"""Basis points in a whole."""
_NO_BETS = "not tested: it has no block_volatility_bps and worst_block_loss_bps yet"
_TOO_FEW_BLOCKS = "not tested: fewer than two whole blocks have passed"
_BREACH = (
    "the block that ended on {day} {moved} more than the {limit:,g} bp that were frozen as the worst, "
    "so the test cannot show that the effect is {side} zero"
)


@dataclass(frozen=True)
class Blocks:
    """One hypothesis's whole blocks, earliest first. Arrays have shape (blocks,)."""

    first_days: Dates
    last_days: Dates
    returns: Floats
    """The subject's less the reference's, as fractions. NaN from the block in which either lost everything."""
    per_year: float
    bets: Bets | None
    """None in a draft that has yet to choose them."""

    @classmethod
    def of(cls, analysis: Analysis, hypothesis: Hypothesis) -> Self:
        """Cut the sessions of the hypothesis's window, or else all that were evaluated, into blocks."""
        protocol = analysis.protocol
        dates = analysis.series.dates
        differences = _returns_of(analysis, hypothesis.subject) - _returns_of(analysis, hypothesis.against)
        rows = rows_in(protocol.windows[hypothesis.window], dates) if hypothesis.window else slice(None)
        length = sequential_block_sessions(protocol)
        returns = block_sums(differences[rows], length)
        in_whole_blocks = dates[rows][: len(returns) * length]
        return cls(
            first_days=in_whole_blocks[::length],
            last_days=in_whole_blocks[length - 1 :: length],
            returns=returns,
            per_year=protocol.data.sessions_per_year / length,
            bets=_bets_of(hypothesis),
        )

    def __len__(self) -> int:
        return len(self.returns)

    def through(self, block: int) -> Self:
        """Return the blocks up to and including this one, counted from 1: what an earlier look had."""
        return replace(
            self, first_days=self.first_days[:block], last_days=self.last_days[:block], returns=self.returns[:block]
        )

    def test(self) -> TestResult:
        """Test, after the last block, that the mean annual difference is zero. The standard error only describes."""
        standard_error = self.per_year * standard_deviation(self.returns) / math.sqrt(max(len(self), 1))
        if self.bets is None or math.isnan(standard_error):
            return TestResult(math.nan)
        return TestResult(
            estimate=self.per_year * float(self.returns.mean()),
            standard_error=standard_error,
            greater=float(self.bets.p_values(self.returns)[-1]),
            less=float(self.bets.p_values(-self.returns)[-1]),
        )

    @property
    def breach(self) -> str:
        """Words for the first loss and the first gain beyond the frozen worst. Empty if there is neither."""
        if self.bets is None:
            return ""
        limit = self.bets.worst_loss
        sentences = []
        for moved, side, sizes in (("lost", "above", -self.returns), ("gained", "below", self.returns)):
            beyond = np.flatnonzero(sizes > limit)
            if len(beyond):
                day = self.last_days[beyond[0]]
                sentences.append(_BREACH.format(day=day, moved=moved, limit=BPS * limit, side=side))
        return "; ".join(sentences)

    @property
    def note(self) -> str:
        """Why the test was not made, or what a breach keeps it from showing. Empty if neither applies."""
        if self.bets is None:
            return _NO_BETS
        if len(self) < 2:
            return _TOO_FEW_BLOCKS
        if np.isnan(self.returns).any():
            return ""  # The note on ruin is the same for every test.
        return self.breach


def _bets_of(hypothesis: Hypothesis) -> Bets | None:
    """Return the hypothesis's two frozen values as fractions, or None if it lacks either."""
    if hypothesis.block_volatility_bps is None or hypothesis.worst_block_loss_bps is None:
        return None
    return Bets(hypothesis.block_volatility_bps / BPS, hypothesis.worst_block_loss_bps / BPS)


def _returns_of(analysis: Analysis, series: str | float | None) -> Floats:
    """Return one side's net return in each session, averaged over seeds. It is NaN from a ruin onward."""
    if series == CASH:
        return analysis.series.cash_returns
    if not isinstance(series, str):
        return np.full(analysis.sessions, (series or 0) / analysis.protocol.data.sessions_per_year)
    by_seed = np.array(analysis.net_returns_by_seed(*split_series(series)))
    is_ruined = np.logical_or.accumulate(is_ruin(by_seed).any(axis=0))
    return np.where(is_ruined, np.nan, by_seed.mean(axis=0))
