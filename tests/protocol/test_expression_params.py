import json

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol
from prereg.protocol.spec.expressions import parse

from support import make_study, saved, small_protocol, walks

TOP = {"kind": "top", "count": 1, "above": None}


def strategy(score, **params):
    return {"kind": "expression", "score": score, "params": params, "portfolio": TOP}


def parsed(score, params, **changes):
    protocol = small_protocol(strategies={"mom": strategy(score, **params)}, **changes)
    return parse_protocol(json.dumps(protocol).encode()).strategies["mom"].score


@pytest.mark.parametrize(
    ("score", "params", "written_out"),
    [
        ("change(close, n)", {"n": 126}, "change(close, 126)"),
        ("change(close, n)", {"n": 21.0}, "change(close, 21)"),
        ("mean(close, 21 * n - k, min_count=k)", {"n": 12, "k": 5}, "mean(close, 247, min_count=5)"),
        ("close * k ** 2", {"k": -3}, "close * (-3) ** 2"),
        ("close - k", {"k": -1e-7}, "close - (-0.0000001)"),
        ("ema_alpha(close, 1 / n)", {"n": 14}, "ema_alpha(close, 1/14)"),
    ],
)
def test_a_param_means_its_value(score, params, written_out):
    assert parse(parsed(score, params)) == parse(written_out)


def test_text_stays_text():
    funda = {"kind": "per_symbol", "file": "f.csv", "columns": ["exchange"], "available": {"after_days": 1}}
    datasets = {"funda": funda | {"expires_after_days": None}}
    score = parsed("funda.exchange == funda", {"funda": "N' or close"}, datasets=datasets)
    assert parse(score).name == "funda.exchange==N' or close"


@pytest.mark.parametrize(
    ("score", "params", "message"),
    [
        ("change(close, 5)", {"n": 5}, "params.n: none of the strategy's own expressions reads it"),
        ("change(close, 5)", {"close": 5}, "params.close: a field, function or feature has that name"),
        ("change(close, n)", {"n": [5]}, "params.n: expected a number or text"),
        ("change(close, n)", {"n": True}, "params.n: expected a number or text"),
        ("lag(close, n)", {"n": -1}, "cannot look ahead"),
        ("lag(close, 3 - n)", {"n": 4}, "cannot look ahead"),
        ("lag(close, n)", {"n": 2.5}, "must be a whole number"),
        ("lag(close, n", {"n": 2}, "cannot be read"),
    ],
)
def test_a_bad_param_is_refused(score, params, message):
    with pytest.raises(ProtocolError, match=message):
        parsed(score, params)


def test_a_strategy_with_params_trades_as_the_one_without(tmp_path):
    strategies = {
        "named": strategy("change(close, n)", n=40),
        "written": strategy("change(close, 40)"),
        "other": strategy("change(close, n)", n=5),
    }
    study = make_study(tmp_path / "study", small_protocol(strategies=strategies))
    results = study.run(data=saved(walks(), tmp_path / "prices.csv"))
    hashes = results.tables["target_tapes"].set_index("strategy")["sha256"]
    assert hashes["named"] == hashes["written"] != hashes["other"]
