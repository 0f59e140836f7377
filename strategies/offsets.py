"""The sequences of decisions on a panel: the baseline's at offset 0, and one for each that `every_offset` adds.

Each sequence is decided as if it were the only one, so that adding the switch cannot change the baseline. Their
decisions are then stored in one tape, of which each variant trades its own.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.marketdata.panel import Panel
from prereg.marketdata.schedule import scheduled_rows
from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec.document import Protocol

Sequences = Mapping[int, Rows]
"""The rows of the decisions at each offset, in ascending order of offset."""


def rows_at(protocol: Protocol, panel: Panel, offset: int) -> Rows:
    """Return the schedule's rows, history included, when it starts this many sessions late."""
    return scheduled_rows(panel.dates, protocol.schedule, panel.first_evaluated + offset)


def sequences_of(protocol: Protocol, panel: Panel) -> Sequences:
    """Return the sequences that have a decision in the evaluation window. Raises `ProtocolError` if none has."""
    found = {}
    for offset in sorted({variant.offset_sessions for variant in protocol.variants}):
        rows = rows_at(protocol, panel, offset)
        evaluated = rows[rows >= panel.first_evaluated]
        if len(evaluated):
            found[offset] = evaluated
    if not found:
        raise ProtocolError("No decision of the schedule falls inside the evaluation window.", "Lengthen it.")
    return found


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
