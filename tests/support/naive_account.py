"""An account kept share by share in plain Python, from the rules in docs/accounting.md. It imports no engine."""

import copy
import math
import statistics
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

LAGS = {"same_close": -1, "signal_close": 0, "next_close": 1, "next_open": 1, "open_to_close": 1}
DUST = 1e-12


@dataclass
class Session:
    """What the account did in one session."""

    net_return: float = 0.0
    cost: float = 0.0
    traded_notional: float = 0.0
    risky_exposure: float = 0.0
    open_orders: int = 0
    open_weight: float = 0.0
    delayed_orders: int = 0
    unfilled_orders: int = 0


class RuinedError(Exception):
    """Nothing is left."""


class Account:
    """Cash, shares and open orders. With `pegged`, weights never drift and costs do not change them."""

    def __init__(self, n_assets, cap, pegged):
        self.assets = range(n_assets)
        self.rate = None
        """Gives what a trade pays just now, as a fraction of its value, from its asset and its share of the account."""
        self.cap = cap
        self.pegged = pegged
        self.cash = 1.0
        self.shares = [0.0] * n_assets
        self.marks = [1.0] * n_assets
        self.pegs = [0.0] * n_assets
        self.orders = {}
        self.awaited = set()
        self.open_weight = 0.0

    def holding(self, asset):
        return self.shares[asset] * self.marks[asset]

    def nav(self):
        return self.cash + math.fsum(map(self.holding, self.assets))

    def exposure(self):
        return math.fsum(abs(self.holding(asset)) for asset in self.assets) / self.nav()

    def weights(self):
        return [self.holding(asset) / self.nav() for asset in self.assets]

    def delist(self, asset, delisting_return):
        self.cash += self.holding(asset) * (1 + delisting_return)
        self.shares[asset] = 0.0
        self.pegs[asset] = 0.0

    def mark(self, prices, nav_before):
        for asset in self.assets:
            if not math.isnan(prices[asset]):
                self.marks[asset] = prices[asset]
        if self.nav() <= DUST * nav_before:
            raise RuinedError
        if self.pegged:
            self.hold([peg * self.nav() for peg in self.pegs], self.nav())

    def hold(self, values, nav):
        self.shares = [values[asset] / self.marks[asset] for asset in self.assets]
        self.cash = nav - math.fsum(values)
        self.pegs = [value / nav for value in values]

    def order(self, target, prices, session):
        session.unfilled_orders += len(self.orders)
        self.orders = dict(enumerate(target))
        self.trade(prices, session)

    def retry(self, prices, session):
        if any(not math.isnan(prices[asset]) for asset in self.awaited):
            before = len(self.orders)
            self.trade(prices, session)
            session.delayed_orders += before - len(self.orders)

    def holdings_after(self, nav, tradable):
        """Sell first. Then buy, with every purchase cut by the same share if the cap leaves too little room."""
        values = [self.holding(asset) for asset in self.assets]
        purchases = {}
        for asset in tradable:
            wanted = self.orders[asset] * nav
            if wanted * values[asset] <= 0:
                values[asset] = 0.0
            elif abs(wanted) < abs(values[asset]):
                values[asset] = wanted
            purchases[asset] = wanted - values[asset]
        room = max(self.cap * nav - math.fsum(map(abs, values)), 0)
        needed = math.fsum(map(abs, purchases.values()))
        share = 1 if needed <= room else room / needed
        for asset in tradable:
            values[asset] += share * purchases[asset]
        return values

    def traded(self, values):
        return math.fsum(abs(values[asset] - self.holding(asset)) for asset in self.assets)

    def cost(self, values):
        nav = self.nav()
        sizes = {asset: abs(values[asset] - self.holding(asset)) for asset in self.assets}
        return math.fsum(size * self.rate(asset, size / nav) for asset, size in sizes.items() if size)

    def nav_after_costs(self, tradable):
        """Find by bisection the value that is left once the trades sized on that value are paid for."""
        nav = self.nav()
        low, high = 0.0, nav
        for _ in range(64):
            middle = (low + high) / 2
            if middle + self.cost(self.holdings_after(middle, tradable)) > nav:
                high = middle
            else:
                low = middle
        return low

    def trade(self, prices, session):
        nav = self.nav()
        tradable = [asset for asset in self.orders if not math.isnan(prices[asset])]
        sized_on = nav if self.pegged else self.nav_after_costs(tradable)
        values = self.holdings_after(sized_on, tradable)
        traded = self.traded(values)
        cost = self.cost(values)
        left = nav - cost
        if left <= DUST * nav:
            raise RuinedError
        bought = any(abs(values[asset]) > abs(self.holding(asset)) + DUST * nav for asset in self.assets)
        session.traded_notional += traded / nav
        session.cost += cost
        self.hold([value * left / sized_on for value in values], left)
        assert not bought or self.exposure() <= self.cap + DUST
        self.orders = {asset: weight for asset, weight in self.orders.items() if abs(self.pegs[asset] - weight) > DUST}
        self.open_weight = sum(abs(self.pegs[asset] - weight) for asset, weight in self.orders.items())
        self.awaited = {asset for asset in self.orders if math.isnan(prices[asset])}


