"""Keeps a ledger in memory or in a study's folder, and appends to it.

A study holds its ledger twice: `ledger.jsonl`, which Git tracks, and a copy in its private folder. The copy shows when
the ledger was cut or replaced.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from prereg.protocol.errors import ConflictError, IntegrityError
from prereg.protocol.folder import LEDGER, LEDGER_COPY, read_if_present, write_durably
from prereg.protocol.ledger.chain import HOW_TO_CHOOSE, HOW_TO_RESTORE, Ledger, parse_ledger
from prereg.protocol.ledger.events import Event, Failure, Refusal
from prereg.protocol.privacy import without_paths

Clock = Callable[[], datetime]
_LONGEST_REASON = 4_000


def utc_now() -> datetime:
    """The clock that commands use."""
    return datetime.now(UTC).replace(microsecond=0)


def read_ledger(folder: Path) -> Ledger:
    """A study's ledger, checked against its private copy. It is empty if the study was never frozen."""
    # The copy is written second and read first, so a concurrent append never looks like a cut.
    copy = read_if_present(folder / LEDGER_COPY)
    content = read_if_present(folder / LEDGER) or b""
    if copy is not None:
        # Half a line that the copy never received is a write that was killed, and no part of the record.
        content = content[: content.rfind(b"\n") + 1]
    ledger = parse_ledger(content)
    if not copy or content.startswith(copy):
        return ledger
    if copy.startswith(content):
        expected = copy.count(b"\n")
        raise IntegrityError(f"{LEDGER} has {len(ledger.entries)} of its {expected} entries.", HOW_TO_RESTORE)
    shared = len(set(copy.splitlines()) & set(content.splitlines()))
    if shared:
        raise ConflictError(
            f"{LEDGER} conflicts with what this machine recorded after entry {shared}. It was replaced by another "
            "history of the study, such as another clone's.",
            HOW_TO_CHOOSE,
        )
    raise IntegrityError(f"{LEDGER} was replaced by another.", HOW_TO_RESTORE)


class MemoryLedger:
    """A ledger that is kept in memory only, as a rehearsal's is. `folder` is the study that it belongs to."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder = folder
        self.clock = clock
        self.ledger = Ledger()

    def record(self, event: Event) -> None:
        """Append one event, dated by the clock. The reason for a refusal or a failure loses any local path."""
        if isinstance(event, Refusal | Failure):
            event = event.model_copy(update={"reason": without_paths(event.reason[:_LONGEST_REASON])})
        self.commit(self.ledger.extended(event, self.clock()))

    def record_all(self, events: Iterable[Event]) -> None:
        """Append several events in one write, all at one time. None may be a refusal or a failure."""
        ledger = self.ledger
        now = self.clock()
        for event in events:
            ledger = ledger.extended(event, now)
        self.commit(ledger)

    def commit(self, ledger: Ledger) -> None:
        """Replace the ledger with one that continues it."""
        self.ledger = ledger


class FileLedger(MemoryLedger):
    """A study's own ledger, on disk. No other command may write to the study while this is in use."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        super().__init__(folder, clock)
        self.ledger = read_ledger(folder)
        self._expected_size: int | None = _size(folder / LEDGER)
        """What the file should measure. It is unknown after a write that failed."""

    def commit(self, ledger: Ledger) -> None:
        """Append to the file what `ledger` adds to the current one, and then to the copy."""
        self._update_copy()
        if self._expected_size not in (None, _size(self.folder / LEDGER)):
            raise IntegrityError(f"Another program changed {LEDGER} while this command ran.", "See `prereg status`.")
        written = len(self.ledger.content)
        self._expected_size = None
        try:
            write_durably(self.folder / LEDGER, ledger.content[written:], at=written)
        except OSError:
            # A clone has no copy to tell it that half a line is no entry, so Git must not be handed one.
            with suppress(OSError):
                os.truncate(self.folder / LEDGER, written)
            raise
        self.ledger = ledger
        self._expected_size = len(ledger.content)
        self._update_copy()

    def _update_copy(self) -> None:
        """Bring the copy level with the ledger. Even an empty copy is created: it tells `read_ledger` of a writer."""
        copied = _size(self.folder / LEDGER_COPY)
        if copied == 0 or copied != len(self.ledger.content):
            write_durably(self.folder / LEDGER_COPY, self.ledger.content[copied:], at=copied)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
