"""A parameter is refused exactly where its library is seen to ignore it."""

import json

import numpy as np
import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.learning import Estimator
from prereg.protocol.spec.strategies import LearnedStrategy
from prereg.protocol.validation import idle_parameters
from prereg.strategies.learning.estimators import build

from support import make_study
from support.predicting import DIRECTION, RETURN, estimator, learned, plan_of, protocol_of

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2] + RNG.normal(size=300)
FEW_TREES = {
    "lightgbm": {"n_estimators": 5},
    "xgboost": {"n_estimators": 5},
    "catboost": {"iterations": 4},
    "gradient_boosting": {"n_estimators": 5},
    "hist_gradient_boosting": {"max_iter": 5},
}
CLASSIFY = {"classify": True}
# The estimator, a parameter, two values of it, the settings beside which it is idle, and those beside which it acts.
PAIRS = [
    ("lightgbm", "subsample", (0.5, 0.8), {}, {"subsample_freq": 1}),
    ("lightgbm", "subsample_freq", (1, 2), {"subsample": 1.0}, {"subsample": 0.5}),
    ("lightgbm", "learning_rate", (0.1, 0.5), {"boosting_type": "rf", "colsample_bytree": 0.5}, {}),
    ("lightgbm", "class_weight", ("balanced", None), {}, CLASSIFY),
    ("xgboost", "scale_pos_weight", (2, 5), {}, CLASSIFY),
    ("xgboost", "max_bin", (4, 200), {"tree_method": "exact"}, {}),
    ("xgboost", "max_leaves", (3, 9), {"tree_method": "exact"}, {}),
    ("xgboost", "grow_policy", ("lossguide", "depthwise"), {}, {"max_leaves": 5}),
    ("catboost", "min_data_in_leaf", (2, 100), {}, {"grow_policy": "Depthwise"}),
    ("catboost", "bagging_temperature", (0.1, 5), {}, {"bootstrap_type": "Bayesian"}),
    ("catboost", "loss_function", ("MAE", "RMSE"), {"objective": "RMSE"}, {}),
    ("gradient_boosting", "alpha", (0.5, 0.9), {}, {"loss": "huber"}),
    ("gradient_boosting", "tol", (1e-9, 10), {}, None),
    ("hist_gradient_boosting", "tol", (1e-9, 10), {}, None),
    ("hist_gradient_boosting", "scoring", ("loss", "r2"), {}, None),
    ("hist_gradient_boosting", "quantile", (0.2, 0.8), {}, {"loss": "quantile"}),
    ("ridge", "tol", (1e-9, 0.5), {}, {"solver": "lsqr"}),
    ("ridge", "max_iter", (1, 100), {"solver": "svd"}, {"positive": True}),
    ("logistic", "intercept_scaling", (0.01, 2), CLASSIFY, CLASSIFY | {"solver": "liblinear"}),
    ("logistic", "l1_ratio", (0.1, 0.9), CLASSIFY | {"penalty": "l2"}, CLASSIFY | {"solver": "saga"}),
    ("logistic", "C", (0.01, 1), CLASSIFY | {"penalty": None}, CLASSIFY),
]


def predictions(kind, classify=False, **params):
    model = Estimator(kind=kind, params={}, standardize=False)
    fitted = build(model, FEW_TREES.get(kind, {}) | params, classify=classify, seed=1)
    if classify:
        return fitted.fit(X, (Y > 0.5).astype(int)).predict_proba(X)
    return fitted.fit(X, Y).predict(X)


def faults(kind, classify=False, search=None, **params):
    strategy = learned(estimator(kind, **params), DIRECTION if classify else RETURN, search=search)
    valid = plan_of(protocol_of({"s": learned()})).protocol
    changed = LearnedStrategy.model_validate_json(json.dumps(strategy))
    return list(idle_parameters.faults(valid.model_copy(update={"strategies": {"s": changed}})))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "name", "values", "idle", "acts"), PAIRS, ids=[f"{p[0]}-{p[1]}" for p in PAIRS])
def test_a_parameter_is_refused_where_it_is_idle_and_allowed_where_it_acts(kind, name, values, idle, acts):
    assert np.array_equal(*(predictions(kind, **idle, **{name: value}) for value in values))
    (fault,) = faults(kind, **idle, **{name: values[0]})
    assert fault.startswith(f"strategies.s.model.params.{name}: {kind} ignores it without")
    if acts is not None:
        assert not np.array_equal(*(predictions(kind, **acts, **{name: value}) for value in values))
        assert faults(kind, **acts, **{name: values[0]}) == []


def test_a_search_counts_on_either_side():
    def search(**space):
        return {"kind": "random", "space": space, "trials": 3, "folds": 2, "score": "ic"}

    shares = {"low": 0.5, "high": 1.0, "log": False}
    (fault,) = faults("lightgbm", search=search(subsample=shares))
    assert fault.startswith("strategies.s.search.space.subsample:")
    assert faults("lightgbm", search=search(subsample=shares), subsample_freq=1) == []
    assert faults("lightgbm", search=search(subsample_freq=[0, 1]), subsample=0.5) == []
    assert faults("lightgbm", subsample=1.0, subsample_freq=0) == []


def test_the_freeze_refuses_an_idle_parameter(tmp_path):
    with pytest.raises(ProtocolError, match="subsample: lightgbm ignores it without a subsample_freq of 1 or more"):
        make_study(tmp_path, protocol_of({"s": learned(estimator("lightgbm", subsample=0.5))}))
