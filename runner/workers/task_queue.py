"""The tasks of one `map`, shared by the calling thread and the threads that feed worker processes.

The calling thread takes tasks to run itself. A feeding thread borrows them, and must give each one back, finished or
not. The calling thread collects those, so it alone reports outcomes.
"""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, Self


@dataclass(frozen=True)
class QueuedTask:
    """A task with its key, and its outcome once a worker has finished it."""

    key: Any
    task: Any
    finished: bool = False
    outcome: Any = None

    def with_outcome(self, outcome: Any) -> Self:
        """The same task, finished."""
        return replace(self, finished=True, outcome=outcome)


class TaskQueue:
    """Hands out each task once, and reads the next from its source only when asked."""

    def __init__(self, tasks: Iterable[tuple[Any, Any]]) -> None:
        self.closed = threading.Event()
        """Set when the calling thread wants no more outcomes."""
        self._source = iter(tasks)
        self._source_error: BaseException | None = None
        self._lent_count = 0
        self._returned: SimpleQueue[QueuedTask] = SimpleQueue()
        self._lock = threading.Lock()

    def take(self) -> QueuedTask | None:
        """The next task for the calling thread, or None. Raises whatever the source raised, on any thread."""
        with self._lock:
            if self._source_error is not None:
                raise self._source_error
            return self._read_next()

    def lend(self) -> QueuedTask | None:
        """The next task for a feeding thread, or None."""
        with self._lock:
            if self.closed.is_set():
                return None
            try:
                item = self._read_next()
            except BaseException as error:
                self._source_error = error
                return None
            if item is not None:
                self._lent_count += 1
            return item

    def give_back(self, item: QueuedTask) -> None:
        """Return a task that was lent."""
        self._returned.put(item)

    def returned(self, *, wait: bool) -> Iterator[QueuedTask]:
        """Yield the tasks given back so far. With `wait`, go on until every lent task is back."""
        while self._lent_count:
            if not wait and self._returned.empty():
                return
            item = self._returned.get()
            with self._lock:
                self._lent_count -= 1
            yield item

    def _read_next(self) -> QueuedTask | None:
        try:
            key, task = next(self._source)
        except StopIteration:
            return None
        return QueuedTask(key, task)
