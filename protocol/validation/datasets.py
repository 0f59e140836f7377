"""Checks the protocol's datasets, and how expressions read them. Every fault starts with the dotted path of its key."""

from collections.abc import Iterator

from prereg.protocol.spec.datasets import Dataset
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.execution import DataLagSwitch
from prereg.protocol.spec.expressions import RESERVED, split_text_test
from prereg.protocol.spec.strategies import TapeStrategy

_SHORTEST_MONTH_DAYS = 28


def dataset_faults(protocol: Protocol) -> Iterator[str]:
    """Yield a sentence for each dataset that is badly named, unused or never visible, and each misread column."""
    strategies = protocol.strategies.values()
    read = {name for strategy in strategies for name in protocol.datasets_of(strategy)}
    for panel in protocol.panels:
        read.update(protocol.datasets_behind(protocol.regressors_on(panel), panel))
        read.update(protocol.datasets_behind(protocol.execution.cost_expressions.values(), panel))
    for name, dataset in protocol.datasets.items():
        if name in RESERVED or any(name in panel.context for panel in protocol.panels.values()):
            yield f"datasets.{name}: that name is reserved, or a context series has it; choose another"
        elif name not in read:
            yield f"datasets.{name}: no strategy uses it; remove it, or read one of its columns"
        for fault in _own_faults(dataset):
            yield f"datasets.{name}.{fault}"
    yield from _text_faults(protocol)

    if any(isinstance(switch, DataLagSwitch) for switch in protocol.switches):
        if not protocol.datasets:
            yield "switches: data_lag needs datasets"
        if any(isinstance(strategy, TapeStrategy) for strategy in strategies):
            yield "switches: data_lag needs new decisions, which a tape cannot make; remove the switch"


def _own_faults(dataset: Dataset) -> Iterator[str]:
    for column in dataset.text_columns:
        if column not in dataset.columns:
            yield f"text_columns: {column!r} is not one of its columns"
    available = dataset.available
    lag_days = available.after_days or _SHORTEST_MONTH_DAYS * (available.after_months or 0)
    if dataset.expires_after_days is not None and dataset.expires_after_days < lag_days:
        yield (
            "expires_after_days: it counts from a value's own date, so every value would expire before it is known; "
            "raise it, or write null"
        )


def _text_faults(protocol: Protocol) -> Iterator[str]:
    """Check that only a dataset's column is compared with text, and that no column is read both ways."""
    names = {name for strategy in protocol.strategies.values() for name in protocol.names_read_by(strategy)}
    names.update(*map(protocol.names_read_on, protocol.panels))
    tests = [split_text_test(name) for name in sorted(names)]
    text = {series for series, constant in tests if constant is not None}
    for name, dataset in protocol.datasets.items():
        text.update(f"{name}.{column}" for column in dataset.text_columns)
    for series in sorted(text):
        name = series.partition(".")[0]
        if name not in protocol.datasets:
            yield f"strategies: {series} is compared with text, which only a dataset's column can hold"
        elif series in names:
            yield f"datasets.{name}: {series} holds text, so it can only be compared, as in {series} == 'A'"
