"""Tables with a date in each row: where the header ends, which column holds the dates, and which rows are data."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dates import is_date, parse_dates
from prereg.marketdata.readers.delimited import SEPARATORS
from prereg.marketdata.readers.grids import HEAD_ROWS, texts
from prereg.marketdata.readers.numbers import is_number, is_unit
from prereg.marketdata.readers.tables import Table, check_row_lengths, find_table, listing, read_grids
from prereg.marketdata.readers.vocabulary import plain
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting

_EARLIEST, _LATEST = np.datetime64("1800-01-01"), np.datetime64("2199-12-31")
_DESCRIBE = f"describe the dates with {setting('date_format', 'PATTERN, excel or unix')}"


@dataclass(frozen=True)
class Dated:
    """A table in which every row has a date."""

    table: Table
    date_position: int
    dates: Dates
    skipped: tuple[int, ...]
    """The numbers of the rows of text, such as a footer, that were left out."""


def read_dated(content: bytes, name: str, settings: ReadSettings) -> Dated:
    """A file's table of dated rows."""
    grids = read_grids(content, name, settings)
    table = find_table(grids, name, settings, lambda table: bool(_date_positions(table)))
    if table is None:
        raise _why_no_table(find_table(grids[:1], name, settings, lambda t: _titled_position(t) is not None), name)
    candidates = _date_positions(table)
    _refuse_data_as_header(table, candidates[0])
    table = _without_units(table)
    position = table.find(vocabulary.DATE, "date_column", None if settings.date_column else candidates)
    if position is None and len(candidates) > 1:
        raise DataError(
            f"{table.name}: the columns {listing([table.headings[i] for i in candidates])} all hold dates.",
            f"Name the one that is meant with {setting('date_column', 'HEADING')}.",
        )
    position = candidates[0] if position is None else position
    dates = parse_dates(table.columns[position], settings, table.where)
    dated = ~np.isnat(dates)
    skipped = _text_rows(table, position, dated)
    table, dates = table.keep(dated), dates[dated]
    check_row_lengths(table)
    _check_range(table, dates)
    return Dated(table, position, dates, skipped)


def _first_row(table: Table) -> tuple[int, list[str]]:
    rows = ((index, table.cells(index)) for index in range(min(HEAD_ROWS, len(table.rows))))
    return next(((index, cells) for index, cells in rows if any(cells)), (0, []))


def _date_positions(table: Table) -> list[int]:
    """The columns that hold dates from the first row on, if the row above could be a header."""
    settings, above = table.settings, table.header[-1]
    first, cells = _first_row(table)
    positions = []
    for position, cell in enumerate(cells):
        if is_date(cell, settings) and not is_date(above[position], settings):
            sample = [text for text in texts(table.columns[position].slice(first, HEAD_ROWS)) if text]
            dated = [is_date(text, settings) for text in sample]
            titled = plain(above[position]) in vocabulary.DATE
            if (titled or 2 * sum(dated) >= len(dated)) and (sum(map(bool, cells)) > 1 or all(dated[:2])):
                positions.append(position)
    # With a format such as `excel`, every number is a date, and only the heading or the first place tells.
    return positions if not settings.date_format or _titled_position(table) is not None else positions[:1]


def _titled_position(table: Table) -> int | None:
    words = [plain(table.settings.date_column)] if table.settings.date_column else vocabulary.DATE
    return next((i for i, heading in enumerate(table.header[-1]) if plain(heading) in words), None)


def _why_no_table(table: Table | None, name: str) -> DataError:
    if table is not None and (position := _titled_position(table)) is not None:
        first, cells = _first_row(table)
        if not cells:
            return DataError(f"{table.name} has a header and no rows.", "Export the data again.")
        return DataError(
            f"{table.where(first)}: {cells[position][:60]!r} is not a date.", f"Correct it, or {_DESCRIBE}."
        )
    return DataError(
        f"{name}: no header with a column of dates below it was found in the first {HEAD_ROWS} rows.",
        "Give each column a heading, put one date in each row, and separate cells by commas, semicolons, tabs or bars. "
        f"If the dates are unusual, {_DESCRIBE}. If the text is not UTF-8, use {setting('encoding', 'NAME')}.",
    )


def _refuse_data_as_header(table: Table, position: int) -> None:
    """A first row with a faulty date looks like a header. Symbols may be whole numbers, but have no decimals."""
    row = table.header[-1]
    mistyped = any(map(str.isdigit, row[position]))
    if any((mistyped or "." in cell or "," in cell) and is_number(cell) for cell in row[:HEAD_ROWS]):
        raise DataError(
            f"{table.name}, row {table.rows[0] - 1}: {row[position][:60]!r} is not a date, but the row holds numbers.",
            f"Correct or remove the row, or {_DESCRIBE}.",
        )


def _without_units(table: Table) -> Table:
    """Drop a row of units from between the headings and the data."""
    upper = replace(table, header=table.header[:-1])
    if upper.header and _titled_position(table) is None and _titled_position(upper) is not None:
        cells = set(filter(None, table.header[-1]))
        if 2 * sum(map(is_unit, cells)) > len(cells):
            return upper
    return table


def _text_rows(table: Table, position: int, dated: NDArray[np.bool_]) -> tuple[int, ...]:
    """Rows without a date may be blank, text, the header again or a closing total. Any other would be lost data."""
    if dated.all():
        return ()
    rest = table.keep(~dated)
    filled = np.zeros(len(rest.rows), bool)
    for column in rest.columns:
        filled |= np.asarray(column.is_valid())
    limits.TEXT_ROWS.check(int(filled.sum()), table.name)
    last = table.rows[dated].max(initial=0)
    skipped = []
    for index in np.flatnonzero(filled).tolist():
        if any(cells := rest.cells(index)):
            if cells not in table.header:
                _refuse_lost_data(rest.where(index), cells, position, table.settings, footer=rest.rows[index] > last)
            skipped.append(int(rest.rows[index]))
    return tuple(skipped)


def _refuse_lost_data(where: str, cells: list[str], position: int, settings: ReadSettings, *, footer: bool) -> None:
    label = next(filter(None, cells))
    if (
        footer
        and (plain(label) in vocabulary.SUMMARY or label.endswith(":"))
        and not is_date(cells[position], settings)
    ):
        return
    if not footer and plain(cells[position]) in vocabulary.DATE and sum(map(bool, cells)) > 1:
        raise DataError(f"{where}: a second, different header begins.", "Keep one table to a file.")
    # A row with another separator arrives as one cell.
    words = re.split(f"[{SEPARATORS}]" if label[0].isalpha() else f"[{SEPARATORS} ]", label.replace('"', ""))
    packed = any(is_date(word, settings) for word in words[:3]) and any(map(is_number, words[1:4]))
    if packed or any(is_number(cell) for i, cell in enumerate(cells) if i != position):
        raise DataError(
            f"{where}: {cells[position][:60]!r} is not a date, but the row holds numbers.",
            f"Correct or remove the row, or {_DESCRIBE}.",
        )


def _check_range(table: Table, dates: Dates) -> None:
    if not len(dates):
        raise DataError(f"{table.name}: the column of dates holds none.", f"Use {setting('date_column', 'HEADING')}.")
    if (outside := np.flatnonzero((dates < _EARLIEST) | (dates > _LATEST))).size:
        raise DataError(
            f"{table.where(int(outside[0]))}: {dates[outside[0]]} is not between {_EARLIEST} and {_LATEST}.",
            f"Correct it, or {_DESCRIBE}.",
        )
    limits.DATES.check(int(np.count_nonzero(np.bincount((dates - _EARLIEST).view(np.int64)))), table.name)
