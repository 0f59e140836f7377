"""Flags on suspect prices. Nothing is repaired: a flag stops the run, is reported, or makes its prices missing."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
from numpy.typing import NDArray

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.protocol.errors import DataError
from prereg.protocol.spec.reading import FlagRules
from prereg.protocol.strict import Strict

JUMP_FACTOR = 1.8
"""A two-for-one split, even on a day that the price rises by a tenth."""
THREE_FOR_TWO_TOLERANCE = 0.02
SPIKE_SESSIONS = 5
SPIKE_RESIDUE = 1.25
"""A jump has reversed if the price comes back to within this factor."""
STALE_SESSIONS = 10
QUIET_STALE_SESSIONS = 42
QUIET_MOVE = 0.0005
"""A series whose usual move is below this, such as a fund of bills at zero rates, honestly stands still for weeks."""
GAP_WEEKDAYS = 5
BRACKET_TOLERANCE = 1e-6
"""Providers round to single precision, and adjust the close apart from the other fields."""

_Rows = NDArray[np.intp]
_Finding = tuple[str, _Rows, str]
_SHOWN = 10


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


def screen(bars: Bars, rules: FlagRules, rates: Collection[str] = ()) -> tuple[Bars, tuple[Flag, ...]]:
    """The bars without the prices that the rules drop, and every flag by symbol and date. Rates are not screened."""
    flags: list[Flag] = []
    dropped: list[tuple[_Rows, int]] = []
    unbracketed = _unbracketed(bars)
    for column, symbol in enumerate(bars.symbols):
        if symbol in rates:
            continue
        close = np.ascontiguousarray(bars.fields["close"][:, column])
        priced = np.flatnonzero(~np.isnan(close))
        findings = [*_jumps(close[priced], priced), *_stale(close[priced], priced)]
        if unbracketed is not None:
            detail = "the high and low do not bracket the open and close"
            findings += [("bars", np.arange(*run), detail) for run in _runs(unbracketed[:, column])]
        for kind, rows, detail in findings:
            first, last = bars.dates[rows[[0, -1]]].tolist()
            flags.append(
                Flag(
                    symbol=symbol,
                    kind=kind,
                    first=first,
                    last=last,
                    sessions=len(rows),
                    detail=detail,
                    action=getattr(rules, kind),
                )
            )
            if flags[-1].action == "drop":
                dropped.append((rows, column))
        flags += _gaps(symbol, bars.dates[priced], rules.gap)
    flags.sort(key=lambda flag: (flag.symbol, flag.first, flag.kind))
    _stop_if_ruled([flag for flag in flags if flag.action == "stop"])
    if dropped:
        bars = Bars(bars.dates, bars.symbols, {name: values.copy() for name, values in bars.fields.items()})
        for values in bars.fields.values():
            for rows, column in dropped:
                values[rows, column] = np.nan
    return bars, tuple(flags)


def _stop_if_ruled(flags: list[Flag]) -> None:
    if flags:
        lines = [f"  {flag}" for flag in flags[:_SHOWN]] + [f"  and {len(flags) - _SHOWN} more"] * (len(flags) > _SHOWN)
        kinds = ", ".join(sorted({flag.kind for flag in flags}))
        raise DataError(
            "\n".join(["The protocol stops on these suspect prices:", *lines]),
            f"Supply corrected prices, or amend what the protocol does on a flag of this kind ({kinds}).",
            f"stopped by data-quality flags: {kinds}",
        )


def _runs(marked: NDArray[np.bool_], shortest: int = 1) -> list[list[int]]:
    """The start and stop of each run of marked places."""
    places = np.flatnonzero(marked)
    if not (places[shortest - 1 :] - places[: max(len(places) - shortest + 1, 0)] == shortest - 1).any():
        return []
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    runs: list[list[int]] = edges[edges[:, 1] - edges[:, 0] >= shortest].tolist()
    return runs


def _jumps(prices: Floats, rows: _Rows) -> Iterator[_Finding]:
    moves = np.diff(np.log(prices))
    large = np.abs(moves) >= np.log(JUMP_FACTOR)
    resume = 0
    for at in np.flatnonzero(large | (np.abs(moves + np.log(1.5)) <= THREE_FOR_TWO_TOLERANCE)).tolist():
        if at < resume:
            continue
        size = f"{'rises' if moves[at] > 0 else 'falls'} by a factor of {np.exp(abs(moves[at])):,.2f}"
        ahead = moves[at : at + SPIKE_SESSIONS + 1]
        back = (np.abs(np.cumsum(ahead)) <= np.log(SPIKE_RESIDUE)) & (np.abs(ahead) >= abs(moves[at]) * 0.75)
        if back.any():
            resume = at + int(np.argmax(back)) + 1
            yield "spike", rows[at + 1 : resume], f"the price {size}, and comes back"
        else:
            yield "jump", rows[at + 1 : at + 2], f"the price {size}, as after a missed split or a slipped decimal"


def _stale(prices: Floats, rows: _Rows) -> Iterator[_Finding]:
    """The first price of a run is taken to be real, and only its repeats are flagged."""
    repeats = prices[1:] == prices[:-1]
    runs = _runs(repeats, STALE_SESSIONS)
    if runs and not repeats.all() and np.median(np.abs(np.diff(np.log(prices)))[~repeats]) < QUIET_MOVE:
        runs = _runs(repeats, QUIET_STALE_SESSIONS)
    for start, stop in runs:
        yield "stale", rows[start + 1 : stop + 1], f"the price repeats for {stop - start} sessions"


def _gaps(symbol: str, dates: Dates, action: str) -> Iterator[Flag]:
    """Weekdays are counted, so a stretch that every symbol lacks is found too."""
    for at in np.flatnonzero(np.diff(dates).astype(np.int64) > GAP_WEEKDAYS):
        if (count := int(np.busday_count(dates[at] + 1, dates[at + 1]))) >= GAP_WEEKDAYS:
            first = np.busday_offset(dates[at] + 1, 0, "forward").item()
            last = np.busday_offset(dates[at + 1] - 1, 0, "backward").item()
            yield Flag(
                symbol=symbol,
                kind="gap",
                first=first,
                last=last,
                sessions=count,
                detail=f"no price for {count} weekdays",
                action=action,
            )


def _unbracketed(bars: Bars) -> NDArray[np.bool_] | None:
    if "high" not in bars.fields or "low" not in bars.fields:
        return None
    ceiling, floor = bars.fields["high"] * (1 + BRACKET_TOLERANCE), bars.fields["low"] * (1 - BRACKET_TOLERANCE)
    wrong = floor > ceiling
    for name, inner in bars.fields.items():
        if name in ("open", "close"):
            wrong |= (inner > ceiling) | (inner < floor)
    return wrong
