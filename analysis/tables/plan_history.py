"""What a verdict is shown with, whatever was amended later: its first words, and the number of families."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.plan import Plan


class Wording(NamedTuple):
    """A hypothesis in its author's words."""

    statement: str | None
    addendum: str | None
    """The latest words, if they differ from `statement`."""


@dataclass(frozen=True)
class PlanHistory:
    """The last plan from before any data, then every later one. A rehearsal has only its own."""

    plans: Sequence[Plan]

    @classmethod
    def of(cls, state: StudyState, plans: Sequence[Plan]) -> Self:
        """Pick them from each frozen version's plan, earliest first, which an unfrozen one may follow."""
        return cls(plans[max(state.versions_before_data - 1, 0) :])

    @property
    def families(self) -> int:
        """How many families these plans have between them. Dropping one after the data does not lower it."""
        return len({family for plan in self.plans for family in plan.protocol.families})

    def wording(self, plan: Plan, name: str) -> Wording:
        """The words of a plan's hypothesis. One that was added or redesigned after the data keeps its first words."""
        design = plan.design_digests[name]
        with_same_claim = [each for each in self.plans if each.design_digests.get(name) == design] or [plan]
        first = with_same_claim[0].protocol.hypotheses[name].statement
        latest = with_same_claim[-1].protocol.hypotheses[name].statement
        return Wording(first, None if latest == first else latest)
