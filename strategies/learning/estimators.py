"""Builds the estimators that a protocol can name, each set to run on one thread from one seed.

A library is imported only when one of its estimators is built.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Self

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import ProtocolError, suggestion
from prereg.protocol.spec.learning import Estimator, Parameter, Range, ReturnLabel
from prereg.protocol.spec.strategies import LearnedStrategy


@dataclass(frozen=True)
class _LibraryEstimator:
    """Where an estimator's classes are, and which of its parameters are set by whom."""

    module: str
    regressor: str = ""
    classifier: str = ""
    fixed: Mapping[str, Parameter] = field(default_factory=dict)
    """The parameters that the runner sets, apart from the seed."""
    allowed: str | None = None
    """The parameters that a protocol may set, separated by spaces. With None, the class itself is asked for them."""


# LightGBM, XGBoost and CatBoost ignore a misspelt parameter, and have others that write files or open ports. An auditor
# reruns a stranger's protocol, so only the parameters that shape a model are allowed.
_ALLOWED_IN_ALL_THREE = "n_estimators learning_rate max_depth subsample reg_lambda objective max_bin"
_LIBRARY_ESTIMATORS = {
    "ridge": _LibraryEstimator("sklearn.linear_model", regressor="Ridge"),
    "lasso": _LibraryEstimator("sklearn.linear_model", regressor="Lasso"),
    "elastic_net": _LibraryEstimator("sklearn.linear_model", regressor="ElasticNet"),
    "logistic": _LibraryEstimator("sklearn.linear_model", classifier="LogisticRegression"),
    "gradient_boosting": _LibraryEstimator(
        "sklearn.ensemble",
        regressor="GradientBoostingRegressor",
        classifier="GradientBoostingClassifier",
    ),
    "hist_gradient_boosting": _LibraryEstimator(
        "sklearn.ensemble",
        regressor="HistGradientBoostingRegressor",
        classifier="HistGradientBoostingClassifier",
        fixed={"early_stopping": False},
    ),
    "lightgbm": _LibraryEstimator(
        "lightgbm",
        regressor="LGBMRegressor",
        classifier="LGBMClassifier",
        fixed={"n_jobs": 1, "verbose": -1, "deterministic": True, "force_col_wise": True},
        allowed=f"{_ALLOWED_IN_ALL_THREE} num_leaves min_child_samples min_child_weight min_split_gain subsample_freq "
        "colsample_bytree reg_alpha boosting_type class_weight extra_trees",
    ),
    "xgboost": _LibraryEstimator(
        "xgboost",
        regressor="XGBRegressor",
        classifier="XGBClassifier",
        fixed={"n_jobs": 1, "verbosity": 0},
        allowed=f"{_ALLOWED_IN_ALL_THREE} min_child_weight gamma colsample_bytree colsample_bylevel colsample_bynode "
        "reg_alpha tree_method grow_policy max_leaves max_delta_step scale_pos_weight",
    ),
    "catboost": _LibraryEstimator(
        "catboost",
        regressor="CatBoostRegressor",
        classifier="CatBoostClassifier",
        fixed={"thread_count": 1, "verbose": False, "allow_writing_files": False},
        allowed=f"{_ALLOWED_IN_ALL_THREE} iterations depth l2_leaf_reg rsm bootstrap_type bagging_temperature "
        "random_strength min_data_in_leaf grow_policy loss_function border_count",
    ),
}
# The parameters of scikit-learn's estimators that a protocol may not set.
_RESERVED_FOR_THE_RUNNER = ("random_state", "n_jobs", "verbose", "warm_start", "copy_X")
_EARLY_STOPPING = ("early_stopping", "n_iter_no_change", "validation_fraction")


