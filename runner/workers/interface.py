"""What this machine's cores and a cluster have in common: both apply one function to many independent tasks."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Protocol, TypeVar

Key = TypeVar("Key")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


class Workers(Protocol):
    """Runs independent tasks. An outcome never depends on where its task ran, and a lost worker loses no task."""

    @property
    def local_jobs(self) -> int:
        """How many processes may work at once on this machine. The user's rules always run here."""
        return usable_cores()

    @property
    def jobs(self) -> int:
        """How many tasks of a `map` can run at once."""
        return self.local_jobs

    def get_ready(self, modules: tuple[str, ...]) -> None:
        """Say that long work is coming, which imports these modules. Workers may start meanwhile, in the background."""
        return

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Apply a function to each task, with numerical libraries held to one thread.

        Args:
            function: Must be picklable, and safe to run twice on one task. It travels to each worker once, so bind
                what the tasks share, such as a panel, to it with `functools.partial`.
            tasks: Pairs of a key, which stays in this process, and a picklable task. They are read as they are needed.
            modules: The libraries that the function imports. A worker imports them before it takes a task.

        Yields:
            Each task's key with its outcome, in any order.
        """

    def close(self) -> None:
        """Release the workers."""


def usable_cores() -> int:
    """The number of cores, within any limit that a container or an affinity mask sets."""
    from joblib import cpu_count

    return int(cpu_count())


def import_modules(modules: Iterable[str]) -> None:
    """Import libraries ahead of their use, so that their thread pools exist and can be limited."""
    for module in modules:
        import_module(module)
