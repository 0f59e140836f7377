"""What had been tried and read when a run started, and so whether its evaluation window was a holdout."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Self

from prereg.protocol.ledger.events import Dates, Seal, SealedTrial


@dataclass(frozen=True)
class Developed:
    """The development trials that a ledger has sealed so far."""

    trials: Mapping[str, SealedTrial] = field(default_factory=dict)
    """By their ids."""
    missing: int = 0
    seen_until: date = date.min

    @property
    def count(self) -> int:
        """How many trials there were, with those whose records are missing."""
        return len(self.trials) + self.missing

    @property
    def rivals(self) -> int:
        """How many of them were no yardsticks."""
        return self.count - sum(trial.is_yardstick for trial in self.trials.values())

    def describe(self, evaluation_start: date) -> str:
        """Say how many trials there were, and whether they leave a holdout that starts on this day."""
        words = f"Development trials: {self.count:,}. They have read up to {self.seen_until}"
        if self.seen_until >= evaluation_start:
            return f"{words}, so the evaluation window from {evaluation_start} is no holdout."
        return f"{words}, which is before the evaluation window."

    def with_seal(self, seal: Seal) -> Self:
        """These trials, and those of a later seal."""
        trials = {**self.trials, **{trial.id: trial for trial in seal.trials}}
        seen_until = max(self.seen_until, seal.seen_until, *(trial.end for trial in seal.trials))
        return type(self)(trials, max(self.missing, seal.missing), seen_until)


@dataclass(frozen=True)
class Look:
    """A time when a run called a strategy on a panel's real prices."""

    run: str
    noun: str
    """What that kind of run is called."""
    panel: str
    time: datetime
    until: date
    """The last date that it could read. It is `date.max` if the ledger does not say."""
    plan_number: int | None
    """For a run of the frozen plan, how many substantive amendments came before it. None for any other run."""


@dataclass(frozen=True)
class Before:
    """What came before a run's start."""

    developed: Developed
    looks: tuple[Look, ...]
    """The earlier looks that reached the run's evaluation window."""
    plan_number: int
    """How many substantive amendments there had been."""
    dates: Dates | None
    """The run's own."""

    @property
    def is_untouched(self) -> bool:
        """Whether nothing that could shape the plan had read the evaluation window. A run of that same plan cannot."""
        if self.dates is None or self.developed.seen_until >= self.dates.evaluation_start:
            return False
        return all(look.plan_number == self.plan_number for look in self.looks)
