"""The timestamps in a ledger, each with the bytes that it covers."""

import base64
from collections.abc import Iterator
from typing import NamedTuple

from prereg.protocol.ledger.chain import Entry, Ledger
from prereg.protocol.ledger.events import Amendment, Freeze, Stamp


class LedgerStamp(NamedTuple):
    """A timestamp: its ledger entry, the bytes that were stamped, and the authority's token."""

    entry: Entry
    message: bytes
    token: bytes


def stamps_in(ledger: Ledger) -> Iterator[LedgerStamp]:
    """Yield the ledger's timestamps. Each covers the lock in force, and the entry above its own."""
    lock_sha256 = ""
    for entry in ledger.entries:
        if isinstance(entry.event, Freeze | Amendment):
            lock_sha256 = entry.event.lock_sha256
        elif isinstance(entry.event, Stamp):
            message = Stamp.message(lock_sha256, entry.previous)
            yield LedgerStamp(entry, message, base64.b64decode(entry.event.token_base64))
