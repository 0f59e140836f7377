"""Checks a ledger's entries against the frozen versions. Anyone can chain entries, so each must also make sense."""

import json
from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise

from prereg.analysis.looks import standing_looks
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.verdicts import findings_of, first_findings
from prereg.artifacts import methods
from prereg.artifacts.audit.loading import as_run
from prereg.artifacts.audit.outcome import Doubt, Note, Unchecked, unless_method_changed
from prereg.artifacts.audit.withheld_checks import frozen_changes
from prereg.artifacts.bundle.contents import INDEX, Bundle
from prereg.artifacts.methods import MadeBy
from prereg.marketdata.exchange import Exchange
from prereg.marketdata.sources.dataset_files import pinned_sha256, price_pins
from prereg.protocol.changes import pinned_changes, protocol_changes
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.chain import Entry
from prereg.protocol.ledger.events import Amendment, Dates, Freeze, Milestone, Result, Retrieval, Start
from prereg.protocol.ledger.forward import prospective_sessions_passed
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.protocol.trials.yardsticks import yardstick_trials
from prereg.strategies.features.names import dataset_requests, request_of

_TIME_TO_START = timedelta(minutes=30)
"""From the reading of an interim's prices to the entry that starts it."""


def order_faults(state: StudyState) -> Iterator[str]:
    """Entries must come in an order that an honest study could have, and a retrieval must agree with earlier ones."""
    for fault in state.disorder:
        yield f"Ledger {fault}."
    for fault in state.clock_faults():
        yield Doubt(f"Ledger {fault}, so a clock was wrong.")
    latest_run = ""
    closes_by_bars: dict[str, str] = {}
    snapshots: set[tuple[str | None, str]] = set()
    for entry in state.ledger.entries:
        event = entry.event
        if isinstance(event, Start):
            latest_run = event.run
        elif isinstance(event, Result) and event.run != latest_run:
            yield f"Ledger entry {entry.number} finishes a run after another had started."
        elif isinstance(event, Retrieval):
            if closes_by_bars.setdefault(event.bars_sha256, event.input_sha256) != event.input_sha256:
                yield f"Ledger entry {entry.number} calls other closes the same prices."
            snapshot = (event.snapshot_sha256, event.bars_sha256)
            if event.origin == "snapshot" and snapshot not in snapshots:
                yield f"Ledger entry {entry.number} reads a snapshot that no earlier entry retrieved."
            snapshots.add(snapshot)


def version_faults(bundle: Bundle) -> Iterator[str]:
    """Each lock must be what its protocol asks for, and each amendment must list what really changed."""
    entries = [entry for entry in bundle.state.ledger.entries if isinstance(entry.event, Freeze | Amendment)]
    for entry, version, plan in zip(entries, bundle.versions, bundle.frozen_plans, strict=True):
        assert isinstance(entry.event, Freeze | Amendment)
        lock = version.lock
        source = plan.protocol.data.source
        pins_prices = isinstance(source, FileSource) and bool(source.pinned)
        pins_datasets = all(pinned_sha256(each, lock.pinned_prices) for each in _pinned_datasets(plan))
        has_price_pins = bool(price_pins(plan.protocol, lock.pinned_prices))
        if lock.time != entry.time:
            yield f"Ledger entry {entry.number} does not have the time of its lock."
        if _misstates_dates(entry.event, plan):
            yield f"Ledger entry {entry.number} misstates the dates of version {lock.version}."
        if lock.pins != plan.protocol.pins or has_price_pins != pins_prices or not pins_datasets:
            yield f"The lock of version {lock.version} does not pin what its protocol pins."
        if json.loads(plan.files[PROTOCOL])["format"] > entry.event.methods[methods.PROTOCOL]:
            yield f"Ledger entry {entry.number} claims a release that could not read its protocol's format."
    for entry, (old, new) in zip(entries[1:], pairwise(bundle.versions), strict=True):
        yield from _amendment_faults(entry, old, new)
    for entry, amended in zip(entries[1:], bundle.frozen_plans, strict=False):
        yield from _timing_faults(entry, amended, bundle.state)


