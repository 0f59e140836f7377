"""Closes the gaps in each asset's history, so that an operator along time counts only the rows that the asset has.

Arrays have one row for each date and one column for each asset. A gap is a stretch of missing rows between two values.
With `.` for a missing row, closing the gaps turns the column `. 1 2 . . 3 4` into `. 1 2 3 4 . .`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows


@dataclass(frozen=True)
class GaplessSeries:
    """An operator's operands. Each column holds one unbroken stretch of values, with NaN before and after it."""

    operands: Sequence[Floats]
    first_rows: Rows
    """The row of each column's first value, which is the same in every operand."""

    @property
    def x(self) -> Floats:
        """The first operand. Most operators have no other."""
        return self.operands[0]

    def columns(self, chosen: slice) -> "GaplessSeries":
        """Return some of the columns, laid out contiguously in memory."""
        operands = [np.ascontiguousarray(operand[:, chosen]) for operand in self.operands]
        return GaplessSeries(operands, self.first_rows[chosen])

    def ages(self) -> Rows:
        """Number each column's rows from 1 at its first value. If all start together, one column stands for all."""
        first_rows = self.first_rows
        if (first_rows == first_rows[0]).all():
            first_rows = first_rows[:1]
        return np.arange(1, len(self.x) + 1)[:, None] - first_rows

    def blank_warm_up(self, result: Floats, min_count: int) -> Floats:
        """Set `result` to NaN, in place, until each column has had `min_count` values. Returns `result`."""
        first_valid_rows = self.first_rows + (min_count - 1)
        warm_up = result[: int(first_valid_rows.max())]
        np.copyto(warm_up, np.nan, where=np.arange(len(warm_up))[:, None] < first_valid_rows)
        return result


class Gaps:
    """Finds the gaps in a mask of missing cells. It can then close them in operands, and reopen them in a result."""

    def __init__(self, missing: Mask) -> None:
        dates, assets = missing.shape
        starts_stretch = ~missing
        starts_stretch[1:] &= missing[:-1]
        start_rows, start_columns = np.divmod(np.flatnonzero(starts_stretch), assets)
        stretches = np.bincount(start_columns, minlength=assets)

        self._missing = missing
        self._gapped_columns = np.flatnonzero(stretches > 1)
        # The earliest start in each column, or row 0 in a column with no value.
        self._first_rows = np.where(stretches > 0, dates, 0)
        np.minimum.at(self._first_rows, start_columns, start_rows)

    def close(self, operands: Sequence[Floats]) -> GaplessSeries:
        """Return the operands with their values moved up over the gaps. The arrays given are not changed."""
        if self._gapped_columns.size:
            operands = [self._closed(operand) for operand in operands]
        return GaplessSeries(operands, self._first_rows)

    def reopen(self, result: Floats) -> None:
        """Move a result that was computed on closed operands back to its dates, in place, with NaN where missing."""
        for column in self._gapped_columns:
            own_rows = np.flatnonzero(~self._missing[:, column])
            first = self._first_rows[column]
            result[own_rows, column] = result[first : first + len(own_rows), column].copy()
        np.copyto(result, np.nan, where=self._missing)

    def _closed(self, operand: Floats) -> Floats:
        """A column's first stretch stays in place, so that a later gap cannot change the arithmetic on it."""
        closed = operand.copy()
        for column in self._gapped_columns:
            values = operand[:, column][~self._missing[:, column]]
            first = self._first_rows[column]
            end = first + len(values)
            closed[first:end, column] = values
            closed[end:, column] = np.nan
        return closed
