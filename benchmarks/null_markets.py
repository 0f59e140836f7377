"""Simulated returns whose true mean or Sharpe ratio is known, on which tests' error rates are measured.

Each public function simulates one sample and returns a statistic less its true value, so every claim about it is false.
"""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks.processes import SHARED
from prereg.stats.metrics import Floats, sharpe
from prereg.stats.statistic import Statistic, annual_return, annual_sharpe

YEAR = 252
_MONTH = 21
_BURN_IN = 250
SESSIONS_FOR_TRUTH = 4_000_000
"""A true value that has no formula is measured on one path of this length."""
_TREND_SESSIONS = 200
_SPY_RUN_SESSIONS = 252

Pair = Callable[[Generator, int], tuple[Floats, Floats]]
"""Simulates the returns of a strategy and of its benchmark."""


@cache
def spy() -> Floats:
    """Return SPY's daily returns since 1993."""
    closes = np.loadtxt(SHARED / "data/stocks/SPY.csv", delimiter=",", skiprows=1, usecols=1)
    returns: Floats = closes[1:] / closes[:-1] - 1
    return returns


def in_runs(history: Floats, rng: Generator, sessions: int, mean_run: int) -> Floats:
    """Resample a history in runs of random length, by the stationary bootstrap. The true mean is the history's."""
    run = np.cumsum(rng.random(sessions) < 1 / mean_run)
    offsets = rng.integers(0, len(history), run[-1] + 1)
    return history[(offsets[run] + np.arange(sessions)) % len(history)]


def _mean_of_resampled(history: Floats, rng: Generator, sessions: int, mean_run: int) -> Statistic:
    return annual_return(in_runs(history, rng, sessions, mean_run) - history.mean(), YEAR)


def _annual_sharpe_of(returns: Floats) -> float:
    return sharpe(returns, np.zeros(len(returns)), YEAR)


@cache
def _true_sharpe_difference(pair: Pair) -> float:
    strategy, benchmark = pair(np.random.default_rng(0), SESSIONS_FOR_TRUTH)
    return _annual_sharpe_of(strategy) - _annual_sharpe_of(benchmark)


def _sharpe_difference(pair: Pair, rng: Generator, sessions: int) -> Statistic:
    strategy, benchmark = pair(rng, sessions)
    difference = annual_sharpe(strategy, YEAR).minus(annual_sharpe(benchmark, YEAR))
    return difference.minus(_true_sharpe_difference(pair))


def _trailing_mean(values: Floats, sessions: int) -> Floats:
    means: Floats = lfilter(np.full(sessions, 1 / sessions), 1, values)
    return means


def normal(rng: Generator, sessions: int) -> Statistic:
    """Independent normal returns."""
    return annual_return(rng.normal(0, 0.01, sessions), YEAR)


def garch_returns(rng: Generator, sessions: int) -> Floats:
    """GJR-GARCH with Student's t(5) shocks: fat tails, and volatility that rises after a fall."""
    variance = 1e-4
    returns = []
    for shock in (rng.standard_t(5, _BURN_IN + sessions) * math.sqrt(3 / 5)).tolist():
        today = math.sqrt(variance) * shock
        variance = 2e-6 + (0.02 + 0.12 * (today < 0)) * today**2 + 0.9 * variance
        returns.append(today)
    return np.array(returns[_BURN_IN:])


def garch(rng: Generator, sessions: int) -> Statistic:
    """The mean of `garch_returns`."""
    return annual_return(garch_returns(rng, sessions), YEAR)


def autoregressive(rng: Generator, sessions: int) -> Statistic:
    """Normal returns with a first autocorrelation of 0.3."""
    return annual_return(lfilter([1], [1, -0.3], rng.normal(0, 0.01, _BURN_IN + sessions))[_BURN_IN:], YEAR)


def resampled_spy(rng: Generator, sessions: int) -> Statistic:
    """SPY's returns, in runs of a month on average."""
    return _mean_of_resampled(spy(), rng, sessions, _MONTH)


def short_put(rng: Generator, sessions: int) -> Statistic:
    """A one-day put on SPY, sold at the money each day for its mean payoff."""
    return _mean_of_resampled(np.minimum(spy(), 0), rng, sessions, 1)


