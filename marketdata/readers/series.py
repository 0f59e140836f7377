"""The series: one symbol's values from one file or provider.

A symbol may have several series, called its pieces, as when each year is in a file of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.spec.fields import FIELDS, PriceField
from prereg.protocol.spec.reading import Values

CloseIs = Literal["adjusted", "raw"]
Adjuster = Literal[
    "return",
    "price",
    "delisting_return",
    "delisting_flag",
    "split",
    "yahoo_split",
    "dividend",
    "price_divisor",
    "return_factor",
    "adjustment_factor",
]
"""A column that is no price field, and helps to make the adjusted close.

| Adjuster | Holds |
|---|---|
| `return` | The return beside a close |
| `price` | The close beside declared returns |
| `delisting_return` | What a holder got after the last close |
| `delisting_flag` | `crsp.WHOLE_DELISTING` or `crsp.PARTIAL_DELISTING` on a delisting's row, and 0 on others |
| `split`, `yahoo_split` | New shares for each old one, on the day. It is 0 or 1 on other days |
| `dividend` | Cash for each share, on the day that it goes ex |
| `price_divisor` | A cumulative factor for splits, by which the close is divided |
| `return_factor` | A cumulative factor for dividends, by which it is multiplied |
| `adjustment_factor` | A cumulative multiplier for both; or else old shares for each new one, on the day |
"""
ADJUSTERS: tuple[Adjuster, ...] = get_args(Adjuster)

_LONGEST_GAP_DAYS = {"daily": 4, "weekly": 10, "monthly": 45}


class TickerSpell(NamedTuple):
    """The first and last date on which a security had a ticker."""

    ticker: str
    first: date
    last: date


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
    unreadable: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """For each field or adjuster, the text of the file's cells that hold no number, by row number."""
    currency: str | None = None
    """The code or sign of the prices' currency, as the source writes it. None if it does not say."""
    tickers: Sequence[TickerSpell] = ()
    """The security's other names, if `symbol` is a permanent identifier such as a PERMNO."""
    adjusters: Mapping[Adjuster, Floats] = field(default_factory=dict)
    """What the `close` has yet to be adjusted by, if it is raw: a value for each of `dates`, or NaN."""
    close_is: CloseIs | None = None
    """What its heading or a setting says of the `close`."""
    unclear_scale: str | None = None
    """The heading of the `close`, if nothing says whether it is on the scale of the open, high and low."""
    crsp_sessions: Dates | None = None
    """Every date in the file, if that is CRSP's."""

    @property
    def columns(self) -> dict[str, Floats]:
        """The fields and the adjusters."""
        return dict([*self.fields.items(), *self.adjusters.items()])

    def where(self, index: int) -> str:
        """Name a value for a message."""
        row = "" if self.row_numbers is None else f", row {self.row_numbers[index]}"
        return f"{self.origin}{row} ({self.symbol} on {self.dates[index]})"

    def keep_rows(self, wanted: slice | NDArray[np.bool_]) -> "Series":
        """Return the series with only this slice or mask of its dates."""
        if isinstance(wanted, slice) and wanted.indices(len(self.dates)) == (0, len(self.dates), 1):
            return self
        fields = {name: values[wanted] for name, values in self.fields.items()}
        adjusters = {name: values[wanted] for name, values in self.adjusters.items()}
        row_numbers = None if self.row_numbers is None else self.row_numbers[wanted]
        return replace(self, dates=self.dates[wanted], fields=fields, adjusters=adjusters, row_numbers=row_numbers)

    def between(self, first: date, last: date) -> "Series":
        """Return the series with only the dates from one day to another, both included."""
        start = self.dates.searchsorted(np.datetime64(first))
        stop = self.dates.searchsorted(np.datetime64(last), side="right")
        return self.keep_rows(slice(start, stop))

    def without_blanks(self, name: str) -> "Series":
        """Return the series without the dates on which this field or adjuster is NaN."""
        filled = ~np.isnan(self.columns[name])
        return self if filled.all() else self.keep_rows(filled)

    def without_repeats(self) -> "Series":
        """Return the series with only the first row of each date."""
        is_first = np.ones(len(self.dates), bool)
        is_first[1:] = is_later_than_previous(self.dates)
        return self.keep_rows(is_first)


def joined(pieces: Sequence[Series]) -> Series:
    """Return one symbol's series as one, with one row to a date. Where a date repeats, a value outranks a blank."""
    first = pieces[0]
    if len(pieces) == 1 and is_later_than_previous(first.dates).all():
        return first
    all_dates = np.concatenate([series.dates for series in pieces])
    order = np.argsort(all_dates, kind="stable")
    dates, starts = np.unique(all_dates[order], return_index=True)

    def column(name: str) -> Floats:
        parts = [series.columns.get(name, np.full(len(series.dates), np.nan)) for series in pieces]
        merged: Floats = np.fmax.reduceat(np.concatenate(parts)[order], starts)
        return merged

    origins = list(dict.fromkeys(series.origin for series in pieces))
    sessions = [series.crsp_sessions for series in pieces if series.crsp_sessions is not None]
    return replace(
        first,
        origin=first.origin if len(origins) == 1 else f"{origins[0]} to {origins[-1]}",
        dates=dates,
        fields={name: column(name) for name in FIELDS if any(name in series.fields for series in pieces)},
        adjusters={name: column(name) for name in first.adjusters},
        row_numbers=first.row_numbers[starts] if len(pieces) == 1 and first.row_numbers is not None else None,
        crsp_sessions=np.unique(np.concatenate(sessions)) if sessions else None,
    )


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
    days = dates.view(np.int64)
    gap_days = days[1:] - days[:-1]
    if len(gap_days) < 2:
        return "daily"
    for name, longest in _LONGEST_GAP_DAYS.items():
        if 2 * np.count_nonzero(gap_days <= longest) >= len(gap_days):
            return name
    return "sparser than monthly"


def is_later_than_previous(dates: Dates) -> NDArray[np.bool_]:
    """Compare each date but the first with the one before it. That is faster done as integers."""
    days = dates.view(np.int64)
    return days[1:] > days[:-1]
