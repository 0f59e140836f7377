"""One panel, from prices to tapes and series. A run, a rerun under a null and a reproduction all come through here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from prereg.analysis.panel_run import SURVIVORS, TapeKey
from prereg.analysis.series import PASSIVE, Series
from prereg.engines.accounts import Accounts
from prereg.engines.replay import equal_weights
from prereg.engines.tape import StoredTape, Tape, store
from prereg.marketdata.calendar import exclusion_reason
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import ProtocolError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.execution import BASELINE, Variant
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.runner.progress import Watcher
from prereg.stats.bootstrap import check_block
from prereg.stats.selection import selection_draws
from prereg.strategies.backtest import Backtest, Decided
from prereg.strategies.learning.learner import Fitter
from prereg.strategies.learning.records import FitRecord
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.user_code.loading import UserCode


@dataclass(frozen=True)
class Computed:
    """What a panel's strategies did."""

    series: Series
    tapes: dict[TapeKey, StoredTape] = field(default_factory=dict)
    fits: list[FitRecord] = field(default_factory=list)


class Pipeline:
    """A plan on one panel."""

    def __init__(self, plan: Plan, name: str, panel: Panel, code: UserCode) -> None:
        self.plan, self.protocol, self.name, self.panel, self.code = plan, plan.protocol, name, panel, code
        self.backtest = Backtest(plan, panel, code)

    @cached_property
    def _survivors(self) -> Backtest:
        return Backtest(self.plan, self.panel.of_survivors(), self.code)

    def exclusions(self, skipped: Sequence[str] = ()) -> dict[str | None, str]:
        """Why the panel (None), or a strategy, is left out. What cannot be run is refused here, before any fit."""
        if reason := exclusion_reason(self.panel, self.protocol.data):
            return {None: reason}
        rules, sessions = self.protocol.uncertainty, len(self.panel.dates) - self.panel.first_evaluated
        check_block(sessions, max(rules.block_sessions, 0, *rules.sensitivity_block_sessions))
        if self.protocol.no_signal_null:
            check_block(len(self.panel.dates), self.protocol.no_signal_null.block_sessions)
        excluded: dict[str | None, str] = {}
        for name, strategy in self.protocol.strategies_on(self.name).items():
            try:
                for backtest in self._backtests(self.protocol.variants).values() if name not in skipped else ():
                    backtest.prepare(name)
            except TooShortError as short:
                if isinstance(strategy, LearnedStrategy) and strategy.split.if_too_short == "stop":
                    fault = f"Strategy {name} on {self.name} has too little history: {short}."
                    remedy = "Start the data earlier or the evaluation later, or ask for less in `split`."
                    raise ProtocolError(fault, remedy, fault) from None
                excluded[name] = str(short)
        return excluded

    def empty_series(self) -> Series:
        """The evaluation dates and their cash returns."""
        evaluated = slice(self.panel.first_evaluated, None)
        return Series(self.panel.dates[evaluated], self.panel.cash_returns[evaluated])

    def compute(self, strategies: Sequence[str], fitter: Fitter, watcher: Watcher) -> Computed:
        """Every strategy under every variant, one tape in memory at a time."""
        computed, scoring = Computed(self.empty_series()), self.protocol.scoring
        for done, name in enumerate(strategies):
            watcher.progress(f"{self.name}: strategies", done, len(strategies))
            for universe, decided in self.decide(name, self.protocol.variants, fitter, computed.series):
                computed.tapes[name, decided.seed, universe] = store(decided.tape, self.protocol.execution.tape_form)
                if universe == BASELINE and not any(fit.strategy == name for fit in computed.fits[-1:]):
                    computed.fits.extend(decided.describe_fits())
                if universe == BASELINE and decided.events and scoring and scoring.selection:
                    draws = selection_draws(*decided.events, scoring.selection.draws, scoring.selection.seed)
                    computed.series.selections[name, decided.seed] = draws
        watcher.progress(f"{self.name}: strategies", len(strategies), len(strategies))
        computed.series.accounts[PASSIVE] = self.buy_and_hold()
        return computed

    def decide(
        self,
        name: str,
        variants: Sequence[Variant],
        fitter: Fitter,
        series: Series,
        shuffle: np.random.Generator | None = None,
    ) -> Iterator[tuple[str, Decided]]:
        """Each of a strategy's decisions, with its universe. Their accounts and scores are added to `series`."""
        for universe, backtest in self._backtests(variants).items():
            for decided in backtest.decide(name, fitter, shuffle):
                series.accounts.update(self.accounts((name, decided.seed, universe), decided.tape, variants))
                if decided.scores and universe == BASELINE:
                    series.scores[name, decided.seed] = decided.scores
                yield universe, decided

    def accounts(self, key: TapeKey, tape: Tape, variants: Sequence[Variant]) -> dict[tuple[str, str, str], Accounts]:
        """One tape under those of the variants that trade it."""
        name, seed, universe = key
        return {
            (name, seed, variant.name): self.backtest.accounts(name, tape, variant)
            for variant in variants
            if variant.survivors == (universe == SURVIVORS)
        }

    def buy_and_hold(self) -> Accounts:
        """Equal weights in the members at the first decision, never rebalanced."""
        baseline, first = self.protocol.variants[0], self.backtest.rows[:1]
        tape = self.backtest.tape(first, equal_weights(self.panel.members[first], np.ones(1)))
        fill = "next_open" if baseline.trades_at_open else baseline.fill
        return self.backtest.accounts(BUY_AND_HOLD, tape, Variant(BASELINE, baseline.cost_bps, 0.0, fill))

    def _backtests(self, variants: Sequence[Variant]) -> Mapping[str, Backtest]:
        return {BASELINE: self.backtest, **({SURVIVORS: self._survivors} if any(v.survivors for v in variants) else {})}
