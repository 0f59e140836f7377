"""Checks the daily series against what the tapes and the frozen costs say of them, whatever the prices were.

An audit has no prices, so it cannot replay a tape of target weights. But costs must be the frozen rate on what was
traded, trades can happen only where the tape has a decision, and just after a trade the holdings are the tape's,
unless orders were held up. `order_checks.py` sees to it that they were not held up without cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from prereg.analysis.assets import assets_of
from prereg.analysis.grid_series import grid_file_names
from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series, benchmark_key
from prereg.analysis.series_files import file_name
from prereg.artifacts.audit import cost_checks, order_checks, sort_checks
from prereg.artifacts.audit.breaches import ROUNDING, Breach, differs
from prereg.artifacts.audit.order_checks import PriceGaps
from prereg.engines.accounts import Accounts
from prereg.engines.fills import LAG_SESSIONS
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import PackedFloats
from prereg.protocol.design import benchmark_variant, schedule_of
from prereg.protocol.errors import IntegrityError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import BASELINE, EverySchedule, Variant, own_offset
from prereg.protocol.spec.inference import BUY_AND_HOLD
from prereg.protocol.spec.learning import BarrierLabel
from prereg.protocol.spec.strategies import label_of, seed_names
from prereg.stats.predictions import Scores

_COUNT_COLUMNS = ("ups", "correct", "taken", "taken_wins")


@dataclass(frozen=True)
class _Fills:
    """A tape's decisions as one variant trades them. Each array has one value for each decision."""

    rows: Rows
    """The session of the fill, counted from the first evaluated. It may lie outside the window."""
    weights: PackedFloats
    net: Floats
    gross: Floats
    newly_opened: Floats
    """The gross weight in assets that the previous decision did not hold at all."""


def series_faults(analysis: Analysis, *, counts_orders: bool) -> Iterator[str]:
    """A sentence for the first date on which each file breaks each rule.

    `counts_orders` says whether the engines that made the series counted the orders that they could not fill.
    """
    protocol = analysis.protocol
    series = analysis.series
    folder = f"data/panels/{analysis.run.name}/"
    variants = {variant.name: variant for variant in protocol.variants}
    # Accounts come by strategy and seed, each of which has a tape and perhaps one among survivors.
    unpacked = lru_cache(maxsize=2)(lambda key: analysis.tapes[key].tape())
    gaps_for = cache(lambda at_open: PriceGaps(analysis, None, at_open=at_open))
    for key, accounts in series.accounts.items():
        strategy, seed, variant_name = key
        is_strategy = strategy in protocol.strategies
        variant = variants[variant_name] if is_strategy else benchmark_variant(protocol, strategy)
        path = folder + file_name("accounts", key)
        try:
            accounts.check_identity()
        except IntegrityError as error:
            yield f"{path}: {error.message}"
        trades_at_barriers = is_strategy and isinstance(label_of(protocol.strategies[strategy]), BarrierLabel)
        at_close = not (trades_at_barriers or variant.trades_at_open)
        breaches = list(_own_breaches(accounts, variant, protocol, at_close=at_close))
        benchmark = protocol.benchmarks.get(strategy)
        gaps = PriceGaps(analysis, benchmark, at_open=not at_close) if benchmark else gaps_for(not at_close)
        breaches += [*_ruin_breaches(accounts), *order_checks.count_breaches(accounts, gaps)]
        if is_strategy and not trades_at_barriers:
            tape = unpacked((strategy, seed, variant.universe))
            fills = _fills(tape, strategy, variant, analysis)
            tape_breaches = [
                *_trading_breaches(accounts, variant, fills, gaps),
                *order_checks.order_breaches(accounts, variant, fills.rows, fills.weights, gaps),
            ]
            if counts_orders or protocol.data.alignment != "ragged":
                tape_breaches += _holding_breaches(accounts, variant, protocol, series, fills, gaps)
            if variant_name == BASELINE and (strategy, seed) in series.groups:
                yield from sort_checks.group_faults(analysis, (strategy, seed), tape, fills.rows, gaps)
            before_ruin = np.arange(len(series.dates)) < _sessions_solvent(accounts)
            breaches += [Breach(breach.sessions & before_ruin, breach.fault) for breach in tape_breaches]
        for breach in breaches:
            if breach.sessions.any():
                yield f"{path}: on {series.dates[breach.sessions.argmax()]}, {breach.fault}."
    yield from _grid_faults(series, folder)
    assets = len(assets_of(analysis.run, analysis.notes))
    if not _could_be_bought(analysis):
        yield f"{folder}notes.json: buy-and-hold is said to hold assets that had not yet listed."
    for pair, scores in series.scores.items():
        if not _are_possible(scores, series.dates, assets):
            yield f"{folder}{file_name('predictions', pair)}: no predictions could give these dates and figures."