class Tariff:
    """What a trade pays, from the rules in docs/costs.md.

    `cost_bps` is a number, a list by asset, or an array by row and asset. `impact` is an `Impact`, and `dollar_volume`
    an array by row and asset.
    """

    def __init__(self, closes, cost_bps, impact=None, dollar_volume=None):
        self.closes = closes
        self.cost_bps = cost_bps
        self.impact = impact
        self.dollar_volume = dollar_volume
        self.rates = cache(self._rates)

    def _rates(self, row, at_close, asset):
        """The proportional rate, and the impact of trading all the capital."""
        earlier = [day for day in range(row) if not math.isnan(self.closes[day][asset])]
        bps = self.cost_bps
        if np.ndim(bps) == 2:
            bps = bps[row if at_close else earlier[-1]]
        rate = (bps[asset] if np.ndim(bps) else bps) / 1e4
        if self.impact is None:
            return rate, 0.0
        window = self.impact.window_sessions
        prices = [self.closes[day][asset] for day in earlier[-window - 1 :]]
        volatility = statistics.stdev(after / before - 1 for before, after in pairwise(prices))
        volume = statistics.fmean(self.dollar_volume[day][asset] for day in earlier[-window:])
        return rate, self.impact.coefficient * volatility * math.sqrt(self.impact.capital / volume)

    def rate(self, row, at_close, asset, share):
        proportional, impact = self.rates(row, at_close, asset)
        return proportional + impact * math.sqrt(share)


def naive_sessions(
    panel,
    targets,
    cap,
    cost_bps,
    borrow_bps,
    fill,
    delay=0,
    earns_cash=True,
    pegged=False,
    financing_bps=0.0,
    impact=None,
    dollar_volume=None,
    rule=None,
):
    """Return a `Session` for each row. `targets` are by row. `Tariff` explains the costs.

    `rule(row, weights)` sees what is held at each close, and may return a further target.
    """
    closes = panel.close.dense().tolist()
    at_open = fill in ("next_open", "open_to_close")
    opens = panel.fields["open"].dense().tolist() if at_open else closes
    account = Account(len(panel.symbols), cap, pegged)
    tariff = Tariff(closes, cost_bps, impact, dollar_volume)
    fills = {row + LAGS[fill] + delay: list(weights) for row, weights in targets.items()}
    delisting_returns = np.broadcast_to(panel.delisting_return, len(panel.symbols))
    delisted_on = {}
    for asset in account.assets:
        last = max((row for row, prices in enumerate(closes) if not math.isnan(prices[asset])), default=len(closes))
        last = max([last, *panel.halts.rows[panel.halts.symbols == asset]])
        if len(closes) - 1 - last > 5:
            delisted_on[asset] = last + 1

    sessions = [Session() for _ in closes]
    target = None
    for row, session in enumerate(sessions):
        nav = account.nav()
        orders_before = len(account.orders)
        prices = [math.nan if math.isnan(closes[row][asset]) else opens[row][asset] for asset in account.assets]
        target = fills.get(row, target if fill == "open_to_close" else None)
        if not at_open:
            session.risky_exposure = account.exposure()
        shorts = -sum(min(account.holding(asset), 0) for asset in account.assets)
        session.cost = (shorts * borrow_bps + max(-account.cash, 0) * financing_bps) / 1e4 / panel.sessions_per_year
        account.rate = partial(tariff.rate, row, not at_open)
        account.cash += account.cash * panel.cash_returns[row] * earns_cash - session.cost
        for asset in account.assets:
            if delisted_on.get(asset) == row:
                account.delist(asset, delisting_returns[asset])
        try:
            account.mark(prices, nav)
            if rule and fill == "signal_close":
                left_alone = copy.copy(account)
                left_alone.retry(prices, Session())
                target = rule(row, left_alone.weights())
            if target is None:
                account.retry(prices, session)
            else:
                account.order(target, prices, session)
            if at_open:
                session.risky_exposure = account.exposure()
                orders_before = len(account.orders)
                before_day = Session(**vars(session))
                account.rate = partial(tariff.rate, row, True)
                try:
                    account.mark(closes[row], account.nav())
                    if target is not None and fill == "open_to_close":
                        account.order([0.0] * len(target), closes[row], session)
                except RuinedError:
                    before_day.net_return = -1.0
                    before_day.cost /= nav
                    before_day.unfilled_orders += orders_before
                    sessions[row] = before_day
                    break
        except RuinedError:
            sessions[row] = Session(-1.0, risky_exposure=session.risky_exposure, unfilled_orders=orders_before)
            break
        session.net_return = account.nav() / nav - 1
        session.cost /= nav
        session.open_orders = len(account.orders)
        session.open_weight = account.open_weight
        if rule and fill != "signal_close":
            fills[row + 1] = rule(row, account.weights())
    return sessions
