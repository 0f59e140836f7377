"""Places the dated weights of a `tape` strategy's file on a panel's rows."""

from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.panel import Panel
from prereg.marketdata.periods import period_ends
from prereg.marketdata.readers.weights import Weights
from prereg.protocol.spec.document import Protocol
from prereg.strategies.user_code.rules import tape_weights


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
