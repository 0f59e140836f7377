"""Tables of when each symbol belonged to a universe."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers import vocabulary
from prereg.marketdata.readers.dates import parse_dates
from prereg.marketdata.readers.grids import texts
from prereg.marketdata.readers.numbers import is_missing
from prereg.marketdata.readers.tables import Table, check_row_lengths, find_table, read_grids
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import ReadSettings, setting, settings_for

_COLUMNS = {"symbol_column": vocabulary.SYMBOL, "added_column": vocabulary.ADDED, "removed_column": vocabulary.REMOVED}
_STILL_A_MEMBER = ("present", "current", "active", "ongoing")


@dataclass(frozen=True)
class Spell:
    """One stretch of membership. A missing date leaves that end open. The symbol is in upper case."""

    symbol: str
    added: date | None
    removed: date | None


def read_membership(content: bytes, name: str, settings: Sequence[ReadSettings]) -> tuple[Spell, ...]:
    """Read a table with one row to a spell. The spells come back by symbol and date, each once."""
    own = settings_for(name, settings)
    table = find_table(read_grids(content, name, own), name, own, _has_headings)
    if table is None:
        raise DataError(
            f"{name}: no header with columns for the symbol, the date added and the date removed was found.",
            "Head them symbol, added and removed, or name them with "
            f"{', '.join(setting(key, 'HEADING') for key in _COLUMNS)}.",
        )
    limits.SPELLS.check(len(table.rows), name)
    symbol_at, added_at, removed_at = (table.find(words, key) or 0 for key, words in _COLUMNS.items())
    table = table.keep(_spell_rows(table, symbol_at, (added_at, removed_at)))
    if not len(table.rows):
        raise DataError(f"{name} has a header and no members.", "Add a row for each spell of membership.")
    check_row_lengths(table, may_be_short=True)
    symbols, codes = table.symbols(symbol_at)
    added, removed = _dates(table, added_at, removed_at)
    for index, (first, last) in enumerate(zip(added, removed, strict=True)):
        if first and last and last < first:
            raise DataError(f"{table.where(index)}: removed on {last}, before it was added on {first}.", "Correct it.")
    spells = {Spell(symbols[code], first, last) for code, first, last in zip(codes, added, removed, strict=True)}
    return tuple(sorted(spells, key=lambda spell: (spell.symbol, spell.added or date.min, spell.removed or date.max)))


def _has_headings(table: Table) -> bool:
    headings = {vocabulary.plain(heading) for heading in table.header[-1]}
    for key, words in _COLUMNS.items():
        chosen = getattr(table.settings, key)
        if headings.isdisjoint([vocabulary.plain(chosen)] if chosen else words):
            return False
    return True


def _spell_rows(table: Table, symbol_at: int, dates_at: tuple[int, int]) -> NDArray[np.bool_]:
    """Leave out blank rows, repeats of the header, and remarks. A symbol alone is a spell with both ends open."""
    rows = list(zip(*(texts(table.columns[at]) for at in (symbol_at, *dates_at)), strict=True))
    headings = tuple(table.headings[at] for at in (symbol_at, *dates_at))
    lengths = {1} | {len(symbol.split()) for symbol, *dates in rows if any(dates)}
    wanted = []
    for symbol, *dates in rows:
        word = vocabulary.plain(symbol)
        prose = not any(dates) and (not word or len(symbol.split()) not in lengths)
        remark = symbol.startswith("#") or (not symbol.isupper() and (prose or word in vocabulary.SUMMARY))
        wanted.append(not remark and (symbol, *dates) != headings)
    return np.array(wanted, bool)


def _dates(table: Table, added_at: int, removed_at: int) -> tuple[list[date | None], list[date | None]]:
    """Both columns are parsed as one, so that they share an order of day and month."""
    count = len(table.rows)
    cells = [cell for at in (added_at, removed_at) for cell in texts(table.columns[at].cast(pa.string()))]
    column = pa.chunked_array([[None if cell.lower() in _STILL_A_MEMBER else cell for cell in cells]], pa.string())
    dates = parse_dates(column, table.settings, lambda index: table.where(index % count))
    if (wrong := np.flatnonzero(np.isnat(dates) & ~is_missing(column))).size:
        raise DataError(
            f"{table.where(wrong[0] % count)}: {cells[wrong[0]][:60]!r} is not a date.",
            f"Correct it, leave it blank for an open end, or describe it with {setting('date_format', 'PATTERN')}.",
        )
    return dates[:count].tolist(), dates[count:].tolist()
