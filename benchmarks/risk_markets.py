"""Simulated returns whose true volatility and expected shortfall are known, for `risk_error_rates.py`.

Every statistic here is positive if it favours the claim that risk is lower than a number, or than a benchmark's.
That is the claim that users make, and the one that a calm sample flatters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.random import Generator

from benchmarks import null_markets as markets
from prereg.stats import risk
from prereg.stats.crisis import Crisis
from prereg.stats.metrics import Floats
from prereg.stats.statistic import Statistic, weighted_sum

Returns = Callable[[Generator, int], Floats]
Market = Callable[[Generator, int], Statistic]

_TRACKING_ERROR = 1e-5
"""For one session. Without it a rule that never acts is an exact multiple of its benchmark, and would go untested."""


@dataclass(frozen=True)
class Measure:
    """Expected shortfall in a tail, or volatility if there is none."""

    tail: float | None = None

    def __call__(self, returns: Floats, invested: Floats | None = None) -> Statistic:
        """Return this measure of daily returns. `invested` is as in `Crisis.growth_alone`."""
        if self.tail is None:
            return risk.annual_volatility(returns, markets.YEAR, invested)
        return risk.expected_shortfall(returns, self.tail, markets.YEAR, invested)


MEASURES = {"Volatility": Measure(), "Shortfall, 5%": Measure(0.05), "Shortfall, 1%": Measure(0.01)}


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


def _invested(subject: Floats, timed: Floats, max_gross: float | None) -> Floats:
    """Return the share of `max_gross` that a portfolio holds of the asset that it times. With no cap, that is all."""
    invested = np.ones(len(subject))
    if max_gross is not None:
        np.divide(subject, max_gross * timed, out=invested, where=timed != 0)
    return invested


def timing_below_a_number(pair: markets.Pair, max_gross: float, measure: Measure, share: float = 1.0) -> Market:
    """Return the same market for the first of two portfolios, which holds up to `max_gross` of the second."""

    def market(rng: Generator, sessions: int) -> Statistic:
        subject, timed = pair(rng, sessions)
        truth, _ = _true_risks(pair)[measure]
        return weighted_sum([(-1, measure(share * subject, _invested(subject, timed, max_gross)).minus(truth))])

    return market


def _leverage(pair: markets.Pair, measure: Measure, share: float) -> float:
    """Return the multiple of the first of two portfolios that has this share of the second's true risk."""
    subject_risk, benchmark_risk = _true_risks(pair)[measure]
    return share * benchmark_risk / subject_risk


def below_a_strategy(
    pair: markets.Pair, measure: Measure, share: float = 1.0, max_gross: float | None = None
) -> Market:
    """Return the market in which the first of two portfolios is levered to this share of the second's true risk.

    Args:
        max_gross: The most of the second that the first may hold, if it times it. None if it is always fully invested.
    """

    def market(rng: Generator, sessions: int) -> Statistic:
        subject, other = pair(rng, sessions)
        invested = _invested(subject, other, max_gross)
        subject = subject * _leverage(pair, measure, share) + rng.normal(0, _TRACKING_ERROR, sessions)
        return risk.risk_difference(measure(other), measure(subject, invested))

    return market


def below_a_passive(pair: markets.Pair, max_gross: float | None, measure: Measure, share: float = 1.0) -> Market:
    """Return the same market, in which the test knows that the second portfolio is passive."""

    def market(rng: Generator, sessions: int) -> Statistic:
        subject, passive = pair(rng, sessions)
        invested = _invested(subject, passive, max_gross)
        subject = subject * _leverage(pair, measure, share) + rng.normal(0, _TRACKING_ERROR, sessions)
        growth = Crisis(markets.YEAR, measure.tail).growth_against_passive(subject, passive, invested)
        return weighted_sum([(-1, risk.risk_difference(measure(subject), measure(passive), growth))])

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


def balanced_and_stocks(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """`stocks_and_balanced`, the other way round."""
    stocks, balanced = stocks_and_balanced(rng, sessions)
    return balanced, stocks


def bear_buyer_and_spy(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """Resampled SPY held three times as heavily after a losing year, which a calm sample never shows, and SPY."""
    return markets.dip_buyer_and_spy(rng, sessions, lookback=markets.YEAR)


def put_seller_and_spy(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    """A fifth in resampled SPY plus the payoff of a one-day put sold 1% out of the money, and SPY."""
    spy = spy_by_years(rng, sessions)
    return 0.2 * spy + np.minimum(spy + 0.01, 0), spy
