"""Reads a point-in-time dataset: a long table, a wide one by symbol, or one that is common to all symbols.

As with prices, only the rows that a request needs are checked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates
from prereg.marketdata.datasets import DatasetRequest, Records, Values, is_text, lagged_dates, sorting_keys
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import value_positions
from prereg.marketdata.readers.dataset_symbols import row_tickers, ticker_numbers
from prereg.marketdata.readers.dataset_values import column_values
from prereg.marketdata.readers.date_spellings import time_of_day
from prereg.marketdata.readers.dated_tables import DatedTable, dated_table_in
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.formats.registry import read_grids, unpacked
from prereg.marketdata.readers.formats.stata import STATA_SIGNATURES
from prereg.marketdata.readers.grids import Grid
from prereg.marketdata.readers.headers import find_table
from prereg.marketdata.readers.numbers import is_missing
from prereg.marketdata.readers.periods import with_period_ends, with_periods_dated
from prereg.marketdata.readers.tables import Indices, Table
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.marketdata.readers.wording import DESCRIBE_DATES, listing, quoted
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_DATE_WORDS = {**vocabulary.DATE, "yyyymm": 3, "month": 3, "quarter": 4, "year": 5}


@dataclass(frozen=True)
class _Rows:
    """The records that concern the panel, before they are checked. Each array has one value a record."""

    indices: Indices
    """Its row in the table."""
    tickers: Indices
    columns: Mapping[str, Values]


def read_dataset(content: bytes, request: DatasetRequest, reading: Sequence[ReadSettings]) -> Records:
    """Return a file's rows for the requested symbols that were available by the requested end.

    Raises:
        DataError: If a column is absent, no symbol is the panel's, or a row is unreadable, repeated, or available
            before its own date.
    """
    dataset = request.dataset
    dated = _dated_table(content, dataset, settings_for(dataset.file_name, reading))
    dated = _public_by_cutoff(dated, dataset)
    table = dated.table
    rows = _rows(dated, request)
    dates = dated.dates[rows.indices]
    available = _availability(table, dataset, rows.indices, dates)

    keys = sorting_keys(rows.tickers, available, dates)
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    if repeats.size:
        first, second = order[repeats[0] : repeats[0] + 2]
        whose = f"{request.symbols[rows.tickers[first]]} on " if request.symbols else ""
        raise DataError(
            f"{table.where(rows.indices[second])} repeats row {table.row_numbers[rows.indices[first]]}: "
            f"both are for {whose}{dates[first]}, available on {available[first]}.",
            'Keep one. A restatement needs a later availability, in a column named by "available": {"column": ...}.',
        )
    kept = order[available[order] <= np.datetime64(request.end)]
    if not kept.size:
        raise _nothing_available(table, request.end)
    columns = {name: values[kept] for name, values in rows.columns.items()}
    return Records(dataset, rows.tickers[kept], dates[kept], available[kept], columns)


def _dated_table(content: bytes, dataset: Dataset, settings: ReadSettings) -> DatedTable:
    """Find the table and its own dates. A period's name is no date to the price readers, so it is rewritten first."""
    content = unpacked(content, dataset.file_name)
    grids = read_grids(content, dataset.file_name, settings)
    grids = [_with_plain_dates(grid, dataset, settings) for grid in grids]
    dated = dated_table_in(grids, dataset.file_name, _with_date_column(grids, dataset, settings))
    if content.startswith(STATA_SIGNATURES) and (dated.dates == dated.dates.astype("datetime64[M]")).all():
        raise DataError(
            f"{dataset.file_name}: every date is the first of a month, as Stata's months, quarters and years are read.",
            "Export it as CSV, in which 2024m1 stands for that month's last day.",
        )
    return dated


def _public_by_cutoff(dated: DatedTable, dataset: Dataset) -> DatedTable:
    """Leave out the rows that became public after the `until` setting, before any cell of theirs is checked."""
    table = dated.table
    if table.settings.until is None:
        return dated
    heading = dataset.available.column
    available = _release_dates(table, heading) if heading else lagged_dates(dated.dates, dataset.available)
    is_later = available > np.datetime64(table.settings.until)
    if is_later.all():
        raise _nothing_available(table, table.settings.until)
    return replace(dated, table=table.keep_rows(~is_later), dates=dated.dates[~is_later])


def _nothing_available(table: Table, end: date) -> DataError:
    return DataError(f"{table.name} has no value that was available by {end}.", "Supply a file that covers the study.")


def _release_dates(table: Table, heading: str) -> Dates:
    """Read a column of dates or periods, with NaT where a cell is neither.

    A time of day may be after the close, so a cell with any time but midnight gives the next day.
    """
    column = with_period_ends(table.columns[_required(table, heading)], table.settings.date_format)
    dates = parse_dates(column, table.settings, table.where)
    distinct = pc.unique(column)
    clocks = [time_of_day(text, table.settings.date_format) for text in distinct.cast(pa.string()).to_pylist()]
    has_time = np.array([clock.replace(tzinfo=None) != time.min for clock in clocks])
    return np.where(has_time[pc.index_in(column, distinct).to_numpy()], dates + 1, dates)


def _date_position(table: Table, dataset: Dataset) -> int | None:
    """Return the column that is best headed as the rows' own dates."""
    declared = table.settings.date_column
    words = {heading_key(declared): 0} if declared else _DATE_WORDS
    taken = set() if declared else {heading_key(name) for name in (*dataset.columns, dataset.available.column) if name}
    keys = [heading_key(heading) for heading in table.headings]
    ranked = [(words[key], position) for position, key in enumerate(keys) if key in words and key not in taken]
    return min(ranked)[1] if ranked else None


