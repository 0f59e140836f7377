"""What a protocol implies for its tests: which hypotheses are tested together, and how far labels overlap."""

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Schedule
from prereg.protocol.spec.inference import Hypothesis
from prereg.protocol.spec.strategies import Scorer

_TYPICAL_SESSIONS = {"monthly": 21, "weekly": 5, "daily": 1}


def family_of(protocol: Protocol, hypothesis: Hypothesis) -> list[Hypothesis]:
    """Return every hypothesis of this one's family, on any panel, itself included."""
    return [other for other in protocol.hypotheses.values() if other.family == hypothesis.family]


def panel_share(protocol: Protocol, hypothesis: Hypothesis) -> float:
    """Return the fraction of a family's level that goes to this hypothesis's panel.

    Panels have calendars of their own, so they cannot share bootstrap draws. A `max_t` family is therefore tested panel
    by panel, and its level is divided in proportion to the number of hypotheses on each.
    """
    panels = [other.panel for other in family_of(protocol, hypothesis)]
    return panels.count(hypothesis.panel) / len(panels)


def label_overlap(protocol: Protocol, name: str) -> int:
    """Return how many of the following scored dates have a label that shares sessions with a given date's label.

    For example, a label over 5 sessions that is scored daily overlaps the next 4. It is 0 if the strategy `name` has
    no label.
    """
    strategy = protocol.strategies[name]
    if not isinstance(strategy, Scorer) or strategy.label is None:
        return 0
    sessions_between_scores = _sessions_between_decisions(protocol.schedule) if strategy.sample == "schedule" else 1
    return (strategy.label.sessions - 1) // sessions_between_scores


def _sessions_between_decisions(schedule: Schedule) -> int:
    if isinstance(schedule, EverySchedule):
        return schedule.sessions
    return _TYPICAL_SESSIONS[schedule.kind]
