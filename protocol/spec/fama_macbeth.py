"""The protocol's `fama_macbeth`: regressions of the assets' returns on their characteristics, one for each decision."""

from typing import Annotated

from pydantic import Field

from prereg.protocol.spec.values import Distinct, Expression, Lags, PanelNames
from prereg.protocol.strict import Strict

INTERCEPT = "intercept"
"""The name of the first term, among those of the regressors."""


class FamaMacBeth(Strict):
    """At each decision of the schedule, the eligible assets' returns to the next one are regressed on expressions."""

    regressors: Annotated[tuple[Expression, ...], Field(min_length=1, max_length=50), Distinct]
    """Each is evaluated at the decision, and named by its own text. An asset that lacks any is left out that date."""
    newey_west_lags: Lags
    """How many dates of autocorrelation the standard errors of the mean slopes allow for."""
    minimum_names: Annotated[int, Field(ge=3, le=10_000)]
    """A date with fewer assets has no slopes. At least two more than there are regressors."""
    panels: PanelNames | None = None
    """The panels that it is run on. Without this key, all of them."""

    @property
    def terms(self) -> tuple[str, ...]:
        """The intercept, and then the regressors."""
        return (INTERCEPT, *self.regressors)

    @property
    def fewest_dates(self) -> int:
        """How many dates a standard error needs. As the lags near their number, it shrinks towards zero."""
        return 2 * (self.newey_west_lags + 1)
