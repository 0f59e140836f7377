"""What a study asks of a source of prices (`Request`), and the daily prices that every source returns (`Bars`)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from prereg.protocol.folder import sha256
from prereg.protocol.spec.fields import PriceField

Floats = NDArray[np.float64]
Dates = NDArray[np.datetime64]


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

    @property
    def sha256(self) -> str:
        """The hash of the symbols, dates and fields, by which the ledger recognises a request that is repeated."""
        identity = [self.symbols, str(self.start), str(self.end), self.fields]
        return sha256(json.dumps(identity).encode())


@dataclass(frozen=True)
class Bars:
    """Daily values by date and symbol, both ascending, with NaN where a value is missing.

    `close` is the adjusted close, and `open`, `high` and `low` are on the same adjusted scale.
    """

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[PriceField, Floats]
    """Each field's matrix, of shape (dates, symbols)."""
