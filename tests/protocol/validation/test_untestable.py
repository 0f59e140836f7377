"""Hypotheses that no prices could test are refused at the freeze, and their testable neighbours are not."""

import json

import pytest

from prereg.protocol.errors import ProtocolError
from prereg.protocol.parsing import parse_protocol

from support.inference import claim, expression, free_protocol, meta_protocol, meta_strategy

TREND = {"kind": "ts_momentum", "lookback_sessions": 20}
SPELLED_OUT = expression("change(close, 20) > 0", {"kind": "threshold", "long_at": 1, "short_at": None})
NEUTRAL = expression("change(close, 20)", {"kind": "quantile_long_short", "share": 0.34, "minimum_names": 3})
RANKED = expression(
    "change(close, 20)",
    {"kind": "top", "count": 1, "above": None},
    label={"kind": "return", "entry": "signal_close", "sessions": 1, "demean": False},
    sample="daily",
)
RANKING = {"scoring": {"newey_west_lags": 2, "minimum_names": 3, "quantiles": 2}}
ONE_ASSET = {"panels__main__symbols": ["AAA"]}
COMPARATOR = {"switches": ["costed_comparator"], "execution__max_gross": 2}
IC = claim("s", 0, "ic", "newey_west")


def design(hypothesis, s, other=None, make=free_protocol, **changes):
    strategies = {"s": s} | ({"other": other} if other else {})
    families = {"f": {"level": 0.05, "method": "holm"}}
    return make(strategies=strategies, families=families, hypotheses={"h": hypothesis}, **changes)


def parsed(protocol, to_freeze=True):
    return parse_protocol(json.dumps(protocol).encode(), to_freeze=to_freeze)


UNTESTABLE = [
    ("cash has no Sharpe ratio", design(claim("s", "cash", "sharpe"), TREND)),
    ("dollar-neutral", design(claim("s", "s:costed_comparator", "sharpe"), NEUTRAL, **COMPARATOR)),
    ("dollar-neutral", design(claim("s:costed_comparator", "cash"), NEUTRAL, **COMPARATOR)),
    ("always holds cash", design(claim("s", "cash"), NEUTRAL, **COMPARATOR, **ONE_ASSET)),
    ("same returns", design(claim("s", "other"), TREND, TREND | {"panels": ["main"]})),
    ("same returns", design(claim("s", "other"), TREND, SPELLED_OUT)),
    ("same returns", design(claim("s", "s:costed_comparator"), TREND, **COMPARATOR, **ONE_ASSET)),
    ("same returns", design(claim("s", "s:zero_cost"), TREND, switches=["zero_cost"])),
    ("same returns", design(claim("s", "s:zero_cash"), TREND, switches=["zero_cash"])),
    (
        "same returns",
        design(claim("s", "s:zero_borrow"), TREND, switches=["zero_borrow"], execution__shorts__borrow_bps_per_year=50),
    ),
    ("an IC ranks at least 3", design(IC, RANKED, **RANKING, **ONE_ASSET)),
    ("ic lies from -1 to 1", design(IC | {"against": 5}, RANKED, **RANKING)),
    ("which has no IC", design(IC, RANKED | {"score": "1"}, **RANKING)),
    ("150 lags need 1208", design(IC, RANKED, **RANKING, scoring__newey_west_lags=150)),
    (
        "same predictions",
        design(IC | {"against": "other"}, RANKED, RANKED | {"portfolio": {"kind": "weights"}}, **RANKING),
    ),
    (
        "selects nothing",
        design(claim("s", None, "trade_sharpe", "shifted_selection"), meta_strategy(), make=meta_protocol),
    ),
    (
        "selects nothing",
        design(claim("s", "unfiltered", "win_rate", "newey_west"), meta_strategy(), make=meta_protocol),
    ),
]
TESTABLE = [
    design(claim("s", 0, "sharpe"), TREND),
    design(claim("s", "cash"), TREND),
    design(claim("s", "s:costed_comparator"), NEUTRAL, **COMPARATOR),
    design(claim("s", "s:costed_comparator", "sharpe"), TREND, **COMPARATOR),
    design(claim("s", "other"), TREND, TREND | {"schedule": {"kind": "weekly"}}),
    design(claim("s", "s:zero_cost"), TREND, switches=["zero_cost"], execution__cost_bps=1),
    design(IC, RANKED, **RANKING),
    design(IC | {"against": "other"}, RANKED, RANKED | {"score": "change(close, 21)"}, **RANKING),
    design(claim("s", 0, "trade_return", "newey_west"), meta_strategy(), make=meta_protocol),
]


@pytest.mark.parametrize(("reason", "protocol"), UNTESTABLE)
def test_a_freeze_refuses_it_with_the_reason_and_a_rehearsal_does_not(reason, protocol):
    parsed(protocol, to_freeze=False)
    with pytest.raises(ProtocolError, match=f"hypotheses.h: it cannot be tested, since .*{reason}"):
        parsed(protocol)


@pytest.mark.parametrize("protocol", TESTABLE)
def test_a_hypothesis_that_differs_in_what_matters_is_accepted(protocol):
    assert list(parsed(protocol).hypotheses) == ["h"]
