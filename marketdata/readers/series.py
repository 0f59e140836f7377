"""The series: one symbol's values from one file or provider.

A symbol may have several series, called its pieces, as when each year is in a file of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.reading import Values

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
    unreadable: Mapping[PriceField, Mapping[int, str]] = field(default_factory=dict)
    """For each field, the text of the file's cells that hold no number, by row number."""
    currency: str | None = None
    """The code or sign of the prices' currency, as the source writes it. None if it does not say."""
    tickers: Sequence[TickerSpell] = ()
    """The security's other names, if `symbol` is a permanent identifier such as a PERMNO."""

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
        is_first[1:] = is_later_than_previous(self.dates)
        return self.keep_rows(is_first)


def joined(pieces: Sequence[Series]) -> Series:
    """Return one symbol's series as one, in order of date. A field that only some have is NaN in the others' rows."""
    if len(pieces) == 1:
        return pieces[0]
    dates = np.concatenate([series.dates for series in pieces])
    order = np.argsort(dates, kind="stable")
    fields = {}
    for name in dict.fromkeys(name for series in pieces for name in series.fields):
        parts = [series.fields.get(name, np.full(len(series.dates), np.nan)) for series in pieces]
        fields[name] = np.concatenate(parts)[order]
    origin = " and ".join(dict.fromkeys(series.origin for series in pieces))
    return replace(pieces[0], origin=origin, dates=dates[order], fields=fields, row_numbers=None, unreadable={})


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


def is_later_than_previous(dates: Dates) -> NDArray[np.bool_]:
    """Compare each date but the first with the one before it. That is faster done as integers."""
    days = dates.view(np.int64)
    return days[1:] > days[:-1]
