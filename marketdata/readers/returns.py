"""Compounds a file's returns into an index, which then stands for the symbol's price."""

from collections.abc import Callable

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import Values, setting

RETURN_KINDS: tuple[Values, ...] = ("returns", "percent_returns")
"""The choices of the `values` setting under which a file holds returns."""
_MISSING_PERCENT_RETURNS = (-99.99, -999.0)
"""How Kenneth French's data library marks a missing return."""


class UnknownReturnError(DataError):
    """A return is missing, and nothing says what was earned in its place."""


def compound(returns: Floats, where: Callable[[int], str], *, in_percent: bool, skips_unknown: bool) -> Floats:
    """Return an index that is 1 before the first return, and NaN outside the span of the returns.

    If a blank comes just before the first return, as `pct_change` leaves one, the index is 1 there.

    Args:
        returns: Simple returns, one to a date in ascending order, with NaN for a blank.
        where: Takes a return's position in `returns`, and names it for a message.
        in_percent: Whether 1% is written as 1, and not as 0.01.

    Raises:
        DataError: If a return is missing between two others, or is a loss of 100% or more.
    """
    if in_percent:
        returns = np.where(np.isin(returns, _MISSING_PERCENT_RETURNS), np.nan, returns) / 100
    levels = np.full(len(returns), np.nan)
    known = np.flatnonzero(~np.isnan(returns))
    if not known.size:
        return levels
    first = known[0]
    span = slice(first, known[-1] + 1)

    faulty = first + np.flatnonzero((np.isnan(returns[span]) & (not skips_unknown)) | (returns[span] <= -1))
    if faulty.size:
        raise _faulty_return_error(returns[faulty[0]], where(faulty[0]))
    with np.errstate(over="ignore"):
        levels[span] = np.nancumprod(1 + returns[span])
    levels[np.isnan(returns)] = np.nan
    if first > 0:
        levels[first - 1] = 1.0
    return levels


def _faulty_return_error(value: float, where: str) -> DataError:
    if np.isnan(value):
        return UnknownReturnError(
            f"{where}: the return is missing, so later ones cannot be compounded.",
            "Fill it in (0 if the market was closed), or supply prices.",
        )
    return DataError(
        f"{where}: the return is a loss of 100% or more.",
        f"Correct it. If the returns are in percent, use {setting('values', 'percent_returns')}.",
    )
