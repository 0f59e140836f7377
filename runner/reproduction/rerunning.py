"""The order of a reproduction: audit, prices, accounts, decisions, verdicts."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from prereg.analysis.looks import rulings_at_a_look
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tests.findings import findings
from prereg.analysis.verdicts import by_design, findings_of, first_findings, verdicts
from prereg.artifacts import methods
from prereg.artifacts.audit.withheld_checks import unconfirmed_clarifications
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.protocol.design import family_of
from prereg.protocol.errors import DataError, NotRepeatableError, ProtocolError, StrategyError, UsageError
from prereg.protocol.freezing import LIBRARIES
from prereg.protocol.ledger.events import Finding, Verdict
from prereg.protocol.ledger.storage import MemoryLedger, utc_now
from prereg.protocol.lock import installed_versions
from prereg.protocol.plan import extras_needed, runs_user_code
from prereg.runner.auditing import sound_bundle
from prereg.runner.data_paths import Data, paths_by_panel
from prereg.runner.fit_cache import fit_all
from prereg.runner.frames import Given, as_paths
from prereg.runner.options import RunOptions
from prereg.runner.panel_steps import compute, prepare
from prereg.runner.pipeline import Pipeline
from prereg.runner.prices import Prices
from prereg.runner.progress import Watcher
from prereg.runner.reproduction import withheld
from prereg.runner.reproduction.accounts import graded_accounts
from prereg.runner.reproduction.chosen_trials import graded_trials
from prereg.runner.reproduction.code_findings import graded_findings
from prereg.runner.reproduction.decisions import SecondRun
from prereg.runner.reproduction.grades import Graded, PanelGrades, Reproduction
from prereg.runner.reproduction.inputs import are_same, assets_apart, graded_prices
from prereg.runner.reproduction.jitter import Jitters
from prereg.runner.reproduction.original import Original
from prereg.strategies import leakage
from prereg.strategies.user_code.loading import UntrustedError, UserCode


def reproduce(
    bundle: str | PathLike[str],
    *,
    data: Given = None,
    trust_code: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    session: object = None,
    watcher: Watcher | None = None,
) -> Reproduction:
    """Run a bundle again, without cached fits. With no `data`, prices are retrieved as its protocol says.

    Files that the bundle withholds are taken from `data` too, by their hashes.
    """
    contents = sound_bundle(bundle)
    options = RunOptions(jobs, scheduler, watcher or Watcher())
    if not contents.runs[-1].attempt.kind.real_prices:
        raise UsageError("This bundle is a rehearsal, so it has no real prices to reproduce.")
    with as_paths(data) as paths:
        return _reproduction(Path(bundle), contents, paths, trust_code, options, session)


def _reproduction(
    bundle: Path, contents: Bundle, data: Data, trust_code: bool, options: RunOptions, session: object
) -> Reproduction:
    """Grade each panel of the bundle at this path."""
    # Panels may come from different versions, and `--data` may name any of them.
    every_panel = {name: panel for run in contents.runs for name, panel in run.protocol.panels.items()}
    given = paths_by_panel(data, contents.plan.protocol.model_copy(update={"panels": every_panel}))
    contents, paths = withheld.with_withheld_files(contents, given)
    with tempfile.TemporaryDirectory(prefix="prereg-reproduce-", ignore_cleanup_errors=True) as scratch:
        log = MemoryLedger(Path(scratch), utc_now)
        prices_of_run = {run.attempt.start.run: Prices(run.protocol, log, paths, {}, session) for run in contents.runs}
        for name, run_name in contents.run_names.items():
            prices_of_run[run_name].check_available([name])
        grades = []
        for name, run_name in contents.run_names.items():
            prices = prices_of_run[run_name]
            off_limits = (bundle.resolve(), *prices.files())
            plan = contents.panels[name].run.plan
            code = UserCode(plan.code, off_limits, trust_code and not withheld.lacked_by_code(plan))
            grades.append(_panel_grades(contents, name, prices, code, options))
    return Reproduction(contents.evidence, tuple(grades), tuple(main_cautions(contents)))


def _panel_grades(bundle: Bundle, name: str, prices: Prices, code: UserCode, options: RunOptions) -> PanelGrades:
    """Grade one panel. If today's reader refuses the very files that an earlier one read, nothing is established."""
    plan = bundle.panels[name].run.plan
    membership = plan.protocol.panels[name].membership
    if membership and membership.file in plan.withheld:
        why = f"The panel cannot be built without its membership table. {withheld.how_to_supply([membership.file])}"
        unbuilt = Graded("not established", (why,))
        return PanelGrades(name, unbuilt, unbuilt, unbuilt)
    try:
        reproduction = _PanelReproduction(bundle, name, prices, code, options)
    except DataError as error:
        original = Original(bundle, name)
        excuse = original.made_by.excuse(methods.methods_behind_prices(original.run))
        their_files = {file.sha256 for file in original.run.retrieval.files}
        if excuse is None or not their_files <= prices.file_hashes():
            raise
        refused = Graded("not established", (error.message, excuse))
        return PanelGrades(name, refused, refused, refused)
    return reproduction.grades()


