"""A result table as text cells, and its CSV form."""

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
NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]\d+)?", re.ASCII)
_LONGEST_CELL = 32_000
# A spreadsheet runs a cell that starts with one of these. An apostrophe in front keeps it text.
_FORMULA = re.compile(r"[=+\-@\t\r\n']| +[=+\-@]")


def text_of(cell: Cell) -> str:
    """Twelve significant digits for a number, and nothing for one that is undefined."""
    if isinstance(cell, float):
        return f"{cell + 0.0:.12g}" if math.isfinite(cell) else ""
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m-%dT%H:%M:%SZ}"
    return "" if cell is None else str(cell).replace("\r", " ").replace("\0", " ")[:_LONGEST_CELL]


@dataclass(frozen=True)
class Sheet:
    """Column names, and rows of text."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @classmethod
    def of(cls, columns: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Self:
        """Write values as text."""
        return cls(tuple(columns), tuple(tuple(text_of(c) for _, c in zip(columns, row, strict=True)) for row in rows))

    @classmethod
    def parse(cls, content: bytes) -> Self:
        """Read a table back. Raises `ValueError` if it is not one."""
        try:
            columns, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
        except csv.Error as error:
            raise ValueError(str(error)) from None
        sheet = cls(tuple(columns), tuple(tuple(cell.removeprefix("'") for cell in row) for row in rows))
        if any(len(row) != len(columns) for row in rows):
            raise ValueError("its rows differ in length")
        return sheet

    def content(self) -> bytes:
        """The CSV file."""
        stream = io.StringIO()
        guarded = {c: f"'{c}" for c in set().union(*self.rows) if _FORMULA.match(c) and not NUMBER.fullmatch(c)}
        rows = [[guarded.get(cell, cell) for cell in row] for row in self.rows] if guarded else self.rows
        csv.writer(stream, lineterminator="\n").writerows([self.columns, *rows])
        return stream.getvalue().encode()

    def records(self, **matching: str) -> list[dict[str, str]]:
        """The rows that have these values, by column name."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.where(**matching).rows]

    def where(self, **matching: str) -> Self:
        """The table of the rows that have these values."""
        rows = self.rows
        for column, value in matching.items():
            position = self.columns.index(column)
            rows = tuple([row for row in rows if row[position] == value])
        return type(self)(self.columns, rows)
