"""Tells apart the firms that held one ticker in turn.

A panel has a column for each firm, so no holding, feature or label can run from a dead firm into the next. A protocol,
a user's rule and a stored tape speak of tickers. On any date, a ticker means the latest firm to have listed under it.
"""

from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Dates
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Cells, Packed, PackedFloats


@dataclass(frozen=True)
class Firms:
    """Which ticker each of a panel's columns had, and when. They are in order of ticker and then of date."""

    tickers: tuple[str, ...]
    """The protocol's symbols, ascending."""
    ticker_numbers: Rows
    """By firm, its position in `tickers`."""
    first_rows: Rows
    """By firm, the row from which its ticker means it. It is 0 for the first firm of each ticker."""

    @classmethod
    def one_each(cls, tickers: tuple[str, ...]) -> "Firms":
        """Return the firms of tickers that were never reused."""
        return cls(tickers, np.arange(len(tickers)), np.zeros(len(tickers), dtype=np.intp))

    @property
    def any_reused(self) -> bool:
        """Whether some ticker had more than one firm."""
        return len(self.ticker_numbers) > len(self.tickers)

    def names(self, dates: Dates) -> tuple[str, ...]:
        """Return each firm's name: its ticker, and for a later firm the date on which it listed."""
        names = []
        for number, row in zip(self.ticker_numbers.tolist(), self.first_rows.tolist(), strict=True):
            names.append(f"{self.tickers[number]} (from {dates[row]})" if row else self.tickers[number])
        return tuple(names)

    def stop_rows(self, n_rows: int) -> Rows:
        """Return, by firm, the row on which the next firm takes its ticker, or `n_rows`."""
        is_succeeded = np.diff(self.ticker_numbers, append=-1) == 0
        return np.where(is_succeeded, np.roll(self.first_rows, -1), n_rows)

    def at(self, rows: Rows, tickers: Rows) -> Rows:
        """Return the firm that each ticker number means on each row. The two arrays broadcast."""
        if not self.any_reused:
            return np.broadcast_arrays(tickers, rows)[0]
        # The tickers' histories are laid end to end on one line, so that one search serves them all.
        last_change = int(self.first_rows.max())
        starts = self.ticker_numbers * (last_change + 1) + self.first_rows
        return np.searchsorted(starts, tickers * (last_change + 1) + np.clip(rows, 0, last_change), side="right") - 1

    def by_ticker(self, weights: PackedFloats) -> PackedFloats:
        """Turn weights by decision and firm into weights by decision and ticker."""
        if not self.any_reused:
            return weights
        held = weights.nonzero()
        cells = Cells(held.rows, self.ticker_numbers[held.symbols])
        return Packed.of_cells((weights.layout.n_rows, len(self.tickers)), cells, weights.at(*held), stand_in=0.0)

    def by_firm(self, weights: PackedFloats, rows: Rows) -> PackedFloats:
        """Turn weights by decision and ticker into weights by decision and firm. `rows` has each decision's row."""
        if not self.any_reused:
            return weights
        held = weights.nonzero()
        cells = Cells(held.rows, self.at(rows[held.rows], held.symbols))
        return Packed.of_cells((len(rows), len(self.ticker_numbers)), cells, weights.at(*held), stand_in=0.0)
