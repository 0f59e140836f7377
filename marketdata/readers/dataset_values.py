"""Reads the cells of a dataset's columns, as numbers or as text."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata.datasets import DatasetRequest, Values
from prereg.marketdata.layout import Mask
from prereg.marketdata.readers import crsp
from prereg.marketdata.readers.numbers import parse_numbers
from prereg.marketdata.readers.tables import Table
from prereg.marketdata.readers.wording import listing, quoted
from prereg.protocol.errors import DataError

_BLANKS = ("", "nan", "NaN", "null", "NULL", "#N/A", "<NA>")
"""The text cells that are missing. `NA` is not, since it is also the code of a region, a country and an exchange."""


def column_values(
    table: Table, positions: Sequence[int], wanted: Mask, name: str, request: DatasetRequest
) -> list[Values]:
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
    is_crsp = crsp.is_crsp(table.headings)
    for position, numbers in zip(positions, parsed, strict=True):
        unreadable = numbers.unreadable
        if is_crsp:
            unreadable = unreadable[~_is_letter_code(table.columns[position].take(unreadable))]
        faulty = np.union1d(unreadable, np.flatnonzero(np.isinf(numbers.values)))
        if faulty.size:
            index = int(faulty[0])
            cell = quoted(table.cells(index)[position])
            raise DataError(
                f"{table.where(index)}: {cell} under {table.headings[position]!r} is not a finite number.",
                'Correct it, or leave it blank. Text is listed in "text_columns", and compared with a quoted constant.',
                f"dataset {request.name} has a cell that is not a number",
            )
    if is_crsp:
        return [crsp.decoded(name, numbers.values) for numbers in parsed]
    return [numbers.values for numbers in parsed]


def _texts(column: pa.ChunkedArray) -> Values:
    trimmed = pc.utf8_trim_whitespace(pc.cast(column, pa.string()))
    # Arrow's own normalisation leaves accents uncomposed before its version 26.
    distinct = pc.unique(trimmed).drop_null()
    composed = pa.array([unicodedata.normalize("NFC", text) for text in distinct.to_pylist()], pa.string())
    cells = pc.take(composed, pc.index_in(trimmed, distinct))
    texts: Values = pc.if_else(pc.is_in(cells, pa.array(_BLANKS)), None, cells).to_numpy()
    return texts


def _check_constants(table: Table, name: str, texts: Sequence[Values], request: DatasetRequest) -> None:
    """Refuse a constant that no row has, or that some spell otherwise. Those rows would quietly fail to match."""
    found = {text for each in texts for text in each.tolist() if text is not None}
    constants = request.constants.get(name, frozenset())
    absent = sorted(constants - found)
    if absent:
        raise DataError(
            f"{table.name}: no row has {absent[0]!r} for {name}; they have {listing(sorted(found))}.",
            "Spell the constant as the file does. Letter case counts.",
            f"dataset {request.name} never has {absent[0]!r} for {name}",
        )
    constant_like = {_folded(constant): constant for constant in constants}
    for text in sorted(found - constants):
        if _folded(text) in constant_like:
            raise DataError(
                f"{table.name}: {name} is {text!r} on some rows, and {constant_like[_folded(text)]!r} on others.",
                "Spell them alike. If they do differ, compare the column with each in some expression.",
                f"dataset {request.name} spells a value of {name} in two ways",
            )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _is_letter_code(cells: pa.ChunkedArray) -> Mask:
    """Return whether each cell is one of SAS's special missing values: a letter, such as `Z` or Stata's `.z`."""
    matches: Mask = pc.match_substring_regex(cells.cast(pa.string()), r"^\s*\.?[A-Za-z]\s*$").to_numpy().astype(bool)
    return matches
