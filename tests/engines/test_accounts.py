"""Both engines against a naive account of shares and cash, and against `bt`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereg.protocol.errors import IntegrityError

from support.markets import accounts_of, nav, panel_of
from support.naive_account import LAGS, naive_sessions


def naive(panel, targets, cost_bps, borrow_bps, fill, delay):
    """Each row's net return and traded notional, under a cap that never binds."""
    sessions = naive_sessions(panel, targets, np.inf, cost_bps, borrow_bps, fill, delay)
    return np.array([(session.net_return, session.traded_notional) for session in sessions]).T


@st.composite
def cases(draw, ragged=False):
    """A random panel, and targets by row."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    days = draw(st.integers(4, 40))
    assets = draw(st.integers(1, 5))
    close = 50 * np.exp(rng.normal(0, 0.02, (days, assets)).cumsum(axis=0))
    opens = close * np.exp(rng.normal(0, 0.01, close.shape))
    if ragged:
        missing = rng.random(close.shape) < 0.25
        missing[rng.integers(0, 2 * days) :, 0] = True
        missing[rng.integers(0, days, assets), np.arange(assets)] = False
        close[missing] = np.nan
    rows = np.flatnonzero(rng.random(days) < draw(st.sampled_from([0.1, 0.5, 1])))
    low = draw(st.sampled_from([0, -1]))
    targets = {row: rng.uniform(low, 1, assets) * (rng.random(assets) < 0.7) * 1.5 / assets for row in rows.tolist()}
    return panel_of(close, rng.uniform(-1e-4, 5e-4, days), opens, delisting_return=-0.3), targets


CONVENTIONS = st.tuples(
    st.sampled_from([0, 13, 300]), st.sampled_from([0, 500]), st.sampled_from(list(LAGS)), st.integers(0, 2)
)


@given(cases(), CONVENTIONS)
def test_the_event_engine_keeps_the_same_books_as_a_naive_loop(case, conventions):
    accounts = accounts_of(*case, *conventions[:3], delay_sessions=conventions[3])
    returns, traded = naive(*case, *conventions)
    assert accounts.net_return == pytest.approx(returns, abs=1e-13)
    assert accounts.traded_notional == pytest.approx(traded, abs=1e-13)


@given(cases(), st.sampled_from([0, 13]), st.sampled_from([0, 500]))
def test_the_vectorized_engine_follows_its_formula(case, cost_bps, borrow_bps):
    panel, targets = case
    close = panel.close.dense()
    held = np.zeros(len(panel.symbols))
    expected = [panel.cash_returns[0]]
    for row in range(1, len(panel.dates)):
        gross = held @ (close[row] / close[row - 1] - 1) + (1 - held.sum()) * panel.cash_returns[row]
        gross += np.minimum(held, 0).sum() * borrow_bps / 1e4 / 252
        new = targets.get(row - 1, held)
        expected.append((1 + gross) * (1 - cost_bps / 1e4 * np.abs(new - held).sum()) - 1)
        held = new
    found = accounts_of(panel, targets, cost_bps, borrow_bps, vectorized=True)
    assert found.net_return == pytest.approx(expected, abs=1e-14)


@given(st.one_of(cases(), cases(ragged=True)), CONVENTIONS, st.booleans())
def test_accounts_reconcile(case, conventions, vectorized):
    found = accounts_of(*case, *conventions[:3], vectorized=vectorized)
    assert found.net_return == pytest.approx(found.asset_contribution + found.cash_contribution - found.cost, abs=1e-14)
    assert (found.cost >= -1e-18).all()
    assert (found.traded_notional / 2 - 1e-15 <= found.one_way_turnover).all()
    assert (found.one_way_turnover <= found.traded_notional + 1e-15).all()


def test_the_identity_check_fails_when_it_should():
    accounts = accounts_of(panel_of([10, 11, 12, 13]), {0: 1}, cost_bps=13)
    with pytest.raises(IntegrityError, match="row 2"):
        replace(accounts, cost=accounts.cost * 0.999).check_identity()


@pytest.mark.parametrize("seed", range(4))
def test_the_event_engine_agrees_with_bt(seed):
    import bt

    rng = np.random.default_rng(seed)
    panel = panel_of(100 * np.exp(rng.normal(0, 0.015, (300, 6)).cumsum(axis=0)))
    rows = np.sort(rng.choice(298, 30, replace=False))
    weights = rng.dirichlet(np.ones(7), len(rows))[:, :6] * (rng.choice([-1, 1], (len(rows), 6)) if seed % 2 else 1)
    prices = pd.DataFrame(panel.close.dense(), pd.DatetimeIndex(panel.dates).as_unit("ns"), panel.symbols)
    algos = [bt.algos.WeighTarget(pd.DataFrame(weights, prices.index[rows + 1], prices.columns)), bt.algos.Rebalance()]
    test = bt.Backtest(bt.Strategy("tape", algos), prices, initial_capital=1e6, integer_positions=False)
    test.run()
    theirs = test.strategy.values.loc[prices.index].to_numpy() / 1e6
    assert nav(accounts_of(panel, dict(zip(rows, weights, strict=True)))) == pytest.approx(theirs, rel=0, abs=1e-12)


@pytest.mark.long
def test_blocks_of_a_wide_panel_join_up():
    rng = np.random.default_rng(0)
    panel = panel_of(np.exp(rng.normal(0, 0.02, (70, 2000)).cumsum(axis=0)), 1e-4)
    targets = {row: rng.uniform(-1, 1, 2000) / 1000 for row in range(0, 70, 2)}
    expected = naive(panel, targets, 13, 100, "next_close", 0)[0]
    assert accounts_of(panel, targets, 13, 100).net_return == pytest.approx(expected, abs=1e-13)


def test_a_delisted_holding_takes_the_declared_return_and_then_earns_cash():
    panel = panel_of([[10, 1]] * 2 + [[np.nan, 1]] * 6, cash=0.01, delisting_return=-0.3)
    assert accounts_of(panel, {0: (1, 0)}).net_return[2:4] == pytest.approx([-0.3, 0.01], abs=1e-15)


def test_a_few_missing_last_prices_are_no_delisting():
    panel = panel_of([[10, 1]] * 2 + [[np.nan, 1]] * 5, delisting_return=-1)
    assert (panel.delisted, nav(accounts_of(panel, {0: (1, 0)}))[-1]) == ([], 1)


def test_a_total_loss_on_part_of_the_account_is_survived():
    panel = panel_of([[10, 1]] * 2 + [[np.nan, 1]] * 6, delisting_return=-1)
    assert nav(accounts_of(panel, {0: (0.5, 0.5), 2: (0, 1)}))[-1] == pytest.approx(0.5, abs=1e-15)


def test_the_first_same_close_fill_precedes_the_window_and_so_does_its_cost():
    accounts = accounts_of(panel_of([10, 10, 11], first_evaluated=2), {2: 1}, cost_bps=13, fill="same_close")
    assert (accounts.net_return[0], accounts.cost[0]) == pytest.approx((0.1, 0), abs=1e-15)
