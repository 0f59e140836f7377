"""Cuts a panel into the rows that the user's process is sent, each when a decision reaches it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.packed import present
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.fields import PriceField
from prereg.strategies.user_code.history import CONTEXT_SUFFIX, DATASET_MARK, Blank, NewRows


class Feed:
    """The rows of one panel, with the close and some other fields. A reused ticker shows the firm that then has it."""

    def __init__(self, panel: Panel, fields: Sequence[PriceField]) -> None:
        self.panel = panel
        self._arrays = _dense_arrays(panel, fields)
        self._updates = {
            name: {column: known.padded(column) for column in known.columns} for name, known in panel.datasets.items()
        }
        self._tickers = np.arange(len(panel.firms.tickers))
        self._shown_firms = panel.firms.at(np.array(0), self._tickers)
        self._rows_sent = 0

    def blank(self, most_rows: int) -> Blank:
        """Describe the history, with none of its values, for a process that will be sent up to this many rows."""
        return Blank(self.panel.firms.tickers, most_rows, self._shown(0, 0))

    def until(self, row: int) -> NewRows:
        """Return the rows that have not been sent yet, up to and including this one."""
        firms = self.panel.firms
        if firms.any_reused and (self._shown_firms != firms.at(np.array(row), self._tickers)).any():
            self._shown_firms = firms.at(np.array(row), self._tickers)
            self.rewind()
        start = self._rows_sent
        self._rows_sent = row + 1
        values = [new if new.dtype.hasobject else new.tobytes() for new in self._shown(start, row + 1).values()]
        return start, row + 1, values

    def rewind(self) -> None:
        """Start again from the first row, as a new process needs."""
        self._rows_sent = 0

    def _shown(self, start: int, stop: int) -> dict[str, NDArray[Any]]:
        """Return what a history shows on some rows, under the names that `History` reads."""
        arrays = {name: array[start:stop] for name, array in self._arrays.items()}
        if self.panel.firms.any_reused:
            arrays = {name: new[:, self._shown_firms] if new.ndim == 2 else new for name, new in arrays.items()}
        for name, columns in self._updates.items():
            standing = self.panel.standing_updates(name, np.arange(start, stop), self._shown_firms)
            if self.panel.datasets[name].is_common:
                standing = standing[:, 0]
            for column, updates in columns.items():
                arrays[f"{name}{DATASET_MARK}{column}"] = updates[standing]
        return arrays


def _dense_arrays(panel: Panel, fields: Sequence[PriceField]) -> dict[str, NDArray[Any]]:
    """Return all that a history shows but datasets, for the whole panel, under the names that `History` reads."""
    arrays: dict[str, NDArray[Any]] = {
        "dates": panel.dates.astype("datetime64[us]"),
        "members": panel.eligible.dense(),
        "traded": present(panel.close).dense(),
        "cash_return": panel.cash_returns,
    }
    for field in ("close", *fields):
        arrays[field] = panel.marked(field, panel.halted, panel.late).dense()
    for name, series in panel.context.items():
        arrays[name + CONTEXT_SUFFIX] = series.lagged("close")[:, 0]
    return arrays
