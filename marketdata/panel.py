"""A panel: one universe's prices on a common calendar, with its cash returns and its members."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Layout, Mask, Rows
from prereg.marketdata.packed import Lives, Packed, PackedFloats, PackedMask, present
from prereg.protocol.spec.fields import PriceField

LATE_SESSIONS = 5
"""An asset that lacks no more than this many last prices is late or halted, and not delisted."""


@dataclass(frozen=True)
class ContextSeries:
    """A series that strategies may read but not hold, such as an index."""

    fields: Mapping[PriceField, Floats]
    """Each has one column, and one row for each of the panel's dates. The lag has not been applied."""
    lag_sessions: int

    def lagged(self, field: PriceField) -> Floats:
        """Return what was known of a field on each row, as one column."""
        values = self.fields[field]
        unknown = np.full((self.lag_sessions, 1), np.nan)
        return np.concatenate([unknown, values])[: len(values)]


@dataclass(frozen=True)
class Panel:
    """Prices by row (one session) and by symbol, both ascending. Only a ragged panel has missing closes.

    The fields and the members share one layout, which stores at least the rows that `stored_lives` gives.
    """

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[PriceField, PackedFloats]
    context: Mapping[str, ContextSeries]
    cash_returns: Floats
    """What cash earns on each row, since the row before."""
    members: PackedMask
    """Where an asset has a price and is eligible."""
    survivors: Mask
    """By symbol: whether it is a member on the last row."""
    first_evaluated: int
    """The first row of the evaluation window. Earlier rows are only history."""
    sessions_per_year: int
    delisting_return: float
    """What a holder gets on the row after an asset's last price."""

    @property
    def layout(self) -> Layout:
        """Which cells the fields and the members store."""
        return self.members.layout

    @property
    def close(self) -> PackedFloats:
        """The adjusted closes."""
        return self.fields["close"]

    @property
    def delisted(self) -> list[str]:
        """The assets whose prices end early, and whose holders get the delisting return."""
        last = present(self.close).lives().last
        ended = (last >= 0) & (len(self.dates) - 1 - last > LATE_SESSIONS)
        return [self.symbols[number] for number in np.flatnonzero(ended)]

    def rows_of(self, dates: Dates) -> Rows:
        """Return the last row on or before each date."""
        return np.searchsorted(self.dates, dates, side="right") - 1

    def until(self, row: int) -> "Panel":
        """Return the panel as it stood at a row's close."""
        cut = slice(row + 1)
        context = {}
        for name, series in self.context.items():
            context[name] = replace(series, fields={field: values[cut] for field, values in series.fields.items()})
        return replace(
            self,
            dates=self.dates[cut],
            fields={field: values.rows(cut) for field, values in self.fields.items()},
            context=context,
            cash_returns=self.cash_returns[cut],
            members=self.members.rows(cut),
        )

    def of_survivors(self) -> "Panel":
        """Return the panel with survivorship bias: the last row's members are members wherever they have a price."""
        everywhere = np.broadcast_to(self.survivors, (len(self.dates), len(self.symbols)))
        survives = Packed.gather(self.layout, everywhere, stand_in=False)
        return replace(self, members=survives.with_cells(survives.cells & present(self.close).cells))


def stored_lives(valued: Lives, n_rows: int) -> Lives:
    """Return the rows that a panel must store of each symbol, given the first and last on which it has any value.

    They run a little past the last value, because an asset that is only late still counts as listed there.
    """
    last = np.minimum(valued.last + LATE_SESSIONS, n_rows - 1)
    return Lives(valued.first, last)
