"""Point-in-time datasets: a file's rows (`Records`), and what was known of them on each session (`KnownValues`)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.periods import Dates, period_ends
from prereg.protocol.folder import sha256
from prereg.protocol.spec.datasets import Availability, Dataset

Values = NDArray[np.float64] | NDArray[np.object_]
"""Numbers, with NaN where one is missing; or text, with None."""
_BITS_OF_A_DAY = 23
"""Enough for any day of the years 1 to 9999. Two such days and one of `limits.SYMBOLS` symbols fit in 63 bits."""


@dataclass(frozen=True)
class DatasetRequest:
    """What one panel needs of one dataset."""

    name: str
    dataset: Dataset
    symbols: tuple[str, ...]
    """The panel's tickers, ascending. A common dataset has none."""
    end: date
    constants: Mapping[str, frozenset[str]]
    """By column, the quoted constants that expressions compare it with."""
    numeric: frozenset[str]
    """The columns that expressions read as numbers."""

    @property
    def text_columns(self) -> set[str]:
        """The columns that the protocol shows to hold text."""
        return {*self.dataset.text_columns, *self.constants}

    @property
    def sha256(self) -> str:
        """The hash by which the ledger recognises a request that is repeated. The file's name is no part of it."""
        available = self.dataset.available
        lag = [available.after_days, available.after_months, available.column]
        identity = [self.name, sorted(self.dataset.columns), lag, self.symbols, str(self.end)]
        return sha256(json.dumps(identity).encode())


@dataclass(frozen=True)
class Records:
    """The rows that answer a request, in order of symbol, availability and date. Every array has one value a row."""

    dataset: Dataset
    tickers: Rows
    """Each row's position in the request's symbols. It is 0 in a common dataset."""
    dates: Dates
    available: Dates
    columns: Mapping[str, Values]
    is_simulated: bool = False
    """Whether a rehearsal made the values up. They then have no meaningful scale."""

    @property
    def sha256(self) -> str:
        """A hash of the rows that does not depend on the file's format, or on its order."""
        keys = np.stack([self.tickers, self.dates.view(np.int64), self.available.view(np.int64)])
        digests = [sha256(keys.astype("<i8").tobytes())]
        for name in sorted(self.columns):
            values = self.columns[name]
            if is_text(values):
                digests.append(sha256(json.dumps(values.tolist()).encode()))
                continue
            # Equal values must have equal bytes. NaN has many bit patterns, and adding 0.0 turns -0.0 into 0.0.
            digests.append(sha256(np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8").tobytes()))
        return sha256(" ".join(digests).encode())


def is_text(values: Values) -> bool:
    """Return whether a column holds text, and not numbers."""
    return values.dtype == np.object_


def lagged_dates(dates: Dates, available: Availability) -> Dates:
    """Return each date plus a fixed lag. A month's end stays a month's end, and no date overflows its month."""
    if not available.after_months:
        return dates + np.timedelta64(available.after_days or 0, "D")
    months = dates.astype("datetime64[M]")
    later_months = months + np.timedelta64(available.after_months, "M")
    same_day = later_months.astype("datetime64[D]") + (dates - months.astype("datetime64[D]"))
    later_ends = period_ends(later_months.astype("datetime64[D]"), "monthly")
    return np.where(dates == period_ends(dates, "monthly"), later_ends, np.minimum(same_day, later_ends))


def sorting_keys(owners: Rows, *dates: Dates) -> Rows:
    """Return one number for each row, which orders the rows by their ticker or firm, and then by each date in turn."""
    keys = owners.astype(np.int64)
    for each in dates:
        keys <<= _BITS_OF_A_DAY
        keys |= each.view(np.int64) + 2 ** (_BITS_OF_A_DAY - 1)  # Positive, even before 1970.
    return keys


@dataclass(frozen=True)
class KnownValues:
    """A dataset on a panel's calendar, as updates. Each stands until its firm's next one, or until it expires.

    Every array has one value for each update, in order of firm and then of row.
    """

    is_common: bool
    firms: NDArray[np.int32]
    """The panel's column. It is 0 in a common dataset."""
    first_rows: NDArray[np.int32]
    """The first session on which it is known."""
    expiry_rows: NDArray[np.int32]
    """The first session on which it is too old."""
    columns: Mapping[str, Values]
    delay_sessions: int = 0
    """For the `data_lag` switch: each session shows what was known this many sessions before."""
    is_simulated: bool = False

    @classmethod
    def of(cls, records: Records, firms: Rows, sessions: Dates) -> "KnownValues":
        """Place records, each of which belongs to one of `firms`, on the sessions."""
        order = np.argsort(sorting_keys(firms, records.available, records.dates), kind="stable")
        # A row that arrives after a later-dated one is never the latest. The firms lie end to end on one line.
        recency = sorting_keys(firms, records.dates)[order]
        order = order[recency == np.maximum.accumulate(recency)]

        expiry_rows = np.full(len(order), len(sessions))
        expires_after_days = records.dataset.expires_after_days
        if expires_after_days is not None:
            last_days = records.dates[order] + np.timedelta64(expires_after_days, "D")
            expiry_rows = np.searchsorted(sessions, last_days, side="right")
        return cls(
            is_common=records.dataset.kind == "common",
            firms=firms[order].astype(np.int32),
            first_rows=np.searchsorted(sessions, records.available[order]).astype(np.int32),
            expiry_rows=expiry_rows.astype(np.int32),
            columns={name: values[order] for name, values in records.columns.items()},
            is_simulated=records.is_simulated,
        )

    def until(self, row: int) -> "KnownValues":
        """Return only the updates that were known at a row's close."""
        known: Mask = self.first_rows + self.delay_sessions <= row
        return replace(
            self,
            firms=self.firms[known],
            first_rows=self.first_rows[known],
            expiry_rows=self.expiry_rows[known],
            columns={name: values[known] for name, values in self.columns.items()},
        )

    def standing(self, rows: Rows, firms: Rows) -> Rows:
        """Return the update that stands on each row for each firm, shaped (rows, firms), or -1 where none does."""
        if not len(self.firms):
            return np.full((len(rows), len(firms)), -1)
        rows = rows - self.delay_sessions
        # Firm by firm, so that successive searches read the same memory.
        wanted = firms[:, None] * self._stride + np.minimum(rows, self._stride - 1)
        updates = np.searchsorted(self._keys, wanted, side="right") - 1
        stands = (self.firms[updates] == firms[:, None]) & (rows >= 0) & (rows < self.expiry_rows[updates])
        return np.where(stands, updates, -1).T

    def padded(self, column: str) -> Values:
        """Return a column's updates and then a missing value, so that the result of `standing` can index it."""
        values = self.columns[column]
        return np.append(values, np.array([None], values.dtype))

    @cached_property
    def _stride(self) -> int:
        return int(self.first_rows.max()) + 1

    @cached_property
    def _keys(self) -> Rows:
        return self.firms.astype(np.intp) * self._stride + self.first_rows
