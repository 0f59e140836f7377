"""A live study's protocol, cut to the sessions that have finished."""

from datetime import date
from typing import Any, Self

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
