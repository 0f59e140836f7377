"""The sequences of decisions on a panel: the baseline's at offset 0, and one for each that `every_offset` adds.

Each sequence is decided as if it were the only one, so that adding the switch cannot change the baseline. Their
decisions are then stored in one tape, of which each variant trades its own.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from prereg.marketdata.exchange import Exchange
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.marketdata.panel import Panel
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Schedule, own_offset

Sequences = Mapping[int, Rows]
"""The rows of the decisions at each offset, in ascending order of offset."""


def rows_at(protocol: Protocol, schedule: Schedule, panel: Panel, offset: int) -> Rows:
    """Return a schedule's rows, history included, when it starts this many sessions late."""
    exchange = Exchange.of(protocol.data) if protocol.data.calendar else None
    return scheduled_rows(panel.dates, schedule, panel.first_evaluated + offset, exchange)


def sequences_of(protocol: Protocol, schedule: Schedule, panel: Panel) -> Sequences:
    """Return those of a schedule's sequences that have a decision to trade.

    A `signal_close` baseline begins with the last decision before the window, so that it earns the first return.

    Raises:
        ProtocolError: No sequence has a decision, or a `signal_close` baseline has none before the window.
    """
    found = {}
    for offset in sorted({own_offset(variant, schedule) for variant in protocol.variants}):
        rows = rows_at(protocol, schedule, panel, offset)
        first = int(np.searchsorted(rows, panel.first_evaluated))
        if protocol.execution.fill == "signal_close":
            if not first:
                raise ProtocolError(
                    'execution.fill is "signal_close", and no decision of the schedule falls before the evaluation '
                    "window, so nothing would earn its first return.",
                    "Start the data earlier, or the evaluation later.",
                )
            first -= 1
        if first < len(rows):
            found[offset] = rows[first:]
    if not found:
        raise ProtocolError("No decision of the schedule falls inside the evaluation window.", "Lengthen it.")
    return found


def decision_dates(protocol: Protocol, schedule: Schedule, panel: Panel) -> list[date]:
    """Return the dates of a schedule's decisions in the evaluation window. A live study may have none yet."""
    rows = rows_at(protocol, schedule, panel, offset=0)
    dates: list[date] = panel.dates[rows[rows >= panel.first_evaluated]].tolist()
    return dates


def lead_in(protocol: Protocol, panel: Panel) -> tuple[date, ...]:
    """Return as many of the last sessions before the window as an audit needs to tell when an early decision fills."""
    if protocol.execution.fill != "signal_close":
        return ()
    sessions = 2 + max(variant.delay_sessions + variant.offset_sessions for variant in protocol.variants)
    return tuple(panel.dates[: panel.first_evaluated][-sessions:].tolist())


def all_rows(sequences: Sequences) -> Rows:
    """Return the rows of all the sequences, ascending."""
    return np.sort(np.concatenate(list(sequences.values())))


def interleaved(panel: Panel, sequences: Sequences, weights: Sequence[PackedFloats]) -> PackedFloats:
    """Join the weights of each sequence, which are on its rows of the panel's layout, into those of `all_rows`."""
    if len(weights) == 1:
        return weights[0]
    joined_rows = all_rows(sequences)
    layout = panel.members.rows(joined_rows).layout
    cells = np.empty(layout.n_cells)
    for rows, own in zip(sequences.values(), weights, strict=True):
        decisions = np.searchsorted(joined_rows, rows)
        for block, matrix in own.blocks():
            cells[layout.positions(decisions[block.rows, None], block.columns)] = matrix
    return Packed(layout, cells)
