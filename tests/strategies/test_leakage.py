"""Planted leaks are caught, honest code passes, and changing the future changes no earlier prediction."""

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.errors import StrategyError
from prereg.strategies import leakage
from prereg.strategies.features import timeseries
from prereg.strategies.learning.labels import Labels, labels

from support import make_study, saved
from support.predicting import (
    DIRECTION,
    ENOUGH,
    RAGGED,
    estimator,
    learned,
    own,
    pipeline_of,
    predictions_of,
    prices,
    protocol_of,
)

LEAKS = {
    "tomorrow": "c.shift(-1) / c",
    "centred window": "c.rolling(5, center=True).mean()",
    "whole-sample scale": "(c - c.mean()) / c.std()",
    "rank along time": "c.rank(pct=True)",
    "the month's mean": "c.groupby(c.index.to_period('M')).transform('mean')",
    "reversed smoothing": "c[::-1].ewm(span=5).mean()[::-1]",
    "a faint trace": "c.pct_change() + 1e-5 * c.pct_change().shift(-1).fillna(0)",
    "Fridays only": "c.where(c.shift(-1).isna() | (c.index.day_of_week != 4)[:, None], c.shift(-1))",
    "one crash foreseen": "(c.shift(-1) / c < 0.8) * 1.0",
    "one hole filled": "c.where(history.traded).interpolate()",
    "behind an outlier": "(c.shift(-1) / c).fillna(1).mask(c.shift().isna(), 1e18)",
    "the sample's length": "c * len(c)",
}
HONEST = ["c.rolling(20).std()", "c.ewm(span=9).mean().ffill()", "c / c.expanding().mean()", "c.rank(axis=1)"]


def eventful():
    close = prices()
    close.iloc[400:, 1] *= 0.7
    close.iloc[333, 2] = np.nan
    return close


def with_feature(formula):
    protocol = protocol_of({"model": learned(features=["rank(mine)"])}, features={"mine": own("mine")}, **RAGGED)
    return protocol, {"own.py": f"def mine(history):\n    c = history.close\n    return {formula}\n"}


def checked(formula):
    protocol, files = with_feature(formula)
    return leakage.check(pipeline_of(protocol, eventful(), files).backtest, ["model"])


def test_a_long_gap_is_checked_behind_many_holes_that_a_history_fills():
    close = eventful()
    close.iloc[270:300:3, 0] = close.iloc[330:336, 1] = np.nan
    protocol, files = with_feature("c.interpolate(limit_area='inside')")
    with pytest.raises(StrategyError, match="reads the future: its value for BBB"):
        leakage.check(pipeline_of(protocol, close, files).backtest, ["model"])


@pytest.mark.long
@pytest.mark.parametrize("kind", LEAKS)
def test_a_planted_leak_is_caught(kind):
    with pytest.raises(StrategyError, match=r"Feature mine \(own.py\) reads the future: its value for \w+ on 201"):
        checked(LEAKS[kind])


@pytest.mark.long
@pytest.mark.parametrize("formula", HONEST)
def test_an_honest_feature_passes(formula):
    found = checked(formula)
    assert (found.user_features, found.expressions, found.labels) == (1, 1, 1) and found.user_feature_cuts > 24


def test_a_leak_stops_the_run_and_stays_in_the_ledger(tmp_path):
    study = make_study(tmp_path / "study", *with_feature(LEAKS["tomorrow"]))
    with pytest.raises(StrategyError, match="reads the future"):
        study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
    assert "reads the future" in (study.folder / "ledger.jsonl").read_text("utf-8").splitlines()[-1]
    assert not list(study.folder.glob("runs/*/data"))


@pytest.mark.parametrize("answer", ["np.roll(x[:, 0], -6)", "x[:, 0] - x[:, 0].mean()"])
def test_an_estimator_that_reads_other_test_rows_is_caught(answer):
    code = (
        "import numpy as np\nfrom sklearn.linear_model import Ridge\n"
        f"class Peeks(Ridge):\n    def predict(self, x):\n        return {answer}\n"
        "def make(seed):\n    return Peeks()\n"
    )
    with pytest.raises(StrategyError, match="the model reads the future"):
        predictions_of(learned(own("make")), prices(), {"own.py": code})


def test_an_operator_of_ours_that_looked_ahead_would_be_caught(monkeypatch):
    monkeypatch.setitem(timeseries.ALONG_TIME, "change", lambda runs, n: np.roll(runs.x, -n, axis=0))
    with pytest.raises(StrategyError, match=r"The expression change\(close, 1\) .* FFF on 2016-01-01 changes"):
        leakage.check(pipeline_of(protocol_of({"model": learned()}), prices()).backtest, ["model"])


def test_a_label_that_understated_its_end_would_be_caught(monkeypatch):
    def understated(*arguments):
        found = labels(*arguments)
        return Labels(found.returns, found.ends - 1, found.of_returns)

    monkeypatch.setattr("prereg.strategies.backtest.labels", understated)
    with pytest.raises(StrategyError, match="The label of model reads the future"):
        leakage.check(pipeline_of(protocol_of({"model": learned()}), prices()).backtest, ["model"])


@pytest.mark.parametrize("cut", [261, 300, 411])
@pytest.mark.parametrize(
    "strategy",
    [
        learned(features=["rank(change(close, 5))", "zscore(std(close, 9))"], label__demean=True),
        learned(split={"kind": "rolling", "window_dates": 60, "refit_every_dates": 13, "gap_sessions": 0, **ENOUGH}),
        learned(
            estimator("logistic", True),
            DIRECTION,
            search={"kind": "grid", "space": {"C": [0.001, 1]}, "folds": 2, "score": "log_loss"},
            calibration={"method": "isotonic", "held_out_share": 0.3, "minimum_rows": 10},
        ),
    ],
)
def test_changing_the_future_changes_no_earlier_prediction(strategy, cut):
    other = pd.concat([prices()[: cut + 1], prices(seed=1)[cut + 1 :]])
    before, after = (predictions_of(strategy, close)[0]["1"] for close in (prices(), other))
    pd.testing.assert_frame_equal(before[: cut + 1], after[: cut + 1], check_exact=True)
    assert before.iloc[cut].notna().all() and not before[cut + 1 :].equals(after[cut + 1 :])
