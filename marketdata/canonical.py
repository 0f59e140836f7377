"""Hashes of prices that depend on the prices alone, and not on the file or the provider that they came from.

The canonical form of a field is a CSV. Its header is `date` and the symbols. Each date then has a line with the `repr`
of each value, or a blank for a missing one.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
import orjson

from prereg.marketdata.bars import Bars, Floats
from prereg.protocol.folder import sha256
from prereg.protocol.spec.fields import PriceField

_CELLS_IN_A_CHUNK = 50_000
# In this range `repr` uses no exponent, and orjson writes the same shortest digits much faster.
_NO_EXPONENT_FROM = 1e-4
_NO_EXPONENT_BELOW = 1e16


def canonical_chunks(bars: Bars, field: PriceField = "close") -> Iterator[bytes]:
    """The canonical form, some lines at a time, so that it is never all in memory."""
    yield ",".join(["date", *map(_csv_quoted, bars.symbols)]).encode() + b"\n"
    rows_in_a_chunk = max(1, _CELLS_IN_A_CHUNK // max(1, len(bars.symbols)))
    for start in range(0, len(bars.dates), rows_in_a_chunk):
        rows = slice(start, start + rows_in_a_chunk)
        dates = np.datetime_as_string(bars.dates[rows], unit="D").astype("S").tolist()
        lines = _csv_lines(np.ascontiguousarray(bars.fields[field][rows], np.float64))
        yield b"".join(b"%b,%b\n" % (date, line) for date, line in zip(dates, lines, strict=True))


def canonical_sha256(bars: Bars, field: PriceField = "close") -> str:
    """The SHA-256 of the canonical form."""
    digest = hashlib.sha256()
    for chunk in canonical_chunks(bars, field):
        digest.update(chunk)
    return digest.hexdigest()


def all_fields_sha256(bars: Bars, closes_sha256: str) -> str:
    """One hash of every field: of `closes_sha256`, the closes' canonical hash, and of each other field's raw bytes."""
    digests = [closes_sha256]
    for field in sorted(bars.fields):
        if field == "close":
            continue
        values = bars.fields[field]
        # Equal values must have equal bytes. NaN has many bit patterns, and adding 0.0 turns -0.0 into 0.0.
        normalised = np.where(np.isnan(values), -1.0, values + 0.0)
        digests.append(sha256(np.ascontiguousarray(normalised, dtype="<f8").data))
    return sha256(" ".join(digests).encode())


def _csv_quoted(symbol: str) -> str:
    if any(mark in symbol for mark in ',"\r\n'):
        return '"' + symbol.replace('"', '""') + '"'
    return symbol


def _csv_lines(block: Floats) -> Iterator[bytes]:
    """Each row of a matrix as comma-separated values, with no line ending."""
    size = np.abs(block)
    needs_exponent = (size >= _NO_EXPONENT_BELOW) | ((size < _NO_EXPONENT_FROM) & (size > 0))
    missing = np.isnan(block)
    for index, row in enumerate(block):
        if needs_exponent[index].any():
            yield ",".join(map(repr, row.tolist())).replace("nan", "").encode()
            continue
        json_array = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)
        line = json_array[1:-1]
        if missing[index].any():
            line = line.translate(None, delete=b"nul")  # orjson writes NaN as `null`, and no number has these letters.
        yield line
