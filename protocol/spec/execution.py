"""The protocol's keys for trading: when strategies decide, how their targets are filled, and at what cost.

The conventions in `execution` are the baseline. A switch changes exactly one of them, such as the cost or the fill. The
result is a variant, which is run beside the baseline to show how much that convention matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from prereg.protocol.spec.costs import Capital, CostBps, Impact
from prereg.protocol.spec.values import BasisPoints, Months
from prereg.protocol.strict import Strict

Fill = Literal["next_close", "next_open", "open_to_close", "signal_close", "same_close"]
"""The price at which a target is traded. `signal_close` is the close that the decision saw, and `same_close` the one
before it."""
BASELINE = "baseline"
ZERO_IMPACT = "zero_impact"


class CalendarSchedule(Strict):
    """Decide once in each month or week (Monday to Sunday), or on every session."""

    kind: Literal["monthly", "weekly", "daily"]
    on: Literal["first", "last"] = "first"
    """Which session of the month or week. With `last`, there is no decision in a final month or week that is
    unfinished."""
    months: Months | None = None
    """The only months in which a monthly schedule decides, such as `[6]` or `[3, 6, 9, 12]`."""


class EverySchedule(Strict):
    """Decide on the first evaluation session, and at a fixed step from it."""

    kind: Literal["every_n"]
    sessions: Annotated[int, Field(ge=2, le=504)]
    """How many sessions apart decisions are."""


Schedule = Annotated[CalendarSchedule | EverySchedule, Field(discriminator="kind")]


class Shorts(Strict):
    """Negative weights are allowed. Their proceeds earn the cash return."""

    borrow_bps_per_year: Annotated[float, Field(ge=0, le=10_000)]
    """Charged each session on the short positions' value at the previous close."""


class Execution(Strict):
    """The baseline's trading conventions."""

    cost_bps: CostBps
    """Charged on buys plus sells: one number, a number for each asset, or an expression in basis points, such as
    `quotes.half_spread_bps`."""
    fill: Literal["next_close", "next_open", "open_to_close", "signal_close"]
    """When a target is traded. `open_to_close` buys at the next open and is flat again by that close. `signal_close`
    trades at the very close that gave the signal, and needs a switch that trades later."""
    max_gross: Annotated[float, Field(gt=0, le=8)]
    """The cap on the sum of absolute weights. Above 1, cash may be borrowed, at the cash return plus any
    `financing_bps_per_year`."""
    shorts: Literal["forbidden"] | Shorts
    """Whether weights may be negative."""
    tape_form: Literal["records", "compact"]
    """How a strategy's target weights (its tape) are written out to be hashed: `records` as JSON, or `compact` as
    binary, which is quicker. It changes no result."""
    financing_bps_per_year: BasisPoints | None = None
    """What borrowed cash pays above the cash return. The proceeds of shorts count as cash."""
    impact: Impact | None = None
    """Market impact, charged on top of `cost_bps`. It needs the switch `zero_impact`."""

    @property
    def cost_expressions(self) -> dict[str, str]:
        """The expressions that costs are read from, by the dotted path of each one's key."""
        found = {}
        if isinstance(self.cost_bps, str):
            found["execution.cost_bps"] = self.cost_bps
        if self.impact:
            found["execution.impact.dollar_volume"] = self.impact.dollar_volume
        return found


class CostSwitch(Strict):
    """Another cost level."""

    kind: Literal["cost"]
    bps: BasisPoints
    """Replaces `execution.cost_bps`, for every asset."""


class CapitalSwitch(Strict):
    """Market impact for another amount of capital."""

    kind: Literal["capital"]
    amount: Capital
    """Replaces `execution.impact.capital`."""


class DelaySwitch(Strict):
    """Trading later than the baseline does."""

    kind: Literal["delay"]
    sessions: Annotated[int, Field(ge=1, le=63)]
    """How many sessions later than in the baseline each target is traded."""


class DataLagSwitch(Strict):
    """Every dataset arriving later than declared. A result that vanishes under it is suspect."""

    kind: Literal["data_lag"]
    sessions: Annotated[int, Field(ge=1, le=1_000)]
    """Each session shows what was known this many sessions before."""


NamedSwitch = Literal[
    "same_close",
    "signal_close",
    "next_close",
    "next_open",
    "open_to_close",
    "zero_cash",
    "zero_cost",
    "zero_borrow",
    "zero_financing",
    "zero_impact",
    "costed_comparator",
    "vectorized",
    "every_offset",
    "survivors",
]
Switch = NamedSwitch | Annotated[CostSwitch | CapitalSwitch | DelaySwitch | DataLagSwitch, Field(discriminator="kind")]


class Contrast(NamedTuple):
    """The difference that a switch is reported as: the variant `added`, less the variant `subtracted`."""

    name: str
    added: str
    subtracted: str


