"""Sends tasks to an existing Dask cluster. Each task carries its prices and the frozen code that it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Any

from distributed import Client, KilledWorker, as_completed
from threadpoolctl import threadpool_limits

from prereg.protocol.errors import IntegrityError, UnavailableError
from prereg.protocol.lock import version_changes
from prereg.runner.environment import source_sha256
from prereg.runner.workers.local import Key, Outcome, Task, load

_CONNECT_SECONDS = 15


class ClusterWorkers:
    """Dask runs again whatever a lost worker was doing."""

    def __init__(self, address: str, versions: Mapping[str, str]) -> None:
        self._expected = tuple(versions.items()), source_sha256()
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise UnavailableError(f"No Dask scheduler answers at {address}: {error}", "Check the address.") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
            self._client.run(_check_worker, *self._expected)
        except (TimeoutError, ImportError) as error:
            self.close()
            raise UnavailableError(f"The cluster has no worker that can run prereg: {error}") from None
        except IntegrityError:
            self.close()
            raise

    def map(
        self, function: Callable[[Task], Outcome], tasks: Iterable[tuple[Key, Task]], modules: tuple[str, ...]
    ) -> Iterator[tuple[Key, Outcome]]:
        """Each task's key with its outcome, in any order. Only a few tasks for each thread are sent at a time."""
        waiting, keys = iter(tasks), {}
        running: Any = as_completed(loop=self._client.loop)  # type: ignore[no-untyped-call]

        def send(count: int) -> None:
            for key, task in islice(waiting, count):
                future = self._client.submit(_Parcel(function, task, modules, self._expected), pure=False)
                keys[future.key] = key
                running.add(future)

        try:
            send(3 * max(sum(self._client.nthreads().values()), 1))
            for future in running:
                yield keys.pop(future.key), future.result()
                send(1)
        except (KilledWorker, OSError) as error:
            raise UnavailableError(f"The cluster failed: {error}", "Run again; finished fits are cached.") from None

    def close(self) -> None:
        """Leave the cluster running."""
        self._client.close()


class _Parcel:
    """A task that Dask will not look inside."""

    def __init__(self, function: Callable[[Any], Any], task: Any, modules: tuple[str, ...], expected: Any) -> None:
        self._parts = function, task, modules, expected

    def __call__(self) -> Any:
        function, task, modules, expected = self._parts
        # A worker may have joined since the run began.
        _check_worker(*expected)
        _single_threaded(modules)
        return function(task)


@cache
def _single_threaded(modules: tuple[str, ...]) -> None:
    load(modules)
    threadpool_limits(1)


@cache
def _check_worker(versions: tuple[tuple[str, str], ...], source: str) -> None:
    faults = [f"{c.what} {c.after} in place of {c.before}" for c in version_changes(dict(versions))]
    faults += ["another build of prereg"] if source != source_sha256() else []
    if faults:
        fault = f"A cluster worker has {', '.join(faults)}."
        raise IntegrityError(fault, "Give the workers the same environment as this machine.", fault)
