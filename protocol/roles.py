"""What a protocol holds only for comparison: strategies that are yardsticks, and tests that reject too often."""

from prereg.protocol.design import label_overlap
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import Hypothesis, split_series
from prereg.protocol.spec.strategies import ExpressionStrategy
from prereg.protocol.spec.tests import TEST_RULES

COMPARISON_NOTE = (
    "for comparison only, so always inconclusive: this test takes calls to be independent; these share sessions, "
    "so it rejects too often"
)


def yardsticks(protocol: Protocol) -> set[str]:
    """Return the strategies that are there to be beaten, and so are no trials.

    A yardstick is the subject of no hypothesis, and either some hypothesis is tested against it, or its score reads no
    data, as with equal weights. A strategy with a grid is a search, and never a yardstick.
    """
    hypotheses = protocol.hypotheses.values()
    subjects = {split_series(each.subject).strategy for each in hypotheses}
    references = {split_series(each.against).strategy for each in hypotheses if isinstance(each.against, str)}
    found = set()
    for name, strategy in protocol.strategies.items():
        reads_nothing = isinstance(strategy, ExpressionStrategy) and not protocol.names_read_by(strategy)
        if name not in subjects and not strategy.grid and (name in references or reads_nothing):
            found.add(name)
    return found


def is_for_comparison(protocol: Protocol, hypothesis: Hypothesis) -> bool:
    """Return whether a hypothesis's test takes calls to be independent, in a design where they share sessions.

    Such a test rejects far more often than its level. Its p-value is shown, and decides nothing.
    """
    if not TEST_RULES[hypothesis.test].assumes_independent_calls:
        return False
    labels_overlap = label_overlap(protocol, split_series(hypothesis.subject).strategy) > 0
    return labels_overlap or protocol.panels[hypothesis.panel].has_several_assets
