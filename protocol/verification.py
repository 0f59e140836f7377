"""The one place where a study becomes trusted."""

from dataclasses import dataclass
from pathlib import Path

from prereg.protocol.changes import file_changes, pinned_changes
from prereg.protocol.errors import IntegrityError
from prereg.protocol.folder import (
    LEDGER,
    LOCK,
    NEXT_LOCK,
    PROTOCOL,
    REHEARSAL_PREFIX,
    RUNS,
    file_sha256,
    frozen_path,
    read_if_present,
)
from prereg.protocol.ledger.chain import Ledger, parse_ledger
from prereg.protocol.ledger.events import Amendment, Change, Freeze
from prereg.protocol.ledger.storage import read_ledger
from prereg.protocol.lock import FrozenVersion, read_versions, version_changes


@dataclass(frozen=True)
class VerifiedProtocol:
    """A study whose files are, byte for byte, its latest frozen version. Only `verify` makes one."""

    folder: Path
    versions: tuple[FrozenVersion, ...]
    version_changes: tuple[Change, ...]

    @property
    def current(self) -> FrozenVersion:
        """The version that runs."""
        return self.versions[-1]


def verify(folder: Path, ledger: Ledger) -> VerifiedProtocol:
    """Check a study against its lock and ledger. It parses no price and writes nothing."""
    versions = intact_versions(folder, ledger)
    current = versions[-1]
    if changes := drift(folder, current):
        raise IntegrityError(
            "\n  ".join([f"The study differs from its frozen version {current.lock.version}:", *map(str, changes)]),
            f"Restore it from {frozen_path(current.lock.version, '')}, or accept the edits with "
            '`prereg amend --reason "..."`.',
            record="; ".join(map(str, changes)),
        )
    if broken := version_changes(current.lock.pins):
        listing = "; ".join(f"{pin.what} is pinned to {pin.before}, found {pin.after}" for pin in broken)
        raise IntegrityError(f"{listing}.", "Install the pinned versions, or amend `pins`.", record=listing)
    return VerifiedProtocol(folder, versions, version_changes(current.lock.versions))


def drift(folder: Path, version: FrozenVersion) -> list[Change]:
    """How the folder differs from a frozen version. Pinned prices that are absent, as in a clone, are not altered."""
    found = {name: content for name in version.files if (content := read_if_present(folder / name)) is not None}
    pinned = {name: digest for name, digest in version.lock.pinned_prices.items() if (folder / name).is_file()}
    hashed = {name: file_sha256(folder / name) for name in pinned}
    return file_changes(version.files, found) + pinned_changes(pinned, hashed)


def intact_versions(folder: Path, ledger: Ledger) -> tuple[FrozenVersion, ...]:
    """Every frozen version, once the lock, the ledger and what else remains agree. Working files may differ."""
    check_remains(folder, ledger)
    if not ledger.entries:
        if not (folder / PROTOCOL).is_file():
            raise no_study(folder)
        raise IntegrityError("The study is not frozen.", "Run `prereg freeze`.")
    versions = read_versions(lambda name: read_if_present(folder / name), ledger)
    latest = versions[-1]
    # A lock that the ledger already names may still be waiting to be moved into place.
    if latest.lock_content not in (read_if_present(folder / NEXT_LOCK), found := read_if_present(folder / LOCK)):
        fault = f"{LOCK} was deleted" if found is None else f"{LOCK} is not the one in the ledger"
        remedy = f"Restore it from {frozen_path(latest.lock.version, LOCK)}. A study is frozen only once."
        raise IntegrityError(f"{fault}.", remedy, record=fault)
    return versions


def check_remains(folder: Path, ledger: Ledger) -> None:
    """Refuse a ledger that is shorter than the locks, copies and bundles around it show it once was."""
    recorded = sum(isinstance(entry.event, Freeze | Amendment) for entry in ledger.entries)
    later_locks = [frozen_path(recorded + 1, LOCK), *([] if recorded else [LOCK])]
    unfinished = read_if_present(folder / NEXT_LOCK)
    remains = [name for name in later_locks if read_if_present(folder / name) not in (None, unfinished)]
    remains += [
        f"{RUNS}/{path.parents[2].name}"
        for path in sorted(folder.glob(f"{RUNS}/*/data/study/{LEDGER}"))
        if not path.parents[2].name.startswith(REHEARSAL_PREFIX) and _tells_of_more(path.read_bytes(), ledger)
    ]
    # A command that is running may have added to the ledger since it was read.
    if remains and read_ledger(folder).head == ledger.head:
        raise IntegrityError(
            f"{LEDGER} was cut or deleted: it has no record of {', '.join(remains)}.",
            "Restore it from version control or from the latest bundle's data/study folder. "
            "A new study needs a new folder, and another study's bundle does not belong in this one.",
        )


def _tells_of_more(bundled: bytes, ledger: Ledger) -> bool:
    """Whether a bundle's ledger is a sound chain that this one does not continue. A damaged one is for `audit`."""
    if ledger.content.startswith(bundled):
        return False
    try:
        parse_ledger(bundled)
    except IntegrityError:
        return False
    return True


def no_study(folder: Path) -> IntegrityError:
    """The error for a folder that is not a study."""
    return IntegrityError(f"There is no {PROTOCOL} in {folder}.", "Name a study with --study, or run `prereg init`.")