def monthly_short_put(rng: Generator, months: int) -> Statistic:
    """A one-month put on SPY, sold at the money each month for its mean payoff."""
    whole_months = spy()[: len(spy()) // _MONTH * _MONTH].reshape(-1, _MONTH)
    payoffs = np.minimum(np.prod(1 + whole_months, axis=1) - 1, 0)
    return annual_return(rng.choice(payoffs, months) - payoffs.mean(), 12)


def crash_returns(rng: Generator, sessions: int) -> Floats:
    returns: Floats = rng.normal(0.001, 0.003, sessions) - 0.1 * (rng.random(sessions) < 0.01)
    return returns


def crashes(rng: Generator, sessions: int) -> Statistic:
    """A gain of 0.1% a day, all of which is lost in falls of 10% on 1% of sessions."""
    return annual_return(crash_returns(rng, sessions), YEAR)


def crashes_sharpe(rng: Generator, sessions: int) -> Statistic:
    """The Sharpe ratio of `crashes`."""
    return annual_sharpe(crash_returns(rng, sessions), YEAR)


def trend_rule_and_spy(rng: Generator, sessions: int, mean_run: int = _SPY_RUN_SESSIONS) -> tuple[Floats, Floats]:
    market = in_runs(spy(), rng, _TREND_SESSIONS + sessions, mean_run)
    log_price = np.cumsum(np.log1p(market))
    is_held = log_price > _trailing_mean(log_price, _TREND_SESSIONS)
    return is_held[_TREND_SESSIONS - 1 : -1] * market[_TREND_SESSIONS:], market[_TREND_SESSIONS:]


def trend_rule(rng: Generator, sessions: int) -> Statistic:
    """Holding resampled SPY only while its log price is above its 200-day mean, against always holding it."""
    return _sharpe_difference(trend_rule_and_spy, rng, sessions)


_trend_rule_and_spy_in_long_runs = partial(trend_rule_and_spy, mean_run=1_000)


def trend_rule_in_long_runs(rng: Generator, sessions: int) -> Statistic:
    """`trend_rule`, with SPY resampled in runs of four years on average."""
    return _sharpe_difference(_trend_rule_and_spy_in_long_runs, rng, sessions)


def normal_pair(rng: Generator, sessions: int) -> Statistic:
    """The difference between two Sharpe ratios of 1, of normal returns with a correlation of 0.8."""
    common, own = rng.normal(size=(2, sessions))
    first, second = 0.01 * (np.array([common, 0.8 * common + 0.6 * own]) + 1 / math.sqrt(YEAR))
    return annual_sharpe(first, YEAR).minus(annual_sharpe(second, YEAR))


def bear_markets(rng: Generator, sessions: int) -> Statistic:
    """Calm rises that last 200 sessions on average, and volatile falls that last 50 and undo them."""
    is_bear = rng.random() < 0.2
    states = []
    for chance in rng.random(sessions).tolist():
        is_bear ^= chance < (1 / 50 if is_bear else 1 / 200)
        states.append(is_bear)
    returns = np.where(states, rng.normal(-0.0012, 0.02, sessions), rng.normal(0.0003, 0.007, sessions))
    return annual_return(returns, YEAR)


def volatility_target_and_spy(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    market = in_runs(spy(), rng, _MONTH + sessions, _SPY_RUN_SESSIONS)
    exposure = np.minimum(0.01 / np.sqrt(_trailing_mean(market**2, _MONTH)[_MONTH - 1 : -1]), 2)
    return exposure * market[_MONTH:], market[_MONTH:]


def volatility_target(rng: Generator, sessions: int) -> Statistic:
    """Resampled SPY scaled to 1% a day by last month's volatility, up to twice the capital, against SPY."""
    return _sharpe_difference(volatility_target_and_spy, rng, sessions)


def smoothed(rng: Generator, sessions: int) -> Statistic:
    """The Sharpe ratio, truly 1, of an illiquid asset: left-skewed returns that are reported as five-day means."""
    days = 5
    shocks = (1 - rng.exponential(size=sessions + days)) * math.sqrt(days)
    returns = 0.002 * (_trailing_mean(shocks, days)[days:] + 1 / math.sqrt(YEAR))
    return annual_sharpe(returns, YEAR).minus(1.0)


def wandering_volatility_and_target(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    persistence = 0.99
    length = _BURN_IN + sessions
    shocks, other = rng.normal(size=(2, length))
    news = math.sqrt(1 - persistence**2) * (-0.6 * shocks + 0.8 * other)
    log_volatility = 0.45 * lfilter([0, 1], [1, -persistence], news)
    market = 0.0004 + 0.009 * np.exp(log_volatility) * shocks
    variance = lfilter([0.06], [1, -0.94], market**2)
    exposure = np.minimum(1e-4 / variance[_BURN_IN - 1 : -1], 1.5)
    return exposure * market[_BURN_IN:], market[_BURN_IN:]


def variance_target(rng: Generator, sessions: int) -> Statistic:
    """A market whose log volatility wanders and rises after a fall, held in inverse to its variance, against itself."""
    return _sharpe_difference(wandering_volatility_and_target, rng, sessions)


def dip_buyer_and_spy(rng: Generator, sessions: int, lookback: int = _MONTH) -> tuple[Floats, Floats]:
    market = in_runs(spy(), rng, lookback + sessions, _SPY_RUN_SESSIONS)
    has_fallen = _trailing_mean(market, lookback)[lookback - 1 : -1] < 0
    return np.where(has_fallen, 1.5, 0.5) * market[lookback:], market[lookback:]


def dip_buyer(rng: Generator, sessions: int) -> Statistic:
    """Resampled SPY, held three times as heavily after a losing month as after a winning one, against SPY."""
    return _sharpe_difference(dip_buyer_and_spy, rng, sessions)


@cache
def _sectors() -> Floats:
    """Return the daily returns of nine sector ETFs since 2014, shape (sessions, sectors)."""
    closes = np.loadtxt(SHARED / "data/etfs/us_sector_etfs.csv", delimiter=",", skiprows=1, usecols=range(1, 10))
    returns: Floats = closes[1:] / closes[:-1] - 1
    return returns


@cache
def _calm_and_all_sectors() -> Floats:
    """Return the returns of the three sectors that were calmest in the last quarter, and of all, in two columns."""
    quarter = 3 * _MONTH
    variances = _trailing_mean(_sectors().T ** 2, quarter).T[quarter - 1 : -1]
    later = _sectors()[quarter:]
    calmest = np.take_along_axis(later, np.argsort(variances)[:, :3], axis=1)
    return np.column_stack([calmest.mean(axis=1), later.mean(axis=1)])


def calm_sectors_and_all(rng: Generator, sessions: int) -> tuple[Floats, Floats]:
    calm, everything = in_runs(_calm_and_all_sectors(), rng, sessions, _SPY_RUN_SESSIONS).T
    return calm, everything


def calm_sectors(rng: Generator, sessions: int) -> Statistic:
    """The three calmest sector ETFs against all nine, resampled together."""
    return _sharpe_difference(calm_sectors_and_all, rng, sessions)