def _misstates_dates(event: Milestone, plan: Plan) -> bool:
    """Whether an entry's dates are not its plan's. Older entries have none, and no development window either."""
    if event.dates is None:
        return plan.protocol.data.development is not None
    return event.dates != Dates.of(plan.protocol.data)


def _explored_dates_faults(attempt: Attempt, frozen: Plan) -> Iterator[str]:
    """An exploration's protocol may be in no bundle at hand, but the changes that it lists give its last date."""
    dates = attempt.start.dates
    changed = {change.what: change.after.strip('"') for change in attempt.start.explored}
    if dates and str(dates.end) != changed.get("data.end", str(frozen.protocol.data.end)):
        yield f"Run {attempt.start.run} misstates the last date that it read."


def _timing_faults(entry: Entry, amended: Plan, state: StudyState) -> Iterator[str]:
    """An amendment must say whether prospective sessions of the plan that it amended had passed."""
    amendment = entry.event
    assert isinstance(amendment, Amendment)
    made_by = MadeBy(amendment.methods)
    if made_by.changed([methods.LABELS]) and not amendment.substantive:
        return  # No label rests on it.
    earlier = state.ledger.entries[: entry.number - 1]
    if amendment.after_prospective_sessions != prospective_sessions_passed(earlier, amended.protocol.data, entry.time):
        fault = f"Ledger entry {entry.number} misstates whether prospective sessions had passed before it."
        yield unless_method_changed(fault, made_by, [methods.LABELS])


def _pinned_datasets(plan: Plan) -> list[Dataset]:
    return [dataset for dataset in plan.protocol.datasets.values() if dataset.pinned]


def _amendment_faults(entry: Entry, old: FrozenVersion, new: FrozenVersion) -> Iterator[str]:
    amendment = entry.event
    assert isinstance(amendment, Amendment)
    real = frozen_changes(old, new, amendment.changes) + pinned_changes(old.lock.pinned_prices, new.lock.pinned_prices)
    # An amendment also lists the libraries whose versions had changed, which the files cannot confirm.
    listed = [change for change in amendment.changes if change in real or change.what not in old.lock.versions]
    if set(real) != set(listed):
        fault = f"Ledger entry {entry.number} misstates what version {new.lock.version} changed."
        yield unless_method_changed(fault, MadeBy(amendment.methods), [methods.CHANGES])


def run_faults(bundle: Bundle) -> Iterator[str]:
    """Every run whose plan is at hand, in this bundle or not, must be what its entries say."""
    bundled_plans = {run.attempt.start.run: run.plan for run in bundle.runs}
    trials: dict[str, str] = {}
    for name, attempt in bundle.state.attempts.items():
        plan = bundled_plans.get(name)
        if plan is None and attempt.kind.needs_freeze and not attempt.kind.changes_settings:
            plan = as_run(bundle.frozen_plans[attempt.version - 1], attempt)
        if plan is None:
            if attempt.kind.changes_settings:
                yield from _explored_dates_faults(attempt, bundle.frozen_plans[attempt.version - 1])
            continue
        if _misstates_dates(attempt.start, plan):
            yield f"Run {name} misstates its dates."
        checks = _RunChecks(attempt, plan)
        yield from checks.trials(trials)
        yield from checks.exclusions()
        if isinstance(attempt.end, Result):
            for panel in attempt.end.panels:
                yield from checks.result(PanelRun.of(panel, plan, bundle.state, name))
        if attempt.kind.needs_freeze:
            version = bundle.versions[attempt.version - 1]
            yield from checks.start(version)
            yield from checks.retrievals(version)
    kind = bundle.runs[-1].attempt.kind
    if not kind.needs_freeze:
        yield Doubt(f"This is a {kind.noun}{'' if kind.real_prices else ' on simulated prices'}. Nothing was frozen.")
    elif kind.changes_settings:
        yield Doubt(f"This is an {kind.noun}. Its settings were never frozen.")


