"""The `trades` portfolio: which events are taken, how large each trade is, and the accounts of a tape of them."""

import numpy as np

from prereg.engines import barriers, trades
from prereg.engines.accounts import Accounts
from prereg.engines.market import Market
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import PackedFloats, PackedMask
from prereg.protocol.spec.execution import Variant
from prereg.protocol.spec.portfolios import ThresholdRule, TradesPortfolio
from prereg.strategies.learning.labels import Labels
from prereg.strategies.learning.learner import Predictions
from prereg.strategies.portfolios import targets


def events_taken(portfolio: TradesPortfolio, predictions: Predictions, outcomes: Labels) -> PackedMask:
    """Mark the events whose score reaches the portfolio's threshold, or the one that its rule chose."""
    assert outcomes.sides is not None
    if isinstance(portfolio.take_at, ThresholdRule):
        assert predictions.thresholds is not None
        reaches = predictions.scores.cells >= predictions.thresholds.cells
    else:
        reaches = predictions.scores.cells >= portfolio.take_at
    return outcomes.sides.with_cells(reaches & (outcomes.sides.cells != 0))


def weights(
    portfolio: TradesPortfolio, taken: PackedMask, outcomes: Labels, decision_rows: Rows, max_gross: float
) -> Floats:
    """Return, by decision and symbol, the signed size of each taken trade that finds room under `max_gross`."""
    assert outcomes.sides is not None
    decisions, columns = taken.rows(decision_rows).nonzero()
    rows = decision_rows[decisions]
    has_room = targets.within_cap(rows, outcomes.ends[rows, columns], portfolio.weight, max_gross)
    sizes = np.zeros((len(decision_rows), taken.layout.n_symbols))
    sizes[decisions, columns] = np.where(has_room, portfolio.weight * outcomes.sides.at(rows, columns), 0.0)
    return sizes


def accounts(market: Market, tape: Tape, widths: PackedFloats, sessions: int, variant: Variant) -> Accounts:
    """Account for a tape in which each weight opens a trade that lasts until its barrier.

    Args:
        market: The prices and the costs by asset.
        tape: The trades' signed sizes.
        widths: By row and symbol, the distance to either barrier, as a fraction of the entry price.
        sessions: The timeout.
        variant: The costs, and whether cash earns interest.
    """
    panel = market.panel
    tape_rows = panel.rows_of(tape.dates)
    # A trade that is decided on the last row has no open to enter at.
    sizes = tape.only(tape_rows + 1 < len(panel.dates)).packed
    decisions, columns = sizes.nonzero()
    rows = tape_rows[decisions]
    signed_sizes = sizes.at(decisions, columns)
    exits = barriers.exits(panel, rows, columns, np.sign(signed_sizes), widths.at(rows, columns), sessions)
    return trades.run(market, rows, columns, signed_sizes, exits, variant)
