"""The series: one symbol's values from one file or provider. `assemble` checks series and joins them into `Bars`.

A symbol may have several series, called its pieces, as when each year is in a file of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.readers import series_checks
from prereg.marketdata.readers.returns import RETURN_KINDS, compound
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.reading import Values

_LONGEST_GAP_DAYS = {"daily": 4, "weekly": 10, "monthly": 45}
_SYMBOLS_PER_BLOCK = 32
"""Columns are gathered this many at a time, since writing them one by one misses the processor's cache."""


@dataclass(frozen=True)
class Series:
    """One symbol's values as the source has them. Nothing is checked until a request needs it."""

    symbol: str
    origin: str
    """What messages call the source: a file's name or a provider's."""
    dates: Dates
    """In ascending order. A date may repeat."""
    fields: Mapping[PriceField, Floats]
    """A value for each of `dates`, or NaN. There is always a `close`."""
    row_numbers: NDArray[np.intp] | None = None
    """The row of the file that each date is in. None if the source is not a file."""
    values: Values | None = None
    """What the `close` is declared to hold: prices, returns or a rate."""
    unreadable: Mapping[PriceField, Mapping[int, str]] = field(default_factory=dict)
    """For each field, the text of the file's cells that hold no number, by row number."""

    def where(self, index: int) -> str:
        """Name a value for a message."""
        row = "" if self.row_numbers is None else f", row {self.row_numbers[index]}"
        return f"{self.origin}{row} ({self.symbol} on {self.dates[index]})"

    def keep_rows(self, wanted: slice | NDArray[np.bool_]) -> "Series":
        """Return the series with only this slice or mask of its dates."""
        fields = {name: values[wanted] for name, values in self.fields.items()}
        row_numbers = None if self.row_numbers is None else self.row_numbers[wanted]
        return replace(self, dates=self.dates[wanted], fields=fields, row_numbers=row_numbers)

    def without_blanks(self, name: PriceField) -> "Series":
        """Return the series without the dates on which this field is NaN."""
        filled = ~np.isnan(self.fields[name])
        return self if filled.all() else self.keep_rows(filled)

    def without_repeats(self) -> "Series":
        """Return the series with only the first row of each date."""
        is_first = np.ones(len(self.dates), bool)
        is_first[1:] = _is_later_than_previous(self.dates)
        return self.keep_rows(is_first)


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


def to_adjusted_scale(raw: Floats, close: Floats, raw_close: Floats) -> Floats:
    """Put raw opens, highs or lows on the scale of the adjusted `close`.

    One that equals the raw close becomes exactly the adjusted close, so that rounding cannot put a high below it.
    """
    with np.errstate(all="ignore"):
        return np.where(raw == raw_close, close, raw * (close / raw_close))


def spacing(dates: Dates) -> str:
    """Return `daily`, `weekly`, `monthly` or `sparser than monthly`: the first that suits half the gaps or more.

    The dates must be distinct and ascending. Fewer than three count as daily.
    """
    gap_days = np.diff(dates.view(np.int64))
    if len(gap_days) < 2:
        return "daily"
    for name, longest in _LONGEST_GAP_DAYS.items():
        if 2 * np.count_nonzero(gap_days <= longest) >= len(gap_days):
            return name
    return "sparser than monthly"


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
    if len(with_field) == 1 and _is_later_than_previous(with_field[0].dates).all():
        return with_field
    filled = [series.without_blanks(name) for series in with_field]
    series_checks.refuse_conflicts(filled, name)
    return [series.without_repeats() for series in filled]


def _is_later_than_previous(dates: Dates) -> NDArray[np.bool_]:
    """Compare each date but the first with the one before it. That is faster done as integers."""
    days = dates.view(np.int64)
    return days[1:] > days[:-1]
