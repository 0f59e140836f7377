"""Restores the bundle of a binding run that was lost, as when the study was run on a machine that kept only the ledger.

The ledger holds the hash of each of that run's tables. A later run on the same prices computes them again, as the
binding run: with its plan, its label and its count of trials. If every hash is the same, the tables are that run's, and
a new bundle of them is written. The run's findings stay as the ledger recorded them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import LISTING, Bundle, BundledPanel, bundled_panel
from prereg.artifacts.methods import MadeBy
from prereg.marketdata.readers.wording import listing
from prereg.protocol.folder import RUNS, bundle_folder, sha256
from prereg.protocol.ledger.events import Restoration, Retrieval
from prereg.protocol.ledger.state import StudyState, is_generated
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.runner.locking import publish_bundle
from prereg.runner.progress import Watcher


class Restorer:
    """Collects, during one registered run, the panels whose lost results it can restore, and then writes them.

    Args:
        log: The study's ledger.
        versions: The study's frozen versions.
        watcher: Is told what was restored, and why anything was not.
    """

    def __init__(self, log: MemoryLedger, versions: tuple[FrozenVersion, ...], watcher: Watcher) -> None:
        self._log = log
        self._versions = versions
        self._watcher = watcher
        self._panels: dict[str, BundledPanel] = {}
        self._sheets: dict[str, Mapping[str, Sheet]] = {}

    def lost_run(self, retrieval: Retrieval) -> PanelRun | None:
        """The binding run of the panel that was just read, if its bundle is lost and these are its prices."""
        name = retrieval.panel
        state = StudyState(self._log.ledger)
        attempt = state.binding.get(name)
        if attempt is None or any(bundle_folder(self._log.folder, each) for each in attempt.bundle_names(name)):
            return None
        original = attempt.retrievals[name]
        if retrieval.bars_sha256 != original.bars_sha256 and not (is_generated(original) and is_generated(retrieval)):
            if original.binds:
                self._watcher.note(f"The lost bundle of {name} cannot be restored from other prices than its own.")
            return None
        plan = Plan.of(self._versions[attempt.version - 1].files)
        return PanelRun.of(name, plan, state, attempt.start.run)

    def offer(self, analysis: Analysis, environment: bytes) -> None:
        """Keep a lost run's panel, computed again, if it has the ledger's hash for every table."""
        run = analysis.run
        recorded = run.result.tables
        sheets = {}
        for name, todays in catalog.panel_sheets(analysis).items():
            for sheet in _earlier_forms(todays):
                if sha256(sheet.content()) == recorded.get(name):
                    sheets[name] = sheet
                    break
        differing = [name for name in recorded if name not in sheets]
        if not differing:
            self._panels[run.name] = bundled_panel(analysis, environment)
            self._sheets[run.name] = sheets
            return
        release = MadeBy(run.attempt.start.methods).release
        advice = f"It was made by prereg {release}." if release else "Try the library versions in protocol.lock."
        self._watcher.note(f"The lost bundle of {run.name} was not restored: {listing(differing)} differ. {advice}")

    def publish(self, rerun: str) -> None:
        """Write a bundle for each binding run that has a restored panel. `rerun` has just finished."""
        for run, panels in self._by_run():
            folder = self._publish(run, panels, rerun)
            self._watcher.note(f"Restored the lost results of {listing(list(panels))}, as {RUNS}/{folder.name}.")

    def _by_run(self) -> Iterator[tuple[str, dict[str, BundledPanel]]]:
        runs = {name: panel.run.attempt.start.run for name, panel in self._panels.items()}
        for run in dict.fromkeys(runs.values()):
            yield run, {name: panel for name, panel in self._panels.items() if runs[name] == run}

    def _publish(self, run: str, panels: Mapping[str, BundledPanel], rerun: str) -> Path:
        restoration = Restoration(
            run=run,
            rerun=rerun,
            bundle=f"{run}-restored-{len(self._log.ledger.entries) + 1}",
            files_sha256={name: sha256(panel.files[LISTING]) for name, panel in panels.items()},
        )
        state = StudyState(self._log.ledger.extended(restoration, self._log.clock()))
        as_logged = {
            name: replace(panel, run=PanelRun.of(name, panel.run.plan, state, run)) for name, panel in panels.items()
        }
        bundle = Bundle.of(state, self._versions, as_logged, self._sheets, daily_series=True)
        return publish_bundle(self._log, restoration.bundle, state.ledger, bag_of(bundle))


def _earlier_forms(sheet: Sheet) -> Iterator[Sheet]:
    """Yield a table, then the same without its last columns, since a release adds new ones just before the stamps."""
    n_own = len(sheet.columns) - len(STAMPS)
    for kept in range(n_own, 0, -1):
        rows = tuple(row[:kept] + row[n_own:] for row in sheet.rows)
        yield Sheet(sheet.columns[:kept] + sheet.columns[n_own:], rows)
