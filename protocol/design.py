"""What a protocol implies for its tests: who is tested together, and how far labels overlap."""

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import Hypothesis
from prereg.protocol.spec.strategies import Scorer


def family_of(protocol: Protocol, hypothesis: Hypothesis) -> list[Hypothesis]:
    """A hypothesis and all that it is tested together with."""
    return [other for other in protocol.hypotheses.values() if other.family == hypothesis.family]


def panel_share(protocol: Protocol, hypothesis: Hypothesis) -> float:
    """The part of a family's level that a panel gets. Panels have calendars of their own, so draws are not joint."""
    panels = [other.panel for other in family_of(protocol, hypothesis)]
    return panels.count(hypothesis.panel) / len(panels)


def label_overlap(protocol: Protocol, name: str) -> int:
    """How many of the next scored dates have a label that shares sessions with this date's."""
    strategy = protocol.strategies[name]
    if not isinstance(strategy, Scorer) or strategy.label is None:
        return 0
    step = {"monthly": 21, "weekly": 5}.get(protocol.schedule.kind, getattr(protocol.schedule, "sessions", 1))
    return (strategy.label.sessions - 1) // (step if strategy.sample == "schedule" else 1)
