"""Reads a Parquet file into a grid of cells."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.readers.grids import Grid
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

_TWO_LEVEL_NAME = re.compile(r"\('(?P<upper>.*)', '(?P<lower>.*)'\)")
"""How pandas stores the name of a column that has two levels: `('Close', 'AAPL')`."""
_UNNAMED_INDEX = "__index_level_"


def read_parquet(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return one grid. Numbers and dates keep their types, nested columns are left out, and the rest become text."""
    table = _index_first(_read_within_limits(content, name))
    columns = [_as_numbers_dates_or_text(column) for column in table.columns]
    for heading, column in zip(table.column_names, columns, strict=True):
        if pa.types.is_date(column.type):
            _check_years(column, f"{name}, column {heading!r:.60}")
    return [Grid(name, columns, header=_header_rows(table.column_names))]


def _read_within_limits(content: bytes, name: str) -> pa.Table:
    """Read the columns that are not nested, after checking the sizes that the file's metadata declares."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(pa.BufferReader(content))
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    row_count = sum(group.num_rows for group in row_groups)
    limits.ROWS.check(row_count, name)
    limits.COLUMNS.check(metadata.num_columns, name)
    limits.CELLS.check(row_count * metadata.num_columns, name)
    limits.PARQUET_BYTES.check(sum(group.total_byte_size for group in row_groups), name)

    flat_names = [column.name for column in metadata.schema.to_arrow_schema() if not pa.types.is_nested(column.type)]
    # Text stays encoded until it is measured: one long string, repeated, takes no room in the file.
    table = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=flat_names).read(flat_names)
    limits.PARQUET_BYTES.check(sum(map(_decoded_text_bytes, table.columns)), name)
    return table


def _decoded_text_bytes(column: pa.ChunkedArray) -> int:
    """Return the size that a dictionary-encoded column will have once decoded, and 0 for any other column."""
    if not pa.types.is_dictionary(column.type):
        return 0
    total = 0
    for chunk in column.chunks:
        lengths = pc.binary_length(chunk.dictionary).take(chunk.indices)
        total += pc.sum(lengths).as_py() or 0
    return total


def _index_first(table: pa.Table) -> pa.Table:
    """Move two-level columns after the others: pandas stores its dates last, and they are expected on the left."""
    has_two_levels = [name.startswith("('") for name in table.column_names]
    return table.select(sorted(range(table.num_columns), key=lambda position: has_two_levels[position]))


def _as_numbers_dates_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a column to a type that a grid holds. A timestamp becomes the date in its own time zone."""
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column).cast(pa.date32())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_date(column.type):
        return column
    if pa.types.is_decimal(column.type):
        # By way of text, so that each becomes the nearest float.
        return column.cast(pa.string()).cast(pa.float64())
    return column.cast(pa.string())


def _check_years(dates: pa.ChunkedArray, where: str) -> None:
    """Refuse dates that Parquet can hold and Python cannot."""
    try:
        pc.min_max(dates).as_py()
    except OverflowError:
        raise DataError(f"{where}: a date is outside the years 1 to 9999.", "Correct it, or its unit.") from None


def _header_rows(column_names: Sequence[str]) -> list[list[str]]:
    """Return the names as one header row, or as two if any has two levels. A name of one level then fills both."""
    names = ["" if name.startswith(_UNNAMED_INDEX) else name.strip() for name in column_names]
    if not any(map(_TWO_LEVEL_NAME.fullmatch, names)):
        return [names]
    upper = []
    lower = []
    for name in names:
        levels = _TWO_LEVEL_NAME.fullmatch(name)
        if levels:
            upper.append(levels["upper"])
            lower.append(levels["lower"])
        else:
            upper.append(name)
            lower.append(name)
    return [upper, lower]
