"""Checks that a learned strategy's split, model and parameter search suit its label and each other.

Every fault starts with the dotted path of its key, relative to the strategy.
"""

import math
from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import (
    Baseline,
    GridSearch,
    HoldoutSplit,
    KFoldSplit,
    Range,
    ReturnLabel,
    RollingSplit,
    UserFunction,
    WalkForwardSplit,
)
from prereg.protocol.spec.strategies import LearnedStrategy

_LARGEST_GRID = 10_000
_LARGEST_BOUND = 1e18
_MODELS_WITHOUT_FEATURES = ("random", "majority")
_CLASSIFIERS = ("logistic", "mean_rule")
_REGRESSORS = ("least_squares", "ridge", "lasso", "elastic_net")
_REGRESSION_SCORES = ("ic", "squared_error")


def learning_faults(protocol: Protocol, strategy: LearnedStrategy) -> Iterator[str]:
    """Yield a sentence for each reason why the strategy could not be trained as written."""
    yield from _split_faults(protocol, strategy)
    yield from _model_faults(strategy)
    yield from _search_faults(strategy)


def _split_faults(protocol: Protocol, strategy: LearnedStrategy) -> Iterator[str]:
    """Check that the split into training and test dates leaves something to train on."""
    split = strategy.split
    if isinstance(split, RollingSplit) and split.window_dates < split.minimum_training_dates:
        yield "split.window_dates: less than minimum_training_dates, so no fit could ever be made"
    if isinstance(split, HoldoutSplit) and not split.train_start < split.train_end < protocol.data.evaluation_start:
        yield "split.train_end: expected a date after train_start and before data.evaluation_start"
    if isinstance(split, KFoldSplit | WalkForwardSplit) and max(split.test_folds) > split.folds:
        yield f"split.test_folds: there are only {split.folds} folds"
    if isinstance(split, WalkForwardSplit) and 1 in split.test_folds:
        yield "split.test_folds: fold 1 has no earlier fold to train on"


def _model_faults(strategy: LearnedStrategy) -> Iterator[str]:
    """Check that the model has its inputs, and predicts the kind of thing that the label is."""
    model = strategy.model
    is_regression = isinstance(strategy.label, ReturnLabel)
    if not strategy.features and model.kind not in _MODELS_WITHOUT_FEATURES:
        yield "features: this model needs at least one"
    if model.kind in _CLASSIFIERS and is_regression:
        yield f"model.kind: {model.kind} needs a direction or triple_barrier label"
    if model.kind in _REGRESSORS and not is_regression:
        yield f"model.kind: {model.kind} needs a return or log_return label"
    if strategy.calibration and is_regression:
        yield "calibration: only probabilities are calibrated, and a return label gives none; remove it"
    if isinstance(model, UserFunction):
        searches_seed = strategy.search is not None and "seed" in strategy.search.space
        if "seed" in model.params or searches_seed:
            yield "model.params.seed: `seeds` already sets it"


def _search_faults(strategy: LearnedStrategy) -> Iterator[str]:
    """Check the score and the space of the search for the model's parameters, if there is one."""
    search = strategy.search
    if search is None:
        return
    model = strategy.model
    if isinstance(model, Baseline):
        yield "search: a baseline has no parameters; remove the search"
    if isinstance(strategy.label, ReturnLabel) != (search.score in _REGRESSION_SCORES):
        yield f"search.score: {search.score} does not suit a {strategy.label.kind} label"
    if search.score == "ic" and strategy.pooling == "per_asset":
        yield "search.score: ic compares assets, so it needs a pooled model"
    if isinstance(search, GridSearch):
        combinations = math.prod(len(values) for values in search.space.values())
        if combinations > _LARGEST_GRID:
            yield f"search.space: more than {_LARGEST_GRID:,} combinations"
    for name, values in search.space.items():
        if not isinstance(model, Baseline) and name in model.params:
            yield f"search.space.{name}: model.params already fixes it; keep one of the two"
        if isinstance(values, Range) and not _can_be_sampled(values):
            yield f"search.space.{name}: expected low below high, and above zero on a log scale"


def _can_be_sampled(values: Range) -> bool:
    floor = 0 if values.log else -_LARGEST_BOUND
    return floor < values.low < values.high < _LARGEST_BOUND
