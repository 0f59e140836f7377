"""Event-driven accounts for overlapping trades, each of which holds its own shares from its entry to its exit."""

from typing import NamedTuple

import numpy as np

from prereg.engines.accounts import Accounts
from prereg.engines.barriers import NOT_ENTERED, STILL_OPEN, Exits
from prereg.engines.costs import Costs, Rates
from prereg.engines.market import Market
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Cells
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Variant

_STEPS_PER_ROW = 2
"""The open and the close. A barrier may be touched at any time after the open, so every trade pays the open's rates."""


class _Session(NamedTuple):
    """What the trades did in one session, in units of the account's first value."""

    gain: float = 0.0
    exposure: float = 0.0
    """The gross value of the positions, at their last marks or their entry prices."""
    borrow_fee: float = 0.0
    trading_cost: float = 0.0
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
        self._costs = costs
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
        at_open = np.array([row * _STEPS_PER_ROW])
        rates = self._costs.rates(at_open)
        bought = weights * nav / (1 + self._cost(at_open, rates, entering, weights, nav=1.0))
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
            trading_cost=self._cost(at_open, rates, np.concatenate([entering, held[leaving]]), trades, nav),
            traded=np.abs(trades).sum(),
            net_bought=trades.sum(),
            value_held=after[~leaving].sum(),
        )

    def _cost(self, step: Rows, rates: Rates, trades: Rows, values: Floats, nav: float) -> float:
        """Return what it costs to buy or sell these values for some trades. Those in one asset add to its impact."""
        sizes = np.abs(values)
        if rates.is_flat:
            return float(rates.proportional * sizes.sum())
        by_asset = np.bincount(self._columns[trades], sizes / nav, len(self._costs.symbols)).astype(np.float64)[None]
        self._costs.check_known(step, rates, by_asset)
        return nav * float(rates.cost(by_asset, by_asset.sum(axis=1))[0])

    def _values(self, trades: Rows) -> Floats:
        return self._shares[trades] * self._marks[trades]


def run(market: Market, rows: Rows, columns: Rows, weights: Floats, exits: Exits, variant: Variant) -> Accounts:
    """Return the accounts of some trades over the evaluation rows. Interest and fees accrue overnight.

    Args:
        market: Of a panel with complete rows. A halted asset keeps its last mark.
        rows: The row on which each trade is decided, ascending. It enters at the next open.
        columns: Each trade's symbol number.
        weights: Each trade's signed size, as a fraction of the account's value at its decision less its entry cost.
        exits: Each trade's entry price and exit.
        variant: The costs, and whether cash earns interest.
    """
    panel = market.panel
    costs = _costs(market, variant)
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
        financing = costs.financing_per_year / panel.sessions_per_year * max(-cash, 0)
        cost = session.borrow_fee + financing + session.trading_cost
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


def round_trip_costs(market: Market, variant: Variant, weight: float, events: Cells) -> Floats:
    """Return what entering and leaving a trade of one weight costs for each event, as a fraction of its value.

    It is twice the cost of the entry, which is all that is known when the trade is decided.
    """
    costs = _costs(market, variant)
    rows, places = np.unique(events.rows, return_inverse=True)
    entries = (rows + 1) * _STEPS_PER_ROW
    sizes = np.zeros((len(rows), len(costs.symbols)))
    sizes[places, events.symbols] = weight
    rates = costs.rates(entries)
    costs.check_known(entries, rates, sizes)
    entry_costs: Floats = np.broadcast_to(rates.average(sizes), sizes.shape)[places, events.symbols]
    return 2 * entry_costs


def _costs(market: Market, variant: Variant) -> Costs:
    symbols = np.arange(len(market.panel.symbols))
    return Costs(variant, market.asset_costs, symbols, first_step=0, steps_per_row=_STEPS_PER_ROW)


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
