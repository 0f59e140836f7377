"""Axes. Only arithmetic that IEEE 754 fixes exactly is used, so every platform draws the same bytes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal

from prereg.artifacts.report.cells import exponent, shown

Unit = Literal["f", "%"]
_LN_2 = 0.6931471805599453
_LOG_TICKS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,))


@dataclass(frozen=True)
class Axis:
    """A range of values and its labelled ticks."""

    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    logarithmic: bool = False

    def at(self, value: float, start: float, end: float) -> float:
        """Where a value falls between two coordinates. For a logarithmic axis the range holds logarithms."""
        place = _ln(value) if self.logarithmic else value
        share = (place - self.low) / (self.high - self.low)
        return start if share < 0 else end if share > 1 else start + (end - start) * share


def linear(values: Iterable[float | None], unit: Unit = "f", steps: int = 4) -> Axis:
    """A little more than the values' range, with ticks at round numbers."""
    known = [value for value in values if value is not None] or [0.0]
    low, high = min(known), max(known)
    margin = (high - low) * 0.04 if high - low > 1e-9 * max(abs(high), 1) else max(abs(high) * 0.1, 0.01)
    low, high = low - margin, high + margin
    power = exponent((high - low) / steps)
    factor = next(n for n in (1, 2, 5, 10) if n == 10 or float(f"{n}e{power}") * (steps + 1) >= high - low)
    step = float(f"{factor}e{power}")
    digits = max(-exponent(step) - (2 if unit == "%" else 0), 0)
    ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return Axis(low, high, tuple((tick, shown(tick, f".{digits}{unit}")) for tick in ticks))


def logarithmic(values: Iterable[float]) -> Axis:
    """An axis for wealth, on which equal distances are equal returns. It always holds 1."""
    known = [1.0, *(value for value in values if value > 0)]
    low, high = min(known) / 1.02, max(known) * 1.02
    ticks = [tick for tick in linear([low, high]).ticks if low <= tick[0] <= high]
    for factors in _LOG_TICKS if high > 4 * low else ():
        powers = range(exponent(low), exponent(high) + 1)
        round_values = [tick for power in powers for n in factors if low <= (tick := float(f"{n}e{power}")) <= high]
        ticks = [(tick, f"{tick:g}") for tick in round_values[:: len(round_values) // 8 + 1]]
        if len(round_values) <= 7:
            break
    return Axis(_ln(low), _ln(high), tuple(ticks), logarithmic=True)


def _ln(value: float) -> float:
    mantissa, power = math.frexp(max(value, 1e-300))
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return power * _LN_2 + 2 * z * (1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 9))))


@lru_cache(maxsize=4_096)
def day_of(text: str) -> float | None:
    """The number of a date, or of the middle of a month."""
    try:
        return date.fromisoformat(f"{text}-15" if len(text) == 7 else text).toordinal()
    except ValueError:
        return None


def calendar(days: Iterable[float | None]) -> Axis:
    """An axis of day numbers, with ticks at the starts of years, or of months in a short span."""
    known = [day for day in days if day is not None] or [1.0]
    low, high = min(known), max(known)
    first, last = date.fromordinal(int(low)), date.fromordinal(int(high))
    months = range(first.year * 12 + first.month - (first.day == 1), last.year * 12 + last.month)
    steps = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600)
    step = next((n for n in steps if len(months) <= n * (5 if n < 12 else 8)), 24_000)
    starts = [date(month // 12, month % 12 + 1, 1) for month in months if month % step == 0]
    ticks = [(float(day.toordinal()), day.isoformat()[: 7 if step < 12 else 4]) for day in starts]
    return Axis(low, max(high, low + 1), tuple(ticks or [(low, first.isoformat())]))
