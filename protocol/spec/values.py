"""The small value types that protocol sections share, with their limits."""

from collections.abc import Hashable, Sequence
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field

from prereg.protocol.errors import ProtocolError
from prereg.protocol.spec import expressions

_Items = TypeVar("_Items", bound=Sequence[Hashable])
_DEVICE_NAMES = {"con", "prn", "aux", "nul", *(f"{port}{n}" for port in ("com", "lpt") for n in range(10))}


def _distinct(items: _Items) -> _Items:
    seen = set()
    for item in items:
        if item in seen:
            raise ValueError(f"{item!r} is listed twice")
        seen.add(item)
    return items


def _portable(name: str) -> str:
    if name.lower() in _DEVICE_NAMES:
        raise ValueError(f"{name!r} cannot name a file on Windows; choose another name")
    return name


def _inside_study(path: str) -> str:
    if any(part in ("", ".", "..") for part in path.split("/")) or set(path) & set('\\:*?"<>|%'):
        raise ValueError(f"expected a path inside the study folder, such as 'code/rule.py'; found {path!r}")
    return path


def _parses(text: str) -> str:
    try:
        expressions.parse(text)
    except ProtocolError as error:
        raise ValueError(str(error)) from None
    return text


Distinct = AfterValidator(_distinct)
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$"), AfterValidator(_portable)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
Symbol = Annotated[str, Field(pattern=r"^[^\s\x00-\x1f]([^\x00-\x1f]*[^\s\x00-\x1f])?$", max_length=100)]
StudyPath = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=200), AfterValidator(_inside_study)]
Expression = Annotated[str, AfterValidator(_parses)]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
Sessions = Annotated[int, Field(ge=1, le=100_000)]
Count = Annotated[int, Field(ge=1, le=10_000_000)]
Seed = Annotated[int, Field(ge=0, le=2**31 - 1)]
Seeds = Annotated[tuple[Seed, ...], Field(min_length=1, max_length=100), Distinct]
Draws = Annotated[int, Field(ge=19, le=1_000_000)]
Share = Annotated[float, Field(gt=0, lt=1)]
BasisPoints = Annotated[float, Field(ge=0, le=1_000)]
