"""Decides what is really traded when some assets are stuck, which means that they have no price to trade at.

At a fill a stuck asset keeps its holding, and the others trade to their targets. If that would pass the cap on gross
exposure, their purchases shrink together. What is not filled stays open until the next fill replaces it, and is tried
again as soon as an asset that was stuck at the last try has a price. Holdings whose orders were filled are left alone.

The result is a leg whose every target can be reached, so an engine accounts for it like any other. Only the fills at
which a stuck asset is held, and the retries, are worked out one at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prereg.engines.accounts import HeldUpOrders
from prereg.engines.costs import SMALLEST_TRADE, Rates
from prereg.engines.leg import Leg
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows

Drift = Callable[[Floats, int, int], Floats]
"""Given the weights held on one step, returns what they have become by a later one, or zeros after a ruin."""
RatesOn = Callable[[Rows], Rates]
"""Returns what trades pay on some steps."""

_MOST_ITERATIONS = 200
_BISECTIONS = 64
_CONVERGED = 4e-16


class Executed(NamedTuple):
    """A leg with the trades that could be made as its fills and targets, and the orders that were held up."""

    leg: Leg
    held_up: HeldUpOrders


class _Position(NamedTuple):
    """The account just after a trade."""

    step: int
    weights: Floats
    unfilled: Floats
    """By asset: how far its open order is from the target weight, or zero if it has none."""


class _Purchases(NamedTuple):
    """A trade toward a target, in shares of the account before it."""

    reached: Floats
    """By asset: the size of a tradable position after it."""
    notional: float
    is_cut: bool
    """Whether the cap left too little room."""


@dataclass(frozen=True)
class _Fills:
    """A leg's fills, after a first entry for its opening state. Each array has one row for each entry."""

    steps: Rows
    weights: Floats
    """What is held just after it."""
    open_orders: Rows
    open_weight: Floats
    needs_following: Mask
    """Whether an order may be tried again before the next fill, or a holding may be stuck at that fill."""


def execute(leg: Leg, drift: Drift, rates_on: RatesOn) -> Executed:
    """Work out a leg's trades, for an engine in which weights move by `drift`.

    Args:
        rates_on: The costs by which the account shrinks before its targets are measured.
    """
    if leg.unpriced is None:
        return Executed(leg, HeldUpOrders.zeros(leg.shape_by_step))
    fills = _fills_if_nothing_stuck_is_held(leg, leg.unpriced)
    trader = _Trader(leg, leg.unpriced, drift, rates_on)
    ends = [*leg.fills.tolist(), len(leg.marks)]
    retries: list[_Position] = []
    for number, end in enumerate(ends):
        if not fills.needs_following[number]:
            continue
        target = leg.targets[number - 1] if number else leg.initial_target
        weights = fills.weights[number]
        position = _Position(int(fills.steps[number]), weights, distance_left(weights, target))
        while (retried := trader.retry(position, target, before=end)) is not None:
            retries.append(retried)
            position = retried
        if number < len(leg.fills) and trader.holds_stuck_asset(position, end):
            filled = trader.fill(position, leg.targets[number], end)
            fills.weights[number + 1] = filled.weights
            fills.open_orders[number + 1] = np.count_nonzero(filled.unfilled)
            fills.open_weight[number + 1] = filled.unfilled.sum()
            fills.needs_following[number + 1] = True
    return _in_order_of_time(leg, fills, retries)


def _fills_if_nothing_stuck_is_held(leg: Leg, unpriced: Mask) -> _Fills:
    """Work out all fills at once, as if no stuck asset were held: every other asset then reaches its target."""
    steps = np.append(0, leg.fills)
    weights = np.concatenate([leg.initial_weights[None], leg.targets])
    stuck = unpriced[leg.fills]
    is_wanted = weights != 0
    needs_following = np.zeros(len(steps), dtype=np.bool_)
    needs_following[0] = True

    # A mark of zero is that of a delisted holding, which has turned into cash.
    fills, assets = _true_cells(stuck & is_wanted[:-1])
    needs_following[fills[leg.marks[leg.fills[fills], assets] > 0]] = True

    fills, assets = _true_cells(stuck & is_wanted[1:])
    weights[fills + 1, assets] = 0
    unfilled = distance_left(0, leg.targets[fills, assets])
    open_orders = np.bincount(fills[unfilled > 0] + 1, minlength=len(steps))
    open_weight = np.bincount(fills + 1, unfilled, len(steps)).astype(np.float64)
    carried_over = distance_left(leg.initial_weights, leg.initial_target)
    open_orders[0] = np.count_nonzero(carried_over)
    open_weight[0] = carried_over.sum()
    has_time_to_retry = np.diff(steps, append=len(leg.marks)) > leg.steps_per_row
    needs_following |= (open_orders > 0) & has_time_to_retry
    return _Fills(steps, weights, open_orders, open_weight, needs_following)


def _true_cells(mask: Mask) -> tuple[Rows, Rows]:
    """Return what `np.nonzero` does, which is many times slower on a matrix that is nearly all false."""
    rows, columns = np.unravel_index(np.flatnonzero(mask), mask.shape)
    return rows, columns


def distance_left(weights: Floats | float, target: Floats) -> Floats:
    """Return each weight's distance from its target, or zero where that is only rounding."""
    distances: Floats = np.abs(weights - target)
    distances[distances <= SMALLEST_TRADE] = 0
    return distances


