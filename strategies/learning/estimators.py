"""The listed estimators, each built to run on one thread from one seed."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, Self

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.spec.learning import Baseline, Estimator, Parameter, Range, ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy

# The module, then the names of the regressor and the classifier in it.
_CLASSES = {
    "ridge": ("sklearn.linear_model", "Ridge", ""),
    "lasso": ("sklearn.linear_model", "Lasso", ""),
    "elastic_net": ("sklearn.linear_model", "ElasticNet", ""),
    "logistic": ("sklearn.linear_model", "", "LogisticRegression"),
    "gradient_boosting": ("sklearn.ensemble", "GradientBoostingRegressor", "GradientBoostingClassifier"),
    "hist_gradient_boosting": ("sklearn.ensemble", "HistGradientBoostingRegressor", "HistGradientBoostingClassifier"),
    "lightgbm": ("lightgbm", "LGBMRegressor", "LGBMClassifier"),
    "xgboost": ("xgboost", "XGBRegressor", "XGBClassifier"),
    "catboost": ("catboost", "CatBoostRegressor", "CatBoostClassifier"),
}
_FIXED: dict[str, dict[str, Parameter]] = {
    "hist_gradient_boosting": {"early_stopping": False},
    "lightgbm": {"n_jobs": 1, "verbose": -1, "deterministic": True, "force_col_wise": True},
    "xgboost": {"n_jobs": 1, "verbosity": 0},
    "catboost": {"thread_count": 1, "verbose": False, "allow_writing_files": False},
}
# These libraries ignore a misspelt parameter, and have others that write files or open ports. An auditor reruns a
# stranger's protocol, so only the ones that shape a model are let through.
_SHARED = "n_estimators learning_rate max_depth subsample reg_lambda objective max_bin"
_ALLOWED = {
    "least_squares": "",
    "lightgbm": f"{_SHARED} num_leaves min_child_samples min_child_weight min_split_gain subsample_freq "
    "colsample_bytree reg_alpha boosting_type class_weight extra_trees",
    "xgboost": f"{_SHARED} min_child_weight gamma colsample_bytree colsample_bylevel colsample_bynode reg_alpha "
    "tree_method grow_policy max_leaves max_delta_step scale_pos_weight",
    "catboost": f"{_SHARED} iterations depth l2_leaf_reg rsm bootstrap_type bagging_temperature random_strength "
    "min_data_in_leaf grow_policy loss_function border_count",
}
_THE_RUNNERS = ("random_state", "n_jobs", "verbose", "warm_start", "copy_X")
_EARLY_STOPPING = ("early_stopping", "n_iter_no_change", "validation_fraction")


class LeastSquares:
    """Ordinary least squares with an intercept. Importing scikit-learn would take longer than such a study's run."""

    def fit(self, x: Floats, y: Floats) -> Self:
        """Solve on the features' correlations, so that none is mistaken for a redundant one because of its units."""
        centre = x.mean(axis=0)
        centred = x - centre
        products = centred.T @ centred
        size = np.sqrt(products.diagonal())
        scale = np.where(size > 1e-9 * np.abs(centre) * len(x) ** 0.5, size, np.inf)
        correlations, moments = products / np.outer(scale, scale), (y - y.mean()) @ centred / scale
        self.coef_ = np.linalg.lstsq(correlations, moments, rcond=1e-12)[0] / scale
        self.intercept_ = y.mean() - centre @ self.coef_
        return self

    def predict(self, x: Floats) -> Floats:
        """The fitted values."""
        fitted: Floats = x @ self.coef_ + self.intercept_
        return fitted


def baseline_predictions(model: Baseline, x: Floats, y: Floats, new: Floats, stream: tuple[int, ...]) -> Floats:
    """What a baseline that saw `x` and `y` says of `new`. Each fold has its own random stream."""
    if model.kind == "random":
        return np.random.default_rng(stream).random(len(new))
    if model.kind == "majority":
        return np.full(len(new), y.mean())
    below: Floats = (new[:, 0] < x[:, 0].mean()).astype(np.float64)
    return below


def build(model: Estimator, params: Mapping[str, Parameter], *, classify: bool, seed: int) -> Any:
    """An unfitted estimator. Raises `ProtocolError` for a parameter that it does not take."""
    if model.kind == "least_squares":
        _check_names(model, params, [])
        return LeastSquares()
    module, regressor, classifier = _CLASSES[model.kind]
    kind = getattr(import_module(module), classifier if classify else regressor)
    if model.kind in _ALLOWED:
        _check_names(model, params, _ALLOWED[model.kind].split())
    else:
        _check_names(model, params, [name for name in kind().get_params() if name not in _THE_RUNNERS])
    for name in (name for name in _EARLY_STOPPING if params.get(name)):
        raise ProtocolError(
            f"{name}: early stopping validates on random rows, whose labels overlap those it trains on.",
            "Choose the number of trees with `search`, which purges its folds.",
        )
    return kind(**{**params, **_FIXED.get(model.kind, {})}, random_state=seed)


def libraries(strategy: LearnedStrategy) -> tuple[str, ...]:
    """The modules that a strategy's fits import."""
    kind = strategy.model.kind
    own = _CLASSES[kind][0] if kind in _CLASSES else "sklearn.ensemble" if kind == "python" else "numpy"
    return (own, "sklearn.linear_model") if strategy.calibration else (own,)


def check_parameters(strategy: LearnedStrategy) -> None:
    """Refuse a misspelt parameter now, while correcting it costs no amendment."""
    if isinstance(strategy.model, Estimator):
        space = strategy.search.space if strategy.search else {}
        params = strategy.model.params | {
            name: values.high if isinstance(values, Range) else max(values, key=bool) for name, values in space.items()
        }
        build(strategy.model, params, classify=not isinstance(strategy.label, ReturnLabel), seed=0)


def _check_names(model: Estimator, params: Mapping[str, Parameter], known: list[str]) -> None:
    for name in sorted(params.keys() - known):
        raise ProtocolError(
            f"{model.kind} takes no parameter {name!r}.{suggestion(name, known)}",
            f"It takes: {', '.join(sorted(known)) or 'none'}.",
        )
