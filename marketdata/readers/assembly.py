"""Checks the series that a request asks for, and joins them into `Bars` on one calendar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.layout import Block, Layout, Rows
from prereg.marketdata.packed import Lives, Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import stored_lives
from prereg.marketdata.readers import currencies, halts, series_checks
from prereg.marketdata.readers.adjustment import Adjusted, adjusted
from prereg.marketdata.readers.series import Series, is_later_than_previous
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import RAW_CLOSE_REMEDY, PriceField

_SYMBOLS_PER_BATCH = 32
"""Columns are gathered this many at a time, since writing them one by one misses the processor's cache."""


@dataclass(frozen=True)
class _Calendar:
    """The dates on which any symbol has a close, which are the rows of the matrices."""

    dates: Dates
    first_day: int
    """The start of the request, in days from 1970."""
    row_of_day: Rows
    """The row of each calendar day, counted from `first_day`."""

    def rows_of(self, days: Rows) -> Rows:
        """Return the rows of some of the calendar's dates, which are given in days from 1970."""
        return self.row_of_day[days - self.first_day]


@dataclass(frozen=True)
class _Checked:
    """One symbol's part of a request."""

    pieces: Sequence[Series]
    """Its adjusted series, with the requested fields and no blank close."""
    halted: Dates
    delisting_return: float
    """NaN if the source gives none."""


@dataclass(frozen=True)
class _Placed:
    """Some values of one symbol, with their rows in ascending order."""

    rows: range | Rows
    """A range if no row is skipped, which is usual and much faster to write."""
    values: Floats

    def write(self, block: Block, target: Floats) -> None:
        """Copy the values that lie in a block to `target`, which has a place for each of the block's rows."""
        if isinstance(self.rows, range):
            start = max(self.rows.start, block.start)
            stop = min(self.rows.stop, block.stop)
            if start < stop:
                inside = self.values[start - self.rows.start : stop - self.rows.start]
                target[start - block.start : stop - block.start] = inside
        else:
            low, high = self.rows.searchsorted([block.start, block.stop])
            target[self.rows[low:high] - block.start] = self.values[low:high]


def assemble(request: Request, found: Mapping[str, Sequence[Series]]) -> Bars:
    """Check the requested fields and dates of each symbol's series, and join them into matrices.

    Args:
        request: The symbols, fields and dates that are wanted.
        found: Each symbol's pieces. A symbol that has none gets a column of NaN.

    Raises:
        DataError: If a requested value is unreadable or impossible, a date has two different values, or the prices
            are in different currencies.
    """
    symbols = tuple(sorted(set(request.symbols)))

    checked = [_checked(found.get(symbol, ()), request, is_rate=symbol in request.rates) for symbol in symbols]
    pieces_by_symbol = [symbol.pieces for symbol in checked]
    named = [(symbol, series) for symbol, pieces in zip(symbols, pieces_by_symbol, strict=True) for series in pieces]
    currencies.refuse_mixed_currencies(request, [(symbol, series.currency) for symbol, series in named])
    if "raw_close" in request.fields:
        _refuse_missing_raw_close([series for symbol, series in named if symbol not in request.rates])

    calendar = _calendar_of(pieces_by_symbol, request)
    limits.check_shape(len(calendar.dates), len(symbols), "The data")
    layout = _layout_of(pieces_by_symbol, calendar)
    limits.MATRIX.check(layout.n_cells, "The data")
    fields = {name: _packed(name, pieces_by_symbol, calendar, layout) for name in request.fields}
    halted = _halted_mask([symbol.halted for symbol in checked], calendar, layout)
    delisting_returns = np.array([symbol.delisting_return for symbol in checked])
    return Bars(
        calendar.dates, symbols, fields, halted, None if np.isnan(delisting_returns).all() else delisting_returns
    )


def _checked(found: Sequence[Series], request: Request, *, is_rate: bool) -> _Checked:
    """Check and adjust one symbol's series on the requested dates, and drop the dates that have no close."""
    in_window = []
    for whole in found:
        series = whole.between(request.start, request.end)
        requested = _requested_fields(series, request.fields)
        series_checks.refuse_unreadable_cells(requested)
        series_checks.refuse_impossible_values(requested, is_rate=is_rate)
        series_checks.refuse_unclear_scale(requested)
        has_values = len(series.dates) if series.adjusters else not np.isnan(series.fields["close"]).all()
        if has_values:
            in_window.append(series)
    currencies.refuse_change_of_currency(in_window)

    if is_rate:
        # A rate has no prices to tell apart, and a request's fields are those of all its symbols.
        rates = [replace(series, fields={"raw_close": series.fields["close"], **series.fields}) for series in in_window]
        result = Adjusted(rates)
    else:
        consulted = [_with_fields(series, (*request.fields, *halts.HALT_FIELDS)) for series in in_window]
        result = adjusted(consulted, request.fields, skips_unknown_returns=request.skips_unknown_returns)
    pieces = [_requested_fields(series, request.fields).without_blanks("close") for series in result.pieces]
    halted = halts.halted_dates(() if is_rate else result.pieces, request.frequency)
    return _Checked([series for series in pieces if len(series.dates)], halted, result.delisting_return)


