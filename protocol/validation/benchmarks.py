"""Checks the protocol's benchmarks. Every fault starts with the dotted path of its key."""

from collections.abc import Iterator

from prereg.protocol.errors import suggestion
from prereg.protocol.spec.benchmarks import Benchmark
from prereg.protocol.spec.data import ALL, RateCash
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import BUY_AND_HOLD, CASH, RESERVED_SERIES
from prereg.protocol.spec.values import fold_case
from prereg.protocol.validation.calendar import schedule_faults

_ROUNDING = 1e-12


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each benchmark that cannot be held as it is written, or is named and does not exist."""
    taken = {name.lower() for name in (*RESERVED_SERIES, *protocol.strategies, *protocol.fama_macbeth)}
    for name, benchmark in protocol.benchmarks.items():
        if name.lower() in taken:
            yield f"benchmarks.{name}: that name is reserved, or is a strategy's, a regression's or another benchmark's"
        taken.add(name.lower())
        for fault in _benchmark_faults(protocol, benchmark):
            yield f"benchmarks.{name}.{fault}"

    if protocol.predictive_ability:
        wanted = protocol.predictive_ability.benchmark
        for panel in protocol.panels:
            known = (CASH, BUY_AND_HOLD, *protocol.benchmarks_on(panel))
            if wanted not in known:
                yield f"predictive_ability.benchmark: on {panel}, expected one of {', '.join(known)}; found {wanted!r}"


def _benchmark_faults(protocol: Protocol, benchmark: Benchmark) -> Iterator[str]:
    """Yield one benchmark's faults, with paths relative to it."""
    total = sum(benchmark.weights.values())
    if total > 1 + _ROUNDING:
        yield f"weights: they sum to {total:.13g}; expected fractions that sum to at most 1, such as 0.6 and 0.4"
    yield from schedule_faults("schedule", benchmark.schedule, protocol.data.frequency)
    if benchmark.cost_bps is None and isinstance(protocol.execution.cost_bps, str):
        yield "cost_bps: required, since execution.cost_bps is an expression, which is computed for the panel alone"
    for name in benchmark.panels or ():
        if name not in protocol.panels:
            yield f"panels: there is no panel {name!r}.{suggestion(name, protocol.panels)}"
    yield from _also_assets_faults(protocol, benchmark)
    yield from _symbol_faults(protocol, benchmark)


def _also_assets_faults(protocol: Protocol, benchmark: Benchmark) -> Iterator[str]:
    """Under `all`, a default would either hand the strategies a benchmark's funds or take away some of their assets."""
    takes_all = any(panel.symbols == ALL for panel in protocol.panels.values())
    if takes_all and benchmark.also_assets is None:
        yield (
            'also_assets: required, since a panel has "symbols": "all". List those of its symbols that strategies may '
            "hold too, or write [] to keep them all out of the panel"
        )
    if benchmark.also_assets and not takes_all:
        yield 'also_assets: it has no effect, since no panel has "symbols": "all"; remove it'
    for symbol in benchmark.also_assets or ():
        if symbol not in benchmark.weights:
            yield f"also_assets: {symbol} is not one of its weights.{suggestion(symbol, benchmark.weights)}"


def _symbol_faults(protocol: Protocol, benchmark: Benchmark) -> Iterator[str]:
    """Refuse an interest rate, and a second spelling of a symbol."""
    panels = [panel for name, panel in protocol.panels.items() if name in (benchmark.panels or protocol.panels)]
    rates = {panel.cash.symbol for panel in panels if isinstance(panel.cash, RateCash)}
    spellings = {fold_case(symbol): symbol for panel in panels for symbol in panel.listed_symbols}
    for symbol in benchmark.weights:
        if symbol in rates:
            yield f"weights.{symbol}: that is an interest rate. Leave it out, and the rest is held in cash"
        spelling = spellings.setdefault(fold_case(symbol), symbol)
        if spelling != symbol:
            yield f"weights.{symbol}: it is also written {spelling}, and letter case is ignored; use one spelling"
