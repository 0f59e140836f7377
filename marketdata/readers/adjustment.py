"""Turns one symbol's series into adjusted prices, by whatever its file has for that: returns, factors or events.

This is done on the requested dates alone, so the prices do not depend on how much more a file holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.readers import corporate_actions, delistings, series_checks
from prereg.marketdata.readers.returns import AGREEMENT, RETURN_KINDS, as_fractions, compound
from prereg.marketdata.readers.series import Series, is_later_than_previous, joined, to_adjusted_scale
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import SCALED_FIELDS, PriceField
from prereg.protocol.spec.reading import setting

_FEWEST_TO_JUDGE = 10
_HIGHEST_REGULAR_YIELD = 0.05
"""Of one row. Returns in percent are much further than this from the change in the price."""


@dataclass(frozen=True)
class Adjusted:
    """One symbol's series, in which the close is an adjusted price."""

    pieces: Sequence[Series]
    delisting_return: float = np.nan
    """What the file says that a holder got after the last close."""


def adjusted(pieces: Sequence[Series], names: Sequence[PriceField], *, skips_unknown_returns: bool) -> Adjusted:
    """Adjust one symbol's series. Those that need it are first joined, since an event in one affects the next.

    Args:
        pieces: The series, whose cells have been checked.
        names: The fields that the study reads. Only these, and what adjusts them, must agree where a date repeats.
        skips_unknown_returns: As in `Request`.

    Raises:
        DataError: If it is not clear how to adjust them, a return is unknown, or they differ in their columns.
    """
    if not any(series.adjusters or series.values in RETURN_KINDS for series in pieces):
        return Adjusted(pieces)
    series_checks.refuse_split_returns(pieces)
    alike: dict[object, list[Series]] = {}
    for series in pieces:
        alike.setdefault((series.values, series.close_is, *sorted(series.adjusters)), []).append(series)

    results = []
    delisting_return = np.nan
    for group in alike.values():
        series = delistings.set_apart(_as_one(group, names))
        result = _adjust(series, skips_unknown_returns)
        (piece,) = result.pieces
        if len(alike) > 1 and not np.array_equal(piece.fields["close"], series.fields["close"], equal_nan=True):
            raise DataError(
                f"{series.symbol} is spread over {' and '.join(group[0].origin for group in alike.values())}, "
                "whose prices are not adjusted in the same way.",
                "Give the files the same columns and settings.",
            )
        results.append(piece)
        delisting_return = float(np.fmax(delisting_return, result.delisting_return))
    return Adjusted(results, delisting_return)


def _as_one(pieces: Sequence[Series], names: Sequence[PriceField]) -> Series:
    """Join series that have the same adjusters. CRSP repeats a row for each distribution of the day."""
    if len(pieces) > 1 or not is_later_than_previous(pieces[0].dates).all():
        for name in dict.fromkeys(("close", *names, *pieces[0].adjusters)):
            series_checks.refuse_conflicts([series for series in pieces if name in series.columns], name)
    return joined(pieces)


def _adjust(series: Series, skips_unknown: bool) -> Adjusted:
    close = series.fields["close"]
    if series.values in RETURN_KINDS:
        prices = series.adjusters.get("price")
        index = compound(series, close, prices, skips_unknown=skips_unknown)
        return _finished(series, index.levels, prices, is_total_loss=index.is_total_loss)

    if "return" in series.adjusters:
        returns = _returns_to_compound(series)
        if returns is None:
            return _finished(series, close, close)
        index = compound(series, returns, close, skips_unknown=skips_unknown)
        levels = index.levels
        has_both = ~np.isnan(close * levels)
        first = has_both.argmax()
        if has_both[first]:
            levels = levels / levels[first] * close[first]
        return _finished(series, levels, close, is_total_loss=index.is_total_loss)

    multipliers = corporate_actions.multipliers(series)
    if multipliers is None:
        return _finished(series, close, close)
    with_raw_close = replace(series, fields={"raw_close": close, **series.fields})
    return _finished(with_raw_close, close * multipliers, close)


def _finished(series: Series, close: Floats, quoted: Floats | None, *, is_total_loss: bool = False) -> Adjusted:
    """Give a series its adjusted close, and move its open, high and low there from the scale of the `quoted` close."""
    fields = {**series.fields, "close": close}
    for name in SCALED_FIELDS:
        if name in fields and quoted is not None:
            fields[name] = to_adjusted_scale(fields[name], close, quoted)
    delisting_return = -1.0 if is_total_loss else delistings.delisting_return(series, close)
    return Adjusted([replace(series, fields=fields, adjusters={})], delisting_return)


def _returns_to_compound(series: Series) -> Floats | None:
    """Return the returns beside a close if they are what adjusts it, and None if the close stands as it is.

    CRSP's are. Any other column of returns may be in percent, logarithmic, or of another period. It counts only if
    it follows the close on most rows and departs from it on some, as a total return does from a raw close.
    """
    written = series.adjusters["return"]
    close = series.fields["close"]
    fractions = as_fractions(written, in_percent=False)
    changes = np.full(len(close), np.nan)
    changes[1:] = close[1:] / close[:-1] - 1
    rows = np.flatnonzero(~np.isnan(changes) & ~np.isnan(fractions))
    if series.crsp_sessions is not None:
        # A trust or a fund may pay a dividend in every month.
        dividend_yields = fractions[rows] - changes[rows]
        agrees = (dividend_yields >= -AGREEMENT) & (dividend_yields <= _HIGHEST_REGULAR_YIELD)
        if len(rows) >= _FEWEST_TO_JUDGE and 2 * np.count_nonzero(agrees) < len(rows):
            raise DataError(
                f"{series.where(rows[np.argmin(agrees)])}: this return does not fit the prices, nor do most others.",
                f"To use the returns alone, say {setting('values', 'returns or percent_returns')}. "
                "Otherwise remove their column.",
            )
        return written
    if not rows.size:
        return None

    with np.errstate(over="ignore"):
        readings = [fractions, written / 100, np.expm1(fractions), np.expm1(written / 100)]
    errors = [np.abs(reading[rows] - changes[rows]) for reading in readings]
    best = int(np.argmin(np.median(errors, axis=1)))
    agrees = errors[best] <= AGREEMENT
    if any((error <= AGREEMENT).all() for error in errors) or agrees.mean() < 0.5:
        return None
    if series.close_is != "raw":
        fact = "the return is not the change in the close, as after a split or a dividend"
        raise corporate_actions.unclear_close_error(series, rows[np.argmin(agrees)], fact)
    return readings[best]
