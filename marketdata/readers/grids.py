"""Cells as a file has them, with no meaning attached yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

HEAD_ROWS = 100
"""A table's header is looked for in this many rows."""
FORMATS = "Save it as CSV, TSV, xlsx or Parquet."


@dataclass(frozen=True)
class Grid:
    """Cells by column. A blank cell is null, and a column is text unless Parquet stored it as something else."""

    name: str
    columns: Sequence[pa.ChunkedArray]
    labels: Sequence[Sequence[str]] = ()
    """Parquet's column names, a row for each level. Other formats have their header among the cells."""
    uneven: Mapping[int, int] = field(default_factory=dict)
    """The number of cells in each row of a text file that has more or fewer than most rows."""


def texts(column: pa.ChunkedArray) -> list[str]:
    """A few cells as trimmed text."""
    return ["" if cell is None else str(cell).strip() for cell in column.to_pylist()]
