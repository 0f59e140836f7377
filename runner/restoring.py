"""Restores the bundle of a binding run that was lost, as when the study was run on a machine that kept only the ledger.

The ledger holds the hash of each of that run's tables. A later run on the same prices computes them again, as the
binding run: with its plan, its label and its count of trials. If every hash is the same, the tables are that run's, and
a new bundle of them is written. The run's findings stay as the ledger recorded them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.sheets import table_digests
from prereg.analysis.tables.spec import STAMPS
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import LISTING, Bundle, BundledPanel, bundled_panel
from prereg.artifacts.methods import MadeBy
from prereg.marketdata.bars import Bars
from prereg.marketdata.readers.wording import listing
from prereg.protocol.changes import file_changes
from prereg.protocol.errors import PreregError
from prereg.protocol.folder import RUNS, bundle_folder, sha256
from prereg.protocol.ledger.bindings import is_generated
from prereg.protocol.ledger.events import Restoration, Retrieval
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.runner.fit_cache import FitCache
from prereg.runner.live.revealing import Revealer
from prereg.runner.locking import publish_bundle
from prereg.runner.panel_steps import analyse, prepare
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.strategies.user_code.loading import UserCode

_IF_NOT_RESTORED = (
    "Another kind of processor, or libraries other than those in protocol.lock, can change a last digit. "
    "You can still export this later run, with --bundle."
)


class Lost(NamedTuple):
    """A panel's binding run whose bundle is missing, and the prices to restore it from."""

    run: PanelRun
    bars: Bars


