"""The lock: the hashes of a study's files, and the versions of the software, at a freeze or an amendment."""

import platform
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, LOCK, PROSE, PROTOCOL, frozen_path, sha256
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Change, Digest, Freeze
from prereg.protocol.power import RehearsedPower
from prereg.protocol.strict import Strict

RUNNER = "prereg-backtest"
ABSENT = "absent"
Reader = Callable[[str], bytes | None]
"""Gives the bytes of a file by its path in the study, or None if it is absent."""
# A relative path with no "..", drive or backslash, which therefore cannot leave the study.
_PathInStudy = Annotated[str, Field(pattern=r"^(\.*[^./\\:][^/\\:]*/)*\.*[^./\\:][^/\\:]*$")]


class Lock(Strict):
    """What a freeze or an amendment fixed."""

    format: Literal[1]
    version: int
    time: AwareDatetime
    protocol_sha256: Digest
    files: dict[_PathInStudy, Digest]
    """The protocol, the prose, the code and the files it declares."""
    pinned_prices: dict[_PathInStudy, Digest]
    """Price files, which are hashed and never copied."""
    versions: dict[str, str]
    """Of Python, the runner and the libraries that compute results."""
    pins: dict[str, str]
    """The versions that the protocol insists on."""
    power: tuple[RehearsedPower, ...] = ()
    """What each hypothesis could detect, if this plan had been rehearsed."""

    def __repr__(self) -> str:
        return f"Lock(version {self.version}, frozen {self.time:%Y-%m-%d %H:%M} UTC, protocol {self.protocol_sha256})"


@dataclass(frozen=True)
class FrozenVersion:
    """One version of the plan: its lock, the lock's bytes, and the files whose hashes it holds."""

    lock: Lock
    lock_content: bytes
    files: Mapping[str, bytes]
    """All of them, except in an export that withholds some."""

    @property
    def withheld(self) -> dict[str, str]:
        """The hash of each file that the lock names and that is not here."""
        return {name: digest for name, digest in self.lock.files.items() if name not in self.files}


def is_data_file(name: str) -> bool:
    """Whether a frozen file is anything other than the protocol, the prose or Python."""
    return name not in (PROTOCOL, PROSE) and not name.endswith(".py")


def read_versions(read: Reader, ledger: Ledger, withheld: Container[str] = ()) -> tuple[FrozenVersion, ...]:
    """Every version that the ledger records, from the copies kept under `frozen/`.

    The ledger holds each lock's hash, and each lock holds its files' hashes. Raises `IntegrityError` naming every copy
    that is missing or changed. The copies at the paths in `withheld` are not read, but the protocol and the prose
    always are.
    """
    freezes = [entry.number for entry in ledger.entries if isinstance(entry.event, Freeze)]
    if freezes != [1]:
        raise IntegrityError(f"{LEDGER} must begin with a freeze, and hold only one.")
    faults = []

    def read_checked(path: str, digest: str) -> bytes | None:
        content = read(path)
        if content is not None and sha256(content) == digest:
            return content
        faults.append(f"{path} is {'missing' if content is None else 'changed'}")
        return None

    versions = []
    for number, event in enumerate(ledger.lock_events, 1):
        lock_content = read_checked(frozen_path(number, LOCK), event.lock_sha256)
        if lock_content is None:
            continue
        lock = _parse_lock(lock_content, number, event.protocol_sha256)
        files = {}
        for name, digest in lock.files.items():
            if frozen_path(number, name) in withheld and name not in (PROTOCOL, PROSE):
                continue
            content = read_checked(frozen_path(number, name), digest)
            if content is not None:
                files[name] = content
        versions.append(FrozenVersion(lock, lock_content, files))
    if faults:
        raise IntegrityError(
            "\n  ".join(["The kept copies do not match the ledger:", *faults]),
            "Restore them from version control or from a bundle's data/study folder.",
        )
    return tuple(versions)


def _parse_lock(content: bytes, number: int, protocol_sha256: str) -> Lock:
    """The lock of version `number`, which must name the same protocol as its ledger entry."""
    try:
        lock = Lock.model_validate_json(content)
    except ValidationError:
        raise IntegrityError(f"{frozen_path(number, LOCK)} is not a lock that this version knows.") from None
    agrees = lock.protocol_sha256 == lock.files.get(PROTOCOL) == protocol_sha256
    if lock.version != number or not agrees or PROSE not in lock.files:
        raise IntegrityError(f"{frozen_path(number, LOCK)} disagrees with its ledger entry.")
    return lock


def installed_versions(names: Iterable[str]) -> dict[str, str]:
    """The installed version of each distribution, or of `python`. One that is not installed is "absent"."""
    return {name: _version(name) for name in sorted(names)}


def _version(name: str) -> str:
    if name == "python":
        return platform.python_version()
    # Reading a distribution's metadata parses its whole description, which would double the time of `verify`.
    for distribution in metadata.distributions(name=name):
        text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
        for line in text.splitlines():
            if line.startswith("Version: "):
                return line.removeprefix("Version: ")
    return ABSENT


def version_changes(recorded: Mapping[str, str]) -> tuple[Change, ...]:
    """The installed versions that differ from those recorded."""
    return tuple(
        Change(what=name, before=recorded[name], after=found, substantive=False)
        for name, found in installed_versions(recorded).items()
        if found != recorded[name]
    )