class _PanelReproduction:
    """Reads the auditor's prices for one panel, and grades each part of the author's run on them."""

    def __init__(self, bundle: Bundle, name: str, prices: Prices, code: UserCode, options: RunOptions) -> None:
        self._bundle = bundle
        self._options = options
        self._prices = prices
        self._code = code
        self._original = Original(bundle, name)
        self._run = self._original.run
        bars, self._retrieval = prices.read(name, self._run.attempt.start.run)
        self._pipeline, self._notes = prepare(self._run.plan, name, bars, code)
        self._same_prices = are_same(self._run.retrieval, self._retrieval)
        protocol = self._run.protocol
        self._not_rerun = [
            strategy_name
            for strategy_name, strategy in protocol.strategies_on(name).items()
            if (runs_user_code(protocol, strategy) and not code.trusted)
            or withheld.lacked_by_strategy(self._run.plan, strategy)
        ]
        """The strategies that cannot be run again, since they need the bundle's Python or a withheld file."""

    def grades(self) -> PanelGrades:
        """Each part rests on the methods of the parts before it. If any has changed, no difference can be judged."""
        made_by = self._original.made_by
        behind_prices = methods.methods_behind_prices(self._run)
        behind_accounts = [*behind_prices, *methods.engines_used(self._run)]
        behind_decisions = [*behind_accounts, methods.DECISIONS]

        other_assets = assets_apart(self._original, self._notes)
        if other_assets:
            prices = Graded("different", tuple(other_assets)).unless_method_changed(made_by, behind_prices)
            unmatched = Graded("not established", ("The author's decisions were made among other assets.",))
            return PanelGrades(self._run.name, prices, unmatched, unmatched)

        prices = graded_prices(self._original, self._notes, self._retrieval)
        try:
            accounts = self._accounts(prices).unless_method_changed(made_by, behind_accounts)
            decisions = self._graded_decisions(accounts, behind_decisions)
        except _CannotRunError as error:
            accounts = decisions = Graded("different", (str(error),)).unless_method_changed(made_by, behind_decisions)
        decisions = _with_library_versions(decisions, self._original.panel)
        return PanelGrades(self._run.name, prices.unless_method_changed(made_by, behind_prices), accounts, decisions)

    def _accounts(self, prices: Graded) -> Graded:
        parts = self._original.retired_tables()
        # Other prices may differ where no result depends on them. The same ones must have been described truly.
        if self._same_prices and prices.grade == "different":
            parts.append(Graded("different", ("The bundle misdescribes these very prices.",)))
        elif self._same_prices:
            parts.append(prices)
        try:
            _check_exclusions(self._run, self._pipeline, self._not_rerun)
            if self._run.strategies:
                parts.append(
                    graded_accounts(self._original, self._pipeline, self._notes, same_prices=self._same_prices)
                )
        except UntrustedError:
            lacking = withheld.lacked_by_code(self._run.plan)
            remedy = withheld.how_to_supply(lacking) if lacking else "Add --trust-code."
            parts.append(Graded("not established", (f"Its barriers need the bundle's Python. {remedy}",)))
        except (ProtocolError, StrategyError) as error:
            raise _CannotRunError(error.message) from error
        return Graded.of(parts)

    def _graded_decisions(self, accounts: Graded, rests_on: Sequence[str]) -> Graded:
        try:
            return self._decisions(accounts).unless_method_changed(self._original.made_by, rests_on)
        except NotRepeatableError as error:
            # No release could give such decisions again, so an earlier method is no excuse.
            return Graded("different", (error.message, "Randomness is not noise in the prices, and excuses nothing."))

    def _decisions(self, accounts: Graded) -> Graded:
        doubts = [*self._why_not_rerun(), *map(str, unconfirmed_clarifications(self._bundle))]
        parts = [Graded("not established", (doubt,)) for doubt in doubts]
        strategies = [name for name in self._run.strategies if name not in self._not_rerun]
        if not strategies:
            return Graded.of(parts)
        watcher = self._options.watcher
        with self._options.workers(self._run.plan) as workers:
            try:
                leakage.check(self._pipeline.backtest, strategies)
                computed = compute(self._pipeline, strategies, workers, None, watcher)
                fitter = partial(fit_all, workers, None, watcher)
                jitters = Jitters(self._pipeline, computed, fitter, same_prices=self._same_prices)
                second = SecondRun(self._original, self._notes, computed, jitters, same_prices=self._same_prices)
                parts += [second.graded_tapes(name) for name in strategies]
                for name, found in computed.findings.items():
                    parts.append(graded_findings(self._original, name, found, same_prices=self._same_prices))
                parts += graded_trials(self._run, strategies, self._prices, self._code, workers)
                if not self._not_rerun:
                    parts.append(_graded_results(second, so_far=Graded.of([accounts, *parts])))
                    parts += self._graded_verdicts(second.analysis)
            except NotRepeatableError:
                raise
            except StrategyError as error:
                parts.append(Graded("different", (error.message,)))
        return Graded.of(parts)

    def _why_not_rerun(self) -> list[str]:
        """A sentence for each thing that some strategies lack."""
        names_by_remedy = defaultdict(list)
        for name in self._not_rerun:
            lacking = withheld.lacked_by_strategy(self._run.plan, self._run.protocol.strategies[name])
            remedy = withheld.how_to_supply(lacking) if lacking else "Read the code, then add --trust-code."
            names_by_remedy[remedy].append(name)
        return [
            f"{', '.join(names)}: not rerun, nor were the panel's tests. {remedy}"
            for remedy, names in names_by_remedy.items()
        ]

    def _graded_verdicts(self, analysis: Analysis) -> list[Graded]:
        """However small the differences, a result whose verdict changes has not been reproduced."""
        plan = self._run.plan
        theirs = self._verdicts_with(self._run.result.findings)
        ours = self._verdicts_with(findings(analysis))
        grades = []
        for name, verdict in ours.items():
            if verdict != theirs[name]:
                changed = Graded("different", (f"Hypothesis {name} was {theirs[name]}, and is {verdict} here.",))
                family = family_of(plan.protocol, plan.protocol.hypotheses[name])
                tests = dict.fromkeys(f"test.{member.test}" for member in family)
                grades.append(changed.unless_method_changed(self._original.made_by, tests))
        return grades

    def _verdicts_with(self, by_name: Mapping[str, Finding]) -> dict[str, Verdict]:
        """The verdicts that these findings give, together with those recorded for the other panels."""
        plan = self._run.plan
        is_look = self._run.attempt.kind.to_date
        bundle = self._bundle
        recorded = findings_of(bundle.runs) if is_look else first_findings(bundle.state, bundle.frozen_plans)
        by_digest = {digest: found.finding for digest, found in recorded.items()} | by_design(plan, by_name)
        if is_look:
            return {name: ruling.verdict for name, ruling in rulings_at_a_look(plan, by_digest)}
        return verdicts(plan, by_digest)


