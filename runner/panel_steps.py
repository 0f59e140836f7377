"""The steps that take one panel from its bars to the result that the ledger keeps. `run.py` puts them in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis, starts_digest
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.series import Series
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.sheets import table_digests
from prereg.analysis.tests.findings import findings, headlines
from prereg.artifacts.bundle.contents import LISTING, BundledPanel
from prereg.artifacts.methods import methods_used
from prereg.marketdata.bars import Bars
from prereg.marketdata.building import Built, build
from prereg.marketdata.calendar import check_calendar, describe_extent, exclusion_reason
from prereg.marketdata.readers.membership import read_membership
from prereg.marketdata.readers.wording import listing
from prereg.marketdata.universe import with_outsiders
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import PanelResult
from prereg.protocol.plan import Plan
from prereg.protocol.universe import with_assets
from prereg.runner.cache import TapeCache
from prereg.runner.control_draws import control_draws
from prereg.runner.fit_cache import FitCache, fit_all
from prereg.runner.grids import add_grids
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.progress import Watcher, one_step
from prereg.runner.workers.interface import Workers
from prereg.strategies import leakage
from prereg.strategies.buy_and_hold import BuyAndHold
from prereg.strategies.features.names import needs
from prereg.strategies.live.decisions import CalendarGaps
from prereg.strategies.offsets import decision_dates, lead_in
from prereg.strategies.user_code.loading import UserCode

_FLAGS_SHOWN = 10


class Prepared(NamedTuple):
    """A panel that is ready for its strategies, and what has been noted of its prices."""

    pipeline: Pipeline
    notes: Notes

    def tell_of_prices(self, watcher: Watcher) -> None:
        """Tell the user of the first flags, and of the assets that were delisted."""
        name = self.pipeline.name
        flags = self.notes.flags
        for flag in flags[:_FLAGS_SHOWN]:
            watcher.note(f"Flag in {name}: {flag} ({flag.action})")
        if len(flags) > _FLAGS_SHOWN:
            watcher.note(f"Flags in {name}: {len(flags) - _FLAGS_SHOWN} more, in a bundle's tables/data_flags.csv")
        delisted = self.pipeline.panel.delisted
        if delisted:
            watcher.note(f"In {name}, taken as delisted because their prices end early: {listing(delisted)}")

    def describe_exclusion(self, strategy: str | None, reason: str) -> str:
        """Say why a strategy, or under None the whole panel, is left out, and which dates the prices cover."""
        name = self.pipeline.name
        protocol = with_assets(self.pipeline.protocol, name, (one.symbol for one in self.notes.series))
        extent = describe_extent(self.notes.series, protocol.data, protocol.panels[name])
        return f"Excluded {strategy or 'every strategy'} on {name}: {reason.rstrip('.')}. {extent}"


def prepare(
    plan: Plan,
    name: str,
    bars: Bars,
    code: UserCode,
    tapes: TapeCache | None = None,
    build: Callable[..., Built] = build,
) -> Prepared:
    """Screen the bars of the panel `name` for suspect prices, align them, and note what they cover.

    A caller that prepares many plans on the same bars can give a `build` that keeps its results.
    """
    protocol = with_assets(plan.protocol, name, bars.symbols)
    table = protocol.panels[name].membership
    in_table = read_membership(plan.files[table.file], table.file, protocol.data.reading) if table else ()
    spells = with_outsiders(in_table, plan.protocol.panels[name], protocol.panels[name].listed_symbols)
    panel, flags, (rows_read, series) = build(bars, protocol.data, protocol.panels[name], needs(protocol, name), spells)
    is_excluded = exclusion_reason(panel, protocol.data)
    if not is_excluded:
        extent = describe_extent(series, protocol.data, protocol.panels[name])
        check_calendar(panel, protocol.data, name, extent)
    pipeline = Pipeline(plan, name, panel, code, tapes)
    # A live strategy with a schedule of its own may decide before buy-and-hold does.
    is_too_early = protocol.is_to_date and not decision_dates(protocol, protocol.schedule, panel)
    notes = Notes(
        rows_read=rows_read,
        rows_kept=len(panel.dates),
        history_rows=panel.first_evaluated,
        series=series,
        flags=flags,
        leakage_check=None,
        fits=(),
        bootstrap_starts=None,
        lead_in=lead_in(protocol, panel),
        gaps=CalendarGaps.of(panel.dates, protocol.data),
        buy_and_hold=None if is_excluded or is_too_early else BuyAndHold.on(pipeline.panel, pipeline.backtest.rows[0]),
    )
    return Prepared(pipeline, notes)


def compute(
    pipeline: Pipeline, strategies: Sequence[str], workers: Workers, cache: FitCache | None, watcher: Watcher
) -> Computed:
    """The tapes and series of these strategies, with their grids and the draws of the protocol's nulls."""
    fitter = partial(fit_all, workers, cache, watcher)
    computed = pipeline.compute(strategies, fitter, watcher, workers.local_jobs)
    add_grids(computed, pipeline, fitter, watcher, workers)
    computed.series.reruns.update(control_draws(pipeline, strategies, workers, watcher))
    return computed


def analyse(run: PanelRun, prepared: Prepared, workers: Workers, cache: FitCache | None, watcher: Watcher) -> Analysis:
    """Check a panel's strategies for leaks, run them, and complete its notes."""
    if not run.strategies:
        return Analysis(run, prepared.notes, {}, Series.none())
    regressors = run.protocol.regressors_on(run.name)
    with one_step(watcher, f"{run.name}: checking for leaks"):
        leakage_check = leakage.check(prepared.pipeline.backtest, run.strategies, regressors)
    computed = compute(prepared.pipeline, run.strategies, workers, cache, watcher)
    further_notes = {
        "leakage_check": leakage_check,
        "fits": tuple(computed.fits),
        "bootstrap_starts": starts_digest(run.protocol, len(computed.series.dates)),
    }
    run = replace(run, code=computed.findings)
    return Analysis(run, prepared.notes.model_copy(update=further_notes), computed.tapes, computed.series)


def panel_result(analysis: Analysis, panel: BundledPanel, sheets: Mapping[str, Sheet]) -> PanelResult:
    """What the ledger keeps of a panel, so that deleting its bundle hides nothing."""
    return PanelResult(
        evidence=analysis.run.evidence,
        files_sha256=sha256(panel.files[LISTING]),
        tables=table_digests(sheets, panel.revealed),
        headline=headlines(analysis),
        findings=findings(analysis),
        methods_used=methods_used(analysis.run, sheets),
        code=dict(analysis.run.code),
    )
