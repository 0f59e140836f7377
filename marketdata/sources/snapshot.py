"""Snapshots: exact local copies of downloaded bars, kept in the study's private folder and named by their hash.

Equal bars always give equal bytes. A snapshot holds, in order:

1. the line `prereg bars 1`;
2. a line of JSON with the number of dates, the names of the fields and the symbols;
3. the dates, as little-endian 64-bit counts of days since 1970;
4. each field's (dates, symbols) matrix, row by row, as little-endian 64-bit floats.
"""

import json
from pathlib import Path

import numpy as np

from prereg.marketdata.bars import Bars
from prereg.protocol.errors import DataError, IntegrityError
from prereg.protocol.folder import PRIVATE, read_if_present, sha256, write_atomically
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.spec.fields import FIELDS

_FIRST_LINE = b"prereg bars 1\n"
_VALUE_BYTES = 8


def dump(bars: Bars) -> bytes:
    """The bytes of a snapshot."""
    names = sorted(bars.fields)
    header = json.dumps({"dates": len(bars.dates), "fields": names, "symbols": bars.symbols}).encode()
    # Spaces before the header's newline keep the arrays aligned in memory.
    unpadded_bytes = len(_FIRST_LINE) + len(header) + 1
    padding = b" " * (-unpadded_bytes % _VALUE_BYTES)
    arrays = [bars.dates.astype("datetime64[D]").astype("<i8")]
    for name in names:
        matrix = bars.fields[name].dense()
        # NaN has many bit patterns, of which only one is written.
        values = np.where(np.isnan(matrix), np.nan, matrix)
        arrays.append(values.astype("<f8", order="C", copy=False))
    return b"".join([_FIRST_LINE, header, padding, b"\n", *(array.reshape(-1).data for array in arrays)])


def load(content: bytes) -> Bars:
    """The bars that `dump` was given. Raises `DataError` if the bytes are not a whole snapshot."""
    try:
        return _parse(content)
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            "A price snapshot is damaged.", "Restore it, or delete it to retrieve the prices again."
        ) from error


def _parse(content: bytes) -> Bars:
    dates_offset = content.index(b"\n", len(_FIRST_LINE)) + 1
    header = json.loads(content[len(_FIRST_LINE) : dates_offset])
    date_count = header["dates"]
    names = header["fields"]
    symbols = tuple(header["symbols"])
    if not content.startswith(_FIRST_LINE) or not set(names) <= set(FIELDS):
        raise ValueError("unknown format")
    days = np.frombuffer(content, "<i8", count=date_count, offset=dates_offset)
    values = np.frombuffer(content, "<f8", offset=dates_offset + _VALUE_BYTES * date_count)
    matrices = values.reshape(len(names), date_count, len(symbols))
    fields = {name: matrix.astype(np.float64) for name, matrix in zip(names, matrices, strict=True)}
    return Bars.of_matrices(days.astype("datetime64[D]"), symbols, fields)


def write_snapshot(folder: Path, bars: Bars) -> str:
    """Keep a snapshot in the study at `folder`, and return its SHA-256."""
    content = dump(bars)
    digest = sha256(content)
    write_atomically(folder / _path_in_study(digest), content)
    return digest


def read_snapshot(folder: Path, retrieval: Retrieval) -> bytes | None:
    """The snapshot that a ledger entry names, or None if it names none or the study at `folder` lacks the file.

    Raises:
        IntegrityError: The file does not have the hash that the entry records.
    """
    if retrieval.snapshot_sha256 is None:
        return None
    name = _path_in_study(retrieval.snapshot_sha256)
    content = read_if_present(folder / name)
    if content is not None and sha256(content) != retrieval.snapshot_sha256:
        fault = f"The price snapshot of {retrieval.panel} was edited."
        raise IntegrityError(fault, f"Delete {name}. The next run retrieves again, and the ledger shows both.", fault)
    return content


def _path_in_study(digest: str) -> str:
    return f"{PRIVATE}/snapshots/{digest}.bars"
