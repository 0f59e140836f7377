"""Finds the numbers that expressions compare a dataset's columns with, so that a rehearsal can simulate such values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from prereg.protocol.spec.document import Protocol, expressions_of
from prereg.protocol.spec.expressions import Call, Name, Node, Number, parse


@dataclass(frozen=True)
class Compared:
    """The numbers that one column is compared with."""

    codes: set[float] = field(default_factory=set)
    """By `==` or `!=`, as in `crsp.shrcd == 11`."""
    thresholds: set[float] = field(default_factory=set)
    """By size, as in `funda.assets > 500`."""


def numbers_compared(protocol: Protocol, panel: str, dataset: str) -> dict[str, Compared]:
    """Return, by column, the numbers that a panel's expressions compare a dataset with."""
    texts = [protocol.panels[panel].eligible, *protocol.features.values(), *protocol.regressors_on(panel)]
    for strategy in protocol.every_specification(panel).values():
        texts += expressions_of(strategy)
    calls = [call for text in texts if isinstance(text, str) for call in _calls_in(parse(text))]

    found: dict[str, Compared] = defaultdict(Compared)
    for call in calls:
        match call.operands:
            case (Name(name), Number(number)) | (Number(number), Name(name)) if name.startswith(f"{dataset}."):
                column = name.partition(".")[2]
                if call.operator in ("==", "!="):
                    found[column].codes.add(number)
                elif call.operator in ("<", "<=", ">", ">="):
                    found[column].thresholds.add(number)
    return dict(found)


def _calls_in(node: Node) -> Iterator[Call]:
    if isinstance(node, Call):
        yield node
        for operand in node.operands:
            yield from _calls_in(operand)
