"""Divides a table's rows among the securities that they belong to.

A permanent identifier, such as CRSP's PERMNO, outranks a ticker: firms change tickers, and tickers change firms.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.bars import Dates
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import is_text
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.series import TickerSpell
from prereg.marketdata.readers.tables import Indices, Labels, Table
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key

_GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.' ]\d{3})+")
"""Matches a whole number as a spreadsheet may display it, such as `10,001`."""


@dataclass(frozen=True)
class SecurityRows:
    """The rows of a table that belong to one security, in ascending order of date."""

    symbol: str
    """'' if the table has no column of symbols."""
    indices: Indices | slice
    """A slice if the rows are already together and in order, as in many files. Their values are then not copied."""
    dates: Dates
    row_numbers: Indices
    tickers: Sequence[TickerSpell] = ()


def find_identifier(table: Table, positions: Sequence[int]) -> tuple[int, ...]:
    """Return the columns that together make the best permanent identifier, or none."""
    return next(iter(identifiers_among(table, positions)), ())


def identifiers_among(table: Table, positions: Sequence[int]) -> list[tuple[int, ...]]:
    """Return the columns of each permanent identifier, best first. That of the `symbol_column` comes before all."""
    position_of_word = {heading_key(table.headings[position]): position for position in positions}
    named = heading_key(table.settings.symbol_column or "")
    if "figi" in position_of_word and not is_text(table.columns[position_of_word["figi"]]):
        del position_of_word["figi"]  # A FIGI has letters. Over numbers, the heading is a ticker.
    found = []
    for words in sorted(vocabulary.IDENTIFIERS, key=lambda words: named not in words):
        if all(word in position_of_word for word in words):
            found.append(tuple(position_of_word[word] for word in words))
    return found


def rows_by_security(
    dated: DatedTable, symbol_position: int | None, identifier_positions: Sequence[int]
) -> list[SecurityRows]:
    """Divide a table's rows by their identifier, or else by their symbol. Rows of one date keep the file's order."""
    table = dated.table
    days = dated.dates.view(np.int64)
    tickers = None
    if identifier_positions:
        if symbol_position is not None:
            tickers = Labels.of(table.columns[symbol_position], symbol_key)
        row_symbols = _row_identifiers(table, identifier_positions, tickers)
    elif symbol_position is not None:
        row_symbols = table.row_symbols(symbol_position)
    else:
        order = _sorting_order(days)
        return [_rows_at(dated, "", slice(None) if order is None else order, tickers=None)]

    order = _sorting_order((row_symbols.codes.astype(np.int64) << 32) + days)
    row_counts = np.bincount(row_symbols.codes, minlength=len(row_symbols.names)).tolist()
    found = []
    start = 0
    for symbol, row_count in zip(row_symbols.names, row_counts, strict=True):
        span = slice(start, start + row_count)
        start += row_count
        if row_count:
            found.append(_rows_at(dated, symbol, span if order is None else order[span], tickers))
    limits.SYMBOLS.check(len(found), table.name)
    return found


def identifier_labels(table: Table, positions: Sequence[int]) -> Labels:
    """Read each row's identifier, with a hyphen between its parts."""
    column = table.columns[positions[0]]
    if len(positions) > 1:
        parts = [pc.utf8_trim_whitespace(table.columns[position].cast(pa.string())) for position in positions]
        column = pc.binary_join_element_wise(*parts, "-")
    return Labels.of(column, _identifier_in)


def _row_identifiers(table: Table, positions: Sequence[int], tickers: Labels | None) -> Labels:
    """Read each row's identifier. A row that has none goes by its ticker."""
    identifiers = identifier_labels(table, positions)
    symbols = identifiers.names
    codes = identifiers.codes
    if tickers is not None and not codes.all():
        codes = np.where((codes == 0) & (tickers.codes != 0), len(symbols) + tickers.codes, codes)
        symbols = [*symbols, *tickers.names]
    table.refuse_blank_symbol(codes)
    return Labels(symbols, codes)


def _identifier_in(text: str) -> str:
    """Spell an identifier. R writes a missing one as NA, and pandas writes 10001.0 if any other is missing."""
    identifier = symbol_key(text).removesuffix(".0")
    if _GROUPED_DIGITS.fullmatch(identifier):
        return "".join(filter(str.isdigit, identifier))
    return "" if identifier in ("NA", "NAN", ".") else identifier


def _rows_at(dated: DatedTable, symbol: str, indices: Indices | slice, tickers: Labels | None) -> SecurityRows:
    dates = dated.dates[indices]
    spells = [] if tickers is None else _spells(tickers.names, tickers.codes[indices], dates)
    other_names = [spell for spell in spells if spell.ticker != symbol]
    return SecurityRows(symbol, indices, dates, dated.table.row_numbers[indices], other_names)


def _spells(tickers: Sequence[str], codes: Indices, dates: Dates) -> list[TickerSpell]:
    """Return each run of rows with one ticker, other than the blank one."""
    firsts = np.flatnonzero(np.diff(codes, prepend=-1))
    lasts = np.append(firsts[1:], len(codes)) - 1
    return [
        TickerSpell(tickers[codes[first]], dates[first].item(), dates[last].item())
        for first, last in zip(firsts, lasts, strict=True)
        if codes[first]
    ]


def _sorting_order(keys: Indices) -> Indices | None:
    """Return the indices that sort the keys stably, or None if they are already sorted."""
    if (keys[1:] >= keys[:-1]).all():
        return None
    return np.argsort(keys, kind="stable")
