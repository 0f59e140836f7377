"""One panel's run, as the ledger describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from prereg.analysis.series import seeds_of
from prereg.engines.tape import SUFFIX
from prereg.protocol.ledger.events import PanelResult, Result, Retrieval
from prereg.protocol.ledger.state import Attempt, StudyState
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import Evidence
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE

SURVIVORS = "survivors"
TapeKey = tuple[str, str, str]
"""A strategy, a seed, and the variant whose universe it decided on: the baseline or the survivors."""


@dataclass(frozen=True)
class PanelRun:
    """Who ran what on one panel."""

    name: str
    plan: Plan
    attempt: Attempt
    trials: int
    """The declared prior trials, plus those in the ledger up to this run."""

    @classmethod
    def of(cls, name: str, plan: Plan, history: StudyState, run: str) -> Self:
        """A panel of one of the ledger's runs."""
        return cls(name, plan, history.attempts[run], plan.protocol.disclosure.prior_trials + history.trials(run))

    @property
    def result(self) -> PanelResult:
        """What the ledger recorded, once the run has finished."""
        assert isinstance(self.attempt.end, Result)
        return self.attempt.end.panels[self.name]

    @property
    def protocol(self) -> Protocol:
        """The protocol as run."""
        return self.plan.protocol

    @property
    def retrieval(self) -> Retrieval:
        """Where the prices came from."""
        return self.attempt.retrievals[self.name]

    @property
    def evidence(self) -> Evidence:
        """The label of all its numbers."""
        return self.attempt.evidence(self.name)

    @cached_property
    def strategies(self) -> list[str]:
        """Those that no rule excluded."""
        excluded = {e.strategy for e in self.attempt.exclusions if e.panel == self.name}
        return [] if None in excluded else [s for s in self.protocol.strategies_on(self.name) if s not in excluded]

    def seeded(self) -> Iterator[tuple[str, str]]:
        """Each strategy with each of its seeds."""
        return ((name, seed) for name in self.strategies for seed in seeds_of(self.protocol, name))

    def tape_files(self) -> dict[TapeKey, str]:
        """Where each tape is kept, inside the panel's folder."""
        suffix = SUFFIX[self.protocol.execution.tape_form]
        universes = {BASELINE: "tapes"}
        if SURVIVORS in self.protocol.switches:
            universes[SURVIVORS] = "tapes/survivors"
        return {
            (name, seed, universe): f"{folder}/{name}.{seed}{suffix}"
            for name, seed in self.seeded()
            for universe, folder in universes.items()
        }
