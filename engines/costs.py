"""What the engines charge: for trading, for borrowing shares and for borrowing cash.

A trade's size is its value as a share of the account just before it. It pays a proportional rate on that size, and
market impact, whose rate grows with the square root of the size.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.protocol.errors import PreregError
from prereg.protocol.spec.costs import CostsBySymbol
from prereg.protocol.spec.execution import Variant

SMALLEST_TRADE = 1e-12
"""A weight this close to its target is at it."""


class AssetCosts(Protocol):
    """A panel's costs that differ by asset or by date. Results are by row and symbol, with NaN where one is unknown."""

    def proportional(self, rows: Rows, symbols: Rows, at_close: Mask) -> Floats:
        """Return the rates, or one row of them for all. `at_close` marks the rows that are traded at their close."""

    def impact(self, rows: Rows, symbols: Rows) -> Floats:
        """Return the impact, as a fraction of its value, of a trade of one unit of currency."""

    def refusal(self, row: int, symbol: int, variant: Variant, *, at_close: bool) -> PreregError:
        """Return the error that says why a trade's cost is unknown."""


class Rates(NamedTuple):
    """What trades pay, as fractions of their value. Arrays are by trade and asset."""

    proportional: float | Floats
    impact: Floats | None = None
    """The further rate that a trade of the whole account would pay."""
    unknown: Mask | None = None
    """Where no trade may be made, since its cost is not known. The rates there only stand in."""

    @property
    def is_flat(self) -> bool:
        """Whether every trade pays the same rate."""
        return self.impact is None and not isinstance(self.proportional, np.ndarray)

    def average(self, sizes: Floats) -> float | Floats:
        """Return what trades of these sizes pay, as fractions of their value."""
        if self.impact is None:
            return self.proportional
        return self.proportional + self.impact * np.sqrt(sizes)

    def cost(self, trades: Floats, notional: Floats) -> Floats:
        """Return what each row of signed trades costs. `notional` has the sum of each row's sizes."""
        if self.is_flat:
            return self.proportional * notional
        sizes = np.abs(trades)
        return row_products(np.asarray(self.average(sizes)), sizes)

    def slope(self, trades: Floats, signs: Floats, direction: Floats) -> Floats:
        """Return how fast each row's cost grows as its trades, which have these signs, move in a direction."""
        if self.is_flat:
            return self.proportional * row_products(signs, direction)
        marginal = self.proportional
        if self.impact is not None:
            marginal = marginal + 1.5 * self.impact * np.sqrt(np.abs(trades))
        return row_products(marginal * signs, direction)


FREE = Rates(0.0)


@dataclass(frozen=True)
class Costs:
    """One variant's costs, on some of a panel's symbols and from one of its steps on."""

    variant: Variant
    asset_costs: AssetCosts | None
    """Needed unless the variant's cost is one number, with no impact."""
    symbols: Rows
    first_step: int
    steps_per_row: int

    @property
    def borrow_per_year(self) -> float:
        """The fee, as a fraction of the value held short."""
        return self.variant.borrow_bps_per_year / 1e4

    @property
    def financing_per_year(self) -> float:
        """What borrowed cash pays above the cash return, as a fraction."""
        return self.variant.financing_bps_per_year / 1e4

    def rates(self, steps: Rows) -> Rates:
        """Return what trades pay on some ascending steps, which are counted from `first_step`."""
        cost_bps = self.variant.cost_bps
        if not isinstance(cost_bps, CostsBySymbol | str) and self.variant.impact is None:
            return Rates(cost_bps / 1e4)
        assert self.asset_costs is not None
        rows, at_close = self._moments(steps)
        if isinstance(cost_bps, CostsBySymbol | str):
            proportional = self.asset_costs.proportional(rows, self.symbols, at_close)
        else:
            proportional = np.full((1, len(self.symbols)), cost_bps / 1e4)
        unknown = np.isnan(proportional)
        impact = None
        if self.variant.impact:
            impact = self.asset_costs.impact(rows, self.symbols) * np.sqrt(self.variant.impact.capital)
            unknown = unknown | np.isnan(impact)
        if not unknown.any():
            return Rates(proportional, impact)
        return Rates(np.fmax(proportional, 0), None if impact is None else np.fmax(impact, 0), unknown)

    def check_known(self, steps: Rows, rates: Rates, trades: Floats) -> None:
        """Raise the refusal of the first trade, by step and asset, whose cost is unknown. `rates` are those steps'."""
        if rates.unknown is None:
            return
        *_, fills, assets = np.nonzero(rates.unknown & (np.abs(trades) > SMALLEST_TRADE))
        if len(fills):
            assert self.asset_costs is not None
            rows, at_close = self._moments(steps[fills[:1]])
            symbol = int(self.symbols[assets[0]])
            raise self.asset_costs.refusal(int(rows[0]), symbol, self.variant, at_close=bool(at_close[0]))

    def _moments(self, steps: Rows) -> tuple[Rows, Mask]:
        """Return each step's row of the panel, and whether the step is that row's close."""
        rows, within = np.divmod(steps + self.first_step, self.steps_per_row)
        return rows, within == self.steps_per_row - 1


def row_products(left: Floats, right: Floats) -> Floats:
    """Return the dot product of each pair of rows. The axes before the last are broadcast."""
    products: Floats = np.einsum("...j,...j->...", left, right)
    return products
