"""Computes each strategy's tapes (its dated target weights) on one panel, with their accounts and prediction scores.

Most strategies give scores, from an expression or from fitted models, and a portfolio turns those into weights. The
built-in rules are shorthand for such an expression and portfolio. The others give their weights directly, from the
user's Python function or file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from prereg.engines import barriers, trades
from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape, check_size, check_weights
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import PackedFloats, PackedMask
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.execution import EverySchedule, Variant
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.portfolios import ThresholdRule, TradesPortfolio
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
from prereg.strategies.learning.judging import EventOutcomes, Judge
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
    """How good its predictions were, if it has a label and the protocol scores it."""
    events: EventOutcomes | None = None
    describe_fits: Callable[[], list[FitRecord]] = list
    """Returns the records of the strategy's fits, for all its seeds."""


class Backtest:
    """A plan's strategies on one panel. Results depend on nothing else, so a null can run it again on other prices."""

    def __init__(self, plan: Plan, panel: Panel, code: UserCode) -> None:
        self.plan = plan
        self.protocol = plan.protocol
        self.panel = panel
        self.code = code
        self.market = Market(panel)
        self.evaluator = names.evaluator(self.protocol, panel, code)
        self._every_offset = "every_offset" in self.protocol.switches
        self._round_trip_cost = 2 * self.protocol.execution.cost_bps / 1e4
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
        """Return a strategy as scores and a portfolio, or None if it gives its weights directly."""
        strategy = self.protocol.strategies[name]
        if isinstance(strategy, Rule):
            return strategy.as_expression()
        return strategy if isinstance(strategy, Scorer) else None

    def labels(self, strategy: Scorer) -> Labels | None:
        """Return the outcomes that a strategy predicts, if it names any. Strategies with the same label share them."""
        if strategy.label is None or strategy.sample is None:
            return None
        key = repr((strategy.label, strategy.sample))
        if key not in self._labels:
            self._labels[key] = labels(strategy.label, strategy.sample, self.market, self.evaluator)
        return self._labels[key]

    def prepare(self, name: str) -> None:
        """Find out, before any fit, whether a strategy has the history that it needs.

        Raises:
            TooShortError: A learned strategy's folds cannot be made.
            StrategyError: An expression scores no asset at the first decision.
        """
        strategy = self.scorer(name)
        if isinstance(strategy, ExpressionStrategy):
            self._expression_scores(name, strategy)
        elif isinstance(strategy, LearnedStrategy) and name not in self._learners:
            outcomes = self.labels(strategy)
            assert outcomes is not None
            sampled = self._sample_rows(strategy)
            self._learners[name] = Learner(name, strategy, self.panel, self.evaluator, outcomes, sampled, self.rows)

    def decide(self, name: str, fitter: Fitter, shuffle: np.random.Generator | None = None) -> Iterator[Decided]:
        """Yield one checked tape for each of a strategy's seeds. `shuffle` displaces a model's training labels."""
        strategy = self.scorer(name)
        if isinstance(strategy, LearnedStrategy):
            self.prepare(name)
            learned = self._learners.pop(name).predict(fitter, self.code, self._round_trip_cost, shuffle)
            for seed in seed_names(strategy):
                decided = self._from_predictions(name, strategy, seed, learned.by_seed.pop(seed))
                yield replace(decided, describe_fits=learned.describe_fits)
        elif isinstance(strategy, ExpressionStrategy):
            predictions = Predictions(self._of_members(self._expression_scores(name, strategy)))
            yield self._from_predictions(name, strategy, DETERMINISTIC, predictions)
        else:
            for seed in seed_names(self.protocol.strategies[name]):
                yield Decided(seed, self._users_tape(name, seed))

    def accounts(self, name: str, tape: Tape, variant: Variant) -> Accounts:
        """Account for a tape under one variant. `name` is its strategy's, or a benchmark's.

        Raises:
            StrategyError: The account lost everything. Its `__context__` is then a `RuinError`.
        """
        schedule = self.protocol.schedule
        if self._every_offset and isinstance(schedule, EverySchedule):
            rows_since_first = self.panel.rows_of(tape.dates) - self.panel.first_evaluated
            tape = tape.only(rows_since_first % schedule.sessions == variant.offset_sessions)
        strategy = self.protocol.strategies.get(name)
        label = label_of(strategy) if strategy else None
        try:
            if isinstance(label, BarrierLabel):
                return self._trade_accounts(label, tape, variant)
            return replay(tape, self.market, variant)
        except RuinError as ruin:
            fault = f"Strategy {name} on {self.panel.dates[ruin.row]}: its {variant.name} account lost everything."
            raise StrategyError(
                fault, "Returns are undefined from there on. Use less leverage.", record=fault
            ) from None

    def tape(self, rows: Rows, weights: Floats | PackedFloats) -> Tape:
        """Return the tape of weights that were decided on these rows."""
        return Tape(self.panel.dates[rows], self.panel.symbols, weights, self.protocol.execution.max_gross)

    def _sample_rows(self, strategy: Scorer) -> Rows:
        """Return the rows, history included, whose labels a strategy is trained and judged on."""
        if strategy.sample == "schedule":
            return scheduled_rows(self.panel, self.protocol.schedule)
        return np.arange(len(self.panel.dates))

    def _expression_scores(self, name: str, strategy: ExpressionStrategy) -> PackedFloats:
        scores = self.evaluator.packed(strategy.score)
        first_row = self.rows[0]
        if np.isnan(scores.rows(self.rows[:1]).cells).all():
            fault = f"Strategy {name} on {self.panel.dates[first_row]}: no asset has a score at the first decision."
            remedy = f"There are {first_row} earlier rows. Start the data earlier, or shorten the lookback."
            raise StrategyError(fault, remedy, record=fault)
        return scores

    def _of_members(self, scores: PackedFloats) -> PackedFloats:
        members = self.panel.members.cells
        return scores if members.all() else scores.with_cells(np.where(members, scores.cells, np.nan))

    def _users_tape(self, name: str, seed: str) -> Tape:
        """Return the checked tape of a strategy that gives its weights directly."""
        # Both import pandas, which the other strategies do without.
        from prereg.marketdata.readers.weights import read_weights
        from prereg.strategies.user_code import rules

        strategy = self.protocol.strategies[name]
        if isinstance(strategy, TapeStrategy):
            given = read_weights(self.plan.files[strategy.file], strategy.file, self.protocol.data.reading)
            first = self.panel.first_evaluated
            positions, weights = rules.tape_weights(name, given, self.panel.dates[first:], self.panel.symbols)
            tape = self.tape(first + positions, weights)
        else:
            assert isinstance(strategy, PythonStrategy)
            seed_number = int(seed) if strategy.seeds else None
            weights = rules.python_weights(name, strategy, seed_number, self.panel, self.rows, self.code)
            tape = self.tape(self.rows, weights)
        check_weights(tape, self.protocol.execution, name)
        rules.check_eligible(name, tape, self.panel)
        return tape

    def _from_predictions(self, name: str, strategy: Scorer, seed: str, predictions: Predictions) -> Decided:
        """Turn scores into a checked tape, and judge them if the protocol asks for that."""
        portfolio = strategy.portfolio
        outcomes = self.labels(strategy)
        taken = None
        if isinstance(portfolio, TradesPortfolio):
            assert outcomes is not None
            taken = _events_taken(portfolio, predictions, outcomes)
            tape = self.tape(self.rows, self._trade_weights(portfolio, taken, outcomes))
        else:
            tape = self.tape(self.rows, predictions.scores.rows(self.rows).map(partial(targets.weights, portfolio)))
        check_weights(tape, self.protocol.execution, name)
        if outcomes is None or strategy.label is None or self.protocol.scoring is None:
            return Decided(seed, tape)

        rows = self._sample_rows(strategy)
        rows = rows[rows >= self.panel.first_evaluated]
        dates = self.panel.dates[rows]
        judge = Judge(name, strategy.label, outcomes, self.protocol.scoring, rows, dates, self._round_trip_cost)
        judgement = judge.judge(predictions.scores, taken)
        return Decided(seed, tape, judgement.scores, judgement.events)

    def _trade_weights(self, portfolio: TradesPortfolio, taken: PackedMask, outcomes: Labels) -> Floats:
        """Return, by decision and symbol, the signed size of each taken trade that finds room under `max_gross`."""
        assert outcomes.sides is not None
        decisions, columns = taken.rows(self.rows).nonzero()
        rows = self.rows[decisions]
        max_gross = self.protocol.execution.max_gross
        has_room = targets.within_cap(rows, outcomes.ends[rows, columns], portfolio.weight, max_gross)
        weights = np.zeros((len(self.rows), len(self.panel.symbols)))
        weights[decisions, columns] = np.where(has_room, portfolio.weight * outcomes.sides.at(rows, columns), 0.0)
        return weights

    def _trade_accounts(self, label: BarrierLabel, tape: Tape, variant: Variant) -> Accounts:
        """Account for a tape in which each weight opens a trade that lasts until its barrier."""
        tape_rows = self.panel.rows_of(tape.dates)
        # A trade that is decided on the last row has no open to enter at.
        entered = tape_rows + 1 < len(self.panel.dates)
        sizes = tape.only(entered).packed
        decisions, columns = sizes.nonzero()
        rows = tape_rows[decisions]
        weights = sizes.at(decisions, columns)
        widths = self.evaluator.packed(label.width).at(rows, columns)
        exits = barriers.exits(self.panel, rows, columns, np.sign(weights), widths, label.sessions)
        return trades.run(self.panel, rows, columns, weights, exits, variant)


def _events_taken(portfolio: TradesPortfolio, predictions: Predictions, outcomes: Labels) -> PackedMask:
    """Mark the events whose score reaches the portfolio's threshold, or the one that its rule chose."""
    assert outcomes.sides is not None
    if isinstance(portfolio.take_at, ThresholdRule):
        assert predictions.thresholds is not None
        reaches = predictions.scores.cells >= predictions.thresholds.cells
    else:
        reaches = predictions.scores.cells >= portfolio.take_at
    return outcomes.sides.with_cells(reaches & (outcomes.sides.cells != 0))
