"""The prices of the symbols that benchmarks hold. They ride beside a panel, and decide nothing about it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Bars, Floats
from prereg.marketdata.layout import Mask, Rows
from prereg.marketdata.packed import Packed, present
from prereg.marketdata.panel import ContextSeries, Panel, late_sessions
from prereg.protocol.errors import DataError
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.frequency import count_of_sessions


def without_dates_of(bars: Bars, outsiders: Sequence[str]) -> Bars:
    """Return the bars without the dates on which only these symbols have a price.

    Gaps are counted in rows, so a benchmark that trades at weekends would otherwise lengthen the assets' gaps.
    """
    if not outsiders:
        return bars
    others = np.flatnonzero(~np.isin(bars.symbols, outsiders))
    rows = np.flatnonzero(present(bars.fields["close"]).any_of(others))
    if len(rows) == len(bars.dates):
        return bars
    fields = {field: values.rows(rows) for field, values in bars.fields.items()}
    return replace(bars, dates=bars.dates[rows], fields=fields, halted=bars.halted.rows(rows) if bars.halted else None)


def prices_of(bars: Bars, rows: Rows, symbol: str, fields: Sequence[PriceField]) -> ContextSeries:
    """Return one symbol's fields on some of the bars' rows, and where it is halted."""
    column = np.array([bars.symbols.index(symbol)])
    values = {field: bars.fields[field].take(rows, column) for field in fields}
    halted = bars.halted.take(rows, column) if bars.halted else np.zeros((len(rows), 1), dtype=np.bool_)
    return ContextSeries(values, lag_sessions=0, halted=halted[:, 0])


def check_prices(panel: Panel, benchmark: str, symbol: str, first_row: int) -> None:
    """Raise `DataError` unless a symbol is priced from `first_row` to the panel's end, but for holidays and halts."""
    series = panel.benchmark_prices[symbol]
    allowed = late_sessions(panel.frequency)
    dates = panel.dates
    for field, values in series.fields.items():
        priced = np.flatnonzero(~np.isnan(values[:, 0]) | series.halted)
        missing = np.diff(priced, append=len(dates)) - 1
        long_gaps = np.flatnonzero((missing > allowed) & (priced + missing >= first_row))
        if not len(priced):
            problem = f"has no {field} on any of the panel's sessions"
        elif priced[0] > first_row:
            problem = f"has no {field} until {dates[priced[0]]}, and is to be bought on {dates[first_row]}"
        elif not len(long_gaps):
            continue
        elif long_gaps[0] == len(priced) - 1:
            problem = f"has no {field} after {dates[priced[-1]]}, and the panel runs to {dates[-1]}"
        else:
            gap = long_gaps[0]
            sessions = count_of_sessions(int(missing[gap]), panel.frequency)
            problem = f"has no {field} for {sessions} from {dates[priced[gap] + 1]}"
        fault = f"Benchmark {benchmark}: {symbol} {problem}."
        raise DataError(fault, "Give prices that cover the window, shorten it, or hold another series.", record=fault)


def panel_of(panel: Panel, symbols: tuple[str, ...]) -> Panel:
    """Return a panel of some of the benchmarks' symbols, ascending, with the same rows and the same cash."""
    series = [panel.benchmark_prices[symbol] for symbol in symbols]
    halted: Mask = np.column_stack([np.broadcast_to(each.halted, len(panel.dates)) for each in series])
    fields = {}
    for field in series[0].fields:
        values: Floats = np.hstack([each.fields[field] for each in series])
        fields[field] = Packed.of(np.where(halted, np.nan, values))
    return Panel(
        dates=panel.dates,
        symbols=symbols,
        fields=fields,
        context={},
        cash_returns=panel.cash_returns,
        members=present(fields["close"]),
        survivors=np.ones(len(symbols), dtype=np.bool_),
        first_evaluated=panel.first_evaluated,
        sessions_per_year=panel.sessions_per_year,
        delisting_return=0.0,
        halts=Packed.of(halted).nonzero(),
        frequency=panel.frequency,
    )
