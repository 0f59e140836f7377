"""The event-driven engine: it holds shares and cash, and pays for each fill out of the account.

Just after a fill, holdings are the target's fractions of net asset value (NAV), whatever came before. So each stretch
from one fill to the next is worked out from an NAV of 1, and all stretches at once. Stretch 0 holds the leg's opening
weights, and stretch i follows fill i - 1.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prereg.engines.accounts import Accounts, Costs, RuinError
from prereg.engines.leg import Leg, LegResult
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows

_MOST_NEWTON_STEPS = 64
_NEWTON_TOLERANCE = 4e-16


@dataclass(frozen=True)
class _Drift:
    """The account through each step, before any fill on that step, per unit of NAV at the start of its stretch.

    A name that ends in `_before` is at the step's start, and the others are at its end.
    """

    shares: Floats
    """By stretch and asset."""
    assets_before: Floats
    assets: Floats
    cash_before: Floats
    gross_before: Floats
    borrow_fee: Floats
    nav_before: Floats
    nav: Floats


class _Trades(NamedTuple):
    """For each fill, as fractions of the NAV just before it."""

    nav_kept: Floats
    """What is left after the trading cost."""
    notional: Floats
    one_way_turnover: Floats


def run(leg: Leg, costs: Costs) -> LegResult:
    """Account for a leg. Raises `RuinError` with the step on which the NAV is no longer positive."""
    if leg.paused is not None:
        leg = replace(leg, targets=_keeping_paused_holdings(leg, leg.paused, costs))
    drift = _drift(leg, costs)
    trades = _trades_by_step(leg, drift, costs)
    ruined = trades.nav_kept <= 0
    if ruined.any():
        raise RuinError(int(ruined.argmax()))
    accounts = Accounts(
        net_return=drift.nav * trades.nav_kept / drift.nav_before - 1,
        asset_contribution=(drift.assets - drift.assets_before) / drift.nav_before,
        cash_contribution=drift.cash_before * leg.cash_returns / drift.nav_before,
        cost=(drift.borrow_fee + costs.per_trade * trades.notional * drift.nav) / drift.nav_before,
        one_way_turnover=trades.one_way_turnover,
        traded_notional=trades.notional,
        risky_exposure=drift.gross_before / drift.nav_before,
    )
    return LegResult(accounts, leg.targets)


def _drift(leg: Leg, costs: Costs) -> _Drift:
    """Follow each stretch's shares and cash from step to step."""
    stretch_of_step = np.searchsorted(leg.fills, np.arange(len(leg.marks)))
    shares = _shares(leg)
    invested = np.concatenate([[leg.initial_weights.sum()], leg.targets.sum(axis=1)])
    has_shorts = leg.targets.min(initial=0) < 0 or leg.initial_weights.min(initial=0) < 0
    assets, gross = _values_held(leg, shares, stretch_of_step, has_shorts=bool(has_shorts))
    gross_invested = invested
    if has_shorts:
        gross_invested = np.concatenate([[np.abs(leg.initial_weights).sum()], np.abs(leg.targets).sum(axis=1)])

    assets_before = _at_step_start(assets, invested, leg.fills)
    gross_before = _at_step_start(gross, gross_invested, leg.fills)
    borrow_fee = costs.borrow_per_year * leg.years * (gross_before - assets_before) / 2
    cash = _cash(leg, 1 - invested, borrow_fee, stretch_of_step)
    nav = assets + cash
    solvent = nav > 0
    if not solvent.all():
        raise RuinError(int(solvent.argmin()))
    return _Drift(
        shares=shares,
        assets_before=assets_before,
        assets=assets,
        cash_before=_at_step_start(cash, 1 - invested, leg.fills),
        gross_before=gross_before,
        borrow_fee=borrow_fee,
        nav_before=_at_step_start(nav, np.ones(len(invested)), leg.fills),
        nav=nav,
    )


def _shares(leg: Leg) -> Floats:
    """Return the shares held through each stretch."""
    shares = np.empty((len(leg.fills) + 1, len(leg.initial_weights)))
    shares[0] = leg.initial_weights / leg.marks[0]
    # In place, since a daily tape is as large as the prices. With mode "raise", NumPy would copy through a buffer.
    leg.marks.take(leg.fills, axis=0, out=shares[1:], mode="clip")
    np.divide(leg.targets, shares[1:], out=shares[1:])
    return shares


def _values_held(leg: Leg, shares: Floats, stretch_of_step: Rows, *, has_shorts: bool) -> tuple[Floats, Floats]:
    """Return the net and the gross value of the shares at the end of each step."""
    net = np.empty(len(leg.marks))
    gross = np.empty(len(leg.marks)) if has_shorts else net
    chunk = leg.chunk_rows
    for start in range(0, len(leg.marks), chunk):
        steps = slice(start, start + chunk)
        held = shares.take(stretch_of_step[steps], axis=0)
        net[steps] = _row_products(held, leg.marks[steps])
        if has_shorts:
            gross[steps] = _row_products(np.abs(held, out=held), leg.marks[steps])
    return net, gross


