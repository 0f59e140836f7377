"""Finding the table in a grid: its header, its column of dates, and which rows are data."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata import limits, vocabulary
from prereg.marketdata.bars import Dates
from prereg.marketdata.dates import is_date, parse_dates
from prereg.marketdata.grids import HEAD_ROWS, Grid, read_grids, texts
from prereg.marketdata.numbers import is_number, settle_decimal
from prereg.marketdata.vocabulary import plain, symbol_key
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.reading import ReadSettings, setting

Rows = NDArray[np.intp]
_HEADER_ROWS = 3


@dataclass(frozen=True)
class Table:
    """The rows below a header."""

    name: str
    settings: ReadSettings
    header: Sequence[Sequence[str]]
    """Up to three rows from above the data, the nearest last. The upper ones may be a title."""
    columns: Sequence[pa.ChunkedArray]
    rows: Rows
    """The number that each row has in the file, from 1."""
    uneven: Mapping[int, int]

    @property
    def headings(self) -> list[str]:
        """The lowest header row. pandas writes the index's name on a row of its own, which is merged upwards."""
        *above, lowest = self.header
        if above and sum(map(bool, lowest)) < 2 <= sum(map(bool, above[-1])):
            return [low or high for low, high in zip(lowest, above[-1], strict=True)]
        return list(lowest)

    def where(self, index: int) -> str:
        """Name a row in a message."""
        return f"{self.name}, row {self.rows[index]}"

    def cells(self, index: int) -> list[str]:
        """One row as text."""
        return [texts(column.slice(index, 1))[0] for column in self.columns]

    def keep(self, wanted: NDArray[np.bool_]) -> "Table":
        """The table with only these rows."""
        if wanted.all():
            return self
        mask = pa.array(wanted)
        return replace(self, columns=[column.filter(mask) for column in self.columns], rows=self.rows[wanted])

    def find(self, words: Mapping[str, int], key: str | None, among: Sequence[int] | None = None) -> int | None:
        """The column that the setting `key` names, or else the one whose heading ranks first among `words`."""
        headings = self.headings
        chosen: str | None = getattr(self.settings, key) if key else None
        positions = range(len(headings)) if among is None else among
        if chosen and key:
            found = [i for i in positions if headings[i].casefold() == chosen.strip().casefold()]
            if not found:
                raise DataError(
                    f"{self.name} has no column {chosen!r}.{suggestion(chosen, headings)}",
                    f'Correct {setting(key, "HEADING")}, or limit it to other files with "files".',
                )
        else:
            ranks = {i: words[word] for i in positions if (word := plain(headings[i])) in words}
            found = [i for i, rank in ranks.items() if rank == min(ranks.values())]
        if any(not self.columns[i].equals(self.columns[found[0]]) for i in found[1:]):
            raise DataError(
                f"{self.name}: the columns {listing([headings[i] for i in found])} could each be meant.",
                f"Keep one of them, or name it with {setting(key, 'HEADING')}." if key else "Keep one of them.",
            )
        return found[0] if found else None

    def decimal(self, needed: Sequence[int]) -> str:
        """The decimal mark with which to read these columns."""
        order = [*needed, *sorted(set(range(len(self.columns))).difference(needed))]
        return self.settings.decimal or settle_decimal((self.columns[i] for i in order), len(needed), self.where)

    def symbols(self, position: int) -> tuple[list[str], Rows]:
        """A column's distinct symbols in ascending order, and each row's place among them."""
        column = self.columns[position]
        distinct = pc.unique(column)
        limits.SYMBOLS.check(len(distinct), self.name)
        keys = np.array([symbol_key(text) for text in texts(distinct.cast(pa.string()))], dtype=object)
        names, places = np.unique(keys, return_inverse=True)
        codes = places[pc.index_in(column, distinct).to_numpy()]
        if len(names) and not names[0]:
            raise DataError(f"{self.where(int(np.argmin(codes)))}: the symbol is blank.", "Fill it in.")
        return list(names), codes


@dataclass(frozen=True)
class Dated:
    """A table in which every row has a date."""

    table: Table
    date_position: int
    dates: Dates
    skipped: tuple[int, ...]
    """The numbers of the rows of text, such as a footer, that were left out."""


