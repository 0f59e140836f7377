"""An account that is kept while its tape is still being decided, so that a rule can be shown what it holds.

It hands the event engine one leg at a time, as `replay` does, and only when the holdings are asked for.
"""

from collections.abc import Callable

import numpy as np

from prereg.engines import event
from prereg.engines.costs import Costs
from prereg.engines.fills import Orders, orders_of
from prereg.engines.leg import Leg, LegResult
from prereg.engines.market import Market
from prereg.engines.orders import distance_left
from prereg.engines.replay import Holdings, Period, leg_of
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.execution import Variant


class RunningAccount:
    """One sequence of decisions, traded under a protocol's baseline. That fills each by the next row's close.

    Args:
        market: The prices and costs.
        baseline: The conventions.
        max_gross: The cap on gross exposure.
        tape_of: Turns some decisions' rows, and their weights by ticker, into a checked tape by firm.
    """

    def __init__(
        self, market: Market, baseline: Variant, max_gross: float, tape_of: Callable[[Rows, Floats], Tape]
    ) -> None:
        self._market = market
        self._baseline = baseline
        self._max_gross = max_gross
        self._tape_of = tape_of
        self._waiting: dict[int, Floats] = {}
        """The targets that the engine has not seen yet, by the row of their decision."""
        self._step = 0
        self._held = Holdings.none()
        """The account's state on `_step`."""
        self._is_ruined = False

    def order(self, row: int, target: Floats) -> None:
        """Note a decision, by ticker, that is later than the last."""
        self._waiting[row] = target

    def holdings(self, row: int) -> Floats:
        """Return the weights, by ticker, at the close of a row that follows every decision so far.

        They are all zero after a ruin, and under an `open_to_close` fill, which has sold everything by then.
        """
        firms = self._market.panel.firms
        by_ticker = np.zeros(len(firms.tickers))
        if self._baseline.fill == "open_to_close":
            return by_ticker
        steps = self._market.steps_for(self._baseline)
        close = (row + 1) * steps.per_row - 1
        if self._waiting and not self._is_ruined:
            self._fill_waiting()
        if self._is_ruined or not len(self._held.symbols):
            return by_ticker
        symbols = self._held.symbols
        weights = self._held.weights if self._step == close else self._drift_to(close)
        if not self._is_ruined:
            np.add.at(by_ticker, firms.ticker_numbers[symbols], weights)
        return by_ticker

    def _fill_waiting(self) -> None:
        """Advance to the fill of the last decision."""
        tape = self._tape_of(np.array(list(self._waiting)), np.array(list(self._waiting.values())))
        self._waiting.clear()
        orders = orders_of(tape, self._market, self._baseline)
        if not len(self._held.symbols):
            self._step = int(orders.steps[0])
        symbols = np.union1d(orders.symbols(slice(None)), self._held.symbols)
        leg, result = self._run(orders, symbols, int(orders.steps[-1]))
        self._step = int(orders.steps[-1])
        self._held = Holdings.after(symbols, leg, result)

    def _drift_to(self, step: int) -> Floats:
        """Return the weights of the held symbols on a later step, with no new decision in between."""
        symbols, weights, target = self._held
        leg, result = self._run(Orders.none(self._market.panel, self._max_gross), symbols, step)
        # A leg that starts between fills knows of no open order. So it may start here only if none can still be filled.
        never_filled = 0
        if leg.unpriced is not None:
            is_delisted = self._market.panel.delisting_rows[symbols] * leg.steps_per_row <= step
            was_open = distance_left(weights, target) > 0
            never_filled = int((was_open & leg.unpriced.all(axis=0) & is_delisted).sum())
        # Nor may it start on a retry, which a `signal_close` fill on the same step would replace.
        if result.accounts.open_orders[-1] == never_filled and not result.accounts.traded_notional[-1]:
            self._step = step
            self._held = Holdings(symbols, result.final_weights, result.final_weights)
        return result.final_weights

    def _run(self, orders: Orders, symbols: Rows, last_step: int) -> tuple[Leg, LegResult]:
        """Run the engine from the account's state to a later step."""
        steps = self._market.steps_for(self._baseline)
        period = Period(slice(self._step, last_step + 1), slice(None), continues=True)
        leg = leg_of(steps, orders, period, symbols, self._held, earns_cash=self._baseline.earns_cash)
        costs = Costs(self._baseline, self._market.asset_costs, symbols, self._step, steps.per_row)
        # The steps after a ruin may divide by zero.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            result = event.run(leg, costs)
        self._is_ruined = result.accounts.ruin_row is not None
        return leg, result