def _grid_faults(series: Series, folder: str) -> Iterator[str]:
    """Check that each grid's primary specification has its strategy's baseline, and that a failed one has nothing."""
    for name, grid in series.grids.items():
        path = folder + grid_file_names(name)[0]
        primary = grid.specifications.primary
        for row, seed in enumerate(seed_names(primary.strategy), start=grid.rows(primary).start):
            accounts = series.accounts[name, seed, BASELINE]
            has_same_turnover = np.isclose(grid.mean_turnover[row], accounts.one_way_turnover.mean(), rtol=ROUNDING)
            if not has_same_turnover or not np.array_equal(grid.net_returns[row], accounts.net_return):
                yield f"{path}: the primary specification is not the baseline of {name}."
        for number in grid.failures:
            if grid.net_returns[grid.rows(grid.specifications.all[number - 1])].any():
                yield f"{path}: specification {number} is said to have failed, and has returns."


def _could_be_bought(analysis: Analysis) -> bool:
    """Whether what buy-and-hold is said to hold had listed by its purchase. Only a reproduction can tell more."""
    bought = analysis.notes.buy_and_hold
    accounts = analysis.series.accounts.get(benchmark_key(BUY_AND_HOLD))
    if bought is None or accounts is None or not accounts.risky_exposure.any():
        return True
    first_held = analysis.series.dates[(accounts.risky_exposure > 0).argmax()].item()
    assets = set(assets_of(analysis.run, analysis.notes))
    listed = [each for each in analysis.notes.series if each.first and each.first <= first_held]
    return 0 < bought.assets_held <= sum(each.symbol in assets for each in listed) and bought.assets_later >= 0


def _are_possible(scores: Scores, sessions: Dates, assets: int) -> bool:
    """Whether scores fall on evaluated sessions, count no more names than there are, and correlate within 1."""
    n_assets = scores.columns["names"]
    counts = [scores.columns[column] for column in _COUNT_COLUMNS if column in scores.columns]
    correlations = scores.columns.get("ic", np.zeros(1))
    return bool(
        np.isin(scores.dates, sessions).all()
        and (n_assets <= assets).all()
        and all(((count >= 0) & (count <= n_assets)).all() for count in counts)
        and (np.abs(correlations) <= 1 + ROUNDING).all()
    )


def _own_breaches(accounts: Accounts, variant: Variant, protocol: Protocol, *, at_close: bool) -> Iterator[Breach]:
    """The rules that need no tape. `at_close` says whether all trades are made at closing prices."""
    yield from cost_checks.cost_breaches(accounts, variant, protocol, at_close=at_close)
    yield Breach(np.minimum(accounts.one_way_turnover, accounts.traded_notional) < -ROUNDING, "trading is negative")
    if not variant.earns_cash:
        yield Breach(differs(accounts.cash_contribution, 0), "cash earns something")
    if at_close:
        idle = accounts.risky_exposure == 0
        yield Breach(idle & differs(accounts.asset_contribution, 0), "assets earn something while none is held")
        if protocol.execution.shorts == "forbidden":
            lost = -accounts.asset_contribution
            yield Breach(lost > accounts.risky_exposure + ROUNDING, "assets lose more than they were worth")


def _sessions_solvent(accounts: Accounts) -> int:
    """How many sessions there are before a ruin."""
    row = accounts.ruin_row
    return len(accounts.net_return) if row is None else row


def _ruin_breaches(accounts: Accounts) -> Iterator[Breach]:
    """A ruin loses everything and no more, and nothing happens after it."""
    row = accounts.ruin_row
    if row is None:
        return
    sessions = np.arange(len(accounts.net_return))
    yield Breach((sessions == row) & (accounts.net_return != -1), "a ruin's return is not -100%")
    is_active = np.any(list(accounts.columns.values()), axis=0)
    yield Breach((sessions > row) & is_active, "a ruined account is not empty")


def _trading_breaches(accounts: Accounts, variant: Variant, fills: _Fills, gaps: PriceGaps) -> Iterator[Breach]:
    """An account trades only at a fill, or to try an open order again when an asset resumes."""
    if variant.fill == "open_to_close":
        return
    is_fill = np.isin(np.arange(len(accounts.net_return)), fills.rows)
    may_trade = is_fill | (order_checks.open_before(accounts) & gaps.ending)
    yield Breach(~may_trade & differs(accounts.traded_notional, 0), "it trades, and the tape has no decision")


