"""Checks that a bundle's files are the ones that its ledger tells of."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from prereg.artifacts.audit.loading import read_sheet
from prereg.artifacts.bundle import ENVIRONMENT, LISTING, NOTES, SERIES, STUDY, Bundle, BundledPanel, Index
from prereg.artifacts.formats import schema_faults
from prereg.artifacts.tables import catalog
from prereg.artifacts.tables.comparison import differences, exactly
from prereg.artifacts.tables.study import DEVIATIONS, HYPOTHESES
from prereg.protocol import testability
from prereg.protocol.changes import file_changes, pinned_changes, protocol_changes
from prereg.protocol.data import FileSource
from prereg.protocol.events import Amendment, Result
from prereg.protocol.folder import LOCK, PROTOCOL, frozen_path, sha256
from prereg.protocol.history import Attempt
from prereg.protocol.plan import Plan
from prereg.strategies.features import request_of

Faults = Iterator[str]
_DRAWN = re.compile(r"report\.html|README\.md|figures/[\w.-]+\.svg|schemas/[\w-]+\.schema\.json")
_ORIGINS = {"yfinance": ("yfinance", "snapshot"), "files": ("files",), "random_walk": ("random_walk",)}


def is_drawn(name: str) -> bool:
    """Whether a file's bytes may depend on the version of the runner."""
    return bool(_DRAWN.fullmatch(name))


def format_faults(bundle: Bundle) -> Faults:
    """Locks and protocols against the published schemas. The schemas' models parsed the ledger and the notes."""
    for version in bundle.versions:
        for schema, name, content in (
            ("lock", LOCK, version.lock_content),
            ("protocol", PROTOCOL, version.files[PROTOCOL]),
        ):
            yield from schema_faults(schema, f"data/{STUDY}{frozen_path(version.lock.version, name)}", content)


def freeze_faults(bundle: Bundle) -> Faults:
    """Each amendment must list what really changed, and each run must be what its entries say."""
    amendments = [entry for entry in bundle.history.ledger.entries if isinstance(entry.event, Amendment)]
    for entry, (old, new) in zip(amendments, pairwise(bundle.versions), strict=True):
        assert isinstance(entry.event, Amendment)
        real = file_changes(old.files, new.files) + pinned_changes(old.lock.pinned_prices, new.lock.pinned_prices)
        listed = [change for change in entry.event.changes if change in real or change.what not in old.lock.versions]
        if set(real) != set(listed):
            yield f"Ledger entry {entry.number} misstates what version {new.lock.version} changed."
    for frozen in bundle.frozen_plans:
        yield from testability.unregistrable(frozen.protocol)
    own = {run.attempt.start.run: run.plan for run in bundle.runs}
    for run, attempt in bundle.history.attempts.items():
        plan = own.get(run) or (None if attempt.exploratory else bundle.frozen_plans[attempt.version - 1])
        if plan:
            yield from (f"Run {run} {fault}." for fault in _attempt_faults(bundle, attempt, plan))


def _attempt_faults(bundle: Bundle, attempt: Attempt, plan: Plan) -> Faults:
    start, data = attempt.start, plan.protocol.data
    if start.protocol_sha256 != plan.protocol_sha256 or len(start.trials) != len(plan.protocol.strategies):
        yield "did not start with the frozen protocol"
    if start.kind == "rehearsal":
        return
    version = bundle.versions[attempt.version - 1]
    if list(start.explored) != protocol_changes(version.files[PROTOCOL], plan.files[PROTOCOL]):
        yield "misstates what it changed"
    if attempt.time.date() <= data.end:
        yield "started before its window had ended"
    pinned = set(version.lock.pinned_prices.values()) if isinstance(data.source, FileSource) else set()
    for panel, retrieval in attempt.retrievals.items():
        unpinned = bool(pinned) and not {file.sha256 for file in retrieval.files} <= pinned
        if retrieval.stand_in != (unpinned or retrieval.origin not in _ORIGINS[data.source.kind]):
            yield f"misstates whether the prices of {panel} came from the registered source"
        if panel not in plan.protocol.panels or retrieval.request_sha256 != request_of(plan.protocol, panel).sha256:
            yield f"asked for other prices of {panel} than its protocol needs"
    for panel, found in attempt.end.panels.items() if isinstance(attempt.end, Result) else ():
        if found.evidence != attempt.evidence(panel):
            yield f"calls {panel} {found.evidence}, and the ledger makes it {attempt.evidence(panel)}"


def panel_file_faults(bundle: Bundle) -> Faults:
    """Each panel's notes, tapes and series, through the listing whose hash is in the ledger."""
    for name, panel in bundle.panels.items():
        yield from (f"data/panels/{name}/{fault}" for fault in _listing_faults(panel, bundle.daily_series))


def _listing_faults(panel: BundledPanel, daily_series: bool) -> Faults:
    if sha256(panel.files[LISTING]) != panel.run.result.files_sha256:
        yield f"{LISTING} is not the one that the ledger records."
    listed = {line[66:]: line[:64] for line in panel.files[LISTING].decode(errors="replace").splitlines()}
    expected = {file: digest for file, digest in listed.items() if daily_series or not file.startswith(SERIES)}
    known = {NOTES, ENVIRONMENT, *panel.run.tape_files().values()}
    for file in sorted((expected.keys() | panel.files.keys() | known) - {LISTING}):
        if file not in panel.files:
            yield f"{file} is missing."
        elif file not in expected or not (file in known or file.startswith(SERIES)):
            yield f"{file} was not written by the run."
        elif sha256(panel.files[file]) != expected[file]:
            yield f"{file} differs from what the run wrote."


def altered_tables(bundle: Bundle, panel: str) -> list[str]:
    """The tables whose rows for a panel do not have the hash in the ledger."""
    found, recorded = (
        catalog.digests(catalog.of_panel(bundle.panel_sheets, panel)),
        bundle.panels[panel].run.result.tables,
    )
    return [name for name in {**recorded, **found} if found.get(name) != recorded.get(name)]


def table_hash_faults(bundle: Bundle) -> Faults:
    """Each panel's rows against the ledger, and no other rows."""
    for panel in bundle.panels:
        for name in altered_tables(bundle, panel):
            yield f"data/tables/{name}.csv: the rows of {panel} are not those that the ledger records."
    whole = catalog.combined(catalog.of_panel(bundle.panel_sheets, panel) for panel in bundle.panels)
    for name in (name for name, sheet in bundle.panel_sheets.items() if sheet != whole.get(name)):
        yield f"data/tables/{name}.csv has rows out of order, or of no panel in this bundle."


def derived_faults(bundle: Bundle, index: Index, payload: Mapping[str, bytes]) -> Faults:
    """Verdicts, deviations, provenance and copies, written again from the ledger. No other file may be there."""
    expected = bundle.record_files(index.renderer_sha256)
    for name, keys in ((HYPOTHESES, ("hypothesis", "standing")), (DEVIATIONS, ("kind", "what"))):
        right = bundle.sheets[name]
        if f"tables/{name}.csv" in payload:
            yield from differences(name, keys, read_sheet(payload, name, right.columns), right, exactly)
    for name in sorted(expected.keys() | payload.keys()):
        if name not in payload:
            yield f"data/{name} is missing."
        elif name not in expected and not is_drawn(name):
            yield f"data/{name} is no part of a bundle."
        elif name in expected and payload[name] != expected[name]:
            yield f"data/{name} is not what follows from the ledger and the frozen files."