class LeastSquares:
    """Ordinary least squares with an intercept, behind scikit-learn's interface.

    It is written out here because importing scikit-learn would take longer than such a study's whole run.
    """

    def fit(self, x: Floats, y: Floats) -> Self:
        """Fit the labels `y` on `x` (observations x features).

        The normal equations are solved on the features' correlations, so that no feature is mistaken for a redundant
        one because of its units.
        """
        means = x.mean(axis=0)
        centred = x - means
        cross_products = centred.T @ centred
        norms = np.sqrt(cross_products.diagonal())
        # A feature that is constant but for rounding gets an infinite scale, and so a coefficient of zero.
        varies = norms > 1e-9 * np.abs(means) * len(x) ** 0.5
        scales = np.where(varies, norms, np.inf)
        correlations = cross_products / np.outer(scales, scales)
        products_with_labels = (y - y.mean()) @ centred / scales
        scaled_coefficients = np.linalg.lstsq(correlations, products_with_labels, rcond=1e-12)[0]
        self.coef_ = scaled_coefficients / scales
        self.intercept_ = y.mean() - means @ self.coef_
        return self

    def predict(self, x: Floats) -> Floats:
        """Return one prediction for each row of `x`."""
        predictions: Floats = x @ self.coef_ + self.intercept_
        return predictions


def build(model: Estimator, params: Mapping[str, Parameter], *, classify: bool, seed: int) -> Any:
    """Return an unfitted estimator with scikit-learn's interface.

    Args:
        model: Says which estimator.
        params: All its parameters: the protocol's, and any that a search is trying.
        classify: Whether to build the library's classifier, rather than its regressor.
        seed: Its `random_state`.

    Raises:
        ProtocolError: A parameter is unknown or not allowed, or turns on early stopping.
    """
    if model.kind == "least_squares":
        _refuse_unknown(model, params, known=[])
        return LeastSquares()
    entry = _LIBRARY_ESTIMATORS[model.kind]
    class_name = entry.classifier if classify else entry.regressor
    estimator_class = getattr(import_module(entry.module), class_name)
    if entry.allowed is None:
        known = [name for name in estimator_class().get_params() if name not in _RESERVED_FOR_THE_RUNNER]
    else:
        known = entry.allowed.split()
    _refuse_unknown(model, params, known)
    _refuse_early_stopping(params)
    all_params = {**params, **entry.fixed}
    return estimator_class(**all_params, random_state=seed)


def libraries(strategy: LearnedStrategy) -> tuple[str, ...]:
    """Return the modules that a strategy's fits are expected to import, so that workers can load them beforehand."""
    model = strategy.model
    modules = [_LIBRARY_ESTIMATORS[model.kind].module] if model.kind in _LIBRARY_ESTIMATORS else ["numpy"]
    if strategy.calibration:
        modules.append("sklearn.linear_model")
    return tuple(modules)


def check_parameters(strategy: LearnedStrategy) -> None:
    """Raise `ProtocolError` for a parameter that `build` would refuse.

    This runs before a protocol is frozen, while correcting a misspelt name still needs no amendment.
    """
    if not isinstance(strategy.model, Estimator):
        return
    params = dict(strategy.model.params)
    if strategy.search:
        for name, values in strategy.search.space.items():
            if isinstance(values, Range):
                params[name] = values.high
            else:
                params[name] = max(values, key=bool)  # a true value if there is one: it could turn early stopping on
    build(strategy.model, params, classify=is_classification(strategy), seed=0)


def is_classification(strategy: LearnedStrategy) -> bool:
    """Whether a strategy's labels are 0 or 1, so that its model predicts a probability."""
    return not isinstance(strategy.label, ReturnLabel)


def _refuse_unknown(model: Estimator, params: Mapping[str, Parameter], known: Collection[str]) -> None:
    for name in sorted(params):
        if name not in known:
            raise ProtocolError(
                f"{model.kind} takes no parameter {name!r}.{suggestion(name, known)}",
                f"It takes: {', '.join(sorted(known)) or 'none'}.",
            )


def _refuse_early_stopping(params: Mapping[str, Parameter]) -> None:
    for name in _EARLY_STOPPING:
        if params.get(name):
            raise ProtocolError(
                f"{name}: early stopping validates on random rows, whose labels overlap those it trains on.",
                "Choose the number of trees with `search`, which purges its folds.",
            )
