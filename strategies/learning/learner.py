"""A learned strategy's observations, the fits that they need, and the predictions that come back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel, Rows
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
    """By row and symbol, with NaN where there is none."""

    scores: Floats
    thresholds: Floats | None = None
    """Where a rule chooses the threshold, the one that applies to each score."""


@dataclass(frozen=True)
class _Part:
    """One fold of one model. `train` and `test` are positions among all observations; the rest, among `train`."""

    number: int
    asset: int | None
    train: Rows
    test: Rows
    fit: Rows
    held_out: Rows
    inner: tuple[tuple[Rows, Rows], ...]


class Learner:
    """Builds every split at once, so that one which cannot be made is refused before any fit."""

    def __init__(
        self,
        name: str,
        strategy: LearnedStrategy,
        panel: Panel,
        evaluator: Evaluator,
        labels: Labels,
        sample_rows: Rows,
        decision_rows: Rows,
    ) -> None:
        self.name, self.strategy, self.panel = name, strategy, panel
        rows = np.union1d(sample_rows, decision_rows)
        if isinstance(strategy.split, HoldoutSplit):
            rows = rows[panel.dates[rows] >= np.datetime64(strategy.split.train_start)]
        usable = panel.members[rows] if labels.sides is None else labels.sides[rows] != 0
        since = int(rows.min(initial=len(panel.dates)))
        features = [evaluator.evaluate(text, since)[rows - since] for text in strategy.features]
        for values in features:
            usable &= ~np.isnan(values)
        positions, self.columns = np.nonzero(usable)
        self.rows = rows[positions]
        self.x = np.empty((len(positions), len(features)))
        for column, values in enumerate(features):
            self.x[:, column] = values[usable]
        cells = self.rows, self.columns
        self.y, self.returns, self.ends = labels.values[cells], labels.returns[cells], labels.ends[cells]
        self.parts = list(self._parts(np.isin(rows, sample_rows)[positions]))

    def _parts(self, sampled: np.ndarray) -> Iterator[_Part]:
        groups: dict[int | None, Rows] = {None: np.arange(len(self.rows))}
        if self.strategy.pooling == "per_asset" and (self.rows >= self.panel.first_evaluated).any():
            order = np.argsort(self.columns, kind="stable")
            assets, starts = np.unique(self.columns[order], return_index=True)
            every = zip(assets.tolist(), np.split(order, starts[1:]), strict=True)
            # An asset that left before the evaluation needs no model.
            groups = {asset: own for asset, own in every if self.rows[own[-1]] >= self.panel.first_evaluated}
        for asset, own in groups.items():
            spans = splits.Spans(self.rows[own], self.ends[own], sampled[own], ~np.isnan(self.y[own]))
            try:
                for fold in splits.folds(self.strategy.split, spans, self.panel):
                    yield self._nested(fold.number, asset, own[fold.train], own[fold.test])
            except splits.TooShortError as short:
                whose = "" if asset is None else f"for {self.panel.symbols[asset]}, "
                raise splits.TooShortError(f"{whose}{short}") from None

    def _nested(self, number: int, asset: int | None, train: Rows, test: Rows) -> _Part:
        calibration, search = self.strategy.calibration, self.strategy.search
        fit, held_out = np.arange(len(train)), np.arange(0)
        if calibration:
            earlier, later = splits.held_out(calibration, self.rows[train], self.ends[train])
            if len(later) >= calibration.minimum_rows and np.ptp(self.y[train[later]]):
                fit, held_out = earlier, later
            elif self._threshold_rule and len(later) < calibration.minimum_rows:
                raise splits.TooShortError(f"{len(later)} held-out rows are too few to choose a threshold on")
        inner = splits.inner_folds(search.folds, self.rows[train[fit]], self.ends[train[fit]]) if search else ()
        return _Part(number, asset, train, test, fit, held_out, inner)

    @property
    def _threshold_rule(self) -> ThresholdRule | None:
        portfolio = self.strategy.portfolio
        rule = portfolio.take_at if isinstance(portfolio, TradesPortfolio) else None
        return rule if isinstance(rule, ThresholdRule) else None

    def predict(
        self, fitter: Fitter, code: UserCode, round_trip_cost: float, shuffle: np.random.Generator | None
    ) -> tuple[dict[str, Predictions], "Callable[[], list[FitRecord]]"]:
        """Predictions by seed name, and a way to describe the fits. `shuffle` displaces each fit's training labels."""
        seeds = self.strategy.seeds
        label_rows = [part.train if shuffle is None else self._displaced(part.train, shuffle) for part in self.parts]
        fitted = list(fitter(self._jobs(label_rows, code), len(self.parts) * len(seeds)))
        by_part = [fitted[start : start + len(seeds)] for start in range(0, len(fitted), len(seeds))]
        names, thresholds = seed_names(self.strategy), {}
        predictions = {name: self._blank() for name in names}
        for index, (part, labelled_by, results) in enumerate(zip(self.parts, label_rows, by_part, strict=True)):
            cells = self.rows[part.test], self.columns[part.test]
            for name, group in zip(names, [results] if len(names) == 1 else [[r] for r in results], strict=True):
                predictions[name].scores[cells] = sum(result.predictions for result in group) / len(group)
                if (rule := self._threshold_rule) and (chosen := predictions[name].thresholds) is not None:
                    held_out = np.mean([result.held_out_predictions for result in group], axis=0)
                    net = self.returns[labelled_by[part.held_out]] - round_trip_cost
                    chosen[cells] = thresholds[index, name] = chosen_threshold(rule, held_out, net)
        return predictions, lambda: [
            self._record(part, seed, result, thresholds.get((index, names[position % len(names)])))
            for index, (part, results) in enumerate(zip(self.parts, by_part, strict=True))
            for position, (seed, result) in enumerate(zip(seeds, results, strict=True))
        ]

    def _displaced(self, train: Rows, shuffle: np.random.Generator) -> Rows:
        """Lay the assets' labels end to end, and rotate them by one random step.

        A permutation of single rows would also break the labels' overlap and their common moves, and then reruns vary
        too little: on noise with 21-session labels, a 5% test rejected a quarter of the time.
        """
        by_asset, moved = np.argsort(self.columns[train], kind="stable"), np.empty_like(train)
        moved[by_asset] = np.roll(train[by_asset], shuffle.integers(len(train)))
        return moved

    def _blank(self) -> Predictions:
        scores = np.full(self.panel.close.shape, np.nan)
        return Predictions(scores, scores.copy() if self._threshold_rule else None)

    def _jobs(self, label_rows: list[Rows], code: UserCode) -> Iterator[FitJob]:
        own_code = code if isinstance(self.strategy.model, UserFunction) else None
        for part, labelled_by in zip(self.parts, label_rows, strict=True):
            doing = f"Strategy {self.name} on {self.panel.dates[self.rows[part.test[0]]]}"
            rows = self.x[part.train], self.y[labelled_by], self.rows[part.train], self.x[part.test]
            for seed in self.strategy.seeds:
                stream = seed, part.number, part.asset or 0
                yield FitJob(doing, self.strategy, stream, *rows, part.fit, part.held_out, part.inner, own_code)

    def _record(self, part: _Part, seed: int, result: Fitted, threshold: float | None) -> FitRecord:
        train, test, dates = self.rows[part.train], self.rows[part.test], self.panel.dates
        return FitRecord(
            strategy=self.name,
            seed=seed,
            fold=part.number,
            asset=None if part.asset is None else self.panel.symbols[part.asset],
            train_start=dates[train[0]].item(),
            train_end=dates[train[-1]].item(),
            label_end=dates[self.ends[part.train].max()].item(),
            test_start=dates[test[0]].item(),
            test_end=dates[test[-1]].item(),
            training_rows=len(train),
            training_dates=len(splits.distinct(train)),
            training_months=len(np.unique(dates[splits.distinct(train)].astype("datetime64[M]"))),
            held_out_rows=len(part.held_out),
            chosen=result.chosen,
            threshold=threshold,
            importance=tuple(result.importance.tolist()),
        )
