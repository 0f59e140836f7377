"""Accounts for a tape (a strategy's dated target weights) under one variant's conventions.

The variant says on which step each decision is filled, what trading costs, whether cash earns interest, and which
engine keeps the books. `fills.py` defines steps.

A large panel is stored in blocks of dates, each with only the symbols that are listed then. So the engine is run once
for each block that has a fill. We call each such stretch a leg.

A small tape costs more in calls than in arithmetic, so those with the same dates go through the engine as one stack.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prereg.engines import event, vectorized
from prereg.engines.accounts import Accounts
from prereg.engines.costs import AssetCosts, Costs
from prereg.engines.fills import Orders, orders_of
from prereg.engines.leg import Leg, LegResult
from prereg.engines.market import Market, Steps
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.execution import Variant

_CELLS_IN_STACK = 2**18
"""Tapes times steps times symbols."""


class Period(NamedTuple):
    """The extent of one leg."""

    steps: slice
    orders: slice
    continues: bool
    """Whether its first step is the last of the leg before, and so is already accounted for."""


class Holdings(NamedTuple):
    """What one leg hands to the next: what it holds, and the last fill's target, of the symbols that have either."""

    symbols: Rows
    weights: Floats
    target: Floats

    @classmethod
    def none(cls) -> "Holdings":
        """Return the state of an account that is all cash."""
        return cls(np.empty(0, dtype=np.intp), np.empty(0), np.empty(0))

    @classmethod
    def after(cls, symbols: Rows, leg: Leg, result: LegResult) -> "Holdings":
        """Return the state after a leg on these symbols, which ends on a fill."""
        weights = result.filled[-1]
        target = leg.targets[-1]
        places = np.flatnonzero((weights != 0) | (target != 0))
        return cls(symbols[places], weights[places], target[places])


def replay(tape: Tape, market: Market, variant: Variant) -> Accounts:
    """Return the tape's accounts over the evaluation rows.

    A decision from before those rows may be filled before them too. The first row then pays for that purchase.
    """
    return replay_each([tape], market, variant)[0]


def replay_each(tapes: Sequence[Tape], market: Market, variant: Variant) -> list[Accounts]:
    """Return what `replay` gives for each of some tapes, to the last bit."""
    by_dates = defaultdict(list)
    for number, tape in enumerate(tapes):
        by_dates[tape.dates.tobytes()].append(number)
    size = stack_size(market, variant)
    found: dict[int, Accounts] = {}
    for numbers in by_dates.values():
        for start in range(0, len(numbers), size):
            stack = numbers[start : start + size]
            found.update(zip(stack, _replay_stack([tapes[each] for each in stack], market, variant), strict=True))
    return [found[number] for number in range(len(tapes))]


