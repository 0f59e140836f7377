"""Checks that a live study can be decided from the past alone. Every fault starts with the dotted path of its key."""

from collections.abc import Iterator
from datetime import date

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import DataLagSwitch
from prereg.protocol.spec.strategies import LiveStrategy


def faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each key that does not suit `data.calendar`, or a `live` strategy."""
    if protocol.data.calendar:
        yield from _calendar_faults(protocol)
    for name, strategy in protocol.strategies.items():
        if isinstance(strategy, LiveStrategy):
            yield from _strategy_faults(protocol, name, strategy)


def begun_window_faults(protocol: Protocol, frozen: Protocol | None, today: date) -> Iterator[str]:
    """Yield a sentence for each `live` strategy that would owe decisions from before today's freeze or amendment."""
    start = protocol.data.evaluation_start
    owed_already = frozen.strategies if frozen and frozen.data.evaluation_start <= start else {}
    for name, strategy in protocol.strategies.items():
        is_new = isinstance(strategy, LiveStrategy) and not isinstance(owed_already.get(name), LiveStrategy)
        if is_new and start <= today:
            yield (
                f"data.evaluation_start: the live strategy {name} has no weights for sessions before it is frozen, so "
                f"expected a date after {today}"
            )


def _calendar_faults(protocol: Protocol) -> Iterator[str]:
    data = protocol.data
    if data.frequency != "daily":
        yield f"data.calendar: a live study needs daily prices. Use a {data.frequency} schedule on those"
    if not data.source.real_market:
        yield "data.calendar: simulated prices belong to no exchange. To try a live design, use `prereg rehearse`"
    if not protocol.baseline.trades_after_its_signal:
        yield (
            "execution.fill: a live study commits its weights between a close and their fill, and signal_close leaves "
            'no time for that. Use "next_open" or "next_close"'
        )
    for name in protocol.strategies:
        if protocol.is_k_fold(name):
            yield f"strategies.{name}.split: k-fold trains on later dates, which a live study does not have yet"


def _strategy_faults(protocol: Protocol, name: str, strategy: LiveStrategy) -> Iterator[str]:
    if not protocol.data.calendar:
        yield f'data.calendar: the live strategy {name} needs its exchange, such as "XNYS", to time its decisions'
    if strategy.grid:
        yield f"strategies.{name}.grid: a live strategy has one set of weights at each decision"
    for switch in protocol.switches:
        if isinstance(switch, DataLagSwitch) or switch in ("every_offset", "survivors"):
            kind = switch if isinstance(switch, str) else switch.kind
            yield f"switches: {kind} needs new decisions, which the live strategy {name} cannot make"
    for section, control in protocol.controls.items():
        if name in control.strategies:
            yield f"{section}.strategies: {name} is live, and cannot decide again"
