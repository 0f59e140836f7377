"""The audit: each claim of a bundle, as verified, failed or not established.

The first three claims read the bundle. If it cannot be read, the rest are not established.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from prereg.analysis.causality import caution_cell
from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.audit import commitment_checks, file_checks, ledger_checks, loading
from prereg.artifacts.audit.outcome import Audit, Check, Claim, Doubt, Note, Unchecked
from prereg.artifacts.audit.payload import Payload
from prereg.artifacts.audit.report_checks import report_faults
from prereg.artifacts.audit.result_checks import Bootstraps, PanelChecks
from prereg.artifacts.audit.stamp_checks import stamp_remarks
from prereg.artifacts.audit.stored_tables import StoredTables, read_tables
from prereg.artifacts.audit.withheld_checks import withheld_remarks
from prereg.artifacts.bundle import bag
from prereg.artifacts.bundle.contents import Bundle, Index
from prereg.artifacts.methods import MadeBy
from prereg.artifacts.report.wording import count
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import StudyState
from prereg.stats.spreading import Spread, in_turn

STATEMENTS = {
    "files": "Every file matches its checksum",
    "ledger": "The ledger's chain holds, and freeze, retrieval and result are in order",
    "formats": "The documents follow the published schemas",
    "freeze": "Each run started with the frozen protocol and code, and its label follows from the ledger",
    "record": "Each panel's tapes, series and tables have the hashes that the ledger recorded",
    "series": "The daily series agree with the tapes and the frozen costs, as far as that needs no prices",
    "tables": "Result tables follow from the daily series and tapes",
    "intervals": "Intervals and tests follow from the series and the frozen seed",
    "derived": "Verdicts, deviations and provenance follow from the ledger, and no other file is in the bundle",
    "report": "The report and its figures are those that the tables give",
    "panels": "Every registered panel is here, from its first finished run",
    "timestamp": "An authority that the auditor trusts attests that the plan existed before it was run",
    "commitments": "Each live decision was stamped before its fill, with the weights that are revealed",
    "causality": "Decisions used only the past",
    "prices": "The returns follow from real prices and the frozen strategies",
    "attempts": "No earlier look, other plan or later attempt exists",
}
_BY_TIMESTAMPS = "established by timestamps"
_UNREAD = Doubt("The bundle could not be read this far.")
_DEFERRED = Unchecked("Some panel's results were not recomputed.")

Defers = Callable[[PanelRun], bool]
Progress = Callable[[int, int], None]


def audit_files(
    files: Mapping[str, bytes],
    root_certificates: bytes | None = None,
    defers: Defers | None = None,
    progress: Progress = lambda _done, _total: None,
    spread: Spread = in_turn,
) -> Audit:
    """Check a bag.

    Args:
        files: Its files, by path.
        root_certificates: The timestamp authorities to trust, as PEM.
        defers: Tells which panels' results need not be recomputed, because the caller will audit another bag that
            holds them with their daily series. Their hashes are still checked.
        progress: Is told how many of the claims are settled, and how many there are.
        spread: Runs the tasks that a grid's bootstrap and its PBO are cut into.
    """
    reader = _Reader(bag.payload(files))
    reading: dict[str, Check] = {
        "files": partial(bag.check_bag, files),
        "ledger": reader.read_ledger,
        "formats": reader.read_contents,
    }
    settled: dict[str, Claim] = {}

    def settle(name: str, checks: list[Check]) -> None:
        progress(len(settled), len(STATEMENTS))
        settled[name] = Claim.from_checks(name, STATEMENTS[name], checks)

    for name, check in reading.items():
        settle(name, [check])
    with ThreadPoolExecutor(2) as threads:
        if reader.contents:
            checks = _checks(reader.contents, root_certificates, defers, threads, spread)
        else:
            checks = {name: [lambda: [_UNREAD]] for name in STATEMENTS if name not in (*reading, "commitments")}
        # The intervals come last, since their draws are made while the other claims are checked.
        for name in sorted(checks, key=lambda name: name == "intervals"):
            settle(name, checks[name])
    progress(len(STATEMENTS), len(STATEMENTS))
    claims = [settled[name] for name in STATEMENTS if name in settled]
    if reader.contents is None or any(claim.status == "failed" for claim in claims):
        return Audit(tuple(claims), None)
    return Audit(tuple(claims), reader.contents.bundle)


@dataclass(frozen=True)
class _Contents:
    payload: Payload
    index: Index
    tables: StoredTables
    bundle: Bundle


class _Reader:
    """Two checks that keep what they read, for the checks that follow."""

    def __init__(self, payload: Payload) -> None:
        self._payload = payload
        self._state: StudyState | None = None
        self.contents: _Contents | None = None

    def read_ledger(self) -> Iterator[str]:
        self._state = loading.read_state(self._payload)
        yield from ledger_checks.order_faults(self._state)

    def read_contents(self) -> Iterator[str]:
        index = loading.read_index(self._payload)
        tables = read_tables(self._payload, index.runs, MadeBy(index.methods))
        yield from tables.faults
        if self._state is None:
            yield _UNREAD
            return
        bundle = loading.read_bundle(self._payload, index, self._state, tables)
        self.contents = _Contents(self._payload, index, tables, bundle)
        yield from file_checks.format_faults(bundle, index)


def _checks(
    contents: _Contents,
    root_certificates: bytes | None,
    defers: Defers | None,
    threads: ThreadPoolExecutor,
    spread: Spread,
) -> dict[str, list[Check]]:
    """The checks behind each claim that needs the bundle to have been read."""
    bundle = contents.bundle
    panels = [
        PanelChecks(bundle, panel, file_checks.altered_tables(panel, contents.tables))
        for panel in bundle.panels.values()
        if not (defers and defers(panel.run))
    ]
    deferred = [_DEFERRED] if len(panels) < len(bundle.panels) else []
    bootstraps = Bootstraps(panels, threads, spread)
    checks: dict[str, list[Check]] = {
        "freeze": [
            partial(ledger_checks.version_faults, bundle),
            partial(ledger_checks.run_faults, bundle),
            partial(withheld_remarks, bundle),
        ],
        "record": [partial(file_checks.record_faults, bundle, contents.tables)],
        "series": [bootstraps.start, *(panel.series for panel in panels), lambda: deferred],
        "tables": [*(panel.tables for panel in panels), lambda: deferred],
        "intervals": [
            bootstraps.wait,
            *(panel.intervals for panel in panels),
            partial(ledger_checks.findings_from_elsewhere, bundle),
            lambda: deferred,
        ],
        "derived": [partial(file_checks.derived_faults, bundle, contents.index, contents.payload)],
        "report": [partial(report_faults, bundle, contents.index, contents.payload)],
        "panels": [partial(ledger_checks.panel_remarks, bundle)],
        "timestamp": [partial(stamp_remarks, bundle, root_certificates)],
        "causality": [partial(_causality, bundle)],
        "prices": [partial(_prices, bundle)],
        "attempts": [partial(_other_attempts, bundle)],
    }
    if any(run.plan.live for run in bundle.runs):
        signatures = partial(commitment_checks.signature_remarks, bundle, root_certificates)
        checks["commitments"] = [signatures, *(panel.commitments for panel in panels)]
        if any(each.label == _BY_TIMESTAMPS for run in bundle.runs for each in run.causality.values()):
            checks["causality"].append(signatures)
    return checks


def _causality(bundle: Bundle) -> Iterator[str]:
    if {each.label for run in bundle.runs for each in run.causality.values()} != {_BY_TIMESTAMPS}:
        yield Doubt("prereg enforced this on the author's machine. `prereg reproduce` does so on yours.")
    for run in bundle.runs:
        for strategy, causality in run.causality.items():
            if causality.label == _BY_TIMESTAMPS:
                yield Note(f"{strategy}: {causality.label}, as far as the claim on live decisions holds.")
            elif causality.label != "enforced" or causality.templates:
                yield Doubt(f"{strategy}: {causality.label}. {caution_cell([causality])}".rstrip())
            if causality.findings.confinement == "python":
                yield Doubt(f"{strategy}: only Python's own reads were guarded, since the system could not confine it.")


def _prices(bundle: Bundle) -> Iterator[Doubt]:
    yield Doubt("An audit has no prices, and returns can be forged. `prereg reproduce` checks them on your own.")
    for run in bundle.runs:
        protocol = run.protocol
        if any(protocol.sort_of(strategy) for strategy in run.strategies):
            yield Doubt(f"On {run.name}, a sort's groups are taken as stored. At most, their spread is checked.")
        if protocol.factor_models or run.regressions:
            yield Doubt(f"On {run.name}, any factors' returns and Fama-MacBeth slopes by date are taken as stored.")
        for exclusion in run.exclusions:
            yield Doubt(f"Only prices show that a frozen rule excludes {exclusion.strategy or 'all'} on {run.name}.")


def _other_attempts(bundle: Bundle) -> Iterator[Doubt]:
    yield Doubt("No bundle can show this.")
    if bundle.state.developed.count:
        yield Doubt(
            f"The ledger records {count(bundle.state.developed.count, 'development trial')}. Their figures need "
            "prices, and `prereg reproduce` runs the chosen ones again. Trials leave no trace if they were run in "
            "another copy of the study, or were deleted together with every record of them."
        )
    looks = []
    for run, attempt in bundle.state.attempts.items():
        if run in bundle.run_names.values():
            continue
        is_finished = isinstance(attempt.end, Result)
        if is_finished and attempt.kind.to_date:
            looks.append(run)
        else:
            yield Doubt(f"The ledger also shows {run}, which {'finished' if is_finished else 'did not finish'}.")
    if looks:
        yield Doubt(f"The ledger also shows finished interims ({len(looks):,}), the last being {looks[-1]}.")
