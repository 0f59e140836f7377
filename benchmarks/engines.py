"""The event engine, with costs and its full daily accounts, against warm vectorbt and against `bt`."""

from collections.abc import Iterator
from pathlib import Path

import bt
import numpy as np
import pandas as pd
import vectorbt as vbt

from benchmarks.timing import Ratio, best_of
from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.panel import Panel
from prereg.protocol.spec.execution import Variant

COST_BPS = 13


def _case(assets: int, days: int, step: int) -> tuple[Panel, Tape]:
    rng = np.random.default_rng(0)
    close = 100 * np.exp(rng.normal(0, 0.01, (days, assets)).cumsum(axis=0))
    dates, symbols = np.busday_offset("2000-01-03", np.arange(days)), tuple(f"S{n:04}" for n in range(assets))
    panel = Panel(dates, symbols, {"close": close}, {}, np.zeros(days), close > 0, close[-1] > 0, 0, 252, 0.0)
    decided = dates[:-1:step]
    return panel, Tape(decided, symbols, rng.dirichlet(np.ones(assets), len(decided)), 1.0)


def _ratios(assets: int, days: int, step: int) -> Iterator[Ratio]:
    panel, tape = _case(assets, days, step)
    prices = pd.DataFrame(panel.close, pd.DatetimeIndex(panel.dates).as_unit("ns"), panel.symbols)
    targets = pd.DataFrame(tape.weights, prices.index[1::step], prices.columns)
    sizes = targets.reindex(prices.index)

    def ours() -> np.ndarray:
        return replay(tape, Market(panel), Variant("baseline", COST_BPS, 0.0, "next_close")).net_return

    def vectorbt() -> pd.Series:
        conventions = {"size_type": "targetpercent", "cash_sharing": True, "group_by": True, "call_seq": "auto"}
        return vbt.Portfolio.from_orders(prices, sizes, fees=COST_BPS / 1e4, init_cash=1e6, **conventions).returns()

    def with_bt() -> None:
        strategy = bt.Strategy("tape", [bt.algos.WeighTarget(targets), bt.algos.Rebalance()])
        bt.Backtest(
            strategy, prices, integer_positions=False, commissions=lambda q, p: abs(q) * p * COST_BPS / 1e4
        ).run()

    # This warms both, and shows that they do the same job: they differ only in which order bears the fees.
    np.testing.assert_allclose(ours(), vectorbt(), rtol=0, atol=5e-4)
    name, seconds = f"Event engine, {assets} x {days:,}, {'daily' if step == 1 else 'monthly'}", best_of(ours, 7)
    yield Ratio(f"{name} / vectorbt", seconds, best_of(vectorbt, 5), 0.1)
    if assets < 10:
        yield Ratio(f"{name} / bt", seconds, best_of(with_bt), None)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Each side goes from prices and targets to daily returns."""
    for shape in ((9, 3_018, 21), (200, 4_000, 21), (500, 5_000, 1)):
        yield from _ratios(*shape)
