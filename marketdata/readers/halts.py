"""Finds the sessions on which a source shows a price for an asset that could not be traded.

Vendors fill a halt in one of two ways: they repeat the last close with no volume, or they write an open of 0. Neither
means anything in a series that lacks volumes or opens, as an index or a currency often does. Nor does an open
of 0 on a session with a new close, unless its volume shows that nothing was traded.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask
from prereg.marketdata.readers.series import Series, joined
from prereg.protocol.spec.fields import CLOSE_FIELDS, SCALED_FIELDS, PriceField
from prereg.protocol.spec.frequency import Frequency

HALT_FIELDS: tuple[PriceField, ...] = (*CLOSE_FIELDS, "open", "volume")
"""The fields that show a halt. They are consulted whether or not a study reads them."""
_ROUNDING = 1e-6
"""How far an unchanged close may move. Providers adjust it in single precision."""
_NO_DATES: Dates = np.empty(0, "datetime64[D]")


def halted_dates(pieces: Sequence[Series], frequency: Frequency) -> Dates:
    """Return the dates on which one symbol has a close and is halted."""
    if not any(map(_may_show_a_halt, pieces)):
        return _NO_DATES
    series = joined(pieces).without_blanks("close")
    moved = np.ones(len(series.dates), bool)
    for name in CLOSE_FIELDS:
        if name in series.fields:
            closes = series.fields[name]
            moved[1:] &= ~np.isclose(closes[1:], closes[:-1], rtol=_ROUNDING, atol=0)

    no_volume = np.zeros(len(series.dates), bool)
    volume = series.fields.get("volume")
    if volume is not None and _is_usually_positive(volume, moved):
        # A week or month often ends at the price of the one before, so a blank volume beside it shows nothing.
        no_volume = ~(volume > 0) if frequency == "daily" else volume == 0
    halted = no_volume & ~moved
    opens = series.fields.get("open")
    if opens is not None and _is_usually_positive(opens, moved):
        halted |= (opens == 0) & (no_volume | ~moved)
    return series.dates[halted]


def without_zero_opens(series: Series) -> Series:
    """Return the series with NaN for each open of 0, and for a high or low of 0 beside one."""
    if not _has_zero_open(series):
        return series
    not_opened = series.fields["open"] == 0
    fields = dict(series.fields)
    for name in SCALED_FIELDS:
        if name in fields:
            fields[name] = np.where(not_opened & (fields[name] == 0), np.nan, fields[name])
    return replace(series, fields=fields)


def _may_show_a_halt(series: Series) -> bool:
    lacks_some_volume = "volume" in series.fields and not (series.fields["volume"] > 0).all()
    return lacks_some_volume or _has_zero_open(series)


def _has_zero_open(series: Series) -> bool:
    return "open" in series.fields and not series.fields["open"].all()


def _is_usually_positive(values: Floats, moved: Mask) -> bool:
    """Judge by the sessions on which the close moved, so that a long halt does not count against itself."""
    return bool(2 * np.count_nonzero(values[moved] > 0) > np.count_nonzero(moved))
