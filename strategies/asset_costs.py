"""Works out the costs that differ by asset or by date, from what was known when each trade was made.

A trade at a close pays the cost expression's value on that session. Any other trade pays its value on the asset's
previous session with a price. Market impact is always measured on the sessions before the trade.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import PackedFloats
from prereg.marketdata.panel import Panel
from prereg.protocol.errors import DataError
from prereg.protocol.spec.costs import CostBps, CostsBySymbol, Impact
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import Variant
from prereg.protocol.spec.values import MOST_BASIS_POINTS, fold_case
from prereg.strategies.features import names
from prereg.strategies.features.evaluator import Evaluator
from prereg.strategies.user_code.loading import UserCode

_FEWEST_RETURNS = 2
_REHEARSED = {"execution.cost_bps": "10", "execution.impact.dollar_volume": "1e8"}
"""What stands in for an expression that reads a simulated dataset, whose values have no meaningful scale."""


def costs_of(protocol: Protocol, panel: Panel, code: UserCode) -> "PanelCosts":
    """Return a protocol's costs on a panel. `data_lag` delays what a strategy knows, and not what it is charged."""
    execution = protocol.execution
    stand_ins = {text: _REHEARSED[key] for key, text in execution.cost_expressions.items()}

    def evaluate(text: str) -> PackedFloats:
        simulated = tuple(f"{name}." for name, known in panel.datasets.items() if known.is_simulated)
        if any(name.startswith(simulated) for name in protocol.names_in([text])):
            text = stand_ins[text]
        return names.evaluator(protocol, panel.with_data_lag(0), code).packed(text)

    return PanelCosts(panel, execution.cost_bps, execution.impact, evaluate)


