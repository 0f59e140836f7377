"""One fit, as a pure function of its job: the unit that is cached, and sent to workers."""

import hashlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Rows
from prereg.protocol.errors import PreregError, StrategyError
from prereg.protocol.spec.learning import Baseline, Estimator, ReturnLabel, UserFunction
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.strategies.learning import estimators, scoring
from prereg.strategies.learning.search import Params, best_params
from prereg.strategies.user_code.loading import UserCode, loaded

_ISOTONIC_LIMITS = 0.001, 0.999
_accepted: set[str] = set()
_Predict = Callable[[Floats], Floats]
_Train = Callable[[Params, Floats, Floats], tuple[_Predict, Floats]]


@dataclass(frozen=True)
class FitJob:
    """Training rows, the rows to predict, and the positions among the training rows of each nested part."""

    doing: str
    strategy: LearnedStrategy
    stream: tuple[int, int, int]
    """The seed, the fold's number and the asset's."""
    x: Floats
    y: Floats
    rows: Rows
    new: Floats
    fit: Rows
    held_out: Rows
    inner: tuple[tuple[Rows, Rows], ...]
    code: UserCode | None

    def sha256(self, environment: str) -> str:
        """A hash of all that the result depends on. Costs and portfolios are not among it."""
        design = self.strategy.model_dump_json(
            include={"model": True, "search": True, "calibration": True, "label": {"kind"}}
        )
        digest = hashlib.sha256(f"{environment}{design}{self.stream}{self.code and self.code.frozen.sha256}".encode())
        for part in (self.x, self.y, self.rows, self.new, self.fit, self.held_out, *sum(self.inner, ())):
            digest.update(str(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Fitted:
    """What a fit leaves behind. The model itself is not kept."""

    predictions: Floats
    held_out_predictions: Floats
    importance: Floats
    """Coefficients, or the library's feature importances. Empty if it has neither."""
    chosen: Params


def fit(job: FitJob) -> Fitted:
    """Search, fit, calibrate and predict."""
    strategy, every = job.strategy, len(job.fit) == len(job.y)
    x, y = (job.x, job.y) if every else (job.x[job.fit], job.y[job.fit])
    with _trainer(job) as train:
        chosen: Params = {}
        if strategy.search:
            chosen = best_params(strategy.search, job.stream[0], lambda params: _score(job, train, params, x, y))
        predict, importance = train(chosen, x, y)
        predictions = predict(np.concatenate([job.new, job.x[job.held_out]]) if len(job.held_out) else job.new)
        if not np.isfinite(predictions).all():
            fault = f"{job.doing}: the model did not predict a finite number for each row."
            raise StrategyError(fault, "Check its parameters and its features' scale.", fault)
        if isinstance(strategy.model, UserFunction):
            _check_rows_stand_alone(job, predict, predictions)
    # Shuffled labels can leave the held-out rows with one class, on which no calibrator can be fitted.
    if strategy.calibration and strategy.calibration.method != "none" and len(np.unique(job.y[job.held_out])) > 1:
        predictions = _calibrated(strategy.calibration.method, predictions, job.y[job.held_out])
    return Fitted(predictions[: len(job.new)], predictions[len(job.new) :], importance, chosen)


def _check_rows_stand_alone(job: FitJob, predict: _Predict, together: Floats) -> None:
    """A fold's test dates are predicted in one call, so a user's estimator could read later ones among them."""
    for count in {1, max(len(job.new) // 2, 1)}:
        if not np.allclose(predict(job.new[:count]), together[:count], rtol=1e-6, atol=1e-5 * together.std()):
            fault = f"{job.doing}: the model reads the future: a prediction changes when later rows are removed."
            raise StrategyError(fault, "Predict each row from that row alone. Learn any scaling in `fit`.", fault)


@contextmanager
def _trainer(job: FitJob) -> Iterator[_Train]:
    model, seed, classify = job.strategy.model, job.stream[0], not isinstance(job.strategy.label, ReturnLabel)
    if isinstance(model, Baseline):
        yield lambda _, x, y: (lambda new: estimators.baseline_predictions(model, x, y, new, job.stream), np.empty(0))
    elif isinstance(model, UserFunction):
        assert job.code is not None
        with loaded(job.code, model, job.doing) as call:

            def train(params: Params, x: Floats, y: Floats) -> tuple[_Predict, Floats]:
                estimator = call.function(seed=seed, **deepcopy({**model.params, **params}))
                predict, importance = _train(estimator, x.copy(), y.copy(), classify, standardize=False)
                return lambda new: _one_for_each_row(job, predict(new.copy()), len(new), classify), importance

            yield train
    else:
        with _library_errors(job, model):
            yield lambda params, x, y: _train(
                estimators.build(model, model.params | params, classify=classify, seed=seed),
                *(x, y, classify),
                standardize=model.standardize,
            )


def _one_for_each_row(job: FitJob, predictions: Floats, rows: int, classify: bool) -> Floats:
    if predictions.size != rows or (classify and ((predictions < 0) | (predictions > 1)).any()):
        fault = f"{job.doing}: the model did not predict one {'probability' if classify else 'number'} for each row."
        raise StrategyError(fault, "Follow scikit-learn's `predict`, or `predict_proba` for a direction.", fault)
    return predictions.ravel()


@contextmanager
def _library_errors(job: FitJob, model: Estimator) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            with _without_repeated_checks(job, model):
                yield
    except PreregError:
        raise
    except Exception as error:
        fault = f"{job.doing}: {model.kind} raised {type(error).__name__}"
        raise StrategyError(f"{fault}: {error}", "Check model.params.", fault) from error


@contextmanager
def _without_repeated_checks(job: FitJob, model: Estimator) -> Iterator[None]:
    """Every tree of scikit-learn's boosting checks its parameters again, which takes a seventh of a small fit."""
    if model.kind != "gradient_boosting" or job.strategy.search:
        yield
        return
    import sklearn

    with sklearn.config_context(skip_parameter_validation=model.model_dump_json() in _accepted):
        yield
    _accepted.add(model.model_dump_json())


def _train(estimator: Any, x: Floats, y: Floats, classify: bool, *, standardize: bool) -> tuple[_Predict, Floats]:
    if classify and y.min() == y.max():
        return lambda new: np.full(len(new), y[0]), np.empty(0)
    centre, spread = (x.mean(axis=0), x.std(axis=0)) if standardize else (0.0, 1.0)
    spread = np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)

    def scaled(values: Floats) -> Floats:
        return (values - centre) / spread if standardize else values

    def predict(new: Floats) -> Floats:
        raw = estimator.predict_proba(scaled(new))[:, 1] if classify else estimator.predict(scaled(new))
        return np.array(raw, dtype=np.float64)

    estimator.fit(scaled(x), y.astype(np.int64) if classify else y)
    importance = np.ravel(getattr(estimator, "coef_", getattr(estimator, "feature_importances_", ()))).astype(
        np.float64
    )
    return predict, np.nan_to_num(importance) if len(importance) == x.shape[1] else np.empty(0)


def _score(job: FitJob, train: _Train, params: Params, x: Floats, y: Floats) -> float:
    assert job.strategy.search is not None
    rows, name = job.rows[job.fit], job.strategy.search.score
    scores = [
        scoring.validation_score(name, train(params, x[earlier], y[earlier])[0](x[later]), y[later], rows[later])
        for earlier, later in job.inner
    ]
    return float(np.nan_to_num(np.mean(scores), nan=-1e300))


def _calibrated(method: str, predictions: Floats, outcomes: Floats) -> Floats:
    """Map all the predictions by what followed the last `len(outcomes)` of them."""
    from sklearn.isotonic import IsotonicRegression
    from sklearn.linear_model import LogisticRegression

    seen = predictions[-len(outcomes) :]
    if method == "sigmoid":
        mapped = LogisticRegression(C=1.0).fit(seen[:, None], outcomes).predict_proba(predictions[:, None])[:, 1]
    else:
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(seen, outcomes)
        mapped = np.clip(isotonic.predict(predictions), *_ISOTONIC_LIMITS)
    return np.asarray(mapped, dtype=np.float64)