class Restorer:
    """Collects, during one registered run, the panels whose lost results it can restore, and then writes them.

    Args:
        prices: That run's access to prices, which also holds the study's ledger.
        versions: The study's frozen versions.
        revealer: Opens a live study's commitments.
        watcher: Is told what was restored, and why anything was not.
    """

    def __init__(
        self, prices: Prices, versions: tuple[FrozenVersion, ...], revealer: Revealer, watcher: Watcher
    ) -> None:
        self._prices = prices
        self._log = prices.log
        self._versions = versions
        self._revealer = revealer
        self._watcher = watcher
        self._panels: dict[str, BundledPanel] = {}
        self._sheets: dict[str, Mapping[str, Sheet]] = {}

    def find(self, bars: Bars, retrieval: Retrieval) -> Lost | None:
        """The binding run of the panel that was just read, if its bundle is lost and its prices are at hand."""
        name = retrieval.panel
        state = StudyState(self._log.ledger)
        attempt = state.binding.get(name)
        if attempt is None or any(bundle_folder(self._log.folder, each) for each in attempt.bundle_names(name)):
            return None
        version = self._versions[attempt.version - 1]
        plan = self._revealer.plan_on(name, Plan.of(version.files), attempt.start)
        run = PanelRun.of(name, plan, state, attempt.start.run)
        has_same_inputs = retrieval.bars_sha256 == run.retrieval.bars_sha256 and _same_datasets(run, retrieval)
        has_same_datasets = run.protocol.datasets == self._prices.protocol.datasets
        if not (has_same_inputs and has_same_datasets) and self._is_amended(run):
            # The amended plan may ask the same source for other dates, symbols or fields than the lost run did.
            prices = self._prices.under(run.protocol, version.lock.pinned_prices)
            try:
                prices.check_available([name])
                bars, retrieval = prices.read(name, retrieval.run)
            except PreregError as error:
                self._tell_why_not(run, error.message)
                return None
        if not _same_datasets(run, retrieval):
            self._tell_why_not(run, "Its datasets had other values.")
            return None
        are_generated = is_generated(run.retrieval) and is_generated(retrieval)
        if retrieval.bars_sha256 == run.retrieval.bars_sha256 or are_generated:
            return Lost(run, bars)
        if run.retrieval.binds:
            self._watcher.note(f"The lost bundle of {name} cannot be restored from other prices than its own.")
        return None

    def recompute(
        self, lost: Lost, rerun: Analysis, workers: Workers, cache: FitCache | None, environment: bytes
    ) -> None:
        """Compute a panel as its lost run did. The `rerun` serves, unless the plan has been amended since."""
        run = lost.run
        if not self._is_amended(run) and run.strategies == rerun.run.strategies:
            # A run of 0.1.0 recorded nothing of its code, and its tables took it to open no data.
            run = replace(run, code=run.code or rerun.run.code)
            analysis = Analysis(run, rerun.notes, rerun.tapes, rerun.series)
        else:
            code = UserCode(run.plan.code, self._prices.off_limits, trusted=True)
            try:
                analysis = analyse(run, prepare(run.plan, run.name, lost.bars, code), workers, cache, self._watcher)
            except PreregError as error:
                self._tell_why_not(run, error.message)
                return
        self._keep_if_same(analysis, environment)

    def _is_amended(self, run: PanelRun) -> bool:
        return any(change.substantive for change in file_changes(run.plan.files, self._versions[-1].files))

    def _tell_why_not(self, run: PanelRun, cause: str) -> None:
        self._watcher.note(f"The lost bundle of {run.name} was not restored. {cause}")

    def _keep_if_same(self, analysis: Analysis, environment: bytes) -> None:
        """Keep a lost run's panel, computed again, if it has the ledger's hash for every table."""
        run = analysis.run
        recorded = run.result.tables
        panel = bundled_panel(analysis, environment)
        sheets = {}
        for name, todays in catalog.panel_sheets(analysis).items():
            for sheet in _earlier_forms(todays):
                if table_digests({name: sheet}, panel.revealed)[name] == recorded.get(name):
                    sheets[name] = sheet
                    break
        differing = [name for name in recorded if name not in sheets]
        if not differing:
            self._panels[run.name] = panel
            self._sheets[run.name] = sheets
            return
        release = MadeBy(run.attempt.start.methods).release
        cause = f"These tables differ: {listing(differing)}."
        if release:
            cause += f" It was made by prereg {release}."
        self._tell_why_not(run, f"{cause} {_IF_NOT_RESTORED}")

    def publish(self, rerun: str) -> None:
        """Write a bundle for each binding run that has a restored panel. `rerun` has just finished."""
        for run, panels in self._by_run().items():
            folder = self._publish(run, panels, rerun)
            self._watcher.note(f"Restored the lost results of {listing(list(panels))}, as {RUNS}/{folder.name}.")

    def _by_run(self) -> dict[str, dict[str, BundledPanel]]:
        """The kept panels of each run. One that was excluded is left out if the rerun has just taken its place."""
        binding = StudyState(self._log.ledger).binding
        by_run: dict[str, dict[str, BundledPanel]] = {}
        for name, panel in self._panels.items():
            run = panel.run.attempt.start.run
            if binding[name].start.run == run:
                by_run.setdefault(run, {})[name] = panel
        return by_run

    def _publish(self, run: str, panels: Mapping[str, BundledPanel], rerun: str) -> Path:
        restoration = Restoration(
            run=run,
            rerun=rerun,
            bundle=f"{run}-restored-{len(self._log.ledger.entries) + 1}",
            files_sha256={name: sha256(panel.files[LISTING]) for name, panel in panels.items()},
        )
        state = StudyState(self._log.ledger.extended(restoration, self._log.clock()))
        bundle = Bundle.of(state, self._versions, panels, self._sheets, daily_series=True)
        return publish_bundle(self._log, restoration.bundle, state.ledger, bag_of(bundle))


def _same_datasets(run: PanelRun, retrieval: Retrieval) -> bool:
    """Whether a retrieval has the values of every dataset that a run read."""
    values = {dataset.name: dataset.values_sha256 for dataset in retrieval.datasets}
    return all(values.get(dataset.name) == dataset.values_sha256 for dataset in run.retrieval.datasets)


def _earlier_forms(sheet: Sheet) -> Iterator[Sheet]:
    """Yield a table, then the same without its last columns, since a release adds new ones just before the stamps."""
    n_own = len(sheet.columns) - len(STAMPS)
    for kept in range(n_own, 0, -1):
        rows = tuple(row[:kept] + row[n_own:] for row in sheet.rows)
        yield Sheet(sheet.columns[:kept] + sheet.columns[n_own:], rows)
