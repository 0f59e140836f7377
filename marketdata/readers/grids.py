"""The grid: a file's cells, before any is taken for a heading, a date or a number. Every format is read into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

HEAD_ROWS = 100
"""How many rows are sampled to find a file's separator, its header and the kind of each column."""


@dataclass(frozen=True)
class Grid:
    """Cells by column. A blank cell is null, and a column is text unless the format stores numbers or dates."""

    name: str
    """What messages call it: the file's name, with the sheet's if it has one."""
    columns: Sequence[pa.ChunkedArray]
    header: Sequence[Sequence[str]] = ()
    """The column names, a row for each level, if the format stores them apart from the cells as Parquet does."""
    uneven_rows: Mapping[int, int] = field(default_factory=dict)
    """The number of cells in each row that has more or fewer than most rows, by its index in the file from 0."""
    first_row_number: int = 1
    """Where in the file its first row is. That is further down if it is one of several tables."""


class MalformedFileError(Exception):
    """A file begins like one of some format, but that format's reader cannot open it."""


def cell_text(value: object) -> str:
    """Return a cell's value as trimmed text. A blank cell gives ''."""
    return "" if value is None else str(value).strip()


def cell_texts(column: pa.ChunkedArray) -> list[str]:
    """Return each cell as trimmed text. This is slow, so it suits samples and small tables."""
    return [cell_text(value) for value in column.to_pylist()]


def filled_rows(columns: Sequence[pa.ChunkedArray]) -> NDArray[np.bool_]:
    """Return which rows have a cell that is not null. There must be a column."""
    is_filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        is_filled |= np.asarray(column.is_valid())
    return is_filled


def filled_count(cells: Sequence[str]) -> int:
    """Return how many of a row's cells are not blank."""
    return sum(map(bool, cells))


def filled_width(cells: Sequence[str]) -> int:
    """Return the number of a row's cells up to the last that is not blank."""
    return max((position + 1 for position, cell in enumerate(cells) if cell), default=0)
