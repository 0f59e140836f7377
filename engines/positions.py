"""A tape as its positions, which are the weights that are not zero, and the `.npz` file that keeps them.

The file's size follows the number of positions, however many symbols the panel has. No hash covers its bytes, which
depend on the compressor: a tape's hash is of a form in `canonical_tape.py`.
"""

import io
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Cells, Packed, PackedFloats
from prereg.protocol.spec.values import LONGEST_SYMBOL

MOST_WEIGHTS = 150_000_000
"""The most decisions times symbols in a tape that is held as a dense matrix, and the most positions in any tape."""
MOST_SPARSE_WEIGHTS = 400_000_000
"""The most decisions times symbols in any tape. Each is hashed, whether or not it is stored."""
NPZ_SUFFIX = ".npz"

_ARRAYS = ("max_gross", "dates", "symbols", "counts", "columns", "weights")
_LARGEST_HEADING_BYTES = 2**23
"""Bounds the arrays that have a value for each date or symbol. The others must then have the size that these imply."""
_LONGEST_NPY_HEADER_BYTES = 4096
_BYTES_PER_CHARACTER = 4
_READ_ERRORS = (OSError, EOFError, MemoryError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Positions:
    """The weights that are not zero, by decision and then by symbol."""

    max_gross: float
    dates: Dates
    symbols: tuple[str, ...]
    counts: Rows
    """How many positions each decision has."""
    columns: NDArray[np.uint16]
    """Each position's symbol, as its place in `symbols`."""
    weights: Floats

    @cached_property
    def starts(self) -> Rows:
        """Where each decision's positions start, and then where the last decision's end."""
        return np.append(0, np.cumsum(self.counts))

    def rows(self) -> Rows:
        """Return each position's decision, as its place in `dates`."""
        return np.repeat(np.arange(len(self.dates)), self.counts)

    def dense(self, start: int, stop: int) -> Floats:
        """Return the weights of the decisions from `start` up to `stop`, by decision and symbol."""
        counts = self.counts[start:stop]
        held = slice(self.starts[start], self.starts[start + len(counts)])
        matrix = np.zeros((len(counts), len(self.symbols)))
        matrix[np.repeat(np.arange(len(counts)), counts), self.columns[held]] = self.weights[held]
        return matrix

    def packed(self) -> PackedFloats:
        """Return the weights in a layout that stores each symbol only from its first position to its last."""
        cells = Cells(self.rows(), self.columns.astype(np.intp))
        return Packed.of_cells((len(self.dates), len(self.symbols)), cells, self.weights, stand_in=0.0)


def held_in(matrices: Iterable[tuple[Rows, Floats]]) -> tuple[Rows, NDArray[np.uint16], Floats]:
    """Return the `counts`, `columns` and `weights` of consecutive stretches of decisions.

    Args:
        matrices: For each stretch, the number of the symbol in each column, and the weights by decision and column.
    """
    counts = [np.empty(0, np.intp)]
    columns = [np.empty(0, np.uint16)]
    weights = [np.empty(0)]
    for symbols, matrix in matrices:
        is_held = matrix != 0
        counts.append(np.count_nonzero(is_held, axis=1))
        columns.append(np.broadcast_to(symbols.astype(np.uint16), matrix.shape)[is_held])
        weights.append(matrix[is_held])
    return np.concatenate(counts), np.concatenate(columns), np.concatenate(weights)


def is_npz(content: bytes) -> bool:
    """Whether a stored tape is a file of positions, and not one in a canonical form."""
    return content.startswith(b"PK")


def write_npz(positions: Positions) -> bytes:
    """Return a file that `numpy.load` opens. `numpy.savez_compressed` would take several times as long to make it."""
    arrays: dict[str, NDArray[Any]] = {
        "max_gross": np.array([positions.max_gross], "<f8"),
        "dates": positions.dates.astype("<M8[D]"),
        "symbols": np.array(positions.symbols, "<U"),
        "counts": positions.counts.astype("<u2"),
        "columns": positions.columns.astype("<u2", copy=False),
        "weights": positions.weights.astype("<f8", copy=False),
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


def read_npz(content: bytes, most_weights: int = MOST_SPARSE_WEIGHTS) -> Positions:
    """Read an untrusted file of positions. It cannot ask for more work than a real tape of `most_weights` would.

    Raises:
        ValueError: It does not hold exactly the arrays that `write_npz` writes.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if archive.namelist() != [f"{name}.npy" for name in _ARRAYS]:
                raise ValueError(f"its arrays are not {', '.join(_ARRAYS)}")
            return _read_positions(archive, most_weights)
    except _READ_ERRORS as error:
        raise ValueError("not a tape") from error


def _read_positions(archive: zipfile.ZipFile, most_weights: int) -> Positions:
    (max_gross,) = _read_array(archive, "max_gross", "<f8", _LARGEST_HEADING_BYTES).tolist()
    dates = _read_array(archive, "dates", "<M8[D]", _LARGEST_HEADING_BYTES)
    symbols = _read_symbols(archive)
    counts = _read_array(archive, "counts", "<u2", _LARGEST_HEADING_BYTES).astype(np.intp)
    if len(counts) != len(dates) or (counts > len(symbols)).any() or len(dates) * len(symbols) > most_weights:
        raise ValueError("it counts more positions than its study can have")
    held = int(counts.sum())
    if held > MOST_WEIGHTS:
        raise ValueError("it counts more positions than any tape can have")
    columns = _read_array(archive, "columns", "<u2", 2 * held)
    weights = _read_array(archive, "weights", "<f8", 8 * held)
    if len(columns) != held or len(weights) != held:
        raise ValueError("it does not have the positions that it counts")
    positions = Positions(max_gross, dates, symbols, counts, columns, weights)
    cells = positions.rows() * len(symbols) + columns
    if (columns >= len(symbols)).any() or (cells[1:] <= cells[:-1]).any() or not weights.all():
        raise ValueError("its positions are out of order, of no symbol, or zero")
    return positions


def _read_symbols(archive: zipfile.ZipFile) -> tuple[str, ...]:
    symbols = _read_array(archive, "symbols", "<U", _LARGEST_HEADING_BYTES)
    # Strings of no width take no room in the file, however many there are. A long one is hashed again for each date.
    width = symbols.itemsize // _BYTES_PER_CHARACTER
    if not 1 <= width <= LONGEST_SYMBOL:
        raise ValueError("its symbols are empty or too long")
    return tuple(symbols.tolist())


def _read_array(archive: zipfile.ZipFile, name: str, dtype: str, most_bytes: int) -> NDArray[Any]:
    """Read an array of one dimension, whose type starts with `dtype`, and after which its member holds nothing."""
    entry = archive.getinfo(f"{name}.npy")
    if entry.compress_type != zipfile.ZIP_DEFLATED or entry.file_size > _LONGEST_NPY_HEADER_BYTES + most_bytes:
        raise ValueError(f"its array {name} is too large, or is not deflated")
    with archive.open(entry) as member:
        array: NDArray[Any] = np.lib.format.read_array(member, allow_pickle=False)
        if array.ndim != 1 or not array.dtype.str.startswith(dtype) or member.read(1):
            raise ValueError(f"its array {name} has the wrong type or shape")
    return array
