"""The kinds of portfolio: the keys of each, and what each needs from the rest of the protocol.

A portfolio turns a strategy's scores into target weights. The arithmetic is in `strategies/portfolios/registry.py`.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from prereg.protocol.spec.values import Count, Distinct, Expression, Months, Share
from prereg.protocol.strict import Strict

if TYPE_CHECKING:
    from prereg.protocol.spec.document import Protocol
    from prereg.protocol.spec.strategies import Scorer


class _Portfolio(Strict):
    def faults(self, protocol: "Protocol", strategy: "Scorer") -> Iterator[str]:
        """Yield one sentence for each reason why `strategy` cannot trade this portfolio under `protocol`.

        Each starts with the dotted path of the key at fault, counted from the strategy: "portfolio.weight: ...".
        Frozen protocols are held to these rules too, so those of a released kind must never become stricter.
        """
        yield from ()

    @property
    def expressions(self) -> list[str]:
        """The expressions that it reads beside the strategy's score."""
        return []


class TopPortfolio(_Portfolio):
    """Holds the `count` highest scores, each with a weight of 1 / `count`. Ties go to the first symbol."""

    kind: Literal["top"]
    count: Count
    """The most names held. If fewer qualify, the rest is cash."""
    above: float | None
    """Hold only scores above this. With null, hold the highest whatever they are."""


class QuantilePortfolio(_Portfolio):
    """Long the highest share of scores and short the lowest, each side summing to 1."""

    kind: Literal["quantile_long_short"]
    share: Annotated[float, Field(gt=0, le=0.5)]
    """Each side's share of the scored names, rounded, and at least one name."""
    minimum_names: Annotated[int, Field(ge=2, le=10_000)]
    """With fewer scored names, hold cash."""

    def faults(self, protocol: "Protocol", strategy: "Scorer") -> Iterator[str]:
        """It needs short selling, and room for two sides of size 1."""
        yield from _long_short_faults(self.kind, protocol)


def _long_short_faults(kind: str, protocol: "Protocol") -> Iterator[str]:
    if protocol.execution.shorts == "forbidden" or protocol.execution.max_gross < 2:
        yield f"portfolio: {kind} needs execution.shorts, and an execution.max_gross of at least 2"


def _check_ascending(quantiles: tuple[float, ...]) -> tuple[float, ...]:
    if any(lower >= upper for lower, upper in pairwise(quantiles)):
        raise ValueError("expected ascending quantiles, such as [0.3, 0.7]")
    return quantiles


MOST_GROUPS = 100
Groups = (
    Annotated[int, Field(ge=2, le=MOST_GROUPS)]
    | Annotated[tuple[Share, ...], Field(min_length=1, max_length=MOST_GROUPS - 1), AfterValidator(_check_ascending)]
)
"""A number of groups of equal size, or the quantiles that divide them."""


def quantiles_of(groups: Groups) -> tuple[float, ...]:
    """Return the quantiles that divide the groups, which are one fewer."""
    if isinstance(groups, int):
        return tuple(group / groups for group in range(1, groups))
    return groups


class SortControl(Strict):
    """A second score to sort on. Each of the sort's groups is then the mean of its parts in the control's groups."""

    score: Expression
    """What to control for, such as size. A name without a value is not sorted."""
    groups: Groups
    """A number of groups, or the quantiles that divide them. The sort's `breakpoints_among` applies here too."""
    dependent: bool
    """Whether the strategy's score gets its breakpoints within each of these groups, or once among all names."""


