"""What a user's rule or feature is handed: the panel up to the decision, as pandas objects, and nothing later."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

CONTEXT_SUFFIX = ".close"
DATASET_MARK = "/"
"""Stands between a dataset's name and its column's, in the name of an array."""


class Holdings:
    """One decision's holdings, which are fetched from the runner when they are first read."""

    __slots__ = ("_values", "ask")
    _ASKING = threading.Lock()

    def __init__(self, ask: Callable[[], bytes]) -> None:
        self.ask: Callable[[], bytes] | None = ask
        """None once the decision is over."""
        self._values: bytes | None = None

    def weights(self) -> NDArray[np.float64]:
        """Return a copy of the weights, by symbol."""
        with self._ASKING:
            if self._values is None:
                if self.ask is None:
                    raise RuntimeError("history.holdings was not read during its own decision, and is gone")
                self._values = self.ask()
        return np.frombuffer(self._values).copy()


class History:
    """Read-only frames, by date and symbol, that end at the decision."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], symbols: "pd.Index[str]", holdings: Holdings | None) -> None:
        self._arrays = arrays
        self._holdings = holdings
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
    def holdings(self) -> "pd.Series[float]":
        """By symbol, the baseline's weights at this close, after any earlier decision's fill. Zero if none is held."""
        if self._holdings is None:
            raise RuntimeError("only a rule has history.holdings, since a feature belongs to no account")
        return pd.Series(self._holdings.weights(), self.symbols, copy=False)

    @cached_property
    def cash_return(self) -> "pd.Series[float]":
        """What cash earned on each session."""
        return pd.Series(self._arrays["cash_return"], self.dates, copy=False)

    @cached_property
    def context(self) -> pd.DataFrame:
        """The close of each context series, by its name, already lagged."""
        closes = {}
        for name, values in self._arrays.items():
            if name.endswith(CONTEXT_SUFFIX):
                closes[name.removesuffix(CONTEXT_SUFFIX)] = values
        return pd.DataFrame(closes, self.dates, copy=False)

    @cached_property
    def data(self) -> "dict[str, dict[str, pd.DataFrame | pd.Series[Any]]]":
        """By dataset and column, what was known on each session: a frame like `close`, or a Series if it is common."""
        datasets: dict[str, dict[str, pd.DataFrame | pd.Series[Any]]] = {}
        for name, values in self._arrays.items():
            if DATASET_MARK in name:
                dataset, column = name.split(DATASET_MARK)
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


class Blank(NamedTuple):
    """What a process must know of a history before any row arrives."""

    symbols: Sequence[str]
    most_rows: int
    arrays: Mapping[str, NDArray[Any]]
    """By the names that `History` reads, an empty array of the right type, shaped (0,) or (0, symbols)."""


NewRows = tuple[int, int, list[Any]]
"""The rows that bring a history up to a decision: the first, the one after the last, and each array's values.

Numbers travel as bytes, since pickling an array takes longer than many a rule does, and text as an array. The first row
is 0 again when a ticker passes to another firm, whose past replaces the old firm's.
"""


class GrowingHistory:
    """Keeps the rows that have arrived so far, in arrays that are blank beyond them."""

    def __init__(self, blank: Blank) -> None:
        self.symbols = pd.Index(blank.symbols)
        self._read_only: dict[str, NDArray[Any]] = {}
        self._writable: list[tuple[Any, int]] = []
        """For each array, where its values are written, and how many items there make one row."""
        for name, empty in blank.arrays.items():
            array = np.zeros((blank.most_rows, *empty.shape[1:]), empty.dtype)
            if array.dtype.hasobject:
                self._writable.append((array, 1))
            else:
                self._writable.append((array.reshape(-1).view(np.uint8).data, array[:1].nbytes))
            self._read_only[name] = array.view()
            self._read_only[name].flags.writeable = False

    def extended(self, new: NewRows, holdings: Holdings | None = None) -> History:
        """Add rows, and return the history that ends with them."""
        start, stop, values = new
        for (target, row_length), own in zip(self._writable, values, strict=True):
            target[start * row_length : stop * row_length] = own
        return History({name: array[:stop] for name, array in self._read_only.items()}, self.symbols.view(), holdings)
