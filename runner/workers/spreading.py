"""Lends workers to the calculations of the rooms below, which know them only as a `Spread`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Outcome, Task, Workers
from prereg.runner.workers.local import LocalWorkers


@dataclass(frozen=True)
class OverWorkers:
    """A `Spread` that shows its progress under a label."""

    workers: Workers
    watcher: Watcher = field(default_factory=Watcher)
    label: str = ""

    def __call__(self, function: Callable[[Task], Outcome], tasks: Sequence[Task], /) -> Iterator[Outcome]:
        """Yield each task's outcome, in any order."""
        self.watcher.progress(self.label, 0, len(tasks))
        for done, (_, outcome) in enumerate(self.workers.map(function, enumerate(tasks), ()), start=1):
            self.watcher.progress(self.label, done, len(tasks))
            yield outcome


@contextmanager
def over_cores() -> Iterator[OverWorkers]:
    """Provide a `Spread` over all of this machine's cores. No process starts unless it is given long work."""
    with closing(LocalWorkers(None)) as workers:
        yield OverWorkers(workers)
