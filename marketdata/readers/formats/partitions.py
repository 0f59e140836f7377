"""Joins the parts of a partitioned Parquet table, whose folders are named like `symbol=AAA` or `date=2024-01-02`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.formats.columnar import parquet_table
from prereg.marketdata.readers.formats.registry import PARQUET, reading_faults
from prereg.marketdata.readers.vocabulary import heading_key

_BLANK = "__HIVE_DEFAULT_PARTITION__"
_CALENDAR_KEYS = ("year", "quarter", "month", "week", "day")
"""These only sort the rows into folders, unless a year, a month and a day are all that dates them."""


@dataclass(frozen=True)
class Part:
    """One file of a partitioned table."""

    name: str
    """A path that ends in its partition's folders and its own name."""
    content: bytes


def is_partition(folder_name: str) -> bool:
    """Return whether a folder is named as a partition is."""
    return "=" in folder_name[1:]


def is_part(name: str) -> bool:
    """Return whether the file at this path is Parquet in a partition's folder."""
    path = PurePosixPath(name)
    return path.suffix.lower() in PARQUET.suffixes and is_partition(path.parent.name)


def table_folder(name: str) -> str:
    """Return the path of the folder that holds the partitions above a file."""
    folder = PurePosixPath(name).parent
    while is_partition(folder.name):
        folder = folder.parent
    return str(folder)


def partition_keys(name: str) -> dict[str, str | None]:
    """Return the columns that a part's folders stand for. Values stay text, so that a symbol keeps its zeros."""
    keys: dict[str, str | None] = {}
    for folder in PurePosixPath(name).parent.relative_to(table_folder(name)).parts:
        key, _, value = folder.partition("=")
        keys[unquote(key)] = None if value == _BLANK else unquote(value)
    calendar = {key.lower(): keys.pop(key) for key in list(keys) if key.lower() in _CALENDAR_KEYS}
    if {"year", "month", "day"} <= set(calendar):
        keys.setdefault("day", f"{calendar['year']}-{calendar['month']}-{calendar['day']}")
    return keys


def join_parts(parts: Iterable[Part], name: str) -> bytes:
    """Return the whole table as a Feather file, with a column for each of the `partition_keys`.

    Raises:
        DataError: If a part cannot be read, the parts' types disagree, or the table is too large.
    """
    tables = []
    row_count = 0
    unpacked_bytes = 0
    for part in parts:
        with reading_faults(part.name):
            table = _with_keys(parquet_table(part.content, part.name), partition_keys(part.name))
        row_count += table.num_rows
        unpacked_bytes += table.nbytes
        limits.check_table(row_count, table.num_columns, name)
        limits.COLUMNAR_BYTES.check(unpacked_bytes, name)
        tables.append(table)

    with reading_faults(name):
        whole = pa.concat_tables(tables, promote_options="permissive")
        file = pa.BufferOutputStream()
        with pa.ipc.new_file(file, whole.schema) as writer:
            writer.write_table(whole)
        return bytes(file.getvalue())


def _with_keys(table: pa.Table, keys: Mapping[str, str | None]) -> pa.Table:
    """Add the keys that the part does not hold itself, and decode its text, which each part encodes in its own way."""
    columns = {name: _decoded(column) for name, column in zip(table.column_names, table.columns, strict=True)}
    has_dates = any(heading_key(name) in vocabulary.DATE for name in columns)
    has_dates = has_dates or any(pa.types.is_temporal(column.type) for column in columns.values())
    for key, value in keys.items():
        if key not in columns and not (key == "day" and has_dates):
            columns[key] = pa.repeat(pa.scalar(value, pa.string()), table.num_rows)
    return pa.table(columns)


def _decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
