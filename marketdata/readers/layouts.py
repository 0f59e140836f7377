"""What the columns of a dated table stand for: symbols side by side, fields of symbols, or both in two rows."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dated import Dated
from prereg.marketdata.readers.dates import is_date
from prereg.marketdata.readers.grids import HEAD_ROWS, texts
from prereg.marketdata.readers.numbers import is_missing, parse_numbers
from prereg.marketdata.readers.tables import Table, listing
from prereg.marketdata.readers.vocabulary import field_of, plain, symbol_key
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import setting

Roles = Mapping[str, int]
"""Columns by what they hold: `value`, which is the price that counts, and keys of `vocabulary.FIELDS`."""
_MEANT_AS_NUMBER = re.compile(r"\W*\d|#|true$|false$|$", re.I)
_LEVEL_NAMES = ("", "price", "attributes", "field", "fields")
_CLOSES = ("close", "adjusted_close")
_UNIT = re.compile(r"\s*[(\[](?:[%$€£]|USD|EUR|GBP|CHF|JPY)[)\]]$")
_ROW_COUNTER = re.compile(r"|unnamed\d+|index|row|no|nr")


@dataclass(frozen=True)
class Layout:
    """Where each symbol's values are. With a column of symbols, or none at all, the one group has the name ''."""

    kind: str
    groups: Sequence[tuple[str, Roles]]
    symbol_position: int | None
    headings: Sequence[str]


def value_positions(dated: Dated) -> list[int]:
    """The columns other than the dates, empty margins and row counters."""
    table = dated.table
    positions = []
    for position, heading in enumerate(table.headings):
        column = table.columns[position]
        if position == dated.date_position:
            continue
        spare = _ROW_COUNTER.fullmatch(plain(heading)) and (position < dated.date_position or not heading.isupper())
        if not (spare and (_counts_rows(column) or is_missing(column).all())):
            positions.append(position)
    return positions


def _counts_rows(column: pa.ChunkedArray) -> bool:
    values = parse_numbers(column, ".", "plain").values
    return bool((values == np.round(values)).all() and len(np.unique(values)) == len(values))


def _is_text(column: pa.ChunkedArray) -> bool:
    """Whether a column has words and no numbers."""
    if not pa.types.is_string(column.type) or column.null_count == len(column):
        return False
    first = column[0] if column[0].is_valid else column[pc.index(column.is_valid(), True).as_py()]
    if first.as_py().replace(".", "", 1).replace(",", "", 1).isdigit():
        return False
    samples = (column.drop_null().slice(0, HEAD_ROWS), column)
    numbers = (parse_numbers(sample, mark, "fraction") for sample in samples for mark in ".,")
    return all(found.bad.size and np.isnan(found.values).all() for found in numbers)


def _has_words(column: pa.ChunkedArray) -> bool:
    """Whether most of a column's distinct cells are words. Some symbols are numbers."""
    distinct = pa.chunked_array([pc.unique(column)])
    return all(2 * parse_numbers(distinct, mark, "count").bad.size > len(distinct) for mark in ".,")


def find_symbol_column(dated: Dated, positions: Sequence[int]) -> int | None:
    """The column of symbols, if the table is long. A heading such as SYM or CODE over prices is itself a symbol."""
    table = dated.table
    position = table.find(vocabulary.SYMBOL, "symbol_column", positions)
    if table.settings.symbol_column:
        return position
    if position is not None and vocabulary.SYMBOL[plain(table.headings[position])] == 0:
        return position
    if position is not None and _is_text(table.columns[position]):
        return position
    if len(np.unique(dated.dates)) > 0.75 * len(dated.dates):
        return None
    words = [i for i in positions if not field_of(table.headings[i]) and _has_words(table.columns[i])]
    return words[0] if position is None and len(words) == 1 else position


