"""Simulated returns whose true volatility and expected shortfall are known, for `risk_error_rates.py`.

Every statistic here is positive if it favours the claim that risk is lower than a number, or than a benchmark's.
That is the claim that users make, and the one that a calm sample flatters.
"""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.random import Generator

from benchmarks import null_markets as markets
from prereg.stats import risk
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Statistic, weighted_sum

Measure = Callable[[Floats], Statistic]
Returns = Callable[[Generator, int], Floats]
Market = Callable[[Generator, int], Statistic]

MEASURES: dict[str, Measure] = {
    "Volatility": partial(risk.annual_volatility, sessions_per_year=markets.YEAR),
    "Shortfall, 5%": partial(risk.expected_shortfall, tail=0.05, sessions_per_year=markets.YEAR),
    "Shortfall, 1%": partial(risk.expected_shortfall, tail=0.01, sessions_per_year=markets.YEAR),
}


@cache
def _true_risks(simulate: Returns | markets.Pair) -> dict[Measure, list[float]]:
    """Return each measure of each simulated portfolio, on one very long path."""
    paths = np.atleast_2d(simulate(np.random.default_rng(0), markets.SESSIONS_FOR_TRUTH))
    return {measure: [measure(path).linearised().estimate for path in paths] for measure in MEASURES.values()}


def below_a_number(returns: Returns, measure: Measure, share: float = 1.0) -> Market:
    """Return the market in which a portfolio's true risk is this share of the number that it is tested against."""

    def market(rng: Generator, sessions: int) -> Statistic:
        (truth,) = _true_risks(returns)[measure]
        return weighted_sum([(-1, measure(share * returns(rng, sessions)).minus(truth))])

    return market


def below_a_benchmark(pair: markets.Pair, measure: Measure, share: float = 1.0) -> Market:
    """Return the market in which the first of two portfolios is levered to this share of the second's true risk."""

    def market(rng: Generator, sessions: int) -> Statistic:
        subject_risk, benchmark_risk = _true_risks(pair)[measure]
        leverage = share * benchmark_risk / subject_risk
        subject, benchmark = pair(rng, sessions)
        return risk.risk_difference(measure(benchmark), measure(subject * leverage))

    return market


def normal(rng: Generator, sessions: int) -> Floats:
    """Independent normal returns."""
    return rng.normal(0, 0.01, sessions)


def spy_by_months(rng: Generator, sessions: int) -> Floats:
    """SPY's returns, in runs of a month on average."""
    return markets.in_runs(markets.spy(), rng, sessions, 21)


def spy_by_years(rng: Generator, sessions: int) -> Floats:
    """SPY's returns, in runs of a year on average, which keep most of its calm and turbulent spells whole."""
    return markets.in_runs(markets.spy(), rng, sessions, markets.YEAR)


def garch_and_normal(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """Two unrelated portfolios, of which only the first has spells of turbulence."""
    return markets.garch_returns(rng, sessions), normal(rng, sessions)


def stocks_and_balanced(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """GARCH stocks, and a mix of 60% in them and 40% in unrelated normal bonds of half their volatility."""
    stocks = markets.garch_returns(rng, sessions)
    return stocks, 0.6 * stocks + 0.4 * normal(rng, sessions) / 2


def spy_and_trend_rule(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """Resampled SPY and a 200-day rule, which differ in nothing until a bear market comes."""
    rule, spy = markets.trend_rule_and_spy(rng, sessions)
    return spy, rule
