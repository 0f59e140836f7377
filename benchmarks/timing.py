"""How a ratio is measured and held."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Ratio:
    """Ours over a reference, with the goal if there is one."""

    name: str
    ours: float
    reference: float
    at_most: float | None
    unit: str = "s"

    @property
    def value(self) -> float:
        """Below 1, ours is the smaller."""
        return self.ours / self.reference


def best_of(function: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of a few wall-clock times, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
