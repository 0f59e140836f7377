"""Places the dated weights of a `tape` strategy's file on a panel's rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.panel import Panel
from prereg.marketdata.periods import period_ends
from prereg.marketdata.readers.vocabulary import symbol_key
from prereg.marketdata.readers.weights import Weights
from prereg.protocol.errors import StrategyError, suggestion
from prereg.protocol.spec.document import Protocol


def placed(name: str, given: Weights, protocol: Protocol, panel: Panel, scheduled: Rows | None) -> tuple[Rows, Floats]:
    """Return the rows of the decisions, and the weights by decision and ticker.

    On weekly or monthly data, a decision belongs to the row of its period. `scheduled` has the rows of the strategy's
    own schedule, if it has one. It then decides on those, and takes the latest weights that the file has by each.
    """
    given = replace(given, dates=period_ends(given.dates, panel.frequency))
    first = panel.first_evaluated
    if scheduled is not None:
        first = int(scheduled[0])
    elif protocol.execution.fill == "signal_close":
        given_rows = panel.rows_of(given.dates)
        earlier = given_rows[given_rows < first]
        first = max(int(earlier[-1]), 0) if len(earlier) else first
    positions, weights = tape_weights(name, given, panel.dates[first:], panel.firms.tickers)
    rows = first + positions
    if scheduled is None:
        return rows, weights
    all_cash = np.zeros((1, weights.shape[1]))
    return scheduled, np.concatenate([all_cash, weights])[np.searchsorted(rows, scheduled, side="right")]


def tape_weights(name: str, given: Weights, sessions: Dates, symbols: Sequence[str]) -> tuple[Rows, Floats]:
    """Place a file's dated weights on the evaluation sessions and the panel's symbols.

    A decision dated between sessions counts as made after the session before it, and the last one on a session stands.
    The target that was standing when the window opened becomes the first decision.

    Returns:
        Each decision's position among the sessions, and the weights by decision and symbol.

    Raises:
        StrategyError: No decision lies in the window, or a symbol outside the panel has a weight.
    """
    not_too_late = given.dates[given.dates <= sessions[-1]]
    if not (not_too_late >= sessions[0]).any():
        fault = f"Strategy {name}: its tape has no decision between {sessions[0]} and {sessions[-1]}."
        raise StrategyError(fault, "Check the tape's dates.", record=fault)
    positions = np.maximum(np.searchsorted(sessions, not_too_late, side="right") - 1, 0)
    last_on_session = np.flatnonzero(np.diff(positions, append=-1))

    column_of = {symbol_key(symbol): column for column, symbol in enumerate(symbols)}
    weights = np.zeros((len(last_on_session), len(symbols)))
    for symbol, values in zip(given.symbols, given.values[last_on_session].T, strict=True):
        if symbol in column_of:
            weights[:, column_of[symbol]] = values
        elif values.any():
            date = given.dates[last_on_session][(values != 0).argmax()]
            fault = f"Strategy {name} on {date}: {symbol!r} is not one of the panel's symbols."
            remedy = 'Correct it, or name the tape\'s "panels".'
            raise StrategyError(fault + suggestion(symbol, column_of), remedy, record=fault)
    return positions[last_on_session], weights
