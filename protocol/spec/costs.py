"""The protocol's keys for what a trade costs: a rate on the value traded, and market impact."""

from typing import Annotated

from pydantic import AfterValidator, Field

from prereg.protocol.spec import expressions
from prereg.protocol.spec.values import MOST_BASIS_POINTS, BasisPoints, Expression, Symbol
from prereg.protocol.strict import Strict

Capital = Annotated[float, Field(ge=1, le=1e18)]


class CostsBySymbol(Strict):
    """A cost for each asset, in basis points."""

    default: BasisPoints
    """For every asset that `by_symbol` does not name."""
    by_symbol: Annotated[dict[Symbol, BasisPoints], Field(min_length=1, max_length=100_000)]
    """Each name must be an asset of some panel or benchmark."""


def _check_is_no_number(text: str) -> str:
    if isinstance(expressions.parse(text), expressions.Number):
        raise ValueError(f'expected an expression that reads some data; found "{text}". Write a number without quotes.')
    return text


CostBps = BasisPoints | CostsBySymbol | Annotated[Expression, AfterValidator(_check_is_no_number)]


class Impact(Strict):
    """Square-root market impact. A trade of value `v` costs `v * coefficient * volatility * sqrt(v / dollar_volume)`.
    Volatility and dollar volume are those of one session, measured on the sessions before the trade."""

    capital: Capital
    """The size of the account, in the currency of `dollar_volume`. It is held constant, whatever the account earns."""
    coefficient: Annotated[float, Field(gt=0, le=10)]
    """At 1, trading a whole session's volume costs one session's volatility."""
    dollar_volume: Expression
    """The value traded in a session: `raw_close * volume` where both are as traded, and `close * volume` where both
    are adjusted for splits, as Yahoo's are."""
    window_sessions: Annotated[int, Field(ge=2, le=1_000)]
    """Over how many of the asset's own sessions the volatility and the mean dollar volume are measured."""


def range_bps(cost_bps: CostBps) -> tuple[float, float]:
    """Return the lowest and the highest rate that a cost can be, whatever the data."""
    if isinstance(cost_bps, str):
        return 0, MOST_BASIS_POINTS
    if isinstance(cost_bps, CostsBySymbol):
        rates = [cost_bps.default, *cost_bps.by_symbol.values()]
        return min(rates), max(rates)
    return cost_bps, cost_bps
