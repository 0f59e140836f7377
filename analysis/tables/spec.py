"""How a table is declared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prereg.analysis.panel import Analysis
from prereg.analysis.sheet import Cell

Rows = Iterator[tuple[Cell, ...]]
STAMPS = ("protocol_sha256", "input_sha256", "evidence")


@dataclass(frozen=True)
class Table:
    """Every row starts with its panel and its keys, and ends with the stamps."""

    name: str
    about: str
    keys: tuple[str, ...]
    values: tuple[str, ...]
    rows: Callable[[Analysis], Rows]
    always: bool
    """Written even when it has no rows."""
    resampled: bool
    """Computed with NumPy's random stream."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The header."""
        return ("panel", *self.keys, *self.values, *STAMPS)


def table(
    keys: str, values: str, *, always: bool = False, resampled: bool = False
) -> Callable[[Callable[[Analysis], Rows]], Table]:
    """Declare a table by the function that gives its rows, whose name and docstring it takes."""

    def declare(rows: Callable[[Analysis], Rows]) -> Table:
        about = " ".join((rows.__doc__ or "").split())
        return Table(rows.__name__, about, tuple(keys.split()), tuple(values.split()), rows, always, resampled)

    return declare
