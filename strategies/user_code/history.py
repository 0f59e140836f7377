"""What a user's rule or feature is handed: the panel up to the decision, as pandas objects, and nothing later."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from prereg.marketdata.packed import present
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.fields import PriceField

_CONTEXT_SUFFIX = ".close"
_DATASET_MARK = "/"
"""Stands between a dataset's name and its column's, in the name of an array."""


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
        """Adjusted closes. An asset keeps its last through a halt, and for up to five other sessions without one."""
        return self._frame("close")

    @cached_property
    def members(self) -> pd.DataFrame:
        """True where an asset was in the universe, and had traded on that session or one of the five before."""
        return self._frame("members")

    @cached_property
    def traded(self) -> pd.DataFrame:
        """True where an asset's close is that session's own, and not an earlier one that it kept."""
        return self._frame("traded")

    @cached_property
    def cash_return(self) -> "pd.Series[float]":
        """What cash earned on each session."""
        return pd.Series(self._arrays["cash_return"], self.dates, copy=False)

    @cached_property
    def context(self) -> pd.DataFrame:
        """The close of each context series, by its name, already lagged."""
        closes = {}
        for name, values in self._arrays.items():
            if name.endswith(_CONTEXT_SUFFIX):
                closes[name.removesuffix(_CONTEXT_SUFFIX)] = values
        return pd.DataFrame(closes, self.dates, copy=False)

    @cached_property
    def data(self) -> "dict[str, dict[str, pd.DataFrame | pd.Series[Any]]]":
        """By dataset and column, what was known on each session: a frame like `close`, or a Series if it is common."""
        datasets: dict[str, dict[str, pd.DataFrame | pd.Series[Any]]] = {}
        for name, values in self._arrays.items():
            if _DATASET_MARK in name:
                dataset, column = name.split(_DATASET_MARK)
                # Naming the type keeps pandas from inspecting and copying a column of text at every decision.
                datasets.setdefault(dataset, {})[column] = (
                    pd.Series(values, self.dates, values.dtype, copy=False)
                    if values.ndim == 1
                    else pd.DataFrame(values, self.dates, self.symbols, values.dtype, copy=False)
                )
        return datasets

    def __getattr__(self, field: str) -> pd.DataFrame:
        """`open`, `high`, `low`, `volume` and `raw_close`, where the protocol lists them under `fields`."""
        if field.startswith("_") or field not in self._arrays:
            raise AttributeError(f'history has no {field!r}; list a price field other than close under "fields"')
        return self._frame(field)

    def _frame(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self._arrays[name], self.dates, self.symbols, copy=False)


class Histories:
    """Makes the histories of one panel, with the close and some other fields.

    A NumPy slice of the panel would let the user's code reach later rows through its `base`. So each sequence of
    histories copies the rows, once each, into arrays of its own that are blank beyond the decision.
    """

    def __init__(self, panel: Panel, fields: Sequence[PriceField]) -> None:
        self._firms = panel.firms
        self._sources = _dense_arrays(panel, fields)

    def at(self, rows: Sequence[int]) -> Iterator[History]:
        """Yield the history at each of the ascending rows. A reused ticker shows only the firm that then has it."""
        firms = self._firms
        symbols = pd.Index(firms.tickers)
        tickers = np.arange(len(symbols))
        shown = firms.at(np.array(0), tickers)
        copies = {name: _blank_like(values, len(symbols)) for name, values in self._sources.items()}
        rows_copied = 0
        for row in rows:
            if firms.any_reused and (shown != firms.at(np.array(row), tickers)).any():
                shown = firms.at(np.array(row), tickers)
                rows_copied = 0
            new_rows = slice(rows_copied, row + 1)
            for name, copy in copies.items():
                new = self._sources[name][new_rows]
                copy.flags.writeable = True
                copy[new_rows] = new[:, shown] if firms.any_reused and new.ndim == 2 else new
                copy.flags.writeable = False
            rows_copied = row + 1
            yield History({name: copy[:rows_copied] for name, copy in copies.items()}, symbols.view())


def _dense_arrays(panel: Panel, fields: Sequence[PriceField]) -> dict[str, NDArray[Any]]:
    """Return all that a history shows, for the whole panel, under the names that `History` reads."""
    arrays: dict[str, NDArray[Any]] = {
        "dates": panel.dates.astype("datetime64[us]"),
        "members": panel.eligible.dense(),
        "traded": present(panel.close).dense(),
        "cash_return": panel.cash_returns,
    }
    for field in ("close", *fields):
        arrays[field] = panel.marked(field, panel.halted, panel.late).dense()
    for name, series in panel.context.items():
        arrays[name + _CONTEXT_SUFFIX] = series.lagged("close")[:, 0]
    for name, known in panel.datasets.items():
        standing = panel.standing_updates(name, np.arange(len(panel.dates)), np.arange(len(panel.symbols)))
        for column in known.columns:
            values = known.padded(column)[standing]
            arrays[f"{name}{_DATASET_MARK}{column}"] = values[:, 0] if known.is_common else values
    return arrays


def _blank_like(values: NDArray[Any], n_symbols: int) -> NDArray[Any]:
    shape = (len(values), n_symbols)[: values.ndim]
    if values.dtype == np.bool_:
        return np.zeros_like(values, shape=shape)
    if np.issubdtype(values.dtype, np.datetime64):
        return np.full_like(values, np.datetime64("NaT"), shape=shape)
    return np.full_like(values, np.nan, shape=shape)
