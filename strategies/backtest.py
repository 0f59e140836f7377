"""Computes each strategy's tapes (its dated target weights) on one panel, with their accounts and prediction scores.

Most strategies give scores, from an expression or from fitted models, and a portfolio turns those into weights. The
built-in rules are shorthand for such an expression and portfolio. The others give their weights directly, from the
user's Python function or file (see `users_tapes`), or from a live study's commitments.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from prereg.engines import trades
from prereg.engines.accounts import Accounts
from prereg.engines.market import Market
from prereg.engines.replay import replay_each
from prereg.engines.tape import Tape, check_size, check_weights
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Cells, Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import Panel
from prereg.protocol.design import schedule_of
from prereg.protocol.errors import StrategyError
from prereg.protocol.plan import Plan
from prereg.protocol.spec.execution import Schedule, Variant, own_offset
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.portfolios import SortPortfolio, TradesPortfolio
from prereg.protocol.spec.strategies import (
    DETERMINISTIC,
    ExpressionStrategy,
    LearnedStrategy,
    LiveStrategy,
    PythonStrategy,
    Rule,
    Scorer,
    TapeStrategy,
    label_of,
    seed_names,
)
from prereg.stats.predictions import Scores
from prereg.strategies import barrier_trades, offsets, panel_tapes
from prereg.strategies.asset_costs import costs_of
from prereg.strategies.features import names
from prereg.strategies.learning.judging import EventOutcomes, Judge
from prereg.strategies.learning.labels import Labels, labels
from prereg.strategies.learning.learner import Fitter, Learner, Predictions
from prereg.strategies.learning.records import FitRecord
from prereg.strategies.learning.splits import TooShortError
from prereg.strategies.live.tapes import live_tape, stand_in_weights
from prereg.strategies.offsets import Sequences
from prereg.strategies.portfolios import targets
from prereg.strategies.sorting import GroupSeries, Sort, Sorter
from prereg.strategies.user_code.loading import UserCode

if TYPE_CHECKING:
    from prereg.strategies.user_code.reuse import SavedTapes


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
    account_for_groups: Callable[[], GroupSeries] | None = None
    """For a sort, returns what each group held and earned. Only a run that keeps that record pays for it."""


class Backtest:
    """A plan's strategies on one panel. Results depend on nothing else, so a null can run it again on other prices."""

    def __init__(
        self,
        plan: Plan,
        panel: Panel,
        code: UserCode,
        saved_tapes: "SavedTapes | None" = None,
        *,
        may_start_empty: bool = False,
    ) -> None:
        """`may_start_empty` lets an expression score no asset at its first decision, and hold cash until it does."""
        self.plan = plan
        self.protocol = plan.protocol
        self.panel = panel
        self.code = code
        self.saved_tapes = saved_tapes
        self.market = Market(panel, costs_of(self.protocol, panel, code))
        self.evaluator = names.evaluator(self.protocol, panel, code)
        self._may_start_empty = may_start_empty
        self._sorter = Sorter(panel, self.evaluator, may_be_empty=may_start_empty)
        self._labels: dict[str, Labels] = {}
        self._learners: dict[str, dict[int, Learner]] = {}
        self._sequences: dict[Schedule, Sequences] = {}
        self._written_out: dict[str, ExpressionStrategy] = {}
        self._latest_scores: dict[str, dict[bytes, PackedFloats]] = {}
        """Those of one expression, by their rows. A grid's neighbours often differ only in their portfolios."""

    @property
    def rows(self) -> Rows:
        """The rows of the protocol's own schedule, which buy-and-hold follows."""
        return self.rows_of(BUY_AND_HOLD)

    def sequences_of(self, name: str) -> Sequences:
        """Return the rows on which a strategy or buy-and-hold decides, at each offset of its schedule."""
        schedule = schedule_of(self.protocol, name)
        if schedule not in self._sequences:
            self._sequences[schedule] = offsets.sequences_of(self.protocol, schedule, self.panel)
        sequences = self._sequences[schedule]
        gives_every_weight = isinstance(self.protocol.strategies.get(name), PythonStrategy | TapeStrategy)
        is_sparse = not gives_every_weight and not self.panel.layout.is_dense
        decisions = sum(map(len, sequences.values()))
        check_size(decisions, len(self.panel.firms.tickers), self.protocol.execution.tape_form, is_sparse=is_sparse)
        return sequences

    def rows_of(self, name: str) -> Rows:
        """Return the rows on which a strategy or buy-and-hold decides, at any offset."""
        return offsets.all_rows(self.sequences_of(name))

    def scorer(self, name: str) -> Scorer | None:
        """Return a strategy as scores and a portfolio, or None if it gives its weights directly."""
        strategy = self.protocol.strategies[name]
        if isinstance(strategy, Rule):
            if name not in self._written_out:
                self._written_out[name] = strategy.as_expression()
            return self._written_out[name]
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
        """Find out, before any fit, whether a strategy has the history and the labels that it needs.

        Raises:
            TooShortError: A learned strategy's folds cannot be made.
            StrategyError: An expression scores no asset at the first decision, or a label has no value.
        """
        strategy = self.scorer(name)
        if isinstance(strategy, ExpressionStrategy):
            self._check_first_scores(name, strategy)
            self.labels(strategy)
        elif isinstance(strategy, LearnedStrategy) and name not in self._learners:
            self._learners[name] = self._learners_of(name, strategy, self.sequences_of(name))

    def decide(
        self,
        name: str,
        fitter: Fitter,
        shuffle: np.random.Generator | None = None,
        variants: Sequence[Variant] | None = None,
    ) -> Iterator[Decided]:
        """Yield one checked tape for each of a strategy's seeds.

        Args:
            name: The strategy.
            fitter: Runs a learned strategy's fits.
            shuffle: For the shuffled-label control, what displaces a model's training labels.
            variants: If only these will be accounted for, the tapes leave out the offsets that none of them trades.
        """
        schedule = schedule_of(self.protocol, name)
        wanted = {0, *(own_offset(variant, schedule) for variant in variants or self.protocol.variants)}
        sequences = {offset: rows for offset, rows in self.sequences_of(name).items() if offset in wanted}
        strategy = self.scorer(name)
        if isinstance(strategy, LearnedStrategy):
            yield from self._decide_by_model(name, strategy, sequences, fitter, shuffle)
        elif isinstance(strategy, ExpressionStrategy):
            self._check_first_scores(name, strategy)
            scores = [self._expression_scores(strategy, self._scored_rows(name, offset)) for offset in sequences]
            predictions = Predictions(self.evaluator.packed(strategy.score))
            yield self._from_scores(name, strategy, DETERMINISTIC, predictions, sequences, scores)
        elif isinstance(self.protocol.strategies[name], LiveStrategy):
            yield Decided(DETERMINISTIC, self._live_tape(name))
        else:
            # This imports pandas, which the other strategies do without.
            from prereg.strategies.users_tapes import UsersTapes

            users_tapes = UsersTapes(self.plan, self.panel, self.market, self.code, self.saved_tapes)
            for seed in seed_names(self.protocol.strategies[name]):
                yield Decided(seed, users_tapes.tape(name, seed, sequences))

    def accounts(self, name: str, tape: Tape, variant: Variant) -> Accounts:
        """Account for a tape under one variant. `name` is its strategy's, or buy-and-hold's."""
        return self.accounts_of_each([(name, tape)], variant)[0]

    def accounts_of_each(self, tapes: Sequence[tuple[str, Tape]], variant: Variant) -> list[Accounts]:
        """Do the same for several tapes, each with its strategy's name. Small ones take less time together."""
        found = {}
        rebalanced = {}
        for number, (name, tape) in enumerate(tapes):
            traded = self._traded(name, tape, variant)
            strategy = self.protocol.strategies.get(name)
            label = label_of(strategy) if strategy else None
            if isinstance(label, BarrierLabel):
                widths = self.evaluator.packed(label.width)
                found[number] = barrier_trades.accounts(self.market, traded, widths, label.sessions, variant)
            else:
                rebalanced[number] = traded
        found.update(zip(rebalanced, replay_each(list(rebalanced.values()), self.market, variant), strict=True))
        return [found[number] for number in range(len(tapes))]

    def _traded(self, name: str, tape: Tape, variant: Variant) -> Tape:
        """Return the decisions that a variant trades, with the panel's columns."""
        if "every_offset" in self.protocol.switches:
            own_rows = self._rows_at(name, variant.offset_sessions)
            tape = tape.only(np.isin(self.panel.rows_of(tape.dates), own_rows))
        return panel_tapes.by_firm(self.panel, tape)

    def tape(self, rows: Rows, weights: Floats | PackedFloats) -> Tape:
        """Return the tape of weights that were decided on these rows, and have a column for each of the panel's."""
        by_ticker = self.panel.firms.by_ticker(Packed.of(weights))
        return panel_tapes.of_tickers(self.panel, rows, by_ticker, self.protocol.execution.max_gross)

    def _rows_at(self, name: str, offset: int) -> Rows:
        """Return the rows of a strategy's schedule at one offset, history included."""
        return offsets.rows_at(self.protocol, schedule_of(self.protocol, name), self.panel, offset)

    def _sample_rows(self, name: str, strategy: Scorer, offset: int) -> Rows:
        """Return the rows, history included, whose labels a strategy is trained and judged on."""
        if strategy.sample == "schedule":
            return self._rows_at(name, offset)
        return np.arange(len(self.panel.dates))

    def _scored_rows(self, name: str, offset: int) -> Rows:
        """Return the rows whose scores a portfolio is given. A sort forms cohorts in the history too."""
        if self.protocol.sort_of(name):
            return self._rows_at(name, offset)
        return self.sequences_of(name)[offset]

    def _learners_of(self, name: str, strategy: LearnedStrategy, sequences: Sequences) -> dict[int, Learner]:
        """Return a learner for each offset that has training rows of its own. The others trade the baseline's fits."""
        outcomes = self.labels(strategy)
        assert outcomes is not None
        learners = {}
        for offset in sequences if strategy.sample == "schedule" else [0]:
            rows = self._sample_rows(name, strategy, offset)
            # A decision before the window needs a prediction too, from a fit that ends before it.
            panel = self.panel
            if sequences[offset][0] < panel.first_evaluated:
                panel = replace(panel, first_evaluated=int(sequences[offset][0]))
            try:
                learners[offset] = Learner(name, strategy, panel, self.evaluator, outcomes, rows)
            except TooShortError as short:
                whose = f"at offset {offset} of every_offset, " if offset else ""
                raise TooShortError(f"{whose}{short}") from None
        return learners

    def _decide_by_model(
        self,
        name: str,
        strategy: LearnedStrategy,
        sequences: Sequences,
        fitter: Fitter,
        shuffle: np.random.Generator | None,
    ) -> Iterator[Decided]:
        """Fit the baseline's models and then any other offset's. Only the baseline's are judged and recorded."""
        learners = self._learners.pop(name, None) or self._learners_of(name, strategy, sequences)
        round_trip_cost = partial(self._round_trip_cost, strategy)
        baseline = learners.pop(0).predict(fitter, self.code, round_trip_cost, shuffle)
        scores: dict[str, list[PackedFloats]] = {seed: [] for seed in seed_names(strategy)}
        for offset in sequences:
            learned = baseline
            if offset in learners:
                learned = learners.pop(offset).predict(fitter, self.code, round_trip_cost, shuffle)
            for seed, predictions in learned.by_seed.items():
                scores[seed].append(predictions.scores.rows(self._scored_rows(name, offset)))
        for seed in seed_names(strategy):
            decided = self._from_scores(name, strategy, seed, baseline.by_seed.pop(seed), sequences, scores.pop(seed))
            yield replace(decided, describe_fits=baseline.describe_fits)

    def _check_first_scores(self, name: str, strategy: ExpressionStrategy) -> None:
        if self._may_start_empty:
            return
        first_rows = self.rows_of(name)[:1]
        scores = self._expression_scores(strategy, first_rows)
        first_row = first_rows[0]
        if np.isnan(scores.cells).all():
            fault = f"Strategy {name} on {self.panel.dates[first_row]}: no asset has a score at the first decision."
            remedy = f"There are {first_row} earlier rows. Start the data earlier, or shorten the lookback."
            raise StrategyError(fault, remedy, record=fault)

    def _expression_scores(self, strategy: ExpressionStrategy, rows: Rows) -> PackedFloats:
        """Return the scores that are traded on some rows: those of the eligible assets, late ones included."""
        by_rows = self._latest_scores.get(strategy.score, {})
        self._latest_scores = {strategy.score: by_rows}
        key = rows.tobytes()
        if key not in by_rows:
            scores = self.evaluator.carried(strategy.score, rows, self.panel.late_members, self.panel.eligible)
            by_rows[key] = _only_where(self.panel.eligible.rows(rows), scores)
            by_rows[key].cells.flags.writeable = False
        return by_rows[key]

    def _live_tape(self, name: str) -> Tape:
        """Return the checked tape of a `live` strategy's commitments, or a stand-in if the plan is not frozen."""
        if self.plan.live is None:
            rows = self.rows_of(name)
            return self.tape(rows, stand_in_weights(self.panel.eligible.rows(rows), self.protocol.execution.max_gross))
        dates = self.panel.dates[self.panel.first_evaluated :]
        tape = live_tape(self.plan.live.of_tape(name, DETERMINISTIC), self.protocol, dates, self.panel.firms.tickers)
        check_weights(tape, self.protocol.execution, name)
        return tape

    def _from_scores(
        self,
        name: str,
        strategy: Scorer,
        seed: str,
        predictions: Predictions,
        sequences: Sequences,
        traded: Sequence[PackedFloats],
    ) -> Decided:
        """Make a checked tape from the scores that each sequence trades, and judge the predictions if asked to."""
        portfolio = strategy.portfolio
        outcomes = self.labels(strategy)
        taken = None
        account_for_groups = None
        if isinstance(portfolio, TradesPortfolio):
            assert outcomes is not None
            taken = barrier_trades.events_taken(portfolio, predictions, outcomes)
            max_gross = self.protocol.execution.max_gross
            rows = self.rows_of(name)
            tape = self.tape(rows, barrier_trades.weights(portfolio, taken, outcomes, rows, max_gross))
        elif isinstance(portfolio, SortPortfolio):
            sorts = [
                self._sorter.sort(name, strategy, scores, self._scored_rows(name, offset), rows)
                for (offset, rows), scores in zip(sequences.items(), traded, strict=True)
            ]
            spreads = [sort.spread for sort in sorts]
            tape = self.tape(offsets.all_rows(sequences), offsets.interleaved(self.panel, sequences, spreads))
            account_for_groups = partial(self._group_series, name, sorts[0], sequences[0])
        else:
            weights = [scores.map(partial(targets.weights, portfolio)) for scores in traded]
            tape = self.tape(offsets.all_rows(sequences), offsets.interleaved(self.panel, sequences, weights))
        check_weights(tape, self.protocol.execution, name)
        if outcomes is None or strategy.label is None or self.protocol.scoring is None:
            return Decided(seed, tape, account_for_groups=account_for_groups)

        rows = self._sample_rows(name, strategy, offset=0)
        rows = rows[rows >= self.panel.first_evaluated]
        dates = self.panel.dates[rows]
        round_trip_cost = partial(self._round_trip_cost, strategy)
        judge = Judge(name, strategy.label, outcomes, self.protocol.scoring, rows, dates, round_trip_cost)
        # A late asset's score is an old one, and no prediction from that row.
        judgement = judge.judge(_only_where(self.panel.members, predictions.scores), taken)
        return Decided(seed, tape, judgement.scores, judgement.events, account_for_groups=account_for_groups)

    def _round_trip_cost(self, strategy: Scorer, events: Cells) -> Floats:
        assert isinstance(strategy.portfolio, TradesPortfolio)
        return trades.round_trip_costs(self.market, self.protocol.baseline, strategy.portfolio.weight, events)

    def _group_series(self, name: str, sort: Sort, rows: Rows) -> GroupSeries:
        """Account for each of a sort's groups as the baseline would, but with no costs."""
        variant = replace(self.protocol.baseline, cost_bps=0.0, financing_bps_per_year=0.0, impact=None)
        dates = self.panel.dates[rows]
        return sort.series(dates, lambda weights: self.accounts(name, self.tape(rows, weights), variant))


def _only_where(mask: PackedMask, scores: PackedFloats) -> PackedFloats:
    return scores if mask.cells.all() else scores.with_cells(np.where(mask.cells, scores.cells, np.nan))
