"""Runs model fits on the workers, but for those that an earlier run left in the cache."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import orjson

from prereg.protocol.code_findings import CodeFindings
from prereg.protocol.folder import PRIVATE
from prereg.protocol.ledger.events import Fits
from prereg.protocol.ledger.storage import MemoryLedger
from prereg.runner.cache import Cache
from prereg.runner.progress import Watcher
from prereg.runner.workers.interface import Workers
from prereg.strategies.learning.estimators import libraries
from prereg.strategies.learning.fitting import FitJob, Fitted, fit

# The time between saves grows, so that a killed run loses a small share of its work and the ledger stays short.
_FIRST_BATCH_SECONDS = 2.0
_BATCH_GROWTH = 1.5
_LONGEST_BATCH_SECONDS = 60.0


class FitCache:
    """The fits that a study's earlier runs saved, and those that this run adds."""

    def __init__(self, log: MemoryLedger, run: str, environment: str) -> None:
        """Read nothing yet.

        Args:
            log: The study's ledger, which names the saved batches.
            run: The name of the run that new batches are recorded under.
            environment: A hash of the installed libraries and of prereg's code. It is part of every key.
        """
        self.environment = environment
        self.hits = 0
        self._log = log
        self._run = run
        batches = [entry.event.sha256 for entry in log.ledger.entries if isinstance(entry.event, Fits)]
        self._cache = Cache(log.folder / PRIVATE / "fits", batches)
        self._saved_at = time.monotonic()
        self._batch_seconds = _FIRST_BATCH_SECONDS

    def get(self, key: str) -> Fitted | None:
        """The saved fit with this key, if there is one."""
        stored = self._cache.get(key)
        if stored is None:
            return None
        self.hits += 1
        return _from_stored(stored)

    def put(self, key: str, fitted: Fitted) -> None:
        """Add a fit to the current batch, and save the batch if it is due."""
        # No hash covers a data file among the libraries, and it may change while every version stays the same.
        if fitted.findings.library_data:
            return
        self._cache.put(key, _to_stored(fitted))
        if time.monotonic() - self._saved_at > self._batch_seconds:
            self.save()
            self._batch_seconds = min(_BATCH_GROWTH * self._batch_seconds, _LONGEST_BATCH_SECONDS)

    def save(self) -> None:
        """Write the current batch, and record its hash in the ledger."""
        batch = self._cache.save()
        if batch:
            self._log.record(Fits(run=self._run, sha256=batch.sha256, count=batch.size))
        self._saved_at = time.monotonic()


def _to_stored(fitted: Fitted) -> list[Any]:
    """A fit as the JSON array that a batch holds."""
    return [
        fitted.predictions.tolist(),
        fitted.held_out_predictions.tolist(),
        fitted.importance.tolist(),
        fitted.chosen,
        fitted.findings.model_dump(exclude_defaults=True),
    ]


def _from_stored(stored: list[Any]) -> Fitted:
    predictions, held_out_predictions, importance, chosen, findings = stored
    return Fitted(
        predictions=np.array(predictions, dtype=np.float64),
        held_out_predictions=np.array(held_out_predictions, dtype=np.float64),
        importance=np.array(importance, dtype=np.float64),
        chosen=chosen,
        findings=CodeFindings.model_validate_json(orjson.dumps(findings)),
    )


class _Destination(NamedTuple):
    """Where a job's result goes: its place among the results, and its key in the cache (empty with no cache)."""

    position: int
    cache_key: str


def fit_all(
    workers: Workers, cache: FitCache | None, watcher: Watcher, jobs: Iterable[FitJob], count: int
) -> list[Fitted]:
    """Return the results of one strategy's `count` jobs, in order. Only those that are not cached are fitted.

    The first and the last are fitted twice if the model is the user's own.
    """
    jobs = (replace(job, twice=position in (0, count - 1)) for position, job in enumerate(jobs))
    results: dict[int, Fitted] = {}
    uncached = _uncached_jobs(jobs, cache, results)
    first = next(uncached, None)
    if first is not None:
        _, first_job = first
        # A job describes itself as "Strategy NAME on DATE".
        label = f"{first_job.doing.partition(' on ')[0]}: fits"
        watcher.progress(label, len(results), count)
        try:
            for destination, fitted in workers.map(fit, chain([first], uncached), libraries(first_job.strategy)):
                results[destination.position] = fitted
                if cache:
                    cache.put(destination.cache_key, fitted)
                watcher.progress(label, len(results), count)
        finally:
            if cache:
                cache.save()
    return [results[position] for position in range(count)]


def _uncached_jobs(
    jobs: Iterable[FitJob], cache: FitCache | None, results: dict[int, Fitted]
) -> Iterator[tuple[_Destination, FitJob]]:
    """Yield the jobs that must be fitted, and put the cached results of the others into `results` by position."""
    for position, job in enumerate(jobs):
        if cache is None:
            yield _Destination(position, cache_key=""), job
            continue
        key = job.sha256(cache.environment)
        cached = cache.get(key)
        if cached is None:
            yield _Destination(position, key), job
        else:
            results[position] = cached
