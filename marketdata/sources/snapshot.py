"""Bars as bytes, exactly and always the same: a line of JSON, then the dates and each field as little-endian arrays."""

import json
from typing import get_args

import numpy as np

from prereg.marketdata.bars import Bars
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import PriceField

_MAGIC = b"prereg bars 1\n"


def dump(bars: Bars) -> bytes:
    """The bytes of a snapshot."""
    names = sorted(bars.fields)
    header = json.dumps({"dates": len(bars.dates), "fields": names, "symbols": bars.symbols}).encode()
    # Padding keeps the arrays aligned. NaN has many bit patterns, of which one is written.
    header += b" " * (-(len(_MAGIC) + len(header) + 1) % 8) + b"\n"
    arrays = [bars.dates.astype("datetime64[D]").astype("<i8")]
    arrays += [
        np.where(np.isnan(bars.fields[name]), np.nan, bars.fields[name]).astype("<f8", "C", copy=False)
        for name in names
    ]
    return b"".join([_MAGIC, header, *(array.reshape(-1).data for array in arrays)])


def load(content: bytes) -> Bars:
    """The bars that `dump` was given."""
    try:
        start = content.index(b"\n", len(_MAGIC)) + 1
        header = json.loads(content[len(_MAGIC) : start])
        count, names, symbols = header["dates"], header["fields"], tuple(header["symbols"])
        if not content.startswith(_MAGIC) or not set(names) <= set(get_args(PriceField)):
            raise ValueError("unknown format")
        dates = np.frombuffer(content, "<i8", count, start).astype("datetime64[D]")
        values = np.frombuffer(content, "<f8", offset=start + 8 * count).reshape(len(names), count, len(symbols))
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            "A price snapshot is damaged.", "Restore it, or delete it to retrieve the prices again."
        ) from error
    return Bars(dates, symbols, {name: matrix.astype(np.float64) for name, matrix in zip(names, values, strict=True)})
