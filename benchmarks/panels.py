"""Made-up prices, and panels of them, for the benchmarks that bypass a study's folder."""

import numpy as np

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.packed import present
from prereg.marketdata.panel import Panel


def random_closes(rng: np.random.Generator, days: int, assets: int) -> Floats:
    """Return random walks from 100, with a daily volatility of 1%."""
    return 100 * np.exp(rng.normal(0, 0.01, (days, assets)).cumsum(axis=0))


def symbol_names(assets: int) -> tuple[str, ...]:
    """Return names that ascend."""
    return tuple(f"S{number:05}" for number in range(assets))


def panel_of(bars: Bars) -> Panel:
    """Return the panel of bars that lack no price. Every row is evaluated, and cash earns nothing."""
    return Panel(
        dates=bars.dates,
        symbols=bars.symbols,
        fields=bars.fields,
        context={},
        cash_returns=np.zeros(len(bars.dates)),
        members=present(bars.fields["close"]),
        survivors=np.ones(len(bars.symbols), dtype=bool),
        first_evaluated=0,
        sessions_per_year=252,
        delisting_return=0.0,
    )
