"""One symbol's values from one source, and how such series are checked and joined into `Bars`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.reading import Values, setting

DECLARE = f"If the file holds returns or a rate, say so with {setting('values', 'returns, percent_returns or rate')}."
_RETURNS = ("returns", "percent_returns")
_BLOCK = 32
"""Columns are gathered this many at a time, since writing them one by one misses the processor's cache."""
_MISSING_PERCENT_RETURNS = (-99.99, -999.0)


@dataclass(frozen=True)
class Series:
    """Values as the source has them, in ascending order of date. Nothing is checked until a request needs it."""

    symbol: str
    origin: str
    dates: Dates
    fields: Mapping[PriceField, Floats]
    rows: NDArray[np.intp] | None = None
    """The row of the file that each value is in."""
    values: Values | None = None
    unreadable: Mapping[PriceField, Mapping[int, str]] = field(default_factory=dict)
    """The cells that hold no number, by row."""

    def where(self, index: int) -> str:
        """Name a value in a message."""
        row = "" if self.rows is None else f", row {self.rows[index]}"
        return f"{self.origin}{row} ({self.symbol} on {self.dates[index]})"

    def part(self, index: slice | NDArray[np.bool_]) -> "Series":
        """The series with only these dates."""
        fields = {name: values[index] for name, values in self.fields.items()}
        return replace(
            self, dates=self.dates[index], fields=fields, rows=None if self.rows is None else self.rows[index]
        )


def to_adjusted_scale(raw: Floats, close: Floats, raw_close: Floats) -> Floats:
    """Opens, highs or lows on the scale of the adjusted close. One that equalled the raw close equals the adjusted."""
    with np.errstate(all="ignore"):
        return np.where(raw == raw_close, close, raw * (close / raw_close))


def spacing(dates: Dates) -> str:
    """How far apart distinct ascending dates usually are: daily, weekly, monthly or sparser."""
    days = np.diff(dates.view(np.int64))
    for name, longest in (("daily", 4), ("weekly", 10), ("monthly", 45)):
        if len(days) < 2 or 2 * np.count_nonzero(days <= longest) >= len(days):
            return name
    return "sparser than monthly"


def assemble(request: Request, found: Mapping[str, Sequence[Series]]) -> Bars:
    """The requested fields and dates of the series found for each symbol, which must agree where they overlap."""
    symbols = tuple(sorted(set(request.symbols)))
    window = np.array([request.start, request.end], "datetime64[D]") + np.arange(2)
    pieces = [_usable_pieces(found.get(symbol, ()), request, window, symbol in request.rates) for symbol in symbols]
    first = window[0].astype(np.int64)
    used = np.zeros(max((request.end - request.start).days + 1, 0), bool)
    # The symbols of a wide file share one array of dates, which need only be looked at once.
    calendars = {id(series.dates): series.dates.view(np.int64) for series in chain.from_iterable(pieces)}
    for days in calendars.values():
        used[days - first] = True
    dates = (first + np.flatnonzero(used)).astype("datetime64[D]")
    limits.check_matrix(len(dates), len(symbols), "The data")
    place = np.cumsum(used) - 1
    fields = {name: np.empty((len(dates), len(symbols))) for name in request.fields}
    for (name, matrix), start in product(fields.items(), range(0, len(symbols), _BLOCK)):
        block = np.full((len(pieces[start : start + _BLOCK]), len(dates)), np.nan)
        for column, group in zip(block, pieces[start : start + _BLOCK], strict=True):
            for series in _agreeing(group, name):
                whole = len(series.dates) == len(dates)
                column[slice(None) if whole else place[series.dates.view(np.int64) - first]] = series.fields[name]
        matrix[:, start : start + _BLOCK] = block.T
    return Bars(dates, symbols, fields)


def _usable_pieces(pieces: Sequence[Series], request: Request, window: Dates, is_rate: bool) -> list[Series]:
    usable = [part for series in pieces if len((part := _usable(series, request, window, is_rate)).dates)]
    compounded = any(series.values in _RETURNS for series in usable)
    if compounded and any(series.dates[0] != usable[0].dates[0] for series in usable):
        raise DataError(
            f"{usable[0].symbol} comes as returns, and is spread over {' and '.join(one.origin for one in usable)}.",
            "Put all its returns in one file, so that they compound into one index.",
        )
    return usable


def _agreeing(pieces: Sequence[Series], name: PriceField) -> list[Series]:
    """The pieces that have this field, each with one value to a date and no blank to overwrite another's value."""
    having = [series for series in pieces if name in series.fields]
    if len(having) == 1 and ((days := having[0].dates.view(np.int64))[1:] > days[:-1]).all():
        return having
    having = [series.part(~np.isnan(series.fields[name])) for series in having]
    if having:
        _refuse_conflicts(having, name)
    return [_first_of_each_date(series) for series in having]


