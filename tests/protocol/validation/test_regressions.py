"""Regressions, windows and hypotheses about them that a freeze refuses."""

import json
import re

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol

from support.regressing import REGRESSION, claim, protocol_with

ALPHA = claim("alpha")
SLOPE = claim("slope")
CHANGE = claim("return", "bootstrap", window="late", against_window="early")
NULL = {"strategies": ["scores"], "draws": 99, "seed": 1, "block_sessions": 1}
OWN = {"kind": "python", "file": "own.py", "function": "f", "params": {}}
MANY = {"factors": [f"F{number}" for number in range(16)], "newey_west_lags": 0}
REFUSED = {
    "model: required when": protocol_with(claim("alpha", model=None)),
    "model: required when the metric": protocol_with(claim("return", "bootstrap", model="two")),
    "has no 'tow'. Did you mean": protocol_with(claim("alpha", model="tow")),
    "at most 15 factors": protocol_with(claim("alpha", "bootstrap"), factor_models__two=MANY),
    "is run against a strategy, a benchmark, buy_and_hold, cash or a number": protocol_with(
        claim("alpha", against=None)
    ),
    "the no_signal_null test takes": protocol_with(claim("alpha", "no_signal_null"), no_signal_null=NULL),
    "factor_models.two: its factors and lags need 62": protocol_with(ALPHA, factor_models__two__newey_west_lags=30),
    "have the same returns": protocol_with(
        claim("alpha", against="momentum"), strategies__momentum__score="firms.score"
    ),
    "term: required when": protocol_with(claim("slope", term=None)),
    "as it is written: firms.score; log(firms.size)": protocol_with(claim("slope", term="size")),
    "no regression 'scores'": protocol_with(claim("slope", subject="scores")),
    "a slope is tested against a number": protocol_with(claim("slope", against="scores")),
    "the regressor month is the same": protocol_with(SLOPE, fama_macbeth__fm__regressors=["firms.score", "month"]),
    "fama_macbeth.fm (on panel main)": protocol_with(ALPHA, fama_macbeth__fm__regressors=["firms.book"]),
    "own is a Python feature": protocol_with(ALPHA, fama_macbeth__fm__regressors=["own"], features={"own": OWN}),
    "more than its 3 terms": protocol_with(SLOPE, fama_macbeth__fm__minimum_names=3),
    "main has only 12 assets": protocol_with(SLOPE, fama_macbeth__fm__minimum_names=13),
    "24 lags need 50 decisions": protocol_with(SLOPE, fama_macbeth__fm__newey_west_lags=24),
    "fama_macbeth.Scores: that name": protocol_with(ALPHA, fama_macbeth={"Scores": REGRESSION}),
    "there is no panel 'other'": protocol_with(ALPHA, fama_macbeth__fm__panels=["other"]),
    "no return counts before": protocol_with(ALPHA, windows__early__start="2000-12-01"),
    "no later than data.end": protocol_with(ALPHA, windows__late__end="2005-01-31"),
    "the last day of a month": protocol_with(ALPHA, windows__early__end="2002-12-01"),
    "fewer than 2 sessions": protocol_with(ALPHA, windows__early__end="2001-01-31"),
    "there is no window 'lat'": protocol_with(claim("alpha", window="lat")),
    "it needs a `window`": protocol_with(claim("alpha", against_window="late")),
    "windows that do not overlap": protocol_with(CHANGE, windows__late__start="2002-12-31"),
    "needs 32 sessions in the window late, for 8 blocks of 4": protocol_with(CHANGE, uncertainty__block_sessions=4),
    "so it takes no window": protocol_with(
        claim("return", "no_signal_null", window="late", against=None), no_signal_null=NULL
    ),
}


def frozen(protocol):
    return parse_protocol(json.dumps(protocol).encode(), to_freeze=True)


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_run_or_tested_is_refused(words):
    with pytest.raises(ProtocolError, match=re.escape(words)):
        frozen(REFUSED[words])


def test_a_feature_and_a_dataset_that_only_a_regression_reads_are_in_use():
    changes = {"strategies__scores__score": "change(close, 2)", "features": {"value": "firms.score"}}
    protocol = frozen(protocol_with(claim("slope", term="value"), fama_macbeth__fm__regressors=["value"], **changes))
    assert protocol.datasets_behind(["value"], "main") == ["firms"]
