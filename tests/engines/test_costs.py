"""Costs by asset and by date, financing and market impact: on paper, and against a naive account."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prereg.engines import barriers, trades
from prereg.marketdata.packed import Cells
from prereg.protocol.errors import DataError
from prereg.protocol.spec.costs import CostsBySymbol, Impact
from prereg.protocol.spec.execution import Variant

from support.markets import accounts_of, in_blocks, market_of, nav, panel_of, rough_market, with_fields
from support.naive_account import Session, Tariff, naive_sessions

_ = np.nan
both_engines = pytest.mark.parametrize("vectorized", [False, True])


def impact_of(capital, window=3, coefficient=1.0):
    return Impact(capital=capital, coefficient=coefficient, dollar_volume="traded", window_sessions=window)


def check_against_the_naive_account(seed, vectorized, block_rows):
    panel, targets, cap, conventions = rough_market(seed)
    rng = np.random.default_rng([seed, 1])
    priced = panel.members.dense()
    # Impact needs three earlier prices, and a `same_close` fill is a row before its decision.
    targets = {row: weights * (priced[: max(row - 1, 0)].sum(axis=0) >= 3) for row, weights in targets.items()}
    spreads = np.where(priced, rng.uniform(0, 300, priced.shape), np.nan)
    traded = np.where(priced, rng.lognormal(18, 1, priced.shape), np.nan)
    by_asset = rng.uniform(0, 300, len(panel.symbols))
    by_symbol = CostsBySymbol(default=0.0, by_symbol=dict(zip(panel.symbols, by_asset.tolist(), strict=True)))
    ours, naive = [(13.0, 13.0), (by_symbol, by_asset), ("spread", spreads)][rng.integers(3)]
    financing_bps = rng.choice([0.0, 150.0, 1000.0])
    impact = impact_of(1e5, window=int(rng.integers(2, 9)), coefficient=0.7) if rng.random() < 0.6 else None

    sessions = naive_sessions(
        panel,
        targets,
        cap,
        **conventions | {"cost_bps": naive},
        pegged=vectorized,
        financing_bps=financing_bps,
        impact=impact,
        dollar_volume=traded,
    )
    found = accounts_of(
        in_blocks(panel, block_rows) if block_rows else panel,
        targets,
        **conventions | {"cost_bps": ours},
        max_gross=cap,
        series={"spread": spreads, "traded": traded},
        vectorized=vectorized,
        financing_bps_per_year=financing_bps,
        impact=impact,
    )
    for field in fields(Session):
        expected = [getattr(session, field.name) for session in sessions]
        assert found.columns[field.name] == pytest.approx(expected, rel=1e-11, abs=1e-11), field.name
    assert found.net_return == pytest.approx(found.explained_return, rel=1e-12, abs=1e-12)
    return found


@pytest.mark.long
@settings(max_examples=200)
@given(st.integers(0, 2**32), st.booleans(), st.none() | st.integers(1, 9))
def test_every_kind_of_cost_agrees_with_a_naive_account(seed, vectorized, block_rows):
    check_against_the_naive_account(seed, vectorized, block_rows)


def test_those_books_are_levered_and_held_up():
    found = [check_against_the_naive_account(seed, vectorized=False, block_rows=None) for seed in range(60)]
    assert sum(accounts.risky_exposure.max() > 1.5 for accounts in found) >= 10
    assert sum(accounts.delayed_orders.any() for accounts in found) >= 5


def test_each_asset_pays_its_own_rate():
    costs = CostsBySymbol(default=30.0, by_symbol={"s001": 2.0})
    accounts = accounts_of(panel_of([[10, 20]] * 3), {0: [0.25, 0.75]}, costs)
    assert nav(accounts)[-1] == pytest.approx(1 / (1 + 0.25 * 0.003 + 0.75 * 0.0002), rel=1e-14)


@both_engines
def test_financing_is_paid_on_borrowed_cash_alone(vectorized):
    panel = panel_of([[10, 10]] * 3)
    conventions = {"max_gross": 3.0, "financing_bps_per_year": 252.0, "vectorized": vectorized}
    assert accounts_of(panel, {0: [1.5, 1.5]}, **conventions).cost == pytest.approx([0, 0, 2e-4], abs=1e-16)
    assert not accounts_of(panel, {0: [2.0, -1.0]}, **conventions).cost.any()


def test_a_debt_compounds_at_the_cash_return_plus_the_spread_for_decades():
    days = 10_000
    panel = panel_of(1.001 ** np.arange(days), cash=1e-4)
    accounts = accounts_of(panel, {0: [2.0]}, max_gross=2.0, financing_bps_per_year=1000.0)
    expected = 2 * 1.001 ** (days - 2) - (1 + 1e-4 + 0.1 / 252) ** (days - 2)
    assert nav(accounts)[-1] == pytest.approx(expected * (1 + 1e-4) ** 2, rel=1e-10)


def test_impact_on_paper():
    """The returns before the fill are +10% and -10%. The fill's own price and volume do not count."""
    traded = np.array([[1e9], [3e6], [5e6], [1.0]])
    conventions = {"series": {"traded": traded}, "impact": impact_of(4e4, window=2), "vectorized": True}
    accounts = accounts_of(panel_of([100, 110, 99, 500]), {2: [0.25]}, **conventions)
    assert accounts.cost[3] == pytest.approx(0.25 * np.sqrt(0.02) * np.sqrt(0.25 * 4e4 / 4e6), rel=1e-13)


