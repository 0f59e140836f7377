"""No training label overlaps its test, at any nesting; and what cannot be split is refused before any fit."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.spec.learning import ExpandingSplit, KFoldSplit
from prereg.strategies.learning import splits

from support import make_study, saved
from support.predicting import (
    DIRECTION,
    ENOUGH,
    RETURN,
    estimator,
    learned,
    learner_of,
    pipeline_of,
    prices,
    protocol_of,
)

LOOSE = {"minimum_training_dates": 1, "if_too_short": "stop"}
SEARCH = {"kind": "grid", "space": {"C": [1]}, "folds": 3, "score": "log_loss"}
CALIBRATION = {"method": "sigmoid", "held_out_share": 0.2, "minimum_rows": 5}


def folds_of(split, rows, ends, first_evaluated):
    """The folds of observations that are all sampled and labelled, on a calendar of consecutive days."""
    every = np.ones(len(rows), bool)
    panel = SimpleNamespace(first_evaluated=first_evaluated, dates=np.arange(1000).astype("datetime64[D]"))
    return splits.folds(split, splits.Spans(rows, ends, every, every), panel)


@pytest.mark.parametrize(("gap", "kept"), [(0, [18, 19]), (1, [18])])
def test_a_label_that_reaches_past_the_decision_is_dropped(gap, kept):
    rows = np.array([18, 19, 20, 40])
    split = ExpandingSplit(kind="expanding", refit_every_dates=1, gap_sessions=gap, **LOOSE)
    (fold,) = folds_of(split, rows, rows + 21, 40)
    assert rows[fold.train].tolist() == kept
    assert rows[fold.test].tolist() == [40]


@pytest.mark.parametrize(
    ("number", "embargo", "train", "test"),
    [(3, 0, range(8), range(10, 15)), (1, 0, range(7, 15), range(5)), (1, 0.2, range(10, 15), range(5))],
)
def test_purging_trims_the_training_rows_and_never_the_test_fold(number, embargo, train, test):
    split = KFoldSplit(kind="purged_kfold", folds=3, test_folds=(number,), embargo_share=embargo, **LOOSE)
    (fold,) = folds_of(split, np.arange(15), np.arange(15) + 2, 0)
    assert fold.train.tolist() == list(train)
    assert fold.test.tolist() == list(test)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 12)), min_size=30, max_size=90), st.integers(2, 5))
def test_k_fold_keeps_exactly_the_labels_of_any_length_that_miss_the_test(spans, count):
    rows, lengths = np.array(sorted(spans)).T
    ends = rows + lengths
    split = KFoldSplit(
        kind="purged_kfold", folds=count, test_folds=tuple(range(1, count + 1)), embargo_share=0, **LOOSE
    )
    try:
        found = folds_of(split, rows, ends, 0)
    except splits.TooShortError:
        reject()
    assert np.concatenate([fold.test for fold in found]).tolist() == list(range(len(rows)))
    for fold in found:
        first = rows[fold.test].min()
        last = ends[fold.test].max()
        assert fold.train.tolist() == [n for n in range(len(rows)) if ends[n] < first or rows[n] > last]


FORWARD = {"gap_sessions": st.integers(0, 5), "refit_every_dates": st.integers(30, 300)}
SPLITS = st.one_of(
    st.fixed_dictionaries({"kind": st.just("expanding"), **FORWARD}),
    st.fixed_dictionaries({"kind": st.just("rolling"), "window_dates": st.integers(100, 200), **FORWARD}),
    st.just({"kind": "holdout", "train_start": "2015-02-01", "train_end": "2015-12-31", "gap_sessions": 1}),
    st.just({"kind": "walk_forward", "folds": 3, "test_folds": [2, 3]}),
    st.just({"kind": "purged_kfold", "folds": 4, "test_folds": [1, 2, 3, 4], "embargo_share": 0.02}),
)


@settings(max_examples=60)
@given(SPLITS, st.integers(1, 12), st.sampled_from(["signal_close", "next_close"]), st.booleans(), st.integers(0, 99))
def test_no_training_label_overlaps_its_test_at_any_nesting(split, sessions, entry, pooled, seed):
    close = prices().mask(np.random.default_rng(seed).random(prices().shape) < 0.03)
    close.iloc[:, 0] = prices().iloc[:, 0]
    strategy = learned(
        estimator("logistic"),
        DIRECTION | {"sessions": sessions, "entry": entry},
        split=split | LOOSE,
        pooling="pooled" if pooled else "per_asset",
        search=SEARCH,
        calibration=CALIBRATION,
    )
    protocol = protocol_of({"model": strategy}, scoring=None, data__alignment="ragged", data__delisting_return=0)
    try:
        learner = learner_of(pipeline_of(protocol, close))
    except splits.TooShortError:
        reject()
    span = sessions + 1 if entry == "next_close" else sessions
    for part in learner.parts:
        train = learner.rows[part.train]
        test = learner.rows[part.test]
        labelled = test[~np.isnan(learner.y[part.test])]
        clear_of_test = train + span <= test.min() - split.get("gap_sessions", 1)
        if split["kind"] == "purged_kfold":
            clear_of_test |= train > labelled.max() + span
        assert clear_of_test.all()
        fitted = train[part.fit]
        assert fitted.max() + span < train[part.held_out].min(initial=10**6)
        assert len(part.inner) == 3
        for earlier, later in part.inner:
            assert fitted[earlier].max() + span < fitted[later].min()
        assert len(set(train)) <= split.get("window_dates", 10**6)
    tested = np.concatenate([part.test for part in learner.parts])
    assert len(set(tested)) == len(tested)


SHORT_WINDOW = {"kind": "rolling", "window_dates": 20, "refit_every_dates": 100, "gap_sessions": 0, **ENOUGH}
LONG_LABEL = DIRECTION | {"sessions": 21}


@pytest.mark.parametrize(
    ("strategy", "cause"),
    [
        (
            learned(split__minimum_training_dates=300),
            "has 246 training dates after purging, and split.minimum_training",
        ),
        (learned(features=["change(close, 900)"]), "no evaluation date has all its features"),
        (learned(label=RETURN | {"sessions": 300}), "has 0 training dates after purging"),
        (learned(estimator("logistic"), LONG_LABEL, split=SHORT_WINDOW, search=SEARCH), "search.folds leaves nothing"),
        (learned(estimator("logistic"), LONG_LABEL, split=SHORT_WINDOW, calibration=CALIBRATION), "held_out_share"),
        (learned(pooling="per_asset", split__minimum_training_dates=300), "for AAA, the fit"),
        ({"kind": "ts_momentum", "lookback_sessions": 300}, "no asset has a score at the first decision"),
    ],
)
def test_too_little_history_is_refused_before_any_fit(tmp_path, monkeypatch, strategy, cause):
    monkeypatch.setattr("prereg.runner.panel_steps.fit_all", lambda *_: pytest.fail("a model was fitted"))
    study = make_study(tmp_path / "study", protocol_of({"sound": learned(), "short": strategy}, scoring=None))
    with pytest.raises((ProtocolError, StrategyError), match=cause) as refusal:
        study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
    assert "Start the data earlier" in refusal.value.remedy


def test_a_frozen_rule_can_exclude_the_short_strategy_alone(tmp_path):
    short = learned(split__minimum_training_dates=400, split__if_too_short="exclude")
    study = make_study(tmp_path / "study", protocol_of({"sound": learned(), "short": short}))
    tables = study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1).tables
    assert set(tables["fits"]["strategy"]) == set(tables["information_coefficients"]["strategy"]) == {"sound"}
