"""How a running command reports notes and progress to its caller."""

from collections.abc import Iterator
from contextlib import contextmanager


class Watcher:
    """Receives a command's notes and progress, and ignores them. Subclass it to show them, as the command line does."""

    def note(self, text: str) -> None:
        """Called with a sentence for the user, such as that a price looks suspect or a strategy was excluded."""

    def progress(self, task: str, done: int, total: int) -> None:
        """Called as a long task advances: `done` of its `total` steps are finished. `task` is a label to show."""


@contextmanager
def one_step(watcher: Watcher, task: str) -> Iterator[None]:
    """Show a task that cannot be counted in steps, for as long as it lasts."""
    watcher.progress(task, 0, 1)
    yield
    watcher.progress(task, 1, 1)