def wide_columns(dated: Dated, positions: Sequence[int]) -> list[tuple[str, int]]:
    """Each symbol with its column, in a table that has one column to a symbol. Columns of remarks are left out."""
    table, headings = dated.table, dated.table.headings
    found = []
    for position in positions:
        column = table.columns[position]
        if pa.types.is_date(column.type) or _is_text(column):
            sample = texts(column.drop_null().slice(0, HEAD_ROWS))
            if 2 * sum(is_date(text, table.settings) for text in sample) > len(sample):
                _refuse_second_dates(dated, position)
                continue
            meant = headings[position].isupper() or all(map(_MEANT_AS_NUMBER.match, sample))
            if not meant or plain(headings[position]) in vocabulary.DATE | vocabulary.REMARKS:
                continue
        if not headings[position]:
            raise DataError(f"{table.name}: column {position + 1} holds numbers but has no heading.", "Give it one.")
        found.append((symbol_key(_UNIT.sub("", headings[position])), position))
    if not found:
        raise DataError(f"{table.name} has no column of numbers beside its dates.", "Export the data again.")
    limits.SYMBOLS.check(len(found), table.name)
    return found


def _refuse_second_dates(dated: Dated, position: int) -> None:
    if not dated.table.columns[position].equals(dated.table.columns[dated.date_position]):
        raise DataError(
            f"{dated.table.name}: column {position + 1} holds other dates than column {dated.date_position + 1}.",
            "Align the series on one column of dates, or save each in a file of its own.",
        )


def find_layout(dated: Dated) -> Layout:
    """The layout of a table of prices."""
    table = dated.table
    if levels := _two_levels(dated):
        return _grouped(dated, *levels)
    positions, headings = value_positions(dated), table.headings
    symbol_position = find_symbol_column(dated, positions)
    positions = [position for position in positions if position != symbol_position]
    if symbol_position is not None:
        return Layout("long", [("", _roles(table, positions))], symbol_position, headings)
    if table.settings.price_column or _are_fields([headings[position] for position in positions]):
        return Layout("one symbol", [("", _roles(table, positions))], None, headings)
    groups = [(symbol, {"value": position}) for symbol, position in wide_columns(dated, positions)]
    _refuse_unknown_fields(table, [roles["value"] for _, roles in groups])
    return Layout("wide", groups, None, headings)


def _refuse_unknown_fields(table: Table, positions: Sequence[int]) -> None:
    """One symbol's bars under headings in an unknown language are told by a high and a low that hug other columns."""
    if table.settings.values or not 4 <= len(positions) <= 8:
        return
    mark = table.decimal(positions)
    sample = np.array([parse_numbers(table.columns[i].slice(0, HEAD_ROWS), mark, "plain").values for i in positions])
    sample = sample[:, (sample > 0).all(axis=0)]
    for high, low in permutations(sample, 2):
        inside = sample[((sample <= high) & (sample >= low)).all(axis=1)]
        # Symbols that happen to be close in price keep their order, whereas an open and a close change places.
        swaps = (np.count_nonzero(np.diff(a > b)) for a, b in combinations(inside, 2))
        if len(inside) >= 4 and len(high) >= 10 and (high < 1.2 * low).all() and max(swaps) > len(high) / 3:
            raise DataError(
                f"{table.name}: {listing([table.headings[i] for i in positions])} look like one symbol's open, high, "
                "low and close.",
                f"Name the close with {setting('price_column', 'HEADING')}. "
                f"If they are symbols, say so with {setting('values', 'prices')}.",
            )


def _are_fields(headings: Sequence[str]) -> bool:
    """Whether headings name fields, and not symbols. LOW, OPEN and NAV are also tickers."""
    fields = [field_of(heading) for heading in headings]
    for heading, field in zip(headings, fields, strict=True):
        if field in ("adjusted_close", "return"):
            return True
        if field == "close" and vocabulary.CLOSE[plain(heading)] < vocabulary.SHORT_CLOSE_RANK:
            return True
    return ("close" in fields and all(fields)) or {"open", "high", "low"} <= set(fields)


def _two_levels(dated: Dated) -> tuple[list[str], list[str]] | None:
    """The symbol and the field of each column, if two header rows give them or each heading joins them."""
    table, start = dated.table, dated.date_position
    others = range(start + 1, len(table.headings))
    symbols = fields = None
    for row in reversed(table.header):
        if not (cells := [row[i] for i in others if row[i]]):
            continue
        label = plain(row[start])
        if label not in _LEVEL_NAMES and label not in vocabulary.SYMBOL and vocabulary.DATE.get(label) != 1:
            break
        named = label in _LEVEL_NAMES[1:] and all(map(field_of, cells))
        if label not in vocabulary.SYMBOL and (named or _are_fields(cells) or table.settings.price_column in cells):
            fields = fields or row
        elif not any(is_date(cell, table.settings) for cell in cells):
            symbols = symbols or row
    if symbols and fields and not any(plain(field) in vocabulary.SYMBOL for field in fields):
        if table.header.index(symbols) < table.header.index(fields):
            symbols = _spread(symbols, start)
        else:
            fields = _spread(fields, start)
        if all(symbols[i] for i in others if field_of(fields[i]) in _CLOSES):
            return list(symbols), list(fields)
    return _split_headings(table.headings, start)


