"""A bundle's contents, and the files that they become.

Every file is either vouched for by a hash in the ledger (the frozen versions, a panel's folder, a panel's rows of a
table) or derived from those here. So an audit can account for each one.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from pydantic import Field

from prereg.analysis.assets import assets_of
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series_files import series_files
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import ledger_rows, study
from prereg.analysis.tables.sheets import combined, of_panel
from prereg.artifacts.live_record import revealed_lines
from prereg.engines import tape
from prereg.engines.positions import NPZ_SUFFIX, is_npz
from prereg.protocol.folder import LEDGER, LOCK, PROTOCOL, frozen_path, sha256
from prereg.protocol.ledger.events import (
    Digest,
    MethodVersions,
    RunId,
    first_release_methods,
)
from prereg.protocol.ledger.stamps import LedgerStamp, stamps_in
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import EVIDENCE_MEANINGS, Evidence, weakest
from prereg.protocol.spec.values import Name
from prereg.protocol.strict import Strict

INDEX = "bundle.json"
STUDY = "study/"
EXPLORED = "explored-protocol.json"
NOTES = "notes.json"
REVEALED = "commitments.jsonl"
LISTING = "SHA256SUMS"
ENVIRONMENT = "environment.txt"
SERIES = "series/"


class Index(Strict):
    """A bundle's `bundle.json`."""

    format: Literal[1, 2]
    runs: dict[Name, RunId]
    """The run that each panel comes from, in the order of the tables' rows."""
    daily_series: bool
    """False in a publishable export."""
    renderer_sha256: Digest
    """Of the code that drew the report. The same code draws the same bytes."""
    methods: MethodVersions = Field(default_factory=first_release_methods)
    """The version of every method, in the release that wrote the bundle. It may be later than the runs'."""
    withheld: dict[str, Digest] = Field(default_factory=dict)
    """The hash of each frozen file that an export leaves out, by the path that it would have in `study/`."""


class FrozenFile(NamedTuple):
    """One version of one of a study's files."""

    name: str
    """Its path in the study."""
    sha256: str
    content: bytes | None
    """None if it is withheld."""


@dataclass(frozen=True)
class BundledPanel:
    """One panel's run, and the files of its folder by their names inside it."""

    run: PanelRun
    notes: Notes
    files: Mapping[str, bytes]
    _loaded: dict[str, tape.StoredTape] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def stored_names(self) -> dict[str, str]:
        """The file that holds each tape, by the tape's name in the listing, which is that of its canonical form."""
        names = {}
        for name in self.run.tape_files().values():
            as_positions = _positions_name(name, self.run)
            names[name] = as_positions if as_positions in self.files else name
        return names

    def stored_tape(self, name: str) -> tape.StoredTape:
        """A tape, by its name in the listing. Raises `ValueError` if it is missing or unsound. It is hashed once."""
        if name not in self._loaded:
            stored_name = self.stored_names[name]
            content = self.files.get(stored_name, b"")
            if is_npz(content) != stored_name.endswith(NPZ_SUFFIX):
                raise ValueError("not the kind of file that its name says")
            protocol = self.run.protocol
            days = (protocol.data.end - protocol.data.evaluation_start).days + 1
            most_weights = days * len(assets_of(self.run, self.notes))
            self._loaded[name] = tape.load(content, protocol.execution.tape_form, most_weights)
        return self._loaded[name]

    @property
    def versions(self) -> dict[str, str]:
        """The version of each distribution that the run says was installed, by its name in lower case."""
        versions = {}
        for line in self.files[ENVIRONMENT].decode(errors="replace").splitlines():
            name, _, version = line.partition("==")
            if version:
                versions[name.lower()] = version
        return versions

    @property
    def revealed(self) -> bytes:
        """The lines of the commitments that it reveals. Only a live study has any."""
        return self.files.get(REVEALED, b"")

    def without_series(self) -> Self:
        """The panel with only the files that may be published."""
        files = {name: content for name, content in self.files.items() if not name.startswith(SERIES)}
        return replace(self, files=files)


def bundled_panel(analysis: Analysis, environment: bytes) -> BundledPanel:
    """Write a panel's notes, tapes and series, with a listing of their hashes for the ledger to vouch for.

    A tape is listed with the name and the hash of its canonical form, however it is stored. So no hash in the ledger
    depends on a compressor.
    """
    run = analysis.run
    files = {NOTES: analysis.notes.model_dump_json().encode() + b"\n", ENVIRONMENT: environment}
    if run.strategies:
        files |= series_files(analysis.series)
    if run.plan.live is not None:
        files[REVEALED] = revealed_lines(run.plan.live)
    listed = {name: sha256(content) for name, content in files.items()}
    for key, name in run.tape_files().items():
        stored = analysis.tapes[key]
        listed[name] = stored.sha256
        stored_name = _positions_name(name, run) if is_npz(stored.content) else name
        files[stored_name] = stored.content
    files[LISTING] = "".join(f"{listed[name]}  {name}\n" for name in sorted(listed)).encode()
    return BundledPanel(run, analysis.notes, files)


