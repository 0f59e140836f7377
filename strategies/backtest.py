"""Every kind of strategy, from one panel to its target tapes and its judged predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prereg.engines import barriers, trades
from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape, check_size, check_weights
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Mask, Panel, Rows
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.execution import EverySchedule, Variant
from prereg.protocol.spec.learning import BarrierLabel, ReturnLabel
from prereg.protocol.spec.portfolios import TradesPortfolio
from prereg.protocol.spec.strategies import (
    DETERMINISTIC,
    ExpressionStrategy,
    LearnedStrategy,
    PythonStrategy,
    Rule,
    Scorer,
    TapeStrategy,
    label_of,
    seed_names,
)
from prereg.stats.predictions import Scores
from prereg.strategies.features import names
from prereg.strategies.learning import scoring
from prereg.strategies.learning.labels import Labels, labels
from prereg.strategies.learning.learner import Fitter, Learner, Predictions
from prereg.strategies.learning.records import FitRecord
from prereg.strategies.portfolios import targets
from prereg.strategies.schedule import decision_rows, scheduled_rows
from prereg.strategies.user_code.loading import UserCode


@dataclass(frozen=True)
class Decided:
    """What one strategy did with one seed."""

    seed: str
    tape: Tape
    scores: Scores | None = None
    events: tuple[Floats, Mask] | None = None
    """Every labelled event's net return, and whether it was taken."""
    describe_fits: Callable[[], list[FitRecord]] = list