def _headed_table(grid: Grid, dataset: Dataset, settings: ReadSettings) -> Table | None:
    return find_table([grid], grid.name, settings, fits=lambda table: _date_position(table, dataset) is not None)


def _with_plain_dates(grid: Grid, dataset: Dataset, settings: ReadSettings) -> Grid:
    if not grid.columns:
        return grid
    table = _headed_table(grid, dataset, settings)
    position = _date_position(table, dataset) if table else None
    return with_periods_dated(grid, position, settings.date_format)


def _with_date_column(grids: Sequence[Grid], dataset: Dataset, settings: ReadSettings) -> ReadSettings:
    """Name the column of own dates where there is one of availability too, which might be taken for it."""
    if settings.date_column or not dataset.available.column:
        return settings
    for grid in grids:
        table = _headed_table(grid, dataset, settings)
        position = _date_position(table, dataset) if table else None
        if table and position is not None:
            return settings.model_copy(update={"date_column": table.headings[position]})
    return settings


def _position_of(table: Table, heading: str) -> int | None:
    """Return the column with this heading, or else with one that differs only in case, spaces and punctuation."""
    exact = [position for position, each in enumerate(table.headings) if each == heading]
    alike = [position for position, each in enumerate(table.headings) if heading_key(each) == heading_key(heading)]
    found = exact or alike
    if len(found) > 1:
        raise DataError(f"{table.name}: the columns {table.list_headings(found)} could each be {heading}.", "Keep one.")
    return found[0] if found else None


def _required(table: Table, heading: str) -> int:
    position = _position_of(table, heading)
    if position is None:
        raise DataError(
            f"{table.name} has no column {heading!r}; it has {listing(table.headings)}."
            f"{suggestion(heading, table.headings)}",
            "Correct the heading, or the dataset in the protocol.",
        )
    return position


def _rows(dated: DatedTable, request: DatasetRequest) -> _Rows:
    """Tell the table's layout, and read the rows of the panel's symbols."""
    table = dated.table
    dataset = request.dataset
    tickers = np.zeros(len(dated.dates), np.intp)
    if dataset.kind == "per_symbol":
        named = {_position_of(table, name) for name in (*dataset.columns, dataset.available.column) if name}
        others = [position for position in value_positions(dated) if position not in named]
        has_columns = all(_position_of(table, name) is not None for name in dataset.columns)
        of_rows = row_tickers(dated, others, request, is_long=has_columns)
        if of_rows is None:
            return _wide_rows(table, request, others)
        tickers = of_rows

    wanted = tickers >= 0
    limits.DATASET_VALUES.check(int(wanted.sum()) * len(dataset.columns), table.name)
    positions = {name: _required(table, name) for name in dataset.columns}
    columns = {name: column_values(table, [position], wanted, name, request)[0] for name, position in positions.items()}
    for name, position in positions.items():
        _refuse_blank_column(table, position, columns[name])
    return _Rows(np.flatnonzero(wanted), tickers[wanted], columns)


def _refuse_blank_column(table: Table, position: int, values: Values) -> None:
    """Refuse a column that is blank on every row of the file. `values` are those of the panel's rows."""
    if not is_text(values) and np.isnan(values).all() and is_missing(table.columns[position]).all():
        raise DataError(
            f"{table.name}: the column {table.headings[position]!r} is blank on every row.",
            "Export it again with its values, or take it out of the dataset's columns.",
        )


def _wide_rows(table: Table, request: DatasetRequest, positions: Sequence[int]) -> _Rows:
    """Read a column for each symbol. A blank cell is no record, since the row is there for other symbols."""
    name, *more = request.dataset.columns
    if more:
        raise DataError(
            f"{table.name} has no column of symbols, which a dataset of several columns needs.",
            f'Name it with {setting("symbol_column", "HEADING")}, or give the dataset the kind "common".',
        )
    tickers = ticker_numbers(table, [symbol_key(table.headings[position]) for position in positions], request)
    own = [position for position, ticker in zip(positions, tickers, strict=True) if ticker >= 0]
    limits.DATASET_VALUES.check(len(own) * len(table.row_numbers), table.name)
    values: NDArray[Any] = np.array(column_values(table, own, np.ones(len(table.row_numbers), np.bool_), name, request))
    places, indices = np.nonzero(values.astype(np.bool_) if is_text(values) else ~np.isnan(values))
    return _Rows(indices, tickers[tickers >= 0][places], {name: values[places, indices]})


def _availability(table: Table, dataset: Dataset, indices: Indices, dates: Dates) -> Dates:
    """Return when each record became public, given its row in the table and its own date."""
    heading = dataset.available.column
    if heading is None:
        return lagged_dates(dates, dataset.available)
    available = _release_dates(table, heading)[indices]
    undated = indices[np.isnat(available)]
    if undated.size:
        index = int(undated.min())
        position = _required(table, heading)
        is_blank = is_missing(table.columns[position])[index]
        found = "blank" if is_blank else f"{quoted(table.cells(index)[position])}, which is no date"
        raise DataError(
            f"{table.where(index)} has no availability: {heading} is {found}.",
            f"Give the date on which it became public, or remove the row. If the dates are unusual, {DESCRIBE_DATES}.",
        )
    early = np.flatnonzero(available < dates)
    if early.size:
        first = early[0]
        raise DataError(
            f"{table.where(indices[first])} is available on {available[first]}, before its own date, {dates[first]}.",
            "Correct it. A month, a quarter or a year stands for its last day. Date a forecast by when it was made.",
        )
    return available
