"""The order of a run: start, prices, exclusions, strategies, tables, result, bundle."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis, starts_digest
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series import Series
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog
from prereg.analysis.tables.sheets import table_digests
from prereg.analysis.tests.findings import findings, headlines
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import LISTING, Bundle, BundledPanel, bundled_panel
from prereg.artifacts.methods import methods_used
from prereg.marketdata.alignment import align
from prereg.marketdata.bars import Bars
from prereg.marketdata.calendar import CalendarError, check_calendar, exclusion_reason
from prereg.marketdata.coverage import coverage
from prereg.marketdata.quality import screen
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DiskError, PreregError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import Exclusion, Failure, PanelResult, Result, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import RUN_KINDS
from prereg.protocol.source_hash import source_sha256
from prereg.runner.control_draws import control_draws
from prereg.runner.environment import environment_lock
from prereg.runner.fit_cache import FitCache, fit_all
from prereg.runner.locking import publish_bundle
from prereg.runner.options import RunOptions
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.strategies import leakage
from prereg.strategies.features.names import needs, request_of
from prereg.strategies.user_code.loading import UserCode

_FLAGS_SHOWN = 10


class Prepared(NamedTuple):
    """A panel that is ready for its strategies, and what has been noted of its prices."""

    pipeline: Pipeline
    notes: Notes


def prepare(plan: Plan, name: str, bars: Bars, code: UserCode) -> Prepared:
    """Screen the bars of the panel `name` for suspect prices, align them, and note what they cover."""
    protocol = plan.protocol
    rates = request_of(protocol, name).rates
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
    return Prepared(Pipeline(plan, name, panel, code), notes)


def compute(
    pipeline: Pipeline, strategies: Sequence[str], workers: Workers, cache: FitCache | None, watcher: Watcher
) -> Computed:
    """The tapes and series of these strategies, with the draws of the protocol's nulls."""
    computed = pipeline.compute(strategies, partial(fit_all, workers, cache, watcher), watcher)
    computed.series.reruns.update(control_draws(pipeline, strategies, workers, watcher))
    return computed


def panel_result(analysis: Analysis, panel: BundledPanel, sheets: Mapping[str, Sheet]) -> PanelResult:
    """What the ledger keeps of a panel, so that deleting its bundle hides nothing."""
    return PanelResult(
        evidence=analysis.run.evidence,
        files_sha256=sha256(panel.files[LISTING]),
        tables=table_digests(sheets),
        headline=headlines(analysis),
        findings=findings(analysis),
        methods_used=methods_used(analysis.run, sheets),
    )


