"""Matches the symbols of a dataset's file to the panel's. A long table may name a security in several ways."""

import re
from collections.abc import Sequence

import numpy as np

from prereg.marketdata.datasets import DatasetRequest
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.columns import find_symbol_column
from prereg.marketdata.readers.dated_tables import DatedTable
from prereg.marketdata.readers.securities import identifier_labels, identifiers_among
from prereg.marketdata.readers.tables import Indices, Labels, Table
from prereg.marketdata.readers.vocabulary import heading_key, symbol_key
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

_PERMNO = re.compile(r"[1-9]\d{4}")


def row_tickers(
    dated: DatedTable, positions: Sequence[int], request: DatasetRequest, *, is_long: bool
) -> Indices | None:
    """Return the position of each row's symbol among the panel's, or -1. Return None for a table that is wide.

    A permanent identifier is used if the panel is named by it. Otherwise the column of symbols is.

    Args:
        dated: The table.
        positions: The columns that may name a security.
        request: Has the panel's symbols.
        is_long: Whether the table has the dataset's columns. Under a heading such as `id`, numbers are then symbols.
    """
    table = dated.table
    wanted = {symbol_key(symbol) for symbol in request.symbols}
    identifiers = identifiers_among(table, positions) if is_long else []
    if not table.settings.symbol_column:
        for identifier in identifiers:
            labels = identifier_labels(table, identifier)
            if not wanted.isdisjoint(labels.names):
                return ticker_numbers(table, labels.names, request)[labels.codes]

    position = find_symbol_column(dated, positions)
    if position is None and is_long:
        position = table.find_column(vocabulary.SYMBOL, "symbol_column", positions)
    if position is None and not identifiers:
        return None
    if position is None or (position,) in identifiers:
        labels = identifier_labels(table, identifiers[0] if position is None else (position,))
    elif identifiers:
        # A security has rows before it has a ticker.
        labels = Labels.of(table.columns[position], symbol_key)
    else:
        labels = table.row_symbols(position)
        _refuse_stray_full_stop(dated, labels, wanted)
    if position is not None:
        _refuse_gvkeys_as_permnos(table, position, request)
    return ticker_numbers(table, labels.names, request)[labels.codes]


def ticker_numbers(table: Table, symbols: Sequence[str], request: DatasetRequest) -> Indices:
    """Return the position of each of a file's symbols among the panel's, or -1."""
    numbers = {symbol_key(symbol): number for number, symbol in enumerate(request.symbols)}
    if numbers.keys().isdisjoint(symbols):
        found = [symbol for symbol in symbols if symbol]
        raise DataError(
            f"{table.name} has none of the panel's symbols, {listing(request.symbols)}. It has {listing(found)}.",
            f"Spell them as the panel does, or name their column with {setting('symbol_column', 'HEADING')}.",
            f"dataset {request.name} has none of the panel's symbols",
        )
    return np.array([numbers.get(symbol, -1) for symbol in symbols], np.intp)


def _refuse_stray_full_stop(dated: DatedTable, labels: Labels, wanted: set[str]) -> None:
    """Refuse a symbol that may have lost rows to a slip, as prices are refused."""
    # Compustat adds a full stop to a ticker that has passed to another firm.
    if "gvkey" in map(heading_key, dated.table.headings):
        return
    code_of = {name: code for code, name in enumerate(labels.names)}
    for symbol in sorted(wanted & code_of.keys()):
        twin = f"{symbol}."
        if twin in wanted or twin not in code_of:
            continue
        rows = np.flatnonzero(labels.codes == code_of[twin])
        if not np.isin(dated.dates[rows], dated.dates[labels.codes == code_of[symbol]]).any():
            raise DataError(
                f"{dated.table.where(rows[0])}: {twin} may be {symbol} with a stray full stop, since they never "
                "share a date.",
                "Correct it. If they are different securities, remove its rows.",
            )


def _refuse_gvkeys_as_permnos(table: Table, position: int, request: DatasetRequest) -> None:
    """Compustat's and CRSP's numbers overlap, so unlinked accounts would go to unrelated stocks."""
    is_guessed_gvkey = heading_key(table.headings[position]) == "gvkey" and not table.settings.symbol_column
    if is_guessed_gvkey and all(map(_PERMNO.fullmatch, request.symbols)):
        raise DataError(
            f"{table.name} names its firms by gvkey, and the panel's symbols look like CRSP's PERMNOs.",
            "Export it from CRSP/Compustat Merged, with LPERMNO. "
            f"If the panel's symbols are gvkeys, say {setting('symbol_column', 'gvkey')}.",
        )