def _first_of_each_date(series: Series) -> Series:
    return series.part(np.diff(series.dates.view(np.int64), prepend=np.iinfo(np.int32).min) > 0)


def _usable(series: Series, request: Request, window: Dates, is_rate: bool) -> Series:
    """The part of a series that a request needs, checked, and without the dates on which it has no close."""
    fields = {name: values for name, values in series.fields.items() if name in ("close", *request.fields)}
    if len(fields) < len(series.fields):
        series = replace(series, fields=fields)
    start, stop = series.dates.searchsorted(window)
    if stop - start < len(series.dates):
        series = series.part(slice(start, stop))
    for name, cells in series.unreadable.items():
        if (
            name in fields
            and series.rows is not None
            and (bad := np.flatnonzero(np.isin(series.rows, list(cells)))).size
        ):
            raise DataError(
                f"{series.where(bad[0])}: the {name} {cells[series.rows[bad[0]]]!r} is not a number.",
                f"Correct it, or leave it blank. If the decimal mark was mistaken, use {setting('decimal', 'MARK')}."
                + (f" {DECLARE}" if "%" in cells[series.rows[bad[0]]] else ""),
            )
    if series.values in _RETURNS:
        series = _compounded(series)
    for name in series.fields:
        _refuse_impossible(series, name, is_rate)
    if "raw_close" in request.fields:
        series = replace(series, fields={"raw_close": series.fields["close"], **series.fields})
    filled = ~np.isnan(series.fields["close"])
    return series if filled.all() else series.part(filled)


def _refuse_impossible(series: Series, name: PriceField, is_rate: bool) -> None:
    values = series.fields[name]
    wrong = np.isinf(values)
    if not is_rate:
        wrong |= values < 0 if name == "volume" else values <= 0
    if wrong.any():
        index = int(np.argmax(wrong))
        raise DataError(
            f"{series.where(index)}: the {name} is {float(values[index])!r}, which cannot be right.",
            "Use another source for it." if series.rows is None else f"Correct it, or leave it blank. {DECLARE}",
        )


def _compounded(series: Series) -> Series:
    """An index that is 1 before the first return. A blank just before that return, as `pct_change` leaves, is the 1."""
    _refuse_conflicts([series], "close")
    series = _first_of_each_date(series)
    returns = series.fields["close"]
    if series.values == "percent_returns":
        returns = np.where(np.isin(returns, _MISSING_PERCENT_RETURNS), np.nan, returns) / 100
    index = np.full(len(returns), np.nan)
    if (known := np.flatnonzero(~np.isnan(returns))).size:
        span = slice(known[0], known[-1] + 1)
        if (wrong := np.flatnonzero(~(returns[span] > -1))).size:
            where = series.where(known[0] + wrong[0])
            if np.isnan(returns[span][wrong[0]]):
                raise DataError(
                    f"{where}: the return is missing, so later ones cannot be compounded.",
                    "Fill it in (0 if the market was closed), or supply prices.",
                )
            raise DataError(
                f"{where}: the return is a loss of 100% or more.",
                f"Correct it. If the returns are in percent, use {setting('values', 'percent_returns')}.",
            )
        with np.errstate(over="ignore"):
            index[span] = np.cumprod(1 + returns[span])
        index[max(known[0] - 1, 0) : known[0]] = 1.0
    return replace(series, fields={"close": index})


def _refuse_conflicts(pieces: Sequence[Series], name: PriceField) -> None:
    pieces = [series.part(~np.isnan(series.fields[name])) for series in pieces]
    dates = np.concatenate([series.dates for series in pieces])
    values = np.concatenate([series.fields[name] for series in pieces])
    order = np.argsort(dates, kind="stable")
    clashes = np.flatnonzero((np.diff(dates[order]).view(np.int64) == 0) & (values[order][1:] != values[order][:-1]))
    if clashes.size:
        places = [(series, index) for series in pieces for index in range(len(series.dates))]
        one, other = (
            f"{float(values[at])!r} in {places[at][0].where(places[at][1])}"
            for at in order[clashes[0] : clashes[0] + 2]
        )
        raise DataError(
            f"One date has two values of {name}: {one}, and {other}.",
            "Keep one value for each date and symbol; intraday data must be reduced to daily bars. "
            f"If the rows are of different symbols, name their column with {setting('symbol_column', 'HEADING')}.",
        )
