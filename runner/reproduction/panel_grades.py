"""Grades one panel of a reproduction: its prices, its accounts, then its decisions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from prereg.analysis.causality import DOUBTFUL
from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import PanelRun
from prereg.analysis.tests.findings import findings
from prereg.artifacts import methods
from prereg.artifacts.audit.withheld_checks import unconfirmed_clarifications
from prereg.artifacts.bundle.contents import Bundle, BundledPanel
from prereg.protocol.errors import DataError, NotRepeatableError, ProtocolError, StrategyError
from prereg.protocol.freezing import LIBRARIES
from prereg.protocol.ledger.events import Finding, SourceFile
from prereg.protocol.lock import installed_versions
from prereg.protocol.plan import Plan, extras_needed, runs_user_code
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.strategies import LiveStrategy, TapeStrategy, each_specification
from prereg.runner.fit_cache import fit_all
from prereg.runner.options import RunOptions
from prereg.runner.panel_steps import compute, prepare
from prereg.runner.pipeline import Pipeline
from prereg.runner.prices import Prices
from prereg.runner.progress import one_step
from prereg.runner.reproduction import survival, withheld
from prereg.runner.reproduction.accounts import graded_accounts
from prereg.runner.reproduction.chosen_trials import graded_trials
from prereg.runner.reproduction.code_findings import graded_findings
from prereg.runner.reproduction.decisions import SecondRun
from prereg.runner.reproduction.grades import Graded, PanelGrades
from prereg.runner.reproduction.inputs import are_same, assets_apart, graded_prices
from prereg.runner.reproduction.jitter import Jitters
from prereg.runner.reproduction.original import Original
from prereg.runner.reproduction.reading import Reading
from prereg.runner.reproduction.rounding import Rounding
from prereg.strategies import leakage
from prereg.strategies.user_code.loading import UntrustedError, UserCode


class ReviewersData(NamedTuple):
    """A panel's access to the reviewer's prices, and how the files are read."""

    prices: Prices
    reading: Reading


class PanelOutcome(NamedTuple):
    """What came of running one panel again."""

    grades: PanelGrades
    findings: Mapping[str, Finding]
    """By hypothesis. It is empty unless the panel's tests were run again."""
    files: Sequence[SourceFile]
    """Those that supplied the reviewer's prices."""


def reproduce_panel(
    bundle: Bundle, name: str, data: ReviewersData, code: UserCode, options: RunOptions
) -> PanelOutcome:
    """Grade one panel. If today's reader refuses the very files that an earlier one read, nothing is established."""
    original = Original(bundle, name)
    plan = original.run.plan
    membership = plan.protocol.panels[name].membership
    if membership and membership.file in plan.withheld:
        why = f"The panel cannot be built without its membership table. {withheld.how_to_supply([membership.file])}"
        return _not_built(original, why)
    try:
        with one_step(options.watcher, f"{name}: reading and checking prices"):
            reproduction = _PanelReproduction(bundle, original, data, code, options)
    except DataError as error:
        their_files = {file.sha256 for file in original.run.retrieval.files}
        if not their_files <= data.prices.file_hashes():
            error.remedy = f"{error.remedy} {_how_files_are_read(plan.protocol)}".lstrip()
            raise
        excuse = original.made_by.excuse(methods.methods_behind_prices(original.run))
        if excuse is None:
            raise
        return _not_built(original, error.message, excuse)
    return reproduction.outcome()


def _not_built(original: Original, *why: str) -> PanelOutcome:
    unbuilt = Graded("not established", why)
    figures = tuple(survival.figures(original, None, []))
    return PanelOutcome(PanelGrades(original.run.name, unbuilt, unbuilt, unbuilt, figures), {}, ())


def _how_files_are_read(protocol: Protocol) -> str:
    advice = "`prereg reproduce` takes the options of `prereg inspect`."
    if protocol.data.reading:
        advice += " The protocol's data.reading applies only to the author's very files."
    return advice


