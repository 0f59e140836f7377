"""Estimators, searches and calibrators, against scikit-learn used by hand."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.isotonic import IsotonicRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from prereg.protocol import plan
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.runner import audit, reproduce
from prereg.strategies.backtest import Backtest
from prereg.strategies.learning.estimators import LeastSquares

from support import ROOT, make_study, saved
from support.markets import with_fields
from support.predicting import (
    DIRECTION,
    INPUTS,
    estimator,
    fit_here,
    learned,
    learner_of,
    long_form,
    own,
    pipeline_of,
    plan_of,
    predictions_of,
    prices,
    protocol_of,
)

CLOSE = prices()
FIRST = 261  # the first row of the evaluation window
RETURNS = long_form(CLOSE, CLOSE.shift(-6) / CLOSE.shift(-1) - 1)
UPS = long_form(CLOSE, (CLOSE.shift(-1) > CLOSE).astype(float))
X = ["a", "b"]
OWN = """
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def trailing(history, sessions):
    return history.close / history.close.shift(sessions) - 1

def neighbours(seed, count):
    return make_pipeline(StandardScaler(copy=False), KNeighborsRegressor(count))

class TwoColumns(Ridge):
    def predict(self, x):
        return x

class Missing(Ridge):
    def predict(self, x):
        return x[:, 0] * float("nan")

def faulty(seed, name):
    return globals()[name]()
