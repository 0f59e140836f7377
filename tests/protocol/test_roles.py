"""Which strategies are yardsticks, and which tests are only for comparison."""

import pytest

from prereg.protocol.roles import is_for_comparison, yardsticks

from support.inference import claim, expression, free_protocol, plan_of

HOLM = {"f": {"level": 0.05, "method": "holm"}}


def test_a_yardstick_is_no_subject_and_is_either_tested_against_or_reads_no_data():
    strategies = {name: {"kind": "ts_momentum", "lookback_sessions": 20 + n} for n, name in enumerate("abcd")}
    strategies |= {"equal": expression("1 / 3"), "long": expression("1 / 4")}
    hypotheses = {"one": claim("a", "b"), "two": claim("b", "c"), "three": claim("long", "cash")}
    protocol = plan_of(free_protocol(strategies=strategies, families=HOLM, hypotheses=hypotheses)).protocol
    assert yardsticks(protocol) == {"c", "equal"}


@pytest.mark.parametrize(
    ("test", "symbols", "label_sessions", "expected"),
    [
        ("binomial", ["AAA"], 1, False),
        ("binomial", ["AAA"], 2, True),
        ("binomial", ["AAA", "BBB"], 1, True),
        ("newey_west", ["AAA", "BBB"], 2, False),
    ],
)
def test_a_test_of_independent_calls_is_for_comparison_where_they_share_sessions(
    test, symbols, label_sessions, expected
):
    label = {"kind": "direction", "entry": "signal_close", "sessions": label_sessions}
    document = free_protocol(
        panels__main__symbols=symbols,
        strategies={"s": expression("(change(close, 5) > 0) / 2", label=label, sample="daily")},
        scoring={"newey_west_lags": 4, "probability_bins": 2},
        families=HOLM,
        hypotheses={"h": claim("s", 0.5, "accuracy", test)},
    )
    protocol = plan_of(document).protocol
    assert is_for_comparison(protocol, protocol.hypotheses["h"]) == expected
