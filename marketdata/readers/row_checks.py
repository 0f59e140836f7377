"""Refuses rows whose data would be lost or misplaced: those with numbers and no date, and those of the wrong length."""

import re

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.formats.separators import SEPARATORS
from prereg.marketdata.readers.grids import cell_text, filled_count, filled_rows, filled_width
from prereg.marketdata.readers.numbers import is_number
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.marketdata.readers.wording import DESCRIBE_DATES, quoted
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting


def check_undated_rows(table: Table, date_position: int, has_date: NDArray[np.bool_]) -> tuple[int, ...]:
    """Check that the rows without a date can be skipped, and return the row numbers of those that are not blank.

    Such a row may be blank, text, the header again, or a total below the data.

    Raises:
        DataError: If one holds numbers, or begins a second table.
    """
    if has_date.all():
        return ()
    undated = table.keep_rows(~has_date)
    has_cells = filled_rows(undated.columns)
    limits.TEXT_ROWS.check(int(has_cells.sum()), table.name)

    last_dated_row = table.row_numbers[has_date].max(initial=0)
    skipped = []
    for index in np.flatnonzero(has_cells).tolist():
        cells = undated.cells(index)
        if not any(cells):
            continue
        row_number = int(undated.row_numbers[index])
        skipped.append(row_number)
        if cells in table.header:
            continue
        is_footer = row_number > last_dated_row
        if is_footer and _is_summary(cells, date_position, table.settings):
            continue
        if not is_footer and _is_header(cells, date_position):
            raise DataError(
                f"{undated.where(index)}: a second, different header begins.",
                f"Keep one table to a file, or choose one with {setting('table', 'NUMBER')}.",
            )
        if _holds_numbers(cells, date_position, table.settings):
            raise numbers_without_date(undated.where(index), cells[date_position])
    return tuple(skipped)


def numbers_without_date(where: str, date_cell: str) -> DataError:
    """Return the error for a row of data whose date cannot be read."""
    return DataError(
        f"{where}: {quoted(date_cell)} is not a date, but the row holds numbers.",
        f"Correct or remove the row, or {DESCRIBE_DATES}.",
    )


def refuse_long_rows(table: Table) -> None:
    """Refuse a row with cells beyond the last heading, as when an unquoted 1,000.5 has been split in two."""
    if not table.uneven_rows:
        return
    width = filled_width(table.headings)
    for column in table.columns[width:]:
        for index in pc.indices_nonzero(column.is_valid()).to_pylist():
            if cell_text(column[index].as_py()):
                raise DataError(
                    f"{table.where(index)} has more cells than the header's {width}.",
                    "Put quotation marks around numbers that contain the separator, or give the column a heading.",
                )


def refuse_short_rows(table: Table) -> None:
    """Refuse a row with fewer cells than the header, since its cells may have slipped into other columns.

    Some programs leave out the blank cells at the end of a row, so a short row is accepted beside another as short.
    """
    lengths = table.uneven_rows
    if not lengths:
        return
    width = filled_width(table.headings)
    grid_indices = table.row_numbers - 1
    for index in np.flatnonzero(np.isin(grid_indices, list(lengths))).tolist():
        grid_index = int(grid_indices[index])
        length = lengths[grid_index]
        neighbours = (lengths.get(grid_index - 1), lengths.get(grid_index + 1))
        if length < width and length not in neighbours:
            raise DataError(
                f"{table.where(index)} has {length} cells, and the header has {width}.",
                "The row may be cut short. Complete it, with blank cells for missing values.",
            )


def _first_filled(cells: list[str]) -> str:
    return next(cell for cell in cells if cell)


def _is_summary(cells: list[str], date_position: int, settings: ReadSettings) -> bool:
    """Return whether a row begins with a label such as `Total` or `Rows:`."""
    label = _first_filled(cells)
    is_labelled = heading_key(label) in vocabulary.SUMMARY or label.endswith(":")
    return is_labelled and not is_date(cells[date_position], settings)


def _is_header(cells: list[str], date_position: int) -> bool:
    return heading_key(cells[date_position]) in vocabulary.DATE and filled_count(cells) > 1


def _holds_numbers(cells: list[str], date_position: int, settings: ReadSettings) -> bool:
    """Return whether a row has a number outside the column of dates, or a date and a number packed into one cell."""
    if _is_packed_row(_first_filled(cells), settings):
        return True
    return any(is_number(cell) for position, cell in enumerate(cells) if position != date_position)


def _is_packed_row(cell: str, settings: ReadSettings) -> bool:
    """Return whether a cell is a row of data that was written with another separator than the rest of the file."""
    # In a sentence such as "Saved 2026-01-05 by hand", spaces do not separate cells.
    separators = SEPARATORS if cell[0].isalpha() else f"{SEPARATORS} "
    words = re.split(f"[{separators}]", cell.replace('"', ""))
    return any(is_date(word, settings) for word in words[:3]) and any(map(is_number, words[1:4]))
