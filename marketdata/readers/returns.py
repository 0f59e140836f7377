"""Compounds a file's returns into an index, which then stands for the symbol's price.

A blank return is harmless if the next return spans it, and is otherwise unknown. No return is ever invented.
"""

from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.readers import crsp
from prereg.marketdata.readers.series import Series, spacing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import Values, setting

RETURN_KINDS: tuple[Values, ...] = ("returns", "percent_returns")
"""The choices of the `values` setting under which a file holds returns."""
AGREEMENT = 1e-3
"""How far a return may be from the change in a rounded price, and still be taken for the same move."""
_FRENCH_CODES = (-99.99, -999.0)
"""How Kenneth French's data library marks a missing return."""
_CODES = (*_FRENCH_CODES, *crsp.BREAKS, crsp.NO_PRICE)
_LONGEST_HOLIDAY_DAYS = 7


class UnknownReturnError(DataError):
    """A return is missing, and nothing says what was earned in its place."""


@dataclass(frozen=True)
class Compounded:
    """An index of returns."""

    levels: Floats
    """NaN on the dates that have no price."""
    is_total_loss: bool
    """Whether the last return is -100%. It is left out of `levels`, since a price is positive."""


def as_fractions(written: Floats, *, in_percent: bool) -> Floats:
    """Return returns as fractions, with NaN for the codes of missing ones. In percent, -66 is a real return."""
    fractions = written / 100 if in_percent else written.copy()
    codes = _FRENCH_CODES if in_percent else _CODES
    # Few values can be codes, and `np.isin` takes long to start, which tells over many thousand stocks.
    (rows,) = (written <= max(codes)).nonzero()
    fractions[[row for row in rows.tolist() if written[row] in codes]] = np.nan
    return fractions


def compound(series: Series, written: Floats, prices: Floats | None, *, skips_unknown: bool) -> Compounded:
    """Return an index that is 1 before the first return. It has that 1 on an earlier row, if one has a price.

    Args:
        series: The symbol, with one row to a date.
        written: Its simple returns as the file has them, with NaN for a blank.
        prices: Its closes as traded, if the file has them. They show which rows a return spans.
        skips_unknown: Whether to count an unknown return as 0, and not refuse it.

    Raises:
        DataError: If a return is unknown, or is a loss of 100% or more and not the last.
    """
    returns = as_fractions(written, in_percent=series.values == "percent_returns")
    has_return = ~np.isnan(returns)
    known = np.flatnonzero(has_return)
    is_total_loss = bool(known.size and returns[known[-1]] == -1)
    _refuse_impossible_losses(series, returns, known[:-1] if is_total_loss else known)

    has_level = has_return.copy()
    if prices is not None and (series.crsp_sessions is not None or series.values not in RETURN_KINDS):
        has_level |= ~np.isnan(prices)
    elif known.size and known[0] > 0:
        has_level[known[0] - 1] = True  # `pct_change` leaves a blank on the first date.
    if is_total_loss:
        has_level[known[-1] :] = False
    rows = np.flatnonzero(has_level)
    levels = np.full(len(returns), np.nan)
    if not rows.size:
        return Compounded(levels, is_total_loss)

    growth = 1 + returns[rows]
    between = _growth_between(series, rows, growth[1:], written, prices)
    is_unknown = np.isnan(between)
    if is_unknown.any() and not skips_unknown:
        first = is_unknown.argmax()
        raise _unknown_return_error(series, rows[first], rows[first + 1])
    np.copyto(growth[1:], between, where=~is_unknown)
    growth[np.isnan(growth)] = 1
    with np.errstate(over="ignore"):
        levels[rows] = growth.cumprod()
    return Compounded(levels, is_total_loss)


def _growth_between(series: Series, rows: Rows, stated: Floats, written: Floats, prices: Floats | None) -> Floats:
    """Return what 1 grows to from each of some rows to the next, or NaN if that is unknown.

    `stated` is 1 plus the return on the later row of each pair, which may cover only the last of its sessions.
    """
    is_crsp = series.crsp_sessions is not None
    if prices is None:
        is_whole = np.diff(rows) == 1
        if is_crsp:
            is_whole |= _has_only_missing_prices(rows, written)
            is_whole &= _has_every_session(series, rows)
        return np.where(is_whole, stated, np.nan)

    is_whole = _has_every_session(series, rows) if is_crsp else np.diff(rows) == 1
    divisors = series.adjusters.get("price_divisor")
    with np.errstate(all="ignore"):
        comparable = prices[rows] if divisors is None else prices[rows] / divisors[rows]
        by_price = comparable[1:] / comparable[:-1]
    is_whole |= np.abs(by_price - stated) <= AGREEMENT
    growth = np.where(is_whole, stated, np.nan)
    if divisors is not None:
        can_bridge = np.isnan(growth) & np.isfinite(by_price) & (by_price > 0)
        growth[can_bridge] = by_price[can_bridge]
    return growth


def _has_only_missing_prices(rows: Rows, written: Floats) -> Mask:
    """Return whether CRSP's next return spans the blanks between each two rows. A long run may end in a hidden -66."""
    breaks_so_far = np.cumsum(np.isin(written, crsp.BREAKS))
    is_short: Mask = np.diff(rows) - 1 <= crsp.LONGEST_SPAN
    is_unbroken: Mask = np.diff(breaks_so_far[rows]) == 0
    return is_short & is_unbroken


def _has_every_session(series: Series, rows: Rows) -> Mask:
    """Return whether the series has a row for each of the file's sessions between each two of these rows.

    If not, the extract was filtered, and the returns of the rows that were left out are lost.
    """
    assert series.crsp_sessions is not None
    # Days are compared as integers, which is several times as fast.
    days = series.dates.view(np.int64)
    sessions = series.crsp_sessions.view(np.int64).searchsorted(days)
    skips_sessions = sessions[1:] - sessions[:-1] > 1
    # Two dates do not show how far apart the file's rows are.
    if spacing(series.dates if len(days) > 2 else series.crsp_sessions) == "daily":
        skips_sessions |= days[1:] - days[:-1] > _LONGEST_HOLIDAY_DAYS
    skips_so_far = np.concatenate([[0], skips_sessions.cumsum()])[rows]
    is_whole: Mask = skips_so_far[1:] == skips_so_far[:-1]
    return is_whole


def _refuse_impossible_losses(series: Series, returns: Floats, rows: Rows) -> None:
    faulty = rows[returns[rows] <= -1]
    if faulty.size:
        raise DataError(
            f"{series.where(faulty[0])}: the return is a loss of 100% or more, and only the last can be 100%.",
            f"Correct it. If the returns are in percent, use {setting('values', 'percent_returns')}.",
        )


def _unknown_return_error(series: Series, before: int, after: int) -> UnknownReturnError:
    if series.crsp_sessions is None:
        return UnknownReturnError(
            f"{series.where(before + 1)}: the return is missing, so later ones cannot be compounded.",
            "Fill it in (0 if the market was closed), supply prices, or choose dates that leave it out.",
        )
    return UnknownReturnError(
        f"{series.where(after)}: no return covers the whole time since {series.dates[before]}.",
        "Export every row of each security with its price and price factor (PRC and CFACPR, or DlyPrc and "
        "DlyCumFacPr). The change in the adjusted price then stands in.",
    )
