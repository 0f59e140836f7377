"""Decisions that are made twice: code that does not repeat is refused, and dependence on price levels is found."""

import pytest

from prereg.protocol.errors import NotRepeatableError

from support import make_study, saved, small_protocol, walks
from support.lifecycle import events
from support.panels import computed, pipeline_on
from support.predicting import learned, own, pipeline_of, prices, protocol_of

RULE = {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}
TOP = {"kind": "top", "count": 1, "above": None}
UNSEEDED = """
import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

def decide(history):
    return {np.random.default_rng().choice(history.symbols): np.random.default_rng().random()}

def noise(history):
    return history.close * np.random.default_rng().random()

def build(seed):
    return ExtraTreesRegressor(2, max_depth=2, random_state=np.random.default_rng().integers(2**31))
"""
UNREPEATABLE = {
    "rule": protocol_of({"mine": learned()}) | {"strategies": {"mine": own("decide")}, "scoring": None},
    "feature": protocol_of({"mine": learned(features=["noise"])}, features={"noise": own("noise")}),
    "estimator": protocol_of({"mine": learned(own("build"))}),
}


def on_price_level(strategy, source="", **changes):
    protocol = small_protocol(strategies={"mine": strategy}, **changes)
    return computed(pipeline_on(protocol, walks(), {"rule.py": source})).findings["mine"].depends_on_price_level


@pytest.mark.parametrize("kind", UNREPEATABLE)
def test_unseeded_code_is_refused_before_any_price_is_read(tmp_path, kind):
    study = make_study(tmp_path / "study", UNREPEATABLE[kind], {"own.py": UNSEEDED})
    with pytest.raises(NotRepeatableError, match=r'(?s)does not repeat.*"seeds"'):
        study.rehearse(jobs=1)
    with pytest.raises(NotRepeatableError, match=r'(?s)does not repeat.*"seeds".*no real one was read'):
        study.run(data=saved(prices(), tmp_path / "prices.csv"), jobs=1)
    assert [event.kind for event in events(study.folder)] == ["freeze"]


def test_randomness_after_a_long_warm_up_fails_the_run(tmp_path):
    source = "import numpy as np\ndef decide(history):\n"
    source += "    return {'AAA': np.random.default_rng().random()} if history.date.year == 2019 else {}\n"
    protocol = small_protocol(strategies={"mine": RULE}, schedule={"kind": "weekly"})
    study = make_study(tmp_path / "study", protocol, {"rule.py": source})
    with pytest.raises(NotRepeatableError, match="other weights for 2019-01"):
        study.run(data=saved(walks(), tmp_path / "prices.csv"), jobs=1)
    assert "does not repeat" in events(study.folder, "failure")[0].reason


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return {close.iloc[-1].idxmin(): 1}", True),
        ("return {close.columns[close.iloc[-1] > 5][2]: 1}", True),
        ("return {close.pct_change(20).iloc[-1].idxmin(): 1}", False),
        ("risk = 1 / np.log(close).diff().std(); return risk / risk.sum()", False),
        ("return {next(iter(set(history.symbols))): np.random.rand()}", False),
    ],
)
def test_a_rule_on_the_level_of_prices_is_found(body, expected):
    source = f"import numpy as np\ndef decide(history):\n    close = history.close\n    {body}\n"
    assert on_price_level(RULE, source) is expected


def test_a_warm_up_in_equal_weights_does_not_hide_it():
    source = "def decide(history):\n    if history.date.year < 2018:\n"
    source += "        return dict.fromkeys(history.symbols, 0.25)\n"
    source += "    return {history.close.iloc[-1].idxmin(): 1}\n"
    assert on_price_level(RULE, source, schedule={"kind": "weekly"})


@pytest.mark.parametrize(
    ("score", "portfolio", "expected"),
    [
        ("-close", TOP, True),
        ("close - lag(close, 20)", TOP, True),
        ("close - lag(close, 20)", TOP | {"count": 3, "above": 0}, False),
        ("change(close, 20)", TOP, False),
    ],
)
def test_an_expression_on_the_level_of_prices_is_found(score, portfolio, expected):
    assert on_price_level({"kind": "expression", "score": score, "portfolio": portfolio}) is expected


def test_a_screen_on_the_level_of_prices_is_found():
    trend = {"kind": "expression", "score": "change(close, 20)", "portfolio": TOP}
    assert on_price_level(trend, panels__main__eligible="close > 5", data__alignment="ragged", data__delisting_return=0)


@pytest.mark.parametrize(("feature", "expected"), [("log(close)", True), ("log(close) - log(lag(close, 5))", False)])
def test_a_models_feature_on_the_level_of_prices_is_found(feature, expected):
    pipeline = pipeline_of(protocol_of({"mine": learned(features=[feature])}), prices())
    assert computed(pipeline).findings["mine"].depends_on_price_level is expected
