"""The order of a run: start, prices, exclusions, strategies, tables, result, bundle.

Prices bind, so that no others can take their place, once a strategy is called on them. A panel that stops before that
has shown the author nothing. Its prices are logged too, but bind nothing.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables import catalog
from prereg.artifacts.bundle.assembly import bag_of
from prereg.artifacts.bundle.contents import Bundle, bundled_panel
from prereg.marketdata.calendar import exclusion_reason
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError, DiskError, PreregError
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import Exclusion, Failure, Result, Retrieval, Start
from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.protocol.lock import FrozenVersion
from prereg.protocol.plan import Plan
from prereg.protocol.run_kinds import RUN_KINDS
from prereg.protocol.source_hash import source_sha256
from prereg.runner.cache import TapeCache
from prereg.runner.environment import environment_lock
from prereg.runner.fit_cache import FitCache
from prereg.runner.grids import get_workers_ready, resample_grids
from prereg.runner.live.revealing import Revealer
from prereg.runner.locking import publish_bundle
from prereg.runner.options import RunOptions
from prereg.runner.panel_steps import Prepared, analyse, panel_result, prepare
from prereg.runner.pipeline import Pipeline
from prereg.runner.prices import Prices
from prereg.runner.progress import one_step
from prereg.runner.rehearsal_markets import Markets
from prereg.runner.restoring import Lost, Restorer
from prereg.runner.workers.interface import Workers
from prereg.strategies.user_code.loading import UserCode

_Excluded = Mapping[str | None, str]
"""Why the frozen rules leave out each of a panel's strategies, or under None the whole panel."""


class _ReadPanel(NamedTuple):
    prepared: Prepared
    lost: Lost | None


