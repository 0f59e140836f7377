"""Checks the daily series against what the tapes and the frozen costs say of them, whatever the prices were.

An audit has no prices, so it cannot replay a tape of target weights. But costs must be the frozen rate on what was
traded, trades can happen only where the tape has a decision, and just after a trade the holdings are the tape's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import SURVIVORS, TapeKey
from prereg.analysis.series import PASSIVE, Series, file_name
from prereg.engines.accounts import Accounts
from prereg.engines.replay import LAG_SESSIONS
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.protocol.errors import IntegrityError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE, EverySchedule, Variant
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.strategies import label_of
from prereg.stats.predictions import Scores

_ROUNDING = 1e-9
_MAX_OVERNIGHT_NAV_RATIO = 2.0
"""A trade at the open is measured against a NAV that no series shows. It is within this factor of the last close's."""
_COUNT_COLUMNS = ("ups", "correct", "taken", "taken_wins")


class _Breach(NamedTuple):
    """The sessions that break one rule, and the fault in words."""

    sessions: Mask
    fault: str


@dataclass(frozen=True)
class _Fills:
    """A tape's decisions as one variant trades them. Each array has one value for each decision."""

    rows: Rows
    """The session of the fill, counted from the first evaluated. It may lie outside the window."""
    net: Floats
    gross: Floats
    newly_opened: Floats
    """The gross weight in assets that the previous decision did not hold at all."""


def series_faults(analysis: Analysis, tapes: Mapping[TapeKey, Tape]) -> Iterator[str]:
    """A sentence for the first date on which each file breaks each rule."""
    protocol = analysis.protocol
    series = analysis.series
    folder = f"data/panels/{analysis.run.name}/"
    variants = {variant.name: variant for variant in protocol.variants}
    for key, accounts in series.accounts.items():
        strategy, seed, variant_name = key
        variant = variants[variant_name]
        path = folder + file_name("accounts", key)
        try:
            accounts.check_identity()
        except IntegrityError as error:
            yield f"{path}: {error.message}"
        trades_at_barriers = key != PASSIVE and isinstance(label_of(protocol.strategies[strategy]), BarrierLabel)
        at_close = not (trades_at_barriers or variant.trades_at_open)
        breaches = list(_cost_breaches(accounts, variant, protocol, at_close=at_close))
        tape = tapes.get((strategy, seed, SURVIVORS if variant.survivors else BASELINE))
        if tape is not None and not trades_at_barriers:
            breaches += _tape_breaches(accounts, variant, protocol, series, tape)
        for breach in breaches:
            if breach.sessions.any():
                yield f"{path}: on {series.dates[breach.sessions.argmax()]}, {breach.fault}."
    assets = len(protocol.panels[analysis.run.name].symbols)
    for pair, scores in series.scores.items():
        if not _are_possible(scores, series.dates, assets):
            yield f"{folder}{file_name('predictions', pair)}: no predictions could give these dates and figures."


def _are_possible(scores: Scores, sessions: Dates, assets: int) -> bool:
    """Whether scores fall on evaluated sessions, count no more names than there are, and correlate within 1."""
    n_assets = scores.columns["names"]
    counts = [scores.columns[column] for column in _COUNT_COLUMNS if column in scores.columns]
    correlations = scores.columns.get("ic", np.zeros(1))
    return bool(
        np.isin(scores.dates, sessions).all()
        and (n_assets <= assets).all()
        and all(((count >= 0) & (count <= n_assets)).all() for count in counts)
        and (np.abs(correlations) <= 1 + _ROUNDING).all()
    )


def _differs(found: Floats, expected: Floats | float) -> Mask:
    """Where two series differ by more than rounding, or either is NaN."""
    return np.asarray(~(np.abs(found - expected) <= _ROUNDING))


def _borrow_rate(variant: Variant, protocol: Protocol) -> float:
    """The fee for one session, as a fraction of the short positions' value."""
    return variant.borrow_bps_per_year / 1e4 / protocol.data.sessions_per_year


