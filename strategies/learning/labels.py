"""Labels: the later outcomes that a strategy predicts.

Every label carries the row on which it ends, so that a fit can leave out (purge) those that were not yet known.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from prereg.engines import barriers
from prereg.engines.market import Market, Steps
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Packed, PackedFloats, PackedMask
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import StrategyError
from prereg.protocol.spec.learning import BarrierLabel, DirectionLabel, Events, Label, ReturnLabel, Sample
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.features.operators import across_assets


@dataclass(frozen=True)
class Labels:
    """By the row of the prediction and by symbol. NaN where the prices end too soon, or there is no event."""

    returns: PackedFloats
    """The return behind each label: on the event's side, before costs and before any demeaning."""
    ends: Rows
    """The row on which each label is known. For a fixed horizon it is one column, broadcast to every symbol."""
    of_returns: Callable[[PackedFloats], PackedFloats] | None
    """Turns the returns into the labels. None if they are the labels already."""
    sides: PackedFloats | None = None
    """For events: 1 to buy, -1 to sell short, or 0 where there is none."""

    @cached_property
    def values(self) -> PackedFloats:
        """What a model is trained to predict."""
        return self.of_returns(self.returns) if self.of_returns else self.returns


def labels(label: Label, sample: Sample, market: Market, evaluator: Evaluator) -> Labels:
    """Label every row and asset, or for a barrier label every event."""
    if isinstance(label, BarrierLabel):
        assert isinstance(sample, Events)
        return _barrier_labels(label, sample, market.panel, evaluator)
    return _horizon_labels(label, market)


def _horizon_labels(label: ReturnLabel | DirectionLabel, market: Market) -> Labels:
    """Label by the return over a fixed number of sessions."""
    panel = market.panel
    rows_to_entry = 0 if label.entry == "signal_close" else 1
    rows_to_exit = label.sessions + 1 if label.entry == "next_close" else label.sessions
    entry_prices = panel.fields["open" if label.entry == "next_open" else "close"]
    n_rows = len(panel.dates)
    if label.kind == "log_return":
        _refuse_total_losses(panel)

    returns = Packed(panel.layout, np.full(panel.layout.n_cells, np.nan))
    for block, matrix in returns.blocks():
        stop = min(block.stop, n_rows - rows_to_exit)
        if stop <= block.start:
            break
        symbols = panel.layout.symbols_in(block)
        entry = entry_prices.take(slice(block.start + rows_to_entry, stop + rows_to_entry), symbols)
        leave = _exit_prices(market.closes, slice(block.start + rows_to_exit, stop + rows_to_exit), symbols)
        found = matrix[: len(entry), : len(symbols)]
        if label.kind == "log_return":
            # The difference of logarithms, not the logarithm of the ratio: boosted trees notice the last bit.
            np.log(leave, out=found)
            found -= np.log(entry)
        else:
            np.divide(leave, entry, out=found)
            found -= 1

    ends = np.broadcast_to(np.arange(n_rows)[:, None] + rows_to_exit, (n_rows, len(panel.symbols)))
    if isinstance(label, DirectionLabel):
        return Labels(returns, ends, _is_gain)
    return Labels(returns, ends, partial(_demeaned, panel.members) if label.demean else None)


def _demeaned(members: PackedMask, returns: PackedFloats) -> PackedFloats:
    with np.errstate(invalid="ignore", divide="ignore"):
        return returns.map(partial(across_assets, "demean"), members)


def _refuse_total_losses(panel: Panel) -> None:
    lost = np.flatnonzero((np.asarray(panel.delisting_return) <= -1) & (panel.delisting_rows < len(panel.dates)))
    if len(lost):
        fault = f"{panel.symbols[lost[0]]} is delisted with a total loss, for which a log_return label has no value."
        raise StrategyError(fault, 'Use a label of kind "return".', record=fault)


def _exit_prices(closes: Steps, rows: slice, symbols: Rows) -> Floats:
    """Return what a holder could sell at: the close, the proceeds of a delisting, or NaN during a pause."""
    marks = closes.marks(rows, symbols)
    paused = closes.paused(rows, symbols)
    if paused is None or not paused.any():
        return marks
    return np.where(paused, np.nan, marks)


def _barrier_labels(label: BarrierLabel, events: Events, panel: Panel, evaluator: Evaluator) -> Labels:
    """Label each event by whether its trade gained. One that a halt keeps from entering has no label.

    Barriers need complete rows, so the panel is dense.
    """
    n_rows = len(panel.dates)
    widths = evaluator.evaluate(label.width)
    signs = np.sign(np.nan_to_num(evaluator.evaluate(events.side)))
    sides = np.where(panel.members.dense() & (widths > 0), signs, 0.0)
    rows, columns = np.nonzero(sides[:-1])
    exits = barriers.exits(panel, rows, columns, sides[rows, columns], widths[rows, columns], label.sessions)

    ends = np.full(sides.shape, n_rows)
    ends[rows, columns] = np.where(exits.outcome == barriers.STILL_OPEN, n_rows, exits.exit_row)
    returns = np.full(sides.shape, np.nan)
    returns[rows, columns] = sides[rows, columns] * (exits.exit_price / exits.entry_price - 1)
    # Keeping only those of the last events that ended early would favour one kind of outcome.
    returns[max(n_rows - label.sessions, 0) :] = np.nan
    return Labels(Packed.of(returns), ends, _is_gain, Packed.of(sides))


def _is_gain(returns: PackedFloats) -> PackedFloats:
    return returns.with_cells(np.where(np.isnan(returns.cells), np.nan, returns.cells > 0))
