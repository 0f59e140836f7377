"""The tables of the hypotheses that name the `sequential` test."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.data import prospective_sessions
from prereg.analysis.tables.spec import table
from prereg.analysis.tests.findings import Tester
from prereg.analysis.tests.sequential import BPS, Blocks
from prereg.protocol.design import evidence_threshold, sequential_block_sessions
from prereg.protocol.spec.inference import Hypothesis
from prereg.stats.sequential import standard_deviation
from prereg.stats.significance import TestResult


def _tested(analysis: Analysis) -> Iterator[tuple[str, Hypothesis, Blocks]]:
    """Yield each sequential hypothesis whose strategies ran, after its name, with its blocks before any ruin."""
    for name, hypothesis in analysis.protocol.hypotheses_on(analysis.run.name).items():
        if hypothesis.test == "sequential" and not Tester(analysis).is_excluded(hypothesis):
            blocks = Blocks.of(analysis, hypothesis)
            yield name, hypothesis, blocks.through(int(np.isfinite(blocks.returns).sum()))


@dataclass(frozen=True, kw_only=True)
class SequentialTestRow:
    """One hypothesis's frozen values, beside what its blocks did."""

    hypothesis: str
    side: str
    threshold: float
    block_sessions: int
    blocks: int
    block_volatility_bps: float | None
    worst_block_loss_bps: float | None
    observed_volatility_bps: float
    largest_loss_bps: float
    largest_gain_bps: float
    breach: str


@table(SequentialTestRow, keys=("hypothesis",), stage="accounts", version=1)
def sequential_tests(analysis: Analysis) -> Iterator[SequentialTestRow]:
    """Each sequential hypothesis's frozen values, beside the standard deviation and the extremes of its whole blocks.
    An e-value that reaches `threshold` gives a verdict with no help from the rest of the family. A breach is a loss or
    a gain beyond `worst_block_loss_bps`."""
    for name, hypothesis, blocks in _tested(analysis):
        yield SequentialTestRow(
            hypothesis=name,
            side=hypothesis.side,
            threshold=evidence_threshold(analysis.protocol, hypothesis),
            block_sessions=sequential_block_sessions(analysis.protocol),
            blocks=len(blocks),
            block_volatility_bps=hypothesis.block_volatility_bps,
            worst_block_loss_bps=hypothesis.worst_block_loss_bps,
            observed_volatility_bps=BPS * standard_deviation(blocks.returns),
            largest_loss_bps=-BPS * blocks.returns.min(initial=0),
            largest_gain_bps=BPS * blocks.returns.max(initial=0),
            breach=blocks.breach,
        )


@dataclass(frozen=True, kw_only=True)
class SequentialEvidenceRow:
    """One hypothesis after one block."""

    hypothesis: str
    block: int
    first_session: date
    last_session: date
    retrospective_sessions: int
    block_return: float
    e_value_above: float
    e_value_below: float
    p_value: float
    p_opposite: float


@table(SequentialEvidenceRow, keys=("hypothesis", "block"), stage="accounts", version=1)
def sequential_evidence(analysis: Analysis) -> Iterator[SequentialEvidenceRow]:
    """Each sequential hypothesis after each whole block, until any ruin. `block_return` is the sum of the subject's
    net returns less the reference's. The e-values are the evidence that its mean is above zero, and below. The p-values
    are what a look after that block would find, before the family's adjustment."""
    for name, hypothesis, blocks in _tested(analysis):
        if blocks.bets is None:
            continue
        retrospective_days = analysis.series.dates[: analysis.sessions - prospective_sessions(analysis)]
        retrospective = retrospective_days.searchsorted(blocks.last_days, "right")
        retrospective -= retrospective_days.searchsorted(blocks.first_days)
        above = blocks.bets.evidence(blocks.returns)
        below = blocks.bets.evidence(-blocks.returns)
        p_above = blocks.bets.p_values(blocks.returns)
        p_below = blocks.bets.p_values(-blocks.returns)
        for index, block_return in enumerate(blocks.returns):
            p_values = TestResult(block_return, greater=p_above[index], less=p_below[index]).p_values(hypothesis.side)
            yield SequentialEvidenceRow(
                hypothesis=name,
                block=index + 1,
                first_session=blocks.first_days[index].item(),
                last_session=blocks.last_days[index].item(),
                retrospective_sessions=int(retrospective[index]),
                block_return=block_return,
                e_value_above=above[index],
                e_value_below=below[index],
                p_value=p_values.claim,
                p_opposite=p_values.opposite,
            )


TABLES = (sequential_tests, sequential_evidence)
