"""Simulated prices with no signal in them: the `random_walk` source, and the prices of a rehearsal.

A rehearsal tries out a protocol from start to finish without looking at any real price.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.sources.interface import FetchContext, Fetched, Provenance
from prereg.protocol.errors import UsageError
from prereg.protocol.spec.data import RateCash
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.sources import REHEARSAL_ORIGIN, RandomWalkSource, SourceModel

_STARTING_PRICE = 100
_ANNUAL_CASH_RETURN = 0.02
_OVERNIGHT_SHARE = 0.2
"""The share of a session's variance that falls between the previous close and the open."""
_MOST_WEEKDAY_SESSIONS = 300
"""A market with more sessions a year than this trades at weekends too."""


@dataclass(frozen=True)
class Simulation:
    """What a rehearsal assumes of the market. `correlation` is that between the daily returns of any two assets."""

    annual_volatility: float = 0.2
    correlation: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 < self.annual_volatility <= 2 and 0 <= self.correlation < 1 and self.seed >= 0):
            raise UsageError(
                "Expected a volatility above 0 and up to 2, a correlation from 0 to below 1, and a seed from 0."
            )


def fetch(source: RandomWalkSource, request: Request, context: FetchContext) -> Fetched:
    """The independent random walks that the protocol registers."""
    return _simulate_panel(request, context, "random_walk", [source.seed], source.daily_volatility, correlation=0.0)


def rehearse(source: SourceModel, request: Request, context: FetchContext, simulation: Simulation) -> Fetched:
    """Simulated prices in place of those of `source`.

    A study of random walks is rehearsed on walks like its own, but from another seed, so its result stays unseen.
    """
    if isinstance(source, RandomWalkSource):
        seeds = [source.seed, simulation.seed + 1]
        daily_volatility = source.daily_volatility
        correlation = 0.0
    else:
        seeds = [simulation.seed]
        daily_volatility = simulation.annual_volatility / context.protocol.data.sessions_per_year**0.5
        correlation = simulation.correlation
    return _simulate_panel(request, context, REHEARSAL_ORIGIN, seeds, daily_volatility, correlation)


def _simulate_panel(
    request: Request, context: FetchContext, origin: str, seeds: list[int], daily_volatility: float, correlation: float
) -> Fetched:
    """Simulate one panel. Its name is part of the seed, so that every panel gets different prices."""
    cash = context.protocol.panels[context.panel].cash
    rate_in_percent = isinstance(cash, RateCash) and cash.unit == "percent"
    bars = simulate(
        request,
        np.random.default_rng([*seeds, *context.panel.encode()]),
        daily_volatility=daily_volatility,
        correlation=correlation,
        sessions_per_year=context.protocol.data.sessions_per_year,
        cash=cash if isinstance(cash, str) else None,
        rate_scale=100 if rate_in_percent else 1,
    )
    parameters = {"daily_volatility": f"{daily_volatility:.6g}", "correlation": f"{correlation:g}", "seed": str(seeds)}
    return Fetched(bars, Provenance(origin, provider=parameters))


def simulate(
    request: Request,
    rng: np.random.Generator,
    *,
    daily_volatility: float,
    correlation: float,
    sessions_per_year: int,
    cash: str | None,
    rate_scale: float,
) -> Bars:
    """Driftless random walks in log price, with one factor common to all symbols.

    Args:
        request: The symbols, dates and fields to simulate. Its interest rates stay at 2% a year.
        rng: The source of randomness.
        daily_volatility: The standard deviation of one session's log return.
        correlation: The correlation between the log returns of any two symbols.
        sessions_per_year: Above 300, every day is a session. Otherwise only weekdays are.
        cash: The symbol, if any, whose price grows steadily at 2% a year.
        rate_scale: 100 if interest rates are written in percent, 1 if as fractions.
    """
    dates = _sessions(request, sessions_per_year)
    common_shocks = rng.standard_normal((len(dates), 1))
    own_shocks = rng.standard_normal((len(dates), len(request.symbols)))
    log_returns = daily_volatility * (np.sqrt(correlation) * common_shocks + np.sqrt(1 - correlation) * own_shocks)
    close = _STARTING_PRICE * np.exp(np.cumsum(log_returns, axis=0))
    for column, symbol in enumerate(request.symbols):
        if symbol in request.rates:
            close[:, column] = _ANNUAL_CASH_RETURN * rate_scale
        elif symbol == cash:
            years = np.arange(len(dates)) / sessions_per_year
            close[:, column] = _STARTING_PRICE * (1 + _ANNUAL_CASH_RETURN) ** years
    fields = _fields(request.fields, close, log_returns, daily_volatility, rng)
    return Bars.of_matrices(dates, request.symbols, fields)


def _sessions(request: Request, sessions_per_year: int) -> Dates:
    days: Dates = np.arange(np.datetime64(request.start), np.datetime64(request.end) + 1)
    if sessions_per_year > _MOST_WEEKDAY_SESSIONS:
        return days
    return days[np.is_busday(days)]


def _fields(
    wanted: Sequence[PriceField], close: Floats, log_returns: Floats, daily_volatility: float, rng: np.random.Generator
) -> dict[PriceField, Floats]:
    """Each wanted field, consistent with the closes. Every array has the shape (dates, symbols)."""
    fields: dict[PriceField, Floats] = {"close": close, "raw_close": close}
    if any(name not in fields for name in wanted):
        # These are drawn together, so that no field's values depend on which of the others are wanted.
        fields |= _open_high_low(close, log_returns, daily_volatility, rng)
        fields["volume"] = np.round(rng.lognormal(14, 0.5, close.shape))
    for name in wanted:
        if name not in fields:
            # A field with no model of its own is the close times noise: positive, and of no use as a predictor.
            fields[name] = close * rng.lognormal(0, daily_volatility, close.shape)
    return {name: fields[name] for name in wanted}


def _open_high_low(
    close: Floats, log_returns: Floats, daily_volatility: float, rng: np.random.Generator
) -> dict[PriceField, Floats]:
    """The open, high and low of a Brownian bridge from each close to the next.

    On a bridge, the overnight move says nothing about the move during the day.
    """
    daytime_share = 1 - _OVERNIGHT_SHARE
    noise = daily_volatility * np.sqrt(_OVERNIGHT_SHARE * daytime_share) * rng.standard_normal(close.shape)
    opens = close * np.exp(noise - daytime_share * log_returns)
    day_return = np.log(close / opens)
    # A bridge from 0 to r with variance v has the extremes (r ± sqrt(r² + 2vE)) / 2, where E is exponential.
    exponentials = rng.exponential(size=(2, *close.shape))
    reach_up, reach_down = np.sqrt(day_return**2 + 2 * daytime_share * daily_volatility**2 * exponentials)
    return {
        "open": opens,
        "high": opens * np.exp((day_return + reach_up) / 2),
        "low": opens * np.exp((day_return - reach_down) / 2),
    }
