"""Checks the series that a request asks for, and joins them into `Bars` on one calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.readers import series_checks
from prereg.marketdata.readers.returns import RETURN_KINDS, compound
from prereg.marketdata.readers.series import Series, is_later_than_previous
from prereg.protocol.spec.fields import PriceField

_SYMBOLS_PER_BLOCK = 32
"""Columns are gathered this many at a time, since writing them one by one misses the processor's cache."""


@dataclass(frozen=True)
class _Calendar:
    """The dates on which any symbol has a close, which are the rows of the matrices."""

    dates: Dates
    first_day: int
    """The start of the request, in days from 1970."""
    row_of_day: NDArray[np.intp]
    """The row of each calendar day, counted from `first_day`."""

    def rows_of(self, dates: Dates) -> slice | NDArray[np.intp]:
        """Return the rows of some of the calendar's dates, which must be distinct and ascending."""
        if len(dates) == len(self.dates):
            return slice(None)
        return self.row_of_day[dates.view(np.int64) - self.first_day]


def assemble(request: Request, found: Mapping[str, Sequence[Series]]) -> Bars:
    """Check the requested fields and dates of each symbol's series, and join them into matrices.

    Args:
        request: The symbols, fields and dates that are wanted.
        found: Each symbol's pieces. A symbol that has none gets a column of NaN.

    Raises:
        DataError: If a requested value is unreadable or impossible, or a date has two different values.
    """
    symbols = tuple(sorted(set(request.symbols)))
    start = np.datetime64(request.start, "D")
    stop = np.datetime64(request.end, "D") + 1
    window = np.array([start, stop])

    pieces_by_symbol = []
    for symbol in symbols:
        pieces = []
        for series in found.get(symbol, ()):
            requested = _requested_part(series, request.fields, window)
            piece = _checked(requested, request.fields, is_rate=symbol in request.rates)
            if len(piece.dates):
                pieces.append(piece)
        series_checks.refuse_split_returns(pieces)
        pieces_by_symbol.append(pieces)

    calendar = _calendar_of(pieces_by_symbol, request)
    limits.check_matrix(len(calendar.dates), len(symbols), "The data")
    fields = {name: _matrix(name, pieces_by_symbol, calendar) for name in request.fields}
    return Bars(calendar.dates, symbols, fields)


def _requested_part(series: Series, names: Sequence[PriceField], window: Dates) -> Series:
    """Keep the close and the named fields, on the dates from `window[0]` to before `window[1]`."""
    fields = {name: values for name, values in series.fields.items() if name == "close" or name in names}
    if len(fields) < len(series.fields):
        series = replace(series, fields=fields)
    start, stop = series.dates.searchsorted(window)
    if stop - start < len(series.dates):
        series = series.keep_rows(slice(start, stop))
    return series


def _checked(series: Series, names: Sequence[PriceField], *, is_rate: bool) -> Series:
    """Check a series' values, compound them if they are returns, and drop the dates that have no close."""
    series_checks.refuse_unreadable_cells(series)
    if series.values in RETURN_KINDS:
        series = _compounded(series)
    series_checks.refuse_impossible_values(series, is_rate=is_rate)
    if "raw_close" in names and "raw_close" not in series.fields:
        series = replace(series, fields={**series.fields, "raw_close": series.fields["close"]})
    return series.without_blanks("close")


def _compounded(series: Series) -> Series:
    """Turn a series of returns into one of prices."""
    series_checks.refuse_conflicts([series.without_blanks("close")], "close")
    series = series.without_repeats()
    levels = compound(series.fields["close"], series.where, in_percent=series.values == "percent_returns")
    return replace(series, fields={"close": levels})


def _calendar_of(pieces_by_symbol: Sequence[Sequence[Series]], request: Request) -> _Calendar:
    """Collect the dates of all the series, by marking each among the days of the request."""
    first_day = int(np.datetime64(request.start, "D").astype(np.int64))
    day_count = max((request.end - request.start).days + 1, 0)
    is_used = np.zeros(day_count, bool)
    # The symbols of a wide file share one array of dates, which need only be looked at once.
    distinct_arrays = {id(series.dates): series.dates for pieces in pieces_by_symbol for series in pieces}
    for dates in distinct_arrays.values():
        is_used[dates.view(np.int64) - first_day] = True
    used_dates = (first_day + np.flatnonzero(is_used)).astype("datetime64[D]")
    return _Calendar(used_dates, first_day, row_of_day=np.cumsum(is_used) - 1)


def _matrix(name: PriceField, pieces_by_symbol: Sequence[Sequence[Series]], calendar: _Calendar) -> Floats:
    """Return one field in shape (dates, symbols), with NaN where no series has a value."""
    matrix = np.empty((len(calendar.dates), len(pieces_by_symbol)))
    for start in range(0, len(pieces_by_symbol), _SYMBOLS_PER_BLOCK):
        symbols = slice(start, start + _SYMBOLS_PER_BLOCK)
        block_pieces = pieces_by_symbol[symbols]
        block = np.full((len(block_pieces), len(calendar.dates)), np.nan)
        for symbol_values, pieces in zip(block, block_pieces, strict=True):
            for series in _agreeing_pieces(pieces, name):
                symbol_values[calendar.rows_of(series.dates)] = series.fields[name]
        matrix[:, symbols] = block.T
    return matrix


def _agreeing_pieces(pieces: Sequence[Series], name: PriceField) -> list[Series]:
    """Return the pieces that have this field, each with one row to a date and no blank to overwrite another's value."""
    with_field = [series for series in pieces if name in series.fields]
    if not with_field:
        return []
    if len(with_field) == 1 and is_later_than_previous(with_field[0].dates).all():
        return with_field
    filled = [series.without_blanks(name) for series in with_field]
    series_checks.refuse_conflicts(filled, name)
    return [series.without_repeats() for series in filled]