class _RunChecks:
    """The checks of one run's entries against the plan that it ran."""

    def __init__(self, attempt: Attempt, plan: Plan) -> None:
        self._attempt = attempt
        self._plan = plan
        self._made_by = MadeBy(attempt.start.methods)

    def _fault(self, fault: str, *rests_on: str) -> str:
        return unless_method_changed(f"Run {self._attempt.start.run} {fault}.", self._made_by, rests_on)

    def trials(self, seen: dict[str, str]) -> Iterator[str]:
        """No stored digest may stand for two different trials. `seen` maps those met so far to today's digests.

        Only sameness is compared, since another release may digest a trial in another way.
        """
        stored = self._attempt.start.trials
        todays = self._plan.trial_digests
        if len(stored) != len(todays):
            yield self._fault("counts fewer trials than it ran")
            return
        if not set(self._attempt.start.yardsticks) <= set(yardstick_trials(self._plan.protocol, stored)):
            yield self._fault("calls a trial a yardstick")
        for digest, today in zip(stored, todays, strict=True):
            if seen.setdefault(digest, today) != today:
                yield self._fault("counts fewer trials than it ran", methods.DIGESTS)

    def exclusions(self) -> Iterator[str]:
        """Only a learned strategy that asks for it can be excluded alone."""
        for exclusion in self._attempt.exclusions:
            if exclusion.strategy is None:
                continue
            strategy = self._plan.protocol.strategies.get(exclusion.strategy)
            if not isinstance(strategy, LearnedStrategy) or strategy.split.if_too_short == "stop":
                yield self._fault(f"excludes {exclusion.strategy}, which no frozen rule can exclude")

    def result(self, run: PanelRun) -> Iterator[str]:
        """A panel's result must have the label that the ledger gives it, and exactly the registered hypotheses."""
        result = run.result
        due = self._attempt.evidence_by_todays_rules(run.name)
        if result.evidence != due:
            yield self._fault(f"calls {run.name} {result.evidence}, and the ledger makes it {due}", methods.LABELS)
        if run.strategies and not run.retrieval.binds:
            yield self._fault(f"ran strategies on {run.name}, and says that its prices do not bind")
        registered = run.protocol.hypotheses_on(run.name)
        # Another release's digests cannot be compared. Nothing rests on them: findings are matched by name.
        compare_digests = not self._made_by.changed([methods.DIGESTS])
        for name in {**result.findings, **registered}:
            is_reported = name in result.findings and name in registered
            if is_reported and compare_digests:
                is_reported = result.findings[name].design_sha256 == self._plan.design_digests[name]
            if not is_reported:
                yield self._fault(f"does not report the hypothesis {name} on {run.name} as it was registered")
        used = {name for name in methods.methods_used(run, result.tables) if self._made_by.had(name)}
        lists_none = self._made_by.release is not None and not result.methods_used
        if not lists_none and not used <= set(result.methods_used):
            yield self._fault(f"leaves out methods that made its result on {run.name}")

    def start(self, version: FrozenVersion) -> Iterator[str]:
        """A run of a frozen study starts with its protocol and its pinned libraries, after its window has ended."""
        start = self._attempt.start
        if start.protocol_sha256 != self._plan.protocol_sha256:
            yield self._fault("did not start with the frozen protocol")
        if list(start.explored) != protocol_changes(version.files[PROTOCOL], self._plan.files[PROTOCOL]):
            yield self._fault("misstates what it changed", methods.CHANGES)
        if self._attempt.kind.to_date:
            yield from self._ends_at_the_last_session()
        elif self._attempt.time.date() <= self._plan.protocol.data.end:
            yield self._fault("started before its window had ended")
        if any(change.what in version.lock.pins for change in start.version_changes):
            yield self._fault("did not use a pinned version")

    def _ends_at_the_last_session(self) -> Iterator[str]:
        """An interim cannot choose where it ends."""
        data = self._plan.protocol.whole.data
        exchange = Exchange.of(data)
        end = self._plan.protocol.data.end
        if exchange.close_of(end) > self._attempt.time:
            yield self._fault(f"started before the session of {end} had closed")
        later = exchange.between(end + timedelta(days=1), data.end)
        if len(later) and exchange.close_of(later[0].item()) + _TIME_TO_START < self._attempt.time:
            yield self._fault(f"ends on {end}, though the session of {later[0]} had closed")

    def retrievals(self, version: FrozenVersion) -> Iterator[str]:
        """Each panel's prices must be those that the protocol asks for, and say truly where they came from."""
        protocol = self._plan.protocol
        source = protocol.data.source
        pins = price_pins(protocol, version.lock.pinned_prices)
        pinned = set(pins.values()) if isinstance(source, FileSource) else set()
        for panel, retrieval in self._attempt.retrievals.items():
            has_unpinned_files = bool(pinned) and any(file.sha256 not in pinned for file in retrieval.files)
            is_stand_in = has_unpinned_files or retrieval.origin not in source.origins
            is_from_files = retrieval.origin in FileSource.origins
            if retrieval.stand_in != is_stand_in or bool(retrieval.files) != is_from_files:
                yield self._fault(f"misstates whether the prices of {panel} came from the registered source")
            if panel not in protocol.panels or retrieval.request_sha256 != request_of(protocol, panel).sha256:
                yield self._fault(f"asked for other prices of {panel} than its protocol needs", methods.ALIGNMENT)
            if panel in protocol.panels:
                yield from self._datasets(retrieval, version)

    def _datasets(self, retrieval: Retrieval, version: FrozenVersion) -> Iterator[str]:
        """A panel's datasets must be those that its strategies are given, and say truly whether they were pinned."""
        requests = dataset_requests(self._plan.protocol, retrieval.panel)
        due = [(name, request.sha256) for name, request in requests.items()]
        if [(read.name, read.request_sha256) for read in retrieval.datasets] != due:
            yield self._fault(f"read other datasets for {retrieval.panel} than its protocol needs")
            return
        for read in retrieval.datasets:
            pinned = pinned_sha256(requests[read.name].dataset, version.lock.pinned_prices)
            if read.stand_in != (pinned not in (None, read.sha256)):
                yield self._fault(f"misstates whether the dataset {read.name} came from the pinned file")


