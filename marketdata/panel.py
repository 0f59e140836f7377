"""A universe's aligned prices, with its cash returns and its members."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.spec.fields import PriceField

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
LATE_SESSIONS = 5
"""An asset that lacks no more than this many last prices is late or halted, and not delisted."""


@dataclass(frozen=True)
class ContextSeries:
    """One column for each field, on the panel's dates, as it was before its lag."""

    fields: Mapping[PriceField, Floats]
    lag_sessions: int

    def lagged(self, field: PriceField) -> Floats:
        """What was known on each row."""
        values = self.fields[field]
        return np.concatenate([np.full((self.lag_sessions, 1), np.nan), values])[: len(values)]


@dataclass(frozen=True)
class Panel:
    """Aligned prices, by row and by symbol in ascending order. Only a ragged panel has missing closes."""

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[PriceField, Floats]
    context: Mapping[str, ContextSeries]
    cash_returns: Floats
    members: Mask
    """Where an asset has a price and is eligible."""
    survivors: Mask
    """By symbol: a member on the last row."""
    first_evaluated: int
    sessions_per_year: int
    delisting_return: float

    @property
    def close(self) -> Floats:
        """The adjusted closes."""
        return self.fields["close"]

    @property
    def delisted(self) -> list[str]:
        """The assets whose prices end early, and whose holders get the delisting return."""
        ended = np.isnan(self.close[-LATE_SESSIONS - 1 :]).all(axis=0)
        return [self.symbols[n] for n in np.flatnonzero(ended) if not np.isnan(self.close[:, n]).all()]

    def rows_of(self, dates: Dates) -> Rows:
        """The last row on or before each date."""
        return np.searchsorted(self.dates, dates, side="right") - 1

    def until(self, row: int) -> "Panel":
        """The panel as it stood at a row's close."""
        cut = slice(row + 1)
        context = {
            name: replace(series, fields={field: values[cut] for field, values in series.fields.items()})
            for name, series in self.context.items()
        }
        fields = {field: values[cut] for field, values in self.fields.items()}
        cash_returns, members = self.cash_returns[cut], self.members[cut]
        return replace(
            self, dates=self.dates[cut], fields=fields, context=context, cash_returns=cash_returns, members=members
        )

    def of_survivors(self) -> "Panel":
        """The biased universe: the last row's members, taken for members throughout."""
        return replace(self, members=~np.isnan(self.close) & self.survivors)
