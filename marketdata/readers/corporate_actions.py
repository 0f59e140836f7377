"""Adjusts a close for the splits and dividends that its file lists beside it, as events or as cumulative factors.

The adjustment runs forwards: the first close is as traded, and later ones are scaled by what has happened since. So no
value depends on a later event.
"""

from collections.abc import Mapping

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.readers.series import Adjuster, Series
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

FACTORS: tuple[Adjuster, ...] = ("price_divisor", "return_factor", "adjustment_factor")
"""The adjusters that a vendor has worked out as multipliers or divisors of the close, and which are never 0."""
_CLEAR_SPLIT = np.log(1.19)
"""A split of six for five or more can be told from an ordinary day's move."""
_SHARE_UNEXPLAINED = 1 / 3
"""A close fits a reading if what that leaves of the day's log move is within this share of the split's."""
_SPLIT_ROUNDING = 2e-3


def multipliers(series: Series) -> Floats | None:
    """Return what to multiply each close by, starting from 1. None unless the close is known to be raw.

    Args:
        series: One row to a date, with `adjusters` for splits, dividends or both.

    Raises:
        DataError: If there is something to adjust for, and it is not clear whether that has been done.
    """
    close = series.fields["close"]
    priced = np.flatnonzero(~np.isnan(close))
    if not priced.size:
        return None
    _refuse_impossible_adjusters(series)
    for_splits = _for_splits(series.adjusters, len(close))[priced]
    for_dividends = _for_dividends(series.adjusters, close)[priced]
    combined = for_splits / for_splits[0] * (for_dividends / for_dividends[0])

    splits = np.diff(np.log(for_splits))
    is_clear = np.abs(splits) >= _CLEAR_SPLIT
    moves = np.diff(np.log(close[priced]))[is_clear]
    tolerances = _SHARE_UNEXPLAINED * np.abs(splits[is_clear])
    fits_raw = np.abs(moves + splits[is_clear]) <= tolerances
    fits_adjusted = np.abs(moves) <= tolerances
    fits_inverse = np.abs(moves - splits[is_clear]) <= tolerances
    if fits_inverse.size and fits_inverse.all():
        raise _inverse_error(series, priced[1:][is_clear][0])

    has_factor = any(name in series.adjusters for name in FACTORS)
    if series.close_is == "raw":
        if fits_adjusted.size and fits_adjusted.all():
            raise _not_raw_error(series, priced[1:][is_clear][0])
        is_raw = True
    elif has_factor:
        # Tushare puts the same factor beside its raw and its adjusted closes, so only a split tells them apart.
        is_raw = bool(fits_raw.sum() > fits_adjusted.sum())
    else:
        # yfinance's close is adjusted. Where it jumps at a split, Yahoo has missed that one, and not the dividends.
        is_raw = bool(fits_raw.size and fits_raw.all()) and "yahoo_split" not in series.adjusters
    if is_raw:
        result = np.full(len(close), np.nan)
        result[priced] = combined
        return result

    in_doubt = splits != 0
    in_doubt[is_clear] = ~fits_adjusted
    in_doubt |= np.diff(for_dividends) != 0
    if in_doubt.any():
        fact = "the factor shows a split or a dividend" if has_factor else "a split or a dividend is listed"
        raise unclear_close_error(series, priced[1:][in_doubt][0], fact)
    return None


def may_be_adjusted(series: Series) -> bool:
    """Return whether a series has anything by which its close would be adjusted with no further setting."""
    if series.close_is == "raw" or series.crsp_sessions is not None:
        return True
    has_split = "split" in series.adjusters and not np.isin(np.nan_to_num(series.adjusters["split"]), (0, 1)).all()
    return has_split or any(name in series.adjusters for name in FACTORS)


def shows_a_split(adjusted: Floats, other: Floats) -> bool:
    """Return whether one close jumps against the adjusted one by a ratio such as 2 or 1.25, and so is raw."""
    with np.errstate(all="ignore"):
        steps = np.abs(np.diff(np.log(adjusted / other)))
        ratios = np.exp(steps[steps >= _CLEAR_SPLIT])
        return bool((np.abs(np.round(4 * ratios) / (4 * ratios) - 1) <= _SPLIT_ROUNDING).any())


