"""Exporting a study or a bundle. It only reads them, and adds nothing to the ledger."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Literal, get_args

from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.bag import DECLARATION
from prereg.artifacts.bundle.contents import Bundle, FrozenFile
from prereg.artifacts.bundle.packing import write_folder, zip_bytes
from prereg.artifacts.export.withholding import Sources, for_export, goes_unasked
from prereg.protocol.errors import IntegrityError, UsageError, disk_errors
from prereg.protocol.folder import LEDGER, RUNS, bundle_folder, read_if_present
from prereg.protocol.ledger.attempts import Attempt
from prereg.protocol.ledger.chain import Ledger, parse_ledger
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.power import RehearsedPower
from prereg.protocol.run_kinds import Evidence
from prereg.protocol.verification import intact_versions, verify
from prereg.runner.auditing import audit_bag, sound, sound_bundle
from prereg.runner.progress import Watcher, one_step
from prereg.runner.rehearsed_power import rehearsed_power

Format = Literal["zip", "latex", "registry"]
_FORMAT_OF_SUFFIX: dict[str, Format] = {".zip": "zip", ".md": "registry", ".tex": "registry", "": "latex"}
_HOW_TO_RESTORE = "Copy the run's folder back, or restore it with `prereg run` on the same prices."
_HOW_TO_LOOK_AGAIN = "Run `prereg interim` again. An earlier one never takes its place."


@dataclass(frozen=True)
class Exported:
    """What was written. The plan's document holds no result, so it has no evidence label and no runs."""

    path: Path
    format: Format
    evidence: Evidence | None
    runs: Mapping[str, str]
    """The run that each panel comes from."""
    pending: tuple[str, ...]
    daily_series: bool
    shipped: tuple[str, ...]
    """The study's frozen files that it holds, by their paths in the study."""
    withheld: tuple[str, ...]
    """Those that it leaves out. A file is in both if only some of its versions are held."""
    runs_to: date | None = None
    """The last session of the results, if they are an interim's."""


def export(
    output: str | PathLike[str],
    *,
    study: str | PathLike[str] = ".",
    bundle: str | PathLike[str] | None = None,
    format: Format | None = None,
    for_auditor: bool = False,
    include: str | Sequence[str] = (),
    withhold_code: bool = False,
    to_date: bool = False,
    watcher: Watcher | None = None,
) -> Exported:
    """Write a zip, a folder of LaTeX or the plan's document. Results are each panel's binding run, or `bundle`.

    A zip holds the protocol, the prose and the code. Any other frozen file goes as a hash, unless `include` gives its
    path in the study, and so does the code with `withhold_code`. No export holds a file of prices or a dataset.
    The plan's document, a `.md` or a `.tex`, prints the latest version's code by the same rule.

    With `to_date`, the results of a live study that has yet to finish are its latest interim's.
    `watcher` is told of progress.
    """
    watcher = watcher or Watcher()
    path = Path(output).expanduser().absolute()
    folder = Path(study).expanduser().resolve()
    form = _format(path, format, for_auditor)
    included = [include] if isinstance(include, str) else include
    if included and form != "zip":
        raise UsageError("Only a zip can hold the files that --include names.", "Name a .zip.")
    if to_date and (bundle is not None or form == "registry"):
        raise UsageError("--to-date always takes the study's latest results.", "Give no --bundle, and name a .zip.")
    _check_free(path)
    if form == "registry":
        state, versions = _frozen_plan(folder, bundle, watcher)
        rehearsed = rehearsed_power(folder, versions[-1].files, None) if bundle is None else ()
        return _export_plan(path, state, versions, rehearsed, withhold_code)
    # A zip for an auditor holds all that the results follow from, so its own audit recomputes them, and only that one.
    if bundle is None:
        contents = _study_runs(folder, to_date, for_auditor, watcher)
    else:
        contents = _one_bundle(bundle, for_auditor, watcher)
    if for_auditor and not contents.daily_series:
        raise UsageError("The bundle is a publishable export, with no daily series.", "Export the run's own bundle.")
    if form == "zip":
        later_ledgers = _ledgers_at_hand(folder, Path(bundle)) if bundle and included else []
        sources = Sources.of(contents, later_ledgers)
        contents = for_export(contents, sources, included, withhold_code=withhold_code)
    if not for_auditor:
        contents = contents.without_series()
    if form == "zip":
        _write(path, {path.name: _audited_zip(contents, watcher)})
        shipped = sorted({file.name for file in contents.frozen_files if file.content is not None})
        withheld = contents.withheld_names
    else:
        from prereg.artifacts.export.latex import latex_files

        _write(path, {f"{path.name}/{name}": content for name, content in latex_files(contents).items()})
        shipped = []
        withheld = sorted({file.name for file in contents.frozen_files})
    return Exported(
        path,
        form,
        contents.evidence,
        contents.run_names,
        tuple(name for name in contents.pending if name not in contents.panels or not to_date),
        daily_series=for_auditor,
        shipped=tuple(shipped),
        withheld=tuple(withheld),
        runs_to=contents.plan.protocol.data.end if contents.plan.protocol.is_to_date else None,
    )


