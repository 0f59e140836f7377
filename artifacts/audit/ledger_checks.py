"""Checks a ledger's entries against the frozen versions. Anyone can chain entries, so each must also make sense."""

from collections.abc import Iterator
from itertools import pairwise

from prereg.artifacts.audit.outcome import Doubt
from prereg.artifacts.bundle.contents import INDEX, Bundle
from prereg.protocol.changes import file_changes, pinned_changes, protocol_changes
from prereg.protocol.folder import PROTOCOL
from prereg.protocol.ledger.events import Amendment, Freeze, Result, Retrieval, Start
from prereg.protocol.ledger.state import Attempt, StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.spec.sources import FileSource
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.protocol.validation import hypotheses
from prereg.strategies.features.names import request_of

Faults = Iterator[str]
_ORIGINS = {"yfinance": ("yfinance", "snapshot"), "files": ("files",), "random_walk": ("random_walk",)}


def order_faults(history: StudyState) -> Faults:
    """Runs take turns, and a retrieval agrees with those before it."""
    running, closes, snapshots = "", dict[str, str](), set[tuple[str | None, str]]()
    for entry in history.ledger.entries:
        event = entry.event
        if isinstance(event, Start):
            running = event.run
        elif isinstance(event, Result) and event.run != running:
            yield f"Ledger entry {entry.number} finishes a run after another had started."
        elif isinstance(event, Retrieval):
            if closes.setdefault(event.bars_sha256, event.input_sha256) != event.input_sha256:
                yield f"Ledger entry {entry.number} calls other closes the same prices."
            if event.origin == "snapshot" and (event.snapshot_sha256, event.bars_sha256) not in snapshots:
                yield f"Ledger entry {entry.number} reads a snapshot that no earlier entry retrieved."
            snapshots.add((event.snapshot_sha256, event.bars_sha256))


def version_faults(bundle: Bundle) -> Faults:
    """Each lock must be what its protocol asks for, and each amendment must list what really changed."""
    entries = [entry for entry in bundle.state.ledger.entries if isinstance(entry.event, Freeze | Amendment)]
    for entry, version, plan in zip(entries, bundle.versions, bundle.frozen_plans, strict=True):
        lock, source = version.lock, plan.protocol.data.source
        pins_prices = isinstance(source, FileSource) and bool(source.pinned)
        if lock.time != entry.time:
            yield f"Ledger entry {entry.number} does not have the time of its lock."
        if lock.pins != plan.protocol.pins or bool(lock.pinned_prices) != pins_prices:
            yield f"The lock of version {lock.version} does not pin what its protocol pins."
        yield from hypotheses.unregistrable(plan.protocol)
    for entry, (old, new) in zip(entries[1:], pairwise(bundle.versions), strict=True):
        assert isinstance(entry.event, Amendment)
        real = file_changes(old.files, new.files) + pinned_changes(old.lock.pinned_prices, new.lock.pinned_prices)
        listed = [change for change in entry.event.changes if change in real or change.what not in old.lock.versions]
        if set(real) != set(listed):
            yield f"Ledger entry {entry.number} misstates what version {new.lock.version} changed."


def run_faults(bundle: Bundle) -> Faults:
    """Every run whose plan is at hand, in this bundle or not, must be what its entries say."""
    own, trials = {run.attempt.start.run: run.plan for run in bundle.runs}, dict[str, str]()
    for run, attempt in bundle.state.attempts.items():
        start, plan = attempt.start, own.get(run)
        if plan is None and start.kind == "start":
            plan = bundle.frozen_plans[attempt.version - 1]
        if plan is None:
            continue
        faults = list(_result_faults(attempt, plan))
        # Only sameness is compared, so that a later runner may digest a trial in another way.
        pairs = zip(start.trials, plan.trial_digests, strict=False)
        if len(start.trials) != len(plan.protocol.strategies) or any(trials.setdefault(a, b) != b for a, b in pairs):
            faults.append("counts fewer trials than it ran")
        if start.kind != "rehearsal":
            faults += _start_faults(attempt, plan, bundle.versions[attempt.version - 1])
        yield from (f"Run {run} {fault}." for fault in faults)
    if not bundle.versions:
        yield Doubt("This is a rehearsal on simulated prices. Nothing was frozen.")
    elif bundle.runs[-1].attempt.exploratory:
        yield Doubt("This is an exploration. Its settings were never frozen.")


