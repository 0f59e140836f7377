"""Hashes of prices that depend on the prices alone, and not on the file or the provider that they came from.

The canonical form of a field is a CSV. Its header is `date` and the symbols. Each date then has a line with the `repr`
of each value, or a blank for a missing one.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import orjson

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import PackedFloats
from prereg.protocol.folder import sha256
from prereg.protocol.spec.fields import PriceField

_CELLS_IN_A_CHUNK = 50_000
# In this range `repr` uses no exponent, and orjson writes the same shortest digits much faster.
_NO_EXPONENT_FROM = 1e-4
_NO_EXPONENT_BELOW = 1e16


def canonical_chunks(bars: Bars, field: PriceField = "close") -> Iterator[bytes]:
    """The canonical form, some lines at a time, so that it is never all in memory."""
    yield ",".join(["date", *map(_csv_quoted, bars.symbols)]).encode() + b"\n"
    values = bars.fields[field]
    layout = values.layout
    rows_in_a_chunk = _rows_in_a_chunk(layout.n_symbols)
    for block, matrix in values.blocks():
        stored = layout.symbols_in(block)
        commas = _commas_around(stored, layout.n_symbols) if len(stored) < layout.n_symbols else None
        dates = np.datetime_as_string(bars.dates[block.rows], unit="D").astype("S").tolist()
        for start in range(0, len(matrix), rows_in_a_chunk):
            rows = slice(start, start + rows_in_a_chunk)
            lines: Iterable[bytes] = _csv_lines(np.ascontiguousarray(matrix[rows, : len(stored)], np.float64))
            if commas is not None:
                lines = _with_blanks(lines, commas)
            yield b"".join([b"%b,%b\n" % pair for pair in zip(dates[rows], lines, strict=True)])


def canonical_sha256(bars: Bars, field: PriceField = "close") -> str:
    """The SHA-256 of the canonical form."""
    digest = hashlib.sha256()
    for chunk in canonical_chunks(bars, field):
        digest.update(chunk)
    return digest.hexdigest()


def all_fields_sha256(bars: Bars, closes_sha256: str) -> str:
    """One hash of every field: of `closes_sha256`, the closes' canonical hash, and of each other field's raw bytes.

    Halted sessions and delisting returns are part of it only where there are some.
    """
    digests = [closes_sha256]
    for field in sorted(bars.fields):
        if field != "close":
            digests.append(_raw_sha256(bars.fields[field]))
    if bars.halted is not None:
        cells = bars.halted.nonzero()
        digests.append("halted:" + sha256(np.column_stack(cells).astype("<i8").tobytes()))
    if bars.delisting_returns is not None:
        digests.append("delisted:" + sha256(repr((bars.delisting_returns + 0.0).tolist()).encode()))
    return sha256(" ".join(digests).encode())


def _raw_sha256(values: PackedFloats) -> str:
    """The SHA-256 of the dense matrix, row by row, as little-endian 64-bit floats with -1 for a missing value."""
    digest = hashlib.sha256()
    rows_in_a_chunk = _rows_in_a_chunk(values.layout.n_symbols)
    for start in range(0, values.layout.n_rows, rows_in_a_chunk):
        chunk = values.rows(slice(start, start + rows_in_a_chunk))
        # Equal values must have equal bytes. NaN has many bit patterns, and adding 0.0 turns -0.0 into 0.0.
        normalised = chunk.with_cells(np.where(np.isnan(chunk.cells), -1.0, chunk.cells + 0.0))
        digest.update(np.ascontiguousarray(normalised.dense(), dtype="<f8").data)
    return digest.hexdigest()


def _rows_in_a_chunk(n_symbols: int) -> int:
    return max(1, _CELLS_IN_A_CHUNK // max(1, n_symbols))


def _commas_around(stored: Rows, n_symbols: int) -> list[bytes]:
    """The commas that a whole line has before the first stored symbol, between each two, and after the last."""
    counts = np.diff(stored, prepend=0, append=n_symbols - 1)
    return [b"," * count for count in counts.tolist()]


def _with_blanks(lines: Iterable[bytes], commas: Sequence[bytes]) -> Iterator[bytes]:
    """Widen lines of the stored symbols to all symbols. One that is not stored costs only its comma."""
    n_stored = len(commas) - 1
    parts = [b""] * (len(commas) + n_stored)
    parts[0::2] = commas
    for line in lines:
        if n_stored:
            parts[1::2] = line.split(b",")
        yield b"".join(parts)


def _csv_quoted(symbol: str) -> str:
    if any(mark in symbol for mark in ',"\r\n'):
        return '"' + symbol.replace('"', '""') + '"'
    return symbol


def _csv_lines(block: Floats) -> list[bytes]:
    """Each row of a matrix as comma-separated values, with no line ending."""
    lines = [orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] for row in block]
    for index in np.flatnonzero(np.isnan(block).any(axis=1)).tolist():
        # orjson writes NaN as `null`, and no number has these letters.
        lines[index] = lines[index].translate(None, delete=b"nul")
    size = np.abs(block)
    needs_exponent = (size >= _NO_EXPONENT_BELOW) | ((size < _NO_EXPONENT_FROM) & (size > 0))
    for index in np.flatnonzero(needs_exponent.any(axis=1)).tolist():
        lines[index] = ",".join(map(repr, block[index].tolist())).replace("nan", "").encode()
    return lines
