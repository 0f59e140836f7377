"""Prices with no signal in them: simulated from nothing, or rebuilt from a real panel's resampled dates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prereg.marketdata.bars import Bars, Field, Floats, Request
from prereg.marketdata.panel import Panel, Rows

_ANNUAL_CASH_RETURN = 0.02
_OVERNIGHT_SHARE = 0.2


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
    """Driftless walks in log price with one common factor, on weekdays or, above 300 sessions a year, every day."""
    dates = np.arange(np.datetime64(request.start), np.datetime64(request.end) + 1)
    dates = dates if sessions_per_year > 300 else dates[np.is_busday(dates)]
    shape = len(dates), len(request.symbols)
    common, own = rng.standard_normal((len(dates), 1)), rng.standard_normal(shape)
    steps = daily_volatility * (np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own)
    close = 100 * np.exp(np.cumsum(steps, axis=0))
    for column, symbol in enumerate(request.symbols):
        if symbol in request.rates:
            close[:, column] = _ANNUAL_CASH_RETURN * rate_scale
        elif symbol == cash:
            close[:, column] = 100 * (1 + _ANNUAL_CASH_RETURN) ** (np.arange(len(dates)) / sessions_per_year)
    fields: dict[Field, Floats] = {"close": close, "raw_close": close}
    if set(request.fields) - fields.keys():
        # A Brownian bridge, so that the overnight move says nothing about the day's.
        bridge = daily_volatility * np.sqrt(_OVERNIGHT_SHARE * (1 - _OVERNIGHT_SHARE)) * rng.standard_normal(shape)
        fields["open"] = close * np.exp(bridge - (1 - _OVERNIGHT_SHARE) * steps)
        day = np.log(close / fields["open"])
        reach = np.sqrt(day**2 + 2 * (1 - _OVERNIGHT_SHARE) * daily_volatility**2 * rng.exponential(size=(2, *shape)))
        fields["high"] = fields["open"] * np.exp((day + reach[0]) / 2)
        fields["low"] = fields["open"] * np.exp((day - reach[1]) / 2)
        fields["volume"] = np.round(rng.lognormal(14, 0.5, shape))
    return Bars(dates, request.symbols, {field: fields[field] for field in request.fields})


def without_signal(panel: Panel, rng: np.random.Generator, block_sessions: int) -> Panel:
    """The panel rebuilt from whole dates, drawn with replacement in circular blocks, each series' mean return removed.

    The calendar, membership, missing prices and cash stay where they were.
    """
    moves = len(panel.dates) - 1
    starts = rng.integers(0, moves, size=-(-moves // block_sessions))
    drawn = np.concatenate([[0], 1 + ((starts[:, None] + np.arange(block_sessions)) % moves).ravel()[:moves]])
    context = {name: replace(c, fields=_rebuilt(c.fields, drawn, rng)) for name, c in panel.context.items()}
    return replace(panel, fields=_rebuilt(panel.fields, drawn, rng), context=context)


def jittered(panel: Panel, rng: np.random.Generator, noise: float) -> Panel:
    """The panel with every value off by a tiny share, as in another download."""

    def shaken(fields: Mapping[Field, Floats]) -> dict[Field, Floats]:
        return {field: values * (1 + noise * rng.standard_normal(values.shape)) for field, values in fields.items()}

    context = {name: replace(series, fields=shaken(series.fields)) for name, series in panel.context.items()}
    return replace(panel, fields=shaken(panel.fields), context=context)


def _rebuilt(fields: Mapping[Field, Floats], drawn: Rows, rng: np.random.Generator) -> dict[Field, Floats]:
    close = fields["close"]
    growth = np.full_like(close, np.nan)
    growth[1:] = close[1:] / close[:-1]
    usable, priced = ~np.isnan(growth), ~np.isnan(close)
    growth /= np.where(usable.any(axis=0), np.nansum(growth, axis=0), 1) / np.maximum(usable.sum(axis=0), 1)
    source = np.repeat(drawn[:, None], close.shape[1], axis=1)
    # Where a drawn date has no move for an asset, that asset takes one of its own other dates.
    for column in np.flatnonzero(~usable[1:].all(axis=0) & usable.any(axis=0)):
        unusable = ~usable[drawn, column]
        source[unusable, column] = rng.choice(np.flatnonzero(usable[:, column]), size=unusable.sum())
    steps = np.take_along_axis(growth, source, axis=0)
    first = priced.argmax(axis=0), np.arange(close.shape[1])
    steps[~priced | np.isnan(steps)] = 1.0
    steps[first] = close[first]
    rebuilt = np.where(priced, np.cumprod(steps, axis=0), np.nan)
    others: dict[Field, Floats] = {
        field: np.where(priced, np.take_along_axis(values, source, axis=0), np.nan)
        if field == "volume"
        else rebuilt * np.take_along_axis(values / close, source, axis=0)
        for field, values in fields.items()
        if field != "close"
    }
    return {"close": rebuilt, **others}
