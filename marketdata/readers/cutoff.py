"""Leaves out a table's rows after the date in the `until` setting, before anything is checked or inferred from them."""

from datetime import date

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.readers.tables import Table
from prereg.protocol.errors import DataError


class NoRowsYetError(DataError):
    """Nothing in a file is dated by its `until` setting."""

    @classmethod
    def of(cls, name: str, until: date) -> "NoRowsYetError":
        """The error for the file of this name."""
        return cls(f"{name} has no value up to {until}.", "Supply a file that covers those dates.")


def without_later_rows(table: Table, dates: Dates) -> tuple[Table, Dates]:
    """Return a table and its rows' dates, without the rows after `until`.

    A row with no date (NaT) is taken for a later one if the nearest dated rows above it and below it are.
    """
    until = table.settings.until
    if until is None or np.isnat(dates).all():
        return table, dates
    dated = np.flatnonzero(~np.isnat(dates))
    is_later = dates > np.datetime64(until)
    undated = np.flatnonzero(np.isnat(dates))
    next_dated = dated.searchsorted(undated)
    above = dated[np.maximum(next_dated - 1, 0)]
    below = dated[np.minimum(next_dated, len(dated) - 1)]
    is_later[undated] = is_later[above] & is_later[below]
    if is_later.all():
        raise NoRowsYetError.of(table.name, until)
    return table.keep_rows(~is_later), dates[~is_later]
