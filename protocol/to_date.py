"""A live study's protocol as one command runs it: cut to the sessions that have finished, or told of a closure."""

from collections.abc import Sequence
from datetime import date
from typing import Any, Self

from prereg.protocol.spec.data import Data
from prereg.protocol.spec.document import Protocol
from prereg.protocol.spec.inference import Hypothesis


class ProtocolToDate(Protocol):
    """What a decision or an interim runs: the same strategies and conventions, on a window that ends early.

    What is registered to be estimated once, on the whole window, is left out. Its p-values would mislead if they were
    read at every look, and a factor's returns are often published months late.
    """

    frozen: Protocol

    @classmethod
    def of(cls, frozen: Protocol, day: date) -> Self:
        """Cut a protocol so that it ends on this day."""
        parts: dict[str, Any] = {
            "data": frozen.data.model_copy(update={"end": day}),
            "strategies": {name: strategy.without_grid() for name, strategy in frozen.strategies.items()},
            "scoring": None,
            "factor_models": {},
            "fama_macbeth": {},
            "no_signal_null": None,
            "shuffled_labels": None,
            "predictive_ability": None,
        }
        return cls.model_construct(**(dict(frozen) | parts), frozen=frozen)

    @property
    def whole(self) -> Protocol:
        """The protocol as it was frozen."""
        return self.frozen

    def hypotheses_on(self, panel: str) -> dict[str, Hypothesis]:
        """The hypotheses about one panel that may be read at any look."""
        return {name: each for name, each in super().hypotheses_on(panel).items() if each.test == "sequential"}


class _DataWithClosures(Data):
    shut_on: tuple[date, ...]

    @property
    def closures(self) -> tuple[date, ...]:
        """The days that were given."""
        return self.shut_on


def with_closures(protocol: Protocol, days: Sequence[date]) -> Protocol:
    """Return a protocol whose exchange was shut on these days, though its calendar says otherwise."""
    data = _DataWithClosures.model_construct(**dict(protocol.data), shut_on=tuple(days))
    return protocol.model_copy(update={"data": data})
