"""Copies of a panel that differ as another download of its prices would, to measure what such noise can change."""

from dataclasses import replace

import numpy as np

from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import Panel
from prereg.marketdata.resampling import jittered, with_each_field
from prereg.runner.pipeline import Pipeline

_ROUNDED_COPY = 1
"""The number of the one copy whose prices are rounded instead of jittered."""


def perturbed(pipeline: Pipeline, number: int, noise: float) -> Pipeline:
    """Return the same pipeline on a slightly different copy of its prices.

    Args:
        pipeline: The pipeline on the real prices.
        number: Which copy to make. It seeds the noise.
        noise: The standard deviation of each price's relative error.
    """
    rng = np.random.default_rng(number)
    real = pipeline.unscreened
    panel = _rounded(real, 4 * noise) if number == _ROUNDED_COPY else jittered(real, rng, noise)
    cash_is_a_fund = isinstance(pipeline.protocol.panels[pipeline.name].cash, str)
    if cash_is_a_fund:
        price_errors = rng.normal(0, noise, len(panel.dates) + 1)
        panel = replace(panel, cash_returns=panel.cash_returns + np.diff(price_errors))
    return Pipeline(pipeline.plan, pipeline.name, panel, pipeline.code)


def _rounded(panel: Panel, step: float) -> Panel:
    """Round the logarithm of every value to a multiple of `step`.

    Two prices that were equal in the author's download can become equal again this way, which jitter never makes them.
    """

    def to_grid(values: PackedFloats) -> PackedFloats:
        with np.errstate(all="ignore"):
            steps = np.round(np.log(np.abs(values.cells)) / step)
            return values.with_cells(np.sign(values.cells) * np.exp(step * steps))

    return with_each_field(panel, to_grid)
