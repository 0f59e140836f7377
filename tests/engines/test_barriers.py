"""Barrier exits and the accounts of overlapping trades, against sums on paper and naive loops."""

import numpy as np
import pytest

from prereg.engines import barriers, trades
from prereg.engines.barriers import BOTH, LOWER, NOT_ENTERED, STILL_OPEN, TIMEOUT, UPPER
from prereg.engines.market import Market
from prereg.protocol.spec.execution import Variant

from support.markets import nav, panel_of, with_fields

QUIET = 100, 101, 99, 100
HALTED = (np.nan,) * 4


def bars_of(*bars, cash=0.0):
    """One asset's open, high, low and close on each row."""
    opens, highs, lows, closes = np.array(bars, dtype=float).T[:, :, None]
    return with_fields(panel_of(closes, cash), open=opens, high=highs, low=lows, close=closes)


def traded(panel, weights, width=0.1, sessions=3, cost_bps=0.0, borrow_bps=0.0):
    """`weights` maps each decision's row to its trade's weight."""
    rows = np.array(list(weights), dtype=np.intp)
    sizes = np.array(list(weights.values()), dtype=float)
    columns = np.zeros_like(rows)
    exits = barriers.exits(panel, rows, columns, np.sign(sizes), np.full(len(rows), width), sessions)
    return exits, trades.run(
        Market(panel), rows, columns, sizes, exits, Variant("test", cost_bps, borrow_bps, "next_open")
    )


@pytest.mark.parametrize(
    ("later", "side", "row", "price", "outcome"),
    [
        ([(100, 111, 99, 100), QUIET, QUIET], 1, 1, 110, UPPER),
        ([QUIET, (100, 101, 90, 100), (100, 120, 99, 100)], 1, 2, 90, LOWER),
        ([QUIET, (115, 116, 80, 100), QUIET], 1, 2, 115, UPPER),
        ([QUIET, (85, 120, 80, 100), QUIET], -1, 2, 85, LOWER),
        ([QUIET, (100, 120, 80, 100), QUIET], 1, 2, 90, BOTH),
        ([QUIET, (100, 120, 80, 100), QUIET], -1, 2, 110, BOTH),
        ([QUIET, QUIET, (100, 105, 99, 104), (100, 120, 99, 100)], 1, 3, 104, TIMEOUT),
        ([QUIET, (100, 105, 99, 103)], 1, 2, 103, STILL_OPEN),
        ([QUIET, (100, 115, 99, 103)], 1, 2, 110, UPPER),
        ([QUIET, (85, 101, 99, 100), QUIET], 1, 2, 85, LOWER),
        ([QUIET, (100, 101, 99, 112), QUIET], -1, 2, 110, UPPER),
    ],
)
def test_exits_on_paper(later, side, row, price, outcome):
    exits, accounts = traded(bars_of((50, 500, 5, 70), *later), {0: side})
    assert (exits.entry_price[0], exits.exit_row[0], exits.outcome[0]) == (100, row, outcome)
    assert exits.exit_price[0] == pytest.approx(price, rel=1e-15)
    assert nav(accounts)[-1] == pytest.approx(1 + side * (price / 100 - 1), rel=1e-14)


def test_overlapping_trades_keep_their_own_shares_and_barriers():
    panel = bars_of(QUIET, (100, 105, 99, 104), (105, 111, 104, 108), (108, 109, 101, 102), (102, 103, 100, 101), QUIET)
    _, accounts = traded(panel, {0: 0.5, 1: 0.25})
    second = 0.25 * 1.02 / 105
    expected = [1, 1.02, 1.05 + second * 3, 1.05 - second * 3, 1.05 - second * 4, 1.05 - second * 4]
    assert nav(accounts) == pytest.approx(expected, rel=1e-14)
    assert accounts.risky_exposure[2] == pytest.approx(0.52 / 1.02 + 0.25)


def test_a_short_pays_both_costs_and_borrow_and_its_proceeds_earn_interest():
    panel = bars_of(QUIET, (100, 101, 97, 98), (98, 99, 95, 96), QUIET, cash=[0, 0, 0.001, 0])
    _, accounts = traded(panel, {0: -1}, sessions=2, cost_bps=10, borrow_bps=252)
    shares = 1 / 1.001 / 100
    cash = 1 + shares * 100 * (1 - 0.001)
    final = cash * 1.001 - shares * 98 * 0.0001 - shares * 96 * 1.001
    assert nav(accounts) == pytest.approx([1, cash - shares * 98, final, final], rel=1e-14)


def test_a_trade_open_at_the_end_is_marked_and_pays_no_exit_cost():
    _, accounts = traded(bars_of(QUIET, QUIET, (100, 105, 99, 103)), {0: 1}, cost_bps=10)
    assert nav(accounts)[-1] == pytest.approx(1.03 / 1.001, rel=1e-14)


