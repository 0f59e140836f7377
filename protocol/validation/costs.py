"""Checks the keys for costs, and their switches. Every fault starts with the dotted path of its key."""

from collections import Counter
from collections.abc import Collection, Iterator

from prereg.protocol.errors import suggestion
from prereg.protocol.spec.costs import CostsBySymbol
from prereg.protocol.spec.data import ALL
from prereg.protocol.spec.document import Protocol, PythonFeature
from prereg.protocol.spec.execution import CapitalSwitch
from prereg.protocol.spec.values import fold_case


def cost_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each cost that names nothing or governs nothing, and each switch that lacks its cost."""
    execution = protocol.execution
    if all(panel.symbols != ALL for panel in protocol.panels.values()):
        yield from unmatched_symbols(protocol, ())
    if isinstance(execution.cost_bps, CostsBySymbol):
        for symbol, count in Counter(map(fold_case, execution.cost_bps.by_symbol)).items():
            if count > 1:
                yield f"execution.cost_bps.by_symbol: {symbol} is listed twice, since letter case is ignored"
    for name in sorted(protocol.names_in(execution.cost_expressions.values())):
        if isinstance(protocol.features.get(name), PythonFeature):
            yield f"execution: a cost cannot read the Python feature {name}; write an expression, or supply a dataset"

    if execution.financing_bps_per_year is not None and execution.max_gross <= 1:
        yield "execution.financing_bps_per_year: no cash is borrowed unless execution.max_gross is above 1"
    if "zero_financing" in protocol.switches and execution.financing_bps_per_year is None:
        yield "switches: zero_financing needs execution.financing_bps_per_year"
    changes_capital = any(isinstance(switch, CapitalSwitch) for switch in protocol.switches)
    if execution.impact is None and (changes_capital or "zero_impact" in protocol.switches):
        yield "switches: zero_impact and capital need execution.impact"
    if execution.impact and "zero_impact" not in protocol.switches:
        yield 'switches: execution.impact needs "zero_impact", from which the break-even capital is found. Add it'


def unmatched_symbols(protocol: Protocol, in_files: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each name in `by_symbol` that no panel lists, and that is not among those `in_files`."""
    cost_bps = protocol.execution.cost_bps
    if not isinstance(cost_bps, CostsBySymbol):
        return
    assets = [*in_files, *(symbol for panel in protocol.panels.values() for symbol in panel.listed_symbols)]
    assets += [symbol for benchmark in protocol.benchmarks.values() for symbol in benchmark.weights]
    known = set(map(fold_case, assets))
    for symbol in cost_bps.by_symbol:
        if fold_case(symbol) not in known:
            yield f"execution.cost_bps.by_symbol.{symbol}: no panel has that asset.{suggestion(symbol, assets)}"