"""


def by_hand(data, span, predict):
    """Predictions by date and asset from two expanding folds, each trained on the `span`-row labels that had ended."""
    parts = []
    for start, stop in ((FIRST, FIRST + 150), (FIRST + 150, len(CLOSE))):
        train = data[data["row"] + span <= start]
        test = data[data["row"].between(start, stop - 1)]
        parts.append(pd.Series(predict(train, test[X].to_numpy()), test.index))
    return pd.concat(parts).unstack().reindex(CLOSE.index)


def fitted(model, train):
    return model.fit(train[X].to_numpy(), train["y"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (estimator("least_squares"), linear_model.LinearRegression()),
        (estimator("ridge", True, alpha=500), make_pipeline(StandardScaler(), linear_model.Ridge(500))),
        (estimator("lasso", alpha=1e-6), linear_model.Lasso(1e-6)),
        (estimator("elastic_net", alpha=1e-5, l1_ratio=0.1), linear_model.ElasticNet(1e-5, l1_ratio=0.1)),
        (own("neighbours", count=7), make_pipeline(StandardScaler(), KNeighborsRegressor(7))),
    ],
)
def test_regressions_match_scikit_learn_for_every_seed(ours, theirs):
    found, _ = predictions_of(learned(ours, seeds=[1, 2]), CLOSE, {"own.py": OWN})
    expected = by_hand(RETURNS, 6, lambda train, new: fitted(theirs, train).predict(new))
    for seed in ("1", "2"):
        np.testing.assert_allclose(found[seed], expected, rtol=1e-8, atol=1e-13)


def test_least_squares_ignores_units_constants_and_repeats():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(50_000, 2))
    y = x @ [1, 2] + rng.normal(size=len(x))
    awkward = np.column_stack([x[:, 0] * 1e-4, x[:, 1] * 1e11, np.full(len(x), 0.1), x.sum(axis=1), np.zeros(len(x))])
    expected = linear_model.LinearRegression().fit(x, y).predict(x)
    np.testing.assert_allclose(LeastSquares().fit(awkward, y).predict(awkward), expected, atol=1e-9)


def test_per_asset_models_see_their_own_asset_alone():
    found, fits = predictions_of(learned(pooling="per_asset"), CLOSE)
    one = RETURNS[RETURNS.index.get_level_values(1) == "CCC"]
    expected = by_hand(one, 6, lambda train, new: fitted(linear_model.LinearRegression(), train).predict(new))
    np.testing.assert_allclose(found["1"]["CCC"], expected["CCC"], rtol=1e-8)
    assert len(fits) == 12


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "none"])
def test_calibration_is_fitted_on_the_latest_dates_and_the_model_on_the_rest(method):
    def predict(train, new):
        dates = np.unique(train["row"])
        cut = dates[int(0.8 * len(dates))]
        model = make_pipeline(StandardScaler(), linear_model.LogisticRegression(C=0.05))
        fitted(model, train[train["row"] + 1 < cut])
        later = train[train["row"] >= cut]
        held_out = model.predict_proba(later[X].to_numpy())[:, 1:]
        raw = model.predict_proba(new)[:, 1:]
        if method == "sigmoid":
            return linear_model.LogisticRegression().fit(held_out, later["y"]).predict_proba(raw)[:, 1]
        if method == "isotonic":
            return IsotonicRegression(out_of_bounds="clip").fit(held_out, later["y"]).predict(raw).clip(0.001, 0.999)
        return raw[:, 0]

    calibration = {"method": method, "held_out_share": 0.2, "minimum_rows": 100}
    found, _ = predictions_of(learned(estimator("logistic", True, C=0.05), DIRECTION, calibration=calibration), CLOSE)
    np.testing.assert_allclose(found["1"], by_hand(UPS, 1, predict), rtol=1e-6)


def test_with_too_few_held_out_rows_a_fit_stays_uncalibrated_and_says_so():
    plain = learned(estimator("logistic"), DIRECTION)
    calibration = {"method": "isotonic", "held_out_share": 0.2, "minimum_rows": 400}
    found, fits = predictions_of(plain | {"calibration": calibration}, CLOSE)
    assert [fit.held_out_rows for fit in fits] == [0, 486]
    pd.testing.assert_frame_equal(found["1"][: FIRST + 150], predictions_of(plain, CLOSE)[0]["1"][: FIRST + 150])


def test_the_majority_baseline_is_the_training_share_and_random_differs_by_fold():
    found, _ = predictions_of(learned({"kind": "majority"}, DIRECTION), CLOSE)
    np.testing.assert_allclose(found["1"], by_hand(UPS, 1, lambda train, new: np.full(len(new), train["y"].mean())))
    draws = predictions_of(learned({"kind": "random"}, DIRECTION, features=[]), CLOSE)[0]["1"].stack().dropna()
    assert draws.is_unique
    assert len(draws) == 261 * 6
    assert abs(draws.mean() - 0.5) < 0.03


@pytest.mark.long
@pytest.mark.parametrize("score", ["ic", "squared_error"])
def test_a_search_chooses_what_a_purged_loop_over_the_training_dates_chooses(score):
    def quality(train, count):
        scores = []
        for chunk in np.array_split(np.unique(train["row"]), 4)[1:]:
            model = make_pipeline(StandardScaler(), KNeighborsRegressor(count))
            later = train[train["row"].isin(chunk)]
            later = later.assign(p=fitted(model, train[train["row"] + 6 < chunk[0]]).predict(later[X].to_numpy()))
            ic = later["p"].unstack().rank(axis=1).corrwith(later["y"].unstack().rank(axis=1), axis=1)
            scores.append(ic.mean() if score == "ic" else -((later["p"] - later["y"]) ** 2).mean())
        return np.mean(scores)

    counts = [2, 5, 90, 11, 30]
    search = {"kind": "grid", "space": {"count": counts}, "folds": 3, "score": score}
    _, fits = predictions_of(learned(own("neighbours"), search=search), CLOSE, {"own.py": OWN})
    trains = [RETURNS[RETURNS["row"] + 6 <= start] for start in (FIRST, FIRST + 150)]
    assert [fit.chosen["count"] for fit in fits] == [max(counts, key=lambda n: quality(train, n)) for train in trains]


def test_predictions_can_be_averaged_over_seeds():
    strategy = learned(estimator("gradient_boosting", n_estimators=3, subsample=0.5), seeds=[1, 2])
    each, _ = predictions_of(strategy, CLOSE)
    mean, _ = predictions_of(strategy | {"average_over_seeds": "predictions"}, CLOSE)
    np.testing.assert_allclose(mean["averaged"], (each["1"] + each["2"]) / 2)


def searching(kind, score):
    """A search of two trials over gradient boosting's parameters."""
    search = {"kind": kind, "space": {"max_depth": [1, 2]}, "folds": 1, "score": score}
    if kind != "grid":
        search["space"]["learning_rate"] = {"low": 0.01, "high": 0.5, "log": True}
        search["space"]["min_samples_leaf"] = {"low": 5, "high": 50, "log": False}
        search["trials"] = 2
    return search


