"""An asset that cannot trade keeps its score and its eligibility for five sessions, and is never trained on."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import needs_shared
from support.cases import run_case, total_return
from support.panels import MEMBERS, computed, pipeline_on, weights_of, with_halt
from support.predicting import RAGGED, RETURN, SYMBOLS, learned, own, prices, protocol_of

DAILY = RAGGED | {"schedule": {"kind": "daily"}}
TOP = {"kind": "top", "count": 2, "above": None}
CODE = """
def winners(history):
    momentum = (history.close.iloc[-1] / history.close.iloc[0])[history.members.iloc[-1]]
    return dict.fromkeys(momentum.nlargest(2).index, 0.5)

def shown(history, what):
    return getattr(history, what).iloc[-1].fillna(0).astype(float) / 1e6
"""


def gappy(seed):
    """Closes with gaps of one to eight sessions, and one delisting."""
    rng = np.random.default_rng(seed)
    close = prices(seed)
    for _ in range(25):
        start = rng.integers(30, len(close))
        close.iloc[start : start + rng.integers(1, 9), rng.integers(1, 6)] = np.nan
    close.iloc[480:, 3] = np.nan
    return close


def own_change(close, sessions):
    return close.apply(lambda column: column.dropna().pct_change(sessions)).reindex(close.index)


def top_two(scores):
    return (scores.rank(axis=1, ascending=False, method="first") <= 2)["2016":] / 2


def expression(score, portfolio=TOP, **others):
    return {"kind": "expression", "score": score, "portfolio": portfolio, **others}


@needs_shared
def test_a_holiday_on_the_decision_day_does_not_sell_the_best_asset(tmp_path):
    assert total_return(run_case("holiday_on_decision", tmp_path)) == pytest.approx(0.134140, abs=1e-6)


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_scores_are_kept_for_five_sessions_and_compared_afresh(seed):
    close = gappy(seed)
    kept = own_change(close, 10).ffill(limit=5)
    strategies = {
        "rule": {"kind": "cross_sectional_momentum", "lookback_sessions": 10, "skip_sessions": 0, "top": 2},
        "ranked": expression("2 * ranked + 1"),
        "shares": expression("rank(change(close, 10)) / cross_mean(ranked) / 6", {"kind": "weights"}),
    }
    pipeline = pipeline_on(protocol_of(strategies, features={"ranked": "rank(change(close, 10))"}, **DAILY), close)
    assert np.array_equal(weights_of(pipeline, "rule"), top_two(kept))
    assert np.array_equal(weights_of(pipeline, "ranked"), top_two(kept))
    ranks = kept.rank(axis=1, pct=True)
    shares = ranks.div(ranks.mean(axis=1), axis=0).fillna(0)["2016":] / 6
    np.testing.assert_allclose(weights_of(pipeline, "shares"), shares, atol=1e-15)


@pytest.mark.parametrize("sample", ["daily", "schedule"])
def test_a_model_scores_a_late_asset_on_its_last_features_and_never_learns_from_them(sample):
    close = gappy(1)
    strategy = learned(features=["change(close, 10)"], sample=sample, split__refit_every_dates=999)
    strategy["portfolio"] = {"kind": "weights"}
    protocol = protocol_of({"model": strategy}, execution__shorts={"borrow_bps_per_year": 0}, **RAGGED)
    pipeline = pipeline_on(protocol, close)
    feature = own_change(close, 10)
    label = close.shift(-6) / close.shift(-1) - 1
    is_trained_on = (np.arange(len(close)) + 6 <= 261 + (sample == "schedule")) & (
        (close.index.day_of_week == 0) | (sample == "daily")
    )
    pairs = pd.DataFrame({"x": feature[is_trained_on].stack(), "y": label[is_trained_on].stack()}).dropna()
    slope, intercept = np.polyfit(pairs["x"], pairs["y"], 1)
    weights = weights_of(pipeline, "model")
    assert close.loc[weights.index].isna().to_numpy().sum() > 10
    expected = (intercept + slope * feature.ffill(limit=5)).loc[weights.index].fillna(0)
    np.testing.assert_allclose(weights, expected, atol=1e-12)


def test_a_kept_score_is_not_judged_as_a_prediction():
    close = prices()
    close.iloc[300, 1] = np.nan
    strategies = {"plain": expression("fill_missing(close, 1)", label=RETURN, sample="daily"), "model": learned()}
    for scores in computed(pipeline_on(protocol_of(strategies, **DAILY), close)).series.scores.values():
        assert pd.Series(scores.columns["names"], scores.dates)[close.index[300]] == 5


def test_a_decision_does_not_know_whether_an_asset_will_trade_again():
    pauses = prices()
    pauses.iloc[400:403, :3] = np.nan
    dies = pauses.copy()
    dies.iloc[400:, :3] = np.nan
    strategies = {"all": expression("1 / 6", {"kind": "weights"}), "model": learned(), "own": own("winners")}
    one, other = (pipeline_on(protocol_of(strategies, **DAILY), close, {"own.py": CODE}) for close in (pauses, dies))
    until = pauses.index[402]
    for name in strategies:
        pd.testing.assert_frame_equal(weights_of(one, name)[:until], weights_of(other, name)[:until], check_exact=True)
    assert (weights_of(other, "all").loc[pauses.index[403:407], "AAA"] > 0).tolist() == [True, True, False, False]


def test_leaving_the_universe_ends_eligibility_at_once():
    close = prices()
    close.iloc[400:, 0] = np.nan
    table = f"symbol,added,removed\nAAA,,{close.index[402].date()}\n" + "".join(f"{s},,\n" for s in SYMBOLS[1:])
    protocol = protocol_of({"all": expression("1 / 6", {"kind": "weights"})}, **DAILY, **MEMBERS)
    weights = weights_of(pipeline_on(protocol, close, {"members.csv": table}), "all")
    assert (weights.loc[close.index[399:404], "AAA"] > 0).tolist() == [True, True, True, False, False]


def test_a_rule_sees_the_last_close_through_a_halt_and_for_five_blank_sessions():
    close, halted = with_halt(gappy(2), "AAA", slice(300, 320))
    traded = close.notna() & ~halted
    marks = close.mask(halted).ffill(limit=5).mask(halted, close)
    expected = {
        "close": marks,
        "high": (close * 1.01).where(traded, marks),
        "volume": (marks * 0).mask(traded, 7),
        "members": close.where(traded).ffill(limit=5).notna(),
        "traded": traded,
    }
    strategies = {what: own("shown", what=what) | {"fields": ["high", "volume"]} for what in expected}
    fields = {"high": close * 1.01, "volume": close * 0 + 7}
    pipeline = pipeline_on(protocol_of(strategies, **DAILY), close, {"own.py": CODE}, halted=halted, **fields)
    for what, frame in expected.items():
        assert np.array_equal(weights_of(pipeline, what), frame.fillna(0).astype(float)["2016":] / 1e6), what
