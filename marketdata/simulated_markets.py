"""Further markets for a rehearsal, and the volatility and correlation of a real one.

Plain random walks are too much alike to show how far a real standard error may stray. So each of these markets has
calm and turbulent spells, assets of unequal volatility, and a drift of its own. None has any signal.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed
from prereg.marketdata.panel import ContextSeries, Panel
from prereg.marketdata.sources.simulated import STARTING_PRICE, Simulation, fields_around

_SPREAD_OVER_TIME = 0.4
"""The standard deviation of log volatility."""
_HALF_LIFE_YEARS = 0.25
_LEVERAGE_EFFECT = -0.5
"""The correlation between the market's move and the next change in log volatility."""
_SPREAD_OVER_ASSETS = 0.2
"""The standard deviation of log volatility among a market's assets."""
_HIGHEST_DRIFT = 0.5
"""A market's annual log return is uniform between zero and this multiple of the volatility."""


def another_market(
    panel: Panel, context_symbols: Mapping[str, str], simulation: Simulation, rng: np.random.Generator, *, plain: bool
) -> Panel:
    """Return a rehearsal's panel with new prices and factors. Its calendar, gaps, membership, cash and datasets stay.

    Args:
        panel: The first simulated market.
        context_symbols: The symbol of each context series, by name. One that is also an asset gets that asset's prices.
        simulation: The volatility and correlation to expect.
        rng: The source of randomness.
        plain: Whether to draw driftless walks of constant volatility, as the `random_walk` source does.
    """
    symbols = list(dict.fromkeys([*panel.symbols, *context_symbols.values(), *panel.benchmark_prices, *panel.factors]))
    n_rows = len(panel.dates)
    common_shocks = rng.standard_normal((n_rows, 1))
    own_shocks = rng.standard_normal((n_rows, len(symbols)))
    shocks = math.sqrt(simulation.correlation) * common_shocks + math.sqrt(1 - simulation.correlation) * own_shocks

    volatility = np.full((1, 1), simulation.annual_volatility / math.sqrt(panel.sessions_per_year))
    drift = 0.0
    if not plain:
        over_time = _volatility_path(common_shocks[:, 0], panel.sessions_per_year, rng)
        over_assets = np.exp(rng.normal(0, _SPREAD_OVER_ASSETS, len(symbols)))
        volatility = volatility * over_time[:, None] * over_assets / math.sqrt(np.mean(over_assets**2))
        drift = rng.uniform(0, _HIGHEST_DRIFT) * simulation.annual_volatility / panel.sessions_per_year
    log_returns = drift + volatility * shocks
    close = STARTING_PRICE * np.exp(np.cumsum(log_returns, axis=0))

    context_fields = [field for series in panel.context.values() for field in series.fields]
    drawn = fields_around(list(dict.fromkeys([*panel.fields, *context_fields])), close, log_returns, volatility, rng)
    fields = {}
    for field, values in panel.fields.items():
        packed = Packed.gather(panel.layout, drawn[field][:, : len(panel.symbols)], np.nan)
        fields[field] = values.with_cells(_with_gaps_of(values.cells, packed.cells))

    def redrawn(series: ContextSeries, symbol: str) -> ContextSeries:
        column = [symbols.index(symbol)]
        own = {field: _with_gaps_of(values, drawn[field][:, column]) for field, values in series.fields.items()}
        return replace(series, fields=own)

    context = {name: redrawn(series, context_symbols[name]) for name, series in panel.context.items()}
    benchmark_prices = {symbol: redrawn(series, symbol) for symbol, series in panel.benchmark_prices.items()}
    factors = {
        symbol: _with_gaps_of(returns, np.expm1(log_returns[:, symbols.index(symbol)]))
        for symbol, returns in panel.factors.items()
    }
    return replace(panel, fields=fields, context=context, benchmark_prices=benchmark_prices, factors=factors)


def _with_gaps_of(old: Floats, new: Floats) -> Floats:
    return np.where(np.isnan(old), np.nan, new)


def _volatility_path(common_shocks: Floats, sessions_per_year: int, rng: np.random.Generator) -> Floats:
    """Return a factor for each row, whose logarithm is an AR(1) process, and whose square is expected to be 1."""
    persistence = 0.5 ** (1 / (_HALF_LIFE_YEARS * sessions_per_year))
    own_shocks = rng.standard_normal(len(common_shocks))
    shocks = _LEVERAGE_EFFECT * common_shocks + math.sqrt(1 - _LEVERAGE_EFFECT**2) * own_shocks
    steps = _SPREAD_OVER_TIME * math.sqrt(1 - persistence**2) * shocks
    levels = [rng.normal(0, _SPREAD_OVER_TIME)]
    for step in steps[:-1].tolist():
        levels.append(persistence * levels[-1] + step)
    factors: Floats = np.exp(np.array(levels) - _SPREAD_OVER_TIME**2)
    return factors


class Measured(NamedTuple):
    """A real market's figures. Either is NaN if the prices cannot give it, as one asset gives no correlation."""

    annual_volatility: float
    """The root mean square of the assets'."""
    correlation: float
    """The mean over pairs of assets."""


def measure(panel: Panel) -> Measured:
    """Measure the members' log returns over the evaluated rows. They are taken about zero, not about their means."""
    n_columns = panel.layout.n_symbols + 1
    squares = np.zeros(n_columns)
    counts = np.zeros(n_columns)
    for columns, returns in _log_returns(panel):
        squares[columns] += np.nansum(returns**2, axis=0)
        counts[columns] += np.count_nonzero(~np.isnan(returns), axis=0)
    if not squares.any():
        return Measured(math.nan, math.nan)
    volatility = math.sqrt(panel.sessions_per_year * squares.sum() / counts.sum())

    spreads = np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), np.nan)
    products = 0.0
    pairs = 0
    for columns, returns in _log_returns(panel):
        standardised = returns / spreads[columns]
        present = np.count_nonzero(~np.isnan(standardised), axis=1)
        products += float((np.nansum(standardised, axis=1) ** 2).sum() - np.nansum(standardised**2))
        pairs += int((present * (present - 1)).sum())
    return Measured(volatility, products / pairs if pairs else math.nan)


def _log_returns(panel: Panel) -> Iterator[tuple[Rows, Floats]]:
    """Yield each block's symbols, and their returns on its evaluated rows. They are NaN outside the universe."""
    for block, members in panel.members.blocks():
        start = max(block.start, panel.first_evaluated, 1)
        if start < block.stop:
            closes = panel.close.take(slice(start - 1, block.stop), block.columns)
            yield block.columns, np.where(members[start - block.start :], np.diff(np.log(closes), axis=0), np.nan)