def _cost_breaches(accounts: Accounts, variant: Variant, protocol: Protocol, *, at_close: bool) -> Iterator[_Breach]:
    """The rules that need no tape. `at_close` says whether all trades are made at closing prices."""
    # With the previous close's NAV as 1, let V be the NAV just before the trade. Traded notional is a share of V, so
    # the cost is cost_share * V, and 1 + net_return = V * (1 - cost_share). Eliminating V gives the cost.
    cost_share = variant.cost_bps / 1e4 * accounts.traded_notional
    trading_cost = cost_share * (1 + accounts.net_return) / (1 - cost_share)
    least = trading_cost
    most = trading_cost
    if not at_close:
        least = np.minimum(cost_share, trading_cost) / _MAX_OVERNIGHT_NAV_RATIO
        most = np.maximum(cost_share, trading_cost) * _MAX_OVERNIGHT_NAV_RATIO
    # With fills at the open, the exposure that paid the night's borrow fee is in no series, so it has no upper bound.
    if at_close or not variant.borrow_bps_per_year:
        largest_fee = _borrow_rate(variant, protocol) * accounts.risky_exposure
        yield _Breach(accounts.cost > most + largest_fee + _ROUNDING, "the cost is above what the protocol charges")
    yield _Breach(accounts.cost < least - _ROUNDING, f"the cost is below the frozen {variant.cost_bps:g} basis points")
    yield _Breach(np.minimum(accounts.one_way_turnover, accounts.traded_notional) < -_ROUNDING, "trading is negative")
    if not variant.earns_cash:
        yield _Breach(_differs(accounts.cash_contribution, 0), "cash earns something")
    if at_close:
        idle = accounts.risky_exposure == 0
        yield _Breach(idle & _differs(accounts.asset_contribution, 0), "assets earn something while none is held")


def _tape_breaches(
    accounts: Accounts, variant: Variant, protocol: Protocol, series: Series, tape: Tape
) -> Iterator[_Breach]:
    """The rules that tie trades, exposure, interest and borrow fees to the tape."""
    fills = _fills(tape, series.dates, variant, protocol)
    sessions = np.arange(len(series.dates))
    trades_daily = variant.fill == "open_to_close"
    if not trades_daily:
        undecided = ~np.isin(sessions, fills.rows)
        yield _Breach(undecided & _differs(accounts.traded_notional, 0), "it trades, and the tape has no decision")
    if protocol.data.alignment == "ragged":
        return  # An asset with no price is not traded, so holdings need not be the target.

    # A fill at the close is first held over the next session; one at the open, over its own.
    first_held = fills.rows if variant.trades_at_open else fills.rows + 1
    fills_so_far = np.searchsorted(first_held, sessions, side="right")
    net = np.append(0.0, fills.net)[fills_so_far]
    gross = np.append(0.0, fills.gross)[fills_so_far]
    # Holdings are the target until prices first move them, and a target that is all cash stays so. The vectorized
    # engine returns to the target every session.
    at_target = np.isin(sessions, first_held) | (gross == 0) | variant.vectorized | trades_daily
    yield _Breach(at_target & _differs(accounts.risky_exposure, gross), "the exposure is not the tape's")
    if variant.trades_at_open:
        return

    left_after_costs = 1 - variant.cost_bps / 1e4 * accounts.traded_notional
    least_traded = left_after_costs * _must_be_bought(fills, len(sessions))
    yield _Breach(accounts.traded_notional < least_traded - _ROUNDING, "it trades less than the tape's new positions")
    interest = (1 - net) * series.cash_returns if variant.earns_cash else 0.0
    earns_otherwise = _differs(accounts.cash_contribution, interest)
    yield _Breach(at_target & earns_otherwise, "cash does not earn what the tape leaves in it")
    short = (gross - net) / 2
    fee = _borrow_rate(variant, protocol) * short
    yield _Breach(at_target & (accounts.cost < fee - _ROUNDING), "the cost is below the frozen borrow fee")


def _must_be_bought(fills: _Fills, sessions: int) -> Floats:
    """For each session, the weight that its fill opens afresh. Decisions that share a session are left out."""
    rows = fills.rows
    inside = (rows >= 0) & (rows < sessions)
    after_the_previous = np.diff(rows, prepend=rows[:1] - 1) > 0
    before_the_next = np.diff(rows, append=rows[-1:] + 1) > 0
    alone = inside & after_the_previous & before_the_next
    bought = np.zeros(sessions)
    bought[rows[alone]] = fills.newly_opened[alone]
    return bought


def _fills(tape: Tape, dates: Dates, variant: Variant, protocol: Protocol) -> _Fills:
    """Find when a variant fills the tape's decisions, and how large they are."""
    rows = np.searchsorted(dates, tape.dates, side="right") - 1
    weights = tape.weights
    if "every_offset" in protocol.switches and isinstance(protocol.schedule, EverySchedule):
        # The stored tape then has a decision on every session, and each variant trades those of its own offset.
        own = rows % protocol.schedule.sessions == variant.offset_sessions
        rows = rows[own]
        weights = weights[own]
    net = weights.sum(axis=1)
    # The comparator spreads the net exposure over the panel, which counts here as one position.
    sizes = np.abs(net[:, None] if variant.comparator else weights)
    opened_later = sizes[1:].sum(axis=1, where=sizes[:-1] == 0)
    return _Fills(
        rows=rows + LAG_SESSIONS[variant.fill] + variant.delay_sessions,
        net=net,
        gross=sizes.sum(axis=1),
        newly_opened=np.append(sizes[:1].sum(axis=1), opened_later),
    )
