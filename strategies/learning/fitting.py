"""One fit: chooses parameters, trains a model, predicts, and calibrates the predictions.

A fit is a pure function of its `FitJob`, which carries all the data that it needs. So a job can be sent to a worker
process, and its result can be cached under the job's hash.
"""

import hashlib
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.errors import NotRepeatableError, StrategyError
from prereg.protocol.spec.learning import Baseline, Estimator, UserFunction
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
    new_rows: Rows
    """The date of each of those, as a row of the panel."""
    fit: Rows
    """The positions in `x` that the model is trained on: all of them, unless some are held out."""
    held_out: Rows
    """The positions in `x` that are kept back to calibrate on, or to choose a threshold on. It may be empty."""
    inner: tuple[tuple[Rows, Rows], ...]
    """For each fold of a search, the positions in `x[fit]` to train on, and then those to validate on."""
    code: UserCode | None
    """The frozen files, if the model is the user's own."""
    twice: bool = False
    """Whether to fit a model of the user's own a second time, to see that it repeats."""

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
        arrays = [self.x, self.y, self.rows, self.new, self.new_rows, self.fit, self.held_out]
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
    findings: CodeFindings = field(default_factory=CodeFindings)
    """What the user's own estimator opened."""


def fit(job: FitJob) -> Fitted:
    """Run one job.

    Raises:
        StrategyError: The model fails, or its predictions cannot be used.
        NotRepeatableError: The job is fitted twice, and the user's estimator then predicts differently.
    """
    model = job.strategy.model
    if isinstance(model, UserFunction):
        fitted = _fit_own(job, model)
        if job.twice:
            _check_repeats(job, model, fitted)
        return _calibrated_fit(job, fitted)

    with _trainer(job, model) as train:
        trained, chosen = _trained(job, train)
        # The held-out observations are predicted in the same call as the new ones, after them.
        to_predict = np.concatenate([job.new, job.x[job.held_out]]) if len(job.held_out) else job.new
        new, held_out = np.split(trained.predict(to_predict), [len(job.new)])
    _check_finite(job, new, held_out)
    return _calibrated_fit(job, Fitted(new, held_out, trained.importance, chosen))


def fit_each(jobs: Iterable[FitJob], _count: int) -> Iterable[Fitted]:
    """A `Fitter` that uses no workers and no cache."""
    return map(fit, jobs)


def _trainer(job: FitJob, model: Baseline | Estimator) -> AbstractContextManager[Trainer]:
    if isinstance(model, Baseline):
        return trainers.baseline_trainer(model, job.stream)
    classify = is_classification(job.strategy)
    searching = job.strategy.search is not None
    return trainers.library_trainer(model, job.doing, seed=job.seed, classify=classify, searching=searching)


def _trained(job: FitJob, train: Trainer) -> tuple[TrainedModel, Params]:
    """Search for parameters, if the strategy does, and return the model that is trained with them, and them."""
    x = job.x
    y = job.y
    if len(job.fit) != len(job.y):
        x = x[job.fit]
        y = y[job.fit]
    chosen: Params = {}
    search = job.strategy.search
    if search:
        score = partial(_cross_validate, job, train, search.score, x, y)
        chosen = best_params(search, job.seed, score)
    return train(chosen, x, y), chosen


def _fit_own(job: FitJob, model: UserFunction) -> Fitted:
    """Fit the user's estimator in a fresh process, which gets each date's features only once it must predict them."""
    from prereg.strategies.learning.own_estimators import own_estimator

    assert job.code is not None
    with own_estimator(model, job.code, job.doing, seed=job.seed, classify=is_classification(job.strategy)) as own:
        trained, chosen = _trained(job, own.train)
        held_out = trained.predict(job.x[job.held_out]) if len(job.held_out) else np.empty(0)
        by_date = np.split(job.new, np.flatnonzero(np.diff(job.new_rows)) + 1)
        predictions = np.concatenate([trained.predict(features) for features in by_date])
        _check_finite(job, predictions, held_out)
        _check_no_look_ahead(job, trained, predictions)
        return Fitted(predictions, held_out, trained.importance, chosen, own.process.finish())


def _check_repeats(job: FitJob, model: UserFunction, first: Fitted) -> None:
    assert job.code is not None
    second = _fit_own(replace(job, code=replace(job.code, silent=True)), model)
    # Threads may add the same numbers in another order.
    if not np.allclose(second.predictions, first.predictions, rtol=1e-9, atol=1e-9 * first.predictions.std()):
        fault = f"{job.doing} ({model.file}) does not repeat: fitted again on the same rows, it predicted differently."
        remedy = 'Give the estimator the `seed` that its function gets from "seeds", as in `random_state=seed`.'
        raise NotRepeatableError(fault, remedy, record=fault)


def _cross_validate(job: FitJob, train: Trainer, measure: str, x: Floats, y: Floats, params: Params) -> float:
    """Return the mean score of `params` over the search's folds of `x` and `y`. Higher is better."""
    rows = job.rows[job.fit]
    scores = []
    for training, validation in job.inner:
        model = train(params, x[training], y[training])
        predictions = model.predict(x[validation])
        scores.append(scoring.validation_score(measure, predictions, y[validation], rows[validation]))
    return float(np.nan_to_num(np.mean(scores), nan=_WORST_SCORE))


def _check_finite(job: FitJob, new: Floats, held_out: Floats) -> None:
    if not (np.isfinite(new).all() and np.isfinite(held_out).all()):
        fault = f"{job.doing}: the model did not predict a finite number for each row."
        raise StrategyError(fault, "Check its parameters and its features' scale.", record=fault)


def _check_no_look_ahead(job: FitJob, model: TrainedModel, predictions: Floats) -> None:
    """Once every prediction is made, ask for them all in one call, and refuse a model whose answers then change.

    It could not read later rows here. But it was written to, so it is not the model that its author has tried.
    """
    if not np.allclose(model.predict(job.new), predictions, rtol=1e-6, atol=1e-5 * predictions.std()):
        fault = f"{job.doing}: the model reads the future: a prediction changes when later rows are removed."
        raise StrategyError(fault, "Predict each row from that row alone. Learn any scaling in `fit`.", record=fault)


def _calibrated_fit(job: FitJob, fitted: Fitted) -> Fitted:
    predictions = _calibrated(job, np.concatenate([fitted.predictions, fitted.held_out_predictions]))
    return replace(fitted, predictions=predictions[: len(job.new)], held_out_predictions=predictions[len(job.new) :])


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
        sigmoid = LogisticRegression().fit(held_out[:, None], outcomes)
        mapped = sigmoid.predict_proba(predictions[:, None])[:, 1]
    else:
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(held_out, outcomes)
        mapped = np.clip(isotonic.predict(predictions), _LOWEST_ISOTONIC_PROBABILITY, _HIGHEST_ISOTONIC_PROBABILITY)
    return np.asarray(mapped, dtype=np.float64)
