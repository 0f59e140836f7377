"""A bundle's contents, and the files that they become.

Every file is either vouched for by the ledger (the frozen versions, a panel's folder, a panel's rows of a table) or
derived from those here. So an audit can account for each one.
"""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Literal

from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series import series_files
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import study
from prereg.protocol.folder import LEDGER, LOCK, PROTOCOL, frozen_path, sha256
from prereg.protocol.ledger.chain import Entry
from prereg.protocol.ledger.events import Amendment, Digest, Freeze, RunId, Stamp
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import Evidence, weakest
from prereg.protocol.spec.values import Name
from prereg.protocol.strict import Strict

INDEX = "bundle.json"
STUDY = "study/"
EXPLORED = "explored-protocol.json"
NOTES = "notes.json"
LISTING = "SHA256SUMS"
ENVIRONMENT = "environment.txt"
SERIES = "series/"
_DRAWING_ROOMS = ("artifacts", "analysis", "protocol", "stats", "strategies")
_SOURCE = (".py", ".jinja", ".css", ".json")


class Index(Strict):
    """A bundle's `bundle.json`."""

    format: Literal[1]
    runs: dict[Name, RunId]
    """The run that each panel comes from, in the order of the tables' rows."""
    daily_series: bool
    """False in a publishable export."""
    renderer_sha256: Digest
    """Of the code that drew the report. The same code draws the same bytes."""


@cache
def renderer_sha256() -> str:
    """A hash of the source and templates that a report can depend on, here and in the rooms below."""
    rooms = [Path(import_module(f"prereg.{room}").__path__[0]) for room in _DRAWING_ROOMS]
    files = [path for room in rooms for path in sorted(room.rglob("*"), key=Path.as_posix) if path.suffix in _SOURCE]
    return sha256(b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in files))


@dataclass(frozen=True)
class BundledPanel:
    """One panel's run, and the files of its folder by their names inside it."""

    run: PanelRun
    notes: Notes
    files: Mapping[str, bytes]

    @property
    def versions(self) -> dict[str, str]:
        """Of the distributions that the run says were installed, by their names in lower case."""
        pins = (line.partition("==") for line in self.files[ENVIRONMENT].decode(errors="replace").splitlines())
        return {name.lower(): version for name, _, version in pins if version}

    def without_series(self) -> "BundledPanel":
        """What may be published."""
        return BundledPanel(self.run, self.notes, {n: c for n, c in self.files.items() if not n.startswith(SERIES)})


def bundled_panel(analysis: Analysis, environment: bytes) -> BundledPanel:
    """Write a panel's notes, tapes and series, with a listing of their hashes for the ledger to vouch for."""
    files = {NOTES: analysis.notes.model_dump_json().encode() + b"\n", ENVIRONMENT: environment}
    if analysis.run.strategies:
        files |= {name: analysis.tapes[key].content for key, name in analysis.run.tape_files().items()}
        files |= series_files(analysis.series)
    files[LISTING] = "".join(f"{sha256(files[name])}  {name}\n" for name in sorted(files)).encode()
    return BundledPanel(analysis.run, analysis.notes, files)


@dataclass(frozen=True)
class Bundle:
    """All that a report is drawn from."""

    state: StudyState
    versions: tuple[FrozenVersion, ...]
    """Empty for a rehearsal."""
    panels: Mapping[str, BundledPanel]
    panel_sheets: Mapping[str, Sheet]
    daily_series: bool

    @property
    def runs(self) -> list[PanelRun]:
        """The panels' runs, earliest first."""
        order = list(self.state.attempts)
        return sorted((panel.run for panel in self.panels.values()), key=lambda run: order.index(run.attempt.start.run))

    @property
    def plan(self) -> Plan:
        """The plan of the latest run here."""
        return self.runs[-1].plan

    @property
    def evidence(self) -> Evidence:
        """The weakest of the panels' labels."""
        return weakest({run.evidence for run in self.runs})

    @property
    def pending(self) -> list[str]:
        """The registered panels that have no finished run in the ledger."""
        registered = self.frozen_plans[-1].protocol.panels if self.versions else ()
        return [name for name in registered if name not in self.state.binding]

    @cached_property
    def frozen_plans(self) -> list[Plan]:
        """Every frozen version's plan."""
        return [Plan.of(version.files) for version in self.versions]

    @cached_property
    def sheets(self) -> dict[str, Sheet]:
        """Every table, by name."""
        plans = self.frozen_plans if self.runs[-1].attempt.start.kind == "start" else [self.plan]
        return {
            study.HYPOTHESES: study.hypotheses(self.state, plans, self.runs),
            study.DEVIATIONS: study.deviations(self.state, self.runs),
            **self.panel_sheets,
        }

    def stamps(self) -> Iterator[tuple[Entry, bytes, bytes]]:
        """Each timestamp's entry, the message that it covers, and its token."""
        lock = ""
        for entry in self.state.ledger.entries:
            if isinstance(entry.event, Freeze | Amendment):
                lock = entry.event.lock_sha256
            elif isinstance(entry.event, Stamp):
                yield entry, Stamp.message(lock, entry.previous), base64.b64decode(entry.event.token_base64)

    def index(self, renderer: str) -> Index:
        """What the bundle says it is."""
        runs = {name: panel.run.attempt.start.run for name, panel in self.panels.items()}
        return Index(format=1, runs=runs, daily_series=self.daily_series, renderer_sha256=renderer)

    def record_files(self, renderer: str) -> dict[str, bytes]:
        """Every file but the report, its figures, the README and the schemas."""
        files = {
            INDEX: self.index(renderer).model_dump_json(indent=2).encode() + b"\n",
            ENVIRONMENT: self.panels[self.runs[-1].name].files[ENVIRONMENT],
            "provenance.json": self._provenance(),
            **{STUDY + name: content for name, content in self._study_files().items()},
            **{f"tables/{name}.csv": sheet.content() for name, sheet in self.sheets.items()},
        }
        for name, panel in self.panels.items():
            files |= {f"panels/{name}/{file}": content for file, content in panel.files.items()}
        for entry, message, token in self.stamps():
            files |= {f"stamps/entry-{entry.number}.txt": message, f"stamps/entry-{entry.number}.tsr": token}
        if self.runs[-1].attempt.exploratory:
            files[EXPLORED] = self.plan.files[PROTOCOL]
        return files

    def _study_files(self) -> dict[str, bytes]:
        """The study's folder as it stood, so that `prereg verify` works in it."""
        files = {LEDGER: self.state.ledger.content}
        for version in self.versions:
            own = {**version.files, LOCK: version.lock_content}
            files |= {frozen_path(version.lock.version, name): content for name, content in own.items()}
        return files | (own if self.versions else dict(self.plan.files))

    def _provenance(self) -> bytes:
        panels = {
            run.name: {
                **run.retrieval.model_dump(mode="json", exclude={"kind", "panel"}, exclude_defaults=True),
                "retrieved": run.attempt.retrieval_times[run.name].isoformat(),
                "publication_rights": run.protocol.data.publication_rights,
                "git_commit_of_freeze": run.attempt.start.git_commit,
            }
            for run in self.runs
        }
        return json.dumps(panels, indent=2, ensure_ascii=False).encode() + b"\n"
