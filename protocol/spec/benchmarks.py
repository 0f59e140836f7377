"""The protocol's `benchmarks`: passive portfolios that strategies are measured against."""

from typing import Annotated

from pydantic import Field

from prereg.protocol.spec.execution import Schedule
from prereg.protocol.spec.values import BasisPoints, Distinct, PanelNames, Symbol
from prereg.protocol.strict import Strict


class Benchmark(Strict):
    """Fixed weights, bought at the panel's first decision and restored on a schedule. It does not count as a trial."""

    weights: Annotated[dict[Symbol, Annotated[float, Field(gt=0)]], Field(min_length=1, max_length=100)]
    """The weight of each symbol, which need not be one of the panel's assets. They sum to at most 1, and the rest is
    cash."""
    schedule: Schedule
    """When it trades back to those weights."""
    cost_bps: BasisPoints | None = None
    """Charged on its buys plus sells, in place of `execution.cost_bps`. Required if that is an expression."""
    panels: PanelNames | None = None
    """The panels that it is shown on. Without this, all of them."""
    also_assets: Annotated[tuple[Symbol, ...], Distinct] | None = None
    """Required when a panel has `"symbols": "all"`. List the benchmark's symbols that strategies may hold too, or write
    `[]` for none."""

    @property
    def in_words(self) -> str:
        """What it holds, as in "60% SPY, 40% AGG"."""
        parts = [f"{100 * weight:.4g}% {symbol}" for symbol, weight in self.weights.items()]
        cash = round(1 - sum(self.weights.values()), 6)
        if cash:
            parts.append(f"{100 * cash:.4g}% cash")
        return ", ".join(parts)
