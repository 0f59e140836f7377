"""A Parquet file, as a grid of cells."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.readers.grids import Grid
from prereg.protocol.errors import DataError


def read_parquet(content: bytes, name: str) -> Grid:
    """Numbers and dates keep their types, and anything else becomes text. Nested columns are left out."""
    from pyarrow import parquet

    about = parquet.read_metadata(pa.BufferReader(content))
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    limits.ROWS.check(rows, name)
    limits.COLUMNS.check(about.num_columns, name)
    limits.CELLS.check(rows * about.num_columns, name)
    limits.PARQUET_BYTES.check(sum(group.total_byte_size for group in groups), name)
    flat = [column.name for column in about.schema.to_arrow_schema() if not pa.types.is_nested(column.type)]
    # Text stays encoded until it is measured: one long string, repeated, takes no room in the file.
    table = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=flat).read(flat)
    limits.PARQUET_BYTES.check(sum(map(_text_bytes, table.columns)), name)
    # pandas stores its index last, and two-level headers are read from the dates rightwards.
    table = table.select(sorted(range(table.num_columns), key=lambda at: table.field(at).name.startswith("('")))
    columns = [_plain(column) for column in table.columns]
    for heading, column in zip(table.column_names, columns, strict=True):
        if pa.types.is_date(column.type):
            _check_years(column, f"{name}, column {heading!r:.60}")
    return Grid(name, columns, _levels(table.column_names))


def _check_years(dates: pa.ChunkedArray, where: str) -> None:
    """Parquet can hold dates that Python cannot."""
    try:
        pc.min_max(dates).as_py()
    except OverflowError:
        raise DataError(f"{where}: a date is outside the years 1 to 9999.", "Correct it, or its unit.") from None


def _text_bytes(column: pa.ChunkedArray) -> int:
    chunks = column.chunks if pa.types.is_dictionary(column.type) else []
    return sum(pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0 for chunk in chunks)


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column).cast(pa.date32())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type) or pa.types.is_date(column.type):
        return column
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    return column.cast(pa.string())


def _levels(names: Sequence[str]) -> list[list[str]]:
    """pandas stores two levels of columns as `('Close', 'AAPL')`, and an unnamed index as `__index_level_0__`."""
    names = ["" if name.startswith("__index_level_") else name.strip() for name in names]
    pairs = [re.fullmatch(r"\('(.*)', '(.*)'\)", name) for name in names]
    if not any(pairs):
        return [names]
    return [[pair[level] if pair else name for pair, name in zip(pairs, names, strict=True)] for level in (1, 2)]
