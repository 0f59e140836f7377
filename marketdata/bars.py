"""What a study asks of a source of prices (`Request`), and the prices that every source returns (`Bars`)."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.datasets import Records
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.marketdata.periods import Dates as Dates
from prereg.protocol.folder import sha256
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.frequency import Frequency

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Request:
    """The series that one panel (a universe of assets) needs, from `start` to `end`, both included."""

    symbols: tuple[str, ...]
    start: date
    end: date
    fields: tuple[PriceField, ...] = ("close",)
    rates: tuple[str, ...] = ()
    """Those of `symbols` that are interest rates: they may be zero or negative, and are kept as written."""
    may_be_absent: tuple[str, ...] = ()
    """Those of `symbols` that a source may lack altogether. They come back as empty columns."""
    any_currency: tuple[str, ...] = ()
    """Those of `symbols` that may be in any currency. All others but the rates must be in the same one."""
    only_for_benchmarks: tuple[str, ...] = ()
    """Those of `symbols` that the panel itself does not read. Asking for them must change no other series."""
    skips_unknown_returns: bool = False
    """Whether an index of returns may resume at its last level after unknown ones. That suits a look, never a study."""
    frequency: Frequency = "daily"
    """How far apart the rows must be. A weekly or monthly row is dated by its period's last day."""

    @property
    def sha256(self) -> str:
        """The hash of the symbols, dates, fields and frequency, by which the ledger recognises a repeated request."""
        identity = [self.symbols, str(self.start), str(self.end), self.fields]
        if self.frequency != "daily":
            identity.append(self.frequency)
        return sha256(json.dumps(identity).encode())


class Closes(NamedTuple):
    """One symbol's closes with no blanks, and the row of the bars that each is on."""

    rows: Rows
    prices: Floats


@dataclass(frozen=True)
class Bars:
    """Values by date and symbol, both ascending, with NaN where a value is missing.

    `close` is the adjusted close, and `open`, `high` and `low` are on the same adjusted scale.
    """

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[PriceField, PackedFloats]
    """Each field by date and symbol. All share one layout, and a cell that it leaves out is NaN."""
    halted: PackedMask | None = None
    """Where a symbol has a close at which it could not be traded, in the fields' layout. None if nothing is halted."""
    delisting_returns: Floats | None = None
    """By symbol, the return that the source gives after its last close, or NaN. None if the source gives none."""
    datasets: Mapping[str, Records] = field(default_factory=dict)
    """The panel's point-in-time datasets, by name. They are no part of any hash of prices."""

    @classmethod
    def of_matrices(cls, dates: Dates, symbols: tuple[str, ...], matrices: Mapping[PriceField, Floats]) -> "Bars":
        """Make bars from a dense matrix of shape (dates, symbols) for each field."""
        return cls(dates, symbols, {name: Packed.of(matrix) for name, matrix in matrices.items()})

    @cached_property
    def ever_halted(self) -> Mask:
        """By symbol, whether it has a halted session."""
        return np.zeros(len(self.symbols), np.bool_) if self.halted is None else self.halted.ever()

    def columns_of(self, symbols: Iterable[str]) -> Rows:
        """Return the position of each of some symbols."""
        column_of = {symbol: column for column, symbol in enumerate(self.symbols)}
        return np.array([column_of[symbol] for symbol in symbols], dtype=np.intp)

    def series(self, symbol: str, field: PriceField = "close") -> Floats:
        """Return one symbol's values on every date."""
        return self.fields[field].take(slice(None), np.array([self.symbols.index(symbol)]))[:, 0]

    def closes_of(self, column: int) -> Closes:
        """Return the closes that the symbol at this position has."""
        stored = self.fields["close"].column(column)
        priced = np.flatnonzero(~np.isnan(stored.values))
        return Closes(stored.first_row + priced, stored.values[priced])
