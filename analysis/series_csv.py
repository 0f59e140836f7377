"""Writes and reads CSV files of floats, with or without a `date` column, so that every number reads back exactly.

Arrays pass to and from pyarrow as raw buffers, because its own converters import pandas.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from prereg.marketdata.bars import Dates, Floats

_DATE = "date"
_LONGEST_QUOTED_ERROR = 200


def write_columns(columns: Mapping[str, Floats], dates: Dates | None = None) -> bytes:
    """Return a CSV file of equally long columns. Dates, if given, come first."""
    arrays = {}
    if dates is not None:
        arrays[_DATE] = _to_arrow(dates, pa.date32(), np.int32)
    for name, values in columns.items():
        arrays[name] = _to_arrow(values, pa.float64(), np.float64)
    table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
    sink = pa.BufferOutputStream()
    sink.write(_header(list(arrays)))  # pyarrow would put quotes round the names.
    csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
    return bytes(sink.getvalue())


def has_column(content: bytes, name: str) -> bool:
    """Return whether a file's header names a column."""
    return name.encode() in content[: content.find(b"\n")].split(b",")


def read_dated(files: Mapping[str, bytes], file: str, names: Sequence[str]) -> tuple[Dates, dict[str, Floats]]:
    """Return the dates and the named columns of `files[file]`.

    Raises:
        ValueError: Unless the file has exactly these columns after its dates, the dates ascend, and every number is
            finite. The message starts with the file's name.
    """
    table = _read_table(files, file, [_DATE, *names])
    days = _to_numpy(table[_DATE], np.int32).astype(np.int64)
    if (np.diff(days) <= 0).any():
        raise ValueError(f"{file} has dates that do not ascend.")
    columns = {name: _to_numpy(table[name], np.float64) for name in names}
    if not all(np.isfinite(values).all() for values in columns.values()):
        raise ValueError(f"{file} has a value that is not a finite number.")
    return days.astype("datetime64[D]"), columns


def read_draws(files: Mapping[str, bytes], file: str, names: Sequence[str], draws: int) -> dict[str, Floats]:
    """Return the named columns of `files[file]`, which has a row for each random draw. An undefined value is NaN.

    Raises:
        ValueError: Unless the file has exactly these columns and this many rows. The message starts with its name.
    """
    table = _read_table(files, file, names)
    if len(table) != draws:
        raise ValueError(f"{file} does not hold the protocol's {draws} draws.")
    return {name: _to_numpy(table[name], np.float64) for name in names}


def _header(names: Sequence[str]) -> bytes:
    return ",".join(names).encode() + b"\n"


def _read_table(files: Mapping[str, bytes], file: str, names: Sequence[str]) -> pa.Table:
    """Parse a file that has exactly this header and no blank cell, into a table with one chunk in each column."""
    if file not in files:
        raise ValueError(f"{file} is missing.")
    if not files[file].startswith(_header(names)):
        raise ValueError(f"{file} does not have that series' columns.")
    types = {name: pa.date32() if name == _DATE else pa.float64() for name in names}
    try:
        return csv.read_csv(
            pa.BufferReader(files[file]),
            read_options=csv.ReadOptions(use_threads=False),
            convert_options=csv.ConvertOptions(column_types=types, null_values=[]),
        ).combine_chunks()
    except (ValueError, pa.ArrowException) as error:
        raise ValueError(f"{file} is malformed: {str(error)[:_LONGEST_QUOTED_ERROR]!r}.") from None


def _to_arrow(values: Floats | Dates, arrow_type: pa.DataType, raw_type: type[np.generic]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(values).astype(raw_type))
    return pa.Array.from_buffers(arrow_type, len(values), [None, buffer])  # The first buffer would mark nulls.


def _to_numpy(column: pa.ChunkedArray, raw_type: type[np.generic]) -> NDArray[Any]:
    if len(column) == 0:
        return np.empty(0, raw_type)
    _, buffer = column.chunk(0).buffers()
    return np.frombuffer(buffer, raw_type, len(column))
