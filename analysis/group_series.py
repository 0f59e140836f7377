"""The two files in which a bundle keeps a sort's groups: their accounts by session, and their counts by decision.

Each has a column for each quantity and group, such as `returns_10`. Groups are numbered from 1, lowest scores first.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import TypeVar

import numpy as np

from prereg.analysis.series_csv import read_dated, write_columns
from prereg.marketdata.bars import Dates, Floats
from prereg.strategies.sorting import GroupAccounts, GroupCounts

Record = TypeVar("Record", GroupAccounts, GroupCounts)


def write_groups(record: Record, dates: Dates) -> bytes:
    """Return the CSV file of a record whose arrays are shaped (dates, groups)."""
    columns: dict[str, Floats] = {}
    for quantity in fields(record):
        by_group = getattr(record, quantity.name).T
        columns.update(zip(_columns(quantity.name, len(by_group)), by_group, strict=True))
    return write_columns(columns, dates)


def read_groups(files: Mapping[str, bytes], file: str, kind: type[Record], n_groups: int) -> tuple[Dates, Record]:
    """Return the dates and the record in `files[file]`. Raises `ValueError` as `read_dated` does."""
    names = [_columns(quantity.name, n_groups) for quantity in fields(kind)]
    dates, columns = read_dated(files, file, [name for of_quantity in names for name in of_quantity])
    return dates, kind(*(np.column_stack([columns[name] for name in of_quantity]) for of_quantity in names))


def _columns(quantity: str, n_groups: int) -> list[str]:
    return [f"{quantity}_{group}" for group in range(1, n_groups + 1)]
