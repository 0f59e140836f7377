"""One fit: chooses parameters, trains a model, predicts, and calibrates the predictions.

A fit is a pure function of its `FitJob`, which carries all the data that it needs. So a job can be sent to a worker
process, and its result can be cached under the job's hash.
"""

import hashlib
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.learning import Baseline, UserFunction
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.strategies.learning import scoring, trainers
from prereg.strategies.learning.estimators import is_classification
from prereg.strategies.learning.search import Params, best_params
from prereg.strategies.learning.trainers import TrainedModel, Trainer
from prereg.strategies.user_code.loading import UserCode

# Isotonic regression can answer exactly 0 or 1, a certainty that a few held-out rows cannot justify.
_LOWEST_ISOTONIC_PROBABILITY = 0.001
_HIGHEST_ISOTONIC_PROBABILITY = 0.999
# Parameters whose score is undefined rank below all others.
_WORST_SCORE = -1e300


@dataclass(frozen=True)
class FitJob:
    """All that one model needs for one fold and one seed. An observation is one asset on one date."""

    doing: str
    """Starts any error's message, as in "Strategy ridge on 2016-01-04"."""
    strategy: LearnedStrategy
    stream: tuple[int, int, int]
    """The seed, the fold's number and the asset's (0 if pooled). Together they give each fit its own random stream."""
    x: Floats
    """The features to train on: observations x features, in order of date."""
    y: Floats
    """The label of each training observation."""
    rows: Rows
    """The date of each training observation, as a row of the panel."""
    new: Floats
    """The features to predict from: observations x features, in order of date."""
    fit: Rows
    """The positions in `x` that the model is trained on: all of them, unless some are held out."""
    held_out: Rows
    """The positions in `x` that are kept back to calibrate on, or to choose a threshold on. It may be empty."""
    inner: tuple[tuple[Rows, Rows], ...]
    """For each fold of a search, the positions in `x[fit]` to train on, and then those to validate on."""
    code: UserCode | None
    """The frozen files, if the model is the user's own."""

    @property
    def seed(self) -> int:
        """The seed of the model, and of the search."""
        return self.stream[0]

    def sha256(self, environment: str) -> str:
        """Hash all that the result depends on. Costs and portfolios are not among it, so changing them refits nothing.

        Args:
            environment: Identifies the installed software, which can change a result too.
        """
        design = self.strategy.model_dump_json(
            include={"model": True, "search": True, "calibration": True, "label": {"kind"}}
        )
        code_sha256 = self.code.frozen.sha256 if self.code else None
        digest = hashlib.sha256(f"{environment}{design}{self.stream}{code_sha256}".encode())
        arrays = [self.x, self.y, self.rows, self.new, self.fit, self.held_out]
        for search_fold in self.inner:
            arrays.extend(search_fold)
        for array in arrays:
            digest.update(str(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Fitted:
    """The result of a fit. The model itself is not kept."""

    predictions: Floats
    """One for each row of the job's `new`."""
    held_out_predictions: Floats
    """One for each of the job's held-out observations."""
    importance: Floats
    """Coefficients, or the library's feature importances. Empty if it has neither."""
    chosen: Params
    """The parameters that the search chose. Empty without a search."""


def fit(job: FitJob) -> Fitted:
    """Run one job. Raises `StrategyError` if the model fails, or its predictions cannot be used."""
    x = job.x
    y = job.y
    if len(job.fit) != len(job.y):
        x = x[job.fit]
        y = y[job.fit]
    # The held-out observations are predicted in the same call as the new ones, after them.
    to_predict = job.new
    if len(job.held_out):
        to_predict = np.concatenate([job.new, job.x[job.held_out]])

    with _trainer(job) as train:
        chosen: Params = {}
        search = job.strategy.search
        if search:
            score = partial(_cross_validate, job, train, search.score, x, y)
            chosen = best_params(search, job.seed, score)
        model = train(chosen, x, y)
        predictions = model.predict(to_predict)
        _check_finite(job, predictions)
        if isinstance(job.strategy.model, UserFunction):
            _check_no_look_ahead(job, model, predictions)

    predictions = _calibrated(job, predictions)
    return Fitted(
        predictions=predictions[: len(job.new)],
        held_out_predictions=predictions[len(job.new) :],
        importance=model.importance,
        chosen=chosen,
    )


def _trainer(job: FitJob) -> AbstractContextManager[Trainer]:
    """Return the trainer for the job's kind of model."""
    model = job.strategy.model
    classify = is_classification(job.strategy)
    if isinstance(model, Baseline):
        return trainers.baseline_trainer(model, job.stream)
    if isinstance(model, UserFunction):
        assert job.code is not None
        return trainers.user_trainer(model, job.code, job.doing, seed=job.seed, classify=classify)
    searching = job.strategy.search is not None
    return trainers.library_trainer(model, job.doing, seed=job.seed, classify=classify, searching=searching)


def _cross_validate(job: FitJob, train: Trainer, measure: str, x: Floats, y: Floats, params: Params) -> float:
    """Return the mean score of `params` over the search's folds of `x` and `y`. Higher is better."""
    rows = job.rows[job.fit]
    scores = []
    for training, validation in job.inner:
        model = train(params, x[training], y[training])
        predictions = model.predict(x[validation])
        scores.append(scoring.validation_score(measure, predictions, y[validation], rows[validation]))
    return float(np.nan_to_num(np.mean(scores), nan=_WORST_SCORE))


def _check_finite(job: FitJob, predictions: Floats) -> None:
    if not np.isfinite(predictions).all():
        fault = f"{job.doing}: the model did not predict a finite number for each row."
        raise StrategyError(fault, "Check its parameters and its features' scale.", record=fault)


def _check_no_look_ahead(job: FitJob, model: TrainedModel, predictions: Floats) -> None:
    """Predict the first row alone, and the first half alone, and refuse a model whose answers then change.

    A fold's test dates are predicted in one call, so a user's estimator could read the later ones among them.
    """
    half = max(len(job.new) // 2, 1)
    for count in {1, half}:
        without_later_rows = model.predict(job.new[:count])
        if not np.allclose(without_later_rows, predictions[:count], rtol=1e-6, atol=1e-5 * predictions.std()):
            fault = f"{job.doing}: the model reads the future: a prediction changes when later rows are removed."
            raise StrategyError(
                fault, "Predict each row from that row alone. Learn any scaling in `fit`.", record=fault
            )


def _calibrated(job: FitJob, predictions: Floats) -> Floats:
    """Map probabilities onto the outcomes of the held-out observations, if the strategy asks for that.

    Args:
        job: Gives the method, and the held-out labels.
        predictions: Those for `job.new`, followed by those for the held-out observations. All are mapped.
    """
    calibration = job.strategy.calibration
    if calibration is None or calibration.method == "none":
        return predictions
    outcomes = job.y[job.held_out]
    # Shuffled labels can leave the held-out rows with one class, on which no calibrator can be fitted.
    if len(np.unique(outcomes)) < 2:
        return predictions

    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    held_out = predictions[len(job.new) :]
    if calibration.method == "sigmoid":
        sigmoid = LogisticRegression(C=1.0).fit(held_out[:, None], outcomes)
        mapped = sigmoid.predict_proba(predictions[:, None])[:, 1]
    else:
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(held_out, outcomes)
        mapped = np.clip(isotonic.predict(predictions), _LOWEST_ISOTONIC_PROBABILITY, _HIGHEST_ISOTONIC_PROBABILITY)
    return np.asarray(mapped, dtype=np.float64)
