"""The group of columns that says how a portfolio did. Several tables share it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """A portfolio's performance, in fractions and not percent. `docs/accounting.md` defines each figure."""

    annualized_arithmetic_return: float
    cash_excess_sharpe: float
    cagr: float
    total_return: float
    max_drawdown: float
    """Zero or negative."""
    annualized_volatility: float
    annualized_one_way_turnover: float
    annualized_gross_traded_notional: float
    arithmetic_cost_drag: float
    """The sum of the daily costs over the whole window. It is not annualised."""
    mean_risky_exposure: float
    """Gross: short positions add to it."""

    @classmethod
    def of(cls, metrics: Mapping[str, float]) -> Self:
        """Pick the outcomes from one account's entry in `Analysis.metrics`."""
        return cls(**{name: metrics[name] for name in OUTCOME_NAMES})

    @property
    def note(self) -> str:
        """Why the Sharpe ratio is blank, if it is."""
        if math.isnan(self.annualized_arithmetic_return):
            return "Ruined: an account lost everything"
        if math.isnan(self.cash_excess_sharpe):
            return "Sharpe ratio undefined: returns in excess of cash do not vary"
        return ""


OUTCOME_NAMES = tuple(field.name for field in fields(Outcomes))
