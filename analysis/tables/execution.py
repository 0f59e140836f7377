"""Tables of what kept an account from following its tape: orders that were held up, and ruin.

An order is one asset's move to its target. It is held up if that asset has no price at the fill, or if the holding of
another that has none leaves too little room under the cap on gross exposure.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np

from prereg.analysis.panel import Analysis
from prereg.analysis.series import AccountKey, benchmark_keys
from prereg.analysis.tables.columns import Seed
from prereg.analysis.tables.spec import table


def _account_keys(analysis: Analysis) -> list[AccountKey]:
    """Return the key of every account in the protocol's order, with the benchmarks last."""
    variants = analysis.protocol.variants
    keys = [(strategy, seed, variant.name) for strategy, seed in analysis.run.seeded() for variant in variants]
    return [*keys, *benchmark_keys(analysis.protocol, analysis.run.name)] if keys else []


@dataclass(frozen=True, kw_only=True)
class HeldUpRow:
    """The orders of one account that were not filled in full on time."""

    strategy: str
    seed: Seed
    variant: str
    delayed_orders: int
    unfilled_orders: int
    sessions_waiting: int
    """The sessions that ended with an order open."""
    mean_open_weight: float | None
    """Over those sessions: how far the open orders were from their targets, as a share of the account."""
    first_held_up: date


@table(HeldUpRow, keys=("strategy", "seed", "variant"), stage="accounts", version=1)
def held_up_orders(analysis: Analysis) -> Iterator[HeldUpRow]:
    """The accounts whose orders were held up because some asset could not trade. A delayed order was completed later.
    An unfilled one was still open, in whole or in part, at the next fill or when the account ended."""
    for strategy, seed, variant in _account_keys(analysis):
        accounts = analysis.series.accounts[strategy, seed, variant]
        if not accounts.has_held_up_orders:
            continue
        affected = np.flatnonzero(accounts.open_orders + accounts.delayed_orders + accounts.unfilled_orders)
        open_weights = accounts.open_weight[accounts.open_orders > 0]
        yield HeldUpRow(
            strategy=strategy,
            seed=seed,
            variant=variant,
            delayed_orders=round(accounts.delayed_orders.sum()),
            unfilled_orders=round(accounts.unfilled_orders.sum() + accounts.open_orders[-1]),
            sessions_waiting=len(open_weights),
            mean_open_weight=open_weights.mean() if len(open_weights) else None,
            first_held_up=analysis.series.dates[affected[0]].item(),
        )


@dataclass(frozen=True, kw_only=True)
class RuinRow:
    """One account that lost everything."""

    strategy: str
    seed: Seed
    variant: str
    ruined_on: date


@table(RuinRow, keys=("strategy", "seed", "variant"), stage="accounts", version=1)
def ruined_accounts(analysis: Analysis) -> Iterator[RuinRow]:
    """The accounts that lost everything, and when. Each has a total return of -100%, and is empty from then on."""
    for strategy, seed, variant in _account_keys(analysis):
        row = analysis.series.accounts[strategy, seed, variant].ruin_row
        if row is not None:
            yield RuinRow(strategy=strategy, seed=seed, variant=variant, ruined_on=analysis.series.dates[row].item())


TABLES = (held_up_orders, ruined_accounts)
