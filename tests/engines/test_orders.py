"""Assets that cannot trade, delistings and ruin: on paper, and against a naive account on random ragged panels."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.engines import orders

from support.markets import accounts_of, in_blocks, nav, panel_of, rough_market
from support.naive_account import Session, naive_sessions

_ = np.nan
both_engines = pytest.mark.parametrize("vectorized", [False, True])


def check_against_the_naive_account(seed, vectorized, block_rows=None, delay=0):
    panel, targets, cap, conventions = rough_market(seed)
    sessions = naive_sessions(panel, targets, cap, **conventions, delay=delay, pegged=vectorized)
    stored = in_blocks(panel, block_rows) if block_rows else panel
    found = accounts_of(stored, targets, **conventions, max_gross=cap, delay_sessions=delay, vectorized=vectorized)
    assert found.net_return == pytest.approx([session.net_return for session in sessions], rel=1e-12, abs=1e-12)
    for field in fields(Session):
        expected = [getattr(session, field.name) for session in sessions]
        assert found.columns[field.name] == pytest.approx(expected, rel=1e-12, abs=1e-12), field.name
    return found


@pytest.mark.long
@settings(max_examples=300)
@given(st.integers(0, 2**32), st.booleans(), st.none() | st.integers(1, 9), st.sampled_from([0, 0, 1, 8]))
def test_the_engines_keep_the_same_books_as_a_naive_account(seed, vectorized, block_rows, delay):
    check_against_the_naive_account(seed, vectorized, block_rows, delay)


@pytest.mark.long
def test_those_markets_do_have_ruins_and_held_up_orders():
    found = [check_against_the_naive_account(seed, vectorized=False, block_rows=seed % 5) for seed in range(150)]
    assert sum(accounts.ruin_row is not None for accounts in found) >= 5
    assert sum(accounts.delayed_orders.any() for accounts in found) >= 20
    assert sum(accounts.unfilled_orders.any() for accounts in found) >= 20


@pytest.mark.long
@both_engines
def test_no_purchase_takes_gross_past_the_cap(vectorized, monkeypatch):
    """Looks at each of the engine's own trades, which the stored series show only in sum."""
    real = orders.execute
    gross_after_purchases = []

    def watched(leg, drift, rates_on):
        executed = real(leg, drift, rates_on)
        cost_rate = rates_on(leg.fills).proportional
        before, previous_step = leg.initial_weights, 0
        for step, after in zip(executed.leg.fills, executed.leg.targets, strict=True):
            held = drift(before, previous_step, step)
            kept = 1.0
            for _round in range(200):
                kept = 1 - cost_rate * np.abs(kept * after - held).sum()
            is_purchase = (kept * after - held) * np.sign(after) > 1e-12
            if held.any() and 0 < kept <= 1:
                assert not is_purchase[leg.unpriced[step]].any()
                if is_purchase.any():
                    gross_after_purchases.append(np.abs(after).sum() / leg.max_gross)
            before, previous_step = after, step
        return executed

    monkeypatch.setattr(orders, "execute", watched)
    for seed in range(150):
        panel, targets, cap, conventions = rough_market(seed)
        accounts_of(in_blocks(panel, 50), targets, **conventions, max_gross=cap, vectorized=vectorized)
    assert len(gross_after_purchases) > 300
    assert max(gross_after_purchases) == pytest.approx(1, abs=1e-12)


@both_engines
def test_an_order_on_a_closed_day_is_filled_at_the_next_price(vectorized):
    accounts = accounts_of(panel_of([[10, 1], [_, 1], [_, 1], [20, 1], [22, 1]]), {0: (1, 0)}, vectorized=vectorized)
    assert nav(accounts) == pytest.approx([1, 1, 1, 1, 1.1])
    assert accounts.open_orders.tolist() == [0, 1, 1, 0, 0]
    assert accounts.delayed_orders.tolist() == [0, 0, 0, 1, 0]


@both_engines
def test_purchases_shrink_together_beside_a_stuck_holding(vectorized):
    panel = panel_of([[10, 10, 10]] * 2 + [[_, 10, 10], [_, 20, 10], [10, 20, 10]])
    accounts = accounts_of(panel, {0: (0.6, 0, 0), 1: (0, 0.75, 0.25)}, vectorized=vectorized)
    assert accounts.traded_notional[2] == pytest.approx(0.4)
    assert accounts.net_return[3] == pytest.approx(0.3)
    assert (accounts.open_orders[2], accounts.delayed_orders[4]) == (3, 3)


@both_engines
def test_a_cap_with_room_lets_the_others_fill_in_full(vectorized):
    panel = panel_of([[10, 10]] * 2 + [[_, 10]] * 2)
    accounts = accounts_of(panel, {0: (1, 0), 1: (0, 1)}, max_gross=2, vectorized=vectorized)
    assert (accounts.risky_exposure[3], accounts.open_orders[3]) == (2, 1)


