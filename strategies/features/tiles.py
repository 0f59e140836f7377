"""Applies an operator along time to packed matrices, whose blocks cut each symbol's history into pieces.

A segment is one column of one block. Joining a symbol's segments gives its history. Histories of similar length are set
side by side in a dense tile, the operator runs on the tile, and its result is cut into segments again. The histories in
a tile need not start on the same date, because the operators treat each column alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Layout, Rows
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.strategies.features.timeseries import along_time

_CELLS_IN_A_TILE = 2**16
_FEWEST_SYMBOLS_IN_A_TILE = 16
_WINDOWED = frozenset({"lag", "diff", "change", "sum", "mean", "var", "cov", "std", "skew", "max", "min"})
"""The operators whose first setting is the furthest that they look back. Any other is given the whole history."""


class _Tile(NamedTuple):
    """Segment numbers, with one row for each of some symbols and one column for each block of its history."""

    read: Rows
    written: Rows


def along_time_packed(operator: str, operands: Sequence[PackedFloats], settings: Sequence[float]) -> PackedFloats:
    """Return what `along_time` gives on the dense operands, to rounding, for the cells that their layout stores.

    The layout must be a panel's: its blocks are equally long but for the last, and store each symbol in one run.
    """
    layout = operands[0].layout
    if layout.is_dense:
        return Packed.of(along_time(operator, [operand.dense() for operand in operands], settings))
    unlisted = [operand.take(slice(None), np.array([layout.n_symbols])) for operand in operands]
    known_rows = np.flatnonzero(~np.isnan(unlisted).any(axis=0))
    lookback = int(settings[0]) if operator in _WINDOWED else layout.n_rows

    segments = [_cut(operand) for operand in operands]
    # Each symbol's segments are read by one tile only, so the results can overwrite them.
    results = segments[0]
    for tile in _tiles(layout, known_rows, lookback):
        histories = [np.ascontiguousarray(each[tile.read].reshape(len(tile.read), -1).T) for each in segments]
        results[tile.written] = along_time(operator, histories, settings).T.reshape(*tile.written.shape, -1)
    return _joined(layout, results, along_time(operator, unlisted, settings))


def _segment_starts(layout: Layout) -> Rows:
    """Return the number of each block's first segment, and then the count of all segments."""
    return np.cumsum([0, *(len(block.columns) for block in layout.blocks)])


def _cut(values: PackedFloats) -> Floats:
    """Return one row for each segment, padded with NaN, and two more: one all NaN, and one for unwanted results."""
    layout = values.layout
    starts = _segment_starts(layout)
    segments = np.empty((starts[-1] + 2, layout.blocks[0].shape[0]))
    segments[starts[-2] :] = np.nan
    for start, (_, matrix) in zip(starts[:-1], values.blocks(), strict=True):
        n_rows, n_columns = matrix.shape
        segments[start : start + n_columns, :n_rows] = matrix.T
    return segments


def _joined(layout: Layout, segments: Floats, stand_in: Floats) -> PackedFloats:
    """Undo `_cut` in the segments' own memory, giving the stand-in its own column of results."""
    # Each block takes the place of its own segments.
    joined = Packed(layout, segments.ravel()[: layout.n_cells])
    for start, (block, matrix) in zip(_segment_starts(layout)[:-1], joined.blocks(), strict=True):
        n_rows, n_columns = matrix.shape
        matrix[:] = segments[start : start + n_columns, :n_rows].copy().T
        matrix[:, -1:] = stand_in[block.rows]
    return joined


def _tiles(layout: Layout, known_rows: Rows, lookback: int) -> Iterator[_Tile]:
    """Group the symbols into tiles, the longest histories first.

    Args:
        layout: The operands' layout.
        known_rows: The rows on which the operands have values for a symbol that has not listed, as
            `fill_missing(close, 0)` has. A history begins with some of those, read from the stand-in.
        lookback: How many of those rows the operator can use.
    """
    block_rows = layout.blocks[0].shape[0]
    starts = _segment_starts(layout)
    blank = starts[-1]
    unwanted = blank + 1
    stored = layout.places[:, :-1] != layout.places[:, -1:]
    lives = Packed.of(stored).lives()
    symbols = np.flatnonzero(lives.last >= 0)
    first = lives.first[symbols]
    last = lives.last[symbols]
    begin = _first_rows_needed(first * block_rows, known_rows, lookback) // block_rows
    lengths = last - begin + 1

    waiting = np.argsort(-lengths, kind="stable")
    while len(waiting):
        length = lengths[waiting[0]]
        width = max(_CELLS_IN_A_TILE // (length * block_rows), _FEWEST_SYMBOLS_IN_A_TILE)
        chosen = waiting[:width, None]
        waiting = waiting[width:]
        blocks = begin[chosen] + np.arange(length)
        ended = blocks > last[chosen]
        blocks = np.minimum(blocks, last[chosen])
        segments = starts[blocks] + layout.places[blocks, symbols[chosen]]
        yield _Tile(
            read=np.where(ended, blank, segments),
            written=np.where(ended | (blocks < first[chosen]), unwanted, segments),
        )


def _first_rows_needed(first_stored: Rows, known_rows: Rows, lookback: int) -> Rows:
    """Move each symbol's first stored row back over as many as `lookback` of the known rows before it."""
    if not len(known_rows):
        return first_stored
    earliest = np.maximum(np.searchsorted(known_rows, first_stored) - lookback, 0)
    return np.minimum(known_rows[np.minimum(earliest, len(known_rows) - 1)], first_stored)
