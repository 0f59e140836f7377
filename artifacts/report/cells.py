"""Reads the rows and cells of a bundle's result tables.

A bundle made by another release may lack a table or a column that the report reads, and in an altered bundle a cell
may hold anything. None of that raises here: a missing table has no rows, and a missing column reads as `n/a`.
"""

from collections.abc import Iterable, Mapping
from html import escape
from typing import NamedTuple

from prereg.analysis.sheet import NUMBER, Sheet
from prereg.artifacts.report.number_formats import format_number

UNDEFINED = "n/a"
_LARGEST_VALUE = 1e100
"""Larger numbers are treated as text, so that arithmetic on an axis cannot overflow."""


class Quote(NamedTuple):
    """What a page shows of one cell, with the address by which an audit finds the cell and compares the two."""

    text: str
    address: str | None
    """`TABLE/ROW/COLUMN`, or None if the table has no such column."""

    def __html__(self) -> str:
        if self.address is None:
            return escape(self.text)
        return f'<span data-cell="{self.address}">{escape(self.text)}</span>'


class Row:
    """One row of a result table. `row[column]` is the cell's text, or `n/a` if the table has no such column.

    Args:
        table: The table's name.
        number: The row's number, counting from 1 below the header.
        positions: Each column's index in `cells`.
        cells: The row's text.
    """

    __slots__ = ("_cells", "_number", "_positions", "table")

    def __init__(self, table: str, number: int, positions: Mapping[str, int], cells: tuple[str, ...]) -> None:
        self.table = table
        self._number = number
        self._positions = positions
        self._cells = cells

    def __getitem__(self, column: str) -> str:
        try:
            return self._cells[self._positions[column]]
        except KeyError:
            return UNDEFINED

    def has(self, *columns: str) -> bool:
        """Return whether the table has all of these columns."""
        return all(column in self._positions for column in columns)

    def is_filled(self, column: str) -> bool:
        """Return whether the cell exists and is not blank."""
        return self.has(column) and self[column] != ""

    def value(self, column: str) -> float | None:
        """Return the cell's number, or None if it holds none."""
        cell = self[column]
        if not NUMBER.fullmatch(cell):
            return None
        value = float(cell)
        return value if abs(value) < _LARGEST_VALUE else None

    def quote(self, column: str, number_format: str = "") -> Quote:
        """Return the cell as a page shows it: in `number_format` if there is one and it holds a number."""
        if column not in self._positions:
            return Quote(UNDEFINED, None)
        address = f"{self.table}/{self._number}/{column}"
        value = self.value(column) if number_format else None
        if value is None:
            return Quote(self[column] or UNDEFINED, address)
        return Quote(format_number(value, number_format), address)


_Index = dict[tuple[str, ...], list[Row]]
"""A table's rows, by their values in some columns."""


class Tables:
    """A bundle's tables, searched by the values of their columns. Each kind of search builds its index once."""

    def __init__(self, sheets: Mapping[str, Sheet]) -> None:
        self._sheets = sheets
        self._rows: dict[str, list[Row]] = {}
        self._indexes: dict[tuple[str, tuple[str, ...]], _Index] = {}

    def __contains__(self, table: str) -> bool:
        return table in self._sheets

    def rows(self, table: str, **matching: str) -> list[Row]:
        """Return the rows that have these values, in the table's order. Nothing matches on a missing column."""
        columns = tuple(matching)
        if (table, columns) not in self._indexes:
            self._indexes[table, columns] = self._build_index(table, columns)
        return self._indexes[table, columns].get(tuple(matching.values()), [])

    def _build_index(self, table: str, columns: tuple[str, ...]) -> _Index:
        sheet = self._sheets.get(table)
        if sheet is None or not set(columns) <= set(sheet.columns):
            return {}
        positions = {column: position for position, column in enumerate(sheet.columns)}
        if table not in self._rows:
            self._rows[table] = [Row(table, number, positions, cells) for number, cells in enumerate(sheet.rows, 1)]
        key_positions = [positions[column] for column in columns]
        index: _Index = {}
        for row, cells in zip(self._rows[table], sheet.rows, strict=True):
            key = tuple([cells[position] for position in key_positions])
            index.setdefault(key, []).append(row)
        return index


def grouped(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    """Group rows by their text in one column, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[column], []).append(row)
    return groups


def distinct(rows: Iterable[Row], column: str) -> list[str]:
    """Return each text that occurs in a column once, in order of first appearance."""
    return list(dict.fromkeys(row[column] for row in rows))