class SortPortfolio(_Portfolio):
    """Sorts the names into groups by score. Long the top group and short the bottom, each summing to 1."""

    kind: Literal["sort"]
    groups: Groups
    """A number of groups, such as 10, or the quantiles that divide them, such as `[0.3, 0.7]`."""
    breakpoints_among: Expression | None
    """Only the names for which this expression is true set the breakpoints, such as NYSE stocks. With null, all do. A
    score that equals a breakpoint joins the higher group."""
    weight: Expression
    """An expression to which weights within a group are proportional: market value for value weights, or "1" for equal
    weights."""
    cohorts: Annotated[int, Field(ge=1, le=1_000)]
    """How many overlapping portfolios are held. With 6, the target is the mean of the last 6 that were formed. With 1,
    each replaces the last."""
    formation_months: Months | None = None
    """On a monthly schedule, the only months whose decisions form groups, such as `[6]`. In other months the groups
    keep their members, and only the weights are updated."""
    control: SortControl | None = None
    """Makes it a double sort."""

    @property
    def n_groups(self) -> int:
        """How many groups the strategy's score is sorted into."""
        return len(quantiles_of(self.groups)) + 1

    @property
    def n_parts(self) -> int:
        """How many portfolios each group averages if none is empty: one for each cohort and control group."""
        if self.control is None:
            return self.cohorts
        return self.cohorts * (len(quantiles_of(self.control.groups)) + 1)

    @property
    def expressions(self) -> list[str]:
        """Its weight, and its subset and control if it has them."""
        texts = [self.weight]
        if self.breakpoints_among:
            texts.append(self.breakpoints_among)
        if self.control:
            texts.append(self.control.score)
        return texts

    def faults(self, protocol: "Protocol", strategy: "Scorer") -> Iterator[str]:
        """It needs short selling, room for two sides of size 1, and a decision in each month of formation."""
        yield from _long_short_faults(self.kind, protocol)
        if self.formation_months is None:
            return
        schedule = strategy.schedule or protocol.schedule
        if schedule.kind != "monthly" or not set(self.formation_months) <= set(schedule.months or range(1, 13)):
            yield "portfolio.formation_months: needs a monthly schedule that decides in each of those months"


class ThresholdPortfolio(_Portfolio):
    """Holds every name whose score reaches a threshold, at equal size, with gross exposure 1."""

    kind: Literal["threshold"]
    long_at: float
    """Go long at or above this score."""
    short_at: float | None
    """Go short at or below this score. With null, never."""

    def faults(self, protocol: "Protocol", strategy: "Scorer") -> Iterator[str]:
        """It needs room to be fully invested, and short selling if it has a short threshold."""
        if protocol.execution.max_gross < 1:
            yield "portfolio: threshold needs an execution.max_gross of at least 1"
        if self.short_at is None:
            return
        if self.short_at >= self.long_at:
            yield "portfolio.short_at: expected less than long_at"
        if protocol.execution.shorts == "forbidden":
            yield "portfolio.short_at: needs execution.shorts"


class WeightsPortfolio(_Portfolio):
    """The score is the weight. A missing score is zero."""

    kind: Literal["weights"]


class ThresholdRule(Strict):
    """Chooses the threshold for taking events: the candidate with the best mean net trade return on each fit's held-out
    dates. Ties go to the first."""

    candidates: Annotated[tuple[Share, ...], Field(min_length=1, max_length=1_000), Distinct]
    """The thresholds to choose among."""
    minimum_trades: Count
    """A candidate needs this many held-out trades. If none has, the lowest is used."""


class TradesPortfolio(_Portfolio):
    """Each event taken is a trade of its own, held to its label's end. One that would pass `max_gross` is skipped."""

    kind: Literal["trades"]
    weight: Annotated[float, Field(gt=0, le=8)]
    """Each trade's size at entry, as a share of the account."""
    take_at: float | ThresholdRule
    """Take events whose score is at least this."""

    def faults(self, protocol: "Protocol", strategy: "Scorer") -> Iterator[str]:
        """A trade must start and end as its label does, so whatever would change its timing is refused."""
        if protocol.execution.fill != "next_open" or (strategy.schedule or protocol.schedule).kind != "daily":
            yield 'portfolio: trades need execution.fill "next_open" and a daily schedule'
        if protocol.data.alignment != "complete_rows":
            yield 'portfolio: trades need data.alignment "complete_rows", since a barrier is watched every session'
        if self.weight > protocol.execution.max_gross:
            yield "portfolio.weight: one trade would already pass execution.max_gross"
        # The first variant is the baseline. Each of the others changes one convention, as a switch asks.
        for variant in protocol.variants[1:]:
            changes_only_a_rate = variant.name.startswith(("zero_", "cost_", "capital_"))
            if not changes_only_a_rate:
                yield f"portfolio: the switch {variant.name} has no meaning for trades that end at a barrier"
        holds_dates_out = strategy.kind == "learned" and strategy.calibration is not None
        if isinstance(self.take_at, ThresholdRule) and not holds_dates_out:
            yield "portfolio.take_at: a threshold is chosen on held-out dates, so it needs `calibration`"


Portfolio = Annotated[
    TopPortfolio | QuantilePortfolio | SortPortfolio | ThresholdPortfolio | WeightsPortfolio | TradesPortfolio,
    Field(discriminator="kind"),
]
