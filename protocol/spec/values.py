"""The small value types that protocol sections share, with their limits.

The checks here raise `ValueError`, which pydantic reports under the path of the key that holds the value.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec import expressions

NAME_PATTERN = r"^[A-Za-z][A-Za-z0-9_-]{0,63}$"
IDENTIFIER_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]{0,63}$"

_Items = TypeVar("_Items", bound=Sequence[Hashable])
_WINDOWS_PORTS = {f"{port}{number}" for port in ("com", "lpt") for number in range(10)}
_WINDOWS_DEVICES = {"con", "prn", "aux", "nul", *_WINDOWS_PORTS}
_NOT_IN_PATHS = frozenset('\\:*?"<>|%')
_CASE_MATTERS = re.compile(r"[A-Z]+[a-z][A-Z][wr]?|[A-Z]{2,}[pwr]{1,2}")
"""US exchanges' suffixes for preferred shares, rights and when-issued trading. Nobody types a ticker like these."""


def fold_case(symbol: str) -> str:
    """Return a symbol in upper case, unless its case tells securities apart: `XpC` is not `XPC`, whereas `xpc` is."""
    return symbol if _CASE_MATTERS.fullmatch(symbol) else symbol.upper()


def _check_distinct(items: _Items) -> _Items:
    seen = set()
    for item in items:
        if item in seen:
            raise ValueError(f"{item!r} is listed twice")
        seen.add(item)
    return items


def _check_can_name_a_file(name: str) -> str:
    if name.lower() in _WINDOWS_DEVICES:
        raise ValueError(f"{name!r} cannot name a file on Windows; choose another name")
    return name


def _check_inside_study(path: str) -> str:
    """Refuse a path that is absolute, could leave the study's folder, or would not work on every system."""
    has_special_part = any(part in ("", ".", "..") for part in path.split("/"))
    if has_special_part or not _NOT_IN_PATHS.isdisjoint(path):
        raise ValueError(f"expected a path inside the study folder, such as 'code/rule.py'; found {path!r}")
    return path


def _check_expression(text: str) -> str:
    try:
        expressions.parse(text)
    except ProtocolError as error:
        raise ValueError(str(error)) from None
    return text


Distinct = AfterValidator(_check_distinct)
"""Marks a list in which nothing may be repeated."""

Name = Annotated[str, Field(pattern=NAME_PATTERN), AfterValidator(_check_can_name_a_file)]
"""The name of a panel, strategy, family or hypothesis. It may become part of a file's name."""
PanelNames = Annotated[tuple[Name, ...], Field(min_length=1), Distinct]
Identifier = Annotated[str, Field(pattern=IDENTIFIER_PATTERN)]
"""A name that can be written in an expression or in Python."""
LONGEST_SYMBOL = 100
Symbol = Annotated[str, Field(pattern=r"^[^\s\x00-\x1f]([^\x00-\x1f]*[^\s\x00-\x1f])?$", max_length=LONGEST_SYMBOL)]
"""An asset's symbol: any text with no control character, and no space at either end."""
StudyPath = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=200), AfterValidator(_check_inside_study)]
"""A file's path from the study's folder, with forward slashes."""
Expression = Annotated[str, AfterValidator(_check_expression)]
"""A formula over prices, such as `change(close, 20)`. Only its syntax is checked here."""
Text = Annotated[str, Field(min_length=1, max_length=20_000)]

Sessions = Annotated[int, Field(ge=1, le=100_000)]
"""A number of trading days."""
Lags = Annotated[int, Field(ge=0, le=1_000)]
"""How many autocovariances a Newey-West standard error includes."""
Count = Annotated[int, Field(ge=1, le=10_000_000)]
Seed = Annotated[int, Field(ge=0, le=2**31 - 1)]
Seeds = Annotated[tuple[Seed, ...], Field(min_length=1, max_length=100), Distinct]
Draws = Annotated[int, Field(ge=19, le=1_000_000)]
"""A number of random draws. 19 is the fewest that can give a p-value of 0.05."""
Months = Annotated[tuple[Annotated[int, Field(ge=1, le=12)], ...], Field(min_length=1), Distinct]
"""Months of the year, January being 1."""
Share = Annotated[float, Field(gt=0, lt=1)]
MOST_BASIS_POINTS = 1_000
BasisPoints = Annotated[float, Field(ge=0, le=MOST_BASIS_POINTS)]
