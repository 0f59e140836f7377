"""Prices with no signal in them: simulated from nothing, or rebuilt from a real panel's resampled dates."""

import numpy as np

from prereg.marketdata.bars import Bars, Floats, Request
from prereg.protocol.spec.fields import PriceField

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
    fields: dict[PriceField, Floats] = {"close": close, "raw_close": close}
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
