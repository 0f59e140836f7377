"""Reads a tape that was made elsewhere: a table of target weights by decision date and symbol.

A wide tape has a column for each symbol. A long tape has a column of symbols and a column of weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import find_symbol_column, value_positions, wide_columns
from prereg.marketdata.readers.dated_tables import DatedTable, read_dated_table
from prereg.marketdata.readers.grids import cell_texts
from prereg.marketdata.readers.numbers import parse_numbers
from prereg.marketdata.readers.tables import Indices, Table
from prereg.marketdata.readers.wording import quoted
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_LARGEST_USUAL_GROSS = 3
"""Numbers under a heading with % that never add up to more than this on a date are more likely fractions."""


@dataclass(frozen=True)
class Weights:
    """Target weights by decision date and symbol, both ascending. Symbols are in upper case."""

    dates: Dates
    symbols: tuple[str, ...]
    values: Floats
    """Fractions of the portfolio's value, in shape (dates, symbols)."""


@dataclass(frozen=True)
class _WeightColumn:
    """A column of weights."""

    position: int
    symbol_codes: Indices
    """For each row, the index of the symbol whose weight it holds. In a wide tape they are all the same."""


@dataclass(frozen=True)
class _TapeLayout:
    """A tape's symbols in ascending order, and the columns that hold their weights."""

    symbols: Sequence[str]
    columns: Sequence[_WeightColumn]


def read_weights(content: bytes, name: str, settings: Sequence[ReadSettings]) -> Weights:
    """Read a tape. A symbol that a long tape leaves out on a date has weight 0.

    Args:
        content: The file's bytes.
        name: The file's name.
        settings: A protocol's `data.reading`, of which the entries that match `name` apply.

    Raises:
        DataError: If a weight is blank or no finite number, a symbol has two different weights on one date, or
            fractions stand under a heading that says percent.
    """
    return weights_in(read_dated_table(content, name, settings_for(name, settings)))


def weights_in(dated: DatedTable) -> Weights:
    """Do as `read_weights` does, for a file whose table has been found."""
    table = dated.table
    layout = _find_tape_layout(dated)
    dates, date_codes = np.unique(dated.dates, return_inverse=True)
    limits.check_matrix(len(dates), len(layout.symbols), table.name)
    decimal_mark = table.decimal_mark([column.position for column in layout.columns])

    matrix = np.full((len(dates), len(layout.symbols)), np.nan)
    for column in layout.columns:
        weights = _parse_weights(table, column.position, decimal_mark)
        earlier = matrix[date_codes, column.symbol_codes]
        matrix[date_codes, column.symbol_codes] = weights
        conflicts_with_column = ~np.isnan(earlier) & (earlier != weights)
        # Of two rows with one date and symbol, only one weight was stored. If they differ, the other shows it.
        conflicts_with_row = matrix[date_codes, column.symbol_codes] != weights
        conflicts = np.flatnonzero(conflicts_with_column | conflicts_with_row)
        if conflicts.size:
            index = int(conflicts[0])
            symbol = layout.symbols[column.symbol_codes[index]]
            raise DataError(
                f"{table.where(index)}: {symbol} has two different weights on {dated.dates[index]}.",
                "Keep one weight for each date and symbol, and one strategy to a tape.",
            )
    # Adding zero turns -0.0 into 0.0, so that equal tapes have equal bytes.
    values = np.nan_to_num(matrix) + 0.0
    _refuse_fractions_under_percent(table, layout, values)
    return Weights(dates, tuple(layout.symbols), values)


def _refuse_fractions_under_percent(table: Table, layout: _TapeLayout, values: Floats) -> None:
    """Refuse weights that only a heading made percentages, if that leaves the account almost empty on every date."""
    positions = [column.position for column in layout.columns]
    if not all("%" in table.headings[position] for position in positions):
        return
    gross = np.abs(values).sum(axis=1).max()
    if not 0 < 100 * gross <= _LARGEST_USUAL_GROSS:
        return
    if not any("%" in cell for position in positions for cell in cell_texts(table.columns[position])):
        raise DataError(
            f"{table.name}: read as percent, as {table.headings[positions[0]]!r} says, the weights come to at most "
            f"{100 * gross:.3g}% of the account. A spreadsheet stores a cell that it shows as 60% as 0.6.",
            "If they are fractions, take the % out of the heading. If they are percent, write % after each in a CSV.",
        )


def _find_tape_layout(dated: DatedTable) -> _TapeLayout:
    positions = value_positions(dated)
    symbol_position = find_symbol_column(dated, positions)
    if symbol_position is None:
        return _wide_tape(dated, positions)
    positions.remove(symbol_position)
    return _long_tape(dated.table, symbol_position, positions)


def _wide_tape(dated: DatedTable, positions: Sequence[int]) -> _TapeLayout:
    columns = wide_columns(dated, positions)
    symbols = sorted({column.symbol for column in columns})
    code_of_symbol = {symbol: code for code, symbol in enumerate(symbols)}
    weight_columns = []
    for column in columns:
        symbol_codes = np.broadcast_to(code_of_symbol[column.symbol], dated.dates.shape)
        weight_columns.append(_WeightColumn(column.position, symbol_codes))
    return _TapeLayout(symbols, weight_columns)


def _long_tape(table: Table, symbol_position: int, other_positions: Sequence[int]) -> _TapeLayout:
    weight_position = table.find_column(vocabulary.WEIGHT, "weight_column", other_positions)
    if weight_position is None:
        raise DataError(
            f"{table.name}: none of {table.list_headings(other_positions)} is known to hold weights.",
            f"Name the column with {setting('weight_column', 'HEADING')}.",
        )
    row_symbols = table.row_symbols(symbol_position)
    return _TapeLayout(row_symbols.names, [_WeightColumn(weight_position, row_symbols.codes)])


def _parse_weights(table: Table, position: int, decimal_mark: str) -> Floats:
    """Return a column's weights as fractions. A `%` in a cell, or in the heading, means percent."""
    heading = table.headings[position]
    if "%" in heading:
        weights = parse_numbers(table.columns[position], decimal_mark, "percent").values / 100
    else:
        weights = parse_numbers(table.columns[position], decimal_mark, "fraction").values
    faulty = np.flatnonzero(~np.isfinite(weights))
    if faulty.size:
        index = int(faulty[0])
        cell = table.cells(index)[position]
        found = quoted(cell) if cell else "blank"
        raise DataError(
            f"{table.where(index)}: the weight under {heading!r} is {found}.",
            "Write a number for every weight, with 0 for no position. A blank never means that a position is kept.",
        )
    return weights