class _CannotRunError(Exception):
    """The frozen plan cannot be run on the auditor's prices as it was on the author's."""


def _check_exclusions(run: PanelRun, pipeline: Pipeline, not_rerun: Sequence[str]) -> None:
    """Raise `ProtocolError` unless the frozen rules exclude here what they did for the author."""
    theirs = {exclusion.strategy for exclusion in run.exclusions} - set(not_rerun)
    differing = theirs ^ set(pipeline.exclusions(not_rerun))
    if differing:
        names = ", ".join(sorted(name or "the whole panel" for name in differing))
        raise ProtocolError(f"On these prices the frozen rules exclude differently: {names}.")


def _graded_results(second: SecondRun, so_far: Graded) -> Graded:
    """Grading the results may fit every model several times more, which is pointless once the panel has failed."""
    if so_far.grade == "different":
        return Graded("not established", ("Fits, predictions and nulls were not compared.",))
    return second.graded_results()


def _with_library_versions(decisions: Graded, panel: BundledPanel) -> Graded:
    """Where decisions differ, add the libraries whose versions differ too, since they are a likely cause."""
    if decisions.grade != "different":
        return decisions
    theirs = panel.versions
    libraries = [name for name in (*LIBRARIES, *extras_needed(panel.run.protocol)) if name in theirs]
    hints = [
        f"{name} is {version} here, and was {theirs[name]}."
        for name, version in installed_versions(libraries).items()
        if version != theirs[name]
    ]
    return Graded(decisions.grade, (*decisions.details, *hints))
