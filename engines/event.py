"""The event-driven engine: it holds shares and cash, and pays for each fill out of the account.

Just after a fill, holdings are the target's fractions of net asset value (NAV), whatever came before. So each stretch
from one fill to the next is worked out from an NAV of 1, and all stretches at once. Stretch 0 holds the leg's opening
weights, and stretch i follows fill i - 1. Where some asset cannot trade, `orders.py` first finds targets that can be
reached.

Arrays are described as for one account. Those of a stack of accounts have one more axis in front.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from prereg.engines import orders
from prereg.engines.accounts import Accounts
from prereg.engines.costs import SMALLEST_TRADE, Costs, Rates, row_products
from prereg.engines.leg import SMALLEST_MARK, Delistings, Leg, LegResult
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows

_MOST_NEWTON_STEPS = 64
_NEWTON_TOLERANCE = 4e-16
_MOST_FINANCING_ROUNDS = 200
_FINANCING_TOLERANCE = 1e-16


@dataclass(frozen=True)
class _Drift:
    """The account through each step, before any fill on that step, per unit of NAV at the start of its stretch.

    A name that ends in `_before` is at the step's start, and the others are at its end.
    """

    shares: Floats
    """By stretch and asset."""
    assets_before: Floats
    assets: Floats
    proceeds: Floats
    """The cash that delisted holdings turned into."""
    cash_before: Floats
    gross_before: Floats
    fees: Floats
    """For borrowed shares and borrowed cash."""
    nav_before: Floats
    nav: Floats


class _Trades(NamedTuple):
    """For each fill, as fractions of the NAV just before it."""

    nav_kept: Floats
    """What is left after the trading cost."""
    cost: Floats
    notional: Floats
    one_way_turnover: Floats


def run(leg: Leg, costs: Costs) -> LegResult:
    """Account for a leg."""
    drifted = partial(_drifted_weights, leg, costs)
    leg, held_up = orders.execute(leg, drifted, costs.rates)
    drift = _drift(leg, costs)
    trades = _trades_by_step(leg, drift, costs)
    nav_after_trading = np.where(drift.nav <= 0, 0, drift.nav * trades.nav_kept)
    accounts = Accounts(
        net_return=nav_after_trading / drift.nav_before - 1,
        asset_contribution=(drift.assets + drift.proceeds - drift.assets_before) / drift.nav_before,
        cash_contribution=drift.cash_before * leg.cash_returns / drift.nav_before,
        cost=(drift.fees + trades.cost * drift.nav) / drift.nav_before,
        one_way_turnover=trades.one_way_turnover,
        traded_notional=trades.notional,
        risky_exposure=drift.gross_before / drift.nav_before,
        **held_up._asdict(),
    )
    ends_on_a_trade = len(leg.fills) and leg.fills[-1] == len(leg.marks) - 1
    if ends_on_a_trade:
        final_weights = leg.targets[..., -1, :]
    else:
        final_weights = drift.shares[..., -1, :] * leg.marks[-1] / drift.nav[..., -1:]
    return LegResult(accounts, leg.targets, trades.cost, final_weights)


def _drift(leg: Leg, costs: Costs) -> _Drift:
    """Follow each stretch's shares and cash from step to step."""
    ends_of_stretches = np.concatenate([[-1], leg.fills, [len(leg.marks) - 1]])
    stretch_of_step = np.arange(len(leg.fills) + 1).repeat(ends_of_stretches[1:] - ends_of_stretches[:-1])
    shares = _shares(leg)
    invested = _sums_by_stretch(leg.initial_weights, leg.targets)
    has_shorts = leg.targets.min(initial=0) < 0 or leg.initial_weights.min(initial=0) < 0
    assets, gross = _values_held(leg, shares, stretch_of_step, has_shorts=bool(has_shorts))
    assets_before = _at_step_start(assets, invested, leg.fills)
    gross_before = assets_before
    fees = np.zeros(assets.shape)
    if has_shorts:
        gross_invested = _sums_by_stretch(np.abs(leg.initial_weights), np.abs(leg.targets))
        gross_before = _at_step_start(gross, gross_invested, leg.fills)
        fees = costs.borrow_per_year * leg.years * (gross_before - assets_before) / 2

    proceeds = np.zeros(len(leg.marks))
    delisted = leg.delistings
    if len(delisted.steps):
        delisted_shares = shares[stretch_of_step[delisted.steps], delisted.assets]
        np.add.at(proceeds, delisted.steps, delisted_shares * delisted.proceeds)
    if costs.financing_per_year:
        fees += _financing(leg, costs, 1 - invested, fees - proceeds, stretch_of_step)
    cash = _cash(leg, 1 - invested, fees - proceeds, stretch_of_step)
    nav = assets + cash
    return _Drift(
        shares=shares,
        assets_before=assets_before,
        assets=assets,
        proceeds=proceeds,
        cash_before=_at_step_start(cash, 1 - invested, leg.fills),
        gross_before=gross_before,
        fees=fees,
        nav_before=_at_step_start(nav, np.ones(invested.shape), leg.fills),
        nav=nav,
    )


