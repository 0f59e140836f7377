"""The table: a header with the rows below it. Its columns are found by their headings.

A position is a column's place from 0. An index is a row's place in the table from 0, and a row number is its place in
the file from 1, which is what messages show.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prereg.marketdata import limits
from prereg.marketdata.readers.grids import cell_text, filled_count
from prereg.marketdata.readers.numbers import settle_decimal_mark
from prereg.marketdata.readers.vocabulary import Words, heading_key, symbol_key
from prereg.marketdata.readers.wording import listing
from prereg.protocol.errors import DataError, suggestion
from prereg.protocol.spec.reading import ReadSettings, setting

Indices = NDArray[np.intp]
ColumnSetting = Literal[
    "date_column", "symbol_column", "price_column", "weight_column", "added_column", "removed_column"
]
"""The keys of `ReadSettings` that name a column."""


@dataclass(frozen=True)
class Labels:
    """A column of text with few distinct cells, such as tickers or currencies."""

    names: list[str]
    """The distinct labels. `of` puts them in ascending order, with the blank one first whether or not a row has it."""
    codes: Indices
    """For each row, its label's index in `names`."""

    @classmethod
    def of(cls, column: pa.ChunkedArray, name_of: Callable[[str], str]) -> "Labels":
        """Read a column. `name_of` turns a cell's text into its label, or into '' if it has none."""
        return cls.of_encoded(_encoded(column), name_of)

    @classmethod
    def of_encoded(cls, encoded: pa.DictionaryArray, name_of: Callable[[str], str]) -> "Labels":
        """Do the same for a column whose distinct cells have been found."""
        spelt = [name_of(text or "") for text in encoded.dictionary.cast(pa.string()).to_pylist()]
        names, code_of_spelling = np.unique(np.array(["", *spelt], dtype=object), return_inverse=True)
        return cls(list(names), code_of_spelling[1:][encoded.indices.to_numpy()])


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    return column.dictionary_encode(null_encoding="encode").combine_chunks()


@dataclass(frozen=True)
class Table:
    """A header and the rows below it, with the settings by which they are read."""

    name: str
    settings: ReadSettings
    header: Sequence[Sequence[str]]
    """Up to three rows from above the data, the nearest last. The upper ones may be a title."""
    columns: Sequence[pa.ChunkedArray]
    row_numbers: Indices
    uneven_rows: Mapping[int, int]
    """As in `Grid`: the number of cells in each unusually long or short row, by its row number less one."""
    units: Sequence[str] = ()
    """Each column's unit, such as `USD`, if a row below the headings gives them."""

    @cached_property
    def headings(self) -> list[str]:
        """Each column's heading, from the lowest header row."""
        *above, lowest = self.header
        if above and filled_count(lowest) < 2 and filled_count(above[-1]) >= 2:
            # pandas writes the name of the index on a row of its own, below the other headings.
            return [lower or upper for lower, upper in zip(lowest, above[-1], strict=True)]
        return list(lowest)

    def where(self, index: int) -> str:
        """Name a row for a message."""
        return f"{self.name}, row {self.row_numbers[index]}"

    def list_headings(self, positions: Sequence[int]) -> str:
        """Name some columns for a message."""
        return listing([self.headings[position] for position in positions])

    def cells(self, index: int) -> list[str]:
        """Return one row as trimmed text."""
        return [cell_text(column[index].as_py()) for column in self.columns]

    def keep_rows(self, wanted: NDArray[np.bool_]) -> "Table":
        """Return the table with only the rows where `wanted` is true."""
        if wanted.all():
            return self
        mask = pa.array(wanted)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[wanted])

    def find_column(
        self, words: Words, setting_key: ColumnSetting | None = None, among: Sequence[int] | None = None
    ) -> int | None:
        """Return the position of one kind of column, or None if the table has none.

        Args:
            words: The headings that it may have. The best-ranked one that is present is taken.
            setting_key: The setting with which the user can name the column. If that is set, `words` are ignored.
            among: The positions to consider. All of them by default.

        Raises:
            DataError: If the setting names no column, or two columns fit equally well and differ in content.
        """
        if among is None:
            among = range(len(self.headings))
        if setting_key and getattr(self.settings, setting_key):
            found = self._named_by_setting(setting_key, among)
        else:
            found = self._best_ranked(words, among)
        if not found:
            return None

        first, *rivals = found
        if not all(self.columns[rival].equals(self.columns[first]) for rival in rivals):
            remedy = "Keep one of them."
            if setting_key:
                remedy = f"Keep one of them, or name it with {setting(setting_key, 'HEADING')}."
            raise DataError(
                f"{self.name}: the columns {self.list_headings(found)} could each be the one to read.", remedy
            )
        return first

    def decimal_mark(self, positions: Sequence[int]) -> str:
        """Return the decimal mark with which to read these columns: the declared one, or else what the cells show."""
        if self.settings.decimal:
            return self.settings.decimal
        wanted = set(positions)
        needed = [self.columns[position] for position in positions]
        others = [column for position, column in enumerate(self.columns) if position not in wanted]
        return settle_decimal_mark(needed, others, self.where)

    def row_symbols(self, position: int) -> Labels:
        """Read a column of symbols, as `symbol_key` spells them. A blank one is refused, so none is among the names."""
        encoded = _encoded(self.columns[position])
        limits.SYMBOLS.check(len(encoded.dictionary), self.name)
        labels = Labels.of_encoded(encoded, symbol_key)
        self.refuse_blank_symbol(labels.codes)
        return Labels(labels.names[1:], labels.codes - 1)

    def refuse_blank_symbol(self, codes: Indices) -> None:
        """Refuse the first row whose symbol has the code 0, which `Labels.of` gives to a blank."""
        if not codes.all():
            raise DataError(f"{self.where(int(np.argmin(codes)))}: the symbol is blank.", "Fill it in.")

    def _named_by_setting(self, setting_key: ColumnSetting, among: Sequence[int]) -> list[int]:
        """Return the positions that have the heading which the setting gives, in any letter case."""
        heading: str = getattr(self.settings, setting_key)
        wanted = heading.strip().casefold()
        found = [position for position in among if self.headings[position].casefold() == wanted]
        if not found:
            raise DataError(
                f"{self.name} has no column {heading!r}.{suggestion(heading, self.headings)}",
                f'Correct {setting(setting_key, "HEADING")}, or limit it to other files with "files".',
            )
        return found

    def _best_ranked(self, words: Words, among: Sequence[int]) -> list[int]:
        """Return the positions whose headings share the lowest rank among `words`."""
        ranks = {}
        for position in among:
            word = heading_key(self.headings[position])
            if word in words:
                ranks[position] = words[word]
        best_rank = min(ranks.values(), default=None)
        return [position for position, rank in ranks.items() if rank == best_rank]
