"""Runs fits on the workers, and keeps them by content so that no fit is made twice."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import orjson

from prereg.protocol.folder import PRIVATE, read_if_present, sha256, write_atomically
from prereg.protocol.ledger.events import Fits
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.runner.progress import Watcher
from prereg.runner.workers.local import Workers
from prereg.strategies.learning.estimators import libraries
from prereg.strategies.learning.fitting import FitJob, Fitted, fit

_FIRST_BATCH_SECONDS = 2.0
_LONGEST_BATCH_SECONDS = 60.0


class FitCache:
    """Batches of fits, each in a file named by its hash. A file that the ledger does not name is never read."""

    def __init__(self, log: MemoryLedger, run: str, environment: str) -> None:
        self._journal, self._run, self.environment = log, run, environment
        self._unsaved: dict[str, Fitted] = {}
        self._saved_at, self._batch_seconds = time.monotonic(), _FIRST_BATCH_SECONDS
        self.hits = 0

    @cached_property
    def _known(self) -> dict[str, Any]:
        known = {}
        for entry in self._journal.ledger.entries:
            if isinstance(entry.event, Fits):
                content = read_if_present(self._journal.folder / PRIVATE / "fits" / f"{entry.event.sha256}.json")
                if content is not None and sha256(content) == entry.event.sha256:
                    known.update(orjson.loads(content))
        return known

    def get(self, key: str) -> Fitted | None:
        """A fit from an earlier run."""
        if (stored := self._known.get(key)) is None:
            return None
        self.hits += 1
        predictions, held_out, importance = (np.array(values, dtype=np.float64) for values in stored[:3])
        return Fitted(predictions, held_out, importance, stored[3])

    def put(self, key: str, fitted: Fitted) -> None:
        """Keep a fit. Batches grow, so that a kill loses little and the ledger stays short."""
        self._unsaved[key] = fitted
        if time.monotonic() - self._saved_at > self._batch_seconds:
            self.save()
            self._batch_seconds = min(1.5 * self._batch_seconds, _LONGEST_BATCH_SECONDS)

    def save(self) -> None:
        """Write the fits not yet written, and record their hash."""
        if self._unsaved:
            batch = {
                key: [f.predictions.tolist(), f.held_out_predictions.tolist(), f.importance.tolist(), f.chosen]
                for key, f in self._unsaved.items()
            }
            content = orjson.dumps(batch)
            write_atomically(self._journal.folder / PRIVATE / "fits" / f"{sha256(content)}.json", content)
            self._journal.record(Fits(run=self._run, sha256=sha256(content), count=len(batch)))
        self._unsaved, self._saved_at = {}, time.monotonic()


def fit_all(
    workers: Workers, cache: FitCache | None, watcher: Watcher, jobs: Iterable[FitJob], count: int
) -> list[Fitted]:
    """The jobs' results, in order."""
    results: dict[int, Fitted] = {}

    def uncached() -> Iterator[tuple[tuple[int, str], FitJob]]:
        for position, job in enumerate(jobs):
            key = job.sha256(cache.environment) if cache else ""
            if cache and (found := cache.get(key)):
                results[position] = found
            else:
                yield (position, key), job

    waiting = uncached()
    if first := next(waiting, None):
        task = f"{first[1].doing.partition(' on ')[0]}: fits"
        watcher.progress(task, len(results), count)
        try:
            for (position, key), fitted in workers.map(fit, chain([first], waiting), libraries(first[1].strategy)):
                results[position] = fitted
                if cache:
                    cache.put(key, fitted)
                watcher.progress(task, len(results), count)
        finally:
            if cache:
                cache.save()
    return [results[position] for position in range(count)]
