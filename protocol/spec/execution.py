"""When decisions fall, how they are filled, and the one-switch variants of that."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from prereg.protocol.spec.values import BasisPoints
from prereg.protocol.strict import Strict

Fill = Literal["next_close", "next_open", "open_to_close", "signal_close", "same_close"]
BASELINE = "baseline"


class CalendarSchedule(Strict):
    """Decide on the first session of each month or week (Monday to Sunday), or on every session."""

    kind: Literal["monthly", "weekly", "daily"]


class EverySchedule(Strict):
    """Decide on the first evaluation session, and at a fixed step from it."""

    kind: Literal["every_n"]
    sessions: Annotated[int, Field(ge=2, le=504)]
    """The step."""


Schedule = Annotated[CalendarSchedule | EverySchedule, Field(discriminator="kind")]


class Shorts(Strict):
    """Negative weights are allowed. Their proceeds earn the cash return."""

    borrow_bps_per_year: Annotated[float, Field(ge=0, le=10_000)]
    """Charged each session on the short positions' value at the previous close."""


class Execution(Strict):
    """The baseline's trading conventions."""

    cost_bps: BasisPoints
    """Charged on buys plus sells."""
    fill: Literal["next_close", "next_open", "open_to_close"]
    """When a target is traded. `open_to_close` buys at the next open and is flat again by that close."""
    max_gross: Annotated[float, Field(gt=0, le=8)]
    """The cap on the sum of absolute weights. Negative cash pays the cash return."""
    shorts: Literal["forbidden"] | Shorts
    """Whether weights may be negative."""
    tape_form: Literal["records", "compact"]
    """How tapes are hashed and stored: readable JSON, or a binary matrix for large studies."""


class CostSwitch(Strict):
    """Another cost level."""

    kind: Literal["cost"]
    bps: BasisPoints
    """Replaces `execution.cost_bps`."""


class DelaySwitch(Strict):
    """Trading later than the baseline does."""

    kind: Literal["delay"]
    sessions: Annotated[int, Field(ge=1, le=63)]
    """Added to the baseline's lag."""


NamedSwitch = Literal[
    "same_close",
    "signal_close",
    "next_close",
    "next_open",
    "open_to_close",
    "zero_cash",
    "zero_cost",
    "zero_borrow",
    "costed_comparator",
    "vectorized",
    "every_offset",
    "survivors",
]
Switch = NamedSwitch | Annotated[CostSwitch | DelaySwitch, Field(discriminator="kind")]


@dataclass(frozen=True)
class Variant:
    """Every convention under which one tape is accounted for."""

    name: str
    cost_bps: float
    borrow_bps_per_year: float
    fill: Fill
    delay_sessions: int = 0
    earns_cash: bool = True
    vectorized: bool = False
    comparator: bool = False
    offset_sessions: int = 0
    survivors: bool = False

    @property
    def contrast(self) -> tuple[str, str, str]:
        """The name of its contrast with the baseline, then the variant added and the variant subtracted."""
        if self.comparator:
            return "strategy_minus_costed_comparator", BASELINE, self.name
        return ("vectorized_minus_event" if self.vectorized else f"{self.name}_minus_baseline"), self.name, BASELINE

    @property
    def trades_at_open(self) -> bool:
        """Whether it needs opening prices."""
        return self.fill in ("next_open", "open_to_close")


def variants(execution: Execution, schedule: Schedule, switches: tuple[Switch, ...]) -> tuple[Variant, ...]:
    """The baseline, then what each switch makes of it."""
    borrow = execution.shorts.borrow_bps_per_year if isinstance(execution.shorts, Shorts) else 0.0
    baseline = Variant(BASELINE, execution.cost_bps, borrow, execution.fill)
    return (baseline, *(variant for switch in switches for variant in _switched(baseline, switch, schedule)))


def _switched(base: Variant, switch: Switch, schedule: Schedule) -> list[Variant]:
    match switch:
        case CostSwitch(bps=bps):
            return [replace(base, name=f"cost_{bps:g}bps", cost_bps=bps)]
        case DelaySwitch(sessions=sessions):
            return [replace(base, name=f"delay_{sessions}", delay_sessions=sessions)]
        case "every_offset":
            step = schedule.sessions if isinstance(schedule, EverySchedule) else 1
            return [replace(base, name=f"offset_{n}", offset_sessions=n) for n in range(1, step)]
        case "zero_cash":
            return [replace(base, name=switch, earns_cash=False)]
        case "zero_cost":
            return [replace(base, name=switch, cost_bps=0.0)]
        case "zero_borrow":
            return [replace(base, name=switch, borrow_bps_per_year=0.0)]
        case "costed_comparator":
            return [replace(base, name=switch, comparator=True)]
        case "vectorized":
            return [replace(base, name=switch, vectorized=True)]
        case "survivors":
            return [replace(base, name=switch, survivors=True)]
        case _:
            return [replace(base, name=switch, fill=switch)]