def _start_faults(attempt: Attempt, plan: Plan, version: FrozenVersion) -> Faults:
    start, data, lock = attempt.start, plan.protocol.data, version.lock
    if start.protocol_sha256 != plan.protocol_sha256:
        yield "did not start with the frozen protocol"
    if list(start.explored) != protocol_changes(version.files[PROTOCOL], plan.files[PROTOCOL]):
        yield "misstates what it changed"
    if attempt.time.date() <= data.end:
        yield "started before its window had ended"
    if any(change.what in lock.pins for change in start.version_changes):
        yield "did not use a pinned version"
    pinned = set(lock.pinned_prices.values()) if isinstance(data.source, FileSource) else set()
    for panel, retrieval in attempt.retrievals.items():
        unpinned = bool(pinned) and not {file.sha256 for file in retrieval.files} <= pinned
        stand_in = unpinned or retrieval.origin not in _ORIGINS[data.source.kind]
        if retrieval.stand_in != stand_in or bool(retrieval.files) != (retrieval.origin == "files"):
            yield f"misstates whether the prices of {panel} came from the registered source"
        if panel not in plan.protocol.panels or retrieval.request_sha256 != request_of(plan.protocol, panel).sha256:
            yield f"asked for other prices of {panel} than its protocol needs"


def _result_faults(attempt: Attempt, plan: Plan) -> Faults:
    protocol, designs = plan.protocol, plan.design_digests
    for name in (exclusion.strategy for exclusion in attempt.exclusions if exclusion.strategy is not None):
        strategy = protocol.strategies.get(name)
        if not isinstance(strategy, LearnedStrategy) or strategy.split.if_too_short == "stop":
            yield f"excludes {name}, which no frozen rule can exclude"
    for panel, found in attempt.end.panels.items() if isinstance(attempt.end, Result) else ():
        if found.evidence != attempt.evidence(panel):
            yield f"calls {panel} {found.evidence}, and the ledger makes it {attempt.evidence(panel)}"
        tested = {name: finding.design_sha256 for name, finding in found.findings.items()}
        for name in {**tested, **protocol.hypotheses_on(panel)}:
            if name not in protocol.hypotheses_on(panel) or tested.get(name) != designs[name]:
                yield f"does not report the hypothesis {name} on {panel} as it was registered"


def panel_remarks(bundle: Bundle) -> Faults:
    """A bundle is one whole run, or every panel's binding run. The runner writes nothing in between."""
    binding = {name: attempt.start.run for name, attempt in bundle.state.binding.items()}
    held, start = {run.name: run.attempt.start.run for run in bundle.runs}, bundle.runs[-1].attempt.start
    if held not in (binding, dict.fromkeys(start.panels, start.run)):
        left_out = ", ".join(name for name in (*start.panels, *binding) if name not in held)
        yield f"data/{INDEX} names neither one whole run nor the binding runs. Left out: {left_out or 'nothing'}."
    yield from (Doubt(f"{name} is pending: it has no finished run.") for name in bundle.pending)
    for name, run in binding.items():
        if held.get(name) != run:
            yield Doubt(f"The binding run of {name} is {run}, which is not in this bundle.")
    for name in {name: None for plan in bundle.frozen_plans for name in plan.protocol.panels}:
        if name not in binding and name not in bundle.pending:
            yield Doubt(f"{name} was registered, and an amendment removed it before it had a result.")
    if not bundle.versions:
        yield Doubt("A rehearsal registers nothing.")
