"""Crosses lists of values into the specifications of a grid."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue

from prereg.protocol.errors import ProtocolError

MOST_SPECIFICATIONS = 100_000

Grid = Mapping[str, Sequence[JsonValue]]
"""The values to try, by dotted path."""


def size_of(grid: Grid) -> int:
    """Return how many specifications a grid has."""
    return math.prod(len(values) for values in grid.values())


def crossed(grid: Grid) -> Iterator[dict[str, JsonValue]]:
    """Return every choice of one value for each path. The last path varies fastest.

    Raises:
        ProtocolError: A path has no values, or there are more than `MOST_SPECIFICATIONS` choices.
    """
    for path, values in grid.items():
        if not values:
            raise ProtocolError(f"The grid gives no values for {path}.", "List at least one.")
    if size_of(grid) > MOST_SPECIFICATIONS:
        raise ProtocolError(
            f"The grid has {size_of(grid):,} specifications, and the limit is {MOST_SPECIFICATIONS:,}.",
            "Give fewer paths, or fewer values.",
        )
    return (dict(zip(grid, choice, strict=True)) for choice in itertools.product(*grid.values()))
