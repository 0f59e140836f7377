"""One run as a ledger tells of it, from its start to its result or its failure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.ledger.events import Exclusion, Failure, Restoration, Result, Retrieval, Start
from prereg.protocol.ledger.looks import Before
from prereg.protocol.ledger.price_history import PriceChange
from prereg.protocol.run_kinds import RUN_KINDS, Evidence, RunKind, weakest

Timing = Literal["before data", "after data", "after results"]
"""How much the author could have seen by some point in a study. Development dates do not count."""
LABELS_VERSION = 2
"""The version of the rules that give a run its evidence label. It is raised whenever a change alters a label."""


@dataclass
class Attempt:
    """A run of any kind, finished or not. `StudyState` fills it in as it reads the ledger."""

    start: Start
    time: datetime
    timing: Timing
    """What had been seen when it started."""
    version: int
    """The frozen version that it ran, counted from 1. A rehearsal has 0."""
    last_substantive_freeze: datetime
    """When the plan was frozen, or last amended in a way that can change a number."""
    amended_after_data: bool
    """Whether any such amendment came after a strategy had been called on real prices, or a prospective session."""
    before: Before
    """The trials and the looks that came before it."""
    is_on_development_dates: bool
    """Whether it reads the development dates of its frozen version, and no others."""
    retrievals: dict[str, Retrieval] = field(default_factory=dict)
    retrieval_times: dict[str, datetime] = field(default_factory=dict)
    other_prices: set[str] = field(default_factory=set)
    """The panels whose prices or datasets differ from those that were pinned, or first given."""
    price_changes: dict[str, tuple[PriceChange, ...]] = field(default_factory=dict)
    """By panel, how a live study's prices had changed from read to read, up to its own."""
    exclusions: list[Exclusion] = field(default_factory=list)
    end: Result | Failure | None = None
    end_time: datetime | None = None
    restorations: list[Restoration] = field(default_factory=list)

    @property
    def kind(self) -> RunKind:
        """The policy of this kind of run."""
        return RUN_KINDS[self.start.kind]

    def binds(self, panel: str) -> bool:
        """Whether its result on a panel can count for good. It cannot if no strategy was called there."""
        return self.kind.binds and self.retrievals[panel].binds

    def bundle_names(self, panel: str) -> list[str]:
        """The folders in `runs/` that were written with its result on a panel: its own, and any restored since."""
        restored = [each.bundle for each in self.restorations if panel in each.files_sha256]
        return [self.start.run, *restored]

    def files_hashes(self, panel: str) -> set[str]:
        """The hashes that the listing of a panel's files has in those bundles. The run must have finished."""
        assert isinstance(self.end, Result)
        restored = {each.files_sha256[panel] for each in self.restorations if panel in each.files_sha256}
        return {self.end.panels[panel].files_sha256, *restored}

    def evidence(self, panel: str, strategies: Collection[str] | None = None) -> Evidence:
        """The label of what it found of some strategies on a panel, or of all. One of earlier rules stands as it is."""
        if isinstance(self.end, Result) and self.start.methods.get("record.labels") != LABELS_VERSION:
            return self.end.panels[panel].evidence
        return self.evidence_by_todays_rules(panel, strategies)

    def evidence_by_todays_rules(self, panel: str, strategies: Collection[str] | None = None) -> Evidence:
        """The label that follows from the kind of run, the amendments before it, its prices and its commitments."""
        if not self.kind.is_registered:
            return self.kind.evidence
        if self.amended_after_data or self.retrievals[panel].stand_in or panel in self.other_prices:
            return "deviated"
        code = self.end.panels[panel].code if isinstance(self.end, Result) else {}
        return after_commitments(self.kind.evidence, code, strategies)


def after_commitments(
    label: Evidence, code: Mapping[str, CodeFindings], strategies: Collection[str] | None
) -> Evidence:
    """Weaken a label if one of these strategies, or with None any, is live and had a decision that was not on time."""
    if any(found.decisions_not_on_time for name, found in code.items() if strategies is None or name in strategies):
        return weakest([label, "deviated"])
    return label
