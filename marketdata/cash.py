"""Works out what a panel's cash earns on each row."""

import numpy as np

from prereg.marketdata.bars import Bars, Dates, Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.errors import DataError
from prereg.protocol.spec import data as spec
from prereg.protocol.spec.reading import setting

_STALEST_RATE_DAYS = 45
_HIGHEST_ANNUAL_RATE = 2.0
_COARSEST_ANNUAL_STEP = 0.05
"""No source rounds the return on cash so coarsely that its last digit is worth this much in a year."""
_FEWEST_RETURNS_TO_JUDGE = 12
_HIGHEST_USUAL_FRACTION = 0.25
_FINEST_PERCENT_QUOTE = 0.001


def cash_returns(bars: Bars, rows: Rows, data: spec.Data, panel: spec.Panel, first_evaluated: int) -> Floats:
    """Return what cash earns on each of some of the bars' rows: a rate's interest, a fund's return, or nothing."""
    returns = np.zeros(len(rows))
    if isinstance(panel.cash, spec.RateCash):
        dates = bars.dates[rows]
        rates = _annual_rates(bars, panel.cash, dates[:-1], max(first_evaluated - 1, 0))
        returns[1:] = rates * _year_fractions(dates, panel.cash, data.sessions_per_year)
    elif isinstance(panel.cash, str):
        prices = bars.series(panel.cash)[rows]
        returns[1:] = prices[1:] / prices[:-1] - 1
        _refuse_cash_in_percent(panel.cash, bars.series(panel.cash), data.sessions_per_year)
        if data.frequency != "daily":
            _refuse_implausible_cash(panel.cash, bars.dates[rows], returns, data.sessions_per_year)
    return returns


def _refuse_cash_in_percent(symbol: str, closes: Floats, sessions_per_year: int) -> None:
    """Refuse bills' returns that are written in percent and were read as fractions.

    Kenneth French writes a month's 0.02% as 0.02. Read as fractions, all such returns are whole percentages.
    """
    prices = closes[~np.isnan(closes)]
    returns = prices[1:] / prices[:-1] - 1
    if len(returns) < _FEWEST_RETURNS_TO_JUDGE:
        return
    step = 10.0 ** np.ceil(np.log10(_COARSEST_ANNUAL_STEP / sessions_per_year))
    whole_steps = (returns / step).round()
    is_flat_rate = (whole_steps == whole_steps[0]).all()
    if not is_flat_rate and np.allclose(returns, whole_steps * step, rtol=0, atol=1e-9):
        sign = f"are all multiples of {step:.1%}, which is {step * sessions_per_year:.0%} a year"
    elif returns.min() >= 0 and np.median(returns) * sessions_per_year > _HIGHEST_ANNUAL_RATE:
        sign = "usually come to a rate beyond 200% a year"
    else:
        return
    raise DataError(
        f"The returns of the cash series {symbol} {sign}. They look like percentages that were read as fractions.",
        f"For that file, use {setting('values', 'percent_returns')}.",
        f"the returns of {symbol} are declared in the wrong unit",
    )


def _refuse_implausible_cash(symbol: str, dates: Dates, returns: Floats, sessions_per_year: int) -> None:
    """Bills' returns are small and positive, so no flag shows that they were read as fractions or as prices."""
    too_large = np.abs(returns) * sessions_per_year > _HIGHEST_ANNUAL_RATE
    if too_large.any():
        row = int(too_large.argmax())
        raise DataError(
            f"The cash series {symbol} earns {returns[row]:.0%} on {dates[row]}, a rate beyond 200% a year.",
            f"If it holds returns in percent, use {setting('values', 'percent_returns')}.",
            f"{symbol} earns too much to be cash",
        )


def _annual_rates(bars: Bars, cash: spec.RateCash, dates: Dates, first_needed: int) -> Floats:
    """Return the latest rate on or before each date, as a fraction.

    A missing or stale rate is refused from position `first_needed` on. Before that, it counts as zero.
    """
    quoted = bars.series(cash.symbol)
    known = ~np.isnan(quoted)
    rate_dates = bars.dates[known]
    if cash.unit == "percent":
        _refuse_fractions_as_percent(cash.symbol, quoted[known])
    annual = quoted[known] / (100 if cash.unit == "percent" else 1)
    if not len(annual) or np.abs(annual).max() > _HIGHEST_ANNUAL_RATE:
        raise DataError(
            f"{cash.symbol} is empty, or implies a rate above 200% a year.",
            """Check the series, and the cash's "unit": "percent" if 5% is written 5, and "fraction" if 0.05.""",
        )
    latest = np.searchsorted(rate_dates, dates, side="right") - 1
    stale = (latest < 0) | ((dates - rate_dates[latest]).astype(int) > _STALEST_RATE_DAYS)
    uncovered = dates[first_needed:][stale[first_needed:]]
    if len(uncovered):
        problem = f"{cash.symbol} has no rate in the {_STALEST_RATE_DAYS} days up to {uncovered[0]}."
        raise DataError(problem, "Supply rates that cover the whole evaluation window.")
    return np.where(stale, 0.0, annual[latest])


def _refuse_fractions_as_percent(symbol: str, quotes: Floats) -> None:
    """Refuse rates that are declared in percent and look like fractions. A spreadsheet stores its 5.25% as 0.0525.

    Rates have stayed below 0.25% for years on end, but in percent those are quoted to three decimals at most.
    """
    steps = quotes / _FINEST_PERCENT_QUOTE
    has_more_decimals = not np.allclose(steps, steps.round(), rtol=0, atol=1e-3)
    if has_more_decimals and np.abs(quotes).max() < _HIGHEST_USUAL_FRACTION:
        raise DataError(
            f"The rate {symbol} is declared in percent, and its highest value is {quotes.max():.4g}. That looks like "
            "a fraction, as a spreadsheet stores a cell that it shows with a % sign.",
            """Set the cash's "unit" to "fraction". If the values really are percentages, first divide them by 100.""",
            f"the rate {symbol} may be declared in the wrong unit",
        )


def _year_fractions(dates: Dates, cash: spec.RateCash, sessions_per_year: int) -> Floats | float:
    """Return the time from each date to the next, in years by the rate's day count."""
    if cash.day_count == "sessions":
        return 1 / sessions_per_year
    days_per_year = 360 if cash.day_count == "actual_360" else 365
    years: Floats = np.diff(dates).astype(int) / days_per_year
    return years
