"""Runs strategies again on jittered copies of the auditor's prices, to see which decisions noise alone can flip."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from prereg.analysis.grid_series import GridSeries
from prereg.analysis.panel_run import TapeKey
from prereg.engines.positions import Positions
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates
from prereg.marketdata.layout import Mask
from prereg.protocol.errors import NotRepeatableError
from prereg.protocol.plan import runs_user_code
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.inference import Metric
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy
from prereg.runner.grids import add_grids
from prereg.runner.pipeline import Computed, Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.reproduction import noise
from prereg.runner.reproduction.perturbation import perturbed
from prereg.runner.reproduction.rounding import Rounding
from prereg.strategies.learning.learner import Fitter

WEIGHT = 1e-4
"""A decision is flipped if any of its weights differs by more than this."""
CHAOTIC_SHARE = 0.2
CHAOTIC_SHARPE = 0.05
"""A model is chaotic if jitter alone flips a larger share of its decisions, or moves its Sharpe ratio further."""
Weights = dict[TapeKey, csr_array]
"""For each of a strategy's tapes, its weights by decision and symbol."""


def weights_of(positions: Positions) -> csr_array:
    """A tape's weights by decision and symbol, in a matrix that stores only those that are not zero."""
    shape = (len(positions.dates), len(positions.symbols))
    return csr_array((positions.weights, positions.columns.astype(np.intp), positions.starts), shape=shape)


def with_every_decision(positions: Positions, dates: Dates) -> Positions:
    """A rule's tape on all these dates and its own, with one more symbol whose weight is 1 where it made no trade."""
    every_date = np.union1d(dates, positions.dates)
    trades = np.isin(every_date, positions.dates)
    weights = np.zeros((len(every_date), len(positions.symbols) + 1))
    weights[trades, :-1] = positions.dense(0, len(positions.dates))
    weights[~trades, -1] = 1
    return Tape(every_date, (*positions.symbols, "(no trade)"), weights, positions.max_gross).positions()


def flipped_decisions(ours: Weights, theirs: Weights) -> dict[TapeKey, Mask]:
    """For each tape, which decisions differ."""
    return {key: abs(ours[key] - theirs[key]).max(axis=1).toarray() > WEIGHT for key in ours}


def count_flips(flips: Mapping[TapeKey, Mask]) -> int:
    """How many decisions differ, over all tapes."""
    return sum(int(flipped.sum()) for flipped in flips.values())


def count_decisions(flips: Mapping[TapeKey, Mask]) -> int:
    """How many decisions there are, over all tapes."""
    return sum(len(flipped) for flipped in flips.values())


@dataclass(frozen=True)
class Movement:
    """What one jitter did to one strategy."""

    weights: Weights
    flips: dict[TapeKey, Mask]
    sharpe_change: float
    """Absolute."""


