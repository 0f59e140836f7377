"""Reads one decision's target weights, as a model or a person saves them.

The file may be a tape (see `weights.py`), of which the last date counts. It may also have no dates: a row for each
symbol, one row under a header of symbols, or a JSON object.
"""

import codecs
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real

import numpy as np
import pyarrow as pa

from prereg.marketdata.readers import row_checks, vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.dated_tables import DatedTable, dated_table_in
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.formats.registry import read_grids
from prereg.marketdata.readers.grids import HEAD_ROWS, Grid, cell_text, filled_count, filled_rows
from prereg.marketdata.readers.headers import find_table
from prereg.marketdata.readers.numbers import is_number
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.marketdata.readers.weights import Weights, weights_in
from prereg.protocol import jsontext
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, settings_for

_SIMPLEST_FORM = "The simplest file has the header `symbol,weight`, and then rows such as `SPY,0.6`."
_PAIR_HEADINGS = ("symbol", "weight")
_UNNAMED_SERIES = "0"
"""How pandas heads the values of a Series that has no name."""
_NO_DATE = np.datetime64("1970-01-01")
"""Dates the rows of a table that has no dates, so that it can be read as a tape."""


@dataclass(frozen=True)
class OneDecision:
    """Target weights, as fractions of the portfolio's value, by symbol in upper case."""

    weights: dict[str, float]
    dated: date | None = None
    """The date that the file gives them, if any."""


def read_one_decision(content: bytes, name: str, settings: Sequence[ReadSettings]) -> OneDecision:
    """Read a file's latest weights. `settings` are a protocol's `data.reading`.

    Raises:
        DataError: It has no weights, a weight is no finite number, or a symbol has two.
    """
    try:
        if content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
            return _from_json(content, name)
        own_settings = settings_for(name, settings)
        return _from_grids(read_grids(content, name, own_settings), name, own_settings)
    except DataError as error:
        raise DataError(error.message, f"{error.remedy} {_SIMPLEST_FORM}".strip()) from None


def from_pairs(pairs: Iterable[tuple[object, object]], name: str) -> OneDecision:
    """Check symbols and weights that came from no table. `name` is what messages call them."""
    weights = {}
    for symbol, weight in pairs:
        key = symbol_key(str(symbol))
        if isinstance(weight, bool) or not isinstance(weight, Real) or not math.isfinite(weight):
            raise DataError(f"{name}: the weight of {key} is {weight!r:.40}.", "Give a number, with 0 for no position.")
        if key in weights:
            raise DataError(f"{name}: {key} has two weights.", "Keep one.")
        weights[key] = float(weight)
    return OneDecision(weights)


def _from_json(content: bytes, name: str) -> OneDecision:
    try:
        document = jsontext.load(content)
    except ValueError as error:
        raise DataError(f"{name}: {error}") from None
    assert isinstance(document, dict)
    return from_pairs(document.items(), name)


def _from_grids(grids: list[Grid], name: str, settings: ReadSettings) -> OneDecision:
    if any(_is_dated(row, settings) for grid in grids for row in _head(grid)):
        tape = weights_in(dated_table_in(grids, name, settings))
        return OneDecision(_last_weights(tape), tape.dates[-1].item())
    table = _undated_table(grids, name, settings)
    row_checks.refuse_long_rows(table)
    dates = np.full(len(table.row_numbers), _NO_DATE)
    try:
        tape = weights_in(DatedTable(table, date_position=-1, dates=dates, skipped_rows=()))
    except DataError as error:
        raise DataError(error.message.replace(f" on {_NO_DATE}", ""), error.remedy) from None
    return OneDecision(_last_weights(tape), _date_of_series(grids, name, settings))


def _last_weights(tape: Weights) -> dict[str, float]:
    return dict(zip(tape.symbols, tape.values[-1].tolist(), strict=True))


def _head(grid: Grid) -> list[list[str]]:
    """Return a grid's first rows that are not blank, as text."""
    columns = [column.slice(0, HEAD_ROWS).to_pylist() for column in grid.columns]
    rows = [[cell_text(value) for value in row] for row in zip(*columns, strict=True)]
    return [row for row in rows if any(row)]


