"""What the user's code is handed: the past, and nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prereg.marketdata.panel import Panel
from prereg.protocol.spec.fields import PriceField


class History:
    """Read-only frames, by date and symbol, that end at the decision."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], symbols: "pd.Index[str]") -> None:
        self._arrays = arrays
        self.symbols = symbols
        """The panel's risky assets, in ascending order."""

    @cached_property
    def dates(self) -> pd.DatetimeIndex:
        """Every session so far."""
        return pd.DatetimeIndex(self._arrays["dates"], copy=False, name="date")

    @property
    def date(self) -> pd.Timestamp:
        """The day of the decision."""
        return self.dates[-1]

    @cached_property
    def close(self) -> pd.DataFrame:
        """Adjusted closes."""
        return self._frame("close")

    @cached_property
    def members(self) -> pd.DataFrame:
        """True where an asset had a price and was eligible."""
        return self._frame("members")

    @cached_property
    def cash_return(self) -> "pd.Series[float]":
        """What cash earned on each session."""
        return pd.Series(self._arrays["cash_return"], self.dates, copy=False)

    @cached_property
    def context(self) -> pd.DataFrame:
        """The close of each context series, by its name, already lagged."""
        names = [name for name in self._arrays if name.endswith(".close")]
        return pd.DataFrame({name.partition(".")[0]: self._arrays[name] for name in names}, self.dates, copy=False)

    def __getattr__(self, field: str) -> pd.DataFrame:
        """`open`, `high`, `low`, `volume` and `raw_close`, where the protocol lists them under `fields`."""
        if field.startswith("_") or field not in self._arrays:
            raise AttributeError(f'history has no {field!r}; list a price field other than close under "fields"')
        return self._frame(field)

    def _frame(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self._arrays[name], self.dates, self.symbols, copy=False)


def histories(panel: Panel, fields: Sequence[PriceField], rows: Sequence[int]) -> Iterator[History]:
    """The history at each of the ascending rows.

    A slice of the panel would reach later rows through its base. So rows are copied, once each, into a store that
    belongs to this caller alone and is blank beyond the decision.
    """
    sources: dict[str, NDArray[Any]] = {
        "dates": panel.dates.astype("datetime64[us]"),
        "members": panel.members,
        "cash_return": panel.cash_returns,
        **{field: panel.fields[field] for field in ("close", *fields)},
        **{f"{name}.close": series.lagged("close")[:, 0] for name, series in panel.context.items()},
    }
    blank = {"M": np.datetime64("NaT"), "b": False, "f": np.nan}
    store = {name: np.full_like(values, blank[values.dtype.kind]) for name, values in sources.items()}
    symbols, copied = pd.Index(panel.symbols), 0
    for row in rows:
        views = {}
        for name, values in store.items():
            values.flags.writeable = True
            values[copied : row + 1] = sources[name][copied : row + 1]
            values.flags.writeable = False
            views[name] = values[: row + 1]
        copied = row + 1
        yield History(views, symbols.view())
