"""The lock, and the frozen versions that a ledger's locks vouch for."""

import platform
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, ValidationError

from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import LEDGER, LOCK, PROSE, PROTOCOL, frozen_path, sha256
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Amendment, Change, Digest, Freeze
from prereg.protocol.strict import Strict

RUNNER = "prereg-backtest"
ABSENT = "absent"
Reader = Callable[[str], bytes | None]
_Inside = Annotated[str, Field(pattern=r"^(\.*[^./\\:][^/\\:]*/)*\.*[^./\\:][^/\\:]*$")]


class Lock(Strict):
    """What a freeze or an amendment fixed."""

    format: Literal[1]
    version: int
    time: AwareDatetime
    protocol_sha256: Digest
    files: dict[_Inside, Digest]
    """The protocol, the prose, the code and the files it declares."""
    pinned_prices: dict[_Inside, Digest]
    """Price files, which are hashed and never copied."""
    versions: dict[str, str]
    """Of Python, the runner and the libraries that compute results."""
    pins: dict[str, str]
    """The versions that the protocol insists on."""


@dataclass(frozen=True)
class FrozenVersion:
    """A lock, and the bytes that hash to it."""

    lock: Lock
    lock_content: bytes
    files: Mapping[str, bytes]


def read_versions(read: Reader, ledger: Ledger) -> tuple[FrozenVersion, ...]:
    """Every version that the ledger records, from the kept copies. Raises `IntegrityError` naming each bad copy."""
    events = [entry.event for entry in ledger.entries if isinstance(entry.event, Freeze | Amendment)]
    if not events or [entry.number for entry in ledger.entries if isinstance(entry.event, Freeze)] != [1]:
        raise IntegrityError(f"{LEDGER} must begin with a freeze, and hold only one.")
    versions, faults = [], []
    for number, event in enumerate(events, 1):
        content = read(frozen_path(number, LOCK))
        if content is None or sha256(content) != event.lock_sha256:
            faults.append(f"{frozen_path(number, LOCK)} is {'changed' if content else 'missing'}")
            continue
        lock = _parse_lock(content, number, event.protocol_sha256)
        files = {name: read(frozen_path(number, name)) for name in lock.files}
        kept = {name: copy for name, copy in files.items() if copy is not None and sha256(copy) == lock.files[name]}
        for name in sorted(files.keys() - kept.keys()):
            faults.append(f"{frozen_path(number, name)} is {'missing' if files[name] is None else 'changed'}")
        versions.append(FrozenVersion(lock, content, kept))
    if faults:
        raise IntegrityError(
            "\n  ".join(["The kept copies do not match the ledger:", *faults]),
            "Restore them from version control or from a bundle's data/study folder.",
        )
    return tuple(versions)


def _parse_lock(content: bytes, number: int, protocol_sha256: str) -> Lock:
    try:
        lock = Lock.model_validate_json(content)
    except ValidationError:
        raise IntegrityError(f"{frozen_path(number, LOCK)} is not a lock that this version knows.") from None
    agrees = lock.protocol_sha256 == lock.files.get(PROTOCOL) == protocol_sha256
    if lock.version != number or not agrees or PROSE not in lock.files:
        raise IntegrityError(f"{frozen_path(number, LOCK)} disagrees with its ledger entry.")
    return lock


def installed_versions(names: Iterable[str]) -> dict[str, str]:
    """The version of each distribution, or of `python`."""
    return {name: _version(name) for name in sorted(names)}


def _version(name: str) -> str:
    if name == "python":
        return platform.python_version()
    # Reading a distribution's metadata parses its whole description, which would double the time of `verify`.
    for distribution in metadata.distributions(name=name):
        for line in (distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or "").splitlines():
            if line.startswith("Version: "):
                return line.removeprefix("Version: ")
    return ABSENT


def version_changes(recorded: Mapping[str, str]) -> tuple[Change, ...]:
    """How this environment differs from a recorded one."""
    return tuple(
        Change(what=name, before=recorded[name], after=found, substantive=False)
        for name, found in installed_versions(recorded).items()
        if found != recorded[name]
    )
