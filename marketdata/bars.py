"""What every source of prices ends as, and what a study asks of a source."""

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
    """The series that one panel needs. Both dates are included."""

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
        """Two requests with one hash should get the same prices."""
        return sha256(json.dumps([self.symbols, str(self.start), str(self.end), self.fields]).encode())


@dataclass(frozen=True)
class Bars:
    """Daily values by date and symbol, both ascending, with NaN where a value is missing.

    `close` is the adjusted close, and `open`, `high` and `low` are on the same adjusted scale.
    """

    dates: Dates
    symbols: tuple[str, ...]
    fields: Mapping[PriceField, Floats]