def _at_step_start(at_step_end: Floats, at_stretch_start: Floats, fills: Rows) -> Floats:
    """A step starts as the one before it ended, unless it is the first of a stretch."""
    values = np.concatenate([at_stretch_start[:1], at_step_end])
    values[fills + 1] = at_stretch_start[1:]
    return values[:-1]


def _cash(leg: Leg, at_stretch_start: Floats, borrow_fee: Floats, stretch_of_step: Rows) -> Floats:
    """Return the cash at the end of each step, after interest and borrow fees.

    Amounts are discounted to the start of the leg, where they can simply be added.
    """
    growth = np.cumprod(1 + leg.cash_returns)
    fees_so_far = np.cumsum(borrow_fee / growth)
    opening = at_stretch_start / np.concatenate([[1.0], growth[leg.fills]])
    earlier_fees = np.concatenate([[0.0], fees_so_far[leg.fills]])
    cash: Floats = growth * (opening[stretch_of_step] - (fees_so_far - earlier_fees[stretch_of_step]))
    return cash


def _trades_by_step(leg: Leg, drift: _Drift, costs: Costs) -> _Trades:
    """Trade from the drifted weights to the targets at each fill. Other steps trade nothing."""
    n_steps = len(leg.marks)
    by_step = _Trades(np.ones(n_steps), np.zeros(n_steps), np.zeros(n_steps))
    chunk = leg.chunk_rows
    for start in range(0, len(leg.fills), chunk):
        fills = slice(start, min(start + chunk, len(leg.fills)))
        steps = leg.fills[fills]
        held = drift.shares[fills] * leg.marks[steps]
        held /= drift.nav[steps, None]
        trades = _trade(leg.targets[fills], held, costs.per_trade)
        by_step.nav_kept[steps] = trades.nav_kept
        by_step.notional[steps] = trades.notional
        by_step.one_way_turnover[steps] = trades.one_way_turnover
    return by_step


def _trade(targets: Floats, held: Floats, cost_rate: float) -> _Trades:
    """For each row, find the trades that leave the targets held once their own cost is paid.

    The share of NAV kept solves `kept = 1 - cost_rate * sum(abs(kept * targets - held))`. That is convex and piecewise
    linear in `kept`, so Newton's method ends on the root, nearly always in two steps.
    """
    kept = np.ones(len(targets))
    trades = targets - held
    for _ in range(_MOST_NEWTON_STEPS):
        signs = np.copysign(1.0, trades)
        notional = _row_products(signs, trades)
        excess = kept - 1 + cost_rate * notional
        if np.abs(excess).max() <= _NEWTON_TOLERANCE:
            break
        kept -= excess / (1 + cost_rate * _row_products(signs, targets))
        np.multiply(targets, kept[:, None], out=trades)
        trades -= held
    return _Trades(kept, notional, (notional + np.abs(trades.sum(axis=1))) / 2)


def _keeping_paused_holdings(leg: Leg, paused: Mask, costs: Costs) -> Floats:
    """Return the targets, with that of each asset that cannot trade replaced by whatever is held of it."""
    targets = np.where(paused, 0.0, leg.targets)
    for fill in np.flatnonzero(paused.any(axis=1)):
        stuck = paused[fill]
        earlier_weights = targets[fill - 1] if fill else leg.initial_weights
        earlier_step = int(leg.fills[fill - 1]) if fill else 0
        if earlier_weights[stuck].any():
            held = _drifted_weights(leg, earlier_weights, slice(earlier_step, leg.fills[fill] + 1), costs)
            tradable = np.where(stuck, 0.0, held)
            trades = _trade(targets[fill][None], tradable[None], costs.per_trade)
            targets[fill, stuck] = held[stuck] / trades.nav_kept[0]
    return targets


def _drifted_weights(leg: Leg, weights: Floats, steps: slice, costs: Costs) -> Floats:
    """Return what the weights bought on the first of some steps have become by the last."""
    stretch = Leg(
        marks=leg.marks[steps],
        cash_returns=leg.cash_returns[steps],
        years=leg.years[steps],
        initial_weights=np.zeros(len(weights)),
        fills=np.zeros(1, dtype=np.intp),
        targets=weights[None],
        paused=None,
    )
    try:
        drift = _drift(stretch, costs)
    except RuinError as ruin:
        raise RuinError(steps.start + ruin.row) from None
    drifted: Floats = drift.shares[1] * stretch.marks[-1] / drift.nav[-1]
    return drifted


def _row_products(left: Floats, right: Floats) -> Floats:
    """Return the dot product of each pair of rows."""
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products
