"""One panel's run, as the ledger describes it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from prereg.analysis.causality import Causality
from prereg.analysis.series import seeds_of
from prereg.engines.tape import SUFFIX
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.ledger.attempts import Attempt, after_commitments
from prereg.protocol.ledger.events import Exclusion, PanelResult, Result, Retrieval
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import Evidence
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE

TapeKey = tuple[str, str, str]
"""Names a tape of target weights: a strategy, a seed, and the universe that it decided on, which is `BASELINE` for the
true members, `survivors` for those left at the end, or the name of a `data_lag` variant."""


@dataclass(frozen=True)
class PanelRun:
    """A panel, the plan that was run on it, and the attempt that ran it."""

    name: str
    """The panel's."""
    plan: Plan
    attempt: Attempt
    trials: int
    """The declared prior trials, plus those in the ledger that deflate this run's Sharpe ratios."""
    code: Mapping[str, CodeFindings] = field(default_factory=dict)
    """What was found of each strategy. It is empty until they have run, and for a run of 0.1.0."""

    @classmethod
    def of(cls, name: str, plan: Plan, state: StudyState, run: str) -> Self:
        """The panel `name` of the ledger's run `run`."""
        trials = plan.protocol.disclosure.prior_trials + state.rival_trials(run)
        attempt = state.attempts[run]
        result = attempt.end.panels.get(name) if isinstance(attempt.end, Result) else None
        return cls(name, plan, attempt, trials, result.code if result else {})

    @property
    def result(self) -> PanelResult:
        """What the ledger recorded. The run must have finished."""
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
    def has_market_prices(self) -> bool:
        """Whether they are meant to come from a market. Files may stand in for any source, even a simulated one."""
        if not self.attempt.kind.real_prices:
            return False
        return self.protocol.data.source.real_market or self.retrieval.stand_in

    @property
    def evidence(self) -> Evidence:
        """The weakest label of its numbers."""
        return self.evidence_of(None)

    def evidence_of(self, strategies: Collection[str] | None) -> Evidence:
        """The label of the numbers that rest on these strategies alone, or with None on any."""
        return after_commitments(self.attempt.evidence(self.name, strategies), self.code, strategies)

    @property
    def exclusions(self) -> list[Exclusion]:
        """What the frozen rules left out. One that names no strategy leaves out the whole panel."""
        return [exclusion for exclusion in self.attempt.exclusions if exclusion.panel == self.name]

    @cached_property
    def strategies(self) -> list[str]:
        """The panel's strategies that no rule excluded."""
        excluded = {exclusion.strategy for exclusion in self.exclusions}
        if None in excluded:
            return []
        return [name for name in self.protocol.strategies_on(self.name) if name not in excluded]

    @property
    def regressions(self) -> list[str]:
        """The panel's Fama-MacBeth regressions, unless the rules left out every strategy."""
        if self.exclusions and not self.strategies:
            return []
        return list(self.protocol.regressions_on(self.name))

    @cached_property
    def causality(self) -> dict[str, Causality]:
        """For each of those strategies, how far it is known to have used only the past."""
        return {name: Causality.of(self.protocol, name, self.code.get(name)) for name in self.strategies}

    def seeded(self) -> Iterator[tuple[str, str]]:
        """Each strategy with each of its seeds."""
        for strategy in self.strategies:
            for seed in seeds_of(self.protocol, strategy):
                yield strategy, seed

    def tape_files(self) -> dict[TapeKey, str]:
        """Where each tape is kept, inside the panel's folder of a bundle."""
        suffix = SUFFIX[self.protocol.execution.tape_form]
        universes = dict.fromkeys(variant.universe for variant in self.protocol.variants)
        files = {}
        for strategy, seed in self.seeded():
            for universe in universes:
                folder = "tapes" if universe == BASELINE else f"tapes/{universe}"
                files[strategy, seed, universe] = f"{folder}/{strategy}.{seed}{suffix}"
        return files
