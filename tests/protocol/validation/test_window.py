"""What cannot fit in a protocol's dates is refused before any price is read, and nothing else is."""

import json

import numpy as np
import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol, parse_stored_protocol
from prereg.protocol.spec import expressions
from prereg.protocol.validation.window import WarmUp

from support import make_study, saved, small_protocol, walks
from support.predicting import ENOUGH, learned, protocol_of

TOP = {"kind": "top", "count": 1, "above": None}
FOLDS = {"kind": "walk_forward", "folds": 4, "test_folds": [2, 4], **ENOUGH}
HOLDOUT = {"kind": "holdout", "train_start": "2015-12-01", "train_end": "2015-12-15", "gap_sessions": 0, **ENOUGH}


def scored(score):
    return {"trend": {"kind": "expression", "score": score, "portfolio": TOP}}


def encoded(protocol):
    return json.dumps(protocol).encode()


@pytest.mark.parametrize(
    ("protocol", "told"),
    [
        (small_protocol(uncertainty__block_sessions=500), "block_sessions: a block of 500 sessions is more than half"),
        (small_protocol(uncertainty__sensitivity_block_sessions=[5, 500]), "sensitivity_block_sessions: a block"),
        (
            small_protocol(no_signal_null={"strategies": ["trend"], "draws": 19, "seed": 1, "block_sessions": 900}),
            "no_signal_null.block_sessions: a block of 900",
        ),
        (small_protocol(data__end="2017-01-03"), "fewer than three evaluation rows"),
        (small_protocol(data__minimum_history_sessions=733), "at most 732 rows before evaluation"),
        (small_protocol(strategies__trend__lookback_sessions=800), "lookback_sessions: no asset has a score"),
        (small_protocol(data__start="1900-01-01", strategies__trend__lookback_sessions=10_001), "at most 10,000"),
        (
            small_protocol(features={"slow": "mean(close, 500)"}, strategies=scored("close / lag(slow, 300)")),
            "It needs 799 earlier rows",
        ),
        (protocol_of({"m": learned(split__minimum_training_dates=366)}), "at most 365 training dates"),
        (protocol_of({"m": learned(sample="schedule", split__minimum_training_dates=54)}), "at most 53 training"),
        (protocol_of({"m": learned(split=HOLDOUT)}), "at most 15 training dates"),
        (protocol_of({"m": learned(sample="schedule", split=FOLDS)}), "at most 14 training dates"),
        (protocol_of({"m": learned(sample="schedule", split=FOLDS | {"folds": 60})}), "cannot make 60 folds"),
    ],
)
def test_what_cannot_fit_is_refused(protocol, told):
    with pytest.raises(ProtocolError, match=told):
        parse_protocol(encoded(protocol))


def test_a_split_that_may_be_excluded_is_no_fault():
    short = learned(split__minimum_training_dates=900, split__if_too_short="exclude")
    assert parse_protocol(encoded(protocol_of({"m": short})))


def test_a_market_that_never_closes_may_use_every_day(tmp_path):
    prices = walks(end="2021-12-31").iloc[:400].set_axis(np.datetime64("2016-01-01") + np.arange(400))
    protocol = small_protocol(
        data__start="2016-01-01",
        data__evaluation_start="2016-04-10",
        data__end="2017-02-03",
        data__sessions_per_year=365,
        data__minimum_history_sessions=100,
        schedule={"kind": "daily"},
        strategies__trend__lookback_sessions=100,
        uncertainty__block_sessions=150,
    )
    results = make_study(tmp_path / "study", protocol).run(data=saved(prices.rename_axis("date"), tmp_path / "p.csv"))
    assert list(results.summary["evidence"]) == ["registered"]


def test_an_exploration_is_refused_before_it_starts(tmp_path):
    study = make_study(tmp_path)
    with pytest.raises(ProtocolError, match="more than half"):
        study.explore({"uncertainty.block_sessions": 500})


@pytest.mark.parametrize(
    "score",
    [
        "change(close, 7) > 0",
        "diff(lag(close, 3), 4)",
        "close / mean(close, 8) - 1",
        "rank(std(change(close, 1), 7))",
        "max(close, 50, min_count=8)",
        "cov(close, lag(close, 3), 5)",
        "ema(close, 8)",
        "ema_alpha(close, 1/8)",
        "ewm_std(lag(close, 6), 20)",
        "fill_missing(lag(close, 30), lag(close, 7))",
        "is_missing(lag(close, 30)) + lag(close, 7)",
        "where(lag(close, 7) > 0, lag(close, 7), lag(close, 30))",
    ],
)
def test_the_warm_up_is_the_rows_that_the_evaluator_leaves_empty(tmp_path, score):
    """Each score has its first value after seven rows."""
    prices = saved(walks(start="2016-12-22"), tmp_path / "prices.csv")
    history = {"data__start": "2016-12-22", "data__minimum_history_sessions": 7}
    protocol = small_protocol(strategies=scored(score), switches=[], **history)
    assert WarmUp(parse_stored_protocol(encoded(protocol))).rows(expressions.parse(score)) == 7
    assert len(make_study(tmp_path / "study", protocol).run(data=prices).summary) == 1
