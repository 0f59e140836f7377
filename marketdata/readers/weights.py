"""Tapes of target weights that were made elsewhere, wide or long."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dated import Dated, read_dated
from prereg.marketdata.readers.layouts import find_symbol_column, value_positions, wide_columns
from prereg.marketdata.readers.numbers import parse_numbers
from prereg.marketdata.readers.tables import Rows, Table, listing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for


@dataclass(frozen=True)
class Weights:
    """Target weights by decision date and symbol, both ascending. Symbols are in upper case."""

    dates: Dates
    symbols: tuple[str, ...]
    values: Floats


def read_weights(content: bytes, name: str, settings: Sequence[ReadSettings]) -> Weights:
    """Read a tape. A symbol that a long tape leaves out on a date has weight 0, and a blank weight is refused."""
    dated = read_dated(content, name, settings_for(name, settings))
    table = dated.table
    symbols, entries = _entries(dated)
    dates, date_codes = np.unique(dated.dates, return_inverse=True)
    limits.check_matrix(len(dates), len(symbols), name)
    mark = table.decimal([position for position, _ in entries])
    values = np.full((len(dates), len(symbols)), np.nan)
    for position, codes in entries:
        weights = _weights(table, position, mark)
        earlier = values[date_codes, codes]
        values[date_codes, codes] = weights
        later = values[date_codes, codes]
        if (clashes := np.flatnonzero((later != weights) | (~np.isnan(earlier) & (earlier != weights)))).size:
            index = int(clashes[0])
            raise DataError(
                f"{table.where(index)}: {symbols[codes[index]]} has two different weights on {dated.dates[index]}.",
                "Keep one weight for each date and symbol, and one strategy to a tape.",
            )
    return Weights(dates, tuple(symbols), np.nan_to_num(values) + 0.0)


def _entries(dated: Dated) -> tuple[list[str], list[tuple[int, Rows]]]:
    """The symbols, and each column of weights with the symbol of each of its rows."""
    table = dated.table
    positions = value_positions(dated)
    symbol_position = find_symbol_column(dated, positions)
    if symbol_position is None:
        columns = wide_columns(dated, positions)
        places = {symbol: place for place, symbol in enumerate(sorted({symbol for symbol, _ in columns}))}
        return list(places), [(at, np.broadcast_to(places[symbol], dated.dates.shape)) for symbol, at in columns]
    positions.remove(symbol_position)
    position = table.find(vocabulary.WEIGHT, "weight_column", positions)
    if position is None:
        raise DataError(
            f"{table.name}: none of {listing([table.headings[i] for i in positions])} is known to hold weights.",
            f"Name the column with {setting('weight_column', 'HEADING')}.",
        )
    symbols, codes = table.symbols(symbol_position)
    return symbols, [(position, codes)]


def _weights(table: Table, position: int, mark: str) -> Floats:
    heading = table.headings[position]
    if "%" in heading:
        weights = parse_numbers(table.columns[position], mark, "percent").values / 100
    else:
        weights = parse_numbers(table.columns[position], mark, "fraction").values
    if (wrong := np.flatnonzero(~np.isfinite(weights))).size:
        cell = table.cells(int(wrong[0]))[position]
        raise DataError(
            f"{table.where(int(wrong[0]))}: the weight under {heading!r} is {repr(cell[:60]) if cell else 'blank'}.",
            "Write a number for every weight, with 0 for no position. A blank never means that a position is kept.",
        )
    return weights
