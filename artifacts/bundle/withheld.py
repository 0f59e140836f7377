"""Finds the changes that a ledger calls harmless, where the files that would show it are withheld."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from prereg.artifacts.bundle.contents import Bundle
from prereg.protocol.folder import sha256
from prereg.protocol.ledger.events import Amendment, Change
from prereg.protocol.lock import FrozenVersion


class Unconfirmed(NamedTuple):
    """A withheld file, and the version that is said to have changed only its line endings."""

    name: str
    version: int


def line_endings_only(name: str) -> Change:
    """How an amendment lists such a change."""
    return Change(what=name, before="", after="line endings only", substantive=False)


def unconfirmed_changes(bundle: Bundle) -> Iterator[Unconfirmed]:
    """Yield each such change that no copy in the bundle confirms."""
    amendments = [entry.event for entry in bundle.state.ledger.entries if isinstance(entry.event, Amendment)]
    for amendment, (old, new) in zip(amendments, pairwise(bundle.versions), strict=True):
        for name in sorted(old.withheld.keys() | new.withheld.keys()):
            if line_endings_only(name) not in amendment.changes:
                continue
            if not (_gives_by_line_endings(old, new, name) or _gives_by_line_endings(new, old, name)):
                yield Unconfirmed(name, new.lock.version)


def _gives_by_line_endings(held: FrozenVersion, other: FrozenVersion, name: str) -> bool:
    """Whether one version's copy of a file is here, and has the other's hash once its line endings are converted."""
    return name in held.files and other.lock.files.get(name) in hashes_by_line_endings(held.files[name])


def hashes_by_line_endings(content: bytes) -> set[str]:
    """The hashes that a file has with the line endings of Unix, and with those of Windows."""
    unix = content.replace(b"\r\n", b"\n")
    return {sha256(unix), sha256(unix.replace(b"\n", b"\r\n"))}