def _holding_breaches(
    accounts: Accounts, variant: Variant, protocol: Protocol, series: Series, fills: _Fills, gaps: PriceGaps
) -> Iterator[Breach]:
    """The rules that tie exposure, purchases, interest and borrow fees to the tape."""
    sessions = np.arange(len(series.dates))
    # A fill at the close is first held over the next session; one at the open, over its own.
    first_held = fills.rows if variant.trades_at_open else fills.rows + 1
    fills_so_far = np.searchsorted(first_held, sessions, side="right")
    net = np.append(0.0, fills.net)[fills_so_far]
    gross = np.append(0.0, fills.gross)[fills_so_far]
    # Holdings are the target until prices first move them, and a target that is all cash stays so.
    just_filled = np.isin(sessions, first_held)
    at_target = just_filled | (gross == 0) | (variant.fill == "open_to_close")
    if variant.vectorized:
        # That engine returns to the target every session, until a delisting turns a part of it into cash.
        may_delist = gaps.beginning & (protocol.data.alignment == "ragged")
        last_delisting = np.maximum.accumulate(np.where(may_delist, sessions, -1))
        at_target |= last_delisting <= np.append(-1, fills.rows)[fills_so_far]
    at_target &= ~_is_held_up(accounts, variant)
    yield Breach(at_target & differs(accounts.risky_exposure, gross), "the exposure is not the tape's")
    too_far = np.abs(accounts.risky_exposure - gross) > _largest_gap_in_exposure(accounts, variant) + ROUNDING
    yield Breach(just_filled & ~at_target & too_far, "the exposure is further from the tape's than its open orders")
    yield from cost_checks.entry_breaches(accounts, variant, fills.rows, fills.gross)
    if variant.trades_at_open:
        return

    on_time = ~order_checks.open_before(accounts) & (accounts.open_orders == 0)
    least_traded = cost_checks.least_kept(accounts) * _must_be_bought(fills, len(sessions)) * on_time
    yield Breach(accounts.traded_notional < least_traded - ROUNDING, "it trades less than the tape's new positions")
    interest = (1 - net) * series.cash_returns if variant.earns_cash else 0.0
    earns_otherwise = differs(accounts.cash_contribution, interest)
    yield Breach(at_target & earns_otherwise, "cash does not earn what the tape leaves in it")
    fees = cost_checks.fees(variant, protocol, short=(gross - net) / 2, net=net)
    yield Breach(at_target & (accounts.cost < fees - ROUNDING), "the cost is below the frozen borrow fee or financing")


def _is_held_up(accounts: Accounts, variant: Variant) -> Mask:
    """By session: whether an order was open while its exposure was measured."""
    if variant.fill == "open_to_close":
        return accounts.unfilled_orders > 0
    if variant.trades_at_open:
        return accounts.open_orders > 0
    return order_checks.open_before(accounts)


def _largest_gap_in_exposure(accounts: Accounts, variant: Variant) -> Floats:
    """By session: the open weight when its exposure was measured. It is infinite where no series shows it."""
    if variant.fill == "open_to_close":
        return np.full(len(accounts.open_weight), np.inf)
    if variant.trades_at_open:
        return accounts.open_weight
    return np.append(np.inf, accounts.open_weight[:-1])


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


def _fills(tape: Tape, strategy: str, variant: Variant, analysis: Analysis) -> _Fills:
    """Find when a variant fills the tape's decisions, and how large they are."""
    lead_in = np.array(analysis.notes.lead_in, "datetime64[D]")
    rows = np.searchsorted(np.append(lead_in, analysis.series.dates), tape.dates, side="right") - 1 - len(lead_in)
    schedule = schedule_of(analysis.protocol, strategy)
    if "every_offset" in analysis.protocol.switches and isinstance(schedule, EverySchedule):
        # The stored tape then has a decision on every session, and each variant trades those of its own offset.
        own = rows % schedule.sessions == own_offset(variant, schedule)
        rows = rows[own]
        tape = tape.only(own)
    net = tape.packed.per_row(lambda weights: weights.sum(axis=1))
    # The comparator spreads the net exposure over the panel, which counts here as one position.
    positions = Tape(tape.dates, ("panel",), net[:, None], tape.max_gross) if variant.comparator else tape
    return _Fills(
        rows=rows + LAG_SESSIONS[variant.fill] + variant.delay_sessions,
        weights=tape.packed,
        net=net,
        gross=positions.packed.per_row(lambda weights: np.abs(weights).sum(axis=1)),
        newly_opened=positions.newly_opened(),
    )
