"""What the ledger keeps of a live study's sequential test, so that a later run can be held to an earlier look."""

from prereg.analysis.panel import Analysis
from prereg.analysis.tests.sequential import Blocks
from prereg.protocol.ledger.events import Step
from prereg.protocol.spec.inference import Hypothesis


def steps_of(analysis: Analysis, hypothesis: Hypothesis) -> tuple[Step, ...]:
    """Return the p-values at the last block, and at each at which one changed. Other tests and studies have none."""
    if hypothesis.test != "sequential" or analysis.protocol.data.calendar is None:
        return ()
    blocks = Blocks.of(analysis, hypothesis)
    steps = []
    before = (1.0, 1.0)
    for block in range(1, len(blocks) + 1):
        p_values = blocks.through(block).test().p_values(hypothesis.side)
        now = (p_values.claim, p_values.opposite)
        if now != before or block == len(blocks):
            steps.append(Step(block=block, p_value=p_values.claim, p_opposite=p_values.opposite))
        before = now
    return tuple(steps)