def _spread(row: Sequence[str], start: int) -> list[str]:
    """The upper of two header rows. A merged cell has its text in its first column only."""
    spread = [""] * (start + 1)
    for cell in row[start + 1 :]:
        spread.append(cell or spread[-1])
    return spread


def _split_headings(headings: Sequence[str], start: int) -> tuple[list[str], list[str]] | None:
    """Headings such as `AAPL.Close` or `Close_AAPL`, if all are of one such kind and every symbol has a close."""
    headings = ["" if position == start else heading for position, heading in enumerate(headings)]
    for field_first in (False, True):
        pairs = list(takewhile(bool, (_split(heading, field_first) for heading in headings)))
        priced = {pair[0] for pair in pairs if field_of(pair[1]) in _CLOSES}
        if len(pairs) == len(headings) and priced and priced | {""} >= {pair[0] for pair in pairs}:
            return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return None


def _split(heading: str, field_first: bool) -> tuple[str, ...]:
    """A heading's symbol and the longest field that it starts or ends with, or nothing."""
    if not heading:
        return "", ""
    cuts = [(heading[: cut.start()], heading[cut.end() :]) for cut in re.finditer("[._ ]", heading[:80])]
    pairs = [cut[::-1] for cut in reversed(cuts)] if field_first else cuts
    return () if field_of(heading) in _CLOSES else next((pair for pair in pairs if field_of(pair[1])), ())


def _grouped(dated: Dated, symbols: Sequence[str], fields: Sequence[str]) -> Layout:
    table = replace(dated.table, header=[fields])
    members = defaultdict(list)
    for position, symbol in enumerate(symbols):
        if plain(fields[position]) in vocabulary.DATE and position > dated.date_position:
            _refuse_second_dates(dated, position)
        elif symbol and fields[position] and position != dated.date_position:
            members[symbol_key(symbol)].append(position)
    limits.SYMBOLS.check(len(members), table.name)
    groups = []
    for symbol, positions in members.items():
        own = replace(table, header=[[fields[i] for i in positions]], columns=[table.columns[i] for i in positions])
        groups.append((symbol, {role: positions[i] for role, i in _roles(own, range(len(positions))).items()}))
    return Layout("fields by symbol", groups, None, fields)


def _roles(table: Table, positions: Sequence[int]) -> Roles:
    """Which of one symbol's columns is the price, and which are its other fields."""
    headings, fields = table.headings, vocabulary.FIELDS
    returns = table.settings.values in ("returns", "percent_returns")
    value = table.find(fields["return" if returns else "adjusted_close"], "price_column", positions)
    if value is None and not returns:
        value = table.find(fields["close"], "price_column", positions)
    if value is None:
        numeric = [position for position in positions if not _is_text(table.columns[position])]
        if len(numeric) != 1 or (field_of(headings[numeric[0]]) and table.settings.values is None):
            raise DataError(
                f"{table.name}: it is not clear which of {listing([headings[i] for i in positions])} is the price.",
                f"Name it with {setting('price_column', 'HEADING')}. "
                f"If it holds returns or a rate, say so with {setting('values', 'returns, percent_returns or rate')}.",
            )
        value = numeric[0]
    roles = {"value": value}
    if table.settings.values in (None, "prices"):
        chosen = field_of(headings[value])
        wanted = ["open", "high", "low", "volume"]
        wanted += ["close"] if chosen in ("adjusted_close", None) else []
        wanted += ["adjusted_open", "adjusted_high", "adjusted_low"] if chosen == "adjusted_close" else []
        roles |= {role: found for role in wanted if (found := table.find(fields[role], None, positions)) is not None}
    return roles