@dataclass(frozen=True)
class Variant:
    """One full set of conventions under which a strategy's target weights are traded and accounted for."""

    name: str
    cost_bps: CostBps
    """Charged on buys plus sells."""
    borrow_bps_per_year: float
    """Charged on short positions."""
    fill: Fill
    delay_sessions: int = 0
    """How many sessions later than usual each target is traded."""
    earns_cash: bool = True
    """Whether cash earns the panel's cash return, or nothing."""
    vectorized: bool = False
    """Whether the vectorized engine keeps the accounts, and not the event engine."""
    comparator: bool = False
    """Whether the strategy's exposure is spread equally over the assets, as a comparator that pays the same costs."""
    offset_sessions: int = 0
    """By how many sessions an `every_n` schedule is moved. The strategy decides again on those dates."""
    survivors: bool = False
    """Whether the strategy decides again with the last date's members throughout, to show survivorship bias."""
    data_lag_sessions: int = 0
    """By how many sessions every dataset is delayed. The strategy decides again."""
    financing_bps_per_year: float = 0.0
    """Charged on borrowed cash, above the cash return."""
    impact: Impact | None = None

    @property
    def contrast(self) -> Contrast:
        """How this variant is compared with the baseline."""
        if self.comparator:
            return Contrast("strategy_minus_costed_comparator", added=BASELINE, subtracted=self.name)
        if self.vectorized:
            return Contrast("vectorized_minus_event", added=self.name, subtracted=BASELINE)
        return Contrast(f"{self.name}_minus_baseline", added=self.name, subtracted=BASELINE)

    @property
    def universe(self) -> str:
        """The name of the variant whose decisions it trades: its own if it changes what a strategy sees."""
        return self.name if self.survivors or self.data_lag_sessions else BASELINE

    @property
    def trades_after_its_signal(self) -> bool:
        """Whether there is time between seeing a close and trading on it."""
        return self.fill not in ("signal_close", "same_close") or self.delay_sessions > 0

    @property
    def trades_at_open(self) -> bool:
        """Whether it needs opening prices."""
        return self.fill in ("next_open", "open_to_close")


def own_offset(variant: Variant, schedule: Schedule) -> int:
    """Return how far a variant moves one schedule. Moved by its whole step, a schedule has the same dates again."""
    return variant.offset_sessions % schedule.sessions if isinstance(schedule, EverySchedule) else 0


def variants(execution: Execution, schedules: Sequence[Schedule], switches: tuple[Switch, ...]) -> tuple[Variant, ...]:
    """Return the baseline, then the variants of each switch in order. `schedules` are those of the strategies."""
    borrow_bps_per_year = execution.shorts.borrow_bps_per_year if isinstance(execution.shorts, Shorts) else 0.0
    baseline = Variant(
        BASELINE,
        execution.cost_bps,
        borrow_bps_per_year,
        execution.fill,
        financing_bps_per_year=execution.financing_bps_per_year or 0.0,
        impact=execution.impact,
    )
    found = [baseline]
    for switch in switches:
        found += _variants_of_switch(baseline, switch, schedules)
    return tuple(found)


def _variants_of_switch(baseline: Variant, switch: Switch, schedules: Sequence[Schedule]) -> list[Variant]:
    """Apply one switch to the baseline. `every_offset` gives a variant for each other start of the longest step."""
    match switch:
        case CostSwitch(bps=bps):
            return [replace(baseline, name=f"cost_{bps:g}bps", cost_bps=bps)]
        case CapitalSwitch(amount=amount):
            impact = baseline.impact and baseline.impact.model_copy(update={"capital": amount})
            return [replace(baseline, name=f"capital_{amount:.0f}", impact=impact)]
        case DelaySwitch(sessions=sessions):
            return [replace(baseline, name=f"delay_{sessions}", delay_sessions=sessions)]
        case DataLagSwitch(sessions=sessions):
            return [replace(baseline, name=f"data_lag_{sessions}", data_lag_sessions=sessions)]
        case "every_offset":
            step = max((each.sessions for each in schedules if isinstance(each, EverySchedule)), default=1)
            return [replace(baseline, name=f"offset_{offset}", offset_sessions=offset) for offset in range(1, step)]
        case "zero_cash":
            return [replace(baseline, name=switch, earns_cash=False)]
        case "zero_cost":
            return [replace(baseline, name=switch, cost_bps=0.0)]
        case "zero_borrow":
            return [replace(baseline, name=switch, borrow_bps_per_year=0.0)]
        case "zero_financing":
            return [replace(baseline, name=switch, financing_bps_per_year=0.0)]
        case "zero_impact":
            return [replace(baseline, name=switch, impact=None)]
        case "costed_comparator":
            return [replace(baseline, name=switch, comparator=True)]
        case "vectorized":
            return [replace(baseline, name=switch, vectorized=True)]
        case "survivors":
            return [replace(baseline, name=switch, survivors=True)]
        case "same_close" | "signal_close" | "next_close" | "next_open" | "open_to_close":
            return [replace(baseline, name=switch, fill=switch)]
