"""Each portfolio is refused, by the path of the key at fault, under conventions that it cannot be traded under."""

import json

import pytest

from prereg.protocol.spec.document import Protocol
from prereg.protocol.validation.portfolios import portfolio_faults

from support import small_protocol

TOP = {"kind": "top", "count": 2, "above": None}
QUANTILE = {"kind": "quantile_long_short", "share": 0.2, "minimum_names": 2}
LONG_ONLY = {"kind": "threshold", "long_at": 1, "short_at": None}
TRADES = {"kind": "trades", "weight": 0.1, "take_at": 0.5}
LONG_SHORT = {"execution__shorts": {"borrow_bps_per_year": 0}, "execution__max_gross": 2}
DAILY_AT_THE_OPEN = {"execution__fill": "next_open", "schedule": {"kind": "daily"}, "switches": ["zero_cost"]}
EVENTS = {
    "sample": {"kind": "events", "side": "1"},
    "label": {"kind": "triple_barrier", "width": "0.02", "sessions": 5},
}


def assert_faults(strategy_keys, changes, expected):
    """Check that the faults of an expression strategy with these keys start with the expected words, in order."""
    strategy = {"kind": "expression", "score": "close", **strategy_keys}
    text = json.dumps(small_protocol(strategies={"mine": strategy}, **changes))
    protocol = Protocol.model_validate_json(text)
    faults = portfolio_faults(protocol, protocol.strategies["mine"])
    for fault, start in zip(faults, expected, strict=True):
        assert fault.startswith(start)


@pytest.mark.parametrize(
    ("portfolio", "changes", "expected"),
    [
        (TOP, {}, []),
        (QUANTILE, LONG_SHORT, []),
        (QUANTILE, {"execution__max_gross": 2}, ["portfolio: quantile_long_short needs"]),
        (QUANTILE, LONG_SHORT | {"execution__max_gross": 1.5}, ["portfolio: quantile_long_short needs"]),
        (LONG_ONLY, {}, []),
        (LONG_ONLY, {"execution__max_gross": 0.5}, ["portfolio: threshold needs"]),
        (LONG_ONLY | {"short_at": 0}, LONG_SHORT, []),
        (LONG_ONLY | {"short_at": 1}, {}, ["portfolio.short_at: expected less", "portfolio.short_at: needs"]),
        (TRADES, DAILY_AT_THE_OPEN, ["portfolio: an events sample"]),
    ],
)
def test_a_portfolio_needs_conventions_that_suit_it(portfolio, changes, expected):
    assert_faults({"portfolio": portfolio}, changes, expected)


@pytest.mark.parametrize(
    ("keys", "changes", "expected"),
    [
        ({}, {}, []),
        ({}, {"execution__fill": "next_close"}, ["portfolio: trades need execution.fill"]),
        ({}, {"schedule": {"kind": "weekly"}}, ["portfolio: trades need execution.fill"]),
        ({}, {"data__alignment": "ragged"}, ["portfolio: trades need data.alignment"]),
        ({}, {"switches": ["same_close"]}, ["portfolio: the switch same_close"]),
        ({"weight": 2}, {}, ["portfolio.weight:"]),
        ({"take_at": {"candidates": [0.5], "minimum_trades": 1}}, {}, ["portfolio.take_at:"]),
    ],
)
def test_trades_must_start_and_end_as_their_labels_do(keys, changes, expected):
    assert_faults({"portfolio": TRADES | keys, **EVENTS}, DAILY_AT_THE_OPEN | changes, expected)
