"""Tells, by heading and content, which columns of a dated table hold values, symbols or mere remarks.

A table is long if one of its columns names each row's symbol, and wide if each symbol has a column of its own. Files
of prices and tapes of weights come in both forms.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.date_spellings import is_date
from prereg.marketdata.readers.dated_tables import DatedTable, distinct_count
from prereg.marketdata.readers.grids import HEAD_ROWS, cell_texts
from prereg.marketdata.readers.numbers import is_missing, parse_numbers
from prereg.marketdata.readers.vocabulary import heading_key, role_of, symbol_key
from prereg.protocol.errors import DataError

_ROW_COUNTER_HEADING = re.compile(r"|unnamed\d+|index|row|no|nr")
"""Matches the `heading_key` of a column that may only number the rows. It may be empty."""
_MEANT_AS_NUMBER = re.compile(r"\W*\d|#|true$|false$|$", re.I)
"""Matches a cell that is a spoilt number and no remark: `12.5*`, `#DIV/0!`, `TRUE` or a blank."""
_UNIT_AFTER_SYMBOL = re.compile(r"\s*[(\[](?:[%$€£]|USD|EUR|GBP|CHF|JPY)[)\]]$")
_DISTINCT_DATES_PER_WIDE_ROW = 0.75
"""A table with more distinct dates than this share of its rows repeats them too seldom to be taken for long."""


@dataclass(frozen=True)
class WideColumn:
    """One symbol's column in a wide table."""

    symbol: str
    position: int


def value_positions(dated: DatedTable) -> list[int]:
    """Return the positions of all columns but the dates, empty margins and row counters."""
    return [
        position
        for position in range(len(dated.table.headings))
        if position != dated.date_position and not _is_margin_or_counter(dated, position)
    ]


def find_symbol_column(dated: DatedTable, positions: Sequence[int]) -> int | None:
    """Return which of these columns names each row's symbol, or None if the table is not long."""
    table = dated.table
    headed = table.find_column(vocabulary.SYMBOL, "symbol_column", positions)
    if table.settings.symbol_column:
        return headed
    if headed is not None:
        # A heading such as SYM or CODE over numbers may itself be a symbol.
        rank = vocabulary.SYMBOL[heading_key(table.headings[headed])]
        if rank == vocabulary.CERTAIN_SYMBOL_RANK or is_text(table.columns[headed]):
            return headed

    if distinct_count(dated.dates) > _DISTINCT_DATES_PER_WIDE_ROW * len(dated.dates):
        return None
    if headed is not None:
        return headed
    candidates = [
        position
        for position in positions
        if not role_of(table.headings[position]) and _is_mostly_words(table.columns[position])
    ]
    return candidates[0] if len(candidates) == 1 else None


def wide_columns(dated: DatedTable, positions: Sequence[int]) -> list[WideColumn]:
    """Return each of these columns with the symbol that heads it. Remarks and repeats of the dates are left out.

    Raises:
        DataError: If a column has no heading or holds other dates, or none is left.
    """
    table = dated.table
    found = []
    for position in positions:
        if not _is_meant_as_numbers(dated, position):
            continue
        heading = table.headings[position]
        if not heading:
            raise DataError(f"{table.name}: column {position + 1} holds numbers but has no heading.", "Give it one.")
        found.append(WideColumn(symbol_key(_UNIT_AFTER_SYMBOL.sub("", heading)), position))
    if not found:
        raise DataError(f"{table.name} has no column of numbers beside its dates.", "Export the data again.")
    limits.SYMBOLS.check(len(found), table.name)
    return found


def refuse_other_dates(dated: DatedTable, position: int) -> None:
    """Refuse a second column of dates unless it repeats the first, since the values beside it would be misdated."""
    table = dated.table
    if not table.columns[position].equals(table.columns[dated.date_position]):
        raise DataError(
            f"{table.name}: column {position + 1} holds other dates than column {dated.date_position + 1}.",
            "Align the series on one column of dates, or save each in a file of its own.",
        )


def is_text(column: pa.ChunkedArray) -> bool:
    """Return whether a column has words, and no number under either decimal mark."""
    if not pa.types.is_string(column.type) or column.null_count == len(column):
        return False
    # Most columns are numbers, so the first cell is tried, then a sample, and only then the whole.
    if _first_filled_cell(column).replace(".", "", 1).replace(",", "", 1).isdigit():
        return False
    for cells in (_sample(column), column):
        for decimal_mark in ".,":
            numbers = parse_numbers(cells, decimal_mark, "fraction")
            if not numbers.unreadable.size or not np.isnan(numbers.values).all():
                return False
    return True


def _is_margin_or_counter(dated: DatedTable, position: int) -> bool:
    """Return whether a column is headed like a row counter, or not at all, and is one or is empty."""
    heading = dated.table.headings[position]
    if not _ROW_COUNTER_HEADING.fullmatch(heading_key(heading)):
        return False
    if position > dated.date_position and heading.isupper():
        return False  # ROW or NR among the symbols is a ticker.
    column = dated.table.columns[position]
    return _is_distinct_integers(column) or bool(is_missing(column).all())


def _is_distinct_integers(column: pa.ChunkedArray) -> bool:
    values = parse_numbers(column, ".", "plain").values
    return bool((values == np.round(values)).all() and len(np.unique(values)) == len(values))


def _is_mostly_words(column: pa.ChunkedArray) -> bool:
    """Return whether most of a column's distinct cells are not numbers. Some symbols are."""
    distinct = pa.chunked_array([pc.unique(column)])
    for decimal_mark in ".,":
        word_count = parse_numbers(distinct, decimal_mark, "count").unreadable.size
        if 2 * word_count <= len(distinct):
            return False
    return True


def _is_meant_as_numbers(dated: DatedTable, position: int) -> bool:
    """Return whether a column of a wide table is a symbol's, and refuse it if it holds other dates than the table's.

    A column with no number in it still counts if it has a ticker's heading or spoilt numbers, so that its cells are
    reported as faulty and not dropped unseen.
    """
    table = dated.table
    column = table.columns[position]
    if not pa.types.is_date(column.type) and not is_text(column):
        return True
    sample = cell_texts(_sample(column))
    if 2 * sum(is_date(text, table.settings) for text in sample) > len(sample):
        refuse_other_dates(dated, position)
        return False
    heading = table.headings[position]
    if heading_key(heading) in vocabulary.DATE or heading_key(heading) in vocabulary.REMARKS:
        return False
    return heading.isupper() or all(map(_MEANT_AS_NUMBER.match, sample))


def _first_filled_cell(column: pa.ChunkedArray) -> str:
    cell = column[0]
    if not cell.is_valid:
        cell = column[pc.index(column.is_valid(), True).as_py()]
    return str(cell.as_py())


def _sample(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the first cells that are not blank."""
    return column.drop_null().slice(0, HEAD_ROWS)