def test_no_trade_earns_cash_and_a_gap_can_ruin():
    assert nav(traded(bars_of(QUIET, QUIET, cash=0.01), {})[1]) == pytest.approx([1.01, 1.0201])
    _, accounts = traded(bars_of(QUIET, QUIET, (210, 220, 200, 210), QUIET), {0: -1})
    assert accounts.ruin_row == 2
    assert nav(accounts).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("later", "row", "outcome", "navs", "waiting"),
    [
        ([(100, 103, 99, 102), HALTED, (104, 106, 103, 105), QUIET], 3, TIMEOUT, [1.02, 1.02, 1.05, 1.05], 0),
        ([(100, 103, 99, 102), HALTED, (70, 100, 60, 90), QUIET], 3, LOWER, [1.02, 1.02, 0.7, 0.7], 0),
        ([QUIET, HALTED, HALTED, HALTED, (104, 150, 50, 90)], 5, TIMEOUT, [1, 1, 1, 1, 1.04], 2),
        ([QUIET, HALTED, HALTED, (130, 150, 50, 90), QUIET], 4, UPPER, [1, 1, 1, 1.3, 1.3], 1),
        ([(100, 103, 99, 102), HALTED, HALTED, HALTED], 4, STILL_OPEN, [1.02] * 4, 2),
        ([(100, 103, 99, 102), HALTED], 2, STILL_OPEN, [1.02] * 2, 0),
        ([HALTED, (100, 120, 99, 115), QUIET], 1, NOT_ENTERED, [1, 1, 1], 0),
    ],
)
def test_a_halt_keeps_the_mark_delays_an_exit_and_cancels_an_entry(later, row, outcome, navs, waiting):
    exits, accounts = traded(bars_of(QUIET, *later), {0: 1})
    assert (exits.exit_row[0], exits.outcome[0]) == (row, outcome)
    assert nav(accounts)[1:] == pytest.approx(navs, rel=1e-14)
    assert accounts.open_orders.sum() == accounts.open_weight.sum() == waiting
    assert accounts.delayed_orders.sum() == (waiting > 0 and outcome != STILL_OPEN)
    assert accounts.unfilled_orders.sum() == (outcome == NOT_ENTERED)


def naive_exit(fields, row, column, side, width, sessions):
    """One trade's exit row, price and outcome, found a bar at a time."""
    entry = fields["open"][row + 1, column]
    upper = entry * (1 + width)
    lower = entry * (1 - width)
    for day in range(row + 1, row + sessions + 1):
        if day == len(fields["open"]):
            return day - 1, fields["close"][-1, column], STILL_OPEN
        opening, high, low = (fields[field][day, column] for field in ("open", "high", "low"))
        if not lower < opening < upper:
            return day, opening, UPPER if opening >= upper else LOWER
        if high >= upper and low <= lower:
            return day, lower if side > 0 else upper, BOTH
        if high >= upper or low <= lower:
            return (day, upper, UPPER) if high >= upper else (day, lower, LOWER)
    return day, fields["close"][day, column], TIMEOUT


def naive_navs(panel, events, leaving, cost, borrow):
    """The account's value on each row. An event is (row, column, weight), and `leaving` has its `naive_exit`."""
    opens = panel.fields["open"].dense()
    closes = panel.close.dense()
    cash = 1.0
    navs = [1.0]
    book = {}
    for day in range(1, len(panel.dates)):
        cash *= 1 + panel.cash_returns[day]
        cash -= sum(-shares * closes[day - 1, events[n][1]] * borrow for n, shares in book.items() if shares < 0)
        new = [n for n, event in enumerate(events) if event[0] == day - 1]
        for n in new:
            value = events[n][2] * navs[-1] / (1 + cost * sum(abs(events[m][2]) for m in new))
            book[n] = value / opens[day, events[n][1]]
            cash -= value + cost * abs(value)
        for n in [n for n in book if leaving[n][0] == day and leaving[n][2] != STILL_OPEN]:
            value = book.pop(n) * leaving[n][1]
            cash += value - cost * abs(value)
        navs.append(cash + sum(shares * closes[day, events[n][1]] for n, shares in book.items()))
    return navs


@pytest.mark.parametrize("sessions", [1, 5, 30])
def test_exits_and_accounts_match_naive_loops(sessions):
    rng = np.random.default_rng(sessions)
    opens, closes = np.exp(rng.normal(0, 0.01, (200, 2, 3)).reshape(400, 3).cumsum(0)).reshape(200, 2, 3).swapaxes(0, 1)
    reach = np.exp(rng.exponential(0.007, (2, 200, 3)))
    fields = {"open": opens, "close": closes}
    fields |= {"high": np.maximum(opens, closes) * reach[0], "low": np.minimum(opens, closes) / reach[1]}
    panel = with_fields(panel_of(closes, cash=np.r_[0, rng.uniform(0, 3e-4, 199)]), **fields)
    rows, columns = np.nonzero((rng.random((199, 3)) < 0.6) | (np.arange(199) > 190)[:, None])
    weights = rng.choice([-0.1, 0.1], len(rows))
    widths = np.exp(rng.uniform(-5.5, -1.5, len(rows)))
    exits = barriers.exits(panel, rows, columns, np.sign(weights), widths, sessions)
    leaving = [naive_exit(fields, *event, sessions) for event in zip(rows, columns, weights, widths, strict=True)]
    assert list(zip(exits.exit_row, exits.exit_price, exits.outcome, strict=True)) == leaving
    assert set(exits.outcome) == {UPPER, LOWER, BOTH, TIMEOUT} | ({STILL_OPEN} if sessions > 1 else set())
    accounts = trades.run(Market(panel), rows, columns, weights, exits, Variant("test", 13, 504, "next_open"))
    events = list(zip(rows, columns, weights, strict=True))
    assert nav(accounts) == pytest.approx(naive_navs(panel, events, leaving, 0.0013, 0.0002), rel=1e-12)
