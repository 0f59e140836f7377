"""Which cells of a dates-by-symbols matrix are stored, and where.

Over decades most symbols are unlisted most of the time. A layout therefore cuts the rows into blocks, and each block
stores a dense matrix of only the symbols that are alive in it, in ascending order:

    rows 0-1   A B . *        cells: A0 B0 *0 A1 B1 *1 | B2 C2 *2 B3 C3 *3
    rows 2-3   . B C *

The last column of a block, `*`, is the stand-in. It holds the value of a symbol that has not listed (NaN for a price,
False for membership, 0 for a weight), and reading a symbol that the block leaves out gives that value.

A matrix that is small or mostly full has the dense layout: one block of every symbol, with no stand-in. Code that works
block by block therefore serves both. `packed.Packed` pairs a layout with its values.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]

_BLOCKS_IN_A_LIFE = 8
"""A symbol wastes about one block of rows, so this keeps the waste near an eighth."""
_FEWEST_CELLS_IN_A_BLOCK = 2**17
"""In smaller blocks, Python's own overhead would outweigh the cells saved."""
_LARGEST_SHARE_WORTH_PACKING = 0.5


@dataclass(frozen=True, eq=False)
class Block:
    """The rows from `start` up to `stop`, stored row by row from position `offset` of the cells."""

    start: int
    stop: int
    offset: int
    columns: Rows
    """The number of the symbol in each column. The stand-in's number is one past the last symbol's."""
    places: Rows
    """The inverse of `columns`: by symbol number, the column to read. It is the stand-in's for a symbol left out."""

    @property
    def rows(self) -> slice:
        """The block's rows, to index an array that has one entry for each row."""
        return slice(self.start, self.stop)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the block's matrix."""
        return self.stop - self.start, len(self.columns)

    @property
    def end(self) -> int:
        """The position just after the block's last cell."""
        return self.offset + (self.stop - self.start) * len(self.columns)


class Part(NamedTuple):
    """Those of some chosen rows that lie in one block."""

    block: Block
    within: slice | Rows
    """Their row numbers in the block's matrix."""
    among: slice
    """Their positions among all the chosen rows."""


