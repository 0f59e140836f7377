"""Copies of a panel that differ as another download of its prices would."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel
from prereg.marketdata.resampling import jittered
from prereg.protocol.spec.fields import PriceField
from prereg.runner.pipeline import Pipeline


def perturbed(pipeline: Pipeline, number: int, noise: float) -> Pipeline:
    """The plan on one copy of the prices that differs as another download would."""
    rng = np.random.default_rng(number)
    panel = _rounded(pipeline.panel, 4 * noise) if number == 1 else jittered(pipeline.panel, rng, noise)
    if isinstance(pipeline.protocol.panels[pipeline.name].cash, str):
        panel = replace(panel, cash_returns=panel.cash_returns + np.diff(rng.normal(0, noise, len(panel.dates) + 1)))
    return Pipeline(pipeline.plan, pipeline.name, panel, pipeline.code)


def _rounded(panel: Panel, step: float) -> Panel:
    """Prices on a fine grid. Two that were equal in the author's download meet again, as jitter never has them."""

    def on_grid(fields: Mapping[PriceField, Floats]) -> dict[PriceField, Floats]:
        with np.errstate(all="ignore"):
            return {f: np.sign(x) * np.exp(step * np.round(np.log(np.abs(x)) / step)) for f, x in fields.items()}

    context = {name: replace(series, fields=on_grid(series.fields)) for name, series in panel.context.items()}
    return replace(panel, fields=on_grid(panel.fields), context=context)
