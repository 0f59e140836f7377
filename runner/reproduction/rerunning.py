"""The order of a reproduction: audit, prices, accounts, decisions, verdicts."""

import tempfile
from functools import partial
from os import PathLike
from pathlib import Path

from prereg.artifacts.analysis import Analysis
from prereg.artifacts.bundle import ENVIRONMENT, Bundle, BundledPanel
from prereg.artifacts.findings import findings
from prereg.artifacts.tables import catalog
from prereg.artifacts.tables.study import verdicts
from prereg.protocol.document import Protocol, PythonFeature
from prereg.protocol.errors import ProtocolError, StrategyError, UsageError
from prereg.protocol.learning import UserFunction
from prereg.protocol.ledger import Notebook, utc_now
from prereg.protocol.strategies import LearnedStrategy
from prereg.runner.auditing import sound_bundle
from prereg.runner.environment import environment_lock
from prereg.runner.fitter import fit_all
from prereg.runner.prices import Data, Prices, paths_by_panel
from prereg.runner.reproduction.accounts import graded_accounts, graded_prices
from prereg.runner.reproduction.decisions import Rerun
from prereg.runner.reproduction.grades import Graded, PanelGrades, Reproduction
from prereg.runner.running import Means, compute, prepare
from prereg.runner.watching import Watcher
from prereg.strategies import leakage
from prereg.strategies.usercode import UntrustedError, UserCode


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
    contents, means = sound_bundle(bundle), Means(jobs, scheduler, watcher or Watcher())
    if not contents.versions:
        raise UsageError("This bundle is a rehearsal, so it has no real prices to reproduce.")
    grades, sources = [], {}
    with tempfile.TemporaryDirectory(prefix="prereg-reproduce-", ignore_cleanup_errors=True) as scratch:
        for name, panel in contents.panels.items():
            protocol, run = panel.run.protocol, panel.run.attempt.start.run
            if run not in sources:
                sources[run] = Prices(
                    protocol, Notebook(Path(scratch), utc_now), paths_by_panel(data, protocol), {}, session
                )
            sources[run].check_available([name])
            off_limits = (Path(bundle).resolve(), *sources[run].files())
            grades.append(
                _panel(contents, panel, sources[run], UserCode(panel.run.plan.code, off_limits, trust_code), means)
            )
    return Reproduction(contents.evidence, tuple(grades))


def _panel(bundle: Bundle, panel: BundledPanel, prices: Prices, code: UserCode, means: Means) -> PanelGrades:
    run = panel.run
    bars, retrieval = prices.read(run.name, run.attempt.start.run)
    pipeline, notes = prepare(run.plan, run.name, bars, code)
    same_prices = retrieval.bars_sha256 == run.retrieval.bars_sha256
    closes = graded_prices(panel.notes.series, notes.series, same_hash=same_prices)
    sheets = catalog.of_panel(bundle.panel_sheets, run.name)
    skipped = [] if code.trusted else [s for s in run.protocol.strategies_on(run.name) if _runs_python(run.protocol, s)]
    try:
        excluded = {e.strategy for e in run.attempt.exclusions if e.panel == run.name} - set(skipped)
        if (found := set(pipeline.exclusions(skipped))) != excluded:
            names = ", ".join(sorted(name or "the whole panel" for name in found ^ excluded))
            raise ProtocolError(f"On these prices the frozen rules exclude differently: {names}.")
        if not run.strategies:
            return PanelGrades(run.name, closes, Graded("identical"), Graded("identical"))
        accounts = graded_accounts(panel, sheets, pipeline, daily_series=bundle.daily_series, same_prices=same_prices)
    except UntrustedError:
        accounts = Graded("not established", ("Its barriers need the bundle's Python. Add --trust-code to run that.",))
    except (ProtocolError, StrategyError) as error:
        return PanelGrades(run.name, closes, *[Graded("different", (error.message,))] * 2)
    with means.workers(run.plan) as workers:
        strategies, fitter = (
            [s for s in run.strategies if s not in skipped],
            partial(fit_all, workers, None, means.watcher),
        )
        try:
            leakage.check(pipeline.desk, strategies)
            computed = compute(pipeline, strategies, workers, None, means.watcher)
            rerun = Rerun(panel, sheets, pipeline, computed, fitter, same_prices)
            parts = [rerun.graded(name) for name in strategies]
        except StrategyError as error:
            return PanelGrades(run.name, closes, accounts, Graded("different", (error.message,)))
    if skipped:
        why = f"{', '.join(skipped)}: not rerun, nor were the panel's tests. Read the code, then add --trust-code."
        return PanelGrades(run.name, closes, accounts, Graded.of([*parts, Graded("not established", (why,))]))
    analysis = Analysis(run, notes.model_copy(update={"fits": tuple(computed.fits)}), computed.tapes, computed.series)
    exact = same_prices and panel.files[ENVIRONMENT] == environment_lock() and Graded.of(parts).grade == "identical"
    parts += [rerun.graded_tables(analysis, exact=exact), _graded_verdicts(bundle, analysis)]
    return PanelGrades(run.name, closes, accounts, Graded.of(parts))


def _runs_python(protocol: Protocol, name: str) -> bool:
    strategy = protocol.strategies[name]
    features = (protocol.features.get(read) for read in protocol.names_read_by(strategy))
    own = strategy.model if isinstance(strategy, LearnedStrategy) else strategy
    return isinstance(own, UserFunction) or any(isinstance(feature, PythonFeature) for feature in features)


def _graded_verdicts(bundle: Bundle, analysis: Analysis) -> Graded:
    """However small the differences, a result whose verdict changes has not been reproduced."""
    recorded = {digest: finding for digest, (finding, _) in bundle.history.findings.items()}
    theirs, ours = (
        verdicts(analysis.protocol, recorded | {finding.design_sha256: finding for finding in own.values()})
        for own in (analysis.run.result.findings, findings(analysis))
    )
    changed = [
        f"Hypothesis {name} was {theirs[name]}, and is {ours[name]} here."
        for name in ours
        if ours[name] != theirs[name]
    ]
    return Graded("different", tuple(changed)) if changed else Graded("identical")