@both_engines
def test_a_change_of_side_closes_in_full_and_opens_only_as_far_as_there_is_room(vectorized):
    panel = panel_of([[10, 10]] * 2 + [[_, 10], [_, 11]])
    accounts = accounts_of(panel, {0: (0.8, 0.2), 1: (0, -1)}, vectorized=vectorized)
    assert (accounts.traded_notional[2], accounts.net_return[3]) == pytest.approx((0.4, -0.02))


def test_beside_a_stuck_holding_that_alone_passes_the_cap_there_are_only_sales():
    panel = panel_of([[10, 10, 10]] * 2 + [[16, 10, 10], [_, 10, 10], [_, 10, 10]])
    accounts = accounts_of(panel, {0: (-0.5, 0.5, 0), 2: (0, 0, 1)})
    assert (accounts.traded_notional[3], accounts.risky_exposure[4]) == pytest.approx((0.5 / 0.7, 0.8 / 0.7))


def test_a_retry_leaves_filled_holdings_alone():
    accounts = accounts_of(panel_of([[10, 10], [_, 10], [10, 5], [10, 5]]), {0: (0.5, 0.5)})
    assert (accounts.traded_notional[2], accounts.risky_exposure[3]) == pytest.approx((0.5, 0.5 + 1 / 3))


def test_a_late_purchase_stops_at_the_cap_and_a_later_holiday_does_not_revive_it():
    accounts = accounts_of(panel_of([[10, 10], [_, 10], [10, 20], [_, 20], [90, 20]]), {0: (0.5, 0.5)})
    assert accounts.traded_notional[2:] == pytest.approx([1 / 3, 0, 0])
    assert accounts.open_orders[-1] == 1


@both_engines
def test_the_next_fill_replaces_an_open_order(vectorized):
    panel = panel_of([[10, 10], [_, 10], [_, 10], [10, 10]])
    accounts = accounts_of(panel, {0: (1, 0), 1: (0, 0.5)}, vectorized=vectorized)
    assert accounts.traded_notional.tolist() == [0, 0, 0.5, 0]
    assert accounts.unfilled_orders.tolist() == [0, 0, 1, 0]


def test_an_order_for_an_open_waits_for_an_open():
    accounts = accounts_of(panel_of([10, 11, 15], opens=[10, _, 12]), {0: 1}, fill="next_open")
    assert nav(accounts) == pytest.approx([1, 1, 1.25])


@both_engines
@pytest.mark.parametrize("earns_cash", [False, True])
def test_a_delistings_proceeds_are_cash(vectorized, earns_cash):
    panel = panel_of([[10, 1]] * 2 + [[_, 1]] * 6, cash=0.01, delisting_return=-0.3)
    accounts = accounts_of(panel, {0: (1, 0), 4: (0, 1)}, 100, vectorized=vectorized, earns_cash=earns_cash)
    assert accounts.net_return[2:4] == pytest.approx([-0.3, 0.01 * earns_cash])
    assert accounts.cash_contribution[3] == pytest.approx(0.01 * earns_cash)
    assert accounts.risky_exposure[3] == 0
    assert accounts.traded_notional[5] == pytest.approx(1 if vectorized else 1 / 1.01)


@both_engines
def test_a_delisted_short_pays_no_more_borrow_fee(vectorized):
    accounts = accounts_of(panel_of([[10, 1]] * 2 + [[_, 1]] * 6), {0: (-1, 0)}, 0, 252, vectorized=vectorized)
    assert accounts.cost[2:4] == pytest.approx([1e-4, 0])


@both_engines
@pytest.mark.parametrize("block_rows", [2, 50])
@pytest.mark.parametrize(("price", "cash", "borrow_bps"), [(16, 0, 0), (25, 0.001, 100)])
def test_a_ruined_account_loses_exactly_everything_and_stays_empty(vectorized, block_rows, price, cash, borrow_bps):
    panel = in_blocks(panel_of([8] * 6 + [price, 5, 5, 9], cash), block_rows)
    accounts = accounts_of(panel, dict.fromkeys(range(9), -1), 13, borrow_bps, vectorized=vectorized)
    assert (accounts.ruin_row, accounts.net_return[6], nav(accounts)[-1]) == (6, -1, 0)
    assert not any(series[7:].any() for series in accounts.columns.values())


@both_engines
def test_total_losses_at_delistings_are_a_ruin_whatever_the_rounding(vectorized):
    panel = panel_of([[3.3] * 7 + [1]] * 2 + [[_] * 7 + [1]] * 6, delisting_return=-1)
    assert accounts_of(panel, {0: [1 / 7] * 7 + [0]}, 13, vectorized=vectorized).ruin_row == 2