def _ledgers_at_hand(study: Path, bundle: Path) -> list[Ledger]:
    """The ledgers of the study that was named, and of the one whose `runs/` holds the bundle, where they exist."""
    folders = {study, bundle.resolve().parent.parent}
    contents = [read_if_present(folder / LEDGER) for folder in folders]
    return [parse_ledger(content) for content in contents if content]


def _audited_zip(contents: Bundle, watcher: Watcher) -> bytes:
    """The bundle as a zip. It is audited as it is packed, so that no export is ever written that would fail."""
    with one_step(watcher, "Drawing the report"):
        files = bag_of(contents)
    top_folder = f"bundle-{contents.state.ledger.head[:12]}"
    if contents.daily_series:
        top_folder += "-for-auditor"
    with ThreadPoolExecutor(1) as background:
        packed = background.submit(zip_bytes, files, top_folder)
        sound(audit_bag(files, watcher, "Auditing the export"), "The export")
    return packed.result()


def _format(path: Path, given: Format | None, for_auditor: bool) -> Format:
    """The format that was asked for, or else the one that the path's suffix implies."""
    form = given or _FORMAT_OF_SUFFIX.get(path.suffix.lower())
    if form is None or form not in get_args(Format):
        raise UsageError(
            f"Cannot tell what to export to {path.name}.",
            "Name a .zip, a .md or .tex for the plan, or a folder for LaTeX tables. Or give --format.",
        )
    if for_auditor and form != "zip":
        raise UsageError("Only a zip can hold the daily series that --for-auditor keeps.", "Name a .zip.")
    return form


def _check_free(path: Path) -> None:
    """Refuse a path that exists, that has no folder, or that lies inside a bundle."""
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists, and an export never overwrites.", "Choose another name.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.", "Create it first.")
    for parent in path.resolve().parents:
        if (parent / DECLARATION).is_file():
            raise UsageError(f"{parent} is a bundle, and a new file would fail its audit.", "Export to another folder.")


def _write(path: Path, files: Mapping[str, bytes]) -> None:
    """`files` are named from the folder that holds `path`. They appear there whole, or not at all."""
    with disk_errors(), tempfile.TemporaryDirectory(prefix=".prereg-export-", dir=path.parent) as staging:
        write_folder(files, Path(staging))
        _check_free(path)
        Path(staging, path.name).rename(path)


def _export_plan(
    path: Path,
    state: StudyState,
    versions: Sequence[FrozenVersion],
    rehearsed: Sequence[RehearsedPower],
    withhold_code: bool,
) -> Exported:
    """Write the plan as LaTeX to a `.tex`, and otherwise as Markdown. It prints the code that a zip would hold."""
    from prereg.artifacts.export.plan.document import plan_document
    from prereg.artifacts.export.typesetting import latex_document

    plans = [Plan.of(version.files, version.withheld) for version in versions]
    sources = Sources.named_in(versions, plans, [state.ledger])
    latest = versions[-1]
    files = [FrozenFile(name, latest.lock.files[name], content) for name, content in latest.files.items()]
    shipped = {file.name for file in files if goes_unasked(file, sources, withhold_code=withhold_code)}
    withheld = {name for version in versions for name in version.lock.files} - shipped
    text = plan_document(state, versions, plans, rehearsed, shipped)
    if path.suffix.lower() == ".tex":
        text = latex_document(text)
    _write(path, {path.name: text.encode(errors="replace")})
    return Exported(
        path,
        "registry",
        None,
        runs={},
        pending=(),
        daily_series=False,
        shipped=tuple(sorted(shipped)),
        withheld=tuple(sorted(withheld)),
    )


