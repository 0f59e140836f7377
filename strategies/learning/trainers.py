"""Trains a naive baseline or a library's estimator behind one interface, which `own_estimators` follows too.

A trainer is a function from parameters, features and labels to a `TrainedModel`. Each is handed out by a context
manager, which may translate a library's errors. Train and predict inside the block.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import PreregError, StrategyError
from prereg.protocol.spec.learning import Baseline, Estimator
from prereg.strategies.learning import estimators
from prereg.strategies.learning.search import Params

# The models, as JSON, that scikit-learn has fitted without complaint in this process.
_validated_models: set[str] = set()


@dataclass(frozen=True)
class TrainedModel:
    """A model that is ready to predict."""

    predict: Callable[[Floats], Floats]
    """Takes observations x features, and gives one prediction for each: for a classifier, the probability of a 1."""
    importance: Floats = field(default_factory=lambda: np.empty(0))
    """One coefficient or importance for each feature. Empty if the model has neither."""


Trainer = Callable[[Params, Floats, Floats], TrainedModel]
"""Takes the parameters that a search adds to the protocol's, the features (observations x features) and the labels."""


@contextmanager
def baseline_trainer(model: Baseline, random_stream: tuple[int, ...]) -> Iterator[Trainer]:
    """Train a naive model. `random_stream` seeds the `random` baseline, and differs from fold to fold."""

    def train(params: Params, x: Floats, y: Floats) -> TrainedModel:
        def predict(new: Floats) -> Floats:
            if model.kind == "random":
                return np.random.default_rng(random_stream).random(len(new))
            if model.kind == "majority":
                return np.full(len(new), y.mean())
            below_training_mean = new[:, 0] < x[:, 0].mean()
            return np.asarray(below_training_mean, dtype=np.float64)

        return TrainedModel(predict)

    yield train


@contextmanager
def library_trainer(model: Estimator, doing: str, *, seed: int, classify: bool, searching: bool) -> Iterator[Trainer]:
    """Train a built-in estimator. Whatever its library raises inside the block becomes a `StrategyError`.

    Args:
        model: The estimator, with the protocol's parameters.
        doing: Starts any error's message, as in "Strategy ridge on 2016-01-04".
        seed: The estimator's seed.
        classify: Whether the labels are 0 or 1.
        searching: Whether a search will try parameters beside the protocol's.
    """

    def train(params: Params, x: Floats, y: Floats) -> TrainedModel:
        estimator = estimators.build(model, model.params | params, classify=classify, seed=seed)
        return fit_estimator(estimator, x, y, classify=classify, standardize=model.standardize)

    validation: AbstractContextManager[None] = nullcontext()
    if model.kind == "gradient_boosting" and not searching:
        validation = _validating_once(model)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            # From 1.10 on, scikit-learn says this in every fit. Earlier versions lack the `alpha` that it offers.
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            with validation:
                yield train
    except PreregError:
        raise
    except Exception as error:
        fault = f"{doing}: {model.kind} raised {type(error).__name__}"
        raise StrategyError(f"{fault}: {error}", "Check model.params.", record=fault) from error


@contextmanager
def _validating_once(model: Estimator) -> Iterator[None]:
    """Let scikit-learn skip its checks of parameters that it has already accepted.

    Every tree of its gradient boosting checks them again, which takes a seventh of a small fit.
    """
    import sklearn

    key = model.model_dump_json()
    with sklearn.config_context(skip_parameter_validation=key in _validated_models):
        yield
    _validated_models.add(key)


def fit_estimator(estimator: Any, x: Floats, y: Floats, *, classify: bool, standardize: bool) -> TrainedModel:
    """Fit anything that has scikit-learn's interface, on standardised features if asked."""
    if classify and y.min() == y.max():
        # Libraries refuse to fit a single class, so that class is predicted with certainty.
        return TrainedModel(lambda new: np.full(len(new), y[0]))
    prepare = _standardizer(x) if standardize else _unchanged
    labels = y.astype(np.int64) if classify else y
    estimator.fit(prepare(x), labels)

    def predict(new: Floats) -> Floats:
        if classify:
            return np.array(estimator.predict_proba(prepare(new))[:, 1], dtype=np.float64)
        return np.array(estimator.predict(prepare(new)), dtype=np.float64)

    return TrainedModel(predict, _importance(estimator, features=x.shape[1]))


def _standardizer(x: Floats) -> Callable[[Floats], Floats]:
    """Return a function that scales features by the means and standard deviations of the columns of `x`."""
    means = x.mean(axis=0)
    deviations = x.std(axis=0)
    # A feature that is constant but for rounding is only centred.
    scales = np.where(deviations > 1e-12 * np.abs(means), deviations, 1.0)
    return lambda features: (features - means) / scales


def _unchanged(features: Floats) -> Floats:
    return features


def _importance(estimator: Any, features: int) -> Floats:
    """A fitted estimator's coefficients, or else its feature importances. Empty unless there is one per feature."""
    importances = getattr(estimator, "feature_importances_", ())
    values = np.ravel(getattr(estimator, "coef_", importances)).astype(np.float64)
    if len(values) != features:
        return np.empty(0)
    return np.nan_to_num(values)
