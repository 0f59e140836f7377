"""Checks that a scoring strategy's label, sample and portfolio suit each other and the rest of the protocol."""

from collections.abc import Iterator

from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.learning import BarrierLabel, Events
from prereg.protocol.spec.portfolios import TradesPortfolio
from prereg.protocol.spec.strategies import Scorer


def portfolio_faults(protocol: Protocol, strategy: Scorer) -> Iterator[str]:
    """Yield one sentence for each fault. Each starts with the key's dotted path, counted from the strategy."""
    yield from _label_faults(protocol, strategy)
    yield from _event_faults(strategy)
    yield from strategy.portfolio.faults(protocol, strategy)


def _label_faults(protocol: Protocol, strategy: Scorer) -> Iterator[str]:
    """A label needs dates to be judged on, and must be defined for every return that can occur."""
    label = strategy.label
    if (label is None) != (strategy.sample is None):
        yield "label: `label` and `sample` go together; give both, or neither"
    if label is not None and label.kind == "log_return" and protocol.data.delisting_return == -1:
        yield 'label.kind: a data.delisting_return of -1 has no logarithm; use "return"'


def _event_faults(strategy: Scorer) -> Iterator[str]:
    """A strategy that trades events takes three keys, none of which means anything without the other two."""
    present = [
        isinstance(strategy.sample, Events),
        isinstance(strategy.label, BarrierLabel),
        isinstance(strategy.portfolio, TradesPortfolio),
    ]
    if any(present) and not all(present):
        yield "portfolio: an events sample, a triple_barrier label and a trades portfolio go together"