def _is_dated(row: Sequence[str], settings: ReadSettings) -> bool:
    """Return whether a row has a date with a number beside it, or is a header with a column of dates."""
    others = [cell for cell in row if not is_date(cell, settings)]
    if len(others) < len(row):
        return any(map(is_number, others))
    ranks = [vocabulary.DATE.get(heading_key(cell)) for cell in row]
    return vocabulary.ORDINARY_DATE_RANK in ranks and not any(map(is_number, row))


def _undated_table(grids: list[Grid], name: str, settings: ReadSettings) -> Table:
    """Return the table of weights without its blank rows."""
    headed = [_with_pair_headings(grid, settings) for grid in grids]
    table = find_table(headed, name, settings, fits=_has_weight_heading)
    if table is None:
        table = find_table(grids, name, settings, fits=_is_one_row_of_numbers)
    if table is None:
        raise DataError(f"{name} has no column headed `weight`, and no single row of weights under their symbols.")
    table = _without_blank_rows(table)
    if not len(table.row_numbers):
        raise DataError(f"{table.name} has a header and no rows.", "To hold only cash, give one symbol the weight 0.")
    return table


def _without_blank_rows(table: Table) -> Table:
    return table.keep_rows(filled_rows(table.columns))


def _has_weight_heading(table: Table) -> bool:
    if filled_count(table.header[-1]) == 1 and len(table.row_numbers) and not any(map(is_number, table.cells(0))):
        return False  # A title, such as "Target weights".
    declared = table.settings.weight_column
    words = {heading_key(declared)} if declared else vocabulary.WEIGHT
    return any(heading_key(heading) in words for heading in table.header[-1])


def _is_one_row_of_numbers(table: Table) -> bool:
    """Return whether a table has one row with numbers, under symbols."""
    filled = _without_blank_rows(table)
    if len(filled.row_numbers) != 1:
        return False
    # Symbols may be whole numbers. A mixture of numbers and words is a row of data, and no header.
    headings = [heading for heading in table.headings if heading]
    is_header = all(map(str.isdigit, headings)) or not any(map(is_number, headings))
    return is_header and any(map(is_number, filled.cells(0)))


def _with_pair_headings(grid: Grid, settings: ReadSettings) -> Grid:
    """Head a grid of two columns as symbols and weights, if it has no header or only that of a pandas Series."""
    name = _series_name(grid, settings)
    if name is not None:
        header = [("symbol", name) if heading_key(name) in vocabulary.WEIGHT else _PAIR_HEADINGS]
        if grid.header:
            return replace(grid, header=header)
        below = [column.slice(1) for column in grid.columns]
        return replace(grid, header=header, columns=below, first_row_number=grid.first_row_number + 1)
    rows = _head(grid)
    if grid.header or len(grid.columns) != len(_PAIR_HEADINGS) or not rows:
        return grid
    label, value = rows[0]
    if label and not is_number(label) and is_number(value):
        return replace(grid, header=[_PAIR_HEADINGS])
    return grid


def _series_name(grid: Grid, settings: ReadSettings) -> str | None:
    """Return the heading of the weights, if the grid is a pandas Series of them. It may be their date."""
    if len(grid.columns) != len(_PAIR_HEADINGS) or not len(grid.columns[0]):
        return None
    label, name = grid.header[-1] if grid.header else [cell_text(column[0].as_py()) for column in grid.columns]
    if label and heading_key(label) not in vocabulary.SYMBOL:
        return None
    if name == _UNNAMED_SERIES or heading_key(name) in vocabulary.WEIGHT or is_date(name, settings):
        return name
    return None


def _date_of_series(grids: list[Grid], name: str, settings: ReadSettings) -> date | None:
    """Return the date by which a Series is named, as the last row of a DataFrame of weights is."""
    heading = _series_name(grids[0], settings)
    if not is_date(heading, settings):
        return None
    day: date = parse_dates(pa.chunked_array([[heading]]), settings, lambda _: f"{name}, row 1")[0].item()
    return day
