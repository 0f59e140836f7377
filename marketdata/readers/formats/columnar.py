"""Reads Parquet and Feather files, which store typed columns, into a grid of cells."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.readers.formats.feather_size import unpacked_sizes
from prereg.marketdata.readers.grids import Grid
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings

_TWO_LEVEL_NAME = re.compile(r"\('(?P<upper>.*)', '(?P<lower>.*)'\)")
"""How pandas stores the name of a column that has two levels: `('Close', 'AAPL')`."""
_UNNAMED_INDEX = "__index_level_"
_PERIODS = "pandas.period"
_VIEW = np.dtype([("length", "<u4"), ("place", "V12")])


def read_parquet(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return the one grid of a Parquet file."""
    return [typed_grid(parquet_table(content, name), name)]


def read_feather(content: bytes, name: str, settings: ReadSettings) -> list[Grid]:
    """Return the one grid of a Feather file, which is Arrow's own file format. Nested columns are left out."""
    from pyarrow import dataset

    file = dataset.IpcFileFormat().make_fragment(pa.py_buffer(content))
    limits.check_table(file.count_rows(), len(file.physical_schema), name)
    limits.COLUMNAR_BYTES.check(sum(unpacked_sizes(content)), name)
    table = pa.ipc.open_file(content).read_all()
    # Arrow trusts the offsets in this format, and would read outside the file if they were damaged.
    table.validate(full=True)
    table = table.select(
        [position for position, field in enumerate(table.schema) if not pa.types.is_nested(field.type)]
    )
    check_decoded_size(table, name)
    return [typed_grid(table, name)]


def typed_grid(table: pa.Table, name: str) -> Grid:
    """Return a table's grid. Numbers and dates keep their types, and the rest become text."""
    table = _index_first(table)
    columns = []
    for field, column in zip(table.schema, table.columns, strict=True):
        where = f"{name}, column {field.name!r:.60}"
        frequency = _period_frequency(field)
        if frequency:
            column = _period_ends(column, frequency, where)
        columns.append(_as_numbers_dates_or_text(column, where))
    return Grid(name, columns, header=_header_rows(table.column_names))


def parquet_table(content: bytes, name: str) -> pa.Table:
    """Read the columns that are not nested, after checking the sizes that the file's metadata declares."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(pa.BufferReader(content))
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    row_count = sum(group.num_rows for group in row_groups)
    limits.check_table(row_count, metadata.num_columns, name)
    limits.COLUMNAR_BYTES.check(sum(group.total_byte_size for group in row_groups), name)

    flat_names = [column.name for column in metadata.schema.to_arrow_schema() if not pa.types.is_nested(column.type)]
    # Text stays encoded until it is measured: one long string, repeated, takes no room in the file.
    table = parquet.ParquetFile(pa.BufferReader(content), read_dictionary=flat_names).read(flat_names)
    check_decoded_size(table, name)
    return table


def check_decoded_size(table: pa.Table, name: str) -> None:
    """Refuse a table whose text would be too large once each row has its own copy."""
    limits.COLUMNAR_BYTES.check(sum(map(_decoded_text_bytes, table.columns)), name)


def _decoded_text_bytes(column: pa.ChunkedArray) -> int:
    """Return the size that a column whose rows share their text will have once decoded, and 0 for any other."""
    if column.type in (pa.string_view(), pa.binary_view()):
        return sum(map(_viewed_bytes, column.chunks))
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    total = 0
    for chunk in column.chunks:
        lengths = pc.binary_length(chunk.dictionary.cast(pa.large_binary())).take(chunk.indices)
        total += pc.sum(lengths).as_py() or 0
    return total


def _viewed_bytes(views: pa.Array) -> int:
    """Return the length of all the text in an array of views, which Arrow has no function for."""
    return int(np.frombuffer(views.buffers()[1] or b"", _VIEW, len(views))["length"].sum())


def _index_first(table: pa.Table) -> pa.Table:
    """Move two-level columns after the others: pandas stores its dates last, and they are expected on the left."""
    has_two_levels = [name.startswith("('") for name in table.column_names]
    return table.select(sorted(range(table.num_columns), key=lambda position: has_two_levels[position]))


def _period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a column of pandas' periods. Arrow knows their type only once pandas has used it."""
    if getattr(field.type, "extension_name", None) == _PERIODS:
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _PERIODS.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def _period_ends(periods: pa.ChunkedArray, frequency: str, where: str) -> pa.ChunkedArray:
    """Return the last day of each period, which is stored as a count of periods from 1970."""
    import pandas as pd

    ordinals = periods.cast(pa.int64())
    distinct = pc.unique(ordinals).drop_null()
    try:
        days = pd.PeriodIndex.from_ordinals(distinct.to_numpy(), freq=frequency).asfreq("D", how="END")
    except ValueError:
        raise DataError(f"{where}: periods of {frequency!r:.20} cannot be read.", "Save them as dates.") from None
    ends = pa.array(days.to_timestamp().to_numpy().astype("datetime64[D]"))
    return pa.chunked_array([ends]).take(pc.index_in(ordinals, distinct))


def _as_numbers_dates_or_text(column: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """Convert a column to a type that a grid holds."""
    if pa.types.is_dictionary(column.type) and pa.types.is_primitive(column.type.value_type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        return _as_dates_or_text(column, where)
    if pa.types.is_date(column.type):
        _check_years(column, where)
        return column
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return column
    if pa.types.is_decimal(column.type):
        # By way of text, so that each becomes the nearest float.
        return column.cast(pa.string()).cast(pa.float64())
    return column.cast(pa.string())


def _as_dates_or_text(timestamps: pa.ChunkedArray, where: str) -> pa.ChunkedArray:
    """Return dates if all are midnights in their own time zone. Others become text, with their times and offsets."""
    encoded = timestamps.combine_chunks().dictionary_encode()
    distinct = encoded.dictionary
    local_times = pc.local_timestamp(distinct)
    cells = local_times.cast(pa.date32())
    _check_years(cells, where)
    if not cells.cast(local_times.type).equals(local_times):
        cells = distinct.cast(pa.string())
    return pa.chunked_array([cells]).take(encoded.indices)


def _check_years(dates: pa.ChunkedArray, where: str) -> None:
    """Refuse dates that Arrow can hold and Python cannot."""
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
