"""Finding the table in a file, and its columns by their headings."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers.delimited import read_delimited
from prereg.marketdata.readers.grids import FORMATS, HEAD_ROWS, Grid, texts
from prereg.marketdata.readers.numbers import settle_decimal
from prereg.marketdata.readers.parquet import read_parquet
from prereg.marketdata.readers.vocabulary import plain, symbol_key
from prereg.marketdata.readers.workbook import read_workbook
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting

Rows = NDArray[np.intp]
_HEADER_ROWS = 3
_OTHER_FORMATS = (b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"ARROW1", b"\x89HDF", b"\x80\x04", b"\x80\x05")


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

    @cached_property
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
        return ["" if (cell := column[index].as_py()) is None else str(cell).strip() for column in self.columns]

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
        encoded = self.columns[position].dictionary_encode(null_encoding="encode").combine_chunks()
        distinct = encoded.dictionary
        limits.SYMBOLS.check(len(distinct), self.name)
        keys = np.array([symbol_key(text) for text in texts(distinct.cast(pa.string()))], dtype=object)
        names, places = np.unique(keys, return_inverse=True)
        codes = places[encoded.indices.to_numpy()]
        if len(names) and not names[0]:
            raise DataError(f"{self.where(int(np.argmin(codes)))}: the symbol is blank.", "Fill it in.")
        return list(names), codes


def listing(names: Sequence[str]) -> str:
    """A few names, for a message."""
    return ", ".join(repr(name[:40]) for name in names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


def read_grids(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """A file's grid, or one for each of a workbook's sheets. The content decides the format, whatever the name."""
    limits.FILE_BYTES.check(len(content), name)
    if content.startswith(_OTHER_FORMATS):
        raise DataError(f"{name} is in a format that is not read.", FORMATS)
    try:
        if content.startswith(b"PK\x03\x04"):
            return read_workbook(content, name, settings)
        return [read_parquet(content, name) if content.startswith(b"PAR1") else read_delimited(content, name, settings)]
    except MemoryError:
        raise limits.out_of_memory(name) from None
    except (pa.ArrowException, csv.Error, OSError, UnicodeError) as error:
        raise DataError(f"{name} cannot be read: {str(error)[:200]}", FORMATS) from error


def find_table(grids: Sequence[Grid], name: str, settings: ReadSettings, fits: Callable[[Table], bool]) -> Table | None:
    """The one table in a file. Its header is the first row under which the rest `fits`."""
    tables = [table for grid in grids if (table := _first_fit(grid, settings, fits))]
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


def check_row_lengths(table: Table, *, may_be_short: bool = False) -> None:
    """Refuse a row whose cells may have slipped into other columns.

    Some programs leave out blank cells at the end of a row, so a short row is accepted beside another as short.
    """
    width = max((position + 1 for position, heading in enumerate(table.headings) if heading), default=0)
    for position in range(width, len(table.columns)):
        for index in pc.indices_nonzero(table.columns[position].is_valid()).to_pylist() if table.uneven else ():
            if texts(table.columns[position].slice(index, 1))[0]:
                raise DataError(
                    f"{table.where(index)} has more cells than the header's {width}.",
                    "Put quotation marks around numbers that contain the separator, or give the column a heading.",
                )
    if may_be_short or not table.uneven:
        return
    for index in np.flatnonzero(np.isin(table.rows - 1, list(table.uneven))).tolist():
        row = int(table.rows[index]) - 1
        if table.uneven[row] < width and table.uneven[row] not in (table.uneven.get(row + step) for step in (-1, 1)):
            raise DataError(
                f"{table.where(index)} has {table.uneven[row]} cells, and the header has {width}.",
                "The row may be cut short. Complete it, with blank cells for missing values.",
            )
