"""Trains the user's own estimator in a process of its own, behind the same interface as every other model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.learning import UserFunction
from prereg.strategies.learning.search import Params
from prereg.strategies.learning.trainers import TrainedModel, fit_estimator
from prereg.strategies.user_code.loading import UserCode
from prereg.strategies.user_code.process import UserProcess, user_process


class OwnEstimator:
    """The runner's side. Its process keeps one model, the last that was trained."""

    def __init__(self, process: UserProcess, model: UserFunction, *, classify: bool) -> None:
        self.process = process
        self._params = model.params
        self._classify = classify

    def train(self, params: Params, x: Floats, y: Floats) -> TrainedModel:
        """A `Trainer`."""
        importance = self.process.call("train", {**self._params, **params}, x, y)
        return TrainedModel(self._predict, importance if len(importance) == x.shape[1] else np.empty(0))

    def _predict(self, new: Floats) -> Floats:
        predictions = self.process.call("predict", new)
        not_probabilities = self._classify and ((predictions < 0) | (predictions > 1)).any()
        if len(predictions) != len(new) or not_probabilities:
            expected = "probability" if self._classify else "number"
            fault = f"{self.process.doing}: the model did not predict one {expected} for each row."
            remedy = "Follow scikit-learn's `predict`, or `predict_proba` for a direction."
            raise StrategyError(fault, remedy, record=fault)
        return predictions


@contextmanager
def own_estimator(
    model: UserFunction, code: UserCode, doing: str, *, seed: int, classify: bool
) -> Iterator[OwnEstimator]:
    """Start a process for one fit.

    Args:
        model: Names the function that returns the estimator, and gives its parameters.
        code: The frozen files that define it.
        doing: Starts any error's message, as in "Strategy mine on 2016-01-04".
        seed: Passed to the function.
        classify: Whether the labels are 0 or 1.
    """
    with user_process(code, model, doing) as process:
        process.load(_EstimatorHandler, seed, classify)
        yield OwnEstimator(process, model, classify=classify)


class _EstimatorHandler:
    """The side in the user's process. It hands over copies, since arrays arrive read-only if they were sent so."""

    _model: TrainedModel

    def __init__(self, function: Callable[..., Any], seed: int, classify: bool) -> None:
        self._function = function
        self._seed = seed
        self._classify = classify

    def __call__(self, step: str, *arguments: Any) -> Floats:
        return self._train(*arguments) if step == "train" else self._predict(*arguments)

    def _train(self, params: Params, x: Floats, y: Floats) -> Floats:
        estimator = self._function(seed=self._seed, **params)
        self._model = fit_estimator(estimator, x.copy(), y.copy(), classify=self._classify, standardize=False)
        return self._model.importance

    def _predict(self, new: Floats) -> Floats:
        return self._model.predict(new.copy())
