"""Makes tapes on a panel's dates. A stored tape has a column for each ticker, and a traded one for each firm."""

from prereg.engines.tape import Tape
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import Panel


def of_tickers(panel: Panel, rows: Rows, weights: Floats | PackedFloats, max_gross: float) -> Tape:
    """Return the tape of weights that were decided on these rows, and have a column for each ticker."""
    return Tape(panel.dates[rows], panel.firms.tickers, weights, max_gross)


def by_firm(panel: Panel, tape: Tape) -> Tape:
    """Return a tape with the panel's columns: each weight goes to the firm that had its ticker at the decision."""
    weights = panel.firms.by_firm(tape.packed, panel.rows_of(tape.dates))
    return Tape(tape.dates, panel.symbols, weights, tape.max_gross)