def stack_size(market: Market, variant: Variant) -> int:
    """Return how many tapes the engine takes at once. Where prices are missing, each has fills of its own."""
    steps = market.steps_for(variant)
    if variant.vectorized or not (steps.is_complete and steps.layout.is_dense):
        return 1
    return max(_CELLS_IN_STACK // steps.layout.n_cells, 1)


def _replay_stack(tapes: Sequence[Tape], market: Market, variant: Variant) -> Iterator[Accounts]:
    """Yield the accounts of tapes that have the same dates."""
    panel = market.panel
    steps = market.steps_for(variant)
    orders = [orders_of(tape, market, variant) for tape in tapes]
    first_evaluated_step = panel.first_evaluated * steps.per_row
    first_step = int(orders[0].steps.min(initial=first_evaluated_step))
    early = slice(first_evaluated_step - first_step)
    evaluated = slice(panel.first_evaluated - first_step // steps.per_row, None)
    # The steps after a ruin may divide by zero, and are then thrown away.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        by_tape = _run_legs(steps, orders, first_step, variant, market.asset_costs)
    for tape, (by_step, trading_cost) in zip(tapes, by_tape, strict=True):
        accounts = by_step.until_ruin()
        entry_cost = 0.0
        if early.stop and tape.dates[0] < panel.dates[panel.first_evaluated]:
            entry_cost = _entry_cost(accounts.rows(early), trading_cost[early], variant)
        if variant.trades_at_open:
            accounts = _by_session(accounts)
        accounts = accounts.rows(evaluated)
        if entry_cost:
            accounts = accounts.charged_at_first(entry_cost)
        accounts.check_identity()
        yield accounts


def _entry_cost(early: Accounts, trading_cost: Floats, variant: Variant) -> float:
    """Return the share of an account that its trades before the window cost, or all of it if it was ruined there."""
    if early.ruin_row is not None:
        return 1.0
    if variant.fill == "open_to_close":
        # It opens the window in cash, and pays for each session's purchase then.
        return 0.0
    return float(1 - np.prod(1 - trading_cost))


def _run_legs(
    steps: Steps, stack: Sequence[Orders], first_step: int, variant: Variant, asset_costs: AssetCosts | None
) -> list[tuple[Accounts, Floats]]:
    """Return each tape's accounts of every step from `first_step` on, from cash, with their `trading_cost`."""
    engine = vectorized.run if variant.vectorized else event.run
    orders = stack[0]
    held = Holdings.none()
    parts = []
    trading_costs = []
    for period in _periods(steps, orders, first_step):
        symbols = _symbols_needed(steps, orders, period, held)
        leg = leg_of(steps, orders, period, symbols, held, earns_cash=variant.earns_cash)
        costs = Costs(variant, asset_costs, symbols, period.steps.start, steps.per_row)
        if len(stack) > 1:
            # The panel is one block, so this is the only leg.
            targets = np.array([each.targets(period.orders, symbols) for each in stack])
            result = engine(replace(leg, targets=targets, initial_weights=np.zeros((len(stack), len(symbols)))), costs)
            return list(zip(result.accounts.unstacked(), result.trading_cost, strict=True))
        result = engine(leg, costs)
        new_steps = slice(int(period.continues), None)
        parts.append(result.accounts.rows(new_steps))
        trading_costs.append(result.trading_cost[new_steps])
        if len(leg.fills):
            held = Holdings.after(symbols, leg, result)
    return [(Accounts.joined(parts), np.concatenate(trading_costs))]


def _periods(steps: Steps, orders: Orders, first_step: int) -> Iterator[Period]:
    """Group the orders by block. A period ends on its last fill, except that the last one runs to the panel's end."""
    layout = steps.layout
    if not len(orders.steps):
        yield Period(slice(first_step, layout.n_rows), slice(0), continues=False)
    start = first_step
    for _, _, in_block in layout.split(orders.steps):
        is_last = in_block.stop == len(orders.steps)
        last_step = layout.n_rows - 1 if is_last else int(orders.steps[in_block.stop - 1])
        yield Period(slice(start, last_step + 1), in_block, continues=in_block.start > 0)
        start = last_step


def _symbols_needed(steps: Steps, orders: Orders, period: Period, held: Holdings) -> Rows:
    """Return the symbols of one leg, ascending. A dense panel gives all of its own, since that needs no copy."""
    if steps.layout.is_dense and len(orders.steps):
        return np.arange(steps.layout.n_symbols)
    named = np.concatenate([orders.symbols(period.orders), held.symbols])
    # `np.unique` takes many times as long.
    return np.flatnonzero(np.bincount(named))


def leg_of(steps: Steps, orders: Orders, period: Period, symbols: Rows, held: Holdings, *, earns_cash: bool) -> Leg:
    """Gather what an engine needs for one period, on `symbols`, which include all those of `held`."""
    year_fractions = steps.years[period.steps].copy()
    cash_returns = steps.cash_returns[period.steps].copy() if earns_cash else np.zeros(len(year_fractions))
    initial_weights = np.zeros(len(symbols))
    initial_target = np.zeros(len(symbols))
    if period.continues:
        places = np.searchsorted(symbols, held.symbols)
        initial_weights[places] = held.weights
        initial_target[places] = held.target
        year_fractions[0] = 0
        cash_returns[0] = 0
    return Leg(
        marks=steps.share_values(period.steps, symbols),
        unpriced=steps.unpriced(period.steps, symbols),
        delistings=steps.delistings(period.steps, symbols),
        steps_per_row=steps.per_row,
        cash_returns=cash_returns,
        years=year_fractions,
        initial_weights=initial_weights,
        initial_target=initial_target,
        fills=orders.steps[period.orders] - period.steps.start,
        targets=orders.targets(period.orders, symbols),
        max_gross=orders.max_gross,
    )


def _by_session(steps: Accounts) -> Accounts:
    """Compound each night (from the close to the open) with the day that follows it."""
    night = steps.rows(slice(0, None, 2))
    day = steps.rows(slice(1, None, 2))
    growth = 1 + night.net_return
    return Accounts(
        net_return=growth * (1 + day.net_return) - 1,
        asset_contribution=night.asset_contribution + growth * day.asset_contribution,
        cash_contribution=night.cash_contribution + growth * day.cash_contribution,
        cost=night.cost + growth * day.cost,
        one_way_turnover=night.one_way_turnover + day.one_way_turnover,
        traded_notional=night.traded_notional + day.traded_notional,
        risky_exposure=day.risky_exposure,
        open_orders=day.open_orders,
        open_weight=day.open_weight,
        delayed_orders=night.delayed_orders + day.delayed_orders,
        unfilled_orders=night.unfilled_orders + day.unfilled_orders,
    )
