"""The event-driven engine: it holds shares and cash, and pays for each fill out of the account.

Just after a fill, holdings are the target's fractions of NAV whatever came before. So every stretch between two fills
is worked out from an NAV of 1, and all stretches at once.
"""

from dataclasses import dataclass

import numpy as np

from prereg.engines.accounts import Accounts, RuinError
from prereg.engines.market import CELLS_IN_CACHE, Steps
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Rows


@dataclass(frozen=True)
class _Drift:
    """The account at the start and the end of each step, before any fill, per unit of NAV at the last fill."""

    shares: Floats
    assets_before: Floats
    assets: Floats
    cash_before: Floats
    gross_before: Floats
    fee: Floats
    nav_before: Floats
    nav: Floats


def run(steps: Steps, fills: Rows, weights: Floats, cost_rate: float, borrow_rate: float) -> Accounts:
    """Trade to `weights` on the steps `fills`, which ascend, starting from cash."""
    if steps.paused is not None:
        weights = _with_paused_holdings(steps, fills, weights, cost_rate, borrow_rate)
    drift = _drift(steps, fills, weights, borrow_rate)
    kept, traded, turnover = np.ones(len(drift.nav)), np.zeros(len(drift.nav)), np.zeros(len(drift.nav))
    block = max(CELLS_IN_CACHE // weights.shape[1], 1)
    for start in range(0, len(fills), block):
        rows, targets = fills[start : start + block], weights[start : start + block]
        held = drift.shares[start : start + len(rows)] * steps.marks[rows]
        held /= drift.nav[rows, None]
        kept[rows], traded[rows], turnover[rows] = _fill(targets, held, cost_rate)
    if (kept <= 0).any():
        raise RuinError(int((kept <= 0).argmax()))
    return Accounts(
        net_return=drift.nav * kept / drift.nav_before - 1,
        asset_contribution=(drift.assets - drift.assets_before) / drift.nav_before,
        cash_contribution=drift.cash_before * steps.cash_returns / drift.nav_before,
        cost=(drift.fee + cost_rate * traded * drift.nav) / drift.nav_before,
        one_way_turnover=turnover,
        traded_notional=traded,
        risky_exposure=drift.gross_before / drift.nav_before,
    )


def _drift(steps: Steps, fills: Rows, weights: Floats, borrow_rate: float) -> _Drift:
    count, width = steps.marks.shape
    # Stretch 0 is the cash before the first fill; stretch i follows fill i - 1.
    stretch = np.searchsorted(fills, np.arange(count))
    shares = np.zeros((len(fills) + 1, width))
    np.take(steps.marks, fills, axis=0, out=shares[1:], mode="clip")
    np.divide(weights, shares[1:], out=shares[1:])
    has_shorts = weights.min(initial=0) < 0
    assets, gross = np.empty(count), np.empty(count)
    block = max(CELLS_IN_CACHE // width, 1)
    for start in range(0, count, block):
        rows = slice(start, start + block)
        held = shares.take(stretch[rows], axis=0)
        assets[rows] = np.einsum("ij,ij->i", held, steps.marks[rows])
        gross[rows] = np.einsum("ij,ij->i", np.abs(held, out=held), steps.marks[rows]) if has_shorts else assets[rows]

    def before(values: Floats, after_fill: Floats | float, at_start: float) -> Floats:
        shifted = np.concatenate([[at_start], values])
        shifted[fills + 1] = after_fill
        return shifted[:-1]

    invested = weights.sum(axis=1)
    assets_before = before(assets, invested, 0.0)
    gross_before = before(gross, np.abs(weights).sum(axis=1) if has_shorts else invested, 0.0)
    fee = borrow_rate * steps.years * (gross_before - assets_before) / 2
    index = np.cumprod(1 + steps.cash_returns)
    fees_so_far = np.cumsum(fee / index)
    opening_cash = np.concatenate([[1.0], (1 - invested) / index[fills]])[stretch]
    cash = index * (opening_cash - (fees_so_far - np.concatenate([[0.0], fees_so_far[fills]])[stretch]))
    nav = assets + cash
    if not (nav > 0).all():
        raise RuinError(int((nav > 0).argmin()))
    cash_before, nav_before = before(cash, 1 - invested, 1.0), before(nav, 1.0, 1.0)
    return _Drift(shares, assets_before, assets, cash_before, gross_before, fee, nav_before, nav)


def _fill(targets: Floats, held: Floats, cost_rate: float) -> tuple[Floats, Floats, Floats]:
    """Solve `q = 1 - k * sum|q * w - h|` for each row. Returns `q`, traded notional and one-way turnover.

    The equation is convex and piecewise linear in `q`, so Newton's method ends on the root, nearly always in two steps.
    """
    kept = np.ones(len(targets))
    trades = targets - held
    for _ in range(64):
        signs = np.copysign(1.0, trades)
        traded = np.einsum("ij,ij->i", signs, trades)
        excess = kept - 1 + cost_rate * traded
        if np.abs(excess).max() <= 4e-16:
            break
        kept -= excess / (1 + cost_rate * np.einsum("ij,ij->i", signs, targets))
        np.multiply(targets, kept[:, None], out=trades)
        trades -= held
    return kept, traded, (traded + np.abs(trades.sum(axis=1))) / 2


def _with_paused_holdings(steps: Steps, fills: Rows, weights: Floats, cost_rate: float, borrow_rate: float) -> Floats:
    """An asset with no price cannot be traded, so its target becomes whatever is held of it."""
    assert steps.paused is not None
    paused = steps.paused[fills]
    weights = np.where(paused, 0.0, weights)
    for fill in np.flatnonzero(paused[1:].any(axis=1)) + 1:
        if weights[fill - 1, paused[fill]].any():
            stretch = steps.rows(slice(fills[fill - 1], fills[fill] + 1))
            try:
                drift = _drift(stretch, np.zeros(1, dtype=np.intp), weights[fill - 1 : fill], borrow_rate)
            except RuinError as ruin:
                raise RuinError(int(fills[fill - 1]) + ruin.row) from None
            held = drift.shares[1] * stretch.marks[-1] / drift.nav[-1]
            kept, _, _ = _fill(weights[fill : fill + 1], np.where(paused[fill], 0.0, held)[None], cost_rate)
            weights[fill, paused[fill]] = held[paused[fill]] / kept[0]
    return weights