class PanelCosts:
    """The `AssetCosts` of the engines. Each part is computed when it is first needed."""

    def __init__(
        self, panel: Panel, cost_bps: CostBps, impact: Impact | None, evaluate: Callable[[str], PackedFloats]
    ) -> None:
        """`evaluate` gives an expression's values on the panel."""
        self._panel = panel
        self._cost_bps = cost_bps
        self._impact = impact
        self._evaluate = evaluate

    def proportional(self, rows: Rows, symbols: Rows, at_close: Mask) -> Floats:
        """Return the rates by row and symbol, or one row for all. NaN is unknown."""
        if isinstance(self._cost_bps, CostsBySymbol):
            return self._rates_by_symbol[None, symbols]
        if at_close.all():
            return self._rates_at_close.take(rows, symbols)
        rates = self._rates_before_close.take(rows, symbols)
        if at_close.any():
            return np.where(at_close[:, None], self._rates_at_close.take(rows, symbols), rates)
        return rates

    def impact(self, rows: Rows, symbols: Rows) -> Floats:
        """Return, by row and symbol, the impact of a trade of one unit of currency. NaN is unknown."""
        return self._unit_impact.take(rows, symbols)

    def refusal(self, row: int, symbol: int, variant: Variant, *, at_close: bool) -> DataError:
        """Return the error that says why a trade's cost is unknown. It quotes no value, since the ledger keeps it."""
        closes = self._panel.close.column(symbol)
        priced = closes.first_row + np.flatnonzero(~np.isnan(closes.values))
        earlier = priced[priced < row]
        if variant.impact and np.isnan(self._unit_impact.at(np.array([row]), np.array([symbol]))).all():
            cause, remedy = self._why_no_impact(earlier, symbol)
        else:
            cause, remedy = self._why_no_rate(np.array([row]) if at_close else earlier[-1:], symbol)
        fault = f"{self._panel.symbols[symbol]} is traded on {self._panel.dates[row]}, and {cause}."
        return DataError(fault, remedy, record=fault)

    @cached_property
    def _rates_by_symbol(self) -> Floats:
        assert isinstance(self._cost_bps, CostsBySymbol)
        named = {fold_case(symbol): bps for symbol, bps in self._cost_bps.by_symbol.items()}
        firms = self._panel.firms
        by_ticker = np.array([named.get(fold_case(ticker), self._cost_bps.default) for ticker in firms.tickers])
        rates: Floats = by_ticker[firms.ticker_numbers] / 1e4
        return rates

    @cached_property
    def _rates_at_close(self) -> PackedFloats:
        return self._zero_where_unpriced(self._usable_rates())

    @cached_property
    def _rates_before_close(self) -> PackedFloats:
        return self._zero_where_unpriced(self._previous(self._usable_rates()))

    def _usable_rates(self) -> PackedFloats:
        """Return the cost expression as fractions, with NaN where it is out of range."""
        assert isinstance(self._cost_bps, str)
        bps = self._evaluate(self._cost_bps)
        is_usable = (bps.cells >= 0) & (bps.cells <= MOST_BASIS_POINTS)
        return bps.with_cells(np.where(is_usable, bps.cells / 1e4, np.nan))

    @cached_property
    def _unit_impact(self) -> PackedFloats:
        assert self._impact is not None
        window = self._impact.window_sessions
        close = self._panel.close
        traded = self._evaluate(self._impact.dollar_volume)
        is_known = traded.cells >= 0
        unpriced = np.isnan(close.cells)
        per_root_of_volume = self._of(
            f"where(max(lacking, {window}, min_count=1), nan, {self._impact.coefficient!r}"
            f" * std(change(price, 1), {window}, min_count={_FEWEST_RETURNS})"
            f" / sqrt(mean(traded, {window}, min_count=1)))",
            price=close,
            traded=close.with_cells(np.where(unpriced | ~is_known, np.nan, traded.cells)),
            lacking=close.with_cells(np.where(unpriced, np.nan, ~is_known)),
        )
        return self._zero_where_unpriced(self._previous(per_root_of_volume))

    def _previous(self, values: PackedFloats) -> PackedFloats:
        """Return each asset's value, which is not negative, on its previous session with a price."""
        # `lag` would skip a missing value, and use an older one.
        lagged = "lag(where(is_missing(price), nan, fill_missing(value, -1)), 1)"
        return self._of(f"where({lagged} < 0, nan, {lagged})", price=self._panel.close, value=values)

    def _of(self, expression: str, **named: PackedFloats) -> PackedFloats:
        return Evaluator(self._panel.dates, self._panel.members, named.__getitem__).packed(expression)

    def _zero_where_unpriced(self, values: PackedFloats) -> PackedFloats:
        """Nothing trades without a price, so no cost is lacking there."""
        return values.with_cells(np.where(np.isnan(self._panel.close.cells), 0.0, values.cells))

    def _why_no_rate(self, rows: Rows, symbol: int) -> tuple[str, str]:
        """Return a cause and a remedy. `rows` has the row whose value the trade would pay, if there is one."""
        assert isinstance(self._cost_bps, str)
        if not len(rows):
            remedy = "Keep new listings out with the panel's `eligible`."
            return "execution.cost_bps has no earlier session to be read on", remedy
        (bps,) = self._evaluate(self._cost_bps).at(rows, np.array([symbol]))
        where = f"its execution.cost_bps for {self._panel.dates[rows[0]]}"
        if np.isnan(bps):
            return f"{where} is missing", "Supply the value, or say what stands in for it: fill_missing(..., 50)."
        if bps < 0:
            return f"{where} is negative", "Correct the data, or say what stands in: where(... < 0, 50, ...)."
        remedy = f"Check that it is in basis points. To cap it, write minimum(..., {MOST_BASIS_POINTS})."
        return f"{where} is above {MOST_BASIS_POINTS:,} basis points", remedy

    def _why_no_impact(self, earlier: Rows, symbol: int) -> tuple[str, str]:
        """Return a cause and a remedy. `earlier` has the rows before the trade on which the asset has a price."""
        assert self._impact is not None
        if len(earlier) <= _FEWEST_RETURNS:
            cause = f"execution.impact needs {_FEWEST_RETURNS + 1} earlier prices of it, where there are {len(earlier)}"
            remedy = "Start the data earlier, or keep new listings out with the panel's `eligible`: lag(close, 3) > 0."
            return cause, remedy
        window = earlier[-self._impact.window_sessions :]
        traded = self._evaluate(self._impact.dollar_volume).at(window, np.full(len(window), symbol))
        lacking = window[~(traded >= 0)]
        if len(lacking):
            cause = f"its execution.impact.dollar_volume for {self._panel.dates[lacking[-1]]} is missing or negative"
            return cause, "Supply the volume. To count such a session as one with no trades: fill_missing(..., 0)."
        cause = f"its execution.impact.dollar_volume is 0 on all {len(window)} sessions before, so impact has no limit"
        return cause, "Supply its volumes, lengthen window_sessions, or keep it out with the panel's `eligible`."
