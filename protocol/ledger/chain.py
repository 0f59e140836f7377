"""The ledger's format: one JSON entry to a line, each holding the hash of the line above it."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, Field, ValidationError

from prereg.protocol.errors import ConflictError, IntegrityError
from prereg.protocol.folder import LEDGER, LEDGER_COPY, sha256
from prereg.protocol.ledger.events import Amendment, Digest, Event, Freeze
from prereg.protocol.strict import Strict

HOW_TO_RESTORE = f"Restore it from {LEDGER_COPY}, from version control, or from the latest bundle's data/study folder."
_KEEP_LINE_ENDINGS = "If Git converted them, commit a .gitattributes with the line `* -text`, and clone again."
HOW_TO_CHOOSE = (
    f"Two histories cannot be joined, so keep one whole: this machine's is in {LEDGER_COPY}. Go on from that clone, "
    "clone the others afresh, and say in the disclosure what they ran. Development trials never conflict."
)
_GIT_CONFLICT_MARKER = b"<<<<<<< "
_BEFORE_THE_FIRST = "0" * 64
# A line ends with its own hash, which covers the line as it would be without that last key.
_OWN_HASH = re.compile(rb',"sha256":"([0-9a-f]{64})"}')
_OWN_HASH_BYTES = len(',"sha256":""}') + 64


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
        return self.entries[-1].sha256 if self.entries else _BEFORE_THE_FIRST

    @property
    def lock_events(self) -> list[Freeze | Amendment]:
        """The freeze and the amendments, one for each frozen version."""
        return [entry.event for entry in self.entries if isinstance(entry.event, Freeze | Amendment)]

    def extended(self, event: Event, time: datetime) -> "Ledger":
        """This ledger with one more entry. Nothing is written."""
        number = len(self.entries) + 1
        unhashed = Entry(number=number, time=time, previous=self.head, event=event, sha256=_BEFORE_THE_FIRST)
        body = unhashed.model_dump_json(exclude={"sha256"}).encode()
        digest = sha256(body)
        line = body.removesuffix(b"}") + f',"sha256":"{digest}"}}\n'.encode()
        entry = unhashed.model_copy(update={"sha256": digest})
        return Ledger((*self.entries, entry), self.content + line)


def parse_ledger(content: bytes) -> Ledger:
    """Check every line's own hash, and its link to the line before. Raises `IntegrityError` naming the line."""
    entries: list[Entry] = []
    previous = _BEFORE_THE_FIRST
    *lines, unfinished = content.split(b"\n")
    for number, line in enumerate(lines, 1):
        if line.startswith(_GIT_CONFLICT_MARKER):
            fault = f"{LEDGER} has a Git merge conflict at line {number}: two clones each added their own entries."
            raise ConflictError(fault, HOW_TO_CHOOSE)
        entry = _parse_line(line, number)
        if _is_rival(entry, entries):
            fault = (
                f"{LEDGER} has two different entries numbered {entry.number}, as when Git joins two clones' ledgers."
            )
            raise ConflictError(fault, HOW_TO_CHOOSE)
        if entry.number != number or entry.previous != previous:
            raise IntegrityError(f"{LEDGER}: line {number} does not follow from the line before it.", HOW_TO_RESTORE)
        entries.append(entry)
        previous = entry.sha256
    if unfinished:
        raise IntegrityError(f"{LEDGER}: line {len(lines) + 1} is cut short.", HOW_TO_RESTORE)
    return Ledger(tuple(entries), content)


def _is_rival(entry: Entry, earlier: list[Entry]) -> bool:
    """Whether an entry continues the ledger from the same point as an earlier, different one."""
    if not 1 <= entry.number <= len(earlier):
        return False
    other = earlier[entry.number - 1]
    return other.previous == entry.previous and other.sha256 != entry.sha256


def _parse_line(line: bytes, number: int) -> Entry:
    """The hash is checked on the stored bytes, before anything is parsed."""
    if line.endswith(b"\r"):
        raise IntegrityError(f"{LEDGER}: line {number} has Windows line endings.", _KEEP_LINE_ENDINGS)
    stated = _OWN_HASH.fullmatch(line[-_OWN_HASH_BYTES:])
    body = line[:-_OWN_HASH_BYTES] + b"}"
    if stated is None or stated[1].decode() != sha256(body):
        raise IntegrityError(f"{LEDGER}: line {number} was edited: it does not match its hash.", HOW_TO_RESTORE)
    try:
        return Entry.model_validate_json(line)
    except ValidationError:
        raise IntegrityError(
            f"{LEDGER}: line {number} is not an entry that this version knows.",
            f"If a later prereg wrote it, upgrade. If not: {HOW_TO_RESTORE}",
        ) from None
