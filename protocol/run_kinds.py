"""The kinds of run, each as one policy: what it may read, whether its results bind, and how they are labelled."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

RunKindName = Literal["start", "interim", "exploration", "rehearsal", "development"]
"""As the ledger spells them. A registered run's entry is called `start`."""
Evidence = Literal["rehearsal", "development", "exploratory", "deviated", "registered"]
"""The label that every number carries, from the weakest to the strongest."""

EVIDENCE_MEANINGS: dict[Evidence, str] = {
    "registered": "The frozen plan was run as frozen, on the first prices that it was given.",
    "deviated": "The run departs from the first plan, in a way that could change its numbers.",
    "exploratory": "These settings were not registered. The run counts as a trial, and tests no hypothesis.",
    "development": "These are the development dates, on which ideas are tried and chosen. They test no hypothesis.",
    "rehearsal": "The prices are simulated. These numbers test the design, and say nothing about any market.",
}


@dataclass(frozen=True)
class RunKind:
    """What one kind of run may do. Other code asks these questions, and never compares a kind's name."""

    name: RunKindName
    command: str
    """The `prereg` command that starts it."""
    noun: str
    """What messages and run names call it."""
    needs_freeze: bool
    """Whether it runs a frozen version and is logged in the study's ledger. If not, it runs the working files,
    and the name of its bundle starts with `name`."""
    changes_settings: bool
    """Whether it may replace values of a frozen protocol."""
    real_prices: bool
    """Whether it reads the protocol's source. If not, its prices are simulated."""
    binds: bool
    """Whether its first result on a panel is the study's result, and gives the verdicts."""
    evidence: Evidence
    """Its label. A registered run is labelled `deviated` instead if it departs from the first plan."""
    to_date: bool = False
    """Whether it stops at the last finished session. Later prices then differ from its own as a matter of course."""

    @property
    def is_registered(self) -> bool:
        """Whether it runs the frozen plan as it stands, to its end or to date."""
        return self.evidence == "registered"


REGISTERED = RunKind(
    name="start",
    command="run",
    noun="run",
    needs_freeze=True,
    changes_settings=False,
    real_prices=True,
    binds=True,
    evidence="registered",
)
INTERIM = RunKind(
    name="interim",
    command="interim",
    noun="interim",
    needs_freeze=True,
    changes_settings=False,
    real_prices=True,
    binds=False,
    evidence="registered",
    to_date=True,
)
EXPLORATION = RunKind(
    name="exploration",
    command="explore",
    noun="exploration",
    needs_freeze=True,
    changes_settings=True,
    real_prices=True,
    binds=False,
    evidence="exploratory",
)
REHEARSAL = RunKind(
    name="rehearsal",
    command="rehearse",
    noun="rehearsal",
    needs_freeze=False,
    changes_settings=False,
    real_prices=False,
    binds=False,
    evidence="rehearsal",
)
DEVELOPMENT = RunKind(
    name="development",
    command="develop",
    noun="development run",
    needs_freeze=False,
    changes_settings=False,
    real_prices=True,
    binds=False,
    evidence="development",
)
RUN_KINDS = {kind.name: kind for kind in (REGISTERED, INTERIM, EXPLORATION, REHEARSAL, DEVELOPMENT)}


def weakest(labels: Iterable[Evidence]) -> Evidence:
    """The label of a figure that draws on runs with these labels."""
    return min(labels, key=get_args(Evidence).index)
