"""The audit: each claim of a bundle, as verified, failed or not established."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import numpy as np

from prereg.artifacts import bag
from prereg.artifacts.analysis import Analysis
from prereg.artifacts.assembly import drawn_files
from prereg.artifacts.audit import loading, recomputing, record
from prereg.artifacts.bundle import Bundle, Index, renderer_sha256
from prereg.artifacts.report.pages import misquoted
from prereg.artifacts.tables import catalog
from prereg.artifacts.timestamp import stamped_time, verify_stamp
from prereg.protocol.errors import PreregError, UsageError
from prereg.protocol.events import Result
from prereg.protocol.strategies import causality

Status = Literal["verified", "failed", "not established"]
_MOST_DETAILS = 10_000
STATEMENTS = {
    "files": "Every file has the checksum in the bag's manifests",
    "ledger": "The ledger's chain holds, and freeze, retrieval and result are in order",
    "formats": "The documents follow the published schemas",
    "freeze": "Each run started with the frozen protocol and code, and its label follows from the ledger",
    "record": "Tapes, series and tables have the hashes that the ledger recorded",
    "tables": "Result tables follow from the daily series and tapes",
    "intervals": "Intervals and tests follow from the series and the frozen seed",
    "derived": "Verdicts, deviations and provenance follow from the ledger, and nothing else is in the bag",
    "report": "The report and its figures are those that the tables give",
    "panels": "Every registered panel is here, from its first finished run",
    "timestamp": "A third party attests that the plan existed by a given time",
    "causality": "Decisions used only the past",
    "prices": "The returns follow from real prices and the frozen strategies",
    "attempts": "No earlier look, other plan or later attempt exists",
}


@dataclass(frozen=True)
class Claim:
    """One thing that a bundle asks to be believed."""

    name: str
    status: Status
    statement: str
    details: tuple[str, ...]


@dataclass(frozen=True)
class Audit:
    """All the claims. A forger can rebuild everything, so the best outcome is internal consistency."""

    claims: tuple[Claim, ...]
    bundle: Bundle | None = field(repr=False)
    """The contents, if no claim failed."""

    @property
    def consistent(self) -> bool:
        """Whether no claim failed."""
        return self.bundle is not None

    @property
    def headline(self) -> str:
        """The outcome in words."""
        return "internally consistent" if self.consistent else "failed"


class _UnknownError(Exception):
    """A claim can be neither confirmed nor refuted. The arguments say why."""


class _Auditor:
    def __init__(self, files: Mapping[str, bytes], root_certificates: bytes | None) -> None:
        self.files, self.payload, self.roots = files, bag.payload(files), root_certificates
        self.claims: dict[str, Claim] = {}
        self.index: Index
        self.bundle: Bundle
        self._analyses: dict[str, Analysis] = {}

    def settle(self, name: str, check: Callable[[], Iterable[str]], notes: Iterable[str] = ()) -> None:
        """Whatever goes wrong with a stranger's data fails the claim. It never passes it, nor ends the audit."""
        faults: list[str] = []
        unknown: tuple[str, ...] = ()
        try:
            with np.errstate(all="ignore"):
                faults.extend(islice(check(), _MOST_DETAILS))
        except _UnknownError as why:
            unknown = why.args
        except UsageError:
            raise
        except PreregError as error:
            faults += error.message.splitlines()
        except Exception as error:
            faults.append(f"The bundle is malformed: {type(error).__name__}: {error!s:.200}")
        status: Status = "failed" if faults else "not established" if unknown else "verified"
        self.claims[name] = Claim(name, status, STATEMENTS[name], tuple(faults) or unknown or tuple(notes))

    def ledger(self) -> Iterator[str]:
        self.history = loading.read_history(self.payload)
        yield from (f"Ledger {fault}." for fault in self.history.disorder)

    def formats(self) -> Iterator[str]:
        self.index = loading.read_index(self.payload)
        self.bundle = loading.read_bundle(self.payload, self.index, self.history)
        yield from record.format_faults(self.bundle)

    def freeze(self) -> Iterator[str]:
        yield from record.freeze_faults(self.bundle)
        if not self.bundle.versions:
            raise _UnknownError("This is a rehearsal on simulated prices. Nothing was frozen.")

    def record(self) -> Iterator[str]:
        yield from record.panel_file_faults(self.bundle)
        yield from record.table_hash_faults(self.bundle)
        for panel in self.bundle.panels.values() if not self.bundle.daily_series else ():
            for (strategy, seed, universe), stored, _ in recomputing.read_tapes(panel):
                keys = {"panel": panel.run.name, "strategy": strategy, "seed": seed, "sha256": stored.sha256}
                if universe == "baseline" and not self.bundle.sheets["target_tapes"].where(**keys).rows:
                    yield f"tables/target_tapes.csv lacks the hash of {strategy}'s tape on {panel.run.name}."

    def tables(self, *, resampled: bool) -> Iterator[str]:
        if not self.bundle.daily_series:
            raise _UnknownError(
                "This export has no daily series. Ask for one made with --for-auditor, or reproduce it."
            )
        skipped = []
        for name, panel in self.bundle.panels.items():
            analysis = self._analyses[name] = self._analyses.get(name) or recomputing.read_analysis(panel)
            if resampled and recomputing.has_other_stream(panel, analysis):
                skipped.append(f"{name} was resampled by a NumPy with another random stream. Install that version.")
                continue
            found, altered = catalog.of_panel(self.bundle.panel_sheets, name), record.altered_tables(self.bundle, name)
            yield from recomputing.table_faults(analysis, found, altered, resampled=resampled)
        if skipped:
            raise _UnknownError(*skipped)

    def report(self) -> Iterator[str]:
        yield from misquoted(loading.required(self.payload, "report.html"), self.bundle.sheets)
        if self.index.renderer_sha256 != renderer_sha256():
            raise _UnknownError(
                "Another version of prereg drew them, so only the report's marked numbers were compared with the "
                "tables. Read a fresh report from `prereg audit --report FILE` instead."
            )
        drawn = drawn_files(self.bundle)
        for name in sorted(drawn.keys() | filter(record.is_drawn, self.payload)):
            if self.payload.get(name) != drawn.get(name):
                yield f"data/{name} {'is not what the tables give' if name in self.payload else 'is missing'}."

    def panels(self) -> Iterable[str]:
        bundle, binding = self.bundle, self.bundle.history.binding
        gaps = [f"{name} is pending: it has no finished run." for name in bundle.pending]
        gaps += [
            f"The binding run of {name} is {attempt.start.run}, which is not in this bundle."
            for name, attempt in binding.items()
            if name not in bundle.panels or bundle.panels[name].run.attempt is not attempt
        ]
        if gaps or not bundle.versions:
            raise _UnknownError(*gaps or ["A rehearsal registers nothing."])
        return ()

    def timestamp(self, notes: list[str]) -> Iterable[str]:
        for entry, message, token in self.bundle.stamps():
            time = verify_stamp(token, message, self.roots) if self.roots is not None else stamped_time(token, message)
            earlier = [e.event.kind for e in self.history.ledger.entries[: entry.number]]
            when = (
                "after prices were read"
                if {"retrieval", "request"} & set(earlier)
                else "before the ledger's first prices"
            )
            version = earlier.count("amendment") + 1
            notes.append(f"Version {version} existed by {time:%Y-%m-%d %H:%M:%S} UTC; it was stamped {when}.")
            notes += [
                f"{run.name} ran version {run.attempt.version}, which this stamp does not cover."
                for run in self.bundle.runs
                if run.attempt.version > version
            ]
        if not notes:
            raise _UnknownError("There is no timestamp. Times come from the author's clock.")
        if self.roots is None:
            raise _UnknownError(*(f"Unchecked: {note}" for note in notes), "Give the authority's root with --tsa-root.")
        return ()

    def unprovable(self) -> None:
        doubts = [
            f"{name}: {causality(strategy)}."
            for name, strategy in self.bundle.plan.protocol.strategies.items()
            if causality(strategy) != "enforced"
        ]
        others = [
            f"The ledger also shows {run}, which {'finished' if isinstance(a.end, Result) else 'did not finish'}."
            for run, a in self.history.attempts.items()
            if run not in self.index.runs.values()
        ]
        for name, details in (
            ("causality", ("The runner enforces it on its own machine; `prereg reproduce` repeats that.", *doubts)),
            ("prices", ("A forger can rebuild every series. `prereg reproduce` checks this on your own prices.",)),
            ("attempts", ("No bundle can show this.", *others)),
        ):
            self.claims[name] = Claim(name, "not established", STATEMENTS[name], details)