def _frozen_plan(
    folder: Path, bundle: str | PathLike[str] | None, watcher: Watcher
) -> tuple[StudyState, Sequence[FrozenVersion]]:
    """The ledger's state and the frozen versions, from the study or from a bundle."""
    if bundle is None:
        ledger = read_ledger(folder)
        versions = verify(folder, ledger).versions
        return StudyState(ledger), versions
    contents = sound_bundle(bundle, watcher)
    if not contents.versions:
        raise UsageError(
            "This bundle is a rehearsal, so it holds no frozen plan.", "Freeze the study, and export that."
        )
    return contents.state, contents.versions


def _one_bundle(path: str | PathLike[str], is_recomputed_later: bool, watcher: Watcher) -> Bundle:
    """A bundle's runs as they are, with any table that today's release always writes, and an earlier one lacked."""
    stored = sound_bundle(path, watcher, defers=lambda _run: is_recomputed_later)
    sheets = {name: stored.sheets_of(name) for name in stored.panels}
    return Bundle.of(stored.state, stored.versions, stored.panels, sheets, daily_series=stored.daily_series)


def _study_runs(folder: Path, to_date: bool, is_recomputed_later: bool, watcher: Watcher) -> Bundle:
    """Each panel's run, taken from the bundle that the run left, under the study's whole ledger."""
    ledger = read_ledger(folder)
    versions = intact_versions(folder, ledger)
    state = StudyState(ledger)
    latest = Plan.of(versions[-1].files)
    attempts = _attempts_to_export(state, latest, to_date)
    run_names = {name: attempt.start.run for name, attempt in attempts.items()}

    def defers(run: PanelRun) -> bool:
        return is_recomputed_later and run_names.get(run.name) == run.attempt.start.run

    sources: dict[Path, Bundle] = {}
    panels = {}
    sheets = {}
    for name, attempt in attempts.items():
        run = attempt.start.run
        path = _find_bundle(folder, name, attempt, latest)
        remedy = f"Move it away. {_HOW_TO_LOOK_AGAIN if attempt.kind.to_date else _HOW_TO_RESTORE}"
        if path not in sources:
            sources[path] = sound_bundle(path, watcher, remedy, defers)
        source = sources[path]
        if source.run_names.get(name) != run or not ledger.content.startswith(source.state.ledger.content):
            fault = f"{RUNS}/{path.name} is not the bundle that this study's ledger records."
            raise IntegrityError(fault, remedy)
        panels[name] = source.panels[name]
        sheets[name] = source.sheets_of(name)
    has_series = all(source.daily_series for source in sources.values())
    return Bundle.of(state, versions, panels, sheets, daily_series=has_series)


def _attempts_to_export(state: StudyState, latest: Plan, to_date: bool) -> Mapping[str, Attempt]:
    """By panel, its binding run. With `to_date`, the latest interim stands in until every panel has one."""
    looks = [each for each in state.attempts.values() if each.kind.to_date and isinstance(each.end, Result)]
    if to_date and looks and not state.binding.keys() >= latest.protocol.panels.keys():
        return dict.fromkeys(looks[-1].start.panels, looks[-1])
    if state.binding:
        return state.binding
    if to_date:
        raise UsageError("The study has no finished interim to export.", "Run `prereg interim` first.")
    remedy = "Run it first, export its plan to a .md file, or name an exploration or a rehearsal with --bundle."
    raise UsageError(
        "The study has no finished run to export.", "For its latest interim, add --to-date." if looks else remedy
    )


def _find_bundle(folder: Path, panel: str, attempt: Attempt, latest: Plan) -> Path:
    """The folder that holds a panel's binding run, as that run wrote it or as it was restored."""
    for name in attempt.bundle_names(panel):
        path = bundle_folder(folder, name)
        if path:
            return path
    run = attempt.start.run
    if attempt.kind.to_date:
        raise IntegrityError(f"The latest interim is {run}, and {RUNS}/{run} is missing.", _HOW_TO_LOOK_AGAIN)
    remedy = _HOW_TO_RESTORE
    if latest.protocol.data.calendar:
        remedy += " If the prices have been rescaled since, run it again, and export that later run with --bundle."
    if panel not in latest.protocol.panels:
        remedy += f" An amendment removed {panel}, so first put it back with another."
    raise IntegrityError(f"The binding run of {panel} is {run}, and {RUNS}/{run} is missing.", remedy)