def listing(names: Sequence[str]) -> str:
    """A few names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


def find_table(content: bytes, name: str, settings: ReadSettings, fits: Callable[[Table], bool]) -> Table | None:
    """The one table in a file. Its header is the first row under which the rest `fits`."""
    tables = [table for grid in read_grids(content, name, settings) if (table := _first_fit(grid, settings, fits))]
    if len(tables) > 1:
        sheets = ", ".join(table.name.removeprefix(f"{name}, sheet ") for table in tables)
        raise DataError(
            f"{name} has a table on several sheets: {sheets}.",
            f"Choose one with {setting('sheet', 'NAME')}.",
        )
    return tables[0] if tables else None


def _first_fit(grid: Grid, settings: ReadSettings, fits: Callable[[Table], bool]) -> Table | None:
    if not grid.columns:
        return None
    rows = np.arange(1, len(grid.columns[0]) + 1)
    whole = Table(grid.name, settings, grid.labels, grid.columns, rows, grid.uneven)
    if grid.labels:
        return whole if fits(whole) else None
    above: list[list[str]] = []
    for index in range(min(HEAD_ROWS, len(rows))):
        if any(cells := whole.cells(index)):
            above.append(cells)
            body = [column.slice(index + 1) for column in grid.columns]
            if fits(table := replace(whole, header=above[-_HEADER_ROWS:], columns=body, rows=rows[index + 1 :])):
                return table
    return None


def _date_positions(table: Table) -> list[int]:
    """The columns that hold dates from the first row on, if the row above could be a header."""
    settings, cells = table.settings, cache(table.cells)
    filled = (index for index in range(min(HEAD_ROWS, len(table.rows))) if any(cells(index)))
    if (first := next(filled, None)) is None:
        return []
    positions = []
    for position, cell in enumerate(cells(first)):
        if is_date(cell, settings) and not is_date(table.header[-1][position], settings):
            sample = [text for text in texts(table.columns[position].slice(first, HEAD_ROWS)) if text]
            dated = [is_date(text, settings) for text in sample]
            titled = plain(table.header[-1][position]) in vocabulary.DATE
            if (titled or 2 * sum(dated) >= len(dated)) and (sum(map(bool, cells(first))) > 1 or all(dated[:2])):
                positions.append(position)
    return positions


def read_dated(content: bytes, name: str, settings: ReadSettings) -> Dated:
    """A file's table of dated rows."""
    table = find_table(content, name, settings, lambda table: bool(_date_positions(table)))
    if table is None:
        raise DataError(
            f"{name}: no header with a column of dates below it was found in the first {HEAD_ROWS} rows.",
            "Give each column a heading, put one date in each row, and separate cells by commas, semicolons, tabs or "
            f"bars. If the dates are unusual, describe them with {setting('date_format', '%Y%m, excel or unix')}. "
            f"If the text is not UTF-8, use {setting('encoding', 'NAME')}.",
        )
    candidates = _date_positions(table)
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
    table = table.keep(dated)
    check_row_lengths(table)
    return Dated(table, position, dates[dated], skipped)


def _text_rows(table: Table, position: int, dated: NDArray[np.bool_]) -> tuple[int, ...]:
    """Rows without a date may be blank, text, the header again or a closing total. Any other would be lost data."""
    if dated.all():
        return ()
    rest = table.keep(~dated)
    filled = np.logical_or.reduce([np.asarray(column.is_valid()) for column in rest.columns])
    last = table.rows[dated].max(initial=0)
    skipped = []
    for index in np.flatnonzero(filled):
        cells = rest.cells(index)
        if not any(cells):
            continue
        label = next(filter(None, cells))
        footer = rest.rows[index] > last and not is_number(label) and not any(map(str.isdigit, cells[position]))
        summary = footer and (plain(label) in vocabulary.SUMMARY or label.endswith(":"))
        if cells not in table.header and not summary:
            if plain(cells[position]) in vocabulary.DATE and rest.rows[index] < last:
                raise DataError(f"{rest.where(index)}: a second, different header begins.", "Keep one table to a file.")
            if any(is_number(cell) for i, cell in enumerate(cells) if i != position):
                raise DataError(
                    f"{rest.where(index)}: {cells[position][:60]!r} is not a date, but the row holds numbers.",
                    f"Correct or remove the row, or describe the dates with {setting('date_format', 'PATTERN')}.",
                )
        skipped.append(int(rest.rows[index]))
        limits.UNEVEN_ROWS.check(len(skipped), table.name)
    return tuple(skipped)


def check_row_lengths(table: Table, *, may_be_short: bool = False) -> None:
    """Refuse a row whose cells may have slipped into other columns.

    Some programs leave out blank cells at the end of a row, so a short row is accepted beside another as short.
    """
    width = max((i + 1 for row in table.header for i, cell in enumerate(row) if cell), default=0)
    for position in range(width, len(table.columns)):
        for index in pc.indices_nonzero(table.columns[position].is_valid()).to_pylist() if table.uneven else ():
            if texts(table.columns[position].slice(index, 1))[0]:
                raise DataError(
                    f"{table.where(index)} has more cells than the header's {width}.",
                    "Put quotation marks around numbers that contain the separator, or give the column a heading.",
                )
    if may_be_short or not table.uneven:
        return
    for index in np.flatnonzero(np.isin(table.rows - 1, list(table.uneven))):
        row = int(table.rows[index]) - 1
        if table.uneven[row] < width and table.uneven[row] not in (table.uneven.get(row + step) for step in (-1, 1)):
            raise DataError(
                f"{table.where(index)} has {table.uneven[row]} cells, and the header has {width}.",
                "The row may be cut short. Complete it, with blank cells for missing values.",
            )
