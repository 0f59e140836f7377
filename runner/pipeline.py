"""Takes one panel from prices to tapes (dated target weights) and daily series.

A run comes through here, and so do a reproduction and each draw of a control, such as one repetition on prices that
were resampled to have no signal. Each tape is accounted for under every variant: the protocol's baseline conventions,
and those that a switch makes by changing one of them, such as `zero_cost`. Two switches change the decisions
too, so each has a universe of its own: under `survivors` the last day's members are members throughout, and under
`data_lag` the datasets arrive late. A universe is stored under the name of the variant that it belongs to.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from prereg.analysis.factor_models import check_factor_models
from prereg.analysis.panel_run import TapeKey
from prereg.analysis.series import AccountKey, Series, benchmark_key
from prereg.analysis.windows import check_windows
from prereg.engines.accounts import Accounts
from prereg.engines.fills import equal_weights
from prereg.engines.tape import StoredTape, Tape, store
from prereg.marketdata.calendar import exclusion_reason
from prereg.marketdata.panel import Panel
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.design import benchmark_variant, benchmarks_of
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.execution import BASELINE, Variant
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.protocol.spec.strategies import LearnedStrategy, LiveStrategy, PythonStrategy
from prereg.runner.cache import TapeCache
from prereg.runner.parallel_rules import started_early
from prereg.runner.progress import Watcher
from prereg.stats.bootstrap import check_block
from prereg.stats.selection import selection_draws
from prereg.strategies.backtest import Backtest, Decided
from prereg.strategies.benchmarks import benchmark_accounts, check_benchmarks
from prereg.strategies.eligibility import check_first_members, screened
from prereg.strategies.fama_macbeth import Slopes, check_slopes, slopes_of
from prereg.strategies.learning.learner import Fitter
from prereg.strategies.learning.records import FitRecord
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.live.decisions import CalendarGaps, faults_by_live_strategy, rules_with_commitments
from prereg.strategies.live.tapes import as_committed, cash_tape
from prereg.strategies.replays import Replays
from prereg.strategies.user_code.findings import FindingsLog
from prereg.strategies.user_code.loading import UserCode


@dataclass(frozen=True)
class Computed:
    """What a panel's strategies did."""

    series: Series
    tapes: dict[TapeKey, StoredTape] = field(default_factory=dict)
    fits: list[FitRecord] = field(default_factory=list)
    findings: dict[str, CodeFindings] = field(default_factory=dict)
    """By strategy, over all its seeds and universes. Every strategy and regression that was run has an entry."""


class InUniverse(NamedTuple):
    """What a strategy decided with one seed, and in which universe."""

    universe: str
    decided: Decided