def _positions_name(name: str, run: PanelRun) -> str:
    """The name of the file of positions that stands for a tape's canonical file."""
    return name.removesuffix(tape.SUFFIX[run.protocol.execution.tape_form]) + NPZ_SUFFIX


@dataclass(frozen=True)
class Bundle:
    """A study's ledger and frozen versions, with the results of one run for each of some panels."""

    state: StudyState
    versions: tuple[FrozenVersion, ...]
    """Empty for a rehearsal."""
    panels: Mapping[str, BundledPanel]
    panel_sheets: Mapping[str, Sheet]
    """The tables to which the panels add rows, by name, with one panel's rows after another's."""
    daily_series: bool
    own_sheets: Mapping[str, Mapping[str, Sheet]] = field(default_factory=dict)
    """By panel and table: rows whose header is not the whole table's, since another release ran another panel. They are
    kept as they were written too, because that is what the ledger's hash covers."""

    @classmethod
    def of(
        cls,
        state: StudyState,
        versions: tuple[FrozenVersion, ...],
        panels: Mapping[str, BundledPanel],
        sheets: Mapping[str, Mapping[str, Sheet]],
        *,
        daily_series: bool,
    ) -> Self:
        """A bundle of these panels, each with its run as `state` tells it.

        `sheets` holds each panel's rows, by panel and table.
        """
        as_logged = {}
        for name, panel in panels.items():
            run = PanelRun.of(name, panel.run.plan, state, panel.run.attempt.start.run)
            as_logged[name] = replace(panel, run=run)
        whole = combined(sheets[name] for name in panels)
        own_sheets = {
            panel: {name: sheet for name, sheet in sheets[panel].items() if sheet.columns != whole[name].columns}
            for panel in panels
        }
        return cls(state, versions, as_logged, whole, daily_series, own_sheets)

    def without_series(self) -> Self:
        """The bundle as a publishable export holds it."""
        panels = {name: panel.without_series() for name, panel in self.panels.items()}
        return replace(self, panels=panels, daily_series=False)

    def with_frozen_files(self, content_of: Callable[[FrozenFile], bytes | None]) -> Self:
        """The bundle with frozen files taken out or put back. `content_of` gives the bytes, or None to withhold."""

        def held(hashes: Mapping[str, str], files: Mapping[str, bytes]) -> dict[str, bytes]:
            contents = {file.name: content_of(file) for file in _frozen_files(hashes, files)}
            return {name: content for name, content in contents.items() if content is not None}

        versions = tuple(replace(version, files=held(version.lock.files, version.files)) for version in self.versions)
        panels = {}
        for name, panel in self.panels.items():
            plan = panel.run.plan
            files = held(plan.file_hashes, plan.files)
            withheld = {file: digest for file, digest in plan.file_hashes.items() if file not in files}
            panels[name] = replace(panel, run=replace(panel.run, plan=replace(plan, files=files, withheld=withheld)))
        return replace(self, versions=versions, panels=panels)

    @cached_property
    def frozen_files(self) -> list[FrozenFile]:
        """Each distinct version of each of the study's files. A rehearsal's are its working files."""
        files = [file for version in self.versions for file in _frozen_files(version.lock.files, version.files)]
        return list(dict.fromkeys(files or _frozen_files(self.plan.file_hashes, self.plan.files)))

    @property
    def withheld(self) -> dict[str, str]:
        """The hash of each file that is left out of the study's folder, by its path there."""
        kept: dict[str, str] = {}
        working = dict(self.plan.withheld)
        for version in self.versions:
            working = version.withheld
            kept |= {frozen_path(version.lock.version, name): digest for name, digest in working.items()}
        return dict(sorted((kept | working).items()))

    @property
    def withheld_names(self) -> list[str]:
        """The files of which some version is withheld."""
        return sorted({file.name for file in self.frozen_files if file.content is None})

    @property
    def runs(self) -> list[PanelRun]:
        """The panels' runs, earliest first."""
        order = list(self.state.attempts)
        runs = [panel.run for panel in self.panels.values()]
        return sorted(runs, key=lambda run: order.index(run.attempt.start.run))

    @property
    def run_names(self) -> dict[str, str]:
        """The name of the run that each panel comes from."""
        return {name: panel.run.attempt.start.run for name, panel in self.panels.items()}

    @property
    def plan(self) -> Plan:
        """The plan of the latest run here."""
        return self.runs[-1].plan

    @property
    def evidence(self) -> Evidence:
        """The weakest of the panels' labels."""
        return weakest(run.evidence for run in self.runs)

    @property
    def evidence_meaning(self) -> str:
        """That label in a sentence or two. A live study has no first prices, since it reads them again and again."""
        protocol = self.plan.protocol
        meaning = EVIDENCE_MEANINGS[self.evidence]
        if self.evidence == "registered" and protocol.data.calendar:
            meaning = "The frozen plan was run as frozen."
        if self.evidence == "deviated" and any(each.kind == "commitments" for each in self.state.deviations()):
            meaning += " A live strategy's decisions were not all on time."
        if protocol.is_to_date:
            meaning += f" These are interim results, through {protocol.data.end}."
        return meaning

    @property
    def pending(self) -> list[str]:
        """The registered panels that have no finished run in the ledger."""
        if not self.versions:
            return []
        return [name for name in self.frozen_plans[-1].protocol.panels if name not in self.state.binding]

    @cached_property
    def frozen_plans(self) -> list[Plan]:
        """Every frozen version's plan."""
        return [Plan.of(version.files, version.withheld) for version in self.versions]

    @cached_property
    def ledger_sheets(self) -> dict[str, Sheet]:
        """The tables that follow from the ledger, as this release writes them."""
        return {
            ledger_rows.hypotheses.name: study.hypotheses(self.state, self.frozen_plans, self.runs),
            ledger_rows.deviations.name: study.deviations(self.state, self.runs),
        }

    @cached_property
    def sheets(self) -> dict[str, Sheet]:
        """Every table, by name."""
        return {**self.ledger_sheets, **self.panel_sheets}

    def sheets_of(self, panel: str) -> dict[str, Sheet]:
        """One panel's rows of each table in which it has any, under the header that they were written with."""
        return {**of_panel(self.panel_sheets, panel), **self.own_sheets.get(panel, {})}

    def stamps(self) -> Iterator[LedgerStamp]:
        """The ledger's timestamps."""
        return stamps_in(self.state.ledger)

    def tables_by_path(self) -> dict[str, Sheet]:
        """Every table, by the path of its file in the bundle."""
        tables = {table_path(name): sheet for name, sheet in self.sheets.items()}
        for panel, sheets in self.own_sheets.items():
            tables |= {table_path(name, panel): sheet for name, sheet in sheets.items()}
        return tables

    def record_files(self) -> dict[str, bytes]:
        """The study's files, the panels' folders, the stamps and the provenance. Every release writes them alike."""
        latest = self.runs[-1]
        files = {STUDY + name: content for name, content in self._study_files().items()}
        files[ENVIRONMENT] = self.panels[latest.name].files[ENVIRONMENT]
        files["provenance.json"] = self._provenance()
        for name, panel in self.panels.items():
            files |= {f"panels/{name}/{file}": content for file, content in panel.files.items()}
        for stamp in self.stamps():
            files[f"stamps/entry-{stamp.entry.number}.txt"] = stamp.message
            files[f"stamps/entry-{stamp.entry.number}.tsr"] = stamp.token
        if latest.attempt.kind.changes_settings:
            files[EXPLORED] = latest.plan.files[PROTOCOL]
        return files

    def _study_files(self) -> dict[str, bytes]:
        """The study's folder as it stood, so that `prereg verify` works in it. A rehearsal has only working files."""
        files = {LEDGER: self.state.ledger.content}
        working = dict(self.plan.files)
        for version in self.versions:
            working = {**version.files, LOCK: version.lock_content}
            files |= {frozen_path(version.lock.version, name): content for name, content in working.items()}
        return files | working

    def _provenance(self) -> bytes:
        """Where each panel's prices came from. Keys at their defaults are left out, so a new one changes nothing."""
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


def _frozen_files(hashes: Mapping[str, str], files: Mapping[str, bytes]) -> list[FrozenFile]:
    return [FrozenFile(name, digest, files.get(name)) for name, digest in hashes.items()]


def table_path(name: str, panel: str | None = None) -> str:
    """Where a whole table is kept, or one panel's rows of it if their header differs."""
    return f"tables/{panel}/{name}.csv" if panel else f"tables/{name}.csv"
