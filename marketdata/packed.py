"""A dates-by-symbols matrix that stores only the cells of its layout. `layout.py` explains blocks and the stand-in.

To compute on one:

- cell by cell, use NumPy on `cells`, and wrap the result with `with_cells`;
- date by date, give a function of dense matrices to `map` or `per_row`;
- symbol by symbol, read each one's stored rows with `column`;
- anything else, read a dense window with `take`, or single values with `at`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.layout import Block, Layout, Mask, Rows

Item = TypeVar("Item", bound=np.generic)
Result = TypeVar("Result", bound=np.generic)


class Cells(NamedTuple):
    """Some cells of a matrix: the row and the symbol number of each."""

    rows: Rows
    symbols: Rows

    @classmethod
    def none(cls) -> "Cells":
        """Return no cells."""
        return cls(np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp))

    def only(self, chosen: Mask) -> "Cells":
        """Return some of the cells."""
        return Cells(self.rows[chosen], self.symbols[chosen])


class Lives(NamedTuple):
    """By symbol, its first and last row. One that has none gets the number of rows as its first, and -1 as its last."""

    first: Rows
    last: Rows


@dataclass(frozen=True, eq=False)
class Column(Generic[Item]):
    """One symbol's values on the consecutive rows that store it. On any other row it has the stand-in's value."""

    first_row: int
    values: NDArray[Item]


@dataclass(frozen=True, eq=False)
class Packed(Generic[Item]):
    """A matrix by row and symbol. Results may share memory with it, so write only to one that you have just made."""

    layout: Layout
    cells: NDArray[Item]
    """One dimension: each block's matrix in turn, row by row."""

    @staticmethod
    def of(matrix: "NDArray[Result] | Packed[Result]") -> "Packed[Result]":
        """Wrap a dense matrix in the dense layout. One that is already packed is returned as it is."""
        if isinstance(matrix, Packed):
            return matrix
        return Packed(Layout.dense(*matrix.shape), matrix.ravel())

    @staticmethod
    def of_blocks(layout: Layout, matrices: Iterable[NDArray[Result]]) -> "Packed[Result]":
        """Join one matrix for each block, each broadcast to its block's shape."""
        cells = None
        for block, matrix in zip(layout.blocks, matrices, strict=True):
            if len(layout.blocks) == 1 and matrix.shape == block.shape:
                return Packed(layout, matrix.ravel())
            if cells is None:
                cells = np.empty(layout.n_cells, matrix.dtype)
            cells[block.offset : block.end].reshape(block.shape)[:] = matrix
        assert cells is not None
        return Packed(layout, cells)

    @staticmethod
    def of_cells(shape: tuple[int, int], cells: Cells, values: NDArray[Result], stand_in: float) -> "Packed[Result]":
        """Return a matrix that has these values in these cells, and `stand_in` in every other."""
        n_rows, n_symbols = shape
        first = np.full(n_symbols, n_rows)
        last = np.full(n_symbols, -1)
        np.minimum.at(first, cells.symbols, cells.rows)
        np.maximum.at(last, cells.symbols, cells.rows)
        layout = Layout.of_lives(n_rows, first, last)
        packed = Packed(layout, np.full(layout.n_cells, stand_in, values.dtype))
        packed.cells[layout.positions(*cells)] = values
        return packed

    @staticmethod
    def gather(layout: Layout, matrix: NDArray[Result], stand_in: float) -> "Packed[Result]":
        """Keep those cells of a dense matrix that a layout stores, and give the stand-in a constant value."""
        if layout.is_dense:
            return Packed(layout, matrix.ravel())
        packed = Packed(layout, np.full(layout.n_cells, stand_in, matrix.dtype))
        for block, target in packed.blocks():
            target[:, :-1] = matrix[block.rows, layout.symbols_in(block)]
        return packed

    def with_cells(self, cells: NDArray[Result]) -> "Packed[Result]":
        """Return other values in the same layout."""
        return Packed(self.layout, cells)

    def matrix(self, block: Block) -> NDArray[Item]:
        """Return a view of one block, by row and by `block.columns`."""
        return self.cells[block.offset : block.end].reshape(block.shape)

    def blocks(self) -> Iterator[tuple[Block, NDArray[Item]]]:
        """Yield each block with a view of its matrix."""
        for block in self.layout.blocks:
            yield block, self.matrix(block)

    def map(self, function: Callable[..., NDArray[Result]], *others: "Packed[Any]") -> "Packed[Result]":
        """Apply a function to each block's matrix, and those of `others` in the same layout. It keeps the shape."""
        return Packed.of_blocks(self.layout, self._applied(function, others))

    def per_row(self, function: Callable[..., NDArray[Result]], *others: "Packed[Any]") -> NDArray[Result]:
        """As `map`, for a function that reduces each row. Returns its results for all the rows."""
        return np.concatenate(list(self._applied(function, others)))

    def rows(self, rows: slice | Rows) -> "Packed[Item]":
        """Return some rows, which must not descend. Consecutive rows are a view."""
        parts = list(self.layout.split(rows))
        layout = self.layout.of_parts(parts)
        if not parts:
            return Packed(layout, self.cells[:0])
        first = parts[0]
        if isinstance(first.within, slice):
            begin = first.block.offset + first.within.start * len(first.block.columns)
            return Packed(layout, self.cells[begin : begin + layout.n_cells])
        return Packed.of_blocks(layout, (self.matrix(part.block)[part.within] for part in parts))

    def take(self, rows: slice | Rows, symbols: Rows) -> NDArray[Item]:
        """Return a dense matrix of some rows by some symbols, neither of which may descend."""
        parts = list(self.layout.split(rows))
        is_every_symbol = len(symbols) == self.layout.n_symbols and (symbols[1:] != symbols[:-1]).all()
        if self.layout.is_dense and parts and is_every_symbol:
            return self.matrix(parts[0].block)[parts[0].within]
        n_rows = parts[-1].among.stop if parts else 0
        window = np.empty((n_rows, len(symbols)), self.cells.dtype)
        for block, within, among in parts:
            # With mode "raise", NumPy would copy through a buffer.
            self.matrix(block)[within].take(block.places[symbols], axis=1, out=window[among], mode="clip")
        return window

    def column(self, symbol: int) -> Column[Item]:
        """Return a copy of what is stored of one symbol."""
        blocks = self.layout.blocks_storing(symbol)
        if not blocks:
            return Column(0, self.cells[:0])
        pieces = [self.cells[block.offset + block.places[symbol] : block.end : len(block.columns)] for block in blocks]
        return Column(blocks[0].start, np.concatenate(pieces))

    def dense(self) -> NDArray[Item]:
        """Return the whole matrix. Unless the layout is dense, that costs dates times symbols."""
        return self.take(slice(None), np.arange(self.layout.n_symbols))

    def at(self, rows: Rows, symbols: Rows) -> NDArray[Item]:
        """Return the value of each (row, symbol) pair."""
        return self.cells[self.layout.positions(rows, symbols)]

    def replaced(self, cells: Cells, values: NDArray[Item] | float) -> "Packed[Item]":
        """Return the matrix with other values in some stored cells. It is copied only if there are any."""
        if not len(cells.rows):
            return self
        changed = self.cells.copy()
        changed[self.layout.positions(*cells)] = values
        return self.with_cells(changed)

    def nonzero(self) -> Cells:
        """Return the cells that are true or not zero, by row and then by symbol."""
        rows = []
        symbols = []
        for block, matrix in self.blocks():
            # `np.nonzero` takes several times as long on a matrix.
            within, places = np.divmod(np.flatnonzero(matrix), len(block.columns))
            rows.append(within + block.start)
            symbols.append(block.columns[places])
        return Cells(np.concatenate(rows), np.concatenate(symbols))

    def any_of(self, symbols: Rows) -> Mask:
        """For a mask, return whether any of some symbols is true on each row."""
        return np.concatenate([mask.any(axis=1) for mask in self._matrices_of(symbols)])

    def all_of(self, symbols: Rows) -> Mask:
        """For a mask, return whether all of some symbols are true on each row."""
        return np.concatenate([mask.all(axis=1) for mask in self._matrices_of(symbols)])

    def ever(self) -> Mask:
        """For a mask, return whether each symbol is true on any row."""
        ever = np.zeros(self.layout.n_symbols, dtype=np.bool_)
        for block, mask in self.blocks():
            ever |= np.take(mask.any(axis=0), block.places[: len(ever)])
        return ever

    def lives(self) -> Lives:
        """For a mask, return the first and last row on which each symbol is true."""
        first = np.full(self.layout.n_symbols, self.layout.n_rows)
        last = np.full(self.layout.n_symbols, -1)
        if not self.layout.n_rows:
            return Lives(first, last)
        for block, mask in self.blocks():
            seen = np.flatnonzero(mask.any(axis=0))
            symbols = block.columns[seen]
            # Most symbols are true on a block's edges, and only the others need a search.
            late = seen[mask[0, seen] == 0]
            early = seen[mask[-1, seen] == 0]
            rows_before = np.zeros(len(block.columns), dtype=np.intp)
            rows_after = np.zeros(len(block.columns), dtype=np.intp)
            rows_before[late] = mask[:, late].argmax(axis=0)
            rows_after[early] = mask[::-1, early].argmax(axis=0)
            first[symbols] = np.minimum(first[symbols], block.start + rows_before[seen])
            last[symbols] = block.stop - 1 - rows_after[seen]
        return Lives(first, last)

    def _matrices_of(self, symbols: Rows) -> Iterator[NDArray[Item]]:
        """Yield each block's columns for some symbols. The stand-in appears once, for all those that are left out."""
        for block, matrix in self.blocks():
            is_wanted = np.zeros(len(block.columns), dtype=np.bool_)
            is_wanted[block.places[symbols]] = True
            yield matrix.compress(is_wanted, axis=1)

    def _applied(
        self, function: Callable[..., NDArray[Result]], others: Iterable["Packed[Any]"]
    ) -> Iterator[NDArray[Result]]:
        for block, matrix in self.blocks():
            yield function(matrix, *(other.matrix(block) for other in others))


PackedFloats = Packed[np.float64]
PackedMask = Packed[np.bool_]


def present(values: PackedFloats) -> PackedMask:
    """Return where the values are not NaN."""
    return values.with_cells(~np.isnan(values.cells))


def any_present(fields: Iterable[PackedFloats]) -> PackedMask:
    """Return where at least one of some matrices, which share a layout, is not NaN."""
    return any_of_masks(map(present, fields))


def any_of_masks(masks: Iterable[PackedMask]) -> PackedMask:
    """Return where at least one of some masks, which share a layout, is true."""
    first, *others = masks
    return first.with_cells(reduce(np.logical_or, (mask.cells for mask in others), first.cells))
