"""Chooses an axis's range and ticks: linear, logarithmic or by the calendar.

Only arithmetic that IEEE 754 fixes exactly is used, so every platform draws the same bytes.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from prereg.artifacts.report.number_formats import Unit, exponent, format_number

_LN_2 = 0.6931471805599453
_LOG_TICK_FACTORS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,))
"""Where ticks may fall within each power of ten, from the densest choice to the sparsest."""
_MOST_LOG_TICKS = 7
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600)
_LONGEST_MONTH_STEP = 24_000


class Tick(NamedTuple):
    """A labelled value on an axis."""

    value: float
    label: str


@dataclass(frozen=True)
class Axis:
    """A range of values and its ticks. On a logarithmic axis, `low` and `high` are natural logarithms."""

    low: float
    high: float
    ticks: tuple[Tick, ...]
    logarithmic: bool = False
    is_time: bool = False
    """Whether its values are day numbers."""

    def at(self, value: float, start: float, end: float) -> float:
        """Return a value's coordinate, if `low` is drawn at `start` and `high` at `end`. It is kept between them."""
        position = _ln(value) if self.logarithmic else value
        share = (position - self.low) / (self.high - self.low)
        if share < 0:
            return start
        if share > 1:
            return end
        return start + (end - start) * share


def linear(values: Iterable[float | None], unit: Unit = "f", steps: int = 4) -> Axis:
    """Return an axis a little wider than the values' range, cut into about `steps` by ticks at round numbers."""
    known = [value for value in values if value is not None] or [0.0]
    margin = _margin(min(known), max(known))
    low = min(known) - margin
    high = max(known) + margin
    step = _round_step(high - low, steps)
    decimals = -exponent(step)
    if unit == "%":
        decimals -= 2
    number_format = f".{max(decimals, 0)}{unit}"
    tick_values = [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, tuple(Tick(value, format_number(value, number_format)) for value in tick_values))


def _margin(low: float, high: float) -> float:
    """Return the room to leave at each end of a range. One that is all but a single value still gets some."""
    if high - low > 1e-9 * max(abs(high), 1):
        return (high - low) * 0.04
    return max(abs(high) * 0.1, 0.01)


def _round_step(span: float, steps: int) -> float:
    """Return the smallest of 1, 2, 5 or 10 times a power of ten that covers `span` in `steps + 1` steps."""
    power = exponent(span / steps)
    for factor in (1, 2, 5):
        step = _times_power_of_ten(factor, power)
        if step * (steps + 1) >= span:
            return step
    return _times_power_of_ten(10, power)


def _times_power_of_ten(factor: float, power: int) -> float:
    """Return `factor * 10**power`. Parsing it rounds the same way everywhere, which `**` need not."""
    return float(f"{factor}e{power}")


def logarithmic(values: Iterable[float]) -> Axis:
    """Return an axis for wealth, on which equal distances are equal returns. It always includes 1.

    A wealth of zero is drawn at its foot, which is then set well below every other value.
    """
    wealths = [1.0, *values]
    positive = [value for value in wealths if value > 0]
    low = min(positive) / (1.02 if min(wealths) > 0 else 2)
    high = max(positive) * 1.02
    if high > 4 * low:
        ticks = _logarithmic_ticks(low, high)
    else:
        ticks = [tick for tick in linear([low, high]).ticks if low <= tick.value <= high]
    return Axis(_ln(low), _ln(high), tuple(ticks), logarithmic=True)


def _logarithmic_ticks(low: float, high: float) -> list[Tick]:
    """Return the densest round values that are few enough. If even the powers of ten are too many, skip some."""
    powers = range(exponent(low), exponent(high) + 1)
    for factors in _LOG_TICK_FACTORS:
        candidates = [_times_power_of_ten(factor, power) for power in powers for factor in factors]
        values = [value for value in candidates if low <= value <= high]
        if len(values) <= _MOST_LOG_TICKS:
            break
    stride = len(values) // (_MOST_LOG_TICKS + 1) + 1
    return [Tick(value, f"{value:g}") for value in values[::stride]]


def _ln(value: float) -> float:
    """Return the natural logarithm to about 1e-6, by the series of 2 artanh(z). `math.log` differs by platform."""
    mantissa, power = math.frexp(max(value, 1e-300))
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return power * _LN_2 + 2 * z * (1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))))


@lru_cache(maxsize=4_096)
def day_number(text: str) -> float | None:
    """Return the ordinal of a date `YYYY-MM-DD`, or of the 15th of a month `YYYY-MM`, or None for other text."""
    if len(text) == len("YYYY-MM"):
        text += "-15"
    try:
        return date.fromisoformat(text).toordinal()
    except ValueError:
        return None


def calendar(days: Iterable[float | None]) -> Axis:
    """Return an axis of day numbers, with ticks at the starts of years, or of months if the span is short."""
    known = [day for day in days if day is not None] or [1.0]
    low = min(known)
    high = max(known)
    first = date.fromordinal(int(low))
    ticks = _calendar_ticks(first, date.fromordinal(int(high)))
    if not ticks:
        ticks = [Tick(low, first.isoformat())]
    return Axis(low, max(high, low + 1), tuple(ticks), is_time=True)


def _calendar_ticks(first: date, last: date) -> list[Tick]:
    # Months are counted from January of year 0, so every multiple of 12 is a January.
    first_month = first.year * 12 + first.month - 1
    if first.day > 1:
        first_month += 1
    months = range(first_month, last.year * 12 + last.month)
    step = _month_step(len(months))
    label_length = len("YYYY-MM") if step < 12 else len("YYYY")
    starts = [date(month // 12, month % 12 + 1, 1) for month in months if month % step == 0]
    return [Tick(float(start.toordinal()), start.isoformat()[:label_length]) for start in starts]


def _month_step(months: int) -> int:
    """Return how many months apart ticks must be for their labels to fit. A year's label is shorter than a month's."""
    for step in _MONTH_STEPS:
        most_ticks = 5 if step < 12 else 8
        if months <= step * most_ticks:
            return step
    return _LONGEST_MONTH_STEP
