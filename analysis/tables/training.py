"""Tables of the models' fits: what each trained on, and what it chose.

A fold is one split of the dates into a training period and a test period. Each seed fits a model in each fold.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.tables.columns import Seed
from prereg.analysis.tables.spec import table
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.strategies.learning.records import FitRecord


@dataclass(frozen=True, kw_only=True)
class FitDiagnosticsRow:
    """The size of one seed's training sets."""

    strategy: str
    seed: Seed
    first_training_rows: int
    minimum_training_rows: int
    maximum_training_rows: int
    minimum_training_months: int
    maximum_training_months: int


@table(FitDiagnosticsRow, keys=("strategy", "seed"), stage="decisions", version=1, even_if_empty=True)
def learned_fit_diagnostics(analysis: Analysis) -> Iterator[FitDiagnosticsRow]:
    """How much each seed's fits trained on."""
    by_seed: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in analysis.notes.fits:
        by_seed[fit.strategy, fit.seed].append(fit)
    for (strategy, seed), seed_fits in by_seed.items():
        rows = [fit.training_rows for fit in seed_fits]
        months = [fit.training_months for fit in seed_fits]
        yield FitDiagnosticsRow(
            strategy=strategy,
            seed=str(seed),
            first_training_rows=rows[0],
            minimum_training_rows=min(rows),
            maximum_training_rows=max(rows),
            minimum_training_months=min(months),
            maximum_training_months=max(months),
        )


@dataclass(frozen=True, kw_only=True)
class FitRow:
    """One fit of one model."""

    strategy: str
    seed: Seed
    asset: str | None
    """Blank if one model serves all the assets."""
    fold: int
    train_start: date
    train_end: date
    label_end: date
    test_start: date
    test_end: date
    training_rows: int
    training_dates: int
    held_out_rows: int
    chosen_parameters: str
    threshold: float | None


@table(FitRow, keys=("strategy", "seed", "asset", "fold"), stage="decisions", version=1)
def fits(analysis: Analysis) -> Iterator[FitRow]:
    """Every fit's dates, and what it chose. With no held-out rows, a fit is uncalibrated."""
    for fit in analysis.notes.fits:
        yield FitRow(
            strategy=fit.strategy,
            seed=str(fit.seed),
            asset=fit.asset,
            fold=fit.fold,
            train_start=fit.train_start,
            train_end=fit.train_end,
            label_end=fit.label_end,
            test_start=fit.test_start,
            test_end=fit.test_end,
            training_rows=fit.training_rows,
            training_dates=fit.training_dates,
            held_out_rows=fit.held_out_rows,
            chosen_parameters=json.dumps(fit.chosen) if fit.chosen else "",
            threshold=fit.threshold,
        )


@dataclass(frozen=True, kw_only=True)
class ImportanceRow:
    """One feature's importance in one fold."""

    strategy: str
    fold: int
    feature: str
    test_start: date
    importance: float


@table(ImportanceRow, keys=("strategy", "fold", "feature"), stage="decisions", version=1)
def feature_importance(analysis: Analysis) -> Iterator[ImportanceRow]:
    """Coefficients, or the library's feature importances, in each fold, averaged over seeds and assets."""
    by_fold: dict[tuple[str, int], list[FitRecord]] = defaultdict(list)
    for fit in analysis.notes.fits:
        if fit.importance:
            by_fold[fit.strategy, fit.fold].append(fit)
    for (name, fold), fold_fits in by_fold.items():
        strategy = analysis.protocol.strategies[name]
        features = strategy.features if isinstance(strategy, LearnedStrategy) else ()
        means = np.mean([fit.importance for fit in fold_fits], axis=0).tolist()
        test_start = fold_fits[0].test_start
        for feature, mean in zip(features, means, strict=True):
            yield ImportanceRow(strategy=name, fold=fold, feature=feature, test_start=test_start, importance=mean)


TABLES = (learned_fit_diagnostics, fits, feature_importance)
