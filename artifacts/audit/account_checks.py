"""What a tape and the frozen costs say of the daily series, whatever the prices were."""

from collections.abc import Iterator, Mapping

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.panel_run import SURVIVORS, TapeKey
from prereg.analysis.series import PASSIVE, Series, file_name
from prereg.engines.accounts import Accounts
from prereg.engines.replay import LAG_SESSIONS as LAG_SESSIONS
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.errors import IntegrityError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE, EverySchedule, Variant
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.strategies import label_of

_Rules = Iterator[tuple[np.ndarray, str]]
"""The rows that break a rule, and the fault in words."""
_ROUNDING = 1e-9
_LARGEST_NIGHT = 2.0
"""A trade at the open is measured against a NAV that no series shows. It is within this factor of the last close's."""


def series_faults(analysis: Analysis, tapes: Mapping[TapeKey, Tape]) -> Iterator[str]:
    """The first date on which each file breaks each rule."""
    protocol, series, folder = analysis.protocol, analysis.series, f"data/panels/{analysis.run.name}/"
    variants = {variant.name: variant for variant in protocol.variants}
    for key, accounts in series.accounts.items():
        try:
            accounts.check_identity()
        except IntegrityError as error:
            yield f"{folder}{file_name('accounts', key)}: {error.message}"
        variant = variants[key[2]]
        tape = tapes.get((*key[:2], SURVIVORS if variant.survivors else BASELINE))
        barriers = key != PASSIVE and isinstance(label_of(protocol.strategies[key[0]]), BarrierLabel)
        rules = list(_cost_rules(accounts, variant, protocol, at_close=not (barriers or variant.trades_at_open)))
        if tape is not None and not barriers:
            rules += _tape_rules(accounts, variant, protocol, series, tape)
        for broken, fault in rules:
            if broken.any():
                yield f"{folder}{file_name('accounts', key)}: on {series.dates[broken.argmax()]}, {fault}."
    for pair, scores in series.scores.items():
        names, ic = scores.columns["names"], scores.columns.get("ic", np.zeros(1))
        most = len(protocol.panels[analysis.run.name].symbols)
        counts = [scores.columns[name] for name in ("ups", "correct", "taken", "taken_wins") if name in scores.columns]
        possible = all(((count >= 0) & (count <= names)).all() for count in counts) and (names <= most).all()
        if not (possible and (np.abs(ic) <= 1 + _ROUNDING).all() and np.isin(scores.dates, series.dates).all()):
            yield f"{folder}{file_name('predictions', pair)}: no predictions could give these dates and figures."


def _apart(found: Floats, expected: Floats | float) -> np.ndarray:
    return np.asarray(~(np.abs(found - expected) <= _ROUNDING))


def _cost_rules(accounts: Accounts, variant: Variant, protocol: Protocol, *, at_close: bool) -> _Rules:
    share = variant.cost_bps / 1e4 * accounts.traded_notional
    least = most = share * (1 + accounts.net_return) / (1 - share)
    most_fee = variant.borrow_bps_per_year / 1e4 / protocol.data.sessions_per_year * accounts.risky_exposure
    if not at_close:
        least, most = np.minimum(share, least) / _LARGEST_NIGHT, np.maximum(share, most) * _LARGEST_NIGHT
    if at_close or not variant.borrow_bps_per_year:
        yield accounts.cost > most + most_fee + _ROUNDING, "the cost is above what the protocol charges"
    yield accounts.cost < least - _ROUNDING, f"the cost is below the frozen {variant.cost_bps:g} basis points"
    yield np.minimum(accounts.one_way_turnover, accounts.traded_notional) < -_ROUNDING, "trading is negative"
    if not variant.earns_cash:
        yield _apart(accounts.cash_contribution, 0), "cash earns something"
    if at_close:
        idle = accounts.risky_exposure == 0
        yield idle & _apart(accounts.asset_contribution, 0), "assets earn something while none is held"


def _tape_rules(accounts: Accounts, variant: Variant, protocol: Protocol, series: Series, tape: Tape) -> _Rules:
    rows, net, gross, opened = _fills(tape, series.dates, variant, protocol)
    sessions = np.arange(len(series.dates))
    if variant.fill != "open_to_close":
        yield ~np.isin(sessions, rows) & _apart(accounts.traded_notional, 0), "it trades, and the tape has no decision"
    if protocol.data.alignment == "ragged":
        return
    # Holdings are the target until prices first move them, and a target that is all cash stays so.
    first_held = rows + (not variant.trades_at_open)
    standing = np.searchsorted(first_held, sessions, side="right")
    net, gross = np.append(0.0, net)[standing], np.append(0.0, gross)[standing]
    pegged = np.isin(sessions, first_held) | (gross == 0) | variant.vectorized | (variant.fill == "open_to_close")
    yield pegged & _apart(accounts.risky_exposure, gross), "the exposure is not the tape's"
    if variant.trades_at_open:
        return
    # Whatever the last target did not hold at all must be bought in full.
    bought = np.zeros(len(sessions))
    inside = (rows >= 0) & (rows < len(sessions)) & (np.diff(rows, prepend=rows[:1] - 1) > 0)
    inside &= np.diff(rows, append=rows[-1:] + 1) > 0
    bought[rows[inside]] = opened[inside]
    kept = 1 - variant.cost_bps / 1e4 * accounts.traded_notional
    yield accounts.traded_notional < kept * bought - _ROUNDING, "it trades less than the tape's new positions"
    interest = (1 - net) * series.cash_returns * variant.earns_cash
    yield pegged & _apart(accounts.cash_contribution, interest), "cash does not earn what the tape leaves in it"
    fee = variant.borrow_bps_per_year / 1e4 / protocol.data.sessions_per_year * (gross - net) / 2
    yield pegged & (accounts.cost < fee - _ROUNDING), "the cost is below the frozen borrow fee"


def _fills(tape: Tape, dates: Dates, variant: Variant, protocol: Protocol) -> tuple[np.ndarray, Floats, Floats, Floats]:
    """The rows on which a variant fills decisions, their net and gross exposure, and how much of the latter is new."""
    rows, weights = np.searchsorted(dates, tape.dates, side="right") - 1, tape.weights
    if "every_offset" in protocol.switches and isinstance(protocol.schedule, EverySchedule):
        own = rows % protocol.schedule.sessions == variant.offset_sessions
        rows, weights = rows[own], weights[own]
    net = weights.sum(axis=1)
    sizes = np.abs(net[:, None] if variant.comparator else weights)
    opened = np.append(sizes[:1].sum(axis=1), sizes[1:].sum(axis=1, where=sizes[:-1] == 0))
    return rows + LAG_SESSIONS[variant.fill] + variant.delay_sessions, net, sizes.sum(axis=1), opened
