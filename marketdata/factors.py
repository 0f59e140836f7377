"""Takes each factor's returns from a source's bars, and refuses those that would give a wrong alpha."""

import math
from collections.abc import Sequence

import numpy as np

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

# Published factors have annual volatilities from about 2% to 30%, and a slip of units is a factor of 100.
_HIGHEST_VOLATILITY = 1.5
_LOWEST_VOLATILITY = 0.004
_FEWEST_RETURNS_TO_JUDGE = 12


def factor_returns(bars: Bars, factors: Sequence[str], panel: Panel) -> dict[str, Floats]:
    """Return each factor's return on each of a panel's rows, since the row before. It is NaN before the window.

    Factors never decide which rows a panel has, so adding a model changes no strategy's returns.

    Raises:
        DataError: A factor lacks one of those returns, or their size shows that they were read in the wrong unit.
    """
    if not factors or not 0 < panel.first_evaluated < len(panel.dates):
        return {}
    dates = panel.dates[panel.first_evaluated - 1 :]
    rows = bars.dates.searchsorted(dates)
    returns = {}
    for factor in factors:
        levels = bars.series(factor)[rows]
        evaluated = levels[1:] / levels[:-1] - 1
        missing = dates[1:][np.isnan(evaluated)]
        if len(missing):
            fault = (
                f"The factor {factor} has no return on {len(missing):,} of the {len(dates) - 1:,} evaluated sessions, "
                f"the first being {missing[0]} and the last {missing[-1]}."
            )
            remedy = "Give a file that covers every session, and the one before the window. Or shorten the window."
            raise DataError(fault, remedy, record=fault)
        _check_unit(factor, evaluated, panel.sessions_per_year)
        returns[factor] = np.append(np.full(panel.first_evaluated, np.nan), evaluated)
    return returns


def _check_unit(factor: str, returns: Floats, sessions_per_year: int) -> None:
    if len(returns) < _FEWEST_RETURNS_TO_JUDGE:
        return
    volatility = math.sqrt(sessions_per_year) * float(returns.std(ddof=1))
    if volatility > _HIGHEST_VOLATILITY:
        remedy = f"If its file holds returns in percent, use {setting('values', 'percent_returns')}."
    elif volatility < _LOWEST_VOLATILITY:
        remedy = f"If its file holds returns as fractions, use {setting('values', 'returns')}."
    else:
        return
    fault = f"The factor {factor} has an annual volatility of {volatility:,.2%}, which no factor's returns have."
    raise DataError(fault, remedy, record=fault)