def every_seeded_model():
    """A strategy with two seeds for each model, search and calibration whose result depends on the seed."""
    trees = {
        "gradient_boosting": {"n_estimators": 3, "subsample": 0.5},
        "hist_gradient_boosting": {"max_iter": 3, "max_features": 0.5},
        "lightgbm": {"n_estimators": 3, "subsample": 0.5, "subsample_freq": 1},
        "xgboost": {"n_estimators": 3, "subsample": 0.5},
        "catboost": {"iterations": 3, "depth": 2},
    }
    boosting = estimator("gradient_boosting", **trees["gradient_boosting"])
    found = {"random": learned({"kind": "random"}, DIRECTION)}
    for kind, params in trees.items():
        found[f"{kind}_return"] = learned(estimator(kind, **params))
        found[f"{kind}_direction"] = learned(estimator(kind, **params), DIRECTION)
    found["grid_search"] = learned(boosting, search=searching("grid", "ic"))
    found["random_search"] = learned(boosting, DIRECTION, search=searching("random", "average_precision"))
    found["optuna_search"] = learned(boosting, DIRECTION, search=searching("optuna", "log_loss"))
    for method in ("sigmoid", "isotonic"):
        found[method] = learned(
            boosting, DIRECTION, calibration={"method": method, "held_out_share": 0.3, "minimum_rows": 9}
        )
    return {name: strategy | {"seeds": [1, 2]} for name, strategy in found.items()}


@pytest.mark.long
def test_every_model_is_seeded_and_gives_the_same_tables_with_one_job_or_two(tmp_path):
    seeded = every_seeded_model()
    plain = {kind: learned(estimator(kind)) for kind in ("least_squares", "ridge", "lasso", "elastic_net")}
    plain |= {"logistic": learned(estimator("logistic"), DIRECTION), "own": learned(own("neighbours", count=3))}
    protocol = protocol_of(seeded | plain)
    data = saved(CLOSE, tmp_path / "prices.csv")
    one = make_study(tmp_path / "1", protocol, {"own.py": OWN}).run(data=data, jobs=1)
    two = make_study(tmp_path / "2", protocol, {"own.py": OWN}).run(data=data, jobs=2)
    assert list(one.tables) == list(two.tables)
    for name, sheet in one.bundle.sheets.items():
        assert sheet.content() == two.bundle.sheets[name].content(), name
    figures = pd.concat(
        one.tables[table].set_index("strategy")[column]
        for table, column in (("information_coefficients", "mean_ic"), ("classification_metrics", "brier"))
    )
    assert figures.groupby("strategy").nunique().to_dict() == dict.fromkeys(seeded, 2) | dict.fromkeys(plain, 1)
    chosen = one.tables["fits"].set_index("strategy")["chosen_parameters"][["random_search", "optuna_search"]]
    for params in map(json.loads, chosen):
        assert 0.01 <= params["learning_rate"] <= 0.5
        assert params["min_samples_leaf"] in range(5, 51)
    assert audit(two.path).consistent


def test_the_published_settings_in_the_docs_are_accepted_and_fit():
    blocks = [
        (page, block)
        for page in ("cross-sectional", "direction")
        for block in re.findall(r"```json\n(.*?)```", (ROOT / f"docs/studies/{page}.md").read_text("utf-8"), re.S)
        if '"params"' in block
    ]
    assert [json.loads(block)["kind"] for _, block in blocks] == ["lightgbm", "xgboost", "catboost", "lightgbm"]
    for page, block in blocks:
        strategy = learned(json.loads(block), split__refit_every_dates=999)
        if page == "direction":
            strategy["label"] = DIRECTION
        found, (fit,) = predictions_of(strategy, CLOSE)
        assert found["1"][FIRST:].notna().all(axis=None)
        assert len(fit.importance) == 2


@pytest.mark.long
def test_an_own_feature_and_estimator_run_audit_and_reproduce(tmp_path):
    strategies = {
        "written": learned(own("neighbours", count=9)),
        "coded": learned(own("neighbours", count=9), features=[INPUTS[0], "trailing"]),
    }
    protocol = protocol_of(strategies, features={"trailing": own("trailing", sessions=10)})
    data = saved(CLOSE, tmp_path / "prices.csv")
    results = make_study(tmp_path / "study", protocol, {"own.py": OWN}).run(data=data, jobs=1)
    assert results.tables["information_coefficients"]["mean_ic"].nunique() == 1
    assert audit(results.path).consistent
    assert reproduce(results.path, data=data, jobs=1).grade == "not established"
    assert reproduce(results.path, data=data, jobs=1, trust_code=True).grade == "identical"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (own("faulty", name="TwoColumns"), "did not predict one number for each row"),
        (own("faulty", name="Missing"), "did not predict a finite number"),
        (own("faulty", name="Absent"), r"own.py, line \d+\): KeyError"),
        (estimator("ridge", alpha=-1), "ridge raised InvalidParameterError"),
    ],
)
def test_a_model_that_fails_is_named_with_its_date(model, cause):
    with pytest.raises(StrategyError, match=f"Strategy model on 2016-01-01.*{cause}"):
        predictions_of(learned(model), CLOSE, {"own.py": OWN})


