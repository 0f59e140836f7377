"""Reads a membership table, which says when each symbol belonged to a universe such as an index.

Each row is a spell: a symbol, the date on which it was added, and the date on which it was removed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.formats.registry import read_grids
from prereg.marketdata.readers.grids import cell_texts, filled_count
from prereg.marketdata.readers.headers import find_table
from prereg.marketdata.readers.numbers import is_missing
from prereg.marketdata.readers.row_checks import refuse_long_rows
from prereg.marketdata.readers.stacked_tables import JOIN_ALL, Heading, index_of_choice, unchosen_tables_error
from prereg.marketdata.readers.tables import ColumnSetting, Table
from prereg.marketdata.readers.vocabulary import Words, heading_key
from prereg.marketdata.readers.wording import quoted
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_COLUMN_WORDS: Mapping[ColumnSetting, Words] = {
    "symbol_column": vocabulary.SYMBOL,
    "added_column": vocabulary.ADDED,
    "removed_column": vocabulary.REMOVED,
}
"""The three columns: the setting that names each, and the headings by which it is otherwise found."""
_STILL_A_MEMBER = ("present", "current", "active", "ongoing")


@dataclass(frozen=True)
class Spell:
    """One stretch of membership. A missing date leaves that end open. The symbol is in upper case."""

    symbol: str
    added: date | None
    removed: date | None


@dataclass(frozen=True)
class _Positions:
    """Where the three columns are."""

    symbol: int
    added: int
    removed: int


def read_membership(content: bytes, name: str, settings: Sequence[ReadSettings]) -> tuple[Spell, ...]:
    """Return a membership table's distinct spells, in order of symbol and date.

    Args:
        content: The file's bytes.
        name: The file's name.
        settings: A protocol's `data.reading`, of which the entries that match `name` apply.

    Raises:
        DataError: If a column is missing, there is no spell, or a symbol or date is faulty.
    """
    table = _find_membership_table(content, name, settings_for(name, settings))
    limits.SPELLS.check(len(table.row_numbers), name)
    positions = _Positions(
        symbol=_position_of(table, "symbol_column"),
        added=_position_of(table, "added_column"),
        removed=_position_of(table, "removed_column"),
    )
    table = _chosen_table(table, positions)
    table = table.keep_rows(_is_spell(table, positions))
    if not len(table.row_numbers):
        raise DataError(f"{name} has a header and no members.", "Add a row for each spell of membership.")
    # A short row is allowed, since a spell's last dates may be left out.
    refuse_long_rows(table)

    row_symbols = table.row_symbols(positions.symbol)
    added_dates, removed_dates = _parse_both_dates(table, positions)
    spells = set()
    for index, (code, added, removed) in enumerate(zip(row_symbols.codes, added_dates, removed_dates, strict=True)):
        if added and removed and removed < added:
            fault = f"{table.where(index)}: removed on {removed}, before it was added on {added}."
            raise DataError(fault, "Correct it.")
        spells.add(Spell(row_symbols.names[code], added, removed))
    return tuple(sorted(spells, key=lambda spell: (spell.symbol, spell.added or date.min, spell.removed or date.max)))


def _find_membership_table(content: bytes, name: str, settings: ReadSettings) -> Table:
    table = find_table(read_grids(content, name, settings), name, settings, fits=_has_all_headings)
    if table is None:
        column_settings = ", ".join(setting(key, "HEADING") for key in _COLUMN_WORDS)
        raise DataError(
            f"{name}: no header with columns for the symbol, the date added and the date removed was found.",
            f"Head them symbol, added and removed, or name them with {column_settings}.",
        )
    return table


def _has_all_headings(table: Table) -> bool:
    """Return whether the lowest header row heads all three columns."""
    headings = {heading_key(heading) for heading in table.header[-1]}
    for setting_key, words in _COLUMN_WORDS.items():
        declared = getattr(table.settings, setting_key)
        accepted = {heading_key(declared)} if declared else words
        if headings.isdisjoint(accepted):
            return False
    return True


def _position_of(table: Table, setting_key: ColumnSetting) -> int:
    position = table.find_column(_COLUMN_WORDS[setting_key], setting_key)
    assert position is not None, "The header was chosen for having this column."
    return position


def _chosen_table(table: Table, positions: _Positions) -> Table:
    """Keep the rows of the table that the settings choose, where several stand one below another, without titles.

    Raises:
        DataError: If they have different titles, as two indices would, and the settings do not choose.
    """
    if not len(table.row_numbers):
        return table
    first, *others = headings = _headings_of_tables(table, positions)
    choice = table.settings.table
    if choice is None and any(other.has_other_title_than(first) for other in others):
        raise unchosen_tables_error(headings, table.name)

    indices = table.row_numbers - 1
    stops = [*(other.start for other in others), indices[-1] + 1]
    spans = [(heading.header_index + 1, stop) for heading, stop in zip(headings, stops, strict=True)]
    if choice not in (None, JOIN_ALL):
        spans = [spans[index_of_choice(str(choice), headings, table.name)]]
    is_kept = np.zeros(len(indices), bool)
    for start, stop in spans:
        is_kept[indices.searchsorted(start) : indices.searchsorted(stop)] = True
    return table.keep_rows(is_kept)


def _headings_of_tables(table: Table, positions: _Positions) -> list[Heading]:
    """Return what stands above the first table, and above each repeat of its header."""
    *title_rows, header = table.header
    titles = [", ".join(filter(None, row)) for row in title_rows]
    offset = int(table.row_numbers[0]) - 1
    headings = [Heading(0, offset - 1, list(header), titles)]
    for index, cell in enumerate(cell_texts(table.columns[positions.added])):
        if cell == table.headings[positions.added]:
            title_index = _title_above(table, index, is_expected=bool(titles))
            own_titles = [] if title_index is None else ["".join(table.cells(title_index))]
            start = index if title_index is None else title_index
            headings.append(Heading(offset + start, offset + index, table.cells(index), own_titles))
    return headings


def _title_above(table: Table, header_index: int, *, is_expected: bool) -> int | None:
    """Return the index of a repeated header's title, which is the lone cell on the nearest row that is not blank.

    That could also be a symbol with no dates. So it must be prose, or stand below a blank row, or be expected because
    the first table has a title.
    """
    index = next((index for index in reversed(range(header_index)) if any(table.cells(index))), None)
    if index is None or filled_count(table.cells(index)) > 1:
        return None
    text = "".join(table.cells(index))
    is_prose = " " in text or not text.isupper()
    stands_apart = index > 0 and not any(table.cells(index - 1))
    return index if is_expected or is_prose or stands_apart else None


def _is_spell(table: Table, positions: _Positions) -> NDArray[np.bool_]:
    """Return which rows are spells, and not blank or a remark."""
    symbols = cell_texts(table.columns[positions.symbol])
    added_cells = cell_texts(table.columns[positions.added])
    removed_cells = cell_texts(table.columns[positions.removed])
    rows = list(zip(symbols, added_cells, removed_cells, strict=True))
    usual_word_counts = {1} | {len(symbol.split()) for symbol, added, removed in rows if added or removed}

    is_remark = [
        _is_remark(symbol, usual_word_counts, has_dates=bool(added or removed)) for symbol, added, removed in rows
    ]
    return ~np.array(is_remark, bool)


def _is_remark(symbol: str, usual_word_counts: set[int], *, has_dates: bool) -> bool:
    """Return whether a row's cell in the column of symbols is a comment, a total, prose or blank.

    A symbol with no dates is a spell with both ends open. It is told from prose by being in upper case, or by having
    one of the `usual_word_counts`: one word, or as many as some symbol that has dates.
    """
    if symbol.startswith("#"):
        return True
    if symbol.isupper():
        return False
    word = heading_key(symbol)
    if word in vocabulary.SUMMARY:
        return True
    if has_dates:
        return False
    return not word or len(symbol.split()) not in usual_word_counts


def _parse_both_dates(table: Table, positions: _Positions) -> tuple[list[date | None], list[date | None]]:
    """Return the dates added and removed. They are parsed as one column, to share an order of day and month."""
    row_count = len(table.row_numbers)
    cells = cell_texts(table.columns[positions.added].cast(pa.string()))
    cells += cell_texts(table.columns[positions.removed].cast(pa.string()))
    column = pa.chunked_array([[None if cell.lower() in _STILL_A_MEMBER else cell for cell in cells]], pa.string())

    def where(index: int) -> str:
        return table.where(index % row_count)

    dates = parse_dates(column, table.settings, where)
    faulty = np.flatnonzero(np.isnat(dates) & ~is_missing(column))
    if faulty.size:
        raise DataError(
            f"{where(faulty[0])}: {quoted(cells[faulty[0]])} is not a date.",
            f"Correct it, leave it blank for an open end, or describe it with {setting('date_format', 'PATTERN')}.",
        )
    return dates[:row_count].tolist(), dates[row_count:].tolist()