class Run:
    """One attempt. From its start on, whatever happens to it is in the ledger.

    Args:
        plan: What to run.
        start: The ledger entry that opens the run.
        versions: The study's frozen versions, for the bundle.
        prices: Its access to prices, which also holds the ledger to write to.
        options: Its workers and its watcher.
    """

    def __init__(
        self, plan: Plan, start: Start, versions: tuple[FrozenVersion, ...], prices: Prices, options: RunOptions
    ) -> None:
        self._plan = plan
        self._start = start
        self._versions = versions
        self._prices = prices
        self._options = options
        self._log: MemoryLedger = prices.log
        self._code = UserCode(plan.code, (self._log.folder, *prices.files()), trusted=True)
        self._environment = environment_lock()

    def execute(self) -> tuple[Path, Bundle]:
        """Returns where the bundle is, and what it holds. Any failure is logged, and raised again."""
        self._prices.check_available(self._start.panels)
        with self._options.workers(self._plan) as workers:
            self._log.record(self._start)
            try:
                return self._run_panels(workers)
            except BaseException as error:
                has_result = isinstance(self._log.ledger.entries[-1].event, Result)
                if not has_result:
                    with suppress(OSError):
                        self._log.record(Failure(run=self._start.run, reason=_reason_for_ledger(error)))
                raise

    def _run_panels(self, workers: Workers) -> tuple[Path, Bundle]:
        run_name = self._start.run
        # Every panel is read and checked first, so that a fault in the last one wastes no fit on the others.
        prepared = {name: self._prepare(name) for name in self._start.panels}
        self._prices.release()
        cache = self._fit_cache()
        state = StudyState(self._log.ledger)
        panels = {}
        sheets = {}
        results = {}
        for name in self._start.panels:
            run = PanelRun.of(name, self._plan, state, run_name)
            analysis = self._analyse(run, prepared.pop(name), workers, cache)
            panels[name] = bundled_panel(analysis, self._environment)
            sheets[name] = catalog.panel_sheets(analysis)
            results[name] = panel_result(analysis, panels[name], sheets[name])

        # The bundle holds the ledger with this result in it. That entry is written once the bundle is on disk.
        result = Result(run=run_name, panels=results, cached_fits=cache.hits if cache else 0)
        finished = StudyState(self._log.ledger.extended(result, self._log.clock()))
        for name, panel in panels.items():
            panels[name] = replace(panel, run=PanelRun.of(name, self._plan, finished, run_name))
        bundle = Bundle.of(finished, self._versions, panels, sheets, daily_series=True)
        return publish_bundle(self._log, run_name, finished.ledger, bag_of(bundle)), bundle

    def _fit_cache(self) -> FitCache | None:
        """Cached fits are vouched for by the study's ledger, so a run that is not logged there has none."""
        if not RUN_KINDS[self._start.kind].needs_freeze:
            return None
        return FitCache(self._log, self._start.run, sha256(self._environment + source_sha256().encode()))

    def _prepare(self, name: str) -> Prepared:
        """Read and align a panel's prices, and log their retrieval and any exclusion."""
        bars, retrieval = self._prices.read(name, self._start.run)
        try:
            prepared = prepare(self._plan, name, bars, self._code)
        except CalendarError:
            raise  # Prices that do not fit the frozen dates bind nothing.
        except BaseException:
            self._log.record(retrieval)
            raise
        self._log.record(retrieval)
        self._tell_of_prices(name, prepared)
        for strategy, reason in prepared.pipeline.exclusions().items():
            self._log.record(Exclusion(run=self._start.run, panel=name, strategy=strategy, reason=reason))
            self._options.watcher.note(f"Excluded {strategy or 'every strategy'} on {name}: {reason}")
        return prepared

    def _tell_of_prices(self, name: str, prepared: Prepared) -> None:
        watcher = self._options.watcher
        flags = prepared.notes.flags
        for flag in flags[:_FLAGS_SHOWN]:
            watcher.note(f"Flag in {name}: {flag} ({flag.action})")
        if len(flags) > _FLAGS_SHOWN:
            watcher.note(f"Flags in {name}: {len(flags) - _FLAGS_SHOWN} more, in tables/data_flags.csv")
        delisted = prepared.pipeline.panel.delisted
        if delisted:
            watcher.note(f"In {name}, taken as delisted because their prices end early: {listing(delisted)}")

    def _analyse(self, run: PanelRun, prepared: Prepared, workers: Workers, cache: FitCache | None) -> Analysis:
        """Check a panel's strategies for leaks, run them, and complete its notes."""
        if not run.strategies:
            return Analysis(run, prepared.notes, {}, Series.none())
        leakage_check = leakage.check(prepared.pipeline.backtest, run.strategies)
        computed = compute(prepared.pipeline, run.strategies, workers, cache, self._options.watcher)
        further_notes = {
            "leakage_check": leakage_check,
            "fits": tuple(computed.fits),
            "bootstrap_starts": starts_digest(run.protocol, len(computed.series.dates)),
        }
        return Analysis(run, prepared.notes.model_copy(update=further_notes), computed.tapes, computed.series)


def _reason_for_ledger(error: BaseException) -> str:
    """Why a run failed, with no path or price in it."""
    if isinstance(error, OSError):
        return DiskError.of(error).record
    if isinstance(error, PreregError):
        return error.record
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted"
    return type(error).__name__
