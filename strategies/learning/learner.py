"""Turns a learned strategy into fits to be run, and their results into predictions.

An observation is one asset on one row, with all its features. Observations are numbered by row and then by symbol.
An asset that is late keeps the features of its last price. Such an observation is predicted, so that the asset can be
held, and never trains a model.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Cells, Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import Late, Panel
from prereg.protocol.spec.learning import HoldoutSplit, UserFunction
from prereg.protocol.spec.portfolios import ThresholdRule, TradesPortfolio
from prereg.protocol.spec.strategies import LearnedStrategy, seed_names
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.learning import splits
from prereg.strategies.learning.fitting import FitJob, Fitted
from prereg.strategies.learning.labels import Labels
from prereg.strategies.learning.records import FitRecord
from prereg.strategies.portfolios.targets import chosen_threshold
from prereg.strategies.user_code.loading import UserCode

Fitter = Callable[[Iterable[FitJob], int], Iterable[Fitted]]
"""Takes jobs and their count, and gives their results in the same order."""


@dataclass(frozen=True)
class Predictions:
    """By row and symbol, in the panel's layout, with NaN where there is none."""

    scores: PackedFloats
    thresholds: PackedFloats | None = None
    """Where a rule chooses the score at which to take a trade, the threshold that applies to each score."""


class Learned(NamedTuple):
    """What came of a strategy's fits."""

    by_seed: dict[str, Predictions]
    describe_fits: Callable[[], list[FitRecord]]
    """Called only where the records are kept, which a null's draws are not."""


@dataclass(frozen=True)
class _Part:
    """One fold of one model."""

    number: int
    """The fold's number."""
    asset: int | None
    """The symbol's number, if each asset has a model of its own."""
    train: Rows
    test: Rows
    """Both are numbers of observations."""
    fit: Rows
    held_out: Rows
    """Both are positions in `train`: those that the model is fitted on, and those kept to calibrate it."""
    inner: tuple[tuple[Rows, Rows], ...]
    """The folds of a search for parameters, each as earlier and later positions in `fit`."""


class _Fit(NamedTuple):
    """One part, fitted with one seed."""

    part: _Part
    seed: int
    result: Fitted
    threshold: float | None


def _feature(evaluator: Evaluator, text: str, rows: Rows, late: Late) -> Floats:
    """Return a feature's stored cells on some rows, with each late asset keeping the value from its last price."""
    if not len(rows):
        return np.empty(0)
    since = int(late.last_priced.min(initial=rows[0]))
    shifted = Late(Cells(late.cells.rows - since, late.cells.symbols), late.last_priced - since)
    return shifted.carried(evaluator.packed(text, since), rows - since).cells


