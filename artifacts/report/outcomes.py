"""The two measures of a strategy that the report follows throughout: mean return and Sharpe ratio."""

from dataclasses import dataclass

from prereg.artifacts.report.cells import Quote, Row
from prereg.artifacts.report.drawing.forest import Interval
from prereg.artifacts.report.number_formats import Unit

_ROUNDING_ERROR = 1e-12


@dataclass(frozen=True)
class Outcome:
    """A measure: how it is shown, and which columns hold it."""

    name: str
    """Its short name, which ends its figures' file names and starts its columns in `baseline_intervals`."""
    title: str
    unit: Unit
    number_format: str
    column: str
    """Its column in the tables of metrics, such as `family_summary`."""
    effect_prefix: str
    """What its columns in `contract_effects` start with."""

    @property
    def bound_columns(self) -> tuple[str, str]:
        """The columns of the lower and the upper end of its own 95% interval."""
        return f"{self.name}_ci_95_lower", f"{self.name}_ci_95_upper"

    @property
    def effect_column(self) -> str:
        """The column of a switch's effect on it."""
        return f"{self.effect_prefix}_difference"

    @property
    def effect_bound_columns(self) -> tuple[str, str]:
        """The columns of the lower and the upper end of that effect's 95% interval."""
        return f"{self.effect_prefix}_ci_95_lower", f"{self.effect_prefix}_ci_95_upper"

    def value(self, row: Row) -> float | None:
        """Return its number in a row of a table of metrics."""
        return row.value(self.column)

    def quote(self, row: Row) -> Quote:
        """Return that number as a page shows it."""
        return row.quote(self.column, self.number_format)

    def baseline_interval(self, row: Row) -> Interval:
        """Return its 95% interval in a row of `baseline_intervals`."""
        lower, upper = self.bound_columns
        return Interval(row.value(lower), row.value(upper))

    def effect_interval(self, row: Row) -> Interval:
        """Return the 95% interval of the effect in a row of `contract_effects`."""
        lower, upper = self.effect_bound_columns
        return Interval(row.value(lower), row.value(upper))

    def effect_excludes_zero(self, row: Row) -> bool:
        """Return whether that interval lies wholly on one side of zero, by more than rounding."""
        lower, upper = self.effect_interval(row)
        if lower is None or upper is None:
            return False
        return lower > _ROUNDING_ERROR or upper < -_ROUNDING_ERROR


RETURN = Outcome(
    name="return",
    title="Annualised mean return",
    unit="%",
    number_format=".2%",
    column="annualized_arithmetic_return",
    effect_prefix="annualized_mean",
)
SHARPE = Outcome(
    name="sharpe",
    title="Sharpe ratio",
    unit="f",
    number_format=".2f",
    column="cash_excess_sharpe",
    effect_prefix="sharpe",
)
OUTCOMES = (RETURN, SHARPE)