class Run:
    """One attempt. From its start on, whatever happens to it is in the ledger.

    Args:
        plan: What to run.
        start: The ledger entry that opens the run.
        versions: The study's frozen versions, for the bundle.
        prices: Its access to prices, which also holds the ledger to write to.
        options: Its workers and its watcher.
        markets: For a rehearsal, the further markets on which to find its power.
    """

    def __init__(
        self,
        plan: Plan,
        start: Start,
        versions: tuple[FrozenVersion, ...],
        prices: Prices,
        options: RunOptions,
        markets: Markets | None = None,
    ) -> None:
        self._plan = plan
        self._start = start
        self._versions = versions
        self._prices = prices
        self._options = options
        self._markets = markets
        self._log: MemoryLedger = prices.log
        self._code = UserCode(plan.code, prices.off_limits, trusted=True)
        self._environment = environment_lock()
        self._fits, self.tapes = self._caches()
        revealer = Revealer(self._log.ledger, versions, options)
        self._plans = {name: revealer.plan_on(name, plan, start) for name in start.panels}
        """The plan with each panel's commitments."""
        self._restorer = Restorer(prices, versions, revealer, options.watcher)
        self._unlogged: dict[str, Retrieval] = {}
        """The prices that have been read, and are not yet in the ledger, since it is not known whether they bind."""

    def execute(self) -> tuple[Path, Bundle]:
        """Returns where the bundle is, and what it holds. Any failure is logged, and raised again."""
        self._prices.check_available(self._start.panels)
        with self._options.workers(self._plan) as workers:
            self._log.record(self._start)
            try:
                published = self._run_panels(workers)
            except BaseException as error:
                with suppress(OSError):
                    self._log_failure(error)
                raise
        self._restorer.publish(self._start.run)
        return published

    def _run_panels(self, workers: Workers) -> tuple[Path, Bundle]:
        run_name = self._start.run
        get_workers_ready(self._plan.protocol, workers)
        # Every panel is read and checked first, so that a fault in the last one wastes no fit, and binds no prices.
        waiting = {name: self._read(name) for name in self._start.panels}
        self._prices.release()
        excluded = {name: self._exclusions(read.prepared.pipeline) for name, read in waiting.items()}
        self._refuse_if_all_excluded(waiting, excluded)

        panels = {}
        sheets = {}
        results = {}
        for name in self._start.panels:
            read = waiting.pop(name)
            self._log_prices(name, binds=self._has_a_strategy(name, excluded[name]))
            self._log_exclusions(name, excluded[name], read.prepared)
            run = PanelRun.of(name, self._plans[name], StudyState(self._log.ledger), run_name)
            analysis = analyse(run, read.prepared, workers, self._fits, self._options.watcher)
            if self._markets:
                analysis = self._markets.added_to(analysis, read.prepared.pipeline, workers)
            resample_grids(analysis, workers, self._options.watcher)
            with one_step(self._options.watcher, f"{name}: tables and tests"):
                panels[name] = bundled_panel(analysis, self._environment)
                sheets[name] = catalog.panel_sheets(analysis)
                results[name] = panel_result(analysis, panels[name], sheets[name])
            if read.lost:
                self._restorer.recompute(read.lost, analysis, workers, self._fits, self._environment)

        # The bundle holds the ledger with this result in it. That entry is written once the bundle is on disk.
        result = Result(
            run=run_name,
            panels=results,
            cached_fits=self._fits.hits if self._fits else 0,
            cached_tapes=len(self.tapes.reused) if self.tapes else 0,
            tape_batch_sha256=self.tapes.save() if self.tapes else None,
        )
        finished = StudyState(self._log.ledger.extended(result, self._log.clock()))
        bundle = Bundle.of(finished, self._versions, panels, sheets, daily_series=True)
        with one_step(self._options.watcher, "Writing the bundle"):
            path = publish_bundle(self._log, run_name, finished.ledger, bag_of(bundle))
        return path, bundle

    def _caches(self) -> tuple[FitCache | None, TapeCache | None]:
        """What is cached is vouched for by the study's ledger, so a run that is not logged there has no cache."""
        if not RUN_KINDS[self._start.kind].needs_freeze:
            return None, None
        software = sha256(self._environment + source_sha256().encode())
        return FitCache(self._log, self._start.run, software), TapeCache(self._log, software)

    def _read(self, name: str) -> _ReadPanel:
        """Read and align a panel's prices. No strategy is called."""
        watcher = self._options.watcher
        with one_step(watcher, f"{name}: reading prices"):
            bars, retrieval = self._prices.read(name, self._start.run)
            self._unlogged[name] = retrieval
        with one_step(watcher, f"{name}: checking prices"):
            prepared = prepare(self._plans[name], name, bars, self._code, self.tapes)
        prepared.tell_of_prices(watcher)
        lost = self._restorer.find(bars, retrieval) if RUN_KINDS[self._start.kind].binds else None
        return _ReadPanel(prepared, lost)

    def _exclusions(self, pipeline: Pipeline) -> _Excluded:
        """Find what the frozen rules leave out. That computes features, and so may call the user's code."""
        protocol = self._plan.protocol
        strategies = protocol.strategies_on(pipeline.name).values()
        has_user_features = any(protocol.python_features_of(strategy) for strategy in strategies)
        if has_user_features and not exclusion_reason(pipeline.panel, protocol.data):
            self._log_prices(pipeline.name, binds=True)
        with one_step(self._options.watcher, f"{pipeline.name}: computing features"):
            return pipeline.exclusions()

    def _has_a_strategy(self, name: str, excluded: _Excluded) -> bool:
        return None not in excluded and len(excluded) < len(self._plan.protocol.strategies_on(name))

    def _refuse_if_all_excluded(self, panels: Mapping[str, _ReadPanel], excluded: Mapping[str, _Excluded]) -> None:
        if any(self._has_a_strategy(name, excluded[name]) for name in panels):
            return
        lines = ["Nothing was run, since the frozen rules exclude everything on these prices."]
        for name, read in panels.items():
            for strategy, reason in excluded[name].items():
                lines.append(read.prepared.describe_exclusion(strategy, reason))
        fault = "\n".join(lines)
        remedy = "Give fuller prices, or amend the plan, and run it again."
        bound = [name for name in panels if name not in self._unlogged]
        if bound:
            remedy += f" Your own features were called on {listing(bound)}, so that run will be labelled deviated."
        raise DataError(fault, remedy, record=fault)

    def _log_prices(self, name: str, *, binds: bool) -> None:
        """Record a panel's retrieval, unless that has been done. It binds if a strategy is about to be called."""
        if name in self._unlogged:
            self._log.record(self._unlogged.pop(name).model_copy(update={"binds": binds}))

    def _log_exclusions(self, name: str, excluded: _Excluded, prepared: Prepared) -> None:
        for strategy, reason in excluded.items():
            self._log.record(Exclusion(run=self._start.run, panel=name, strategy=strategy, reason=reason))
            self._options.watcher.note(prepared.describe_exclusion(strategy, reason))

    def _log_failure(self, error: BaseException) -> None:
        """End the run in the ledger, unless its result is already there."""
        if isinstance(self._log.ledger.entries[-1].event, Result):
            return
        for name in list(self._unlogged):
            self._log_prices(name, binds=False)
        self._log.record(Failure(run=self._start.run, reason=_reason_for_ledger(error)))


def _reason_for_ledger(error: BaseException) -> str:
    """Why a run failed, with no path or price in it."""
    if isinstance(error, OSError):
        return DiskError.of(error).record
    if isinstance(error, PreregError):
        return error.record
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted"
    return type(error).__name__
