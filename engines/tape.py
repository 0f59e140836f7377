"""A tape is a strategy's target weights on each date that it decides. This module checks, stores and reads tapes.

A tape is hashed in one of two canonical forms, each of which gives every symbol's weight on every date:

- `records`: JSON, with one object for each date and symbol;
- `compact`: a line of JSON with the dates and symbols, then the weights as little-endian doubles. It is stored gzipped.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import orjson

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.spec.execution import Execution

Form = Literal["records", "compact"]
GROSS_TOLERANCE = 1e-12
MOST_RECORDS = 2_000_000
MOST_WEIGHTS = 150_000_000
SUFFIX: dict[Form, str] = {"records": ".json", "compact": ".tape.gz"}

_GZIP_WBITS = 31
_LONGEST_HEADER_BYTES = 2**22
_WEIGHTS_AT_ONCE = 2**16


@dataclass(init=False)
class Tape:
    """Target weights, as fractions of the account's value, by decision date and symbol, both ascending."""

    dates: Dates
    symbols: tuple[str, ...]
    packed: PackedFloats = field(init=False)
    """The weights, in any layout."""
    max_gross: float
    """The protocol's cap on the sum of a date's absolute weights."""

    def __init__(
        self, dates: Dates, symbols: tuple[str, ...], weights: Floats | PackedFloats, max_gross: float
    ) -> None:
        self.dates = dates
        self.symbols = symbols
        self.packed = Packed.of(weights)
        self.max_gross = max_gross

    @property
    def weights(self) -> Floats:
        """The weights as a dense matrix, which is built afresh unless their layout is dense."""
        return self.packed.dense()

    def only(self, chosen: Mask) -> "Tape":
        """Return some of the decisions."""
        return Tape(self.dates[chosen], self.symbols, self.packed.rows(np.flatnonzero(chosen)), self.max_gross)


@dataclass(frozen=True)
class StoredTape:
    """A tape as a bundle keeps it."""

    content: bytes
    form: Form
    sha256: str
    """Of the canonical bytes, before compression."""
    decisions: int
    records: int
    """Decisions times symbols."""

    def tape(self) -> Tape:
        """Read the weights back. For bytes from elsewhere, use `load`, which checks them."""
        return _parse(_canonical_bytes(self.content, self.form), self.form)


def check_weights(tape: Tape, execution: Execution, strategy: str) -> None:
    """Raise `StrategyError`, naming the first date, for weights that the protocol forbids. Nothing is ever clipped."""

    def refusal(row: np.intp, cause: str, remedy: str, figure: str = "") -> StrategyError:
        # A figure stays out of the ledger: a rule with a bug may have returned a price as its weight.
        fault = f"Strategy {strategy} on {tape.dates[row]}: {cause}"
        return StrategyError(f"{fault}{figure}.", remedy, record=f"{fault}.")

    gross = tape.packed.per_row(lambda weights: np.abs(weights).sum(axis=1))
    if not np.isfinite(gross).all():
        row = np.isfinite(gross).argmin()
        weights = tape.packed.rows(np.array([row])).dense()[0]
        column = np.isfinite(weights).argmin()
        raise refusal(row, f"the weight of {tape.symbols[column]} is {weights[column]}", "Give 0 to hold none.")
    if execution.shorts == "forbidden" and tape.packed.cells.min(initial=0) < 0:
        row = tape.packed.per_row(lambda weights: (weights < 0).any(axis=1)).argmax()
        symbol = tape.symbols[tape.packed.rows(np.array([row])).dense().argmin()]
        raise refusal(row, f"the weight of {symbol} is negative", "Allow that in execution.shorts, or stay long.")
    too_large = gross > execution.max_gross + GROSS_TOLERANCE
    if too_large.any():
        row = too_large.argmax()
        cause = f"gross exposure is above execution.max_gross of {execution.max_gross:g}"
        raise refusal(row, cause, "Scale the weights down, or raise the cap.", f": it is {gross[row]:.13g}")


def check_size(decisions: int, symbols: int, form: Form) -> None:
    """Raise `ProtocolError` for a tape that is too large for its form."""
    limit = MOST_RECORDS if form == "records" else MOST_WEIGHTS
    if decisions * symbols > limit:
        raise ProtocolError(
            f"{decisions:,} decisions on {symbols:,} symbols pass the limit of {limit:,} weights in a {form} tape.",
            'Set execution.tape_form to "compact".' if form == "records" else "Decide less often.",
        )


def store(tape: Tape, form: Form) -> StoredTape:
    """Put a tape into a canonical form, a piece at a time, so that its dense matrix is never built."""
    digest = hashlib.sha256()
    compressor = zlib.compressobj(level=1, wbits=_GZIP_WBITS)
    content = []
    for piece in _canonical_pieces(tape, form):
        digest.update(piece)
        content.append(compressor.compress(piece) if form == "compact" else piece)
    if form == "compact":
        content.append(compressor.flush())
    return _stored(tape, b"".join(content), form, digest.hexdigest())


