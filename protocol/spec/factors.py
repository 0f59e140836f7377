"""The protocol's `factor_models`: the regressions that give each strategy's alpha."""

from typing import Annotated

from pydantic import AfterValidator, Field

from prereg.protocol.spec.values import Distinct, Lags, Symbol
from prereg.protocol.strict import Strict

ALPHA = "alpha"
"""The name of a regression's intercept, among those of its factors."""


def _check_not_alpha(factor: str) -> str:
    if factor == ALPHA:
        raise ValueError(f"{ALPHA!r} is the name of the intercept; give the series another")
    return factor


Factor = Annotated[Symbol, AfterValidator(_check_not_alpha)]


class FactorModel(Strict):
    """Each strategy's return less cash is regressed on these factors."""

    factors: Annotated[tuple[Factor, ...], Field(min_length=1, max_length=50), Distinct]
    """Series among the prices. Their returns are used as they are, so each should be an excess or long-short return."""
    newey_west_lags: Lags
    """How many sessions of autocorrelation the standard errors allow for."""

    @property
    def fewest_sessions(self) -> int:
        """How many sessions a regression needs. As the lags near their number, standard errors shrink towards zero."""
        return 2 * max(self.newey_west_lags + 1, len(self.factors) + 1)
