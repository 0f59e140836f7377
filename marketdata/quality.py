"""Finds suspect prices and flags them. Nothing is repaired.

There are five kinds of flag: a `spike` is a large move that soon reverses; a `jump` is one that lasts; `stale` is a
long run of one price; `bars` is a high and low that do not bracket the open and close; a `gap` is a week or more with
no price. For each kind the protocol says whether to stop the run, report it, or drop (treat as missing) the prices.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.marketdata.packed import Column, PackedMask
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import FlagRules
from prereg.protocol.strict import Strict

JUMP_FACTOR = 1.8
"""A move by this factor, up or down, is suspect. It catches a two-for-one split even if the price rises by a tenth."""
THREE_FOR_TWO_TOLERANCE = 0.02
"""A smaller fall is suspect too if its log return is this close to that of a three-for-two split."""
SPIKE_SESSIONS = 5
"""A suspect move is a spike if it reverses within this many sessions."""
SPIKE_RESIDUE = 1.25
"""A move has reversed if the price comes back to within this factor of where it was."""
SPIKE_REVERSAL_SHARE = 0.75
"""The price must come back in one step of at least this share of the move, and not by drifting."""
STALE_SESSIONS = 10
"""A price is stale if it repeats this many times in a row."""
QUIET_MOVE = 0.0005
"""A series is quiet if its median log move is below this. A fund of bills at zero rates stands still for weeks."""
QUIET_STALE_SESSIONS = 42
"""Takes the place of `STALE_SESSIONS` for a quiet series."""
GAP_WEEKDAYS = 5
"""This many weekdays in a row without a price are a gap."""
BRACKET_TOLERANCE = 1e-6
"""The relative error allowed in a high or low. Providers round to single precision, and adjust the close separately."""

_FLAGS_IN_A_MESSAGE = 10
_Rows = NDArray[np.intp]


class Flag(Strict):
    """A stretch of one symbol's suspect prices. Flags are published, so `detail` never holds a price level."""

    symbol: str
    kind: str
    first: date
    last: date
    sessions: int
    detail: str
    action: str

    def __str__(self) -> str:
        when = str(self.first) if self.first == self.last else f"{self.first} to {self.last}"
        return f"{self.symbol}, {when}: {self.kind}: {self.detail}"


class Screened(NamedTuple):
    """Bars without the prices that the rules drop, and every flag in order of symbol and date."""

    bars: Bars
    flags: tuple[Flag, ...]


class _Suspect(NamedTuple):
    """Rows of the bars in which one symbol's prices are suspect."""

    kind: str
    rows: _Rows
    detail: str


class _Cells(NamedTuple):
    rows: _Rows
    column: int


def screen(bars: Bars, rules: FlagRules, rates: Collection[str] = ()) -> Screened:
    """Flag the suspect prices of every symbol except `rates`, and do what the rules say. `bars` is left unchanged.

    Raises:
        DataError: The rules say to stop on a kind of flag that was found.
    """
    flags: list[Flag] = []
    to_drop: list[_Cells] = []
    unbracketed = _unbracketed(bars)
    for column, symbol in enumerate(bars.symbols):
        if symbol in rates:
            continue
        priced_rows, prices = bars.closes_of(column)
        suspects = [*_spikes_and_jumps(prices, priced_rows), *_stale_prices(prices, priced_rows)]
        if unbracketed is not None:
            suspects += _bad_bars(unbracketed.column(column))
        for suspect in suspects:
            action = getattr(rules, suspect.kind)
            flags.append(_flag(symbol, suspect, bars.dates, action))
            if action == "drop":
                to_drop.append(_Cells(suspect.rows, column))
        flags += _gaps(symbol, bars.dates[priced_rows], rules.gap)
    flags.sort(key=lambda flag: (flag.symbol, flag.first, flag.kind))
    stopping = [flag for flag in flags if flag.action == "stop"]
    if stopping:
        raise _stop_error(stopping)
    if to_drop:
        bars = _without(bars, to_drop)
    return Screened(bars, tuple(flags))


def _flag(symbol: str, suspect: _Suspect, dates: Dates, action: str) -> Flag:
    return Flag(
        symbol=symbol,
        kind=suspect.kind,
        first=dates[suspect.rows[0]].item(),
        last=dates[suspect.rows[-1]].item(),
        sessions=len(suspect.rows),
        detail=suspect.detail,
        action=action,
    )


def _stop_error(flags: Sequence[Flag]) -> DataError:
    lines = [f"  {flag}" for flag in flags[:_FLAGS_IN_A_MESSAGE]]
    if len(flags) > _FLAGS_IN_A_MESSAGE:
        lines.append(f"  and {len(flags) - _FLAGS_IN_A_MESSAGE} more")
    kinds = ", ".join(sorted({flag.kind for flag in flags}))
    return DataError(
        "\n".join(["The protocol stops on these suspect prices:", *lines]),
        f"Supply corrected prices, or amend what the protocol does on a flag of this kind ({kinds}).",
        f"stopped by data-quality flags: {kinds}",
    )


