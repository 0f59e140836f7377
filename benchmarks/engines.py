"""The event engine, with costs and its full daily accounts, against warm vectorbt and against `bt`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import bt
import numpy as np
import pandas as pd
import vectorbt as vbt

from benchmarks.panels import panel_of, random_closes, symbol_names
from benchmarks.timing import Ratio, best_of
from prereg.engines.market import Market
from prereg.engines.replay import replay
from prereg.engines.tape import Tape
from prereg.marketdata.bars import Bars
from prereg.marketdata.packed import Packed, PackedFloats
from prereg.protocol.spec.costs import CostBps, CostsBySymbol
from prereg.protocol.spec.execution import Variant
from prereg.strategies.asset_costs import PanelCosts

COST_BPS = 13
SESSIONS_BETWEEN_DECISIONS = {"daily": 1, "monthly": 21}


def _ratios(assets: int, days: int, schedule: str) -> Iterator[Ratio]:
    """Time each engine on random prices and random long-only targets. `bt` is slow, and gets only a small case."""
    rng = np.random.default_rng(0)
    step = SESSIONS_BETWEEN_DECISIONS[schedule]
    dates = np.busday_offset("2000-01-03", np.arange(days))
    panel = panel_of(Bars.of_matrices(dates, symbol_names(assets), {"close": random_closes(rng, days, assets)}))
    decided = dates[:-1:step]
    tape = Tape(decided, panel.symbols, rng.dirichlet(np.ones(assets), len(decided)), max_gross=1.0)

    # The other two take their targets on the day of the fill.
    prices = pd.DataFrame(panel.close.dense(), pd.DatetimeIndex(dates).as_unit("ns"), panel.symbols)
    targets = pd.DataFrame(tape.weights, prices.index[1::step], prices.columns)
    sizes = targets.reindex(prices.index)

    def ours(cost_bps: CostBps = COST_BPS, spreads: PackedFloats = panel.close) -> np.ndarray:
        market = Market(panel, PanelCosts(panel, cost_bps, None, lambda _: spreads))
        return replay(tape, market, Variant("baseline", cost_bps, 0.0, "next_close")).net_return

    def with_vectorbt() -> pd.Series:
        conventions = {"size_type": "targetpercent", "cash_sharing": True, "group_by": True, "call_seq": "auto"}
        return vbt.Portfolio.from_orders(prices, sizes, fees=COST_BPS / 1e4, init_cash=1e6, **conventions).returns()

    def with_bt() -> None:
        strategy = bt.Strategy("tape", [bt.algos.WeighTarget(targets), bt.algos.Rebalance()])
        bt.Backtest(strategy, prices, integer_positions=False, commissions=_commission).run()

    # This warms both, and shows that they do the same job: they differ only in which order bears the fees.
    np.testing.assert_allclose(ours(), with_vectorbt(), rtol=0, atol=5e-4)
    name = f"Event engine, {assets} x {days:,}, {schedule}"
    seconds = best_of(ours, 7)
    vectorbt_seconds = best_of(with_vectorbt, 5)
    yield Ratio(f"{name} / vectorbt", seconds, vectorbt_seconds, 1 / 30)
    by_symbol = CostsBySymbol(default=COST_BPS, by_symbol=dict.fromkeys(panel.symbols[::2], 2.0))
    spreads = Packed.of(rng.uniform(2, 30, (days, assets)))
    for kind, cost_bps in (("asset", by_symbol), ("asset and date", "spread")):
        seconds_by_asset = best_of(partial(ours, cost_bps, spreads), 7)
        yield Ratio(f"{name}, costs by {kind} / vectorbt", seconds_by_asset, vectorbt_seconds, 1 / 15)
    if assets < 10:
        yield Ratio(f"{name} / bt", seconds, best_of(with_bt), None)


def _commission(quantity: float, price: float) -> float:
    return abs(quantity) * price * COST_BPS / 1e4


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the ratios at three sizes. Each side goes from prices and targets to daily returns."""
    yield from _ratios(assets=9, days=3_018, schedule="monthly")
    yield from _ratios(assets=200, days=4_000, schedule="monthly")
    yield from _ratios(assets=500, days=5_000, schedule="daily")
