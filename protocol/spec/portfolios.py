"""The portfolios that turn scores into weights."""

from typing import Annotated, Literal

from pydantic import Field

from prereg.protocol.spec.values import Count, Distinct, Share
from prereg.protocol.strict import Strict


class TopPortfolio(Strict):
    """The highest scores, each at one `count`-th. Ties go to the first symbol."""

    kind: Literal["top"]
    count: Count
    """How many at most."""
    above: float | None
    """Hold only scores above this. With null, hold the highest whatever they are."""


class QuantilePortfolio(Strict):
    """Long the highest share of scores and short the lowest, each side summing to 1."""

    kind: Literal["quantile_long_short"]
    share: Annotated[float, Field(gt=0, le=0.5)]
    """Each side's share of the scored names, rounded, and at least one name."""
    minimum_names: Annotated[int, Field(ge=2, le=10_000)]
    """With fewer scored names, hold cash."""


class ThresholdPortfolio(Strict):
    """Every name past a threshold, at equal size, with gross exposure 1."""

    kind: Literal["threshold"]
    long_at: float
    """Long at or above this."""
    short_at: float | None
    """Short at or below this. With null, never."""


class WeightsPortfolio(Strict):
    """The score is the weight. A missing score is zero."""

    kind: Literal["weights"]


class ThresholdRule(Strict):
    """Take the candidate with the best mean net trade return on each fit's held-out dates. Ties go to the first."""

    candidates: Annotated[tuple[Share, ...], Field(min_length=1, max_length=1_000), Distinct]
    """The thresholds to choose among."""
    minimum_trades: Count
    """A candidate needs this many held-out trades. If none has, the lowest is used."""


class TradesPortfolio(Strict):
    """Each event taken is a trade of its own, held to its label's end. One that would pass `max_gross` is skipped."""

    kind: Literal["trades"]
    weight: Annotated[float, Field(gt=0, le=8)]
    """Each trade's size at entry, as a share of the account."""
    take_at: float | ThresholdRule
    """Take events whose score is at least this."""


Portfolio = Annotated[
    TopPortfolio | QuantilePortfolio | ThresholdPortfolio | WeightsPortfolio | TradesPortfolio,
    Field(discriminator="kind"),
]