def _requested_fields(series: Series, names: Sequence[PriceField]) -> Series:
    return _with_fields(halts.without_zero_opens(series), names)


def _refuse_missing_raw_close(priced: Sequence[Series]) -> None:
    """Refuse a request for raw closes that no series has. Where only some lack them, they are NaN."""
    if priced and not any("raw_close" in series.fields for series in priced):
        raise DataError(
            f"The protocol reads raw_close, and nothing shows that {priced[0].origin} has closes as they were traded. "
            "An adjusted close in their place would know of later splits.",
            RAW_CLOSE_REMEDY,
            "no raw_close in the prices",
        )


def _with_fields(series: Series, names: Sequence[PriceField]) -> Series:
    """Keep the close and the named fields."""
    fields = {name: values for name, values in series.fields.items() if name == "close" or name in names}
    if len(fields) < len(series.fields):
        series = replace(series, fields=fields)
    return series


def _halted_mask(halted_by_symbol: Sequence[Dates], calendar: _Calendar, layout: Layout) -> PackedMask | None:
    """Mark each symbol's halted dates. None if there are none."""
    if not any(map(len, halted_by_symbol)):
        return None
    mask = Packed(layout, np.zeros(layout.n_cells, np.bool_))
    for symbol, dates in enumerate(halted_by_symbol):
        mask.cells[layout.positions(calendar.rows_of(dates.view(np.int64)), np.array(symbol))] = True
    return mask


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


def _layout_of(pieces_by_symbol: Sequence[Sequence[Series]], calendar: _Calendar) -> Layout:
    """Choose a layout that stores each symbol from its first close to its last."""
    n_rows = len(calendar.dates)
    first = np.full(len(pieces_by_symbol), n_rows)
    last = np.full(len(pieces_by_symbol), -1)
    for symbol, pieces in enumerate(pieces_by_symbol):
        for series in pieces:
            days = series.dates.view(np.int64)
            first[symbol] = min(first[symbol], calendar.rows_of(days[0]))
            last[symbol] = max(last[symbol], calendar.rows_of(days[-1]))
    return Layout.of_lives(n_rows, *stored_lives(Lives(first, last), n_rows))


def _packed(
    name: PriceField, pieces_by_symbol: Sequence[Sequence[Series]], calendar: _Calendar, layout: Layout
) -> PackedFloats:
    """Return one field, with NaN where no series has a value."""
    placed_by_symbol = []
    for pieces in pieces_by_symbol:
        agreeing = _agreeing_pieces(pieces, name)
        placed_by_symbol.append([_placed(series, name, calendar) for series in agreeing if len(series.dates)])

    packed = Packed(layout, np.empty(layout.n_cells))
    for block, matrix in packed.blocks():
        symbols = layout.symbols_in(block).tolist()
        for start in range(0, len(symbols), _SYMBOLS_PER_BATCH):
            batch = symbols[start : start + _SYMBOLS_PER_BATCH]
            by_symbol = np.full((len(batch), len(matrix)), np.nan)
            for target, symbol in zip(by_symbol, batch, strict=True):
                for placed in placed_by_symbol[symbol]:
                    placed.write(block, target)
            matrix[:, start : start + len(batch)] = by_symbol.T
        matrix[:, len(symbols) :] = np.nan
    return packed


def _placed(series: Series, name: PriceField, calendar: _Calendar) -> _Placed:
    """Find the rows of a series, which has at least one date and none twice."""
    days = series.dates.view(np.int64)
    spanned = range(calendar.rows_of(days[0]), calendar.rows_of(days[-1]) + 1)
    if len(spanned) == len(days):
        return _Placed(spanned, series.fields[name])
    return _Placed(calendar.rows_of(days), series.fields[name])


def _agreeing_pieces(pieces: Sequence[Series], name: PriceField) -> list[Series]:
    """Return the pieces that have this field, each with one row to a date and no blank to overwrite another's value."""
    with_field = [series for series in pieces if name in series.fields]
    if not with_field:
        return []
    if len(with_field) == 1 and is_later_than_previous(with_field[0].dates).all():
        return with_field
    series_checks.refuse_conflicts(with_field, name)
    return [series.without_blanks(name).without_repeats() for series in with_field]
