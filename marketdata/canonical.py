"""The canonical form of a matrix of prices: a CSV whose bytes depend on the prices alone."""

from collections.abc import Iterator
from hashlib import sha256

import numpy as np
import orjson

from prereg.marketdata.bars import Bars, Floats
from prereg.protocol.spec.fields import PriceField

_CELLS_IN_A_CHUNK = 50_000
# In this range `repr` uses no exponent, and orjson writes the same shortest digits much faster.
_PLAIN_FROM, _PLAIN_BELOW = 1e-4, 1e16


def canonical_chunks(bars: Bars, field: PriceField = "close") -> Iterator[bytes]:
    """`date` and the symbols, then a line for each date with the `repr` of each value, or a blank for a missing one."""
    yield ",".join(["date", *map(_quoted, bars.symbols)]).encode() + b"\n"
    step = max(1, _CELLS_IN_A_CHUNK // max(1, len(bars.symbols)))
    for start in range(0, len(bars.dates), step):
        dates = np.datetime_as_string(bars.dates[start : start + step], unit="D").astype("S")
        lines = _lines(np.ascontiguousarray(bars.fields[field][start : start + step], np.float64))
        yield b"".join(b"%b,%b\n" % pair for pair in zip(dates.tolist(), lines, strict=True))


def canonical_sha256(bars: Bars, field: PriceField = "close") -> str:
    """The SHA-256 of the canonical form."""
    digest = sha256()
    for chunk in canonical_chunks(bars, field):
        digest.update(chunk)
    return digest.hexdigest()


def _quoted(symbol: str) -> str:
    return '"' + symbol.replace('"', '""') + '"' if any(mark in symbol for mark in ',"\r\n') else symbol


def _lines(block: Floats) -> Iterator[bytes]:
    size = np.abs(block)
    unusual = (size >= _PLAIN_BELOW) | ((size < _PLAIN_FROM) & (size > 0))
    blanks = np.isnan(block)
    for index, row in enumerate(block):
        if unusual[index].any():
            yield ",".join(map(repr, row.tolist())).replace("nan", "").encode()
        else:
            line = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
            yield line.translate(None, b"nul") if blanks[index].any() else line