def test_impact_does_not_grow_with_the_account():
    """The account is a hundred times larger at the second purchase, and the asset's recent past is the same."""
    past = np.array([100, 110, 99, 99])
    panel = panel_of([*past, *100 * past, *100 * past])
    conventions = {"series": {"traded": np.full((12, 1), 1e6)}, "impact": impact_of(1e4, window=2)}
    accounts = accounts_of(panel, {2: [1.0], 6: [0.0], 10: [1.0]}, **conventions)
    assert nav(accounts)[10] > 90
    assert accounts.cost[11] == pytest.approx(accounts.cost[3], rel=1e-12)
    assert accounts.cost[3] > 0.01


@pytest.mark.parametrize("halted", [False, True])
@pytest.mark.parametrize("capital", [1e8, 1e9, 1e12])
def test_impact_that_takes_most_of_a_purchase_is_still_solved(capital, halted):
    close = np.array([[100, 110, 99, 100, 101, 102], [10, 10.001, 10, 10, _ if halted else 10, 10]]).T
    traded = np.tile([1e6, 1e18], (6, 1))
    targets = {2: [0.0, 0.01], 3: [0.9, 0.01]}
    impact = impact_of(capital)
    accounts = accounts_of(panel_of(close), targets, series={"traded": traded}, impact=impact)
    sessions = naive_sessions(panel_of(close), targets, 1, 0, 0, "next_close", impact=impact, dollar_volume=traded)
    assert accounts.net_return == pytest.approx([session.net_return for session in sessions], abs=1e-12)
    assert accounts.cost[4] > 0.3


@both_engines
def test_a_sale_that_costs_more_than_the_account_ruins_it(vectorized):
    traded = np.array([[1e15] * 3 + [1.0] * 4]).T
    conventions = {"series": {"traded": traded}, "impact": impact_of(1e6, window=2), "vectorized": vectorized}
    accounts = accounts_of(panel_of([100, 110, 99, 100, 110, 99, 100]), {2: [1.0], 4: [0.5]}, **conventions)
    assert accounts.ruin_row == 5


def test_a_fill_at_the_open_pays_the_cost_of_the_session_before():
    panel = panel_of([10] * 3, opens=[10] * 3)
    conventions = {"series": {"spread": np.array([[10.0], [70.0], [500.0]])}, "vectorized": True}
    assert accounts_of(panel, {0: [1]}, "spread", fill="next_open", **conventions).cost[1] == pytest.approx(0.001)
    assert accounts_of(panel, {0: [1]}, "spread", fill="next_close", **conventions).cost[1] == pytest.approx(0.007)


@both_engines
@pytest.mark.parametrize(("bps", "cause"), [(_, "is missing"), (-1.5, "is negative"), (1234.5, "is above 1,000")])
def test_an_unusable_cost_is_refused_only_where_it_is_needed(vectorized, bps, cause):
    panel = panel_of([[10, 10]] * 4, opens=[[10, 10]] * 4)
    spreads = np.full((4, 2), 5.0)
    spreads[1, 1] = bps
    conventions = {"series": {"spread": spreads}, "vectorized": vectorized}
    assert accounts_of(panel, {0: [1, 0], 1: [0, 1]}, "spread", **conventions).cost[2] > 0
    for fill, row, day in [("next_close", 0, "02"), ("next_open", 1, "03")]:
        with pytest.raises(DataError, match=f"S001 is traded on 2020-01-{day}, .* for 2020-01-02 {cause}") as error:
            accounts_of(panel, {row: [0, 1]}, "spread", fill=fill, **conventions)
        assert str(bps) not in error.value.record


@pytest.mark.parametrize(
    ("traded", "decided", "cause"),
    [
        ([1, 1, _, 1, 1, 1], 3, "dollar_volume for 2020-01-03 is missing"),
        ([1, 0, 0, 0, 1, 1], 3, "is 0 on all 3 sessions before"),
        ([1, 1, 1, 1, 1, 1], 1, "needs 3 earlier prices of it, where there are 2"),
    ],
)
def test_impact_with_no_volume_or_history_is_refused(traded, decided, cause):
    panel = panel_of([10, 11, 10, 11, 10, 11])
    series = {"traded": 1e9 * np.array([traded]).T}
    with pytest.raises(DataError, match=f"S000 is traded on {panel.dates[decided + 1]}, .*{cause}"):
        accounts_of(panel, {decided: [1]}, series=series, impact=impact_of(1e3))


