"""`Sheet`, a result table whose cells are text, and its CSV form.

Values become text once, here. What is hashed, compared, reported and exported afterwards is that text.
"""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

import numpy as np

Cell = str | int | float | date | np.datetime64 | None
"""A value that a table can hold."""
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]\d+)?", re.ASCII)
"""The text of a number, as `text_of` writes it."""

_LONGEST_CELL = 32_000
# A spreadsheet runs a cell that starts with one of these as a formula. An apostrophe in front keeps it text. A cell
# that starts with an apostrophe of its own gets one too, so that reading can always remove one.
_FORMULA = re.compile(r"[=+\-@\t\r\n']| +[=+\-@]")


def text_of(cell: Cell) -> str:
    """Return a value as a cell's text: twelve significant digits for a number, and blank for one that is undefined."""
    if isinstance(cell, float):
        # Adding zero turns -0.0 into 0.0.
        return f"{cell + 0.0:.12g}" if math.isfinite(cell) else ""
    if cell is None:
        return ""
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%dT%H:%M:%SZ}"
    return str(cell).replace("\r", " ").replace("\0", " ")[:_LONGEST_CELL]


@dataclass(frozen=True)
class Sheet:
    """A table's column names, and its rows of text."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Self:
        """Make a sheet from rows of values. Raises `ValueError` unless each has one value for each column."""
        text_rows = tuple(tuple(map(text_of, row)) for row in rows)
        _check_lengths(columns, text_rows)
        return cls(tuple(columns), text_rows)

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read a CSV file that `content` wrote. Raises `ValueError` if it is not a table."""
        try:
            columns, *rows = map(tuple, csv.reader(io.StringIO(content.decode(), newline="")))
        except csv.Error as error:
            raise ValueError(str(error)) from None
        _check_lengths(columns, rows)
        if b"'" in content:
            rows = [tuple([cell.removeprefix("'") for cell in row]) for row in rows]
        return cls(columns, tuple(rows))

    def content(self) -> bytes:
        """Return the table as a CSV file that is safe to open in a spreadsheet."""
        distinct_cells: set[str] = set().union(*self.rows)
        guarded = {cell: f"'{cell}" for cell in distinct_cells if _FORMULA.match(cell) and not NUMBER.fullmatch(cell)}
        rows: Iterable[Sequence[str]] = self.rows
        if guarded:
            rows = ([guarded.get(cell, cell) for cell in row] for row in self.rows)
        stream = io.StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(self.columns)
        writer.writerows(rows)
        return stream.getvalue().encode()

    def column(self, name: str) -> list[str]:
        """Return one column's cells."""
        position = self.columns.index(name)
        return [row[position] for row in self.rows]

    def records(self, **matching: str) -> list[dict[str, str]]:
        """Return the rows that have these cells, each as a dictionary by column name."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.where(**matching).rows]

    def where(self, **matching: str) -> Self:
        """Return the sheet of the rows that have these cells, such as `where(panel="main")`."""
        rows = self.rows
        for column, cell in matching.items():
            position = self.columns.index(column)
            rows = tuple([row for row in rows if row[position] == cell])
        return type(self)(self.columns, rows)


def _check_lengths(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    if any(len(row) != len(columns) for row in rows):
        raise ValueError("its rows differ in length")
