"""Target tapes, and the two canonical forms in which they are hashed and stored."""

import gzip
import json
import zlib
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import orjson

from prereg.marketdata.bars import Dates, Floats
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.folder import sha256
from prereg.protocol.spec.execution import Execution

Form = Literal["records", "compact"]
GROSS_TOLERANCE = 1e-12
MOST_RECORDS = 2_000_000
MOST_WEIGHTS = 150_000_000
SUFFIX: dict[Form, str] = {"records": ".json", "compact": ".tape.gz"}


@dataclass(frozen=True)
class Tape:
    """Target weights by decision date and symbol, both ascending."""

    dates: Dates
    symbols: tuple[str, ...]
    weights: Floats
    max_gross: float

    def only(self, chosen: np.ndarray) -> "Tape":
        """Some of the decisions."""
        return replace(self, dates=self.dates[chosen], weights=self.weights[chosen])


def check_weights(tape: Tape, execution: Execution, strategy: str) -> None:
    """Refuse what the protocol forbids, naming the first date. Nothing is ever clipped."""

    def refuse(row: int, cause: str, remedy: str, figure: str = "") -> None:
        # A figure stays out of the ledger: a rule with a bug may have returned a price as its weight.
        fault = f"Strategy {strategy} on {tape.dates[row]}: {cause}"
        raise StrategyError(f"{fault}{figure}.", remedy, record=f"{fault}.")

    gross = np.abs(tape.weights).sum(axis=1)
    for row in np.flatnonzero(~np.isfinite(gross))[:1]:
        column = np.isfinite(tape.weights[row]).argmin()
        refuse(row, f"the weight of {tape.symbols[column]} is {tape.weights[row, column]}", "Give 0 to hold none.")
    if execution.shorts == "forbidden":
        for row in np.flatnonzero(tape.weights.min(axis=1, initial=0) < 0)[:1]:
            symbol = tape.symbols[tape.weights[row].argmin()]
            refuse(row, f"the weight of {symbol} is negative", "Allow that in execution.shorts, or stay long.")
    for row in np.flatnonzero(gross > execution.max_gross + GROSS_TOLERANCE)[:1]:
        cause = f"gross exposure is above execution.max_gross of {execution.max_gross:g}"
        refuse(row, cause, "Scale the weights down, or raise the cap.", f": it is {gross[row]:.13g}")


@dataclass(frozen=True)
class StoredTape:
    """A tape as a bundle keeps it."""

    content: bytes
    form: Form
    sha256: str
    """Of the canonical bytes, before compression."""
    decisions: int
    records: int

    def tape(self) -> Tape:
        """The weights again."""
        return _parse(_canonical_of(self.content, self.form), self.form)


def store(tape: Tape, form: Form) -> StoredTape:
    """Put a tape into its canonical form."""
    canonical = _records(tape) if form == "records" else _compact(tape)
    content = canonical if form == "records" else gzip.compress(canonical, compresslevel=1, mtime=0)
    return StoredTape(content, form, sha256(canonical), len(tape.dates), tape.weights.size)


def load(content: bytes, form: Form) -> tuple[StoredTape, Tape]:
    """Read an untrusted tape. Raises `ValueError` unless it is exactly in canonical form."""
    try:
        canonical = _canonical_of(content, form)
        tape = _parse(canonical, form)
        in_order = list(tape.symbols) == sorted(set(tape.symbols)) and (np.diff(tape.dates).astype(int) > 0).all()
        if not in_order or canonical != (_records(tape) if form == "records" else _compact(tape)):
            raise ValueError("not in canonical form")
    except (KeyError, TypeError, IndexError, OverflowError, ZeroDivisionError, zlib.error, ProtocolError) as error:
        raise ValueError("not a tape") from error
    return StoredTape(content, form, sha256(canonical), len(tape.dates), tape.weights.size), tape


def check_size(decisions: int, symbols: int, form: Form) -> None:
    """Refuse a tape too large for its form."""
    if decisions * symbols > (limit := MOST_RECORDS if form == "records" else MOST_WEIGHTS):
        raise ProtocolError(
            f"{decisions:,} decisions on {symbols:,} symbols pass the limit of {limit:,} weights in a {form} tape.",
            'Set execution.tape_form to "compact".' if form == "records" else "Decide less often.",
        )


def _dumps(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _records(tape: Tape) -> bytes:
    """The bytes of `_dumps` of the whole document, built without a dictionary for each record."""
    check_size(len(tape.dates), len(tape.symbols), "records")
    symbols = [_dumps(symbol) for symbol in tape.symbols]
    records = ",".join(
        f'{{"decision_timestamp":"{day}T00:00:00Z","symbol":{symbol},"target_weight":{weight!r}}}'
        for day, weights in zip(tape.dates.astype(str).tolist(), (tape.weights + 0.0).tolist(), strict=True)
        for symbol, weight in zip(symbols, weights, strict=True)
    )
    tail = f'"schema_version":1,"symbols":{_dumps(tape.symbols)}'
    return f'{{"max_gross":{float(tape.max_gross)!r},"records":[{records}],{tail}}}'.encode()


def _compact(tape: Tape) -> bytes:
    dates = tape.dates.astype(str).tolist()
    header = {"dates": dates, "max_gross": float(tape.max_gross), "schema_version": 1, "symbols": tape.symbols}
    return b"".join([_dumps(header).encode(), b"\n", np.ascontiguousarray(tape.weights + 0.0, dtype="<f8").data])


def _canonical_of(content: bytes, form: Form) -> bytes:
    if form == "records":
        return content
    inflater = zlib.decompressobj(wbits=31)
    # The header says how much follows, so a small file cannot ask for more memory than a real tape would.
    start = inflater.decompress(content, 2**22)
    header, _, weights = start.partition(b"\n")
    shape = orjson.loads(header)
    check_size(len(shape["dates"]), len(shape["symbols"]), form)
    rest = max(8 * len(shape["dates"]) * len(shape["symbols"]) - len(weights), 0)
    canonical = start + inflater.decompress(inflater.unconsumed_tail, rest + 1)
    if not inflater.eof or inflater.unused_data:
        raise ValueError("not one whole gzip stream of the declared size")
    return canonical


def _parse(canonical: bytes, form: Form) -> Tape:
    if form == "compact":
        end = canonical.index(b"\n")
        document = orjson.loads(canonical[:end])
        dates, weights = document["dates"], np.frombuffer(canonical, dtype="<f8", offset=end + 1)
    else:
        document = orjson.loads(canonical)
        dates = [record["decision_timestamp"][:10] for record in document["records"][:: len(document["symbols"])]]
        weights = np.array([record["target_weight"] for record in document["records"]], dtype=float)
    symbols = tuple(map(str, document["symbols"]))
    matrix = weights.reshape(len(dates), len(symbols))
    return Tape(np.array(dates, dtype="datetime64[D]"), symbols, matrix, float(document["max_gross"]))