def load(content: bytes, form: Form) -> tuple[StoredTape, Tape]:
    """Read an untrusted tape. Raises `ValueError` unless it is exactly in canonical form."""
    try:
        canonical = _canonical_bytes(content, form)
        tape = _parse(canonical, form)
        if not _is_in_order(tape) or canonical != b"".join(_canonical_pieces(tape, form)):
            raise ValueError("not in canonical form")
    except (KeyError, TypeError, IndexError, OverflowError, ZeroDivisionError, zlib.error, ProtocolError) as error:
        raise ValueError("not a tape") from error
    return _stored(tape, content, form, hashlib.sha256(canonical).hexdigest()), tape


def _stored(tape: Tape, content: bytes, form: Form, sha256: str) -> StoredTape:
    return StoredTape(content, form, sha256, decisions=len(tape.dates), records=len(tape.dates) * len(tape.symbols))


def _is_in_order(tape: Tape) -> bool:
    symbols_ascend = list(tape.symbols) == sorted(set(tape.symbols))
    return symbols_ascend and bool((np.diff(tape.dates).astype(int) > 0).all())


def _canonical_pieces(tape: Tape, form: Form) -> Iterator[bytes]:
    """Yield the tape's canonical bytes, in order."""
    return _records(tape) if form == "records" else _compact(tape)


def _canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _dense_chunks(tape: Tape) -> Iterator[Floats]:
    """Yield the dense weights, a few decisions at a time, with any -0.0 turned into 0.0."""
    every_symbol = np.arange(len(tape.symbols))
    chunk = max(_WEIGHTS_AT_ONCE // max(len(tape.symbols), 1), 1)
    for start in range(0, len(tape.dates), chunk):
        yield tape.packed.take(slice(start, start + chunk), every_symbol) + 0.0


def _records(tape: Tape) -> Iterator[bytes]:
    """Yield what `_canonical_json` would make of the whole document, without building a dictionary for each record."""
    check_size(len(tape.dates), len(tape.symbols), "records")
    symbols = [_canonical_json(symbol) for symbol in tape.symbols]
    rows = (row for chunk in _dense_chunks(tape) for row in chunk.tolist())
    yield f'{{"max_gross":{float(tape.max_gross)!r},"records":['.encode()
    yield ",".join(
        f'{{"decision_timestamp":"{day}T00:00:00Z","symbol":{symbol},"target_weight":{weight!r}}}'
        for day, weights in zip(tape.dates.astype(str).tolist(), rows, strict=True)
        for symbol, weight in zip(symbols, weights, strict=True)
    ).encode()
    yield f'],"schema_version":1,"symbols":{_canonical_json(tape.symbols)}}}'.encode()


def _compact(tape: Tape) -> Iterator[bytes]:
    header = {
        "dates": tape.dates.astype(str).tolist(),
        "max_gross": float(tape.max_gross),
        "schema_version": 1,
        "symbols": tape.symbols,
    }
    yield _canonical_json(header).encode() + b"\n"
    for chunk in _dense_chunks(tape):
        yield chunk.astype("<f8", copy=False).tobytes()


def _canonical_bytes(content: bytes, form: Form) -> bytes:
    """Undo the compression of a compact tape.

    Its header says how much follows, so a small file cannot ask for more memory than a real tape would.
    """
    if form == "records":
        return content
    inflater = zlib.decompressobj(wbits=_GZIP_WBITS)
    beginning = inflater.decompress(content, _LONGEST_HEADER_BYTES)
    header_line, _, first_weights = beginning.partition(b"\n")
    header = orjson.loads(header_line)
    decisions = len(header["dates"])
    symbols = len(header["symbols"])
    check_size(decisions, symbols, form)
    bytes_left = max(8 * decisions * symbols - len(first_weights), 0)
    canonical = beginning + inflater.decompress(inflater.unconsumed_tail, bytes_left + 1)
    if not inflater.eof or inflater.unused_data:
        raise ValueError("not one whole gzip stream of the declared size")
    return canonical


def _parse(canonical: bytes, form: Form) -> Tape:
    if form == "compact":
        header_end = canonical.index(b"\n")
        document = orjson.loads(canonical[:header_end])
        dates = document["dates"]
        weights = np.frombuffer(canonical, dtype="<f8", offset=header_end + 1)
    else:
        document = orjson.loads(canonical)
        first_of_each_date = document["records"][:: len(document["symbols"])]
        dates = [record["decision_timestamp"][:10] for record in first_of_each_date]
        weights = np.array([record["target_weight"] for record in document["records"]], dtype=float)
    symbols = tuple(map(str, document["symbols"]))
    matrix = weights.reshape(len(dates), len(symbols))
    return Tape(np.array(dates, dtype="datetime64[D]"), symbols, matrix, float(document["max_gross"]))
