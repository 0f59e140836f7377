"""The audit: each claim of a bundle, as verified, failed or not established."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from prereg.analysis import results
from prereg.analysis.panel import Analysis
from prereg.analysis.tables.sheets import of_panel, table_digests
from prereg.artifacts.audit import account_checks, file_checks, ledger_checks, loading, published, recomputing
from prereg.artifacts.audit.outcome import Audit as Audit
from prereg.artifacts.audit.outcome import Check, Claim, Doubt
from prereg.artifacts.audit.stamp_checks import stamp_remarks
from prereg.artifacts.bundle import bag
from prereg.artifacts.bundle.assembly import drawn_files
from prereg.artifacts.bundle.contents import Bundle, BundledPanel, Index, renderer_sha256
from prereg.artifacts.report.pages import misquoted
from prereg.protocol.errors import IntegrityError
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import StudyState

STATEMENTS = {
    "files": "Every file has the checksum in the bag's manifests",
    "ledger": "The ledger's chain holds, and freeze, retrieval and result are in order",
    "formats": "The documents follow the published schemas",
    "freeze": "Each run started with the frozen protocol and code, and its label follows from the ledger",
    "record": "Tapes, series and tables have the hashes that the ledger recorded",
    "series": "The daily series agree with the tapes and the frozen costs, as far as that needs no prices",
    "tables": "Result tables follow from the daily series and tapes",
    "intervals": "Intervals and tests follow from the series and the frozen seed",
    "derived": "Verdicts, deviations and provenance follow from the ledger, and nothing else is in the bag",
    "report": "The report and its figures are those that the tables give",
    "panels": "Every registered panel is here, from its first finished run",
    "timestamp": "A third party attests that the plan existed before it was run",
    "causality": "Decisions used only the past",
    "prices": "The returns follow from real prices and the frozen strategies",
    "attempts": "No earlier look, other plan or later attempt exists",
}
_NO_SERIES = Doubt("This export has no daily series. Ask for one made with --for-auditor, or reproduce it.")


class _Panel:
    """The checks of one panel's numbers, which share what they read."""

    def __init__(self, bundle: Bundle, panel: BundledPanel) -> None:
        self.panel, self.run, self.daily_series = panel, panel.run, bundle.daily_series
        self.sheets = of_panel(bundle.panel_sheets, panel.run.name)

    @cached_property
    def altered(self) -> list[str]:
        """The tables whose rows do not have the hash in the ledger."""
        found, recorded = table_digests(self.sheets), self.run.result.tables
        return [name for name in {**recorded, **found} if found.get(name) != recorded.get(name)]

    @cached_property
    def tapes(self) -> recomputing.Tapes:
        return {key: (stored, tape) for key, stored, tape in recomputing.read_tapes(self.panel)}

    @cached_property
    def analysis(self) -> Analysis:
        return recomputing.read_analysis(self.panel, {key: stored for key, (stored, _) in self.tapes.items()})

    def record(self) -> Iterator[str]:
        yield from file_checks.listing_faults(self.panel, daily_series=self.daily_series)
        for name in self.altered:
            yield f"data/tables/{name}.csv: the rows of {self.run.name} are not those that the ledger records."

    def series(self) -> Iterator[str]:
        if not self.daily_series:
            yield _NO_SERIES
            return
        yield from account_checks.series_faults(self.analysis, {key: tape for key, (_, tape) in self.tapes.items()})

    def tables(self) -> Iterator[str]:
        found, names = results.recorded(self.run, self.sheets), recomputing.PLAIN
        if self.daily_series:
            differences = results.compared(names, found, results.computed(self.analysis, names))
        else:
            stored = {key: stored for key, (stored, _) in self.tapes.items()}
            differences = published.published_differences(self.panel, stored, found)
            yield _NO_SERIES
            yield Doubt(
                "Summaries, ranks, estimates and labels agree with each seed's outcomes, the tapes and the notes."
            )
        yield from map(str, recomputing.unexplained(differences, self.altered))

    def intervals(self) -> Iterator[str]:
        if not self.daily_series:
            yield _NO_SERIES
            return
        found, names = results.recorded(self.run, self.sheets), recomputing.RESAMPLED
        compared = results.compared(names, found, results.computed(self.analysis, names))
        if recomputing.has_other_stream(self.panel) and self.panel.versions.get("numpy") == np.__version__:
            yield f"The bootstrap of {self.run.name} did not use the protocol's seed."
        for difference in recomputing.unexplained(compared, self.altered):
            if library := recomputing.other_library(self.panel, difference):
                yield Doubt(
                    f"{self.run.name} says that another version of {library} made its draws, and its figures agree "
                    "with ours only within sampling error. Install the version in environment.txt to check them."
                )
            else:
                yield str(difference)


