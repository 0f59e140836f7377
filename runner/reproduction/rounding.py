"""How coarsely the reviewer's files are rounded, and what that leaves a reproduction able to tell.

Rounding is read off the reviewer's own numbers, so an author has no say in it. It widens the tolerances, and a wide
tolerance could hide a forgery. So rounding may excuse a headline figure only as far as `MATERIAL`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from prereg.marketdata.bars import Dates, Floats
from prereg.marketdata.readers.series import Series

MATERIAL = {"cash_excess_sharpe": 0.005, "annualized_arithmetic_return": 0.0005}
"""By column of `family_summary`, the least difference that matters."""
MATERIAL_STANDARD_ERRORS = 0.05
"""The same for a hypothesis's estimate, in its standard errors."""
USE_FINER_PRICES = "Use prices with more decimals."

_FINEST_STEP = 5e-7
"""A step that is a smaller share of the price is lost in a download's noise."""
_SINGLE_PRECISION = 1.2e-7
_MOST_DIGITS = 6
_FEW_STEPS = 3
_FEWEST_VALUES = 5
"""So few distinct values, as of a fund that is always worth 1, may be exact however round they are."""


class Steps(NamedTuple):
    """What one unit in the last place of a symbol's numbers is worth."""

    dates: Dates
    sizes: Floats
    """For each date, as a share of the price."""
    compound: bool
    """Whether the numbers are returns, whose errors stay in every later price."""
    one_way: bool = False
    """Whether those returns vary by so few steps, as cash's do, that they may all be rounded the same way."""

    @property
    def largest_error(self) -> float:
        """How far rounding may move the return between any two dates. For returns, it is 3.5 standard deviations."""
        if self.one_way:
            return float(self.sizes.sum()) / 2
        return math.sqrt(np.square(self.sizes).sum()) if self.compound else float(self.sizes.max())


@dataclass(frozen=True)
class Rounding:
    """The steps of each symbol whose numbers are coarser than a download's noise. It is false if there is none."""

    steps: Mapping[str, Steps] = field(default_factory=dict)

    @classmethod
    def of(cls, pieces: Mapping[str, Sequence[Series]]) -> "Rounding":
        """Measure each symbol's series, as the files write them."""
        by_symbol = {}
        for symbol, own in pieces.items():
            measured = [_steps_of(piece) for piece in own]
            if any(each.sizes.max(initial=0) > _FINEST_STEP for each in measured):
                dates = np.concatenate([each.dates for each in measured])
                sizes = np.concatenate([each.sizes for each in measured])
                order = np.argsort(dates, kind="stable")
                compound = any(each.compound for each in measured)
                one_way = any(each.one_way for each in measured)
                by_symbol[symbol] = Steps(dates[order], sizes[order], compound, one_way)
        return cls(by_symbol)

    def __bool__(self) -> bool:
        return bool(self.steps)

    def largest_error(self, symbol: str | None = None) -> float:
        """How far rounding may move a return of this symbol, or else of any."""
        if symbol is None:
            return max((steps.largest_error for steps in self.steps.values()), default=0.0)
        return self.steps[symbol].largest_error if symbol in self.steps else 0.0

    def errors(self, symbol: str, dates: Dates, rng: np.random.Generator) -> Floats:
        """Draw the relative error that rounding could have put in a symbol's price on each of these dates."""
        steps = self.steps.get(symbol)
        if steps is None:
            return np.zeros(len(dates))
        errors = steps.sizes * rng.uniform(-0.5, 0.5, 1 if steps.one_way else len(steps.sizes))
        if steps.compound:
            errors = np.cumsum(errors)
        latest = np.searchsorted(steps.dates, dates, side="right") - 1
        return errors[np.maximum(latest, 0)]

    def __str__(self) -> str:
        symbol = max(self.steps, key=lambda each: self.steps[each].sizes.max())
        share = np.format_float_positional(100 * self.steps[symbol].sizes.max(), 2, fractional=False, trim="-")
        return f"Your prices are rounded, in steps of up to {share}% ({symbol}), and the tolerances allow for that."


def _steps_of(series: Series) -> Steps:
    """A return beside a close, as in CRSP's files, is what the adjusted close is made from."""
    are_returns = series.values in ("returns", "percent_returns")
    has_return_column = "return" in series.adjusters
    written = series.adjusters["return"] if has_return_column else series.fields["close"]
    known = np.isfinite(written)
    if are_returns or has_return_column:
        unit = 0.01 if series.values == "percent_returns" else 1.0
        places = _last_place(np.abs(written[known]))
        one_way = bool(places.any() and written[known].std() < _FEW_STEPS * np.median(places))
        return Steps(series.dates[known], unit * places, compound=True, one_way=one_way)
    known &= written != 0
    prices = np.abs(written[known])
    return Steps(series.dates[known], _last_place(prices) / prices, compound=False)


def _last_place(values: Floats) -> Floats:
    """For each number, one unit in the last place to which all are rounded, or zero if they are not.

    Vendors keep either a number of decimals or a number of significant digits. Both are tried, and the coarser holds.
    """
    places = np.zeros(len(values))
    if len(np.unique(values)) < _FEWEST_VALUES:
        return places
    leading_place = 10 ** np.floor(np.log10(np.maximum(values, 10.0**-_MOST_DIGITS)))
    for coarsest in (np.ones(len(values)), leading_place):
        for digits in range(_MOST_DIGITS + 1):
            step = coarsest / 10**digits
            remainder = np.abs(values - step * np.round(values / step))
            if (remainder <= _SINGLE_PRECISION * values).all():
                places = np.maximum(places, step)
                break
    return places
