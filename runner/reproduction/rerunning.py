"""The order of a reproduction: audit, prices, accounts, decisions, verdicts."""

import tempfile
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from prereg.analysis import results
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tables.sheets import of_panel
from prereg.analysis.tables.study import verdicts
from prereg.analysis.tests.findings import findings
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.protocol.errors import ProtocolError, StrategyError, UsageError
from prereg.protocol.freezing import LIBRARIES
from prereg.protocol.ledger.storage import MemoryLedger, utc_now
from prereg.protocol.lock import installed_versions
from prereg.protocol.plan import extras_needed
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import UserFunction
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner.auditing import sound_bundle
from prereg.runner.fit_cache import fit_all
from prereg.runner.options import RunOptions
from prereg.runner.pipeline import Pipeline
from prereg.runner.prices import Data, Prices, paths_by_panel
from prereg.runner.progress import Watcher
from prereg.runner.reproduction.accounts import graded_accounts
from prereg.runner.reproduction.decisions import Rerun
from prereg.runner.reproduction.grades import Graded, PanelGrades, Reproduction
from prereg.runner.reproduction.inputs import are_same, graded_prices
from prereg.runner.run import compute, prepare
from prereg.strategies import leakage
from prereg.strategies.user_code.loading import UntrustedError, UserCode


def reproduce(
    bundle: str | PathLike[str],
    *,
    data: Data = None,
    trust_code: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    session: object = None,
    watcher: Watcher | None = None,
) -> Reproduction:
    """Run a bundle again, without cached fits. With no `data`, prices are retrieved as its protocol says."""
    contents, means = sound_bundle(bundle), RunOptions(jobs, scheduler, watcher or Watcher())
    if not contents.versions:
        raise UsageError("This bundle is a rehearsal, so it has no real prices to reproduce.")
    # Panels may come from different versions, and `--data` may name any of them.
    known = {name: spec for run in contents.runs for name, spec in run.protocol.panels.items()}
    paths = paths_by_panel(data, contents.plan.protocol.model_copy(update={"panels": known}))
    with tempfile.TemporaryDirectory(prefix="prereg-reproduce-", ignore_cleanup_errors=True) as scratch:
        log = MemoryLedger(Path(scratch), utc_now)
        by_run = {run.attempt.start.run: Prices(run.protocol, log, paths, {}, session) for run in contents.runs}
        sources = {run.name: by_run[run.attempt.start.run] for run in contents.runs}
        for name, prices in sources.items():
            prices.check_available([name])
        grades = []
        for name, panel in contents.panels.items():
            code = UserCode(panel.run.plan.code, (Path(bundle).resolve(), *sources[name].files()), trust_code)
            grades.append(_panel(contents, panel, sources[name], code, means))
    return Reproduction(contents.evidence, tuple(grades))


def _panel(bundle: Bundle, panel: BundledPanel, prices: Prices, code: UserCode, means: RunOptions) -> PanelGrades:
    run = panel.run
    bars, retrieval = prices.read(run.name, run.attempt.start.run)
    pipeline, notes = prepare(run.plan, run.name, bars, code)
    found = results.recorded(run, of_panel(bundle.panel_sheets, run.name))
    same, closes = are_same(run.retrieval, retrieval), graded_prices(panel, found, notes, retrieval)
    skipped = [] if code.trusted else [s for s in run.protocol.strategies_on(run.name) if _runs_python(run.protocol, s)]
    # Other prices may differ where no result depends on them. The same ones must have been described truly.
    accounts = [Graded("different", ("The bundle misdescribes these very prices.",))] * (same and bool(closes.details))
    decisions = []
    if skipped:
        why = f"{', '.join(skipped)}: not rerun, nor were the panel's tests. Read the code, then add --trust-code."
        decisions.append(Graded("not established", (why,)))
    try:
        _check_exclusions(run, pipeline, skipped)
        if run.strategies:
            daily = bundle.daily_series
            accounts.append(graded_accounts(panel, found, pipeline, notes, daily_series=daily, same_prices=same))
    except UntrustedError:
        accounts.append(Graded("not established", ("Its barriers need the bundle's Python. Add --trust-code.",)))
    except (ProtocolError, StrategyError) as error:
        return PanelGrades(run.name, closes, *[Graded("different", (error.message,))] * 2)
    if strategies := [name for name in run.strategies if name not in skipped]:
        with means.workers(run.plan) as workers:
            try:
                leakage.check(pipeline.backtest, strategies)
                computed = compute(pipeline, strategies, workers, None, means.watcher)
                rerun = Rerun(
                    panel, found, pipeline, notes, computed, partial(fit_all, workers, None, means.watcher), same
                )
                decisions += [rerun.graded(name) for name in strategies]
                if not skipped:
                    decisions += _graded_tests(bundle, rerun, Graded.of([*accounts, *decisions]))
            except StrategyError as error:
                decisions.append(Graded("different", (error.message,)))
    return PanelGrades(run.name, closes, Graded.of(accounts), _with_versions(Graded.of(decisions), panel))


def _check_exclusions(run: PanelRun, pipeline: Pipeline, skipped: Sequence[str]) -> None:
    excluded = {e.strategy for e in run.attempt.exclusions if e.panel == run.name} - set(skipped)
    if differing := excluded ^ set(pipeline.exclusions(skipped)):
        names = ", ".join(sorted(name or "the whole panel" for name in differing))
        raise ProtocolError(f"On these prices the frozen rules exclude differently: {names}.")


def _graded_tests(bundle: Bundle, rerun: Rerun, so_far: Graded) -> list[Graded]:
    """Grading the figures may fit every model several times more, which is pointless once the panel has failed."""
    figures = Graded("not established", ("Fits, predictions and nulls were not compared.",))
    if so_far.grade != "different":
        figures = rerun.graded_figures()
    return [figures, _graded_verdicts(bundle, rerun.analysis(rerun.computed))]


def _with_versions(decisions: Graded, panel: BundledPanel) -> Graded:
    if decisions.grade != "different":
        return decisions
    ours = installed_versions(
        name for name in (*LIBRARIES, *extras_needed(panel.run.protocol)) if name in panel.versions
    )
    hints = [f"{n} is {v} here, and was {panel.versions[n]}." for n, v in ours.items() if v != panel.versions[n]]
    return Graded(decisions.grade, (*decisions.details, *hints))


def _runs_python(protocol: Protocol, name: str) -> bool:
    strategy = protocol.strategies[name]
    own = strategy.model if isinstance(strategy, LearnedStrategy) else strategy
    return isinstance(own, UserFunction) or bool(protocol.python_features_of(strategy))


def _graded_verdicts(bundle: Bundle, analysis: Analysis) -> Graded:
    """However small the differences, a result whose verdict changes has not been reproduced."""
    recorded = {digest: finding for digest, (finding, _) in bundle.state.findings.items()}
    theirs, ours = (
        verdicts(analysis.run.plan, recorded | {finding.design_sha256: finding for finding in own.values()})
        for own in (analysis.run.result.findings, findings(analysis))
    )
    changed = [
        f"Hypothesis {name} was {theirs[name]}, and is {ours[name]} here."
        for name in ours
        if ours[name] != theirs[name]
    ]
    return Graded("different", tuple(changed)) if changed else Graded("identical")