def audit_files(files: Mapping[str, bytes], root_certificates: bytes | None = None) -> Audit:
    """Check a bag, given as its files by name."""
    auditor, stamps = _Auditor(files, root_certificates), list[str]()
    auditor.settle("files", lambda: bag.check_bag(files))
    auditor.settle("ledger", auditor.ledger)
    if hasattr(auditor, "history"):
        auditor.settle("formats", auditor.formats)
    if readable := hasattr(auditor, "bundle"):
        auditor.settle("freeze", auditor.freeze)
        auditor.settle("record", auditor.record)
        auditor.settle("tables", lambda: auditor.tables(resampled=False))
        auditor.settle("intervals", lambda: auditor.tables(resampled=True))
        auditor.settle("derived", lambda: record.derived_faults(auditor.bundle, auditor.index, auditor.payload))
        auditor.settle("report", auditor.report)
        auditor.settle("panels", auditor.panels)
        auditor.settle("timestamp", lambda: auditor.timestamp(stamps), stamps)
        auditor.unprovable()
    claims = tuple(
        auditor.claims.get(name, Claim(name, "not established", statement, ("The bundle could not be read this far.",)))
        for name, statement in STATEMENTS.items()
    )
    sound = readable and not any(claim.status == "failed" for claim in claims)
    return Audit(claims, auditor.bundle if sound else None)