@pytest.mark.parametrize(("fill", "decided"), [("signal_close", 0), ("signal_close", 2), ("next_close", 0)])
def test_the_first_session_pays_for_a_purchase_before_the_window(fill, decided):
    accounts = accounts_of(panel_of([10, 10, 10, 11, 12], first_evaluated=3), {decided: [1]}, 100.0, fill=fill)
    assert nav(accounts) == pytest.approx([1.1 / 1.01, 1.2 / 1.01], rel=1e-14)
    assert accounts.cost == pytest.approx([1.1 - 1.1 / 1.01, 0], abs=1e-15)


def test_an_account_that_is_ruined_before_the_window_is_ruined_in_it():
    panel = panel_of([10, 4, 4, 5, 6], first_evaluated=3)
    assert accounts_of(panel, {0: [2]}, fill="signal_close", max_gross=2.0).net_return.tolist() == [-1, 0]


def test_a_round_trip_costs_twice_the_entry_as_known_at_the_decision():
    panel = panel_of([[100, 5], [110, 5], [99, 5], [500, 5]])
    impact = impact_of(4e4, window=2)
    series = {"spread": np.array([[_, _], [_, _], [20, _], [900, _]]), "traded": np.full((4, 2), 4e6)}
    market = market_of(panel, "spread", impact, **series)
    variant = Variant("test", "spread", 0.0, "next_open", impact=impact)
    costs = trades.round_trip_costs(market, variant, 0.25, Cells(np.array([2]), np.array([0])))
    assert costs == pytest.approx([2 * (0.002 + np.sqrt(0.02) * np.sqrt(0.25 * 4e4 / 4e6))])
    with pytest.raises(DataError, match=r"S001 is traded on 2020-01-06, .* for 2020-01-03 is missing"):
        trades.round_trip_costs(market, variant, 0.25, Cells(np.array([2]), np.array([1])))


def test_barrier_trades_pay_every_kind_of_cost():
    rng = np.random.default_rng(0)
    opens, closes = np.exp(rng.normal(0, 0.01, (120, 3)).cumsum(axis=0)).reshape(60, 2, 3).swapaxes(0, 1)
    bars = {"open": opens, "close": closes, "high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    panel = with_fields(panel_of(closes, cash=1e-4), **bars)
    spreads = rng.uniform(1, 50, closes.shape)
    traded = rng.lognormal(16, 1, closes.shape)
    impact = impact_of(1e6, window=5)
    rows, columns = np.nonzero((rng.random((59, 3)) < 0.6) & (np.arange(59) > 3)[:, None])
    weights = rng.choice([-0.2, 0.6], len(rows))
    exits = barriers.exits(panel, rows, columns, np.sign(weights), np.full(len(rows), 0.03), 6)
    variant = Variant("test", "spread", 0.0, "next_open", financing_bps_per_year=504.0, impact=impact)
    market = market_of(panel, "spread", impact, spread=spreads, traded=traded)
    accounts = trades.run(market, rows, columns, weights, exits, variant)

    tariff = Tariff(closes, spreads, impact, traded)
    cash = 1.0
    navs = [1.0]
    shares = {}
    days_in_debt = 0
    for day in range(60):
        days_in_debt += cash < 0
        cash *= 1 + 1e-4 + 2e-4 * (cash < 0)
        entering = np.flatnonzero(rows == day - 1)
        set_aside = sum(abs(weights[n]) * tariff.rate(day, False, columns[n], abs(weights[n])) for n in entering)
        bought = [(columns[n], weights[n] * navs[-1] / (1 + set_aside)) for n in entering]
        shares |= {n: value / opens[day, column] for n, (column, value) in zip(entering, bought, strict=True)}
        leaving = [n for n in shares if exits.exit_row[n] == day and exits.outcome[n] != barriers.STILL_OPEN]
        bought += [(columns[n], -shares.pop(n) * exits.exit_price[n]) for n in leaving]
        for asset in {column for column, _value in bought}:
            size = sum(abs(value) for column, value in bought if column == asset)
            cash -= size * tariff.rate(day, False, asset, size / navs[-1])
        cash -= sum(value for _column, value in bought)
        navs.append(cash + sum(count * closes[day, columns[n]] for n, count in shares.items()))
    assert days_in_debt > 10
    assert nav(accounts) == pytest.approx(navs[1:], rel=1e-12)
