"""Snapshots: exact local copies of downloaded bars, kept in the study's private folder and named by their hash.

Equal bars always give equal bytes. A snapshot holds, in order:

1. the line `prereg bars 1`;
2. a line of JSON with the number of dates, the names of the fields and the symbols and, only where there are some,
   the symbols' `currencies` and the number of `halts`;
3. the dates, as little-endian 64-bit counts of days since 1970;
4. the row and the column of each halted session, as little-endian 64-bit integers;
5. each field's (dates, symbols) matrix, row by row, as little-endian 64-bit floats.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from prereg.marketdata.bars import Bars
from prereg.marketdata.packed import Packed
from prereg.protocol.errors import DataError, IntegrityError
from prereg.protocol.folder import PRIVATE, read_if_present, sha256, write_atomically
from prereg.protocol.ledger.events import Retrieval
from prereg.protocol.spec.fields import FIELDS

_FIRST_LINE = b"prereg bars 1\n"
_VALUE_BYTES = 8


def dump(bars: Bars, currencies: Mapping[str, str] | None = None) -> bytes:
    """The bytes of a snapshot. `currencies` has that of each symbol for which the provider gave one."""
    names = sorted(bars.fields)
    contents: dict[str, object] = {"dates": len(bars.dates), "fields": names, "symbols": bars.symbols}
    arrays = [bars.dates.astype("datetime64[D]").astype("<i8")]
    if currencies:
        contents["currencies"] = dict(sorted(currencies.items()))
    if bars.halted is not None:
        halts = np.column_stack(bars.halted.nonzero()).astype("<i8", order="C")
        contents["halts"] = len(halts)
        arrays.append(halts)
    header = json.dumps(contents).encode()
    # Spaces before the header's newline keep the arrays aligned in memory.
    unpadded_bytes = len(_FIRST_LINE) + len(header) + 1
    padding = b" " * (-unpadded_bytes % _VALUE_BYTES)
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
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(
            "A price snapshot is damaged.", "Restore it, or delete it to retrieve the prices again."
        ) from error


def _parse(content: bytes) -> Bars:
    dates_offset = _header_end(content)
    header = json.loads(content[len(_FIRST_LINE) : dates_offset])
    date_count = header["dates"]
    names = header["fields"]
    symbols = tuple(header["symbols"])
    if not content.startswith(_FIRST_LINE) or not set(names) <= set(FIELDS):
        raise ValueError("unknown format")
    days = np.frombuffer(content, "<i8", count=date_count, offset=dates_offset)
    halts_offset = dates_offset + days.nbytes
    halts = np.frombuffer(content, "<i8", count=2 * header.get("halts", 0), offset=halts_offset).reshape(-1, 2)
    values = np.frombuffer(content, "<f8", offset=halts_offset + halts.nbytes)
    matrices = values.reshape(len(names), date_count, len(symbols))
    fields = {name: matrix.astype(np.float64) for name, matrix in zip(names, matrices, strict=True)}
    bars = Bars.of_matrices(days.astype("datetime64[D]"), symbols, fields)
    if len(halts):
        halted = np.zeros((date_count, len(symbols)), np.bool_)
        halted[halts[:, 0], halts[:, 1]] = True
        bars = replace(bars, halted=Packed.of(halted))
    return bars


def currencies_in(content: bytes) -> dict[str, str]:
    """The currencies that `dump` was given, from bytes that `load` accepts."""
    header = json.loads(content[len(_FIRST_LINE) : _header_end(content)])
    return dict(header.get("currencies", {}))


def _header_end(content: bytes) -> int:
    return content.index(b"\n", len(_FIRST_LINE)) + 1


def write_snapshot(folder: Path, bars: Bars, currencies: Mapping[str, str]) -> str:
    """Keep a snapshot in the study at `folder`, and return its SHA-256."""
    content = dump(bars, currencies)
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
