"""Gives a rehearsal's simulated prices what real ragged ones have: holidays, a halt, a late listing and a delisting.

Each falls on a decision where it can, so that the user's code meets it. None is of a kind that a flag stops on, and one
asset is left whole, so that the panel keeps every session.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed
from prereg.marketdata.panel import late_sessions
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.fields import CLOSE_FIELDS, QUANTITY_FIELDS, PriceField

_SESSIONS_BETWEEN_HOLIDAYS = 126
_HALT_SESSIONS = {"daily": 12, "weekly": 2, "monthly": 1}
_SHARE_OF_WINDOW_UNLISTED = 1 / 8
"""At each end of the evaluation window, one asset is absent for this share of it."""


def made_ragged(bars: Bars, protocol: Protocol, panel: str, held_from_the_start: Sequence[str]) -> Bars:
    """Return complete, dense bars with some of the panel's assets' prices removed or halted.

    Args:
        bars: The simulated prices.
        protocol: Gives the evaluation window and the schedule.
        panel: The panel's name.
        held_from_the_start: The assets that a strategy may need at its first decision, which therefore list before it.
    """
    kept_whole = {series.symbol for series in protocol.panels[panel].context.values()}
    kept_whole.update(protocol.benchmark_symbols_on(panel))
    assets = sorted(protocol.panels[panel].symbols, key=lambda symbol: (symbol not in kept_whole, symbol))
    n_rows = len(bars.dates)
    first_evaluated = int(np.searchsorted(bars.dates, np.datetime64(protocol.data.evaluation_start)))
    scheduled = scheduled_rows(bars.dates, protocol.schedule, first_evaluated)
    decisions = scheduled[scheduled >= max(first_evaluated, 1)]
    if not len(decisions):
        return bars
    frequency = protocol.data.frequency
    late = late_sessions(frequency)
    absence = max(int((n_rows - first_evaluated) * _SHARE_OF_WINDOW_UNLISTED), late + 1)

    fields = {name: values.dense().copy() for name, values in bars.fields.items()}
    halted = np.zeros((n_rows, len(bars.symbols)), dtype=np.bool_)
    missing = halted.copy()
    # A halt keeps its row, so even a lone asset can have one.
    imperfect = [symbol for symbol in assets[1:] if symbol not in kept_whole]
    columns = [bars.symbols.index(symbol) for symbol in imperfect or assets]
    middle = decisions[len(decisions) // 2]
    halt_start = middle - 2 if frequency == "daily" else middle
    halted[max(halt_start, 1) : halt_start + _HALT_SESSIONS[frequency], columns[len(columns) // 2]] = True
    if imperfect:
        if frequency == "daily":
            missing[_holidays(decisions)[:, None], columns[::2]] = True
        missing[n_rows - absence :, columns[0]] = True
        may_list_late = [symbol for symbol in imperfect if symbol not in held_from_the_start]
        listing_row = decisions[0] + absence if may_list_late else min(late, first_evaluated - 1)
        missing[: max(listing_row, 0), bars.symbols.index((may_list_late or imperfect)[-1])] = True

    _halt(fields, halted)
    for values in fields.values():
        values[missing] = np.nan
    halted &= ~missing
    packed = {name: Packed.of(values) for name, values in fields.items()}
    return replace(bars, fields=packed, halted=Packed.of(halted) if halted.any() else None)


def _holidays(decisions: Rows) -> Rows:
    """Return about two decisions a year, from the second on."""
    later = decisions[1:]
    _, firsts = np.unique((later - decisions[0]) // _SESSIONS_BETWEEN_HOLIDAYS, return_index=True)
    return later[firsts]


def _halt(fields: dict[PriceField, Floats], halted: Mask) -> None:
    """Stop the clock of each halted asset, in place: it repeats its close, and then goes on from that level."""
    for column in np.flatnonzero(halted.any(axis=0)):
        rows = np.flatnonzero(halted[:, column])
        close = fields["close"][:, column]
        last_close = close[rows[0] - 1]
        move_skipped = close[rows[-1]] / last_close
        for name, values in fields.items():
            if name in QUANTITY_FIELDS:
                values[rows, column] = 0.0
                continue
            values[rows[-1] + 1 :, column] /= move_skipped
            values[rows, column] = last_close if name in CLOSE_FIELDS else np.nan
