"""How a long calculation hands out its independent tasks, without knowing where they will run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from threadpoolctl import threadpool_limits

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class Spread(Protocol):
    """Applies a function to each task, and gives the outcomes in any order. All three must be picklable."""

    def __call__(self, function: Callable[[Task], Outcome], tasks: Sequence[Task], /) -> Iterable[Outcome]:
        """Numerical libraries are held to one thread meanwhile."""


def in_turn(function: Callable[[Task], Outcome], tasks: Sequence[Task], /) -> Iterator[Outcome]:
    """Spread tasks over this thread alone. Small matrix products lose more to other threads than they gain."""
    with threadpool_limits(1):
        yield from map(function, tasks)