class Jitters:
    """Jittered runs of a panel's strategies, each made once, when first asked for.

    Args:
        pipeline: The plan on the auditor's prices.
        computed: What it gave on those prices as they are.
        fitter: Fits a learned strategy's models.
        rounding: How coarse the prices are.
        same_prices: Whether they are the author's very prices. The jitter then stands only for another processor.
    """

    def __init__(
        self, pipeline: Pipeline, computed: Computed, fitter: Fitter, rounding: Rounding, *, same_prices: bool
    ) -> None:
        self.rounding = rounding
        self._pipeline = pipeline
        self._computed = computed
        self._fitter = fitter
        self._same_prices = same_prices
        self._runs: dict[tuple[str, int], Computed] = {}
        self._repeated: set[str] = set()
        self.chaotic: dict[str, str] = {}
        """For each model that has been seen to be chaotic, a sentence that says so."""

    def is_learned(self, strategy: str) -> bool:
        """Whether a strategy is a fitted model, and not a rule."""
        return isinstance(self._pipeline.protocol.strategies[strategy], LearnedStrategy)

    def comparable(self, strategy: str, positions: Positions) -> Positions:
        """One of a strategy's tapes, in a shape that does not depend on when a rule chose not to trade."""
        pipeline = self._pipeline
        if not isinstance(pipeline.protocol.strategies[strategy], PythonStrategy):
            return positions
        return with_every_decision(positions, pipeline.panel.dates[pipeline.backtest.rows_of(strategy)])

    def tapes(self, strategy: str, computed: Computed) -> dict[TapeKey, Positions]:
        """A strategy's tapes in a run, each in that shape."""
        own = {key: stored for key, stored in computed.tapes.items() if key[0] == strategy}
        return {key: self.comparable(strategy, stored.positions()) for key, stored in own.items()}

    def count(self, strategy: str) -> int:
        """How many jitters a strategy may be given."""
        return noise.MODEL_JITTERS if self.is_learned(strategy) else noise.RULE_JITTERS

    def statistic(self, computed: Computed, strategy: str, metric: Metric) -> float:
        """A strategy's baseline return or Sharpe ratio in a run, or zero if it is undefined."""
        value = computed.series.statistic(self._pipeline.protocol, (strategy, BASELINE, metric))
        return float(np.nan_to_num(value))

    def movement(self, strategy: str, number: int) -> Movement:
        """What jitter `number` does to a strategy."""
        return self._movement(strategy, self._run(strategy, number))

    def all_together(self, strategies: list[str], number: int) -> Computed:
        """Every strategy under one jitter. The nulls are not run again, and keep the draws that they have."""
        whole = Computed(replace(self._pipeline.empty_series(), reruns=self._computed.series.reruns))
        for strategy in strategies:
            part = self._run(strategy, number)
            whole.series.accounts.update(part.series.accounts)
            whole.series.scores.update(part.series.scores)
            whole.series.selections.update(part.series.selections)
            whole.series.groups.update(part.series.groups)
            whole.series.slopes.update(part.series.slopes)
            whole.fits.extend(part.fits)
            if strategy in self._computed.series.grids:
                whole.series.grids[strategy] = self._grid(strategy, number, part)
        return whole

    def _grid(self, strategy: str, number: int, part: Computed) -> GridSeries:
        """A strategy's grid under one jitter. It is large and needed once, so it is not kept."""
        pipeline = self._perturbed(strategy, number)
        with_grid = replace(part, series=replace(part.series, grids={}), findings=dict(part.findings))
        add_grids(with_grid, pipeline, self._fitter, Watcher())
        return with_grid.series.grids[strategy]

    def _run(self, strategy: str, number: int) -> Computed:
        if (strategy, number) not in self._runs:
            pipeline = self._perturbed(strategy, number)
            jittered = pipeline.compute([strategy], self._fitter, Watcher())
            self._check_repeats(strategy, pipeline, jittered)
            self._runs[strategy, number] = jittered
            if self.is_learned(strategy) and strategy not in self.chaotic:
                self._note_if_chaotic(strategy, self._movement(strategy, jittered))
        return self._runs[strategy, number]

    def _check_repeats(self, strategy: str, pipeline: Pipeline, jittered: Computed) -> None:
        """Repeat the first jitter that flips a decision of the user's code, to see that the prices did it, not chance.

        Raises:
            NotRepeatableError: The same jittered prices gave other decisions.
        """
        protocol = pipeline.protocol
        if strategy in self._repeated or not runs_user_code(protocol, protocol.strategies[strategy]):
            return
        first = self._movement(strategy, jittered)
        if not count_flips(first.flips):
            return
        for _ in range(noise.REPEATS):
            again = self._movement(strategy, pipeline.compute([strategy], self._fitter, Watcher()))
            if count_flips(flipped_decisions(first.weights, again.weights)):
                raise NotRepeatableError(f"Strategy {strategy} decides differently each time, on the same prices.")
        self._repeated.add(strategy)

    def _perturbed(self, strategy: str, number: int) -> Pipeline:
        """The pipeline on the jittered copy of this number, whose noise suits the strategy."""
        if self._same_prices:
            return perturbed(self._pipeline, number, noise.SAME_PRICES_NOISE, self.rounding)
        if self.is_learned(strategy):
            return perturbed(self._pipeline, number, noise.MODEL_NOISE, self.rounding)
        return perturbed(self._pipeline, number, noise.RULE_NOISE, self.rounding, noise.RULE_ROUNDING_SCALE)

    def _movement(self, strategy: str, jittered: Computed) -> Movement:
        weights = {key: weights_of(tape) for key, tape in self.tapes(strategy, jittered).items()}
        unjittered = {key: weights_of(tape) for key, tape in self.tapes(strategy, self._computed).items()}
        change = self.statistic(jittered, strategy, "sharpe") - self.statistic(self._computed, strategy, "sharpe")
        return Movement(weights, flipped_decisions(unjittered, weights), abs(change))

    def _note_if_chaotic(self, strategy: str, movement: Movement) -> None:
        share = count_flips(movement.flips) / count_decisions(movement.flips)
        if share > CHAOTIC_SHARE or movement.sharpe_change > CHAOTIC_SHARPE:
            self.chaotic[strategy] = (
                f"{strategy} is chaotic: noise alone flips {share:.1%} of its decisions, and moves its Sharpe ratio by "
                f"{movement.sharpe_change:.2f}. Only the author's own prices and libraries can establish its figures."
            )
