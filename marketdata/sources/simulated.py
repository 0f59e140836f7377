"""Simulated prices with no signal in them: the `random_walk` source, and the prices of a rehearsal.

A rehearsal tries out a protocol from start to finish without looking at any real price.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats, Request
from prereg.marketdata.periods import period_ends
from prereg.marketdata.sources.interface import FetchContext, Fetched, Provenance
from prereg.marketdata.sources.raggedness import made_ragged
from prereg.protocol.errors import UsageError
from prereg.protocol.spec.data import RateCash
from prereg.protocol.spec.fields import PriceField
from prereg.protocol.spec.sources import REHEARSAL_ORIGIN, RandomWalkSource, SourceModel
from prereg.protocol.spec.strategies import LearnedStrategy, PythonStrategy, TapeStrategy

STARTING_PRICE = 100
_MOST_ASSETS = 10_000
_ANNUAL_CASH_RETURN = 0.02
_OVERNIGHT_SHARE = 0.2
"""The share of a session's variance that falls between the previous close and the open."""
_EVERY_WEEKDAY = range(251, 272)
_EVERY_DAY = range(352, 367)
"""The counts of sessions a year that these calendars are near enough to."""


@dataclass(frozen=True)
class Simulation:
    """What a rehearsal assumes of the market. `correlation` is that between the daily returns of any two assets."""

    annual_volatility: float = 0.2
    correlation: float = 0.5
    seed: int = 0
    assets: int = 300
    """Of a panel that takes `all`. The default is enough for a double sort on those that `eligible` leaves."""

    def __post_init__(self) -> None:
        if not 1 <= self.assets <= _MOST_ASSETS:
            raise UsageError(f"Expected from 1 to {_MOST_ASSETS:,} assets, not {self.assets:,}.")
        if not (0 < self.annual_volatility <= 2 and 0 <= self.correlation < 1 and self.seed >= 0):
            raise UsageError(
                "Expected a volatility above 0 and up to 2, a correlation from 0 to below 1, and a seed from 0."
            )


def fetch(source: RandomWalkSource, request: Request, context: FetchContext) -> Fetched:
    """The independent random walks that the protocol registers.

    Their last bits differ between processors. So the provenance names all that decides them, beside the request, and
    equal provenance means the same walks.
    """
    seeds = [source.seed]
    bars = _simulate_panel(request, context, seeds, source.daily_volatility, correlation=0.0)
    cash = context.protocol.panels[context.panel].cash
    cash_in_words = _cash_fund(context) or "none"
    if isinstance(cash, RateCash):
        cash_in_words = f"{cash.symbol}, a rate in {cash.unit}"
    provider = {
        "daily_volatility": repr(source.daily_volatility),
        "correlation": "0",
        "seed": str(seeds),
        "panel": context.panel,
        "sessions_per_year": str(context.protocol.data.sessions_per_year),
        "cash": cash_in_words,
        "generator": _generator_sample(_generator(seeds, context.panel)),
    }
    return Fetched(bars, Provenance("random_walk", provider=provider))


def rehearse(source: SourceModel, request: Request, context: FetchContext, simulation: Simulation) -> Fetched:
    """Simulated prices in place of those of `source`. They are as ragged as the protocol allows real ones to be.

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
    bars = _simulate_panel(request, context, seeds, daily_volatility, correlation)
    if source.real_market and context.protocol.data.alignment == "ragged":
        bars = made_ragged(bars, context.protocol, context.panel, _held_from_the_start(context))
    parameters = {"daily_volatility": f"{daily_volatility:.6g}", "correlation": f"{correlation:g}", "seed": str(seeds)}
    return Fetched(bars, Provenance(REHEARSAL_ORIGIN, provider=parameters))


def _held_from_the_start(context: FetchContext) -> Sequence[str]:
    """The assets that an honest design may count on having at its first decision.

    A tape may hold any asset then, and a model for each asset needs each one's history. A rule may hold those that its
    file or its parameters name.
    """
    symbols = context.protocol.panels[context.panel].symbols
    texts = []
    for strategy in context.protocol.strategies_on(context.panel).values():
        fits_each_asset = isinstance(strategy, LearnedStrategy) and strategy.pooling == "per_asset"
        if fits_each_asset or isinstance(strategy, TapeStrategy):
            return symbols
        if isinstance(strategy, PythonStrategy):
            texts.append(json.dumps(strategy.params, ensure_ascii=False))
            for file in (strategy.file, *strategy.files):
                texts.append((context.log.folder / file).read_text(encoding="utf-8", errors="replace"))
    text = "\n".join(texts)
    return [symbol for symbol in symbols if symbol in text and re.search(rf"(?<!\w){re.escape(symbol)}(?!\w)", text)]


def _generator(seeds: list[int], panel: str) -> np.random.Generator:
    """A panel's name is part of the seed, so that every panel gets different prices."""
    return np.random.default_rng([*seeds, *panel.encode()])


