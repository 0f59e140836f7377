"""Spreads independent tasks over this machine's cores. Results never depend on where a task ran."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, Protocol, TypeVar

from threadpoolctl import threadpool_limits

Key = TypeVar("Key")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")
# Starting a process costs about a second of imports, so work that ends sooner than this never starts one.
_PATIENCE_SECONDS = 0.25
_IDLE_SECONDS = 20
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# A new Python imports from its working directory first. That may be a study with a `signal.py`, or a stranger's bundle.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}


class Workers(Protocol):
    """Something that runs tasks."""

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Each task's key with its outcome, in any order. `modules` are those that the tasks import."""

    def close(self) -> None:
        """Let the workers go."""


@cache
def load(modules: tuple[str, ...]) -> None:
    """Import libraries, so that their thread pools exist and can be limited."""
    for module in modules:
        import_module(module)


@contextmanager
def _safe_path() -> Iterator[None]:
    """The pool's own helper processes take no environment but this one's."""
    added = _SAFE_PATH.keys() - os.environ.keys()
    os.environ.update({name: _SAFE_PATH[name] for name in added})
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


class LocalWorkers:
    """This process works too, beside `jobs - 1` others that join in once they have started."""

    def __init__(self, jobs: int | None) -> None:
        self._jobs = jobs
        self._pool: Executor | None = None
        self._starting = threading.Lock()
        self._closed = False

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Each task's key with its outcome, in any order."""
        board = _Board(tasks)
        if (task := board.take()) is None:
            return
        modules = (function.__module__, *modules)
        if self._jobs != 1:
            # Here, not on the thread: two threads that import one package can each see half of it.
            import_module("joblib")
            threading.Thread(target=self._recruit, args=(board, function, modules), daemon=True).start()
        try:
            load(modules)
            with threadpool_limits(1):
                while task is not None:
                    yield task[0], function(task[1])
                    yield from board.collect(function, wait=False)
                    task = board.take()
                yield from board.collect(function, wait=True)
        finally:
            board.over.set()

    def close(self) -> None:
        """End the other processes."""
        with self._starting:
            self._closed = True
            if self._pool is not None:
                self._pool.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]

    def _recruit(self, board: "_Board", function: Callable[[Any], Any], modules: tuple[str, ...]) -> None:
        if board.over.wait(0 if self._pool else _PATIENCE_SECONDS):
            return
        from joblib.externals import loky

        others = (self._jobs or loky.cpu_count()) - 1
        with self._starting, _safe_path():
            if self._closed or not others:
                return
            self._pool = pool = self._pool or loky.ProcessPoolExecutor(
                others, timeout=_IDLE_SECONDS, env=_ONE_THREAD | _SAFE_PATH
            )
            try:
                ready = [pool.submit(load, modules) for _ in range(others)]
            except BrokenExecutor:
                self._pool = None
                return
        try:
            ready[0].result()
        except Exception:
            return
        # Two tasks for each process, so that none waits while this one is busy with its own.
        for _ in range(2 * others):
            threading.Thread(target=board.feed, args=(pool, function), daemon=True).start()


class _Board:
    """The tasks of one `map`, shared by this process and the threads that feed the others."""

    def __init__(self, tasks: Iterable[tuple[Any, Any]]) -> None:
        self.over = threading.Event()
        self._tasks = iter(tasks)
        self._lock = threading.Lock()
        self._away = 0
        self._back: queue.SimpleQueue[tuple[Any, Any, Future[Any]]] = queue.SimpleQueue()

    def take(self, *, away: bool = False) -> tuple[Any, Any] | None:
        with self._lock:
            task = next(self._tasks, None)
            self._away += away and task is not None
            return task

    def feed(self, pool: Executor, function: Callable[[Any], Any]) -> None:
        while not self.over.is_set() and (task := self.take(away=True)):
            future: Future[Any] = Future()
            try:
                future.set_result(pool.submit(function, task[1]).result())
            except Exception as error:
                future.set_exception(error)
                return
            finally:
                self._back.put((*task, future))

    def collect(self, function: Callable[[Any], Any], *, wait: bool) -> Iterator[tuple[Any, Any]]:
        while self._away if wait else not self._back.empty():
            key, task, future = self._back.get()
            with self._lock:
                self._away -= 1
            # If the worker died, or the task failed there, it is done here, where any error is seen whole.
            yield key, function(task) if future.exception() else future.result()