def _without(bars: Bars, dropped: Sequence[_Cells]) -> Bars:
    """A copy of the bars in which these cells are missing from every field."""
    fields = {name: values.with_cells(values.cells.copy()) for name, values in bars.fields.items()}
    layout = fields["close"].layout
    positions = np.concatenate([layout.positions(cells.rows, np.array(cells.column)) for cells in dropped])
    for values in fields.values():
        values.cells[positions] = np.nan
    return Bars(bars.dates, bars.symbols, fields)


def _spikes_and_jumps(prices: Floats, rows: _Rows) -> Iterator[_Suspect]:
    """Moves that look like a split or a slipped decimal. `prices` has no blanks, and `rows` says where each is."""
    moves = np.diff(np.log(prices))  # Move i leads from price i to price i + 1.
    large = np.abs(moves) >= np.log(JUMP_FACTOR)
    like_three_for_two = np.abs(moves + np.log(1.5)) <= THREE_FOR_TWO_TOLERANCE
    spike_end = 0
    for index in np.flatnonzero(large | like_three_for_two).tolist():
        if index < spike_end:  # The move that ends a spike is part of it.
            continue
        move = moves[index]
        direction = "rises" if move > 0 else "falls"
        what = f"the price {direction} by a factor of {np.exp(abs(move)):,.2f}"
        moves_from_here = moves[index : index + SPIKE_SESSIONS + 1]
        is_back = np.abs(np.cumsum(moves_from_here)) <= np.log(SPIKE_RESIDUE)
        is_abrupt = np.abs(moves_from_here) >= abs(move) * SPIKE_REVERSAL_SHARE
        reverses = is_back & is_abrupt
        if reverses.any():
            spike_end = index + int(np.argmax(reverses)) + 1
            yield _Suspect("spike", rows[index + 1 : spike_end], f"{what}, and comes back")
        else:
            yield _Suspect("jump", rows[index + 1 : index + 2], f"{what}, as after a missed split or a slipped decimal")


def _stale_prices(prices: Floats, rows: _Rows) -> Iterator[_Suspect]:
    """Long runs of one price. The first price of a run is taken to be real, and only its repeats are suspect."""
    repeats = prices[1:] == prices[:-1]
    runs = _runs(repeats, STALE_SESSIONS)
    if runs and not repeats.all():
        move_sizes = np.abs(np.diff(np.log(prices)))
        if np.median(move_sizes[~repeats]) < QUIET_MOVE:
            runs = _runs(repeats, QUIET_STALE_SESSIONS)
    for run in runs:
        yield _Suspect("stale", rows[run.start + 1 : run.stop + 1], f"the price repeats for {len(run)} sessions")


def _bad_bars(unbracketed: Column[np.bool_]) -> Iterator[_Suspect]:
    """Each stretch of one symbol's column of `_unbracketed`."""
    for run in _runs(unbracketed.values):
        rows = unbracketed.first_row + np.arange(run.start, run.stop)
        yield _Suspect("bars", rows, "the high and low do not bracket the open and close")


def _unbracketed(bars: Bars) -> PackedMask | None:
    """By date and symbol, whether the high and low fail to bracket the other prices. None if the bars lack either."""
    if "high" not in bars.fields or "low" not in bars.fields:
        return None
    ceiling = bars.fields["high"].cells * (1 + BRACKET_TOLERANCE)
    floor = bars.fields["low"].cells * (1 - BRACKET_TOLERANCE)
    wrong = floor > ceiling
    for name, prices in bars.fields.items():
        if name in ("open", "close"):
            wrong |= (prices.cells > ceiling) | (prices.cells < floor)
    return bars.fields["high"].with_cells(wrong)


def _gaps(symbol: str, priced_dates: Dates, action: str) -> Iterator[Flag]:
    """Long stretches between two prices. Weekdays are counted, not rows, so a gap in every symbol is found too."""
    days_apart = np.diff(priced_dates).astype(np.int64)
    for index in np.flatnonzero(days_apart > GAP_WEEKDAYS):
        first_missing = priced_dates[index] + 1
        next_priced = priced_dates[index + 1]
        weekdays = int(np.busday_count(first_missing, next_priced))
        if weekdays >= GAP_WEEKDAYS:
            yield Flag(
                symbol=symbol,
                kind="gap",
                first=np.busday_offset(first_missing, 0, roll="forward").item(),
                last=np.busday_offset(next_priced - 1, 0, roll="backward").item(),
                sessions=weekdays,
                detail=f"no price for {weekdays} weekdays",
                action=action,
            )


def _runs(marked: NDArray[np.bool_], shortest: int = 1) -> list[range]:
    """The positions of each run of at least `shortest` true values in a row."""
    positions = np.flatnonzero(marked)
    if len(positions) < shortest:
        return []
    # Most series have no such run, which is quick to see: no `shortest` successive marks lie side by side.
    distances = positions[shortest - 1 :] - positions[: len(positions) - shortest + 1]
    if not (distances == shortest - 1).any():
        return []
    changes = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    starts = changes[0::2]
    stops = changes[1::2]
    long_enough = stops - starts >= shortest
    return list(map(range, starts[long_enough].tolist(), stops[long_enough].tolist()))
