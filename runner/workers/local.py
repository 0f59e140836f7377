"""Spreads independent tasks over this machine's cores.

The calling thread starts on the tasks at once. If they last long enough, worker processes start and take tasks from
the same queue, each fed by threads of this process. A task that fails in a worker, or whose worker dies, is run again
by the calling thread, where any error is raised with its whole traceback.
"""

import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from threadpoolctl import threadpool_limits

from prereg.runner.workers.interface import Key, Outcome, Task, Workers, import_modules, usable_cores
from prereg.runner.workers.process import WorkerProcess
from prereg.runner.workers.task_queue import QueuedTask, TaskQueue
from prereg.strategies.interpreter import import_path

# A new process spends about a second on imports, so work that ends sooner than this never starts one.
_START_DELAY_SECONDS = 0.25


class LocalWorkers(Workers):
    """This process and `jobs - 1` worker processes, which are kept from one `map` to the next."""

    def __init__(self, jobs: int | None) -> None:
        """Start nothing yet. `jobs` counts this process too, and None means one job for each core."""
        self._jobs = jobs
        self._feeders: list[_Feeder] | None = None

    @property
    def local_jobs(self) -> int:
        """As many as were asked for, or else one for each core."""
        return self._jobs or usable_cores()

    def get_ready(self, modules: tuple[str, ...]) -> None:
        """Start the worker processes on their imports, with no task."""
        self._start_feeding(TaskQueue(()), repr, modules, start_delay_seconds=0)

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Yield each task's key with its outcome, in any order. See `Workers.map`."""
        queue = TaskQueue(tasks)
        item = queue.take()
        if item is None:
            return
        try:
            self._start_feeding(queue, function, modules, _START_DELAY_SECONDS)
            import_modules(modules)
            with threadpool_limits(1):
                while item is not None:
                    yield item.key, function(item.task)
                    yield from _outcomes(queue.returned(wait=False), function)
                    item = queue.take()
                yield from _outcomes(queue.returned(wait=True), function)
        finally:
            queue.closed.set()

    def close(self) -> None:
        """End the worker processes."""
        for feeder in self._feeders or ():
            feeder.close()

    def _start_feeding(
        self, queue: TaskQueue, function: Callable[[Any], Any], modules: tuple[str, ...], start_delay_seconds: float
    ) -> None:
        """Start feeding each worker process, in the background."""
        if self._feeders is None:
            self._feeders = [_Feeder() for _ in range(self.local_jobs - 1)]
        if not self._feeders:
            return
        # Pickled once for all the workers, and before this thread starts to use what the function holds.
        pickled_function = pickle.dumps(function, protocol=pickle.HIGHEST_PROTOCOL)
        for feeder in self._feeders:
            arguments = (queue, [pickled_function], modules, start_delay_seconds)
            threading.Thread(target=feeder.feed, args=arguments, daemon=True).start()


def _outcomes(items: Iterable[QueuedTask], function: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    """Each returned task's key and outcome. A task that its worker did not finish is run here."""
    for item in items:
        if item.finished:
            yield item.key, item.outcome
        else:
            yield item.key, function(item.task)


def _load_function(pickled_function: bytes, modules: tuple[str, ...]) -> Any:
    """Runs in a worker: import the libraries, and return the function that will handle the tasks."""
    import_modules(modules)
    return pickle.loads(pickled_function)


class _Feeder:
    """Owns one worker process, and passes tasks to it and outcomes back."""

    def __init__(self) -> None:
        self._path = import_path()
        self._environment = dict(os.environ)
        # `_path` already has its folders, less the working directory.
        self._environment.pop("PYTHONPATH", None)
        self._process: WorkerProcess | None = None
        self._closed = False
        self._process_lock = threading.Lock()
        # The thread of an earlier `map` may still be waiting for the worker's imports.
        self._feeding_lock = threading.Lock()

    def feed(self, queue: TaskQueue, parcel: list[bytes], modules: tuple[str, ...], start_delay_seconds: float) -> None:
        """Keep the worker busy until the queue is empty. After any failure, leave the rest to the other processes.

        The pickled function is taken out of `parcel`, and so freed once it is sent. It may hold a whole panel.
        """
        with self._feeding_lock:
            delay = start_delay_seconds if self._process is None else 0
            if queue.closed.wait(delay):
                return
            try:
                process = self._running_process()
                process.load(_load_function, parcel.pop(), modules)
            except Exception:
                self._end_process()
                return
            # While one thread waits for an outcome the other sends the next task, so the worker is never idle.
            second_thread = threading.Thread(target=self._pass_tasks, args=(process, queue), daemon=True)
            second_thread.start()
            self._pass_tasks(process, queue)
            second_thread.join()

    def close(self) -> None:
        """End the worker process, and start no other."""
        self._closed = True
        self._end_process()

    def _pass_tasks(self, process: WorkerProcess, queue: TaskQueue) -> None:
        """Run tasks in the worker until none is left or one fails. Every task is given back, finished or not."""
        for item in iter(queue.lend, None):
            try:
                outcome = process.call(item.task)
            except Exception:
                queue.give_back(item)
                self._end_process()
                return
            queue.give_back(item.with_outcome(outcome))

    def _running_process(self) -> WorkerProcess:
        with self._process_lock:
            if self._closed:
                raise RuntimeError("The workers are closed.")
            if self._process is None:
                self._process = WorkerProcess(self._environment, self._path)
            return self._process

    def _end_process(self) -> None:
        with self._process_lock:
            if self._process is not None:
                self._process.close()
                self._process = None
