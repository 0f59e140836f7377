"""Reads a ledger from first entry to last, and works out where the study stands.

A run, `status` and an audit all get attempts, labels, trial counts and deviations from here, so they cannot disagree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import asdict
from datetime import date, datetime, timedelta
from itertools import pairwise

from prereg.protocol.ledger import deviations
from prereg.protocol.ledger.attempts import Attempt, Timing
from prereg.protocol.ledger.bindings import DatasetBindings, PriceBindings, is_generated
from prereg.protocol.ledger.chain import Entry, Ledger
from prereg.protocol.ledger.deviations import Departure, Deviation
from prereg.protocol.ledger.events import (
    Amendment,
    Checksums,
    Commitment,
    Dates,
    Exclusion,
    Failure,
    Freeze,
    Milestone,
    Request,
    Restoration,
    Result,
    Retrieval,
    Start,
)
from prereg.protocol.ledger.looks import Before, Developed, Look
from prereg.protocol.ledger.openings import DecisionKey
from prereg.protocol.ledger.price_history import PriceHistory
from prereg.protocol.releases import Methods, newer_methods
from prereg.protocol.run_kinds import RUN_KINDS
from prereg.protocol.spec.sources import REHEARSAL_ORIGIN

CLOCK_SLACK = timedelta(days=1)
"""How far two honest clocks may disagree."""
_RunStep = Request | Retrieval | Exclusion | Failure | Result


def _takes_place_of(standing: Attempt | None, later: Attempt, panel: str) -> bool:
    """Whether a finished registered run becomes the one that counts for a panel."""
    if standing is None:
        return True
    if standing.binds(panel):
        return False
    # The prices of an exclusion bind nothing, so nobody need keep them, and its bundle may be past restoring.
    has_new_prices = later.retrievals[panel].bars_sha256 != standing.retrievals[panel].bars_sha256
    return later.binds(panel) or (has_new_prices and later.evidence(panel) == "registered")


class StudyState:
    """What follows from a ledger, which must have at least one entry."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.attempts: dict[str, Attempt] = {}
        """By the run's name, in the order of their starts."""
        self.binding: dict[str, Attempt] = {}
        """Each panel's first finished registered run. Its result is the study's, and no later run replaces it. The one
        exception is a run that excluded the panel: it stands only until another calls a strategy there, or excludes it
        again on new prices."""
        self.version = 0
        """How many versions have been frozen."""
        self.versions_before_data = 0
        """How many of them were frozen before any data was seen. The last of those holds the words that stand."""
        self.timing: Timing = "before data"
        self.last_substantive_freeze = ledger.entries[0].time
        self.run_as_it_stands: set[str] = set()
        """The panels with a finished registered run since the last substantive freeze."""
        self.latest_methods: Methods = {}
        """Those of the latest entry that names any."""
        self.disorder: list[str] = []
        """A sentence for each entry that no honest study could have in its place."""
        self.developed = Developed()
        self.price_history: dict[str, PriceHistory] = defaultdict(PriceHistory)
        """By panel, what a live study's reads of its prices have shown."""
        self._committed: set[DecisionKey] = set()
        self._looks: list[Look] = []
        self._frozen_dates: Dates | None = None
        self._substantive_amendments = 0
        self._methods_at_freeze: Methods = {}
        self._amended_after_data = False
        self._prices = PriceBindings()
        self._datasets = DatasetBindings()
        self._deviations: list[Deviation] = []
        self._latest_time = ledger.entries[0].time
        for entry in ledger.entries:
            self._latest_time = max(self._latest_time, entry.time)
            self._read(entry)

    def deviations(self, own_runs: Collection[str] = ()) -> list[Deviation]:
        """Each deviation once, at its first time. What happened inside an exploration shows only in `own_runs`."""
        explorations = {run for run, attempt in self.attempts.items() if attempt.kind.changes_settings}
        hidden = explorations.difference(own_runs)
        return list(dict.fromkeys(deviation for deviation in self._deviations if deviation.run not in hidden))

    def clock_faults(self) -> list[str]:
        """A sentence for each entry that is dated before the one above it, or before a trial that it seals."""
        faults = [
            f"entry {entry.number} is dated {entry.time:%Y-%m-%d}, and the one above it {above.time:%Y-%m-%d}"
            for above, entry in pairwise(self.ledger.entries)
            if above.time - entry.time > CLOCK_SLACK
        ]
        for entry in self.ledger.entries:
            if isinstance(entry.event, Milestone) and entry.event.seal:
                latest = max(trial.time for trial in entry.event.seal.trials)
                if latest - entry.time > CLOCK_SLACK:
                    faults.append(
                        f"entry {entry.number} is dated {entry.time:%Y-%m-%d}, and a trial in it {latest:%Y-%m-%d}"
                    )
        return faults

    def trials(self, up_to_run: str | None = None) -> int:
        """How many distinct strategies and settings had been developed or started, in all or by one run's start."""
        developed = self.attempts[up_to_run].before.developed if up_to_run else self.developed
        started = {trial for attempt in self._attempts_up_to(up_to_run) for trial in attempt.start.trials}
        return developed.count + len(started)

    def rival_trials(self, run: str) -> int:
        """How many of those deflate a run's Sharpe ratios. Yardsticks never do, nor development on a holdout."""
        own = self.attempts[run]
        developed = own.before.developed.rivals
        attempts = self._attempts_up_to(run)
        if developed and not own.kind.needs_freeze:
            return developed  # Its own strategies are among them.
        if own.before.is_untouched:
            developed = 0
            attempts = [each for each in attempts if each is own or not each.is_on_development_dates]
        started = {trial for each in attempts for trial in each.start.trials if trial not in each.start.yardsticks}
        return developed + len(started)

    def _attempts_up_to(self, run: str | None) -> list[Attempt]:
        attempts = list(self.attempts.values())
        return attempts if run is None else attempts[: list(self.attempts).index(run) + 1]

    def _read(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Freeze | Amendment | Start):
            if newer_methods(self.latest_methods, than=event.methods):
                self._out_of_place(entry, "claims earlier methods than an entry above it")
            self.latest_methods = event.methods
            self._read_seal(event)
        if isinstance(event, Freeze | Amendment):
            self._frozen_dates = event.dates
        if isinstance(event, Freeze):
            self.version += 1
            self.versions_before_data = self.version
            self._methods_at_freeze = event.methods
        elif isinstance(event, Amendment):
            self._read_amendment(entry, event)
        elif isinstance(event, Start):
            self._read_start(entry, event)
        elif isinstance(event, _RunStep):
            self._read_step(entry, event)
        elif isinstance(event, Restoration):
            self._read_restoration(entry, event)
        elif isinstance(event, Checksums):
            self.price_history[event.panel].read(entry.number, event)
        elif isinstance(event, Commitment):
            self._read_commitment(entry, DecisionKey.of(event))

    def _read_commitment(self, entry: Entry, key: DecisionKey) -> None:
        if key in self._committed:
            self._out_of_place(entry, f"commits a second time to the decision of {key}")
        dates = self._frozen_dates
        if dates is None or not dates.evaluation_start <= key.session <= dates.end:
            self._out_of_place(entry, "commits to a decision outside the frozen window")
        self._committed.add(key)
        if self.timing == "before data":
            self.timing = "after data"

    def _read_seal(self, event: Milestone) -> None:
        """Add an entry's trials. Once the study is frozen, one that reads the evaluation window has seen its data."""
        if event.seal is None:
            return
        self.developed = self.developed.with_seal(event.seal)
        last_date = max(trial.end for trial in event.seal.trials)
        if self.version and self.timing == "before data" and self._reaches_evaluation(last_date):
            self.timing = "after data"

    def _reaches_evaluation(self, day: date) -> bool:
        return self._frozen_dates is None or day >= self._frozen_dates.evaluation_start

    def _read_amendment(self, entry: Entry, amendment: Amendment) -> None:
        self.version += 1
        if amendment.after_prospective_sessions and self.timing == "before data":
            self.timing = "after data"
        if self.timing == "before data":
            self.versions_before_data = self.version
        self._note(deviations.of_amendment(amendment), self.timing, entry.time, run="")
        if amendment.substantive:
            # Turning the clock back must not make any session prospective.
            self.last_substantive_freeze = self._latest_time
            self.run_as_it_stands.clear()
            self._substantive_amendments += 1
            if self.timing != "before data":
                self._amended_after_data = True

    def _read_start(self, entry: Entry, start: Start) -> None:
        is_frozen = self.version > 0
        if start.run in self.attempts or RUN_KINDS[start.kind].needs_freeze != is_frozen:
            self._out_of_place(entry, "starts a run twice, or before the freeze")
            return
        dates = start.dates
        frozen = self._frozen_dates
        looks = tuple(look for look in self._looks if dates is None or look.until >= dates.evaluation_start)
        self.attempts[start.run] = Attempt(
            start=start,
            time=entry.time,
            timing=self.timing,
            version=self.version,
            last_substantive_freeze=self.last_substantive_freeze,
            amended_after_data=self._amended_after_data,
            before=Before(self.developed, looks, self._substantive_amendments, dates),
            is_on_development_dates=bool(dates and frozen and frozen.is_for_development(dates.end)),
        )
        self._note(deviations.of_start(start), self.timing, entry.time, start.run)

    def _read_step(self, entry: Entry, event: _RunStep) -> None:
        """Read something that happened within a run."""
        attempt = self.attempts.get(event.run)
        if attempt is None or attempt.end is not None or attempt.version != self.version:
            self._out_of_place(entry, "belongs to no run that was under way")
            return
        match event:
            case Retrieval():
                self._read_retrieval(entry, event, attempt)
            case Exclusion():
                attempt.exclusions.append(event)
                self._note([deviations.of_exclusion(event)], self.timing, entry.time, event.run)
            case Failure():
                attempt.end = event
                attempt.end_time = entry.time
            case Result():
                self._read_result(entry, event, attempt)

    def _read_retrieval(self, entry: Entry, retrieval: Retrieval, attempt: Attempt) -> None:
        panel = retrieval.panel
        if panel in attempt.retrievals or panel not in attempt.start.panels:
            self._out_of_place(entry, f"reads {panel} twice, or without having started it")
        if (retrieval.origin != REHEARSAL_ORIGIN) != attempt.kind.real_prices:
            self._out_of_place(entry, "mixes a rehearsal with a real run")
        attempt.retrievals[panel] = retrieval
        attempt.retrieval_times[panel] = entry.time
        if retrieval.binds:
            self._read_look(entry, panel, attempt)
        if retrieval.stand_in:
            self._note([deviations.of_stand_in(retrieval)], self.timing, entry.time, retrieval.run)
        if panel in self.price_history:
            attempt.price_changes[panel] = tuple(self.price_history[panel].changes)
        if attempt.kind.to_date:
            return
        departures = []
        if not is_generated(retrieval) and not self._may_be_revised(panel, attempt):
            departures += self._prices.read(retrieval, attempt.start.methods)
        departures += self._datasets.read(retrieval)
        if departures:
            attempt.other_prices.add(panel)
            self._note(departures, self.timing, entry.time, retrieval.run)

    def _may_be_revised(self, panel: str, attempt: Attempt) -> bool:
        """Whether a run reads a live study's prices, whose changes its checksums show, and are no deviation.

        A calendar alone does not make it so. Prices that all existed at the freeze are held to the first read.
        """
        dates = attempt.start.dates
        is_forward = dates is not None and dates.end > self.last_substantive_freeze.date()
        return is_forward and panel in self.price_history

    def _read_look(self, entry: Entry, panel: str, attempt: Attempt) -> None:
        """Note that a strategy was called on a panel's prices."""
        until = attempt.start.dates.end if attempt.start.dates else date.max
        plan_number = self._substantive_amendments if attempt.kind.is_registered else None
        self._looks.append(Look(attempt.start.run, attempt.kind.noun, panel, entry.time, until, plan_number))
        if self.timing == "before data" and not attempt.is_on_development_dates:
            self.timing = "after data"

    def _read_result(self, entry: Entry, result: Result, attempt: Attempt) -> None:
        if not result.panels.keys() == attempt.retrievals.keys() == set(attempt.start.panels):
            self._out_of_place(entry, "does not report exactly the panels that its run read")
            return
        attempt.end = result
        attempt.end_time = entry.time
        if not attempt.is_on_development_dates:
            self.timing = "after results"
        for panel, found in result.panels.items():
            changed = deviations.of_methods(found.methods_used, self._methods_at_freeze, attempt.start.methods)
            self._note(changed, attempt.timing, attempt.time, result.run)
            self._note(deviations.of_commitments(panel, found), "after data", entry.time, result.run)
            if attempt.kind.binds and _takes_place_of(self.binding.get(panel), attempt, panel):
                self.binding[panel] = attempt
            if attempt.binds(panel):
                self.run_as_it_stands.add(panel)

    def _read_restoration(self, entry: Entry, restoration: Restoration) -> None:
        original = self.attempts.get(restoration.run)
        rerun = self.attempts.get(restoration.rerun)
        panels = restoration.files_sha256.keys()
        was_rerun = rerun is not None and isinstance(rerun.end, Result) and panels <= rerun.end.panels.keys()
        if original is None or not was_rerun or any(self.binding.get(panel) is not original for panel in panels):
            self._out_of_place(entry, "restores what was no binding run, or was never run again")
            return
        original.restorations.append(restoration)

    def _note(self, departures: Iterable[Departure], timing: Timing, time: datetime, run: str) -> None:
        for departure in departures:
            self._deviations.append(Deviation(**asdict(departure), timing=timing, time=time, run=run))

    def _out_of_place(self, entry: Entry, fault: str) -> None:
        self.disorder.append(f"entry {entry.number} {fault}")
