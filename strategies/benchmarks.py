"""The accounts of the protocol's `benchmarks` on a panel."""

import numpy as np

from prereg.engines.accounts import Accounts
from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.benchmarks import check_prices, panel_of
from prereg.protocol.design import benchmark_variant
from prereg.protocol.spec.strategies import TapeStrategy
from prereg.strategies import offsets
from prereg.strategies.asset_costs import costs_of
from prereg.strategies.backtest import Backtest


def check_benchmarks(backtest: Backtest, panel_name: str) -> None:
    """Raise `DataError` for a benchmark that lacks prices."""
    for name, benchmark in backtest.protocol.benchmarks_on(panel_name).items():
        first_row = _first_row(backtest, panel_name)
        for symbol in benchmark.weights:
            check_prices(backtest.panel, name, symbol, first_row)


def benchmark_accounts(backtest: Backtest, panel_name: str, name: str) -> Accounts:
    """Return the accounts of one of the protocol's `benchmarks`."""
    benchmark = backtest.protocol.benchmarks[name]
    panel = panel_of(backtest.panel, tuple(sorted(benchmark.weights)))
    first_row = _first_row(backtest, panel_name)
    scheduled = offsets.rows_at(backtest.protocol, benchmark.schedule, panel, offset=0)
    rows = np.append(first_row, scheduled[scheduled > first_row])
    weights = np.tile([benchmark.weights[symbol] for symbol in panel.symbols], (len(rows), 1))
    tape = Tape(panel.dates[rows], panel.symbols, weights, max_gross=1.0)
    market = Market(panel, costs_of(backtest.protocol, panel, backtest.code))
    return replay(tape, market, benchmark_variant(backtest.protocol, name))


def _first_row(backtest: Backtest, panel_name: str) -> int:
    """Return the row of the earliest strategy's first decision, so that none gains by a benchmark's wait in cash."""
    first_evaluated = backtest.panel.first_evaluated
    rows = []
    for name, strategy in backtest.protocol.strategies_on(panel_name).items():
        rows.append(int(backtest.rows_of(name)[0]))
        if isinstance(strategy, TapeStrategy) and strategy.schedule is None:
            rows.append(first_evaluated)
    # A `signal_close` baseline decides before the window, whose first return needs only the close before it.
    return max(min(rows), first_evaluated - 1)
