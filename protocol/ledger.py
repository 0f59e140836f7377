"""The append-only, hash-chained record of a study."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import AwareDatetime, Field, ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.events import Digest, Event, Failure, Refusal
from prereg.protocol.folder import LEDGER, LEDGER_COPY, read_if_present, sha256, write_durably
from prereg.protocol.privacy import without_paths
from prereg.protocol.strict import Strict

Clock = Callable[[], datetime]
_ORIGIN = "0" * 64
_LONGEST_REASON = 4_000
_OWN_HASH = re.compile(rb',"sha256":"([0-9a-f]{64})"}')
_OWN_HASH_BYTES = len(',"sha256":""}') + 64
_RESTORE = f"Restore it from {LEDGER_COPY}, from version control, or from the latest bundle's data/study folder."
_KEEP_LINE_ENDINGS = "If Git converted them, commit a .gitattributes with the line `* -text`, and clone again."


def utc_now() -> datetime:
    """The clock that commands use."""
    return datetime.now(UTC).replace(microsecond=0)


class Entry(Strict):
    """One line of the ledger."""

    number: int
    time: AwareDatetime
    previous: Digest
    event: Annotated[Event, Field(discriminator="kind")]
    sha256: Digest
    """Of this line without this key."""


@dataclass(frozen=True)
class Ledger:
    """Entries whose chain holds, and their exact bytes."""

    entries: tuple[Entry, ...] = ()
    content: bytes = b""

    @property
    def head(self) -> str:
        """The hash that covers everything so far."""
        return self.entries[-1].sha256 if self.entries else _ORIGIN

    def extended(self, event: Event, time: datetime) -> "Ledger":
        """This ledger with one more entry. Nothing is written."""
        entry = Entry(number=len(self.entries) + 1, time=time, previous=self.head, event=event, sha256=_ORIGIN)
        body = entry.model_dump_json(exclude={"sha256"}).encode()
        line = b'%s,"sha256":"%s"}\n' % (body[:-1], sha256(body).encode())
        return Ledger((*self.entries, entry.model_copy(update={"sha256": sha256(body)})), self.content + line)


def parse_ledger(content: bytes) -> Ledger:
    """Check every line's own hash, and its link to the line before."""
    entries: list[Entry] = []
    *lines, rest = content.split(b"\n")
    for number, line in enumerate(lines, 1):
        own = _OWN_HASH.fullmatch(line[-_OWN_HASH_BYTES:])
        if own is None or own[1].decode() != sha256(line[:-_OWN_HASH_BYTES] + b"}"):
            if line.endswith(b"\r"):
                raise IntegrityError(f"{LEDGER}: line {number} has Windows line endings.", _KEEP_LINE_ENDINGS)
            raise IntegrityError(f"{LEDGER}: line {number} was edited: it does not match its hash.", _RESTORE)
        try:
            entry = Entry.model_validate_json(line)
        except ValidationError:
            raise IntegrityError(
                f"{LEDGER}: line {number} is not an entry that this version knows.", _RESTORE
            ) from None
        if entry.number != number or entry.previous != (entries[-1].sha256 if entries else _ORIGIN):
            raise IntegrityError(f"{LEDGER}: line {number} does not follow from the line before it.", _RESTORE)
        entries.append(entry)
    if rest:
        raise IntegrityError(f"{LEDGER}: line {len(lines) + 1} is cut short.", _RESTORE)
    return Ledger(tuple(entries), content)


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


class Notebook:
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


class Journal(Notebook):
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
