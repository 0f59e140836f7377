"""Reads the table of dated rows in a file of prices or weights.

The header ends at the first row that has a column of dates below it. Rows without a date are checked and left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates
from prereg.marketdata.readers import row_checks, vocabulary
from prereg.marketdata.readers.cutoff import without_later_rows
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.formats.registry import read_grids
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid, cell_texts, filled_count, filled_width
from prereg.marketdata.readers.headers import find_table
from prereg.marketdata.readers.numbers import is_number, is_unit
from prereg.marketdata.readers.periods import with_periods_dated
from prereg.marketdata.readers.stacked_tables import choose_stacked_table, refuse_unchosen_tables
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.vocabulary import heading_key
from prereg.marketdata.readers.wording import DESCRIBE_DATES, listing, quoted
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_EARLIEST = np.datetime64("1800-01-01")
_LATEST = np.datetime64("2199-12-31")
_HEADINGS_CHECKED_FOR_NUMBERS = 100
_CLOCK = r"^ *\d\d?:\d\d(:\d\d)? *$"


@dataclass(frozen=True)
class DatedTable:
    """A table in which every row has a date."""

    table: Table
    date_position: int
    """Which of the table's columns the dates came from."""
    dates: Dates
    """Each row's date, in the file's order. Dates may repeat."""
    skipped_rows: tuple[int, ...]
    """The row numbers of the text, such as a footer, that was left out."""


@dataclass(frozen=True)
class _Row:
    index: int
    cells: list[str]


def read_dated_table(content: bytes, name: str, settings: ReadSettings) -> DatedTable:
    """Return a file's table of dated rows.

    Raises:
        DataError: If it has no such table, its dates are ambiguous, or a row of data would be lost or misplaced.
    """
    return dated_table_in(read_grids(content, name, settings), name, settings)


def dated_table_in(grids: list[Grid], name: str, settings: ReadSettings) -> DatedTable:
    """Do as `read_dated_table` does, for a file whose cells have been read."""
    grids = choose_stacked_table(grids, settings)
    table = find_table(grids, name, settings, fits=_has_dated_rows)
    if table is None:
        # Only where no column holds days are the likes of 196307 taken for months, and not for numbers.
        grids = [_with_dated_periods(grid, name, settings) for grid in grids]
        table = find_table(grids, name, settings, fits=_has_dated_rows)
    if table is None:
        refuse_unchosen_tables(grids, settings)
        raise _no_table_error(grids, name, settings)
    candidates = _date_positions(table)
    _refuse_data_as_header(table, candidates[0])
    table = _without_row_of_units(table)

    date_position = _choose_date_column(table, candidates)
    dates = parse_dates(_with_time_of_day(table, date_position), settings, table.where)
    table, dates = without_later_rows(table, dates)
    has_date = ~np.isnat(dates)
    if not has_date.all():
        refuse_unchosen_tables([grid for grid in grids if grid.name == table.name], settings)
    skipped_rows = row_checks.check_undated_rows(table, date_position, has_date)
    table = table.keep_rows(has_date)
    dates = dates[has_date]

    row_checks.refuse_long_rows(table)
    row_checks.refuse_short_rows(table)
    _check_dates(table, dates)
    return DatedTable(table, date_position, dates, skipped_rows)


def _with_dated_periods(grid: Grid, name: str, settings: ReadSettings) -> Grid:
    """Rewrite each month, quarter or year as its last day, in the column that is headed as dates or else the first."""
    if not grid.columns:
        return grid
    headed = find_table([grid], name, settings, fits=_has_date_heading)
    position = _date_heading_position(headed) if headed else None
    return with_periods_dated(grid, position, settings.date_format)


def _has_dated_rows(table: Table) -> bool:
    return bool(_date_positions(table)) and not _is_headed_by_a_title(table)


def _is_headed_by_a_title(table: Table) -> bool:
    """Return whether the header stops short of the first row's values, and does not head the dates either."""
    first_row = _first_filled_row(table)
    assert first_row is not None
    header_width = max(map(filled_width, table.header))
    if all(not cell or is_date(cell, table.settings) for cell in first_row.cells[header_width:]):
        return False
    return header_width == 1 or not _has_date_heading(table)


def _date_positions(table: Table) -> list[int]:
    """Return the columns in which dates begin right below the header."""
    first_row = _first_filled_row(table)
    if first_row is None:
        return []
    positions = [position for position in range(len(table.columns)) if _begins_dates(table, position, first_row)]
    if table.settings.date_format and not _has_date_heading(table):
        # With a format such as `excel` every number is a date, so only a heading or the first place can tell.
        return positions[:1]
    return positions


def _begins_dates(table: Table, position: int, first_row: _Row) -> bool:
    """Return whether a column has a date in the first row, none in the header, and either a date's heading or more."""
    settings = table.settings
    heading = table.header[-1][position]
    if not is_date(first_row.cells[position], settings) or is_date(heading, settings):
        return False
    sample = cell_texts(table.columns[position].slice(first_row.index, HEAD_ROWS))
    are_dates = [is_date(text, settings) for text in sample if text]
    mostly_dates = 2 * sum(are_dates) >= len(are_dates)
    if not mostly_dates and heading_key(heading) not in vocabulary.DATE:
        return False
    # A date alone on its row may be part of a title, unless another follows it.
    return filled_count(first_row.cells) > 1 or all(are_dates[:2])


def _first_filled_row(table: Table) -> _Row | None:
    for index in range(min(HEAD_ROWS, len(table.row_numbers))):
        cells = table.cells(index)
        if any(cells):
            return _Row(index, cells)
    return None


