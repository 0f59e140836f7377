"""Runs the user's rules side by side. Each has a process of its own, so a thread here only hands it rows and waits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from prereg.strategies.user_code.stopping import StopSwitch

Decision = TypeVar("Decision")


@contextmanager
def started_early(
    decide: Callable[[str], Iterable[Decision]], rules: Sequence[str], jobs: int
) -> Iterator[Callable[[str], Iterable[Decision]]]:
    """Start `decide` for some strategies, `jobs` at a time, and provide a `decide` that collects their results.

    A rule's error is raised when its results are collected, so which error is seen does not depend on timing.
    Whatever is still running when the block ends is killed.
    """
    if jobs == 1 or not rules:
        yield decide
        return
    switch = StopSwitch()
    with ThreadPoolExecutor(jobs, initializer=switch.join) as threads:
        try:
            started = {name: threads.submit(lambda name: list(decide(name)), name) for name in rules}
            yield lambda name: started.pop(name).result() if name in started else decide(name)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            switch.throw()