class Layout:
    """Consecutive blocks that cover every row of a matrix with `n_symbols` columns."""

    def __init__(self, n_symbols: int, blocks: Iterable[Block]) -> None:
        self.n_symbols = n_symbols
        self.blocks = tuple(blocks)
        self.n_rows = self.blocks[-1].stop
        self.n_cells = self.blocks[-1].end
        self.is_dense = len(self.blocks[0].places) == n_symbols

    @classmethod
    def dense(cls, n_rows: int, n_symbols: int) -> "Layout":
        """Return the layout that stores every cell."""
        every = np.arange(n_symbols)
        return cls(n_symbols, [Block(0, n_rows, 0, every, every)])

    @classmethod
    def of_lives(cls, n_rows: int, first: Rows, last: Rows) -> "Layout":
        """Choose a layout that stores each symbol from its first row to its last.

        Args:
            n_rows: The number of rows.
            first: By symbol, the first row to store.
            last: By symbol, the last row to store. It is below `first` for a symbol that needs no row.
        """
        lives = np.maximum(last - first + 1, 0)
        needed = int(lives.sum())
        most_cells = _LARGEST_SHARE_WORTH_PACKING * n_rows * len(first)
        if 0 < needed < most_cells:
            n_lives = int(np.count_nonzero(lives))
            mean_life = needed // n_lives
            # A block holds the symbols that are alive on its first row, and those that list in it. The rows at which
            # either kind alone would fill the smallest block are enough.
            filled_by_living = _FEWEST_CELLS_IN_A_BLOCK * n_rows // needed
            filled_by_listing = isqrt(_FEWEST_CELLS_IN_A_BLOCK * n_rows // n_lives)
            fewest_rows = min(filled_by_living, filled_by_listing)
            layout = cls.in_blocks(n_rows, first, last, max(mean_life // _BLOCKS_IN_A_LIFE, fewest_rows, 1))
            if len(layout.blocks) > 1 and layout.n_cells < most_cells:
                return layout
        return cls.dense(n_rows, len(first))

    @classmethod
    def in_blocks(cls, n_rows: int, first: Rows, last: Rows, block_rows: int) -> "Layout":
        """As `of_lives`, but always in blocks of `block_rows` rows. Only the last block may be shorter."""
        n_symbols = len(first)
        blocks = []
        offset = 0
        for start in range(0, n_rows, block_rows):
            stop = min(start + block_rows, n_rows)
            alive = np.flatnonzero((first < stop) & (last >= start) & (first <= last))
            places = np.full(n_symbols + 1, len(alive))
            places[alive] = np.arange(len(alive))
            blocks.append(Block(start, stop, offset, np.append(alive, n_symbols), places))
            offset = blocks[-1].end
        return cls(n_symbols, blocks)

    def symbols_in(self, block: Block) -> Rows:
        """Return the numbers of the symbols that a block stores, without the stand-in."""
        return block.columns if self.is_dense else block.columns[:-1]

    def blocks_storing(self, symbol: int) -> list[Block]:
        """Return the blocks that store a symbol. They are consecutive."""
        return self._blocks_by_symbol[symbol]

    def stores(self, row: int, symbols: Rows) -> Mask:
        """Return whether the block that holds a row stores each of the symbols."""
        block = self.blocks[self._block_of_row[row]]
        stored: Mask = block.columns[block.places[symbols]] == symbols
        return stored

    def split(self, rows: slice | Rows) -> Iterator[Part]:
        """Divide some rows among the blocks that hold them. They must not descend, and may repeat."""
        if isinstance(rows, slice):
            return self._split_range(*rows.indices(self.n_rows)[:2])
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] != rows[:-1]).all():
            # Consecutive rows can be views, and a daily tape is as large as the prices.
            return self._split_range(int(rows[0]), int(rows[-1]) + 1)
        return self._split_scattered(rows)

    def of_parts(self, parts: Iterable[Part]) -> "Layout":
        """Return the layout of just the rows that `split` divided into these parts."""
        blocks = []
        offset = 0
        for block, _, among in parts:
            blocks.append(Block(among.start, among.stop, offset, block.columns, block.places))
            offset = blocks[-1].end
        if not blocks:
            return Layout.dense(0, self.n_symbols)
        return Layout(self.n_symbols, blocks)

    def with_rows_doubled(self) -> "Layout":
        """Return the layout that has two rows for each of this one's."""
        doubled = [
            Block(2 * block.start, 2 * block.stop, 2 * block.offset, block.columns, block.places)
            for block in self.blocks
        ]
        return Layout(self.n_symbols, doubled)

    def positions(self, rows: Rows, symbols: Rows) -> Rows:
        """Return where each (row, symbol) pair is among the cells. The two arrays broadcast, and need no order."""
        if self.is_dense:
            return rows * self.n_symbols + symbols
        positions: Rows = self._row_offsets[rows] + self.places[self._block_of_row[rows], symbols]
        return positions

    @cached_property
    def places(self) -> Rows:
        """Every block's `places`, with one row for each block."""
        return np.stack([block.places for block in self.blocks])

    @cached_property
    def _blocks_by_symbol(self) -> list[list[Block]]:
        by_symbol: list[list[Block]] = [[] for _ in range(self.n_symbols)]
        for block in self.blocks:
            for symbol in self.symbols_in(block).tolist():
                by_symbol[symbol].append(block)
        return by_symbol

    @cached_property
    def _block_of_row(self) -> Rows:
        return np.repeat(np.arange(len(self.blocks)), [block.shape[0] for block in self.blocks])

    @cached_property
    def _row_offsets(self) -> Rows:
        return np.concatenate([np.arange(block.offset, block.end, len(block.columns)) for block in self.blocks])

    def _split_range(self, start: int, stop: int) -> Iterator[Part]:
        for block in self.blocks:
            if block.start < stop and start < block.stop and start < stop:
                low = max(start, block.start)
                high = min(stop, block.stop)
                yield Part(block, slice(low - block.start, high - block.start), slice(low - start, high - start))

    def _split_scattered(self, rows: Rows) -> Iterator[Part]:
        low = 0
        highs = rows.searchsorted([block.stop for block in self.blocks]).tolist()
        for block, high in zip(self.blocks, highs, strict=True):
            if low < high:
                yield Part(block, rows[low:high] - block.start, slice(low, high))
            low = high
