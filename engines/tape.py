"""A tape is a strategy's target weights on each date that it decides. This module checks, stores and reads tapes.

A tape is hashed in one of the forms of `canonical_tape.py`. A small tape of `records` is stored in that form too, to be
read by eye. Any other is stored as its positions: see `positions.py`.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from prereg.engines import canonical_tape
from prereg.engines.canonical_tape import Form
from prereg.engines.positions import MOST_SPARSE_WEIGHTS, MOST_WEIGHTS, Positions, held_in, is_npz, read_npz, write_npz
from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Mask
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.protocol.errors import ProtocolError, StrategyError
from prereg.protocol.spec.execution import Execution

GROSS_TOLERANCE = 1e-12
MOST_RECORDS_AS_JSON = 20_000
SUFFIX: dict[Form, str] = {"records": ".json", "compact": ".tape.gz"}
"""What ends the name of a file in each canonical form."""

_READ_ERRORS = (KeyError, TypeError, IndexError, OverflowError, ZeroDivisionError, OSError, EOFError, zlib.error)


class Tape:
    """Target weights, as fractions of the account's value, by decision date and symbol, both ascending."""

    def __init__(
        self, dates: Dates, symbols: tuple[str, ...], weights: Floats | PackedFloats, max_gross: float
    ) -> None:
        self.dates = dates
        self.symbols = symbols
        self.packed = Packed.of(weights)
        """The weights, in any layout."""
        self.max_gross = max_gross
        """The protocol's cap on the sum of a date's absolute weights."""

    @property
    def weights(self) -> Floats:
        """The weights as a dense matrix, which is built afresh unless their layout is dense."""
        return self.packed.dense()

    def only(self, chosen: Mask) -> "Tape":
        """Return some of the decisions."""
        return Tape(self.dates[chosen], self.symbols, self.packed.rows(np.flatnonzero(chosen)), self.max_gross)

    def positions(self) -> Positions:
        """Return the weights that are not zero."""
        held = held_in((block.columns, weights) for block, weights in self.packed.blocks())
        return Positions(self.max_gross, self.dates, self.symbols, *held)

    def newly_opened(self) -> Floats:
        """Return, for each decision, the gross weight in assets that the previous decision did not hold at all."""
        opened = np.zeros(len(self.dates))
        for block, weights in self.packed.blocks():
            was_unheld = np.ones(weights.shape, dtype=bool)
            was_unheld[1:] = weights[:-1] == 0
            if block.start:
                was_unheld[0] = self.packed.take(slice(block.start - 1, block.start), block.columns)[0] == 0
            opened[block.rows] = np.abs(weights).sum(axis=1, where=was_unheld)
        return opened


@dataclass(frozen=True)
class StoredTape:
    """A tape as a bundle keeps it."""

    content: bytes
    """A file of positions, or one in the canonical form."""
    form: Form
    sha256: str
    """Of the canonical bytes."""
    decisions: int
    records: int
    """Decisions times symbols."""

    def positions(self) -> Positions:
        """Read the positions back. For bytes from elsewhere, use `load`, which checks them."""
        return _read(self.content, self.form, self.records)

    def tape(self) -> Tape:
        """Read the weights back, packed."""
        positions = self.positions()
        return Tape(positions.dates, positions.symbols, positions.packed(), positions.max_gross)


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
        remedy = "Write 30% as 0.3, scale the weights down, or raise the cap."
        raise refusal(row, cause, remedy, f": it is {gross[row]:.13g}")


def check_size(decisions: int, symbols: int, form: Form, *, is_sparse: bool = False) -> None:
    """Raise `ProtocolError` for a tape that is too large. A sparse one is held only for the symbols that are alive."""
    most = MOST_SPARSE_WEIGHTS if is_sparse else MOST_WEIGHTS
    if decisions * symbols > most:
        limit = f"the limit of {most:,} weights in a {form} tape"
        raise ProtocolError(f"{decisions:,} decisions on {symbols:,} symbols pass {limit}.", "Decide less often.")


def store(tape: Tape, form: Form) -> StoredTape:
    """Hash a tape in a canonical form, and make its file. Its dense matrix is never built."""
    positions = tape.positions()
    if form == "records" and len(tape.dates) * len(tape.symbols) <= MOST_RECORDS_AS_JSON:
        content = b"".join(canonical_tape.pieces(positions, form))
    else:
        content = write_npz(positions)
    return _stored(positions, content, form)


def load(content: bytes, form: Form, most_weights: int = MOST_SPARSE_WEIGHTS) -> StoredTape:
    """Check and hash an untrusted file. Raises `ValueError` unless it is a tape's positions or its canonical form.

    A compressed file that declares more decisions times symbols than `most_weights` is refused before it is unpacked.
    """
    try:
        positions = _read(content, form, min(most_weights, MOST_SPARSE_WEIGHTS))
        stored = _stored(positions, content, form)
        is_exact = is_npz(content) or canonical_tape.file_sha256(content, form) == stored.sha256
        if not is_exact or not _is_in_order(positions):
            raise ValueError("not in canonical form")
    except _READ_ERRORS as error:
        raise ValueError("not a tape") from error
    return stored


def _read(content: bytes, form: Form, most_weights: int) -> Positions:
    if is_npz(content):
        return read_npz(content, most_weights)
    return canonical_tape.parse(content, form, min(most_weights, MOST_WEIGHTS))


def _stored(positions: Positions, content: bytes, form: Form) -> StoredTape:
    decisions = len(positions.dates)
    sha256 = canonical_tape.canonical_sha256(positions, form)
    return StoredTape(content, form, sha256, decisions, records=decisions * len(positions.symbols))


def _is_in_order(positions: Positions) -> bool:
    symbols_ascend = list(positions.symbols) == sorted(set(positions.symbols))
    return symbols_ascend and bool((np.diff(positions.dates).astype(int) > 0).all())
