"""The append-only, hash-chained record of a study."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, Field, ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, LEDGER_COPY, sha256
from prereg.protocol.ledger.events import Digest, Event
from prereg.protocol.strict import Strict

_ORIGIN = "0" * 64
_OWN_HASH = re.compile(rb',"sha256":"([0-9a-f]{64})"}')
_OWN_HASH_BYTES = len(',"sha256":""}') + 64
_RESTORE = f"Restore it from {LEDGER_COPY}, from version control, or from the latest bundle's data/study folder."
_KEEP_LINE_ENDINGS = "If Git converted them, commit a .gitattributes with the line `* -text`, and clone again."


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