class Backtest:
    """A plan at work on one panel. It is a pure function of the two, so a null can run it again on other prices."""

    def __init__(self, plan: Plan, panel: Panel, code: UserCode) -> None:
        self.plan, self.protocol, self.panel, self.code = plan, plan.protocol, panel, code
        self.market = Market(panel)
        self.evaluator = names.evaluator(self.protocol, panel, code)
        self._every_offset = "every_offset" in self.protocol.switches
        self._labels: dict[str, Labels] = {}
        self._learners: dict[str, Learner] = {}

    @cached_property
    def rows(self) -> Rows:
        """The rows on which strategies decide."""
        rows = decision_rows(self.panel, self.protocol.schedule, every_offset=self._every_offset)
        if not len(rows):
            raise ProtocolError("No decision of the schedule falls inside the evaluation window.", "Lengthen it.")
        check_size(len(rows), len(self.panel.symbols), self.protocol.execution.tape_form)
        return rows

    def scorer(self, name: str) -> Scorer | None:
        """A strategy in the general vocabulary, unless its weights are the user's own."""
        strategy = self.protocol.strategies[name]
        if isinstance(strategy, Rule):
            return strategy.as_expression()
        return strategy if isinstance(strategy, Scorer) else None

    def labels(self, strategy: Scorer) -> Labels | None:
        """What the strategy predicts."""
        if strategy.label is None or strategy.sample is None:
            return None
        if (key := repr((strategy.label, strategy.sample))) not in self._labels:
            self._labels[key] = labels(strategy.label, strategy.sample, self.market, self.evaluator)
        return self._labels[key]

    def prepare(self, name: str) -> None:
        """Make a learned strategy's splits, which may raise `TooShortError`, or see that a rule has its history."""
        strategy = self.scorer(name)
        if isinstance(strategy, ExpressionStrategy):
            self._unfitted(name, strategy)
        if isinstance(strategy, LearnedStrategy) and name not in self._learners and (found := self.labels(strategy)):
            samples = self._sample_rows(strategy)
            self._learners[name] = Learner(name, strategy, self.panel, self.evaluator, found, samples, self.rows)

    def decide(self, name: str, fitter: Fitter, shuffle: np.random.Generator | None = None) -> Iterator[Decided]:
        """One checked tape for each of the strategy's seeds."""
        strategy = self.scorer(name)
        if isinstance(strategy, LearnedStrategy):
            self.prepare(name)
            by_seed, describe = self._learners.pop(name).predict(fitter, self.code, self._round_trip_cost, shuffle)
            for seed in seed_names(strategy):
                yield self._from_predictions(name, strategy, seed, by_seed.pop(seed), describe)
        elif isinstance(strategy, ExpressionStrategy):
            yield self._from_predictions(name, strategy, DETERMINISTIC, self._unfitted(name, strategy), list)
        else:
            yield from self._own(name)

    def accounts(self, name: str, tape: Tape, variant: Variant) -> Accounts:
        """A strategy's tape under one variant."""
        label = label_of(self.protocol.strategies[name]) if name in self.protocol.strategies else None
        schedule = self.protocol.schedule
        if self._every_offset and isinstance(schedule, EverySchedule):
            since_first = self.panel.rows_of(tape.dates) - self.panel.first_evaluated
            tape = tape.only(since_first % schedule.sessions == variant.offset_sessions)
        try:
            if isinstance(label, BarrierLabel):
                return self._trade_accounts(label, tape, variant)
            return replay(tape, self.market, variant)
        except RuinError as ruin:
            fault = f"Strategy {name} on {self.panel.dates[ruin.row]}: its {variant.name} account lost everything."
            raise StrategyError(fault, "Returns are undefined from there on. Use less leverage.", fault) from None

    def tape(self, rows: Rows, weights: Floats) -> Tape:
        """Weights decided on these rows."""
        return Tape(self.panel.dates[rows], self.panel.symbols, weights, self.protocol.execution.max_gross)

    @property
    def _round_trip_cost(self) -> float:
        return 2 * self.protocol.execution.cost_bps / 1e4

    def _sample_rows(self, strategy: Scorer) -> Rows:
        if strategy.sample == "schedule":
            return scheduled_rows(self.panel, self.protocol.schedule)
        return np.arange(len(self.panel.dates))

    def _unfitted(self, name: str, strategy: ExpressionStrategy) -> Predictions:
        scores = self.evaluator.evaluate(strategy.score)
        if np.isnan(scores[self.rows[0]]).all():
            fault = f"Strategy {name} on {self.panel.dates[self.rows[0]]}: no asset has a score at the first decision."
            remedy = f"There are {self.rows[0]} earlier rows. Start the data earlier, or shorten the lookback."
            raise StrategyError(fault, remedy, fault)
        return Predictions(scores if self.panel.members.all() else np.where(self.panel.members, scores, np.nan))

    def _own(self, name: str) -> Iterator[Decided]:
        from prereg.marketdata.readers.weights import read_weights
        from prereg.strategies.user_code import rules as own

        strategy = self.protocol.strategies[name]
        for seed in seed_names(strategy):
            if isinstance(strategy, TapeStrategy):
                given = read_weights(self.plan.files[strategy.file], strategy.file, self.protocol.data.reading)
                first = self.panel.first_evaluated
                positions, weights = own.tape_weights(name, given, self.panel.dates[first:], self.panel.symbols)
                tape = self.tape(first + positions, weights)
            else:
                assert isinstance(strategy, PythonStrategy)
                number = int(seed) if strategy.seeds else None
                tape = self.tape(
                    self.rows, own.python_weights(name, strategy, number, self.panel, self.rows, self.code)
                )
            check_weights(tape, self.protocol.execution, name)
            own.check_eligible(name, tape, self.panel)
            yield Decided(seed, tape)

    def _from_predictions(
        self, name: str, strategy: Scorer, seed: str, found: Predictions, describe: Callable[[], list[FitRecord]]
    ) -> Decided:
        portfolio, outcomes, taken = strategy.portfolio, self.labels(strategy), None
        if isinstance(portfolio, TradesPortfolio):
            assert outcomes is not None and outcomes.sides is not None
            threshold = portfolio.take_at if isinstance(portfolio.take_at, float | int) else found.thresholds
            taken = np.greater_equal(found.scores, np.asarray(threshold)) & (outcomes.sides != 0)
            weights = self._admitted(portfolio, taken, outcomes.sides, outcomes.ends)
        else:
            weights = targets.weights(portfolio, found.scores[self.rows])
        tape = self.tape(self.rows, weights)
        check_weights(tape, self.protocol.execution, name)
        if outcomes is None or self.protocol.scoring is None:
            return Decided(seed, tape, describe_fits=describe)
        return Decided(seed, tape, *self._judged(name, strategy, found.scores, outcomes, taken), describe)

    def _admitted(self, portfolio: TradesPortfolio, taken: Mask, sides: Floats, ends: Rows) -> Floats:
        positions, columns = np.nonzero(taken[self.rows])
        rows = self.rows[positions]
        room = targets.within_cap(rows, ends[rows, columns], portfolio.weight, self.protocol.execution.max_gross)
        weights = np.zeros((len(self.rows), len(self.panel.symbols)))
        weights[positions, columns] = room * portfolio.weight * sides[rows, columns]
        return weights

    def _judged(
        self, name: str, strategy: Scorer, scores: Floats, outcomes: Labels, taken: Mask | None
    ) -> tuple[Scores, tuple[Floats, Mask] | None]:
        rules, rows = self.protocol.scoring, self._sample_rows(strategy)
        assert rules is not None
        rows = rows[rows >= self.panel.first_evaluated]
        dates, scores, values = self.panel.dates[rows], scores[rows], outcomes.values[rows]
        if isinstance(strategy.label, ReturnLabel):
            return scoring.ranking(dates, scores, values, rules.minimum_names or 0, rules.quantiles or 0), None
        for row in np.flatnonzero(((scores < 0) | (scores > 1)).any(axis=1))[:1]:
            fault = (
                f"Strategy {name} on {dates[row]}: its label makes its score a probability, but it is outside 0 to 1."
            )
            raise StrategyError(fault, "Scale the score, or give a return label.", fault)
        if taken is None:
            return scoring.classification(dates, scores, values, rules.probability_bins or 0), None
        taken, net = taken[rows], outcomes.returns[rows] - self._round_trip_cost
        seen = ~np.isnan(scores) & ~np.isnan(values)
        judged = scoring.classification(dates, scores, values, rules.probability_bins or 0, (taken, net))
        return judged, (net[seen], taken[seen])

    def _trade_accounts(self, label: BarrierLabel, tape: Tape, variant: Variant) -> Accounts:
        positions, columns = np.nonzero(tape.weights)
        rows = self.panel.rows_of(tape.dates)[positions]
        entered = rows + 1 < len(self.panel.dates)
        rows, columns, weights = rows[entered], columns[entered], tape.weights[positions, columns][entered]
        widths = self.evaluator.evaluate(label.width)[rows, columns]
        exits = barriers.exits(self.panel, rows, columns, np.sign(weights), widths, label.sessions)
        return trades.run(self.panel, rows, columns, weights, exits, variant)