def unclear_close_error(series: Series, index: int, fact: str) -> DataError:
    """Return the error for a close that may or may not allow for the event on this row."""
    if "yahoo_split" in series.adjusters:
        remedy = (
            f"If yfinance saved it with auto_adjust=True, its default, it does: say {setting('close_is', 'adjusted')}. "
            "If not, download it again and keep Adj Close."
        )
    else:
        remedy = (
            f"If it does, say {setting('close_is', 'adjusted')}. "
            "If it is the price as it was traded, say raw, and it will be adjusted."
        )
    return DataError(
        f"{series.where(index)}: {fact}, and it is not clear whether the close already allows for it.",
        f"{remedy} For a frozen study, add the setting and run `prereg amend`.",
        "unclear whether a close is adjusted",
    )


def _for_splits(adjusters: Mapping[Adjuster, Floats], row_count: int) -> Floats:
    """Return how many shares one share has become by each row, up to a constant."""
    if "price_divisor" in adjusters:
        return 1 / _filled(adjusters["price_divisor"])
    if "adjustment_factor" in adjusters:
        factors = adjusters["adjustment_factor"]
        return 1 / np.nancumprod(factors) if _lists_events(factors) else _filled(factors)
    for name in ("split", "yahoo_split"):
        if name in adjusters:
            return np.cumprod(np.where(adjusters[name] > 0, adjusters[name], 1), dtype=np.float64)
    return np.ones(row_count)


def _for_dividends(adjusters: Mapping[Adjuster, Floats], close: Floats) -> Floats:
    """Return the same for reinvesting each dividend, at the first close on or after its date."""
    if "return_factor" in adjusters:
        return _filled(adjusters["return_factor"])
    growth = np.ones(len(close))
    if "dividend" in adjusters:
        priced = np.flatnonzero(~np.isnan(close))
        paid = np.nan_to_num(adjusters["dividend"][: priced[-1] + 1])
        paid_since_previous = np.add.reduceat(paid, np.append(0, priced[:-1] + 1))
        growth[priced] += paid_since_previous / close[priced]
    return np.cumprod(growth, dtype=np.float64)


def _lists_events(factors: Floats) -> bool:
    """Tell J-Quants' factor, which is 1 except on the day of a split, from Tushare's cumulative one of that name."""
    values = factors[~np.isnan(factors)]
    is_event = values != 1
    if not is_event.any() or is_event.all() or (is_event[1:] & is_event[:-1]).any():
        return False
    # On the first or last row alone, a factor could be either. A cumulative one grows with time.
    is_first_of_cumulative = is_event[0] and values[0] < 1
    is_last_of_cumulative = is_event[-1] and values[-1] > 1
    return bool(is_event[1:-1].any() or not (is_first_of_cumulative or is_last_of_cumulative))


def _filled(factors: Floats) -> Floats:
    """Give each blank of a cumulative factor the value before it, or else the first. With none at all, it is 1."""
    is_known = ~np.isnan(factors)
    if not is_known.any():
        return np.ones(len(factors))
    latest = np.maximum(np.cumsum(is_known) - 1, 0)
    filled: Floats = factors[is_known][latest]
    return filled


def _refuse_impossible_adjusters(series: Series) -> None:
    for name, values in series.adjusters.items():
        if name == "delisting_return":
            continue
        impossible = np.isinf(values) | (values <= 0 if name in FACTORS else values < 0)
        if impossible.any():
            index = int(np.argmax(impossible))
            fault = f"the {name.replace('_', ' ')} is {float(values[index])!r}, which cannot be right."
            raise DataError(f"{series.where(index)}: {fault}", "Correct it, or export it with more decimals.")


def _not_raw_error(series: Series, index: int) -> DataError:
    return DataError(
        f"{series.where(index)}: the close passes a split without a jump, though it is said to be raw.",
        f"If it is adjusted, head it Adj Close, and do not say {setting('close_is', 'raw')}.",
    )


def _inverse_error(series: Series, index: int) -> DataError:
    return DataError(
        f"{series.where(index)}: the close moves the opposite way to the split or factor beside it.",
        "Write a split as new shares for one old share, as 2 for two-for-one, or supply an adjusted close.",
    )
