"""Has a timestamp authority stamp a study's ledger, and tells which commitments still wait for that."""

import base64
from datetime import datetime
from itertools import takewhile
from urllib.parse import urlsplit

from prereg.artifacts.timestamp import request_stamp, stamped_time
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Commitment, Stamp
from prereg.protocol.ledger.storage import Clock, MemoryLedger
from prereg.protocol.verification import VerifiedProtocol


def add_stamp(log: MemoryLedger, verified: VerifiedProtocol, url: str, clock: Clock) -> datetime:
    """Record a token for the lock and the ledger, and return its time. It may not be far ahead of `clock`."""
    message = Stamp.message(sha256(verified.current.lock_content), log.ledger.head)
    token = request_stamp(url, message, clock)
    log.record(Stamp(authority=urlsplit(url).hostname or "", token_base64=base64.b64encode(token).decode()))
    return stamped_time(token, message)


def unstamped(ledger: Ledger) -> list[Commitment]:
    """The commitments after the ledger's last stamp, earliest first."""
    since_stamp = takewhile(lambda entry: not isinstance(entry.event, Stamp), reversed(ledger.entries))
    return [entry.event for entry in since_stamp if isinstance(entry.event, Commitment)][::-1]
