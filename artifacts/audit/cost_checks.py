"""Holds an account's costs between the least and the most that the frozen protocol could charge for its trades.

A flat rate fixes the cost of a trade at the close. A cost by symbol lies between its lowest and highest rate. An
expression and market impact depend on data that an audit does not have, so only `reproduce` can check their amounts.
"""

from collections.abc import Iterator

import numpy as np

from prereg.artifacts.audit.breaches import ROUNDING, Breach
from prereg.engines.accounts import Accounts
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.costs import range_bps
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Variant

_MAX_UNSEEN_NAV_RATIO = 2.0
"""A trade at the open, or before the window, is measured against a NAV that no series shows. It is within this factor
of the one that they do show."""
_MOST_EARLY_FILLS = 2
"""The last decision before the window, and under `same_close` the first one in it."""


def cost_breaches(accounts: Accounts, variant: Variant, protocol: Protocol, *, at_close: bool) -> Iterator[Breach]:
    """The rules that need no tape. `at_close` says whether all trades are made at closing prices."""
    lowest_bps, highest_bps = range_bps(variant.cost_bps)
    least, _ = _trading_cost_range(accounts, lowest_bps / 1e4, at_close=at_close)
    _, most = _trading_cost_range(accounts, highest_bps / 1e4, at_close=at_close)
    if protocol.execution.fill == "signal_close":
        early_notional = _MOST_EARLY_FILLS * _MAX_UNSEEN_NAV_RATIO * max(protocol.execution.max_gross, 1)
        most[0] += _cost_of_share(np.array([highest_bps / 1e4 * early_notional]), accounts.net_return[:1])[0]
    if variant.impact:
        may_have_traded = accounts.traded_notional > 0
        may_have_traded[0] = True
        most[may_have_traded] = np.inf
    # With fills at the open, the exposure that paid the night's fees is in no series, so they have no upper bound.
    if at_close or not (variant.borrow_bps_per_year or variant.financing_bps_per_year):
        exposure = accounts.risky_exposure
        largest_fees = fees(variant, protocol, short=exposure, net=exposure)
        yield Breach(accounts.cost > most + largest_fees + ROUNDING, "the cost is above what the protocol charges")
    yield Breach(accounts.cost < least - ROUNDING, f"the cost is below the frozen {lowest_bps:g} basis points")


def entry_breaches(accounts: Accounts, variant: Variant, fill_rows: Rows, gross: Floats) -> Iterator[Breach]:
    """The first session pays for a purchase before the window. `gross` is that of the target at each of the fills."""
    is_bought_early = (fill_rows < 0).any() and variant.fill not in ("same_close", "open_to_close")
    is_held_up = accounts.open_orders[0] or accounts.delayed_orders[0] or accounts.unfilled_orders[0]
    if not is_bought_early or is_held_up:
        return
    share = range_bps(variant.cost_bps)[0] / 1e4 * gross[0]
    least = share / (1 + share) / _MAX_UNSEEN_NAV_RATIO * (1 + accounts.net_return[0])
    is_first = np.arange(len(accounts.cost)) == 0
    yield Breach(is_first & (accounts.cost < least - ROUNDING), "the purchase before the window is not paid for")


def fees(variant: Variant, protocol: Protocol, *, short: Floats, net: Floats) -> Floats:
    """Return a session's borrow fee and financing spread, from the short and the net weight that it began with."""
    bps_per_year = variant.borrow_bps_per_year * short + variant.financing_bps_per_year * np.maximum(net - 1, 0)
    return bps_per_year / 1e4 / protocol.data.sessions_per_year


def least_kept(accounts: Accounts) -> Floats:
    """Return, by session, the least share of the account that can be left after the cost of a trade at the close."""
    growth = 1 + accounts.net_return
    kept: Floats = np.divide(growth, growth + accounts.cost, out=np.zeros(len(growth)), where=growth > 0)
    return kept


def _trading_cost_range(accounts: Accounts, rate: float, *, at_close: bool) -> tuple[Floats, Floats]:
    """Return the least and the most that each session's trades cost at one rate, per unit of the previous NAV."""
    share = rate * accounts.traded_notional
    cost = _cost_of_share(share, accounts.net_return)
    # Trades that cost the whole account have no upper bound, and are held to their share of it.
    least = np.where(share < 1, cost, share)
    if at_close:
        return least, cost
    return np.minimum(share, least) / _MAX_UNSEEN_NAV_RATIO, np.maximum(share, cost) * _MAX_UNSEEN_NAV_RATIO


def _cost_of_share(share: Floats, net_return: Floats) -> Floats:
    """Return what a charge of some share of the account at a session's close is, per unit of the previous NAV."""
    # With the previous close's NAV as 1, let V be the NAV just before the charge. The cost is share * V, and
    # 1 + net_return = V * (1 - share). Eliminating V gives the cost.
    cost: Floats = np.divide(share * (1 + net_return), 1 - share, out=np.full(len(share), np.inf), where=share < 1)
    return cost
