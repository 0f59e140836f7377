"""The two canonical forms of a tape, whose bytes are what its hash covers.

Each gives every symbol's weight on every date, so it is made a piece at a time, and never held whole for a large tape:

- `records`: JSON, with one object for each date and symbol;
- `compact`: a line of JSON with the dates and symbols, then the weights as little-endian doubles. A file is gzipped.
"""

import gzip
import hashlib
import io
import json
from collections.abc import Iterator
from typing import Literal

import numpy as np
import orjson

from prereg.engines.positions import Positions, held_in
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows

Form = Literal["records", "compact"]

_LONGEST_HEADER_BYTES = 2**22
_WEIGHTS_AT_ONCE = 2**16


def pieces(positions: Positions, form: Form) -> Iterator[bytes]:
    """Yield a tape's canonical bytes, in order."""
    return _records(positions) if form == "records" else _compact(positions)


def canonical_sha256(positions: Positions, form: Form) -> str:
    """Return a tape's hash."""
    digest = hashlib.sha256()
    for piece in pieces(positions, form):
        digest.update(piece)
    return digest.hexdigest()


def file_sha256(content: bytes, form: Form) -> str:
    """Return the hash of what a file in this form holds, before compression. Call `parse` first, to bound its size."""
    if form == "records":
        return hashlib.sha256(content).hexdigest()
    with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def parse(content: bytes, form: Form, most_weights: int) -> Positions:
    """Read a file in this form. It is canonical only if `file_sha256` is then the `canonical_sha256` of the result."""
    if form == "records":
        return _parse_records(content)
    with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
        return _parse_compact(stream, most_weights)


def _canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _decisions_at_once(symbols: int) -> int:
    return max(_WEIGHTS_AT_ONCE // max(symbols, 1), 1)


def _records(positions: Positions) -> Iterator[bytes]:
    """Yield what `_canonical_json` would make of the whole document, without building a dictionary for each record."""
    # A record is its date's opening, its symbol's middle, and then its weight.
    middles = [f'"symbol":{_canonical_json(symbol)},"target_weight":' for symbol in positions.symbols]
    unheld = [f"{middle}0.0}}" for middle in middles]
    yield f'{{"max_gross":{float(positions.max_gross)!r},"records":['.encode()
    for row, day in enumerate(positions.dates.astype(str).tolist()):
        held = slice(positions.starts[row], positions.starts[row + 1])
        weights = positions.weights[held].tolist()
        # Writing a number is the slow step, and a date's weights are often equal.
        endings = {weight: f"{weight!r}}}" for weight in set(weights)}
        records = unheld.copy()
        for column, weight in zip(positions.columns[held].tolist(), weights, strict=True):
            records[column] = middles[column] + endings[weight]
        opening = f',{{"decision_timestamp":"{day}T00:00:00Z",'
        text = opening + opening.join(records)
        yield (text if row else text.removeprefix(",")).encode()
    yield f'],"schema_version":1,"symbols":{_canonical_json(positions.symbols)}}}'.encode()


def _compact(positions: Positions) -> Iterator[bytes]:
    header = {
        "dates": positions.dates.astype(str).tolist(),
        "max_gross": float(positions.max_gross),
        "schema_version": 1,
        "symbols": positions.symbols,
    }
    yield _canonical_json(header).encode() + b"\n"
    step = _decisions_at_once(len(positions.symbols))
    for start in range(0, len(positions.dates), step):
        yield positions.dense(start, start + step).astype("<f8", copy=False).tobytes()


def _parse_records(content: bytes) -> Positions:
    document = orjson.loads(content)
    symbols = tuple(map(str, document["symbols"]))
    first_of_each_date = document["records"][:: len(symbols)]
    dates = np.array([record["decision_timestamp"][:10] for record in first_of_each_date], dtype="datetime64[D]")
    weights = np.array([record["target_weight"] for record in document["records"]], dtype=float)
    held = held_in([(np.arange(len(symbols)), weights.reshape(len(dates), len(symbols)))])
    return Positions(float(document["max_gross"]), dates, symbols, *held)


def _parse_compact(stream: gzip.GzipFile, most_weights: int) -> Positions:
    """The header says how much follows, so a small file cannot ask for more work than a real tape would."""
    header = orjson.loads(stream.readline(_LONGEST_HEADER_BYTES))
    dates = np.array(header["dates"], dtype="datetime64[D]")
    symbols = tuple(map(str, header["symbols"]))
    if len(dates) * len(symbols) > most_weights:
        raise ValueError("it declares more weights than its study can have")

    def stretches() -> Iterator[tuple[Rows, Floats]]:
        step = _decisions_at_once(len(symbols))
        for start in range(0, len(dates), step):
            decisions = min(step, len(dates) - start)
            weights = np.frombuffer(stream.read(8 * decisions * len(symbols)), dtype="<f8")
            yield np.arange(len(symbols)), weights.reshape(decisions, len(symbols))

    positions = Positions(float(header["max_gross"]), dates, symbols, *held_in(stretches()))
    if stream.read(1):
        raise ValueError("it is longer than it declares")
    return positions
