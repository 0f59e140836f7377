"""Copies of a panel that differ as another download of its prices would, to measure what such noise can change."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import ContextSeries, Panel
from prereg.marketdata.resampling import jittered, with_each_field
from prereg.protocol.spec import data
from prereg.protocol.spec.fields import QUANTITY_FIELDS, PriceField
from prereg.runner.pipeline import Pipeline
from prereg.runner.reproduction.rounding import Rounding

_Values = TypeVar("_Values")
_ROUNDED_COPY = 1
"""The number of the one copy whose prices are rounded instead of jittered."""


def perturbed(pipeline: Pipeline, number: int, noise: float, rounding: Rounding, scale: float = 1) -> Pipeline:
    """Return the same pipeline on a slightly different copy of its prices.

    Args:
        pipeline: The pipeline on the real prices.
        number: Which copy to make. It seeds the noise.
        noise: The standard deviation of each price's relative error.
        rounding: How coarse the real prices are. Each gets a further error, as from being rounded.
        scale: What that error is multiplied by.
    """
    rng = np.random.default_rng(number)
    real = pipeline.unscreened
    panel = _rounded(real, 4 * noise) if number == _ROUNDED_COPY else jittered(real, rng, noise)
    spec = pipeline.protocol.panels[pipeline.name]
    cash_is_a_fund = isinstance(spec.cash, str)
    if cash_is_a_fund:
        price_errors = rng.normal(0, noise, len(panel.dates) + 1)
        panel = replace(panel, cash_returns=panel.cash_returns + np.diff(price_errors))
    if rounding:
        panel = _with_rounding_errors(panel, spec, lambda symbol: scale * rounding.errors(symbol, real.dates, rng))
    return Pipeline(pipeline.plan, pipeline.name, panel, pipeline.code)


def _with_rounding_errors(panel: Panel, spec: data.Panel, errors_of: Callable[[str], Floats]) -> Panel:
    """Move every price, factor and cash fund. `errors_of` draws a symbol's relative error on each row."""
    tickers = panel.symbols
    if panel.reused:
        tickers = tuple(panel.reused.tickers[number] for number in panel.reused.ticker_numbers)

    def moved_assets(values: PackedFloats) -> PackedFloats:
        logs = values.with_cells(np.zeros(values.layout.n_cells))
        matrices = {block.start: matrix for block, matrix in logs.blocks()}
        for number, ticker in enumerate(tickers):
            errors = errors_of(ticker)
            for block in values.layout.blocks_storing(number):
                matrices[block.start][:, block.places[number]] = errors[block.rows]
        return values.with_cells(values.cells * np.exp(logs.cells))

    def moved_series(series: ContextSeries, symbol: str) -> ContextSeries:
        prices = {name: values * np.exp(errors_of(symbol))[:, None] for name, values in _prices(series.fields)}
        return replace(series, fields={**series.fields, **prices})

    def moved_returns(returns: Floats, symbol: str) -> Floats:
        errors = errors_of(symbol)
        return returns + np.diff(errors, prepend=errors[0])

    if isinstance(spec.cash, str):
        panel = replace(panel, cash_returns=moved_returns(panel.cash_returns, spec.cash))
    return replace(
        panel,
        fields={**panel.fields, **{name: moved_assets(values) for name, values in _prices(panel.fields)}},
        context={name: moved_series(series, spec.context[name].symbol) for name, series in panel.context.items()},
        benchmark_prices={symbol: moved_series(series, symbol) for symbol, series in panel.benchmark_prices.items()},
        factors={symbol: moved_returns(returns, symbol) for symbol, returns in panel.factors.items()},
    )


def _prices(fields: Mapping[PriceField, _Values]) -> list[tuple[PriceField, _Values]]:
    return [(name, values) for name, values in fields.items() if name not in QUANTITY_FIELDS]


def _rounded(panel: Panel, step: float) -> Panel:
    """Round the logarithm of every value to a multiple of `step`.

    Two prices that were equal in the author's download can become equal again this way, which jitter never makes them.
    """

    def to_grid(values: PackedFloats) -> PackedFloats:
        with np.errstate(all="ignore"):
            steps = np.round(np.log(np.abs(values.cells)) / step)
            return values.with_cells(np.sign(values.cells) * np.exp(step * steps))

    return with_each_field(panel, to_grid)
