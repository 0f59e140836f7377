"""Runs independent tasks on an existing Dask cluster.

Prices and frozen code travel with the work, so a worker needs no copy of the study. It must have the same libraries
and the same build of prereg as this machine, since either could change a number.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Self

from distributed import Client, KilledWorker, as_completed
from threadpoolctl import threadpool_limits

from prereg.protocol.errors import IntegrityError, UnavailableError
from prereg.protocol.lock import version_changes
from prereg.protocol.source_hash import source_sha256
from prereg.runner.workers.interface import Key, Outcome, Task, Workers, import_modules

_CONNECT_SECONDS = 15
# Enough to keep every thread busy, without holding all the tasks in memory at once.
_TASKS_PER_THREAD = 3


@dataclass(frozen=True)
class _Software:
    """What every worker must have: each library's name with its version, and the hash of prereg's own code."""

    versions: tuple[tuple[str, str], ...]
    source_sha256: str


class ClusterWorkers(Workers):
    """A connection to a Dask scheduler. Dask runs again whatever a lost worker was doing."""

    def __init__(self, address: str, versions: Mapping[str, str]) -> None:
        """Connect, and check each worker's software against `versions`, which maps libraries to their versions.

        Raises:
            UnavailableError: No scheduler answers, or it has no worker with prereg installed.
            IntegrityError: A worker has other versions, or another build of prereg.
        """
        self._software = _Software(tuple(versions.items()), source_sha256())
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise UnavailableError(f"No Dask scheduler answers at {address}: {error}", "Check the address.") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            self._client.run(_check_software, self._software)
        except (TimeoutError, ImportError) as error:
            self.close()
            raise UnavailableError(f"The cluster has no worker that can run prereg: {error}") from None
        except IntegrityError:
            self.close()
            raise

    @property
    def jobs(self) -> int:
        """The threads of the workers that the cluster has at present."""
        return max(int(sum(self._client.nthreads().values())), 1)

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Yield each task's key with its outcome, in any order. See `Workers.map`."""
        unsent = iter(tasks)
        key_of_future: dict[str, Key] = {}
        running: Any = as_completed(loop=self._client.loop)  # type: ignore[no-untyped-call]

        def send(count: int) -> None:
            for key, task in islice(unsent, count):
                future = self._client.submit(_TaskCall(task), shared_function, pure=False)
                key_of_future[future.key] = key
                running.add(future)

        try:
            # Every task depends on this one result, so Dask copies it to each worker once. Unlike scattered data, it
            # can be made again if the workers that hold it die.
            shared_function = self._client.submit(_SharedFunction(function, modules, self._software).itself, pure=False)
            send(_TASKS_PER_THREAD * self.jobs)
            for future in running:
                yield key_of_future.pop(future.key), future.result()
                send(1)
        except (KilledWorker, OSError) as error:
            raise UnavailableError(f"The cluster failed: {error}", "Run again; finished fits are cached.") from None

    def close(self) -> None:
        """Disconnect, and leave the cluster running."""
        self._client.close()


class _SharedFunction:
    """The function of one `map`, with what a worker must check and import before it runs it."""

    def __init__(self, function: Callable[[Any], Any], modules: tuple[str, ...], software: _Software) -> None:
        self._function = function
        self._modules = modules
        self._software = software

    def itself(self) -> Self:
        """Submitted as a task, this puts the object into the cluster's memory."""
        return self

    def run(self, task: Any) -> Any:
        """Apply the function to one task, on a worker."""
        # A worker may have joined since the run began.
        _check_software(self._software)
        _import_single_threaded(self._modules)
        return self._function(task)


class _TaskCall:
    """Wraps a task as a callable. Dask would search a plain argument for futures, and rebuild its containers."""

    def __init__(self, task: Any) -> None:
        self._task = task

    def __call__(self, shared_function: _SharedFunction) -> Any:
        return shared_function.run(self._task)


@cache
def _import_single_threaded(modules: tuple[str, ...]) -> None:
    """Import libraries, and limit every thread pool in this worker to one thread."""
    import_modules(modules)
    threadpool_limits(1)


@cache
def _check_software(expected: _Software) -> None:
    """Raise `IntegrityError` unless this worker has the expected software."""
    changes = version_changes(dict(expected.versions))
    differences = [f"{change.what} {change.after} in place of {change.before}" for change in changes]
    if expected.source_sha256 != source_sha256():
        differences.append("another build of prereg")
    if differences:
        fault = f"A cluster worker has {', '.join(differences)}."
        raise IntegrityError(fault, "Give the workers the same environment as this machine.", record=fault)
