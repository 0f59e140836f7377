"""Keeps a ledger in memory or in a study's folder, and appends to it."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, LEDGER_COPY, read_if_present, write_durably
from prereg.protocol.ledger.chain import _RESTORE, Ledger, parse_ledger
from prereg.protocol.ledger.events import Event, Failure, Refusal
from prereg.protocol.privacy import without_paths

Clock = Callable[[], datetime]
_LONGEST_REASON = 4_000


def utc_now() -> datetime:
    """The clock that commands use."""
    return datetime.now(UTC).replace(microsecond=0)


def read_ledger(folder: Path) -> Ledger:
    """A study's ledger, checked against the copy in its private folder. It is empty if the study was never frozen."""
    # The copy is written second and read first, so a concurrent append never looks like a cut.
    copy = read_if_present(folder / LEDGER_COPY)
    content = read_if_present(folder / LEDGER) or b""
    if copy is not None:
        # Half a line that the copy never received is a write that was killed, and no part of the record.
        content = content[: content.rfind(b"\n") + 1]
    ledger = parse_ledger(content)
    if copy and not content.startswith(copy):
        found, expected = len(ledger.entries), copy.count(b"\n")
        fault = f"has {found} of its {expected} entries" if copy.startswith(content) else "was replaced by another"
        raise IntegrityError(f"{LEDGER} {fault}.", _RESTORE)
    return ledger


class MemoryLedger:
    """A ledger that is kept in memory only, as a rehearsal's is."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self.folder = folder
        self.clock = clock
        self.ledger = Ledger()

    def record(self, event: Event) -> None:
        """Append one event."""
        if isinstance(event, Refusal | Failure):
            event = event.model_copy(update={"reason": without_paths(event.reason[:_LONGEST_REASON])})
        self.commit(self.ledger.extended(event, self.clock()))

    def commit(self, ledger: Ledger) -> None:
        """Take on a ledger that continues the current one."""
        self.ledger = ledger


class FileLedger(MemoryLedger):
    """Appends to a study's ledger. Its holder must have the study to itself."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        super().__init__(folder, clock)
        self.ledger = read_ledger(folder)
        self._size: int | None = _size(folder / LEDGER)
        """What the file should measure. It is unknown after a write that failed."""

    def commit(self, ledger: Ledger) -> None:
        """Append what `ledger` adds to the current one."""
        self._copy()
        if self._size not in (None, _size(self.folder / LEDGER)):
            raise IntegrityError(f"Another program changed {LEDGER} while this command ran.", "See `prereg status`.")
        written, self._size = len(self.ledger.content), None
        write_durably(self.folder / LEDGER, ledger.content[written:], at=written)
        self.ledger, self._size = ledger, len(ledger.content)
        self._copy()

    def _copy(self) -> None:
        if not 0 < (copied := _size(self.folder / LEDGER_COPY)) == len(self.ledger.content):
            write_durably(self.folder / LEDGER_COPY, self.ledger.content[copied:], at=copied)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
