"""Checks that a protocol's sections agree: whatever one names must exist, and every key must govern something.

Dates, panels, names and switches are checked here. Features, portfolios and learned strategies have modules beside
this one. Every fault starts with the dotted path of its key.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from prereg.protocol.design import schedule_of
from prereg.protocol.errors import suggestion
from prereg.protocol.spec.data import ALL, Data, Panel
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import EverySchedule, Shorts
from prereg.protocol.spec.inference import RESERVED_SERIES
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, Scorer, Strategy, TapeStrategy
from prereg.protocol.spec.values import fold_case
from prereg.protocol.validation.costs import cost_faults
from prereg.protocol.validation.datasets import dataset_faults
from prereg.protocol.validation.features import feature_faults
from prereg.protocol.validation.learning import learning_faults
from prereg.protocol.validation.portfolios import portfolio_faults
from prereg.protocol.validation.universe import universe_faults


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each contradiction between the protocol's sections."""
    yield from _data_faults(protocol.data)
    for name, panel in protocol.panels.items():
        yield from _panel_faults(protocol, name, panel)
    yield from universe_faults(protocol)
    yield from dataset_faults(protocol)
    yield from _name_faults(protocol)
    yield from feature_faults(protocol)
    yield from _switch_faults(protocol)
    yield from cost_faults(protocol)
    for name, strategy in protocol.strategies.items():
        for fault in _strategy_faults(protocol, strategy):
            yield f"strategies.{name}.{fault}"


def _data_faults(data: Data) -> Iterator[str]:
    if not data.start < data.evaluation_start < data.end:
        yield "data.evaluation_start: expected a date after data.start and before data.end"
    if (data.alignment == "ragged") != (data.delisting_return is not None):
        yield 'data.delisting_return: required when data.alignment is "ragged", and meaningless otherwise'


def _panel_faults(protocol: Protocol, name: str, panel: Panel) -> Iterator[str]:
    """Check one panel's cash, symbols and renames, and that some strategy runs on it."""
    if panel.cash_symbol in panel.listed_symbols:
        yield f"panels.{name}.cash: the cash series cannot also be a risky asset"
    for symbol in _repeated(fold_case(symbol) for symbol in panel.listed_symbols):
        yield f"panels.{name}.symbols: {symbol} is listed twice, since letter case is ignored"
    if panel.cash in ("zero", "none"):
        yield f'panels.{name}.cash: that would be read as a symbol; write {{"kind": "zero"}}'
    if not protocol.strategies_on(name):
        yield f"panels.{name}: no strategy runs on it; remove it, or add it to a strategy's `panels`"
    if panel.membership and panel.symbols != ALL:
        for old, new in panel.membership.renames.items():
            if new not in panel.symbols:
                yield f"panels.{name}.membership.renames.{old}: {new!r} is not one of the panel's symbols"


def _can_change_members(data: Data, panel: Panel) -> bool:
    """Return whether a panel's universe is defined so that assets join and leave it."""
    return bool(panel.membership or panel.eligible or (panel.symbols == ALL and data.alignment == "ragged"))


def _name_faults(protocol: Protocol) -> Iterator[str]:
    """Check that panels and strategies have names that can be used, and that each strategy's panels exist."""
    for section, names in (("panels", protocol.panels), ("strategies", protocol.strategies)):
        for name in _repeated(name.lower() for name in names):
            yield f"{section}.{name}: two names differ only in letter case, so their files would collide"
    for name, strategy in protocol.strategies.items():
        if name in RESERVED_SERIES:
            yield f"strategies.{name}: that name is reserved; choose another"
        for panel in strategy.panels or ():
            if panel not in protocol.panels:
                yield f"strategies.{name}.panels: there is no panel {panel!r}.{suggestion(panel, protocol.panels)}"


def _switch_faults(protocol: Protocol) -> Iterator[str]:
    """Check that each switch is listed once, changes something, and has the sections that it needs."""
    baseline, *variants = protocol.variants
    for name in _repeated(variant.name for variant in variants):
        yield f"switches: {name} is listed twice"
    for variant in variants:
        if variant == replace(baseline, name=baseline.fill):
            yield f"switches: {variant.name} is what execution.fill already does; remove it"

    switches = protocol.switches
    if "zero_borrow" in switches and not isinstance(protocol.execution.shorts, Shorts):
        yield "switches: zero_borrow needs execution.shorts"
    schedules = [schedule_of(protocol, name) for name in protocol.strategies]
    if "every_offset" in switches and not all(isinstance(schedule, EverySchedule) for schedule in schedules):
        yield 'switches: every_offset needs a schedule of kind "every_n", for every strategy'
    if "survivors" in switches and not all(_can_change_members(protocol.data, p) for p in protocol.panels.values()):
        yield 'switches: survivors needs a membership table in every panel, or `eligible`, or "all" on ragged data'
    if any(isinstance(strategy, TapeStrategy) for strategy in protocol.strategies.values()):
        for switch in ("every_offset", "survivors"):
            if switch in switches:
                yield f"switches: {switch} needs new decisions, which a tape cannot make; remove the switch"


def _strategy_faults(protocol: Protocol, strategy: Strategy) -> Iterator[str]:
    """Yield one strategy's faults, with paths relative to it."""
    if isinstance(strategy, Scorer):
        yield from portfolio_faults(protocol, strategy)
    if isinstance(strategy, LearnedStrategy):
        yield from learning_faults(protocol, strategy)
    if isinstance(strategy, PythonStrategy) and strategy.seeds and "seed" in strategy.params:
        yield "params.seed: `seeds` already sets it"


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
