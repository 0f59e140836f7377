"""The metrics of one account that the studentised bootstrap can test. `stats/statistic.py` says what a statistic is."""

from collections.abc import Callable
from typing import NamedTuple

from prereg.marketdata.bars import Floats
from prereg.protocol.spec.inference import Metric
from prereg.stats.risk import annual_volatility
from prereg.stats.statistic import Statistic, annual_return, annual_sharpe


class AccountReturns(NamedTuple):
    """What a metric of one account is computed from. The arrays have shape (sessions,)."""

    net: Floats
    cash: Floats
    sessions_per_year: float
    invested: Floats | None = None
    """Gross exposure, as a share of the most that is allowed. None for a passive portfolio, which cannot raise it."""


class AccountMetric(NamedTuple):
    """One such metric."""

    statistic: Callable[[AccountReturns], Statistic]
    outcome: str | None = None
    """The column of `seed_variant_metrics` with the same value, if any. An audit with no daily series reads that."""


def _return(returns: AccountReturns) -> Statistic:
    return annual_return(returns.net, returns.sessions_per_year)


def _sharpe(returns: AccountReturns) -> Statistic:
    return annual_sharpe(returns.net - returns.cash, returns.sessions_per_year)


def _volatility(returns: AccountReturns) -> Statistic:
    return annual_volatility(returns.net, returns.sessions_per_year, returns.invested)


METRICS: dict[Metric, AccountMetric] = {
    "return": AccountMetric(_return, "annualized_arithmetic_return"),
    "sharpe": AccountMetric(_sharpe, "cash_excess_sharpe"),
    "volatility": AccountMetric(_volatility, "annualized_volatility"),
}
