"""What follows from a ledger: attempts, evidence labels, binding results, trials and deviations."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from prereg.protocol.ledger.chain import Entry, Ledger
from prereg.protocol.ledger.events import (
    Amendment,
    Binding,
    Change,
    Exclusion,
    Failure,
    Finding,
    Freeze,
    Request,
    Result,
    Retrieval,
    Start,
)
from prereg.protocol.run_kinds import RUN_KINDS, Evidence, RunKind

Timing = Literal["before data", "after data", "after results"]
CLOCK_SLACK = timedelta(days=1)


@dataclass(frozen=True)
class Deviation:
    """A departure from the first plan. Only some kinds change the evidence label."""

    kind: str
    panel: str
    what: str
    before: str
    after: str
    reason: str
    timing: Timing = field(compare=False)
    time: datetime = field(compare=False)
    run: str = field(compare=False)


@dataclass
class Attempt:
    """One run or exploration, finished or not."""

    start: Start
    time: datetime
    version: int
    last_substantive_freeze: datetime
    amended_after_data: bool
    retrievals: dict[str, Retrieval] = field(default_factory=dict)
    retrieval_times: dict[str, datetime] = field(default_factory=dict)
    other_prices: set[str] = field(default_factory=set)
    exclusions: list[Exclusion] = field(default_factory=list)
    end: Result | Failure | None = None
    end_time: datetime | None = None

    @property
    def kind(self) -> RunKind:
        """The policy of this kind of run."""
        return RUN_KINDS[self.start.kind]

    @property
    def exploratory(self) -> bool:
        """Whether `explore` made it."""
        return self.start.kind == "exploration"

    def evidence(self, panel: str) -> Evidence:
        """The label of every number that this attempt found on a panel."""
        if self.start.kind == "rehearsal":
            return "rehearsal"
        if self.exploratory:
            return "exploratory"
        deviated = self.amended_after_data or self.retrievals[panel].stand_in or panel in self.other_prices
        return "deviated" if deviated else "registered"


class StudyState:
    """One pass over a ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.attempts: dict[str, Attempt] = {}
        self.binding: dict[str, Attempt] = {}
        """Each panel's first finished run."""
        self.findings: dict[str, tuple[Finding, Attempt]] = {}
        """The first finding of a registered run, by the digest of the hypothesis."""
        self.version = 0
        self.timing: Timing = "before data"
        self.last_substantive_freeze = ledger.entries[0].time
        self.run_as_it_stands: set[str] = set()
        """The panels with a finished run since the last substantive freeze."""
        self._amended_after_data = False
        self._first_prices: dict[str, Retrieval | Binding] = {}
        self._deviations: list[Deviation] = []
        self.disorder: list[str] = []
        """Entries that no honest study could have in this order."""
        for before, entry in zip((ledger.entries[0], *ledger.entries), ledger.entries, strict=False):
            if before.time - entry.time > CLOCK_SLACK:
                self.disorder.append(f"entry {entry.number} is dated more than a day before the entry above it")
            self._take(entry)

    def deviations(self, own_runs: frozenset[str] = frozenset()) -> list[Deviation]:
        """Each deviation once, at its first time. What happened inside an exploration shows only in its own bundle."""
        hidden = {run for run, attempt in self.attempts.items() if attempt.exploratory} - own_runs
        return list(dict.fromkeys(deviation for deviation in self._deviations if deviation.run not in hidden))

    def trials(self, up_to_run: str | None = None) -> int:
        """How many distinct strategies and settings had been started."""
        seen: set[str] = set()
        for run, attempt in self.attempts.items():
            seen.update(attempt.start.trials)
            if run == up_to_run:
                break
        return len(seen)

    def _take(self, entry: Entry) -> None:
        match event := entry.event:
            case Freeze() | Amendment():
                self._take_version(entry, event)
            case Start():
                self._take_start(entry, event)
            case Request() | Retrieval() | Exclusion() | Failure() | Result():
                attempt = self.attempts.get(event.run)
                if attempt is None or attempt.end is not None or attempt.version != self.version:
                    self.disorder.append(f"entry {entry.number} belongs to no run that was under way")
                else:
                    self._take_step(entry, event, attempt)

    def _take_version(self, entry: Entry, event: Freeze | Amendment) -> None:
        self.version += 1
        if isinstance(event, Amendment):
            for change in event.changes:
                self._note(entry, "amendment" if change.substantive else "clarification", change, event.reason)
            if event.substantive:
                self.last_substantive_freeze = max(entry.time, self.last_substantive_freeze)
                self.run_as_it_stands.clear()
                self._amended_after_data |= self.timing != "before data"

    def _take_start(self, entry: Entry, start: Start) -> None:
        if start.run in self.attempts or (start.kind == "rehearsal") != (self.version == 0):
            self.disorder.append(f"entry {entry.number} starts a run twice, or before the freeze")
            return
        self.attempts[start.run] = Attempt(
            start, entry.time, self.version, self.last_substantive_freeze, self._amended_after_data
        )
        for change in start.version_changes:
            self._note(entry, "version_change", change, "the environment differs from the lock's")
        for change in start.explored:
            self._note(entry, "exploration", change, "set for this exploration only")

    def _take_step(
        self, entry: Entry, event: Request | Retrieval | Exclusion | Failure | Result, attempt: Attempt
    ) -> None:
        match event:
            case Request(sha256=str()) if self.timing == "before data":
                self.timing = "after data"
            case Retrieval():
                self._take_retrieval(entry, event, attempt)
            case Exclusion():
                attempt.exclusions.append(event)
                change = Change(
                    what=event.strategy or event.panel, before="included", after="excluded", substantive=False
                )
                self._note(entry, "exclusion", change, event.reason, event.panel)
            case Failure():
                attempt.end, attempt.end_time = event, entry.time
            case Result():
                self._take_result(entry, event, attempt)

    def _take_retrieval(self, entry: Entry, event: Retrieval, attempt: Attempt) -> None:
        if event.panel in attempt.retrievals or event.panel not in attempt.start.panels:
            self.disorder.append(f"entry {entry.number} reads {event.panel} twice, or without having started it")
        if (event.origin == "simulated") != (attempt.start.kind == "rehearsal"):
            self.disorder.append(f"entry {entry.number} mixes a rehearsal with a real run")
        attempt.retrievals[event.panel], attempt.retrieval_times[event.panel] = event, entry.time
        if self.timing == "before data":
            self.timing = "after data"
        if event.also_binds:
            self._first_prices.setdefault(event.also_binds.request_sha256, event.also_binds)
        for kind, change, reason in _price_deviations(
            event, self._first_prices.setdefault(event.request_sha256, event)
        ):
            self._note(entry, kind, change, reason, event.panel)
            if kind == "other_prices":
                attempt.other_prices.add(event.panel)

    def _take_result(self, entry: Entry, result: Result, attempt: Attempt) -> None:
        if not result.panels.keys() == attempt.retrievals.keys() == set(attempt.start.panels):
            self.disorder.append(f"entry {entry.number} does not report exactly the panels that its run read")
            return
        attempt.end, attempt.end_time, self.timing = result, entry.time, "after results"
        if attempt.start.kind != "start":
            return
        for panel, found in result.panels.items():
            self.binding.setdefault(panel, attempt)
            self.run_as_it_stands.add(panel)
            for finding in found.findings.values():
                self.findings.setdefault(finding.design_sha256, (finding, attempt))

    def _note(self, entry: Entry, kind: str, change: Change, reason: str, panel: str = "") -> None:
        run = getattr(entry.event, "run", "")
        self._deviations.append(
            Deviation(kind, panel, change.what, change.before, change.after, reason, self.timing, entry.time, run)
        )


def _price_deviations(event: Retrieval, first: Retrieval | Binding) -> Iterator[tuple[str, Change, str]]:
    if event.stand_in:
        files = ", ".join(file.name for file in event.files[:5]) + (", ..." if event.files[5:] else "")
        change = Change(what="data.source", before="the registered source", after=files, substantive=True)
        yield "stand_in", change, "files were given with --data"
    if event.bars_sha256 != first.bars_sha256:
        what = "input_sha256" if event.input_sha256 != first.input_sha256 else "bars_sha256"
        change = Change(what=what, before=getattr(first, what), after=getattr(event, what), substantive=True)
        yield "other_prices", change, "the prices differ from those that were read first"
