"""Daily accounts, which every engine returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask
from prereg.protocol.errors import IntegrityError

IDENTITY_TOLERANCE = 1e-12
_DUST = 1e-12
"""An account that keeps no more than this share of its value has only rounding residue left."""


def is_ruin(returns: Floats) -> Mask:
    """Mark the returns that lose everything."""
    return returns <= _DUST - 1


class HeldUpOrders(NamedTuple):
    """The series of `Accounts` that describe orders which could not be filled on time."""

    open_orders: Floats
    open_weight: Floats
    delayed_orders: Floats
    unfilled_orders: Floats

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...]) -> "HeldUpOrders":
        """Return the series of an account whose every order was filled on time."""
        return cls(*(np.zeros(shape) for _ in cls._fields))


@dataclass(frozen=True)
class Accounts:
    """A portfolio's results, with one value for each row.

    Returns and costs are fractions of the previous row's net asset value (NAV). Trades are fractions of the NAV just
    before them. An order is one asset's move to its target. It is held up if it is not filled in full on time.
    """

    net_return: Floats
    asset_contribution: Floats
    cash_contribution: Floats
    cost: Floats
    """Trading costs, market impact, borrow fees and the financing spread."""
    one_way_turnover: Floats
    """Half of what changed hands, counting cash as an asset."""
    traded_notional: Floats
    """Purchases plus sales."""
    risky_exposure: Floats
    """Gross exposure, while the row's return was earned."""
    open_orders: Floats
    """How many held-up orders are waiting at the row's end."""
    open_weight: Floats
    """The sum of those orders' distances from their target weights, when they were last tried."""
    delayed_orders: Floats
    """How many held-up orders were completed on the row."""
    unfilled_orders: Floats
    """How many held-up orders were given up on the row, in whole or in part."""

    @classmethod
    def zeros(cls, n_rows: int) -> "Accounts":
        """Return accounts to be filled in."""
        return cls(**{name: np.zeros(n_rows) for name in _SERIES})

    @classmethod
    def joined(cls, parts: Sequence["Accounts"]) -> "Accounts":
        """Join the accounts of consecutive periods."""
        if len(parts) == 1:
            return parts[0]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in _SERIES})

    @property
    def columns(self) -> dict[str, Floats]:
        """The series by name."""
        return {name: getattr(self, name) for name in _SERIES}

    @property
    def explained_return(self) -> Floats:
        """The contributions less the costs, which should equal the net return."""
        return self.asset_contribution + self.cash_contribution - self.cost

    @property
    def has_held_up_orders(self) -> bool:
        """Whether any order was not filled in full on time."""
        return bool(self.open_orders.any() or self.delayed_orders.any() or self.unfilled_orders.any())

    @property
    def ruin_row(self) -> int | None:
        """The first row on which the account lost everything, if it did."""
        ruined = is_ruin(self.net_return)
        return int(ruined.argmax()) if ruined.any() else None

    def until_ruin(self) -> "Accounts":
        """Return these accounts, ended on the row of a ruin if there is one, whatever the later rows hold.

        That row loses exactly everything, and the loss is put down to the assets. No trade is made on it, and its open
        orders are given up. Every later row is empty.
        """
        row = self.ruin_row
        if row is None:
            return self
        ended = Accounts.joined([self.rows(slice(row)), Accounts.zeros(len(self.net_return) - row)])
        ended.net_return[row] = -1
        ended.asset_contribution[row] = -1
        ended.risky_exposure[row] = self.risky_exposure[row]
        ended.unfilled_orders[row] = self.open_orders[row - 1] if row else 0
        return ended

    def charged_at_first(self, share: float) -> "Accounts":
        """Return these accounts with a further cost on their first row: a share of the NAV at that row's end."""
        charge = np.zeros(len(self.cost))
        charge[0] = share * (1 + self.net_return[0])
        return replace(self, net_return=self.net_return - charge, cost=self.cost + charge).until_ruin()

    def rows(self, chosen: slice) -> "Accounts":
        """Return some of the rows."""
        return Accounts(**{name: series[chosen] for name, series in self.columns.items()})

    def unstacked(self) -> list["Accounts"]:
        """Return each of a stack of accounts, whose series have a row for each."""
        return [Accounts(*series) for series in zip(*self.columns.values(), strict=True)]

    def check_identity(self) -> None:
        """Raise `IntegrityError` unless the net return equals the explained return on every row.

        Each engine finds the net return from the NAV, apart from its parts, so this compares two calculations.
        """
        scale = np.maximum(1, np.maximum(self.risky_exposure, np.abs(self.asset_contribution)))
        holds = np.abs(self.net_return - self.explained_return) <= IDENTITY_TOLERANCE * scale
        if not holds.all():
            raise IntegrityError(
                f"On row {holds.argmin() + 1}, the net return is not asset plus cash contribution minus cost."
            )


_SERIES = tuple(field.name for field in fields(Accounts))
