"""Finds where a table begins in a file, below any titles and notes, by trying each row as its header."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid, filled_count, filled_width
from prereg.marketdata.readers.numbers import is_number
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
    """Return the table under the grid's own header or, if it has none, under the `headings` of the settings."""
    if not grid.columns:
        return None
    row_numbers = grid.first_row_number + np.arange(len(grid.columns[0]))
    whole_grid = Table(grid.name, settings, grid.header, grid.columns, row_numbers, grid.uneven_rows)
    if grid.header:
        return whole_grid if fits(whole_grid) else None
    table = _under_own_header(whole_grid, fits)
    if table is None and settings.headings:
        return _under_headings(whole_grid, settings.headings, fits)
    return table


def _under_own_header(whole_grid: Table, fits: Callable[[Table], bool]) -> Table | None:
    """Take each non-blank row in turn as the header's last, until the table below it fits."""
    rows_above = []
    for index in _head(whole_grid):
        cells = whole_grid.cells(index)
        if not any(cells):
            continue
        rows_above.append(cells)
        candidate = _from_row(whole_grid, index + 1, header=rows_above[-_HEADER_ROWS_KEPT:])
        if fits(candidate):
            # Data above a header has none of its own, and must not be passed over as titles are.
            return None if any(_is_data(row, candidate) for row in rows_above[:-1]) else candidate
    return None


def _is_data(row: Sequence[str], table: Table) -> bool:
    """Return whether a row has a date where the table's first row has one, and a number beside it."""
    if not len(table.row_numbers):
        return False
    for position, (cell, below) in enumerate(zip(row, table.cells(0), strict=True)):
        if is_date(cell, table.settings) and is_date(below, table.settings):
            return any(map(is_number, [*row[:position], *row[position + 1 :]]))
    return False


def _under_headings(whole_grid: Table, headings: Sequence[str], fits: Callable[[Table], bool]) -> Table | None:
    """Put the headings above the first row that makes a table fit. Only titles are passed over, never data."""
    width = len(whole_grid.columns)
    header = [[*headings, *[""] * width][:width]]
    for index in _head(whole_grid):
        cells = whole_grid.cells(index)
        candidate = _from_row(whole_grid, index, header)
        if any(cells) and fits(candidate):
            if len(headings) > width or any(cells[len(headings) :]):
                raise DataError(
                    f"{whole_grid.where(index)} has {filled_count(cells)} cells, "
                    f"and {len(headings)} headings are given.",
                    f"Give one for each column with {setting('headings', 'A,B,...')}.",
                )
            return candidate
        if filled_width(cells) >= min(width, len(headings)) and any(map(is_number, cells)):
            break
    return None


def _head(table: Table) -> range:
    return range(min(HEAD_ROWS, len(table.row_numbers)))


def _from_row(whole_grid: Table, index: int, header: Sequence[Sequence[str]]) -> Table:
    columns = [column.slice(index) for column in whole_grid.columns]
    return replace(whole_grid, header=header, columns=columns, row_numbers=whole_grid.row_numbers[index:])
