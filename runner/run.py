"""The order of a run: start, prices, exclusions, strategies, tables, result, bundle."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis, starts_digest
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series import Series
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.sheets import combined, table_digests
from prereg.analysis.tests.findings import findings, headlines
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import LISTING, Bundle, BundledPanel, bundled_panel
from prereg.marketdata.alignment import align
from prereg.marketdata.bars import Bars
from prereg.marketdata.calendar import CalendarError, check_calendar, exclusion_reason
from prereg.marketdata.coverage import coverage
from prereg.marketdata.quality import screen
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.tables import listing
from prereg.protocol.errors import DiskError, PreregError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import Exclusion, Failure, PanelResult, Result, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.runner.environment import environment_lock, source_sha256
from prereg.runner.fit_cache import FitCache, fit_all
from prereg.runner.locking import publish
from prereg.runner.options import RunOptions
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.reruns import reruns
from prereg.runner.workers.local import Workers
from prereg.strategies import leakage
from prereg.strategies.features.names import needs, request_of
from prereg.strategies.user_code.loading import UserCode

_FLAGS_SHOWN = 10


def prepare(plan: Plan, name: str, bars: Bars, code: UserCode) -> tuple[Pipeline, Notes]:
    """Screen and align a panel's bars, and note what they cover."""
    protocol, rates = plan.protocol, request_of(plan.protocol, name).rates
    table = protocol.panels[name].membership
    spells = read_membership(plan.files[table.file], table.file, protocol.data.reading) if table else ()
    bars, flags = screen(bars, protocol.data.flags, rates)
    panel = align(bars, protocol.data, protocol.panels[name], needs(protocol, name), spells)
    if not exclusion_reason(panel, protocol.data):
        check_calendar(panel, protocol.data, name)
    rows_read, series = coverage(bars, rates)
    notes = Notes(
        rows_read=rows_read,
        rows_kept=len(panel.dates),
        history_rows=panel.first_evaluated,
        series=series,
        flags=flags,
        leakage_check=None,
        fits=(),
        bootstrap_starts=None,
    )
    return Pipeline(plan, name, panel, code), notes


def compute(
    pipeline: Pipeline, strategies: Sequence[str], workers: Workers, cache: FitCache | None, watcher: Watcher
) -> Computed:
    """A panel's tapes and series, with its reruns."""
    computed = pipeline.compute(strategies, partial(fit_all, workers, cache, watcher), watcher)
    computed.series.reruns.update(reruns(pipeline, strategies, workers, watcher))
    return computed


class Run:
    """One attempt. From its start on, whatever happens is in the ledger."""

    def __init__(
        self, plan: Plan, start: Start, versions: tuple[FrozenVersion, ...], prices: Prices, means: RunOptions
    ) -> None:
        self.plan, self.start, self.versions, self.prices, self.means = plan, start, versions, prices, means
        self.log: MemoryLedger = prices.log
        self.code = UserCode(plan.code, (self.log.folder, *prices.files()), trusted=True)
        self.environment = environment_lock()

    def execute(self) -> tuple[Path, Bundle]:
        """Returns where the bundle is, and what it holds."""
        self.prices.check_available(self.start.panels)
        with self.means.workers(self.plan) as workers:
            self.log.record(self.start)
            try:
                return self._finish(workers)
            except BaseException as error:
                if not isinstance(self.log.ledger.entries[-1].event, Result):
                    with suppress(OSError):
                        self.log.record(Failure(run=self.start.run, reason=_reason(error)))
                raise

    def _finish(self, workers: Workers) -> tuple[Path, Bundle]:
        prepared = {name: self._prepare(name) for name in self.start.panels}
        self.prices.release()
        cache = None
        if self.start.kind != "rehearsal":
            cache = FitCache(self.log, self.start.run, sha256(self.environment + source_sha256().encode()))
        history = StudyState(self.log.ledger)
        panels, sheets, results = {}, {}, {}
        for name in self.start.panels:
            run = PanelRun.of(name, self.plan, history, self.start.run)
            analysis = self._analyse(run, *prepared.pop(name), workers, cache)
            panels[name], sheets[name] = bundled_panel(analysis, self.environment), catalog.panel_sheets(analysis)
            results[name] = panel_result(analysis, panels[name], sheets[name])
        result = Result(run=self.start.run, panels=results, cached_fits=cache.hits if cache else 0)
        history = StudyState(self.log.ledger.extended(result, self.log.clock()))
        finished = {
            name: BundledPanel(PanelRun.of(name, self.plan, history, result.run), panel.notes, panel.files)
            for name, panel in panels.items()
        }
        bundle = Bundle(history, self.versions, finished, combined(sheets.values()), daily_series=True)
        return publish(self.log, result.run, history.ledger, bag_of(bundle)), bundle

    def _prepare(self, name: str) -> tuple[Pipeline, Notes]:
        bars, retrieval = self.prices.read(name, self.start.run)
        try:
            pipeline, notes = prepare(self.plan, name, bars, self.code)
        except BaseException as error:
            if not isinstance(error, CalendarError):
                self.log.record(retrieval)
            raise
        self.log.record(retrieval)
        for flag in notes.flags[:_FLAGS_SHOWN]:
            self.means.watcher.note(f"Flag in {name}: {flag} ({flag.action})")
        if notes.flags[_FLAGS_SHOWN:]:
            self.means.watcher.note(
                f"Flags in {name}: {len(notes.flags) - _FLAGS_SHOWN} more, in tables/data_flags.csv"
            )
        if delisted := pipeline.panel.delisted:
            self.means.watcher.note(f"In {name}, taken as delisted because their prices end early: {listing(delisted)}")
        for strategy, reason in pipeline.exclusions().items():
            self.log.record(Exclusion(run=self.start.run, panel=name, strategy=strategy, reason=reason))
            self.means.watcher.note(f"Excluded {strategy or 'every strategy'} on {name}: {reason}")
        return pipeline, notes

    def _analyse(
        self, run: PanelRun, pipeline: Pipeline, notes: Notes, workers: Workers, cache: FitCache | None
    ) -> Analysis:
        if not run.strategies:
            return Analysis(run, notes, {}, Series.none())
        checked = leakage.check(pipeline.backtest, run.strategies)
        computed = compute(pipeline, run.strategies, workers, cache, self.means.watcher)
        starts = starts_digest(run.protocol, len(computed.series.dates))
        notes = notes.model_copy(
            update={"leakage_check": checked, "fits": tuple(computed.fits), "bootstrap_starts": starts}
        )
        return Analysis(run, notes, computed.tapes, computed.series)


def _reason(error: BaseException) -> str:
    """For the ledger, so with no path or price in it."""
    if isinstance(error, OSError | PreregError):
        return (DiskError.of(error) if isinstance(error, OSError) else error).record
    return "it was interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__


def panel_result(analysis: Analysis, panel: BundledPanel, sheets: dict[str, Sheet]) -> PanelResult:
    """What the ledger keeps of a panel, so that deleting its bundle hides nothing."""
    return PanelResult(
        evidence=analysis.run.evidence,
        files_sha256=sha256(panel.files[LISTING]),
        tables=table_digests(sheets),
        headline=headlines(analysis),
        findings=findings(analysis),
    )
