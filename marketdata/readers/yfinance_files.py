"""Recognises the closes that yfinance has adjusted, in a file that lists dividends and splits beside them.

`history()` heads its close `Close` whether or not it is adjusted for dividends, so only the digits can tell. Yahoo
gives every price in single precision. To adjust, yfinance puts Yahoo's adjusted close in the place of the close, and
scales the open, high and low to match, in double precision. Once the prices have been rounded, nothing shows it.
"""

from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask
from prereg.marketdata.readers.series import Adjuster, Series

_EVENTS: tuple[Adjuster, ...] = ("yahoo_split", "dividend")
_PRINTING = 1e-13
"""How far a price moves when a spreadsheet saves it with fifteen digits."""
_SHARE_IN_RANGE = 0.95
"""Yahoo has a few closes outside their day's range. With `back_adjust`, which scales all but the close, many are."""


def without_applied_events(series: Series) -> Series:
    """Return the series without its dividends and splits if it shows that yfinance has adjusted for them."""
    if "yahoo_split" not in series.adjusters or series.close_is is not None or not _was_adjusted(series):
        return series
    adjusters: dict[Adjuster, Floats] = {
        name: values for name, values in series.adjusters.items() if name not in _EVENTS
    }
    return replace(series, adjusters=adjusters, close_is="adjusted")


def _was_adjusted(series: Series) -> bool:
    if not {"high", "low"} <= series.fields.keys():
        return False
    fields = series.without_blanks("close").fields
    close = fields["close"]
    is_scaled = _has_double_precision(fields["high"]) & _has_double_precision(fields["low"])
    if _has_double_precision(close).any() or not is_scaled.any():
        return False
    # Round numbers, such as 100.5, fit single precision by chance.
    if np.array_equal(close, close.round(4)):
        return False
    is_in_range = (fields["low"] * (1 - _PRINTING) <= close) & (close <= fields["high"] * (1 + _PRINTING))
    return bool(is_in_range[is_scaled].mean() >= _SHARE_IN_RANGE)


def _has_double_precision(prices: Floats) -> Mask:
    with np.errstate(over="ignore", invalid="ignore"):
        differs: Mask = np.abs(prices.astype(np.float32) - prices) > _PRINTING * prices
    return differs
