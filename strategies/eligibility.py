"""Applies a panel's `eligible` expression, which decides on each date which assets are in the universe."""

from dataclasses import replace

import numpy as np

from prereg.marketdata.packed import PackedMask
from prereg.marketdata.panel import Panel, SpellRows
from prereg.protocol.errors import DataError
from prereg.protocol.spec.document import Protocol
from prereg.strategies.features import names
from prereg.strategies.user_code.loading import UserCode


def screened(protocol: Protocol, name: str, panel: Panel, code: UserCode) -> Panel:
    """Return the panel called `name`, with only those members for which its `eligible` is neither 0 nor missing.

    An expression reads no later row, so neither does membership. An asset that is only late keeps its last value.
    """
    expression = protocol.panels[name].eligible
    if expression is None:
        return panel
    every_row = np.arange(len(panel.dates))
    values = names.evaluator(protocol, panel, code).carried(expression, every_row, panel.late_members, panel.eligible)
    holds = panel.eligible.cells & (np.abs(values.cells) > 0)
    within = panel.within(_spells_of(values.with_cells(holds)))
    return replace(within, survivors=within.eligible.rows(slice(-1, None)).ever())


def _spells_of(inside: PackedMask) -> SpellRows:
    """Return each symbol's runs of marked rows. A run that crosses from one block to the next is two spells."""
    symbols = []
    starts = []
    stops = []
    for block, mask in inside.blocks():
        places, edges = np.nonzero(np.diff(mask.T, prepend=False, append=False))
        symbols.append(block.columns[places[0::2]])
        starts.append(block.start + edges[0::2])
        stops.append(block.start + edges[1::2])
    return SpellRows(np.concatenate(symbols), np.concatenate(starts), np.concatenate(stops))


def check_first_members(protocol: Protocol, name: str, panel: Panel, first_decision: int) -> None:
    """Refuse a screened panel in which `eligible` leaves no asset on the row of the first decision."""
    expression = protocol.panels[name].eligible
    if expression and not panel.eligible.rows(np.array([first_decision])).cells.any():
        day = panel.dates[first_decision]
        fault = (
            f"On {day}, the first decision, no asset of {name} is eligible: {expression} is false or missing for all."
        )
        remedy = "Check its constants, and that every dataset and window in it has values by then."
        raise DataError(fault, remedy, record=fault)