def _sums_by_stretch(initial_weights: Floats, targets: Floats) -> Floats:
    """Return the sum of the weights with which each stretch starts."""
    return np.concatenate([initial_weights.sum(axis=-1, keepdims=True), targets.sum(axis=-1)], axis=-1)


def _shares(leg: Leg) -> Floats:
    """Return the shares held through each stretch."""
    *stack, assets = leg.initial_weights.shape
    shares = np.empty((*stack, len(leg.fills) + 1, assets))
    shares[..., 0, :] = _shares_of(leg.initial_weights, leg.marks[0])
    # A few at a time, since a daily tape is as large as the prices.
    after_fills = shares[..., 1:, :]
    for fills in leg.chunks(0, len(leg.fills)):
        marks = leg.marks.take(leg.fills[fills], axis=0)
        if leg.unpriced is not None:
            np.maximum(marks, SMALLEST_MARK, out=marks)
        np.divide(leg.targets[..., fills, :], marks, out=after_fills[..., fills, :])
    return shares


def _shares_of(weights: Floats, marks: Floats) -> Floats:
    return weights / np.maximum(marks, SMALLEST_MARK)


def _values_held(leg: Leg, shares: Floats, stretch_of_step: Rows, *, has_shorts: bool) -> tuple[Floats, Floats]:
    """Return the net and the gross value of the shares at the end of each step."""
    net = np.empty(leg.shape_by_step)
    gross = np.empty(leg.shape_by_step) if has_shorts else net
    for steps in leg.chunks(0, len(leg.marks)):
        held = shares.take(stretch_of_step[steps], axis=-2)
        net[..., steps] = row_products(held, leg.marks[steps])
        if has_shorts:
            gross[..., steps] = row_products(np.abs(held, out=held), leg.marks[steps])
    return net, gross


def _at_step_start(at_step_end: Floats, at_stretch_start: Floats, fills: Rows) -> Floats:
    """A step starts as the one before it ended, unless it is the first of a stretch."""
    values = np.concatenate([at_stretch_start[..., :1], at_step_end], axis=-1)
    values[..., fills + 1] = at_stretch_start[..., 1:]
    return values[..., :-1]


def _cash(leg: Leg, at_stretch_start: Floats, paid_out: Floats, stretch_of_step: Rows) -> Floats:
    """Return the cash at the end of each step, after interest and what the step pays out, such as a borrow fee.

    Amounts are discounted to the start of the leg, where they can simply be added.
    """
    growth = leg.cash_growth
    opening = at_stretch_start / np.concatenate([[1.0], growth[leg.fills]])
    cash: Floats = opening.take(stretch_of_step, axis=-1)
    if paid_out.any():
        paid_so_far = (paid_out / growth).cumsum(axis=-1)
        paid_earlier = np.zeros(opening.shape)
        paid_earlier[..., 1:] = paid_so_far.take(leg.fills, axis=-1)
        cash -= paid_so_far - paid_earlier.take(stretch_of_step, axis=-1)
    cash *= growth
    return cash


def _financing(leg: Leg, costs: Costs, at_stretch_start: Floats, paid_out: Floats, stretch_of_step: Rows) -> Floats:
    """Return the spread that each step pays on the cash that is owed at its start. The arguments are as for `_cash`.

    The spread itself adds to the debt, so each round charges it on the debt of the round before. The error shrinks
    like the terms of the exponential series.
    """
    rates = costs.financing_per_year * leg.years
    spread = np.zeros(paid_out.shape)
    is_settled = np.False_
    for _ in range(_MOST_FINANCING_ROUNDS):
        cash = _cash(leg, at_stretch_start, paid_out + spread, stretch_of_step)
        previous = spread
        debt = np.maximum(-_at_step_start(cash, at_stretch_start, leg.fills), 0)
        spread = np.where(is_settled, previous, rates * debt)
        is_settled = np.abs(spread - previous).max(axis=-1, keepdims=True) <= _FINANCING_TOLERANCE
        if is_settled.all():
            break
    return spread


