"""Event-driven accounts for overlapping trades, each of which holds its own shares from its entry to its exit."""

from typing import NamedTuple

import numpy as np

from prereg.engines.accounts import Accounts, Costs
from prereg.engines.barriers import NOT_ENTERED, STILL_OPEN, Exits
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Variant


class _Session(NamedTuple):
    """What the trades did in one session, in units of the account's first value."""

    gain: float = 0.0
    exposure: float = 0.0
    """The gross value of the positions, at their last marks or their entry prices."""
    borrow_fee: float = 0.0
    traded: float = 0.0
    net_bought: float = 0.0
    value_held: float = 0.0
    """The net value of the positions that are still open at the close."""


class _Book:
    """Every trade's shares and latest mark, and which trades are open."""

    def __init__(self, panel: Panel, columns: Rows, weights: Floats, exits: Exits, costs: Costs) -> None:
        self._closes = panel.close.dense()
        self._columns = columns
        self._weights = weights
        self._exit_prices = exits.exit_price
        self._exit_rows = np.where(exits.outcome == STILL_OPEN, -1, exits.exit_row)
        self._cost_rate = costs.per_trade
        self._borrow_rate = costs.borrow_per_year / panel.sessions_per_year
        self._shares = np.zeros(len(weights))
        self._marks = exits.entry_price.copy()
        self._open = np.empty(0, dtype=np.intp)

    def advance(self, row: int, entering: Rows, nav: float) -> _Session:
        """Enter some trades at a row's open, sized on `nav`, then mark every open trade and close those that exit."""
        if not len(entering) and not len(self._open):
            return _Session()
        borrow_fee = -self._borrow_rate * np.minimum(self._values(self._open), 0).sum()
        weights = self._weights[entering]
        bought = weights * nav / (1 + self._cost_rate * np.abs(weights).sum())
        self._shares[entering] = bought / self._marks[entering]

        held = np.concatenate([self._open, entering])
        leaving = self._exit_rows[held] == row
        before = self._values(held)
        prices = np.where(leaving, self._exit_prices[held], self._closes[row, self._columns[held]])
        self._marks[held] = np.where(np.isnan(prices), self._marks[held], prices)
        after = self._values(held)
        self._open = held[~leaving]
        trades = np.concatenate([bought, -after[leaving]])
        return _Session(
            gain=(after - before).sum(),
            exposure=np.abs(before).sum(),
            borrow_fee=borrow_fee,
            traded=np.abs(trades).sum(),
            net_bought=trades.sum(),
            value_held=after[~leaving].sum(),
        )

    def _values(self, trades: Rows) -> Floats:
        return self._shares[trades] * self._marks[trades]


def run(panel: Panel, rows: Rows, columns: Rows, weights: Floats, exits: Exits, variant: Variant) -> Accounts:
    """Return the accounts of some trades over the evaluation rows. Interest and borrow fees accrue overnight.

    Args:
        panel: With complete rows. A halted asset keeps its last mark.
        rows: The row on which each trade is decided, ascending. It enters at the next open.
        columns: Each trade's symbol number.
        weights: Each trade's signed size, as a fraction of the account's value at its decision less its entry cost.
        exits: Each trade's entry price and exit.
        variant: The costs, and whether cash earns interest.
    """
    costs = Costs.of(variant)
    entered = exits.outcome != NOT_ENTERED
    book = _Book(panel, columns[entered], weights[entered], exits.only(entered), costs)
    n_rows = len(panel.dates)
    cash_returns = panel.cash_returns * (1.0 if variant.earns_cash else 0.0)
    first_entering = np.searchsorted(rows[entered] + 1, np.arange(n_rows + 1))
    accounts = Accounts.zeros(n_rows)
    nav = 1.0
    cash = 1.0
    for row in range(panel.first_evaluated, n_rows):
        previous_nav = nav
        session = book.advance(row, np.arange(first_entering[row], first_entering[row + 1]), nav)
        interest = cash * cash_returns[row]
        cost = session.borrow_fee + costs.per_trade * session.traded
        cash += interest - cost - session.net_bought
        nav = cash + session.value_held
        accounts.net_return[row] = (nav - previous_nav) / previous_nav
        accounts.asset_contribution[row] = session.gain / previous_nav
        accounts.cash_contribution[row] = interest / previous_nav
        accounts.cost[row] = cost / previous_nav
        accounts.one_way_turnover[row] = (session.traded + abs(session.net_bought)) / 2 / previous_nav
        accounts.traded_notional[row] = session.traded / previous_nav
        accounts.risky_exposure[row] = session.exposure / previous_nav
        if not nav > 0:
            break
    _count_held_up_orders(accounts, weights, exits)
    evaluated = accounts.rows(slice(panel.first_evaluated, None)).until_ruin()
    evaluated.check_identity()
    return evaluated


def _count_held_up_orders(accounts: Accounts, weights: Floats, exits: Exits) -> None:
    """Add to the accounts, in place, the entries that a halt cancelled and the exits that it delayed."""
    np.add.at(accounts.unfilled_orders, exits.exit_row[exits.outcome == NOT_ENTERED], 1)
    for trade in np.flatnonzero(exits.held_up):
        is_still_open = exits.outcome[trade] == STILL_OPEN
        waiting = slice(exits.due_row[trade], None if is_still_open else exits.exit_row[trade])
        accounts.open_orders[waiting] += 1
        accounts.open_weight[waiting] += abs(weights[trade])
        if not is_still_open:
            accounts.delayed_orders[exits.exit_row[trade]] += 1
