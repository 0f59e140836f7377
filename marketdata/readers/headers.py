"""Finds where a table begins in a file, below any titles and notes, by trying each row as its header."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.readers.grids import HEAD_ROWS, Grid
from prereg.marketdata.readers.tables import Table
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_HEADER_ROWS_KEPT = 3
"""Enough for a row of fields, a row of symbols, and the row on which pandas names its index."""


def find_table(grids: Sequence[Grid], name: str, settings: ReadSettings, fits: Callable[[Table], bool]) -> Table | None:
    """Return the one table in a file, or None if it has none.

    Args:
        grids: The file's grid, or one for each of its sheets.
        name: The file's name.
        settings: How the file is read.
        fits: Says whether a candidate is the kind of table that is sought. Each grid's topmost such one is taken.

    Raises:
        DataError: If several sheets have a table.
    """
    tables = []
    for grid in grids:
        table = _topmost_table(grid, settings, fits)
        if table is not None:
            tables.append(table)
    if len(tables) > 1:
        sheets = ", ".join(table.name.removeprefix(f"{name}, sheet ") for table in tables)
        raise DataError(
            f"{name} has a table on several sheets: {sheets}.", f"Choose one with {setting('sheet', 'NAME')}."
        )
    return tables[0] if tables else None


def _topmost_table(grid: Grid, settings: ReadSettings, fits: Callable[[Table], bool]) -> Table | None:
    """Take each non-blank row in turn as the header's last, until the table below it fits."""
    if not grid.columns:
        return None
    row_numbers = np.arange(1, len(grid.columns[0]) + 1)
    whole_grid = Table(grid.name, settings, grid.header, grid.columns, row_numbers, grid.uneven_rows)
    if grid.header:
        return whole_grid if fits(whole_grid) else None

    rows_above = []
    for index in range(min(HEAD_ROWS, len(row_numbers))):
        cells = whole_grid.cells(index)
        if not any(cells):
            continue
        rows_above.append(cells)
        candidate = replace(
            whole_grid,
            header=rows_above[-_HEADER_ROWS_KEPT:],
            columns=[column.slice(index + 1) for column in grid.columns],
            row_numbers=row_numbers[index + 1 :],
        )
        if fits(candidate):
            return candidate
    return None