def _trades_by_step(leg: Leg, drift: _Drift, costs: Costs) -> _Trades:
    """Trade from the drifted weights to the targets at each fill. Other steps trade nothing."""
    shape = leg.shape_by_step
    by_step = _Trades(np.ones(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape))
    for fills in leg.chunks(0, len(leg.fills)):
        steps = leg.fills[fills]
        held = drift.shares[..., fills, :] * leg.marks[steps]
        held /= drift.nav.take(steps, axis=-1)[..., None]
        rates = costs.rates(steps)
        trades, by_asset = _trade(leg.targets[..., fills, :], held, rates)
        costs.check_known(steps, rates, by_asset)
        for on_every_step, on_fills in zip(by_step, trades, strict=True):
            on_every_step[..., steps] = on_fills
    return by_step


def _trade(targets: Floats, held: Floats, rates: Rates) -> tuple[_Trades, Floats]:
    """For each row, find the trades that leave the targets held once their own cost is paid. Also returns each asset's.

    The share of NAV kept solves `kept = 1 - cost(kept * targets - held)`. The cost is convex in `kept`, so Newton's
    method falls to the largest root. Without impact it is piecewise linear, and two steps nearly always end on it.
    """
    kept = np.ones(targets.shape[:-1])
    trades = targets - held
    for _ in range(_MOST_NEWTON_STEPS):
        signs = np.copysign(1.0, trades)
        notional = row_products(signs, trades)
        cost = rates.cost(trades, notional)
        excess = kept - 1 + cost
        is_solved = np.abs(excess).max(axis=-1, keepdims=True, where=kept > 0, initial=0) <= _NEWTON_TOLERANCE
        if is_solved.all():
            break
        slope = 1 + rates.slope(trades, signs, targets)
        # Where selling more costs more than it raises, or the root is below zero, the trade ruins the account.
        is_ruined = (kept == 0) | ((slope <= 0) & (excess > SMALLEST_TRADE))
        improved = np.where(is_ruined, 0, np.maximum(kept - excess / slope, 0))
        # An account is left as it would be alone, while the others in its stack go on.
        kept = np.where(is_solved, kept, improved)
        np.multiply(targets, kept[..., None], out=trades)
        trades -= held
    return _Trades(kept, cost, notional, (notional + np.abs(trades.sum(axis=-1))) / 2), trades


def _drifted_weights(leg: Leg, costs: Costs, weights: Floats, start: int, end: int) -> Floats:
    """Return what the weights held on step `start` have become by step `end`, or zeros if nothing is left.

    This is `_drift` for the end of one stretch alone, which is many times faster.
    """
    if costs.financing_per_year:
        return _drifted_on_credit(leg, costs, weights, start, end)
    cash_growth = leg.cash_growth
    shares = _shares_of(weights, leg.marks[start])
    discounted_cash = (1 - weights.sum()) / cash_growth[start]
    if costs.borrow_per_year:
        steps = slice(start + 1, end + 1)
        shorts = leg.marks[start:end] @ np.minimum(shares, 0)
        discounted_cash += costs.borrow_per_year * (shorts @ (leg.years[steps] / cash_growth[steps]))
    delisted = leg.delistings
    first, stop = delisted.steps.searchsorted([start, end], side="right")
    if first < stop:
        proceeds = shares[delisted.assets[first:stop]] * delisted.proceeds[first:stop]
        discounted_cash += (proceeds / cash_growth[delisted.steps[first:stop]]).sum()
    values = shares * leg.marks[end]
    nav = values.sum() + discounted_cash * cash_growth[end]
    return values / nav if nav > 0 else np.zeros(len(weights))


def _drifted_on_credit(leg: Leg, costs: Costs, weights: Floats, start: int, end: int) -> Floats:
    """As `_drifted_weights`, by `_drift` itself: financing depends on the cash of every step between the two."""
    steps = slice(start, end + 1)
    is_later = np.arange(end + 1 - start) > 0
    delisted = leg.delistings
    within = slice(*delisted.steps.searchsorted([start, end], side="right"))
    stretch = replace(
        leg,
        marks=leg.marks[steps],
        delistings=Delistings(delisted.steps[within] - start, delisted.assets[within], delisted.proceeds[within]),
        cash_returns=leg.cash_returns[steps] * is_later,
        years=leg.years[steps] * is_later,
        initial_weights=weights,
        fills=leg.fills[:0],
        targets=leg.targets[:0],
    )
    drift = _drift(stretch, costs)
    nav = drift.nav[-1]
    return drift.shares[0] * leg.marks[end] / nav if nav > 0 else np.zeros(len(weights))
