"""What is predicted. Every label carries the row on which it ends, and all purging follows from that."""

from dataclasses import dataclass

import numpy as np

from prereg.engines import barriers
from prereg.engines.market import Market
from prereg.marketdata.bars import Floats
from prereg.marketdata.panel import Panel, Rows
from prereg.protocol.spec.learning import BarrierLabel, DirectionLabel, Events, Label, ReturnLabel, Sample
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.features.operators import across_assets


@dataclass(frozen=True)
class Labels:
    """By row and symbol. NaN where the prices end too soon, or there is no event."""

    values: Floats
    returns: Floats
    """The return behind each label: on the event's side, before costs and before any demeaning."""
    ends: Rows
    sides: Floats | None = None
    """For events: 1, -1, or 0 where there is none."""


def labels(label: Label, sample: Sample, market: Market, evaluator: Evaluator) -> Labels:
    """Label every row and asset, or every event."""
    if isinstance(label, BarrierLabel):
        assert isinstance(sample, Events)
        return _barrier(label, sample, market.panel, evaluator)
    return _horizon(label, market)


def _horizon(label: ReturnLabel | DirectionLabel, market: Market) -> Labels:
    panel, steps = market.panel, market.closes
    wait = 0 if label.entry == "signal_close" else 1
    span = label.sessions + (label.entry == "next_close")
    count = max(len(panel.dates) - span, 0)
    entry = panel.fields["open" if label.entry == "next_open" else "close"][wait : wait + count]
    leave = (steps.marks if steps.paused is None else np.where(steps.paused, np.nan, steps.marks))[span:]
    returns = np.full(panel.close.shape, np.nan)
    # The difference of logarithms, not the logarithm of the ratio: boosted trees notice the last bit.
    returns[:count] = np.log(leave) - np.log(entry) if label.kind == "log_return" else leave / entry - 1
    ends = np.broadcast_to(np.arange(len(panel.dates))[:, None] + span, returns.shape)
    if isinstance(label, DirectionLabel):
        return Labels(_is_gain(returns), returns, ends)
    with np.errstate(invalid="ignore", divide="ignore"):
        return Labels(across_assets("demean", returns, panel.members) if label.demean else returns, returns, ends)


def _barrier(label: BarrierLabel, events: Events, panel: Panel, evaluator: Evaluator) -> Labels:
    widths = evaluator.evaluate(label.width)
    sides = np.where(panel.members & (widths > 0), np.sign(np.nan_to_num(evaluator.evaluate(events.side))), 0.0)
    rows, columns = np.nonzero(sides[:-1])
    exits = barriers.exits(panel, rows, columns, sides[rows, columns], widths[rows, columns], label.sessions)
    returns, ends = np.full(sides.shape, np.nan), np.full(sides.shape, len(sides))
    ends[rows, columns] = np.where(exits.outcome == barriers.STILL_OPEN, len(sides), exits.row)
    returns[rows, columns] = sides[rows, columns] * (exits.price / exits.entry_price - 1)
    # Keeping only those of the last events that ended early would favour one kind of outcome.
    returns[max(len(sides) - label.sessions, 0) :] = np.nan
    return Labels(_is_gain(returns), returns, ends, sides)


def _is_gain(returns: Floats) -> Floats:
    return np.where(np.isnan(returns), np.nan, returns > 0)