def _generator_sample(rng: np.random.Generator) -> str:
    """One draw from each distribution that the walks use, rounded. It changes if a release of NumPy draws otherwise."""
    return f"{rng.standard_normal():.6f} {rng.exponential():.6f} {rng.lognormal():.6f}"


def _cash_fund(context: FetchContext) -> str | None:
    cash = context.protocol.panels[context.panel].cash
    return cash if isinstance(cash, str) else None


def _simulate_panel(
    request: Request, context: FetchContext, seeds: list[int], daily_volatility: float, correlation: float
) -> Bars:
    cash = context.protocol.panels[context.panel].cash
    rate_in_percent = isinstance(cash, RateCash) and cash.unit == "percent"
    return simulate(
        request,
        _generator(seeds, context.panel),
        daily_volatility=daily_volatility,
        correlation=correlation,
        sessions_per_year=context.protocol.data.sessions_per_year,
        cash=_cash_fund(context),
        rate_scale=100 if rate_in_percent else 1,
    )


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
        sessions_per_year: Daily bars fall on weekdays, with such holidays or weekend days as this count needs.
        cash: The symbol, if any, whose price grows steadily at 2% a year.
        rate_scale: 100 if interest rates are written in percent, 1 if as fractions.
    """
    dates = _sessions(request, sessions_per_year)
    common_shocks = rng.standard_normal((len(dates), 1))

    def walks(symbols: Sequence[str]) -> dict[PriceField, Floats]:
        own_shocks = rng.standard_normal((len(dates), len(symbols)))
        log_returns = daily_volatility * (np.sqrt(correlation) * common_shocks + np.sqrt(1 - correlation) * own_shocks)
        close = STARTING_PRICE * np.exp(np.cumsum(log_returns, axis=0))
        for column, symbol in enumerate(symbols):
            if symbol in request.rates:
                close[:, column] = _ANNUAL_CASH_RETURN * rate_scale
            elif symbol == cash:
                years = np.arange(len(dates)) / sessions_per_year
                close[:, column] = STARTING_PRICE * (1 + _ANNUAL_CASH_RETURN) ** years
        return fields_around(request.fields, close, log_returns, daily_volatility, rng)

    # What only benchmarks hold is drawn last, so that adding one changes no other walk.
    first = [symbol for symbol in request.symbols if symbol not in request.only_for_benchmarks]
    fields = walks(first)
    if request.only_for_benchmarks:
        places = np.searchsorted(first, request.only_for_benchmarks)
        last = walks(request.only_for_benchmarks)
        fields = {name: np.insert(values, places, last[name], axis=1) for name, values in fields.items()}
    return Bars.of_matrices(dates, request.symbols, fields)


def _sessions(request: Request, sessions_per_year: int) -> Dates:
    days: Dates = np.arange(np.datetime64(request.start), np.datetime64(request.end) + 1)
    if request.frequency != "daily":
        return np.intersect1d(days, period_ends(days, request.frequency))
    if sessions_per_year in _EVERY_DAY:
        return days
    weekdays = days[np.is_busday(days)]
    if sessions_per_year in _EVERY_WEEKDAY:
        return weekdays
    wanted = round(sessions_per_year * len(days) / 365.25)
    if wanted <= len(weekdays):
        return _evenly_chosen(weekdays, wanted)
    return np.union1d(weekdays, _evenly_chosen(np.setdiff1d(days, weekdays), wanted - len(weekdays)))


def _evenly_chosen(days: Dates, count: int) -> Dates:
    """Return `count` of the days."""
    return days[np.arange(count) * len(days) // max(count, 1)]


def fields_around(
    wanted: Sequence[PriceField],
    close: Floats,
    log_returns: Floats,
    daily_volatility: float | Floats,
    rng: np.random.Generator,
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
    close: Floats, log_returns: Floats, daily_volatility: float | Floats, rng: np.random.Generator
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