@dataclass(frozen=True)
class _Trader:
    """Takes a position from one trade to the next."""

    leg: Leg
    unpriced: Mask
    drift: Drift
    rates_on: RatesOn

    def holds_stuck_asset(self, position: _Position, step: int) -> bool:
        """Return whether something that is held has no price on a step, and has not been delisted."""
        stuck = self.unpriced[step] & (position.weights != 0)
        return bool(self.leg.marks[step][stuck].any())

    def fill(self, position: _Position, target: Floats, step: int) -> _Position:
        """Replace the open orders by an order for every asset, and trade."""
        return self._trade(position, target, step, ordered=np.ones(len(target), dtype=np.bool_))

    def retry(self, position: _Position, target: Floats, before: int) -> _Position | None:
        """Try the open orders again when the first stuck one has a price. None if that is not before a given step."""
        # An order that was to be filled at an open waits for another open.
        stride = self.leg.steps_per_row
        first = position.step + stride
        if first >= before:
            return None
        is_open = position.unfilled > 0
        awaited = is_open & self.unpriced[position.step]
        all_still_stuck = self.unpriced[first:before:stride, awaited].all(axis=1)
        if all_still_stuck.all():
            return None
        return self._trade(position, target, first + stride * int(all_still_stuck.argmin()), is_open)

    def _trade(self, position: _Position, target: Floats, step: int, ordered: Mask) -> _Position:
        held = self.drift(position.weights, position.step, step)
        rates = self.rates_on(np.array([step]))
        weights = _toward_target(held, target, ordered & ~self.unpriced[step], self.leg.max_gross, rates)
        return _Position(step, weights, ordered * distance_left(weights, target))


def _toward_target(held: Floats, target: Floats, tradable: Mask, max_gross: float, rates: Rates) -> Floats:
    """Return the weights after the tradable assets have moved as near to their targets as the cap allows.

    Whatever makes a position smaller is always done, and whatever makes one larger, long or short, is a purchase. So a
    change of side is a sale of the old position and a purchase of the new. The result is a share of the value that is
    left after costs, and all zeros if none is.
    """
    # Buy-and-hold is fully invested under any cap.
    cap = max(max_gross, float(np.abs(target).sum()))
    sides = np.sign(target) * tradable
    sizes = target * sides
    on_side = np.maximum(held * sides, 0)
    gross_held = np.abs(held)
    gross_tradable = float(gross_held @ tradable)
    gross_fixed = float(gross_held.sum()) - gross_tradable
    gross_wanted = float(sizes.sum())

    def purchases(kept: float) -> _Purchases:
        retained = np.minimum(on_side, kept * sizes)
        gross_retained = float(retained.sum())
        needed = kept * gross_wanted - gross_retained
        room = max(kept * cap - gross_fixed - gross_retained, 0)
        reached = kept * sizes
        if needed > room:
            reached = retained + (room / needed) * (reached - retained)
        return _Purchases(reached, gross_tradable - gross_retained + min(needed, room), is_cut=needed > room)

    def left_after_costs(kept: float) -> float:
        bought = purchases(kept)
        trades = sides * bought.reached - held * tradable
        return 1 - float(rates.cost(trades[None], np.array([bought.notional]))[0])

    is_free = rates.is_flat and not rates.proportional
    kept = 1.0 if is_free else _fixed_point(left_after_costs)
    if kept == 0:
        return np.zeros(len(held))
    bought = purchases(kept)
    if not bought.is_cut:
        return np.where(tradable, target, held / kept)
    return np.where(tradable, sides * bought.reached, held) / kept


def _fixed_point(left_after_costs: Callable[[float], float]) -> float:
    """Return the share of the account that is left after the trades which are sized on that share, or 0 if none is.

    The protocol's limits hold a proportional rate times the cap to at most 0.8, and each round multiplies the error by
    no more than that. Market impact has no such limit, so the rounds may swing about the answer: bisection ends those.
    """
    kept = 1.0
    low = 0.0
    high = 1.0
    for iteration in range(_MOST_ITERATIONS + _BISECTIONS):
        left = max(left_after_costs(kept), 0)
        if abs(left - kept) <= _CONVERGED:
            break
        if left > kept:
            low = max(low, kept)
        else:
            high = min(high, kept)
        kept = left if iteration < _MOST_ITERATIONS else (low + high) / 2
    return kept


def _in_order_of_time(leg: Leg, fills: _Fills, retries: list[_Position]) -> Executed:
    """Put the retries among the fills, and count the orders on each step."""
    retry_steps = np.array([retry.step for retry in retries], dtype=np.intp)
    places = np.searchsorted(fills.steps, retry_steps)
    steps = np.insert(fills.steps, places, retry_steps)[1:]
    weights = fills.weights
    if retries:
        weights = np.insert(weights, places, [retry.weights for retry in retries], axis=0)
    orders_after_trade = np.insert(fills.open_orders, places, [np.count_nonzero(retry.unfilled) for retry in retries])
    weight_after_trade = np.insert(fills.open_weight, places, [retry.unfilled.sum() for retry in retries])

    held_up = HeldUpOrders.zeros(len(leg.marks))
    trades_so_far = np.searchsorted(steps, np.arange(len(leg.marks)), side="right")
    held_up.open_orders[:] = orders_after_trade[trades_so_far]
    held_up.open_weight[:] = weight_after_trade[trades_so_far]
    open_before = np.append(orders_after_trade[0], held_up.open_orders[:-1])
    held_up.delayed_orders[retry_steps] = open_before[retry_steps] - held_up.open_orders[retry_steps]
    held_up.unfilled_orders[leg.fills] = open_before[leg.fills]
    return Executed(replace(leg, fills=steps, targets=weights[1:]), held_up)
