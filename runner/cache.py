"""Keeps the results of slow work, model fits and rules' tapes, so that a later run need not repeat it.

A result's key is a hash of everything that it depends on. Results are saved in batches, each in a file named by its own
hash, which the study's ledger records. A file that the ledger does not name, or that was edited, is ignored.
"""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from prereg.protocol.folder import PRIVATE, read_if_present, sha256, write_atomically
from prereg.protocol.ledger.events import Result
from prereg.protocol.ledger.storage import MemoryLedger


class Batch(NamedTuple):
    """What the ledger must record of some saved results, before any run will use them."""

    sha256: str
    size: int


class Cache:
    """JSON values by key. It gives only those of earlier runs, and any thread may use it.

    Args:
        folder: Where its files are.
        vouched: The hashes of the batches that the ledger names, earliest first.
    """

    def __init__(self, folder: Path, vouched: Sequence[str]) -> None:
        self._folder = folder
        self._vouched = vouched
        self._unsaved: dict[str, Any] = {}
        self._writing = threading.Lock()

    def get(self, key: str) -> Any:
        """The value that was last saved under this key, or None."""
        return self._saved.get(key)

    def put(self, key: str, value: Any) -> None:
        """Add a value to the next batch."""
        self._unsaved[key] = value

    def save(self) -> Batch | None:
        """Write the values that were added since the last batch, if there are any."""
        if not self._unsaved:
            return None
        # Threads add their values in any order.
        content = orjson.dumps(dict(sorted(self._unsaved.items())))
        batch = Batch(self.write(content), len(self._unsaved))
        self._unsaved = {}
        return batch

    def write(self, content: bytes) -> str:
        """Store a file under its own hash, unless it is there, and return that hash."""
        digest = sha256(content)
        with self._writing:
            if self.read(digest) is None:
                write_atomically(self._folder / digest, content)
        return digest

    def read(self, digest: str) -> bytes | None:
        """The file with this hash, or None if it is missing or was edited."""
        content = read_if_present(self._folder / digest)
        if content is None or sha256(content) != digest:
            return None
        return content

    @cached_property
    def _saved(self) -> dict[str, Any]:
        values = {}
        for digest in self._vouched:
            content = self.read(digest)
            if content is not None:
                values.update(orjson.loads(content))
        return values


class TapeCache:
    """The tapes that Python rules gave in a study's finished runs, and those that this run adds.

    A tape is large, so it has a file of its own, and a batch holds only that file's hash. The run's result names the
    batch, so no tape is reused unless its run passed every check.

    Args:
        log: The study's ledger.
        environment: A hash of the installed libraries and of prereg's code. It is part of every key.
    """

    def __init__(self, log: MemoryLedger, environment: str) -> None:
        self.environment = environment
        self.reused: list[str] = []
        results = [entry.event for entry in log.ledger.entries if isinstance(entry.event, Result)]
        batches = [result.tape_batch_sha256 for result in results if result.tape_batch_sha256]
        self._cache = Cache(log.folder / PRIVATE / "tapes", batches)

    def get(self, key: str) -> bytes | None:
        """The saved tape with this key, if there is one."""
        digest = self._cache.get(key)
        return None if digest is None else self._cache.read(digest)

    def put(self, key: str, content: bytes) -> None:
        """Store a tape."""
        self._cache.put(key, self._cache.write(content))

    def save(self) -> str | None:
        """Write the batch of this run's new tapes, if there are any, and return its hash."""
        batch = self._cache.save()
        return batch.sha256 if batch else None