class Pipeline:
    """Runs a plan's strategies on the panel called `name`. A Python rule's tape is taken from `tapes` if it can be."""

    def __init__(self, plan: Plan, name: str, panel: Panel, code: UserCode, tapes: TapeCache | None = None) -> None:
        # What the code opens on one panel says nothing of another.
        code = replace(code, findings=FindingsLog())
        self.plan = plan
        self.protocol = plan.protocol
        self.name = name
        self.unscreened = panel
        """The panel before its `eligible` expression. Other prices or datasets give other members."""
        self.panel = screened(plan.protocol, name, panel, code)
        self.code = code
        self.backtest = Backtest(plan, self.panel, code, tapes)
        self.replays = Replays(self.backtest, name, panel)
        self._universes = {BASELINE: self.backtest}

    def exclusions(self, skipped: Sequence[str] = ()) -> dict[str | None, str]:
        """Return why the frozen rules leave out the whole panel (under None), or any strategy but those skipped.

        What cannot be run, and may not be left out, is refused here, before any fit.
        """
        reason = exclusion_reason(self.panel, self.protocol.data)
        if reason:
            return {None: reason}
        is_whole = not self.protocol.is_to_date  # An interim leaves blank what it has too few sessions for.
        if is_whole:
            self._check_block_lengths()
        check_factor_models(self.protocol, self.empty_series())
        check_first_members(self.protocol, self.name, self.panel, self.backtest.rows[0])
        check_benchmarks(self.backtest, self.name)
        for name, slopes in self.slopes.items():
            check_slopes(f"fama_macbeth.{name}, on {self.name}", self.protocol.fama_macbeth[name], slopes)
        if is_whole:
            check_windows(self.protocol, self.name, replace(self.empty_series(), slopes=self.slopes))
        excluded: dict[str | None, str] = {}
        for name in self.protocol.strategies_on(self.name):
            reason = None if name in skipped else self._lack_of_history(name)
            if reason:
                excluded[name] = reason
        return excluded

    @cached_property
    def slopes(self) -> dict[str, Slopes]:
        """The cross-sections of each of the panel's Fama-MacBeth regressions."""
        return {name: slopes_of(each, self.backtest) for name, each in self.protocol.regressions_on(self.name).items()}

    def empty_series(self) -> Series:
        """Return series that hold only the evaluation dates, and the returns of cash and of the factors."""
        evaluated = slice(self.panel.first_evaluated, None)
        factors = {symbol: returns[evaluated] for symbol, returns in self.panel.factors.items()}
        return Series(self.panel.dates[evaluated], self.panel.cash_returns[evaluated], factors=factors)

    def compute(self, strategies: Sequence[str], fitter: Fitter, watcher: Watcher, jobs: int = 1) -> Computed:
        """Run the named strategies under every variant, and the benchmarks. Up to `jobs` rules run at once.

        Raises:
            NotRepeatableError: A rule decides differently when its first decisions are made again.
        """
        computed = Computed(replace(self.empty_series(), slopes=self.slopes))
        task = f"{self.name}: strategies"
        variants = self.protocol.variants
        decide = partial(self._decisions, backtests=self._backtests(variants), variants=variants, fitter=fitter)
        rules = [name for name in strategies if isinstance(self.protocol.strategies[name], PythonStrategy)]
        with started_early(decide, rules, jobs) as decisions_of:
            for done, name in enumerate(strategies):
                watcher.progress(task, done, len(strategies))
                self._add_strategy(computed, name, decisions_of(name))
        watcher.progress(task, len(strategies), len(strategies))
        computed.series.accounts.update(self.benchmarks())
        for name, regression in self.protocol.regressions_on(self.name).items():
            on_price_level = self.replays.expressions_depend_on_price_level(regression.regressors)
            computed.findings[name] = CodeFindings(depends_on_price_level=on_price_level)
        return computed

    def decide(
        self,
        name: str,
        variants: Sequence[Variant],
        fitter: Fitter,
        series: Series,
        shuffle: np.random.Generator | None = None,
    ) -> Iterator[InUniverse]:
        """Yield what a strategy decides with each seed, in each universe that the variants need.

        Args:
            name: The strategy.
            variants: Those to account for.
            fitter: Runs a learned strategy's fits.
            series: Gains the accounts, and the scores of the predictions, as each is yielded.
            shuffle: For the shuffled-label control, what displaces the training labels.
        """
        decisions = self._decisions(name, self._backtests(variants), variants, fitter, shuffle)
        return self._accounted(name, decisions, variants, series)

    def check_trades(self, name: str, tape: Tape) -> None:
        """Raise `StrategyError` if a strategy's tape has no decision."""
        if not len(tape.dates):
            fault = f"Strategy {name} on {self.name} returned None at every decision, so it never trades."
            raise StrategyError(fault, "Look for a missing `return`. To hold cash, return {}.", record=fault)

    def tape_to_store(self, name: str, tape: Tape) -> Tape:
        """Return a tape that has a decision. In a live study, a rule that has yet to trade holds cash."""
        if self.plan.live is not None and not len(tape.dates):
            return cash_tape(self.panel.dates[self.panel.first_evaluated], tape.symbols, tape.max_gross)
        self.check_trades(name, tape)
        return tape

    def accounts(self, key: TapeKey, tape: Tape, variants: Sequence[Variant]) -> dict[tuple[str, str, str], Accounts]:
        """Account for a tape under those variants that trade its universe. Keys are strategy, seed and variant."""
        name, seed, universe = key
        accounts = {}
        for variant in variants:
            if variant.universe == universe:
                # A barrier's width may be read from a dataset, which must then be late too.
                backtest = self._backtest_of(variant) if variant.data_lag_sessions else self.backtest
                accounts[name, seed, variant.name] = backtest.accounts(name, tape, variant)
        return accounts

    def add_committed_account(self, series: Series, key: TapeKey, tape: Tape) -> None:
        """Add a frozen rule's account with its committed weights, to series that already have its baseline."""
        name, seed, universe = key
        if universe != BASELINE or name not in rules_with_commitments(self.protocol, self.name):
            return
        commitments = self.plan.live.of_tape(name, seed) if self.plan.live else []
        committed = as_committed(tape, commitments, series.dates)
        if committed is tape:
            series.committed[name, seed] = series.accounts[name, seed, BASELINE]
        else:
            series.committed[name, seed] = self.backtest.accounts(name, committed, self.protocol.baseline)

    def benchmarks(self) -> dict[AccountKey, Accounts]:
        """Return the accounts of buy-and-hold, and of each of the panel's registered benchmarks."""
        return {benchmark_key(name): self.benchmark(name) for name in benchmarks_of(self.protocol, self.name)}

    def benchmark(self, name: str) -> Accounts:
        """Return one benchmark's accounts. Buy-and-hold buys the members at the first decision in equal weights."""
        if name != BUY_AND_HOLD:
            return benchmark_accounts(self.backtest, self.name, name)
        first_decision = self.backtest.rows[:1]
        weights = equal_weights(self.panel.eligible.rows(first_decision), exposure=np.ones(1))
        variant = benchmark_variant(self.protocol, name)
        return self.backtest.accounts(BUY_AND_HOLD, self.backtest.tape(first_decision, weights), variant)

    @staticmethod
    def _decisions(
        name: str,
        backtests: Mapping[str, Backtest],
        variants: Sequence[Variant],
        fitter: Fitter,
        shuffle: np.random.Generator | None = None,
    ) -> Iterator[InUniverse]:
        for universe, backtest in backtests.items():
            for decided in backtest.decide(name, fitter, shuffle, variants):
                yield InUniverse(universe, decided)

    def _accounted(
        self, name: str, decisions: Iterable[InUniverse], variants: Sequence[Variant], series: Series
    ) -> Iterator[InUniverse]:
        """Yield the same decisions, each once its accounts and scores are in `series`."""
        for universe, decided in decisions:
            series.accounts.update(self.accounts((name, decided.seed, universe), decided.tape, variants))
            if decided.scores and universe == BASELINE:
                series.scores[name, decided.seed] = decided.scores
            yield InUniverse(universe, decided)

    def _backtest_of(self, variant: Variant) -> Backtest:
        """Return the backtest of a variant's universe, which is made once."""
        if variant.universe not in self._universes:
            lag = variant.data_lag_sessions
            if lag:
                panel = screened(self.protocol, self.name, self.unscreened.with_data_lag(lag), self.code)
            else:
                panel = self.panel.of_survivors()
            # It may have nothing to score at the first decision, which is no reason to refuse the baseline.
            tapes = self.backtest.saved_tapes
            self._universes[variant.universe] = Backtest(self.plan, panel, self.code, tapes, may_start_empty=True)
        return self._universes[variant.universe]

    def _backtests(self, variants: Sequence[Variant]) -> Mapping[str, Backtest]:
        """Return the backtest of each universe that the variants need."""
        return {BASELINE: self.backtest} | {variant.universe: self._backtest_of(variant) for variant in variants}

    def _check_block_lengths(self) -> None:
        """Refuse a block of the bootstrap, or of the no-signal null, that is too long for the sessions it resamples."""
        uncertainty = self.protocol.uncertainty
        longest_block = max([uncertainty.block_sessions, *uncertainty.sensitivity_block_sessions])
        check_block(len(self.panel.dates) - self.panel.first_evaluated, longest_block)
        if self.protocol.no_signal_null:
            check_block(len(self.panel.dates), self.protocol.no_signal_null.block_sessions)

    def _lack_of_history(self, name: str) -> str | None:
        """Return why a strategy's folds cannot be made, if so. Raises `ProtocolError` if its split says to stop."""
        for universe, backtest in self._backtests(self.protocol.variants).items():
            try:
                backtest.prepare(name)
            except TooShortError as short:
                reason = str(short) if universe == BASELINE else f"under the {universe} switch, {short}"
                strategy = self.protocol.strategies[name]
                if isinstance(strategy, LearnedStrategy) and strategy.split.if_too_short == "stop":
                    fault = f"Strategy {name} on {self.name} has too little history: {reason}."
                    remedy = "Start the data earlier or the evaluation later, or ask for less in `split`."
                    raise ProtocolError(fault, remedy, record=fault) from None
                return reason
        return None

    def _add_strategy(self, computed: Computed, name: str, decisions: Iterable[InUniverse]) -> None:
        """Add one strategy's series, tapes, fits and findings to what has been computed."""
        selection = self.protocol.scoring.selection if self.protocol.scoring else None
        fits: list[FitRecord] = []
        is_live = isinstance(self.protocol.strategies[name], LiveStrategy)
        on_price_level = False if is_live else None
        for universe, decided in self._accounted(name, decisions, self.protocol.variants, computed.series):
            tape = self.tape_to_store(name, decided.tape)
            computed.tapes[name, decided.seed, universe] = store(tape, self.protocol.execution.tape_form)
            if universe != BASELINE:
                continue
            self.add_committed_account(computed.series, (name, decided.seed, universe), tape)
            if on_price_level is None:
                on_price_level = self.replays.depends_on_price_level(name, decided.tape)
            # The seeds are fitted together, so the first one's records cover the fits of every seed.
            fits = fits or decided.describe_fits()
            if decided.account_for_groups:
                computed.series.groups[name, decided.seed] = decided.account_for_groups()
            if decided.events and selection:
                events = decided.events
                draws = selection_draws(events.net_returns, events.taken, selection.draws, selection.seed)
                computed.series.selections[name, decided.seed] = draws
        computed.fits.extend(fits)
        opened = self.code.findings.of(name, self.protocol.python_features_of(self.protocol.strategies[name]))
        found = {"depends_on_price_level": bool(on_price_level), "decisions_not_on_time": self._live_faults.get(name)}
        computed.findings[name] = opened.model_copy(update=found)

    @cached_property
    def _live_faults(self) -> dict[str, int]:
        return faults_by_live_strategy(self.plan, CalendarGaps.of(self.panel.dates, self.protocol.data))