class _Auditor:
    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.payload = bag.payload(files)
        self.history: StudyState | None = None
        self.read: tuple[Bundle, Index] | None = None

    def ledger(self) -> Iterator[str]:
        self.history = loading.read_history(self.payload)
        yield from (f"Ledger {fault}." for fault in self.history.disorder)
        yield from ledger_checks.order_faults(self.history)

    def formats(self) -> Iterator[str]:
        sheets, faults = loading.read_sheets(self.payload)
        yield from faults
        index = loading.read_index(self.payload)
        if self.history is None:
            yield Doubt("The bundle could not be read this far.")
            return
        self.read = loading.read_bundle(self.payload, index, self.history, sheets), index
        yield from file_checks.format_faults(self.read[0])

    def report(self, bundle: Bundle, index: Index) -> Iterator[str]:
        page = loading.required(self.payload, "report.html")
        # Whoever drew the bundle's own, a consistent bundle is one from which a fresh report can be drawn.
        try:
            drawn = drawn_files(bundle)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise IntegrityError(f"No report can be drawn from data/tables: {error!r:.200}") from None
        # Where every panel was excluded, a page has no number to quote.
        if page != drawn["report.html"] and any(run.strategies for run in bundle.runs):
            yield from misquoted(page, bundle.sheets)
        if index.renderer_sha256 != renderer_sha256():
            yield Doubt(
                "The bundle says that another version of prereg drew them, so only the report's marked numbers were "
                "compared with the tables. Trust none of its pages: read one from `prereg audit --report FILE`."
            )
            return
        for name in sorted(drawn.keys() | filter(file_checks.is_drawn, self.payload)):
            if self.payload.get(name) != drawn.get(name):
                yield f"data/{name} {'is not what the tables give' if name in self.payload else 'is missing'}."

    def checks(self, bundle: Bundle, index: Index, root_certificates: bytes | None) -> dict[str, list[Check]]:
        panels = [_Panel(bundle, panel) for panel in bundle.panels.values()]

        def each(check: Callable[[_Panel], Iterator[str]]) -> list[Check]:
            return [partial(check, panel) for panel in panels]

        return {
            "freeze": [partial(ledger_checks.version_faults, bundle), partial(ledger_checks.run_faults, bundle)],
            "record": [
                *each(_Panel.record),
                partial(file_checks.stray_rows, bundle, [panel.sheets for panel in panels]),
            ],
            "series": each(_Panel.series),
            "tables": each(_Panel.tables),
            "intervals": [partial(_resample, panels), *each(_Panel.intervals)],
            "derived": [partial(file_checks.derived_faults, bundle, index, self.payload)],
            "report": [partial(self.report, bundle, index)],
            "panels": [partial(ledger_checks.panel_remarks, bundle)],
            "timestamp": [partial(stamp_remarks, bundle, root_certificates)],
            "causality": [partial(_causality, bundle)],
            "prices": [partial(_prices, bundle)],
            "attempts": [partial(_attempts, bundle.state, index)],
        }


def _resample(panels: list[_Panel]) -> list[str]:
    with suppress(IntegrityError):
        recomputing.resample([panel.analysis for panel in panels if panel.daily_series])
    return []


def _causality(bundle: Bundle) -> Iterator[Doubt]:
    yield Doubt("The runner enforces it on its own machine; `prereg reproduce` repeats that.")
    for run in bundle.runs:
        for name in run.strategies:
            if (found := run.protocol.causality(name)) != "enforced":
                yield Doubt(f"{name}: {found}.")


def _prices(bundle: Bundle) -> Iterator[Doubt]:
    yield Doubt("A forger can rebuild every series. `prereg reproduce` checks this on your own prices.")
    for run in bundle.runs:
        for exclusion in (each for each in run.attempt.exclusions if each.panel == run.name):
            yield Doubt(f"It also checks that a frozen rule excludes {exclusion.strategy or 'all'} on {run.name}.")


def _attempts(history: StudyState, index: Index) -> Iterator[Doubt]:
    yield Doubt("No bundle can show this.")
    for run, attempt in history.attempts.items():
        if run not in index.runs.values():
            ending = "finished" if isinstance(attempt.end, Result) else "did not finish"
            yield Doubt(f"The ledger also shows {run}, which {ending}.")


def audit_files(files: Mapping[str, bytes], root_certificates: bytes | None = None) -> Audit:
    """Check a bag, given as its files by name."""
    auditor = _Auditor(files)
    first: dict[str, Check] = {
        "files": lambda: bag.check_bag(files),
        "ledger": auditor.ledger,
        "formats": auditor.formats,
    }
    claims = [Claim.settled(name, STATEMENTS[name], [check]) for name, check in first.items()]
    rest = auditor.checks(*auditor.read, root_certificates) if auditor.read else {}
    unread: list[Check] = [lambda: [Doubt("The bundle could not be read this far.")]]
    claims += [
        Claim.settled(name, STATEMENTS[name], rest.get(name, unread)) for name in STATEMENTS if name not in first
    ]
    failed = any(claim.status == "failed" for claim in claims)
    return Audit(tuple(claims), auditor.read[0] if auditor.read and not failed else None)
