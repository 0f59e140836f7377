"""Operators that combine a value with the same asset's earlier values: lags, differences and returns.

Each function returns an array shaped like its operand (dates x assets), with NaN until there is enough history.
"""

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.spec.expressions import fracdiff_weights
from prereg.strategies.features.gapless import GaplessSeries


def lag(series: GaplessSeries, n: int) -> Floats:
    """The value `n` rows earlier."""
    result = np.empty(series.x.shape)
    result[:n] = np.nan
    result[n:] = series.x[:-n]
    return result


def difference(series: GaplessSeries, n: int) -> Floats:
    """The value less the value `n` rows earlier."""
    return series.x - lag(series, n)


def change(series: GaplessSeries, n: int) -> Floats:
    """The relative change over `n` rows, as a fraction. Of a price, this is its return."""
    return series.x / lag(series, n) - 1


def fractional_difference(series: GaplessSeries, d: float, tolerance: float) -> Floats:
    """The difference of order `d`: a weighted sum of recent values, cut off where the weights fall to `tolerance`."""
    weights = fracdiff_weights(d, tolerance)
    result = series.x.copy()  # the current row's weight is 1
    for rows_back in range(1, min(len(weights), len(result))):
        result[rows_back:] += weights[rows_back] * series.x[:-rows_back]
    return series.blank_warm_up(result, len(weights))
