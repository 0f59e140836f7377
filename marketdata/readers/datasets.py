"""Reads a point-in-time dataset: a long table, a wide one by symbol, or one that is common to all symbols.

As with prices, only the rows that a request needs are checked.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates
from prereg.marketdata.datasets import DatasetRequest, Records, Values, is_text, lagged_dates
from prereg.marketdata.layout import Mask
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import find_symbol_column, value_positions
from prereg.marketdata.readers.dated_tables import DatedTable, dated_table_in
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.formats.registry import read_grids, unpacked
from prereg.marketdata.readers.formats.stata import STATA_SIGNATURES
from prereg.marketdata.readers.grids import Grid
from prereg.marketdata.readers.headers import find_table
from prereg.marketdata.readers.numbers import is_missing, parse_numbers
from prereg.marketdata.readers.periods import with_period_ends
from prereg.marketdata.readers.tables import Indices, Table
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.marketdata.readers.wording import DESCRIBE_DATES, listing, quoted
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_DATE_WORDS = {**vocabulary.DATE, "yyyymm": 3, "month": 3, "quarter": 4, "year": 5}
_BLANKS = ("", "nan", "NaN", "null", "NULL", "#N/A", "<NA>")
"""The text cells that are missing. `NA` is not, since it is also the code of a region, a country and an exchange."""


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
    table = dated.table
    rows = _rows(dated, request)
    dates = dated.dates[rows.indices]
    available = _availability(table, dataset, rows.indices, dates)

    order = np.lexsort((dates, available, rows.tickers))
    keys = np.stack([rows.tickers, dates.view(np.int64), available.view(np.int64)])[:, order]
    repeats = np.flatnonzero(~np.diff(keys).any(axis=0))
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
        raise DataError(
            f"{table.name} has no value that was available by {request.end}.", "Supply a file that covers the study."
        )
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
    columns = list(grid.columns)
    # Dates without a heading come first, as pandas writes them.
    columns[position or 0] = with_period_ends(columns[position or 0], settings.date_format)
    return replace(grid, columns=columns)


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
        symbol_position = find_symbol_column(dated, others)
        # Under a heading such as `id`, numbers are symbols too if the table has the dataset's columns beside them.
        if symbol_position is None and all(_position_of(table, name) is not None for name in dataset.columns):
            symbol_position = table.find_column(vocabulary.SYMBOL, "symbol_column", others)
        if symbol_position is None:
            return _wide_rows(table, request, others)
        symbols = table.row_symbols(symbol_position)
        tickers = _ticker_numbers(table, symbols.symbols, request)[symbols.codes]

    wanted = tickers >= 0
    positions = {name: _required(table, name) for name in dataset.columns}
    columns = {name: _values(table, [position], wanted, name, request)[0] for name, position in positions.items()}
    return _Rows(np.flatnonzero(wanted), tickers[wanted], columns)


def _wide_rows(table: Table, request: DatasetRequest, positions: Sequence[int]) -> _Rows:
    """Read a column for each symbol. A blank cell is no record, since the row is there for other symbols."""
    name, *more = request.dataset.columns
    if more:
        raise DataError(
            f"{table.name} has no column of symbols, which a dataset of several columns needs.",
            f'Name it with {setting("symbol_column", "HEADING")}, or give the dataset the kind "common".',
        )
    tickers = _ticker_numbers(table, [symbol_key(table.headings[position]) for position in positions], request)
    own = [position for position, ticker in zip(positions, tickers, strict=True) if ticker >= 0]
    values: NDArray[Any] = np.array(_values(table, own, np.ones(len(table.row_numbers), np.bool_), name, request))
    places, indices = np.nonzero(values.astype(np.bool_) if is_text(values) else ~np.isnan(values))
    return _Rows(indices, tickers[tickers >= 0][places], {name: values[places, indices]})


def _ticker_numbers(table: Table, symbols: Sequence[str], request: DatasetRequest) -> Indices:
    """Return the position of each of a file's symbols among the panel's, or -1."""
    numbers = {symbol_key(symbol): number for number, symbol in enumerate(request.symbols)}
    if numbers.keys().isdisjoint(symbols):
        raise DataError(
            f"{table.name} has none of the panel's symbols, {listing(request.symbols)}. It has {listing(symbols)}.",
            f"Spell them as the protocol does, or name their column with {setting('symbol_column', 'HEADING')}.",
            f"dataset {request.name} has none of the panel's symbols",
        )
    return np.array([numbers.get(symbol, -1) for symbol in symbols], np.intp)


def _values(table: Table, positions: Sequence[int], wanted: Mask, name: str, request: DatasetRequest) -> list[Values]:
    """Read the wanted rows of the table's columns that hold the dataset's column `name`."""
    if name in request.text_columns:
        texts = [_texts(table.columns[position]) for position in positions]
        _check_constants(table, name, texts, request)
        return [each[wanted] for each in texts]

    table = table.keep_rows(wanted)
    mark = table.decimal_mark(positions)
    parsed = [parse_numbers(table.columns[position], mark, "fraction") for position in positions]
    has_no_number = all(np.isnan(numbers.values).all() for numbers in parsed)
    if has_no_number and name not in request.numeric and any(numbers.unreadable.size for numbers in parsed):
        return [_texts(table.columns[position]) for position in positions]
    for position, numbers in zip(positions, parsed, strict=True):
        faulty = np.union1d(numbers.unreadable, np.flatnonzero(np.isinf(numbers.values)))
        if faulty.size:
            index = int(faulty[0])
            cell = quoted(table.cells(index)[position])
            raise DataError(
                f"{table.where(index)}: {cell} under {table.headings[position]!r} is not a finite number.",
                'Correct it, or leave it blank. Text is listed in "text_columns", and compared with a quoted constant.',
                f"dataset {request.name} has a cell that is not a number",
            )
    return [numbers.values for numbers in parsed]


def _texts(column: pa.ChunkedArray) -> Values:
    cells = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    texts: Values = pc.if_else(pc.is_in(cells, pa.array(_BLANKS)), None, cells).to_numpy()
    return texts


def _check_constants(table: Table, name: str, texts: Sequence[Values], request: DatasetRequest) -> None:
    """Refuse a constant that no row has, since a misspelt one would quietly match nothing."""
    found = {text for each in texts for text in each.tolist() if text is not None}
    absent = sorted(request.constants.get(name, frozenset()) - found)
    if absent:
        raise DataError(
            f"{table.name}: no row has {absent[0]!r} for {name}; they have {listing(sorted(found))}.",
            "Spell the constant as the file does. Letter case counts.",
            f"dataset {request.name} never has {absent[0]!r} for {name}",
        )


def _availability(table: Table, dataset: Dataset, indices: Indices, dates: Dates) -> Dates:
    """Return when each record became public, given its row in the table and its own date."""
    heading = dataset.available.column
    if heading is None:
        return lagged_dates(dates, dataset.available)
    position = _required(table, heading)
    column = with_period_ends(table.columns[position], table.settings.date_format)
    available = parse_dates(column, table.settings, table.where)[indices]
    undated = indices[np.isnat(available)]
    if undated.size:
        index = int(undated.min())
        found = "blank" if is_missing(column)[index] else f"{quoted(table.cells(index)[position])}, which is no date"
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