class Learner:
    """A learned strategy's observations and folds.

    Attributes:
        rows: Each observation's row.
        columns: Each observation's symbol number.
        x: The features, by observation and feature.
        y: Each observation's label, or NaN if the prices end first.
        returns: The return behind each label.
        ends: The row on which each label is known.
        parts: Every fold of every model.
    """

    def __init__(
        self,
        name: str,
        strategy: LearnedStrategy,
        panel: Panel,
        evaluator: Evaluator,
        labels: Labels,
        rows: Rows,
    ) -> None:
        """Gather the observations on the rows of the strategy's sample, which include those that it trades on.

        Every fold is made here, so that one which cannot be raises `splits.TooShortError` before any fit.
        """
        self.name = name
        self.strategy = strategy
        self.panel = panel
        if isinstance(strategy.split, HoldoutSplit):
            rows = rows[panel.dates[rows] >= np.datetime64(strategy.split.train_start)]
        late = panel.late_members
        # An event is a signal on a session's own prices, so none is carried.
        late = late.only(np.isin(late.cells.rows, rows[rows >= panel.first_evaluated]) & (labels.sides is None))
        features = [_feature(evaluator, text, rows, late) for text in strategy.features]

        candidates: PackedMask | PackedFloats = labels.sides or panel.members.replaced(late.cells, True)
        candidates_on_rows = candidates.rows(rows)
        usable = candidates_on_rows.cells != 0
        for values in features:
            usable &= ~np.isnan(values)
        positions, self.columns = candidates_on_rows.with_cells(usable).nonzero()
        self.rows = rows[positions]
        self.x = np.empty((len(self.rows), len(features)))
        for column, values in enumerate(features):
            self.x[:, column] = values[usable]

        self._cells = panel.layout.positions(self.rows, self.columns)
        self.y = labels.values.cells[self._cells]
        self.returns = labels.returns.cells[self._cells]
        self.ends = labels.ends[self.rows, self.columns]
        self.parts = list(self._parts(sampled=panel.members.cells[self._cells]))

    def predict(
        self,
        fitter: Fitter,
        code: UserCode,
        round_trip_cost: Callable[[Cells], Floats],
        shuffle: np.random.Generator | None,
    ) -> Learned:
        """Fit every part with every seed, and predict its test observations.

        Args:
            fitter: Runs the fits.
            code: The study's own code, for a model that the user defines.
            round_trip_cost: Gives what entering and leaving a trade on each event costs, for choosing a threshold.
            shuffle: For the shuffled-label control, what displaces each fit's training labels.
        """
        label_sources = [self._label_sources(part.train, shuffle) for part in self.parts]
        results = iter(list(fitter(self._jobs(label_sources, code), len(self.parts) * len(self.strategy.seeds))))
        by_seed = {name: self._no_predictions() for name in seed_names(self.strategy)}
        # With one name for several seeds, their predictions are averaged.
        seeds_per_name = len(self.strategy.seeds) // len(by_seed)
        fits = []
        for part, sources in zip(self.parts, label_sources, strict=True):
            cells = self._cells[part.test]
            seeds = iter(self.strategy.seeds)
            for predictions in by_seed.values():
                group = [next(results) for _ in range(seeds_per_name)]
                predictions.scores.cells[cells] = sum(result.predictions for result in group) / len(group)
                threshold = self._threshold(group, sources[part.held_out], round_trip_cost)
                if predictions.thresholds is not None:
                    predictions.thresholds.cells[cells] = threshold
                fits.extend([_Fit(part, next(seeds), result, threshold) for result in group])
        if isinstance(self.strategy.model, UserFunction):
            code.findings.add_to_strategy(self.name, *(fit.result.findings for fit in fits))
        return Learned(by_seed, lambda: [self._record(fit) for fit in fits])

    @property
    def _threshold_rule(self) -> ThresholdRule | None:
        portfolio = self.strategy.portfolio
        if isinstance(portfolio, TradesPortfolio) and isinstance(portfolio.take_at, ThresholdRule):
            return portfolio.take_at
        return None

    def _parts(self, sampled: Mask) -> Iterator[_Part]:
        """Split each model's observations into folds. Only those that are `sampled` may be trained on."""
        for asset, own in self._observations_by_model().items():
            spans = splits.Spans(self.rows[own], self.ends[own], sampled[own], ~np.isnan(self.y[own]))
            try:
                for fold in splits.folds(self.strategy.split, spans, self.panel):
                    yield self._part(fold.number, asset, own[fold.train], own[fold.test])
            except splits.TooShortError as short:
                whose = "" if asset is None else f"for {self.panel.symbols[asset]}, "
                raise splits.TooShortError(f"{whose}{short}") from None

    def _observations_by_model(self) -> dict[int | None, Rows]:
        """Return each asset's observations by its symbol number, or all of them under None for a pooled model."""
        evaluated = self.rows >= self.panel.first_evaluated
        if self.strategy.pooling != "per_asset" or not evaluated.any():
            return {None: np.arange(len(self.rows))}
        order = np.argsort(self.columns, kind="stable")
        assets, starts = np.unique(self.columns[order], return_index=True)
        by_asset = zip(assets.tolist(), np.split(order, starts[1:]), strict=True)
        # An asset that left before the evaluation needs no model.
        return {asset: own for asset, own in by_asset if evaluated[own[-1]]}

    def _part(self, number: int, asset: int | None, train: Rows, test: Rows) -> _Part:
        """Divide a fold's training observations further, for calibration and for a search."""
        calibration = self.strategy.calibration
        fit = np.arange(len(train))
        held_out = np.arange(0)
        if calibration:
            earlier, later = splits.held_out(calibration, self.rows[train], self.ends[train])
            has_enough = len(later) >= calibration.minimum_rows
            if self._threshold_rule and not has_enough:
                raise splits.TooShortError(f"{len(later)} held-out rows are too few to choose a threshold on")
            if has_enough and np.ptp(self.y[train[later]]):
                fit = earlier
                held_out = later
        search = self.strategy.search
        inner = splits.inner_folds(search.folds, self.rows[train[fit]], self.ends[train[fit]]) if search else ()
        return _Part(number, asset, train, test, fit, held_out, inner)

    def _label_sources(self, train: Rows, shuffle: np.random.Generator | None) -> Rows:
        """Return the observation whose label each training observation gets: its own, unless labels are shuffled.

        To shuffle, lay the assets' labels end to end and rotate them by one random step. A permutation of single rows
        would also break the labels' overlap and their common moves, and then draws vary too little: on noise with
        21-session labels, a 5% test rejected a quarter of the time.
        """
        if shuffle is None:
            return train
        by_asset = np.argsort(self.columns[train], kind="stable")
        sources = np.empty_like(train)
        sources[by_asset] = np.roll(train[by_asset], shuffle.integers(len(train)))
        return sources

    def _jobs(self, label_sources: Sequence[Rows], code: UserCode) -> Iterator[FitJob]:
        """Yield one job for each part and seed. They are made lazily, since each holds a copy of its rows."""
        own_code = code if isinstance(self.strategy.model, UserFunction) else None
        for part, sources in zip(self.parts, label_sources, strict=True):
            doing = f"Strategy {self.name} on {self.panel.dates[self.rows[part.test[0]]]}"
            x = self.x.take(part.train, axis=0)
            y = self.y[sources]
            rows = self.rows[part.train]
            new = self.x.take(part.test, axis=0)
            new_rows = self.rows[part.test]
            for seed in self.strategy.seeds:
                stream = (seed, part.number, part.asset or 0)
                yield FitJob(
                    doing,
                    self.strategy,
                    stream,
                    x,
                    y,
                    rows,
                    new,
                    new_rows,
                    part.fit,
                    part.held_out,
                    part.inner,
                    own_code,
                )

    def _no_predictions(self) -> Predictions:
        layout = self.panel.layout
        scores = Packed(layout, np.full(layout.n_cells, np.nan))
        if not self._threshold_rule:
            return Predictions(scores)
        return Predictions(scores, thresholds=scores.with_cells(scores.cells.copy()))

    def _threshold(
        self, group: Sequence[Fitted], held_out: Rows, round_trip_cost: Callable[[Cells], Floats]
    ) -> float | None:
        """Choose, on the held-out observations, the score at which to take a trade, if the portfolio has a rule."""
        rule = self._threshold_rule
        if rule is None:
            return None
        probabilities = np.mean([result.held_out_predictions for result in group], axis=0)
        costs = round_trip_cost(Cells(self.rows[held_out], self.columns[held_out]))
        return chosen_threshold(rule, probabilities, self.returns[held_out] - costs)

    def _record(self, fit: _Fit) -> FitRecord:
        part = fit.part
        dates = self.panel.dates
        train_rows = self.rows[part.train]
        test_rows = self.rows[part.test]
        training_dates = dates[splits.distinct(train_rows)]
        return FitRecord(
            strategy=self.name,
            seed=fit.seed,
            fold=part.number,
            asset=None if part.asset is None else self.panel.symbols[part.asset],
            train_start=dates[train_rows[0]].item(),
            train_end=dates[train_rows[-1]].item(),
            label_end=dates[self.ends[part.train].max()].item(),
            test_start=dates[test_rows[0]].item(),
            test_end=dates[test_rows[-1]].item(),
            training_rows=len(train_rows),
            training_dates=len(training_dates),
            training_months=len(np.unique(training_dates.astype("datetime64[M]"))),
            held_out_rows=len(part.held_out),
            chosen=fit.result.chosen,
            threshold=fit.threshold,
            importance=tuple(fit.result.importance.tolist()),
        )
