"""Labels against pandas, and ragged panels with membership, a rename, a pause and a delisting."""

import numpy as np
import pandas as pd
import pytest

from prereg.runner.progress import Watcher

from support.predicting import (
    DIRECTION,
    RAGGED,
    RETURN,
    fit_here,
    learned,
    pipeline_of,
    predictions_of,
    prices,
    protocol_of,
)

CLOSE = prices()
OPEN = CLOSE * np.random.default_rng(5).uniform(0.99, 1.01, CLOSE.shape)
TABLE = """symbol,added,removed
AAA,,
OLD,,2015-09-01
BBB,2015-09-01,
CCC,2016-03-01,
DDD,,2016-06-01
EEE,,
FFF,,
"""
MEMBERSHIP = {**RAGGED, "panels__main__membership": {"file": "members.csv", "renames": {"OLD": "BBB"}}}


def labels_of(label, close=CLOSE, **changes):
    protocol = protocol_of({"model": learned({"kind": "majority"}, label)}, **changes)
    backtest = pipeline_of(protocol, close, {"members.csv": TABLE}, open=OPEN).backtest
    return backtest.labels(backtest.scorer("model"))


@pytest.mark.parametrize(
    ("label", "expected", "span"),
    [
        (RETURN, CLOSE.shift(-6) / CLOSE.shift(-1) - 1, 6),
        (RETURN | {"entry": "signal_close", "kind": "log_return"}, np.log(CLOSE.shift(-5) / CLOSE), 5),
        (RETURN | {"entry": "next_open"}, CLOSE.shift(-5) / OPEN.shift(-1) - 1, 5),
        (DIRECTION, np.sign(CLOSE.shift(-1) - CLOSE).clip(lower=0), 1),
        (DIRECTION | {"entry": "next_open"}, np.sign(CLOSE - OPEN).shift(-1).clip(lower=0), 1),
    ],
)
def test_labels_and_their_ends(label, expected, span):
    found = labels_of(label)
    np.testing.assert_allclose(found.values.dense(), expected, atol=1e-14)
    assert (found.ends == np.arange(len(CLOSE))[:, None] + span).all()


def test_an_unchanged_price_is_not_up():
    assert not np.nansum(labels_of(DIRECTION, CLOSE * 0 + 7).values.dense())


def ragged():
    """EEE's last price is on row 400, and FFF lists on row 100 and pauses on row 350."""
    close = CLOSE.copy()
    close.iloc[401:, 4] = close.iloc[:100, 5] = close.iloc[350, 5] = np.nan
    members = close.notna()
    members.loc[:"2016-02-29", "CCC"] = members.loc["2016-06-01":, "DDD"] = False
    return close, members


def with_late(members):
    """The members of `ragged`, with EEE for five rows after its last price and FFF through its pause."""
    eligible = members.copy()
    eligible.iloc[401:406, 4] = eligible.iloc[350, 5] = True
    return eligible


def test_leavers_keep_their_labels_and_a_delisting_takes_the_declared_return():
    close, members = ragged()
    leave = close.copy()
    leave.iloc[401:, 4] = 0.7 * close.iloc[400, 4]
    forward = (leave.shift(-6) / close.shift(-1) - 1).where(members)
    found = labels_of(RETURN | {"demean": True}, close, **MEMBERSHIP)
    np.testing.assert_allclose(found.values.dense(), forward.sub(forward.mean(axis=1), axis=0), atol=1e-14)
    assert found.returns.dense()[399, 4] == pytest.approx(-0.3)
    assert not np.isnan(found.values.dense()[close.index.get_loc("2016-05-31"), 3])


def test_exactly_the_eligible_are_predicted_and_an_entrant_brings_its_history():
    close, members = ragged()
    strategy = learned(features=["rank(change(close, 100))"])
    found, _ = predictions_of(strategy, close, {"members.csv": TABLE}, **MEMBERSHIP)
    pd.testing.assert_frame_equal(found["1"].notna()["2016":], with_late(members)["2016":])


def test_an_asset_that_left_before_the_evaluation_needs_no_model_of_its_own():
    close = CLOSE.copy()
    close.iloc[200:, 0] = np.nan
    _, fits = predictions_of(learned(pooling="per_asset"), close, **RAGGED)
    assert {fit.asset for fit in fits} == set(CLOSE.columns[1:])


def test_the_survivors_switch_holds_the_last_members_throughout():
    close, members = ragged()
    everyone = {"kind": "threshold", "long_at": 1, "short_at": None}
    strategies = {"all": {"kind": "expression", "score": "1", "portfolio": everyone}}
    changes = {"switches": ["survivors"], "schedule": {"kind": "daily"}, "execution__cost_bps": 0}
    pipeline = pipeline_of(protocol_of(strategies, **MEMBERSHIP, **changes), close, {"members.csv": TABLE})
    series = pipeline.empty_series()
    tapes = {name: d.tape for name, d in pipeline.decide("all", pipeline.protocol.variants, fit_here, series)}
    survivors = with_late(close.notna()) & members.iloc[-1]
    for name, held in {"baseline": with_late(members), "survivors": survivors}.items():
        np.testing.assert_allclose(tapes[name].weights, held.div(held.sum(axis=1), axis=0)["2016":])
    moves = (close.iloc[401] / close.iloc[400] - 1).fillna(-0.3)
    for name, held in {"baseline": members.iloc[399], "survivors": members.iloc[-1]}.items():
        assert series.accounts["all", "deterministic", name].net_return[401 - 261] == pytest.approx(moves[held].mean())


def test_each_offset_is_the_same_study_started_that_many_sessions_later():
    rule = {"rule": {"kind": "cross_sectional_momentum", "lookback_sessions": 20, "skip_sessions": 0, "top": 2}}
    protocol = protocol_of(rule, schedule={"kind": "every_n", "sessions": 4}, switches=["every_offset"])
    accounts = pipeline_of(protocol, CLOSE).compute(["rule"], fit_here, Watcher()).series.accounts
    for offset, variant in enumerate(["baseline", "offset_1", "offset_2", "offset_3"]):
        start = str(CLOSE.index[261 + offset].date())
        later = protocol_of(rule, schedule=protocol["schedule"], data__evaluation_start=start)
        alone = pipeline_of(later, CLOSE).compute(["rule"], fit_here, Watcher()).series.accounts
        np.testing.assert_allclose(
            accounts["rule", "deterministic", variant].net_return[offset:],
            alone["rule", "deterministic", "baseline"].net_return,
            atol=1e-14,
        )


def test_evaluating_only_the_last_rows_gives_the_same_bits_in_any_order():
    texts = ["rank(change(close, 5)) + weekday", "mean(rank(change(close, 5)), 3)", "cross_mean(close)", "1 + 2"]
    protocol = protocol_of({"model": learned()}, **MEMBERSHIP)
    whole, parts = (pipeline_of(protocol, ragged()[0], {"members.csv": TABLE}).backtest.evaluator for _ in range(2))
    for since in (500, 300, 400, 0, 521, 522):
        for text in texts:
            np.testing.assert_array_equal(parts.evaluate(text, since), whole.evaluate(text)[since:])