def findings_from_elsewhere(bundle: Bundle) -> Iterator[str]:
    """A verdict may rest on a run that is not in the bundle. It is checked only if a run here found the same."""
    if not all(run.attempt.kind.is_registered for run in bundle.runs):
        return
    own = findings_of(bundle.runs)
    for digest, look in standing_looks(bundle.state, bundle.frozen_plans).items():
        if not look.decides or (digest in own and own[digest].attempt is look.found.attempt):
            continue
        words = f"{look.name} was decided by {look.found.attempt.start.run}, whose figures are taken from the ledger."
        if digest in own and look.undone_by is None:
            yield Note(f"{words} The series here give the same verdict through the same block.")
        else:
            yield Unchecked(f"{words} Ask for that look's own bundle.")
    for digest, first in first_findings(bundle.state, bundle.frozen_plans).items():
        if digest not in own or not first.has_the_figures_of(own[digest]):
            yield Unchecked(
                f"Some verdicts rest on findings of {first.attempt.start.run}, which are not in this bundle. "
                "Ask for that run's own bundle."
            )


def panel_remarks(bundle: Bundle) -> Iterator[str]:
    """A bundle is one whole run, every panel's binding run, or a restoration's panels. The runner writes no other."""
    held = bundle.run_names
    binding = {name: attempt.start.run for name, attempt in bundle.state.binding.items()}
    latest = bundle.runs[-1].attempt
    whole_run = dict.fromkeys(latest.start.panels, latest.start.run)
    restored = [dict.fromkeys(each.files_sha256, each.run) for each in latest.restorations]
    if held not in (binding, whole_run, *restored):
        left_out = ", ".join(name for name in (*whole_run, *binding) if name not in held)
        yield f"data/{INDEX} names neither one whole run nor the binding runs. Left out: {left_out or 'nothing'}."
    for name in bundle.pending:
        yield Doubt(f"{name} is pending: it has no finished run.")
    for name, run in binding.items():
        if held.get(name) != run:
            yield Doubt(f"The binding run of {name} is {run}, which is not in this bundle.")
    for plan in bundle.frozen_plans:
        for name in plan.protocol.panels:
            if name not in binding and name not in bundle.pending:
                yield Doubt(f"{name} was registered, and an amendment removed it before it had a result.")
    if not bundle.versions:
        yield Doubt(f"A {bundle.runs[-1].attempt.kind.noun} registers nothing.")