def _date_heading_position(table: Table) -> int | None:
    """Return the first column that the lowest header row heads as dates, whatever it holds."""
    declared = table.settings.date_column
    words = {heading_key(declared)} if declared else vocabulary.DATE
    for position, heading in enumerate(table.header[-1]):
        if heading_key(heading) in words:
            return position
    return None


def _has_date_heading(table: Table) -> bool:
    return _date_heading_position(table) is not None


def _no_table_error(grids: Sequence[Grid], name: str, settings: ReadSettings) -> DataError:
    """Explain why no table was found. If the first sheet has a heading such as `Date`, the fault is just below it."""
    if grids and not grids[0].header and not settings.headings:
        # Under made-up headings, a file that lacks only a header has a table.
        made_up = settings.model_copy(update={"headings": ("heading",) * len(grids[0].columns)})
        headless = find_table(grids[:1], name, made_up, fits=_has_dated_rows)
        first_row = _first_filled_row(headless) if headless else None
        if headless and first_row:
            return DataError(
                f"{name} has no header that names each column. Its data begins {listing(first_row.cells)}.",
                f"Name the columns in order with {setting('headings', 'date,open,close,...')}.",
            )
    table = find_table(grids[:1], name, settings, fits=_has_date_heading)
    if table is None:
        return DataError(
            f"{name}: no header with a column of dates below it was found in the first {HEAD_ROWS} rows.",
            "Give each column a heading, put one date in each row, and separate cells by commas, semicolons, tabs, "
            f"bars or spaces. If the dates are unusual, {DESCRIBE_DATES}. "
            f"If there is no header, use {setting('headings', 'date,open,close,...')}. "
            f"If the text is not UTF-8, use {setting('encoding', 'NAME')}.",
        )
    first_row = _first_filled_row(table)
    if first_row is None:
        return DataError(f"{table.name} has a header and no rows.", "Export the data again.")
    position = _date_heading_position(table)
    assert position is not None
    return DataError(
        f"{table.where(first_row.index)}: {quoted(first_row.cells[position])} is not a date.",
        f"Correct it, or {DESCRIBE_DATES}.",
    )


def _refuse_data_as_header(table: Table, date_position: int) -> None:
    """Refuse a header that is really the first row of data, and was passed over because its date is faulty."""
    header_row = table.header[-1]
    looks_like_a_date = any(map(str.isdigit, header_row[date_position]))
    for cell in header_row[:_HEADINGS_CHECKED_FOR_NUMBERS]:
        # A symbol may be a whole number, but has no decimals.
        has_decimals = "." in cell or "," in cell
        if (looks_like_a_date or has_decimals) and is_number(cell):
            where = f"{table.name}, row {table.row_numbers[0] - 1}"
            raise row_checks.numbers_without_date(where, header_row[date_position])


def _without_row_of_units(table: Table) -> Table:
    """Set the lowest header row aside if it is mostly units, such as `USD`, and the row above it has the headings."""
    shortened = replace(table, header=table.header[:-1], units=table.header[-1])
    if not shortened.header or _has_date_heading(table) or not _has_date_heading(shortened):
        return table
    cells = {cell for cell in table.header[-1] if cell}
    mostly_units = 2 * sum(map(is_unit, cells)) > len(cells)
    return shortened if mostly_units else table


def _choose_date_column(table: Table, candidates: Sequence[int]) -> int:
    """Return the column that the settings name, or else the candidate with the best heading, or else the only one."""
    among = None if table.settings.date_column else candidates
    position = table.find_column(vocabulary.DATE, "date_column", among)
    if position is not None:
        return position
    if len(candidates) > 1:
        raise DataError(
            f"{table.name}: the columns {table.list_headings(candidates)} all hold dates.",
            f"Name the one that is meant with {setting('date_column', 'HEADING')}.",
        )
    return candidates[0]


def _with_time_of_day(table: Table, date_position: int) -> pa.ChunkedArray:
    """Return the column of dates, joined to any column of times on its right, which may show them a day off."""
    dates = table.columns[date_position]
    if date_position + 1 == len(table.columns) or table.settings.date_format:
        return dates
    times = table.columns[date_position + 1]
    if not pa.types.is_string(times.type) or not pc.any(pc.match_substring_regex(times[:HEAD_ROWS], _CLOCK)).as_py():
        return dates
    dates = dates.cast(pa.string())
    can_join = pc.and_not(pc.match_substring_regex(times, _CLOCK), pc.match_substring(dates, ":"))
    return pc.if_else(can_join.fill_null(False), pc.binary_join_element_wise(dates, times, " "), dates)


def _check_dates(table: Table, dates: Dates) -> None:
    """Refuse a table with no date, an implausible one, or too many distinct ones."""
    if not len(dates):
        raise DataError(f"{table.name}: the column of dates holds none.", f"Use {setting('date_column', 'HEADING')}.")
    # NumPy compares and subtracts integers several times faster than dates.
    days = dates.view(np.int64) - _EARLIEST.view(np.int64)
    outside = np.flatnonzero((days < 0) | (days > (_LATEST - _EARLIEST).view(np.int64)))
    if outside.size:
        index = int(outside[0])
        raise DataError(
            f"{table.where(index)}: {dates[index]} is not between {_EARLIEST} and {_LATEST}.",
            f"Correct it, or {DESCRIBE_DATES}.",
        )
    limits.DATES.check(distinct_count(dates), table.name)


def distinct_count(dates: Dates) -> int:
    """Return how many different dates there are among some, several times faster than `np.unique`."""
    days = dates.view(np.int64)
    return int(np.count_nonzero(np.bincount(days - days.min())))
