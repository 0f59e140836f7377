"""Recognises a file of factors, such as Kenneth French's, and checks the unit in which it is read.

Its bill returns can look plausible in either unit. The market's returns beside them cannot.
"""

import numpy as np

from prereg.marketdata.readers.prices import PriceFile
from prereg.marketdata.readers.returns import RETURN_KINDS, as_fractions
from prereg.marketdata.readers.series import Series
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

_MARKET_FACTOR = "mktrf"
_FEWEST_RETURNS_TO_JUDGE = 12
# The market's median move is from 0.2% in a calm year's days to 6% in a wild year's months. A slip is a factor of 100.
_LARGEST_MEDIAN_MOVE = 0.15
_SMALLEST_MEDIAN_MOVE = 0.001


def market_factor(file: PriceFile) -> Series | None:
    """Return the file's series `Mkt-RF`, which marks it as a file of factors."""
    for series in file.series:
        if heading_key(series.symbol) == _MARKET_FACTOR:
            return series
    return None


def refuse_wrong_unit(file: PriceFile) -> None:
    """Refuse a file of factors whose returns are declared in the wrong unit, even if a study takes only its bills."""
    market = market_factor(file)
    if market is None or market.values not in RETURN_KINDS:
        return
    in_percent = market.values == "percent_returns"
    returns = as_fractions(market.fields["close"], in_percent=in_percent)
    moves = np.abs(returns[~np.isnan(returns)])
    if len(moves) < _FEWEST_RETURNS_TO_JUDGE:
        return
    median = np.median(moves)
    is_wrong = median < _SMALLEST_MEDIAN_MOVE if in_percent else median > _LARGEST_MEDIAN_MOVE
    if is_wrong:
        raise DataError(
            f"{file.name}: as declared, {market.symbol} usually moves by {median:.2%} a row, which no market does.",
            f"For that file, use {setting('values', 'returns' if in_percent else 'percent_returns')}.",
            "a file of factors is declared in the wrong unit",
        )