GRID = {"kind": "grid", "folds": 1, "score": "ic"}


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        (learned(estimator("lightgbm", num_leafs=3)), "takes no parameter 'num_leafs'.*num_leaves"),
        (learned(estimator("catboost", train_dir="x")), "takes no parameter 'train_dir'"),
        (learned(estimator("ridge", copy_X=False)), "takes no parameter 'copy_X'"),
        (learned(estimator("hist_gradient_boosting", early_stopping="auto")), "validates on random rows"),
        (learned(estimator("gradient_boosting"), search=GRID | {"space": {"n_iter_no_change": [None, 5]}}), "random"),
        (learned(own("neighbours", count=3), search=GRID | {"space": {"count": [1]}}), "already fixes it"),
        (learned(own("neighbours", seed=3)), "`seeds` already sets it"),
        (learned(estimator("logistic")), "needs a direction"),
    ],
)
def test_a_model_that_cannot_be_right_is_refused_at_the_freeze(tmp_path, strategy, cause):
    with pytest.raises(ProtocolError, match=cause):
        make_study(tmp_path, protocol_of({"model": strategy}), {"own.py": OWN})


def test_a_total_loss_has_no_log_return():
    strategy = learned(label__kind="log_return")
    with pytest.raises(ProtocolError, match="has no logarithm"):
        plan_of(protocol_of({"model": strategy}, data__alignment="ragged", data__delisting_return=-1))


@pytest.mark.parametrize("extra", ["lightgbm", "xgboost", "catboost", "optuna"])
def test_a_missing_extra_is_refused_before_any_price_is_read(tmp_path, monkeypatch, extra):
    strategy = learned(estimator(extra))
    if extra == "optuna":
        strategy = learned(estimator("gradient_boosting"), search=searching("optuna", "ic"))
    protocol = protocol_of({"model": strategy})
    data = saved(CLOSE, tmp_path / "prices.csv")
    study = make_study(tmp_path / "frozen", protocol)
    monkeypatch.setattr(plan, "find_spec", lambda name: None)
    for attempt in (lambda: study.run(data=data), lambda: make_study(tmp_path / "new", protocol)):
        with pytest.raises(ProtocolError, match=rf"pip install .*\[{extra}\]"):
            attempt()
    assert "input_sha256" not in (study.folder / "ledger.jsonl").read_text("utf-8")


def test_shuffled_labels_remove_a_planted_signal():
    steps = np.random.default_rng(3).normal(0, 0.01, CLOSE.shape)
    for row in range(1, len(steps)):
        steps[row] += 0.6 * steps[row - 1]
    close = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), CLOSE.index, CLOSE.columns)
    pipeline = pipeline_of(protocol_of({"model": learned(estimator("logistic", True), DIRECTION)}), close)

    def brier(shuffle):
        return next(pipeline.backtest.decide("model", fit_here, shuffle)).scores.metric("brier")

    assert brier(None) < 0.21
    shuffled = [brier(np.random.default_rng(seed)) for seed in range(19)]
    assert min(shuffled) > 0.23
    assert len(set(shuffled)) == 19


@pytest.mark.long
def test_on_noise_with_overlapping_labels_the_shuffled_label_test_keeps_its_level():
    features = ["change(close, 60)", *(f"lag(change(close, 1), {n})" for n in (1, 2, 3, 4))]
    strategy = learned(features=features, label__sessions=21, label__demean=True, split__refit_every_dates=999)
    pipeline = pipeline_of(protocol_of({"model": strategy}, scoring=None), CLOSE)
    rng = np.random.default_rng(0)
    rejections = 0
    for _ in range(200):
        close = np.exp(rng.normal(0, 0.01, CLOSE.shape).cumsum(axis=0))
        pipeline.backtest = Backtest(pipeline.plan, with_fields(pipeline.panel, close=close), pipeline.code)
        learner = learner_of(pipeline)
        outcomes = pipeline.backtest.labels(learner.strategy).values.dense()[FIRST:-22].ravel()
        skill = []
        for shuffle in (None, *[rng] * 19):
            fits = learner.predict(fit_here, pipeline.code, lambda _: 0.0, shuffle)
            scores = fits.by_seed["1"].scores.dense()[FIRST:-22]
            skill.append(np.corrcoef(scores.ravel(), outcomes)[0, 1])
        real, *shuffled = skill
        if real > max(shuffled) or real < min(shuffled):  # by chance, 2 times in 20
            rejections += 1
    assert 0.05 < rejections / 200 < 0.16
