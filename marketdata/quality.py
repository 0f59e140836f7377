"""Finds suspect prices and flags them. Nothing is repaired.

There are five kinds of flag: a `spike` is a large move that soon reverses; a `jump` is one that lasts; `stale` is a
long run of one price; `bars` is a high and low that do not bracket the open and close; a `gap` is a week or more with
no price. For each kind the protocol says whether to stop the run, report it, or drop (treat as missing) the prices.

A halted session is none of these. A long `halt`, and the `reuse` of a ticker, are flagged only so that they are seen.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Bars, Closes, Dates, Floats
from prereg.marketdata.halts import halted_rows, runs_of, traded_closes
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Column, PackedMask
from prereg.marketdata.panel import late_sessions
from prereg.marketdata.periods import last_days, periods_of
from prereg.marketdata.thresholds import (
    BRACKET_TOLERANCE,
    GAP_WEEKDAYS,
    SPIKE_RESIDUE,
    SPIKE_REVERSAL_SHARE,
    THREE_FOR_TWO_TOLERANCE,
    THRESHOLDS,
    Thresholds,
)
from prereg.protocol.errors import DataError, indented_list
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.frequency import Frequency, count_of_sessions
from prereg.protocol.spec.reading import FlagRules
from prereg.protocol.strict import Strict

_FLAGS_IN_A_MESSAGE = 10
_Holidays = Callable[[], Sequence[date]]
_NO_ROWS = np.empty(0, dtype=np.intp)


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
    rows: Rows
    detail: str
    field: PriceField | None = None
    """The one field that is suspect, if the others are not."""


class _Cells(NamedTuple):
    rows: Rows
    column: int
    field: PriceField | None


def screen(
    bars: Bars,
    rules: FlagRules,
    rates: Collection[str] = (),
    reused: Mapping[str, Dates] | None = None,
    frequency: Frequency = "daily",
    holidays: _Holidays = tuple,
) -> Screened:
    """Flag the suspect prices of every symbol except `rates`, and do what the rules say. `bars` is left unchanged.

    `reused` gives the dates on which a ticker's prices become another firm's. Each firm is screened alone. `holidays`
    returns the weekdays on which the exchange was shut. A calendar takes time to build, so only a long gap asks.

    Raises:
        DataError: The rules say to stop on a kind of flag that was found.
    """
    flags: list[Flag] = []
    to_drop: list[_Cells] = []
    unbracketed = _unbracketed(bars)
    for column, symbol in enumerate(bars.symbols):
        if symbol in rates:
            continue
        first_rows = np.searchsorted(bars.dates, reused[symbol]) if reused and symbol in reused else _NO_ROWS
        traded = traded_closes(bars, column)
        suspects = _suspect_closes(traded, first_rows, frequency)
        for field, wrong in unbracketed.items():
            suspects += _bad_bars(wrong.column(column), field)
        for suspect in suspects:
            action = getattr(rules, suspect.kind)
            flags.append(_flag(symbol, suspect, bars.dates, action))
            if action == "drop":
                to_drop.append(_Cells(suspect.rows, column, suspect.field))

        halted = halted_rows(bars, column)
        listed = bars.closes_of(column).rows if len(halted) else traded.rows
        for firm in _by_firm(listed, first_rows):
            if frequency == "daily":
                flags += _gaps(symbol, bars.dates[listed[firm]], rules.gap, holidays)
            else:
                flags += _skipped_periods(symbol, bars.dates[listed[firm]], rules.gap, frequency)
        for finding in (*_long_halts(halted, frequency), *_new_firms(first_rows)):
            flags.append(_flag(symbol, finding, bars.dates, "report"))
    flags.sort(key=lambda flag: (flag.symbol, flag.first, flag.kind))
    stopping = [flag for flag in flags if flag.action == "stop"]
    if stopping:
        raise _stop_error(stopping)
    if to_drop:
        bars = _without(bars, to_drop)
    return Screened(bars, tuple(flags))


def _by_firm(rows: Rows, first_rows: Rows) -> list[slice]:
    """The positions, among a ticker's ascending rows, of each firm's. `first_rows` has each later firm's first."""
    bounds = [0, *rows.searchsorted(first_rows).tolist(), len(rows)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def _suspect_closes(traded: Closes, first_rows: Rows, frequency: Frequency) -> list[_Suspect]:
    """The spikes, jumps and stale prices of each firm that had one ticker."""
    suspects: list[_Suspect] = []
    for firm in _by_firm(traded.rows, first_rows):
        suspects += _spikes_and_jumps(traded.prices[firm], traded.rows[firm], THRESHOLDS[frequency])
        suspects += _stale_prices(traded.prices[firm], traded.rows[firm], frequency)
    return suspects


def _long_halts(halted: Rows, frequency: Frequency) -> Iterator[_Suspect]:
    """The halts that outlast an asset's eligibility. A panel's coverage lists the short ones too."""
    for run in runs_of(halted):
        if len(run) > late_sessions(frequency):
            detail = f"it cannot be traded for {count_of_sessions(len(run), frequency)}, and keeps its last price"
            yield _Suspect("halt", run, detail)


def _new_firms(first_rows: Rows) -> Iterator[_Suspect]:
    detail = "its prices resume after a gap outside the universe, so they are another firm's, and the last was delisted"
    for rows in first_rows[:, None]:
        yield _Suspect("reuse", rows, detail)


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
    kinds = ", ".join(sorted({flag.kind for flag in flags}))
    return DataError(
        f"The protocol stops on these suspect prices:\n{indented_list(flags, _FLAGS_IN_A_MESSAGE)}",
        f"Supply corrected prices, or amend data.flags, which says what each kind of flag does ({kinds}).",
        f"stopped by data-quality flags: {kinds}",
    )


def _without(bars: Bars, dropped: Sequence[_Cells]) -> Bars:
    """A copy of the bars in which these cells are missing."""
    fields = {name: values.with_cells(values.cells.copy()) for name, values in bars.fields.items()}
    layout = fields["close"].layout
    for cells in dropped:
        positions = layout.positions(cells.rows, np.array(cells.column))
        for name in [cells.field] if cells.field else fields:
            fields[name].cells[positions] = np.nan
    return replace(bars, fields=fields)


def _spikes_and_jumps(prices: Floats, rows: Rows, thresholds: Thresholds) -> Iterator[_Suspect]:
    """Moves that look like a split or a slipped decimal. `prices` has no blanks, and `rows` says where each is."""
    moves = np.diff(np.log(prices))  # Move i leads from price i to price i + 1.
    is_suspect = np.abs(moves) >= np.log(thresholds.jump_factor)
    if thresholds.flags_three_for_two:
        is_suspect |= np.abs(moves + np.log(1.5)) <= THREE_FOR_TWO_TOLERANCE
    spike_end = 0
    for index in np.flatnonzero(is_suspect).tolist():
        if index < spike_end:  # The move that ends a spike is part of it.
            continue
        move = moves[index]
        direction = "rises" if move > 0 else "falls"
        what = f"the price {direction} by a factor of {np.exp(abs(move)):,.2f}"
        moves_from_here = moves[index : index + thresholds.spike_sessions + 1]
        is_back = np.abs(np.cumsum(moves_from_here)) <= np.log(SPIKE_RESIDUE)
        is_abrupt = np.abs(moves_from_here) >= abs(move) * SPIKE_REVERSAL_SHARE
        reverses = is_back & is_abrupt
        if reverses.any():
            spike_end = index + int(np.argmax(reverses)) + 1
            yield _Suspect("spike", rows[index + 1 : spike_end], f"{what}, and comes back")
        else:
            yield _Suspect("jump", rows[index + 1 : index + 2], f"{what}, as after a missed split or a slipped decimal")


def _stale_prices(prices: Floats, rows: Rows, frequency: Frequency) -> Iterator[_Suspect]:
    """Long runs of one price. The first price of a run is taken to be real, and only its repeats are suspect."""
    repeats = prices[1:] == prices[:-1]
    thresholds = THRESHOLDS[frequency]
    runs = _runs(repeats, thresholds.stale_sessions)
    if runs and not repeats.all():
        move_sizes = np.abs(np.diff(np.log(prices)))
        if np.median(move_sizes[~repeats]) < thresholds.quiet_move:
            runs = _runs(repeats, thresholds.quiet_stale_sessions)
    for run in runs:
        detail = f"the price repeats for {count_of_sessions(len(run), frequency)}"
        yield _Suspect("stale", rows[run.start + 1 : run.stop + 1], detail)


def _bad_bars(unbracketed: Column[np.bool_], field: PriceField | None) -> Iterator[_Suspect]:
    """Each stretch of one symbol's column of a mask from `_unbracketed`."""
    for run in _runs(unbracketed.values):
        rows = unbracketed.first_row + np.arange(run.start, run.stop)
        yield _Suspect("bars", rows, "the high and low do not bracket the open and close", field)


def _unbracketed(bars: Bars) -> dict[PriceField | None, PackedMask]:
    """By date and symbol, where the high and low fail to bracket the other prices. Empty if the bars lack either.

    Under `"open"` are the bars in which only the open is outside, and under None the rest. A switch can be what reads
    the open, so a bad one must not cost the baseline its close.
    """
    if "high" not in bars.fields or "low" not in bars.fields:
        return {}
    close = bars.fields["close"]
    ceiling = bars.fields["high"].cells * (1 + BRACKET_TOLERANCE)
    floor = bars.fields["low"].cells * (1 - BRACKET_TOLERANCE)
    traded = ~bars.halted.cells if bars.halted else True
    wrong = traded & ((floor > ceiling) | (close.cells > ceiling) | (close.cells < floor))
    found: dict[PriceField | None, PackedMask] = {None: close.with_cells(wrong)}
    if "open" in bars.fields:
        opens = bars.fields["open"].cells
        found["open"] = close.with_cells(traded & ~wrong & ((opens > ceiling) | (opens < floor)))
    return found


def _gaps(symbol: str, priced_dates: Dates, action: str, holidays: _Holidays) -> Iterator[Flag]:
    """Long stretches between two prices. Weekdays are counted, not rows, so a gap in every symbol is found too."""
    days_apart = np.diff(priced_dates.view(np.int64))
    for index in np.flatnonzero(days_apart > GAP_WEEKDAYS):
        first_missing = priced_dates[index] + 1
        next_priced = priced_dates[index + 1]
        weekdays = int(np.busday_count(first_missing, next_priced))
        if weekdays < GAP_WEEKDAYS:
            continue
        weekdays = int(np.busday_count(first_missing, next_priced, holidays=holidays()))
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


def _skipped_periods(symbol: str, priced_dates: Dates, action: str, frequency: Frequency) -> Iterator[Flag]:
    """The gaps of weekly or monthly prices: each stretch of periods with no price, between two that have one."""
    periods = periods_of(priced_dates, frequency)
    for index in np.flatnonzero(np.diff(periods) > 1):
        missing = last_days(np.arange(periods[index] + 1, periods[index + 1]), frequency)
        yield Flag(
            symbol=symbol,
            kind="gap",
            first=missing[0].item(),
            last=missing[-1].item(),
            sessions=len(missing),
            detail=f"no price for {count_of_sessions(len(missing), frequency)}",
            action=action,
        )


def _runs(marked: Mask, shortest: int = 1) -> list[range]:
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
