"""What a rehearsal found that a plan could detect, as a lock keeps it."""

from typing import Literal

from prereg.protocol.strict import Strict

POWER = 0.8
"""The chance with which a detectable effect is found."""

MarketOrigin = Literal["stated", "development", "source", "assumed"]
"""Where a rehearsal's volatility, correlation or number of assets came from."""

MARKET_ORIGINS: dict[MarketOrigin, str] = {
    "stated": "as the author stated",
    "development": "as in the development window",
    "source": "as the protocol's source has",
    "assumed": "by default",
}


class RehearsedMarket(Strict):
    """What a rehearsal takes one panel's market to be like."""

    annual_volatility: float
    """Of a typical asset."""
    volatility_from: MarketOrigin
    correlation: float
    """Between the returns of two assets."""
    correlation_from: MarketOrigin
    assets: int | None = None
    """How many were made up for a panel that takes `all`."""
    assets_from: MarketOrigin | None = None

    def __str__(self) -> str:
        words = (
            f"volatility {self.annual_volatility:.1%} a year ({MARKET_ORIGINS[self.volatility_from]}) "
            f"and correlation {self.correlation:.2f} ({MARKET_ORIGINS[self.correlation_from]})"
        )
        if self.assets_from:
            return f"{self.assets:,} assets ({MARKET_ORIGINS[self.assets_from]}), {words}"
        return words


class RehearsedPower(Strict):
    """One hypothesis's row of `detectable_effects`, from a rehearsal of the very plan that is locked."""

    hypothesis: str
    rehearsal: str
    """The name of its run."""
    market: RehearsedMarket
    markets: int
    power: float
    smallest_detectable_effect: float | None
    effect_low: float | None
    effect_high: float | None
    power_low: float | None
    power_high: float | None
    standard_error_high: float | None
