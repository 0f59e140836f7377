"""Turns numbers into the text that a page shows.

A number format is one of Python's format specifications, such as `+.2%`, or else `P_VALUE` or `MONEY`.
"""

from collections.abc import Iterable
from typing import Literal

Unit = Literal["f", "%"]
"""Whether a quantity is shown as a plain number or as a percentage. Each is also a format's last character."""

MINUS = "\N{MINUS SIGN}"
P_VALUE = "p"
"""The format of a p-value: four decimals, or `<0.0001`."""
MONEY = "money"
"""The format of an amount: up to three digits and a word, as in `4.25 trillion`, or whole units below a million."""
POWER_OF_WORD = {"million": 6, "billion": 9, "trillion": 12}
_SMALLEST_P_VALUE = 0.0001
_SCIENTIFIC_FROM = 1e7


def format_number(value: float, number_format: str) -> str:
    """Format a number with a true minus sign, and with no sign if it rounds to zero."""
    if number_format == P_VALUE:
        if 0 <= value < _SMALLEST_P_VALUE:
            return f"<{_SMALLEST_P_VALUE}"
        number_format = ".4f"
    if number_format == MONEY:
        rounded = float(f"{value:.3g}")
        for word, power in POWER_OF_WORD.items():
            if 1 <= rounded / 10**power < 1000:
                return f"{rounded / 10**power:g} {word}"
        number_format = ",.0f"
    if abs(value) >= _SCIENTIFIC_FROM:
        number_format = ".2e"
    text = format(value, number_format)
    rounds_to_zero = not text.strip("+-0.%")
    if rounds_to_zero:
        return text.lstrip("+-")
    if text.startswith("-"):
        return MINUS + text[1:]
    return text


def three_digit_format(values: Iterable[float | None], unit: Unit) -> str:
    """Return the signed format, with one to six decimals, that shows the largest of these values to three digits."""
    largest = max((abs(value) for value in values if value), default=1.0)
    if unit == "%":
        largest *= 100
    decimals = min(max(2 - exponent(largest), 1), 6)
    return f"+.{decimals}{unit}"


def exponent(value: float) -> int:
    """Return the power of ten of a number's first digit. Unlike `log10`, it is the same on every platform."""
    return int(f"{value:.12e}".partition("e")[2])
