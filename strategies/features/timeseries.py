"""The feature operators that look back along each asset's own history, and the one function that applies them.

An operator counts only the rows on which the asset has a value: `lag(close, 1)` after a halt is the last close before
it. `along_time` arranges this by closing the gaps in each column before the operator runs, and reopening them after.

An operator's arithmetic for a row must depend only on that row's position and on earlier values, never on the array's
length. Then cutting or changing the future leaves every earlier result the same to the last bit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.strategies.features import exponential, lags, rolling
from prereg.strategies.features.gapless import GaplessSeries, Gaps
from prereg.strategies.features.operators import CELLS_AT_ONCE

ALONG_TIME: dict[str, Callable[..., Floats]] = {
    "lag": lags.lag,
    "diff": lags.difference,
    "change": lags.change,
    "fracdiff": lags.fractional_difference,
    "sum": rolling.total,
    "mean": rolling.mean,
    "var": rolling.covariance,
    "cov": rolling.covariance,
    "std": rolling.standard_deviation,
    "skew": rolling.skewness,
    "max": rolling.maximum,
    "min": rolling.minimum,
    "ema": exponential.mean_by_span,
    "ema_alpha": exponential.mean_by_alpha,
    "ewm_std": exponential.standard_deviation,
}
"""The operators by name. Each takes a `GaplessSeries` and then its settings, and returns a new array."""

# These pass over the data so few times that cutting it into pieces would cost more than it saves.
_NEVER_IN_PIECES = ("lag", "diff", "change")
_FEWEST_COLUMNS_AT_ONCE = 16


def along_time(operator: str, operands: Sequence[Floats], settings: Sequence[float]) -> Floats:
    """Apply an operator to each column's own rows: those on which no operand is NaN.

    Args:
        operator: A key of `ALONG_TIME`.
        operands: One array, or two for `cov`. Each is dates x assets, or a single column that stands for every asset.
        settings: The operator's numbers, such as its window and `min_count`.

    Returns:
        An array of the operands' common shape, with NaN wherever an operand is NaN or the history is too short.
    """
    missing = np.isnan(operands[0])
    if len(operands) > 1:
        missing = missing | np.isnan(operands[1])
        operands = [np.where(missing, np.nan, operand) for operand in operands]
    gaps = Gaps(missing)
    result = _apply_in_pieces(operator, gaps.close(operands), settings)
    gaps.reopen(result)
    return result


def _apply_in_pieces(operator: str, series: GaplessSeries, settings: Sequence[float]) -> Floats:
    """Run an operator on a few columns at a time, so that its intermediate arrays stay in the processor's cache."""
    apply = ALONG_TIME[operator]
    dates, assets = series.x.shape
    columns_at_once = max(_FEWEST_COLUMNS_AT_ONCE, CELLS_AT_ONCE // dates)
    if assets <= columns_at_once or operator in _NEVER_IN_PIECES:
        return apply(series, *settings)
    result = np.empty((dates, assets))
    for start in range(0, assets, columns_at_once):
        piece = slice(start, start + columns_at_once)
        result[:, piece] = apply(series.columns(piece), *settings)
    return result
