"""Faults that other backtesters shipped, each with the value worked out on paper."""

import math

import numpy as np
import pytest

from prereg.engines.tape import check_weights
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.execution import Execution
from prereg.stats.metrics import outcomes, ranks

from support.markets import accounts_of, nav, panel_of, tape_of

LONG_ONLY = Execution(cost_bps=0, fill="next_close", max_gross=1, shorts="forbidden", tape_form="records")


def figures(returns, cash=0.0):
    return outcomes(np.array(returns), np.full(len(returns), cash), 252)


def test_an_opening_loss_counts_in_the_drawdown():
    assert figures([-0.2, 0.05])["max_drawdown"] == pytest.approx(-0.2, abs=1e-15)


def test_the_entry_cost_counts_in_the_drawdown_and_comes_out_of_the_position():
    accounts = accounts_of(panel_of([10] * 4, cash=0.0), {0: 1}, cost_bps=13)
    assert figures(accounts.net_return)["max_drawdown"] == pytest.approx(1 / 1.0013 - 1, abs=1e-15)
    assert nav(accounts)[-1] == pytest.approx(0.99870169, abs=5e-9)
    assert accounts.risky_exposure[-1] == pytest.approx(1, abs=1e-15)


def test_growth_is_annualised_by_sessions():
    assert figures([1.1 ** (1 / 252) - 1] * 252)["cagr"] == pytest.approx(0.1, abs=1e-12)


def test_rounding_residue_is_not_variance():
    assert math.isnan(figures(np.diff(np.cumsum([0.001] * 251)))["cash_excess_sharpe"])


def test_cash_is_taken_from_returns_at_its_daily_rate():
    expected = math.sqrt(252) * 0.0199 / np.std([0.01, 0.03], ddof=1)
    assert figures([0.01, 0.03], cash=0.0001)["cash_excess_sharpe"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("fill", "final"), [("next_close", 1.0), ("signal_close", 1.1), ("same_close", 1.21)])
def test_a_signal_does_not_earn_its_own_close(fill, final):
    assert nav(accounts_of(panel_of([100, 110, 121]), {1: 1}, fill=fill))[-1] == pytest.approx(final, abs=1e-15)


@pytest.mark.parametrize("target", [(0.7, 0.3), (0.3, 0.7)])
def test_fills_do_not_depend_on_column_order(target):
    accounts = accounts_of(panel_of([[10, 20]] * 4), {0: (0.5, 0.5), 1: target})
    assert accounts.traded_notional == pytest.approx([0, 1, 0.4, 0], abs=1e-15)


def test_a_repeated_target_does_not_keep_buying():
    accounts = accounts_of(panel_of([10] * 4), {0: 0.5, 1: 0.5, 2: 0.5})
    assert accounts.traded_notional[1:] == pytest.approx([0.5, 0, 0], abs=1e-15)


def test_nothing_is_traded_to_stay_fully_invested():
    accounts = accounts_of(panel_of([10, 11, 9, 13, 12]), dict.fromkeys(range(4), 1), cost_bps=13)
    assert accounts.traded_notional[2:] == pytest.approx(0, abs=1e-15)


def test_trades_undo_the_drift():
    accounts = accounts_of(panel_of([[10, 10], [10, 10], [20, 10]]), {0: (0.5, 0.5), 1: (0.5, 0.5)})
    assert accounts.traded_notional[2] == pytest.approx(1 / 3, abs=1e-15)
    assert accounts.one_way_turnover[2] == pytest.approx(1 / 6, abs=1e-15)


def test_an_asset_left_out_is_sold():
    accounts = accounts_of(panel_of([[10, 10]] * 3), {0: (1, 0), 1: (0, 1)})
    assert accounts.traded_notional[2] == 2


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ((0.6, 0.6), "max_gross of 1: it is 1.2"),
        ((1.000001, 0), "1.000001"),
        ((np.nan, 1), "nan"),
        ((-0.1, 0), "negative"),
    ],
)
def test_bad_weights_are_refused_with_their_date(weights, cause):
    tape = tape_of(panel_of([[10, 10]] * 3), {0: (0.5, 0.5), 1: weights})
    with pytest.raises(StrategyError, match=f"rule on 2020-01-02.*{cause}"):
        check_weights(tape, LONG_ONLY, "rule")


@pytest.mark.parametrize("count", [9, 11, 49, 5000])
def test_equal_weights_that_sum_to_just_over_one_are_accepted(count):
    panel = panel_of([[10] * count] * 3)
    check_weights(tape_of(panel, {0: [1 / count] * count}), LONG_ONLY, "rule")
    assert accounts_of(panel, {0: [1 / count] * count}).traded_notional[1] == pytest.approx(1, abs=1e-12)


def test_ranks_within_rounding_go_by_name_and_undefined_ones_come_last():
    found = ranks({"b": 0.5 + 1e-15, "a": 0.5, "z": 0.6, "d": math.nan, "c": math.nan, "e": -3.0})
    assert list(found) == ["z", "a", "b", "e", "c", "d"]