class _PanelReproduction:
    """Reads the auditor's prices for one panel, and grades each part of the author's run on them."""

    def __init__(
        self, bundle: Bundle, original: Original, data: ReviewersData, code: UserCode, options: RunOptions
    ) -> None:
        name = original.run.name
        self._bundle = bundle
        self._options = options
        self._data = data
        self._code = code
        self._original = original
        self._run = self._original.run
        bars, self._retrieval = data.prices.read(name, self._run.attempt.start.run)
        self._same_prices = are_same(self._run.retrieval, self._retrieval)
        self._rounding = Rounding() if self._same_prices else self._measured_rounding()
        self._pipeline, self._notes = prepare(self._plan_to_screen_by(), name, bars, code)
        self._analysis: Analysis | None = None
        """Of the strategies that were run again, once they have been."""
        protocol = self._run.protocol
        self._not_rerun = [
            strategy_name
            for strategy_name, strategy in protocol.strategies_on(name).items()
            if (runs_user_code(protocol, strategy) and not code.trusted)
            or withheld.lacked_by_strategy(self._run.plan, strategy)
        ]
        """The strategies that cannot be run again, since they need the bundle's Python or a withheld file."""

    def _measured_rounding(self) -> Rounding:
        """How coarse the reviewer's files are. One that the author also had is rounded alike on both sides."""
        authors = {file.sha256 for file in self._run.retrieval.files}
        shared = {file.name for file in self._retrieval.files if file.sha256 in authors}
        pieces = self._data.prices.as_written(self._run.name)
        return Rounding.of({symbol: [one for one in own if one.origin not in shared] for symbol, own in pieces.items()})

    def _plan_to_screen_by(self) -> Plan:
        """Rounding makes runs of equal prices. If the author had none, they may not stop the run or drop its rows."""
        plan = self._run.plan
        if not self._rounding or any(flag.kind == "stale" for flag in self._original.panel.notes.flags):
            return plan
        data = plan.protocol.data
        data = data.model_copy(update={"flags": data.flags.model_copy(update={"stale": "report"})})
        return replace(plan, protocol=plan.protocol.model_copy(update={"data": data}))

    def outcome(self) -> PanelOutcome:
        """Grade the panel, and keep what it gave on the reviewer's prices."""
        grades = self._grades()
        rerun = [name for name in self._run.strategies if name not in self._not_rerun]
        figures = tuple(survival.figures(self._original, self._analysis, rerun))
        rounding = str(self._rounding) if self._rounding else ""
        with one_step(self._options.watcher, f"{self._run.name}: tests"):
            found = findings(self._analysis) if self._analysis and not self._not_rerun else {}
        return PanelOutcome(replace(grades, figures=figures, rounding=rounding), found, self._retrieval.files)

    def _grades(self) -> PanelGrades:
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

        prices = graded_prices(self._original, self._notes, self._retrieval, self._rounding)
        try:
            with one_step(self._options.watcher, f"{self._run.name}: replaying the tapes"):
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
                    graded_accounts(
                        self._original, self._pipeline, self._notes, self._rounding, same_prices=self._same_prices
                    )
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
        doubts = [
            *self._why_not_rerun(),
            *_made_elsewhere(self._run),
            *map(str, unconfirmed_clarifications(self._bundle)),
        ]
        parts = [Graded("not established", (doubt,)) for doubt in doubts]
        strategies = [name for name in self._run.strategies if name not in self._not_rerun]
        if not strategies:
            return Graded.of(parts)
        watcher = self._options.watcher
        with self._options.workers(self._run.plan) as workers:
            try:
                with one_step(watcher, f"{self._run.name}: checking for leaks"):
                    leakage.check(self._pipeline.backtest, strategies)
                computed = compute(self._pipeline, strategies, workers, None, watcher)
                fitter = partial(fit_all, workers, None, watcher)
                jitters = Jitters(self._pipeline, computed, fitter, self._rounding, same_prices=self._same_prices)
                second = SecondRun(self._original, self._notes, computed, jitters, same_prices=self._same_prices)
                self._analysis = second.analysis
                parts += [second.graded_tapes(name) for name in strategies]
                for name, found in computed.findings.items():
                    parts.append(graded_findings(self._original, name, found, same_prices=self._same_prices))
                parts += graded_trials(
                    self._run, strategies, self._data.prices, self._data.reading, self._code, workers
                )
                if not self._not_rerun:
                    with one_step(watcher, f"{self._run.name}: comparing results"):
                        parts.append(_graded_results(second, so_far=Graded.of([accounts, *parts])))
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


class _CannotRunError(Exception):
    """The frozen plan cannot be run on the auditor's prices as it was on the author's."""


def _check_exclusions(run: PanelRun, pipeline: Pipeline, not_rerun: Sequence[str]) -> None:
    """Raise `ProtocolError` unless the frozen rules exclude here what they did for the author."""
    theirs = {exclusion.strategy for exclusion in run.exclusions} - set(not_rerun)
    differing = theirs ^ set(pipeline.exclusions(not_rerun))
    if differing:
        names = ", ".join(sorted(name or "the whole panel" for name in differing))
        raise ProtocolError(f"On these prices the frozen rules exclude differently: {names}.")


def _made_elsewhere(run: PanelRun) -> Iterator[str]:
    """Name the strategies whose weights are read from a record, which matches itself however they were chosen."""
    for name in run.strategies:
        strategy = run.protocol.strategies[name]
        is_tape = any(isinstance(each, TapeStrategy) for each in each_specification(strategy))
        is_unvouched = isinstance(strategy, LiveStrategy) and run.causality[name].label in DOUBTFUL
        if is_tape or is_unvouched:
            yield f"{name}: its weights were made elsewhere, perhaps with hindsight, and no rerun can check them."


def _graded_results(second: SecondRun, so_far: Graded) -> Graded:
    """Grading the results may fit every model several times more, which is pointless once the panel has failed."""
    if so_far.grade == "different":
        return Graded("not established", ("The other results were not compared, since some already differ.",))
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
