"""Checks a study's folder against its ledger and its locks. This is the one place where a study becomes trusted."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prereg.protocol.changes import file_changes, pinned_changes
from prereg.protocol.errors import IntegrityError
from prereg.protocol.file_names import recorded_path
from prereg.protocol.folder import (
    LEDGER,
    LOCK,
    NEXT_LOCK,
    PROTOCOL,
    RUNS,
    file_sha256,
    frozen_path,
    read_if_present,
)
from prereg.protocol.ledger.chain import Ledger, parse_ledger
from prereg.protocol.ledger.events import Change
from prereg.protocol.ledger.storage import read_ledger
from prereg.protocol.lock import FrozenVersion, read_versions, version_changes
from prereg.protocol.run_kinds import RUN_KINDS


@dataclass(frozen=True)
class VerifiedProtocol:
    """A study whose files are, byte for byte, its latest frozen version. Only `verify` makes one."""

    folder: Path
    versions: tuple[FrozenVersion, ...]
    version_changes: tuple[Change, ...]
    """How the installed software differs from the lock's. A run records this, and goes on."""

    @property
    def current(self) -> FrozenVersion:
        """The version that runs."""
        return self.versions[-1]

    def __repr__(self) -> str:
        return f"VerifiedProtocol({self.current.lock!r})"


def verify(folder: Path, ledger: Ledger) -> VerifiedProtocol:
    """Check a study's working files against its lock and ledger. It parses no price and writes nothing."""
    versions = intact_versions(folder, ledger)
    current = versions[-1]
    changes = [str(change) for change in drift(folder, current)]
    if changes:
        raise IntegrityError(
            "\n  ".join([f"The study differs from its frozen version {current.lock.version}:", *changes]),
            f"Restore it from {frozen_path(current.lock.version, '')}, or accept the edits with "
            '`prereg amend --reason "..."`.',
            record="; ".join(changes),
        )
    broken_pins = version_changes(current.lock.pins)
    if broken_pins:
        listing = "; ".join(f"{pin.what} is pinned to {pin.before}, found {pin.after}" for pin in broken_pins)
        raise IntegrityError(f"{listing}.", "Install the pinned versions, or amend `pins`.", record=listing)
    return VerifiedProtocol(folder, versions, version_changes(current.lock.versions))


def drift(folder: Path, version: FrozenVersion) -> list[Change]:
    """How the working files differ from a frozen version. A clone may lack the pinned prices, and that is no drift."""
    working = {}
    for name in version.files:
        content = read_if_present(folder / name)
        if content is not None:
            working[name] = content
    paths = {name: recorded_path(folder, name) for name in version.lock.pinned_prices}
    hashed = {name: file_sha256(path) for name, path in paths.items() if path.is_file()}
    pinned = {name: version.lock.pinned_prices[name] for name in hashed}
    return file_changes(version.files, working) + pinned_changes(pinned, hashed)


def intact_versions(folder: Path, ledger: Ledger) -> tuple[FrozenVersion, ...]:
    """Every frozen version, once the ledger, the lock and the kept copies agree. The working files may differ."""
    check_remains(folder, ledger)
    if not ledger.entries:
        if not (folder / PROTOCOL).is_file():
            raise no_study(folder)
        raise IntegrityError("The study is not frozen.", "Run `prereg freeze`.")
    versions = read_versions(lambda name: read_if_present(folder / name), ledger)
    latest = versions[-1]
    # A lock that the ledger already names may still be waiting to be moved into place.
    waiting = read_if_present(folder / NEXT_LOCK)
    in_place = read_if_present(folder / LOCK)
    if latest.lock_content not in (waiting, in_place):
        fault = f"{LOCK} was deleted" if in_place is None else f"{LOCK} is not the one in the ledger"
        remedy = f"Restore it from {frozen_path(latest.lock.version, LOCK)}. A study is frozen only once."
        raise IntegrityError(f"{fault}.", remedy, record=fault)
    return versions


def check_remains(folder: Path, ledger: Ledger) -> None:
    """Refuse a ledger that was cut or deleted, as shown by a lock or a bundle of which it has no record."""
    unrecorded = [*_unrecorded_locks(folder, ledger), *_unrecorded_bundles(folder, ledger)]
    # A command that is running may have added to the ledger since it was read.
    if unrecorded and read_ledger(folder).head == ledger.head:
        raise IntegrityError(
            f"{LEDGER} was cut or deleted: it has no record of {', '.join(unrecorded)}.",
            "Restore it from version control or from the latest bundle's data/study folder. "
            "A new study needs a new folder, and another study's bundle does not belong in this one.",
        )


def _unrecorded_locks(folder: Path, ledger: Ledger) -> list[str]:
    """The locks of versions past the ledger's last. One that a killed freeze left waiting does not count."""
    recorded = len(ledger.lock_events)
    candidates = [frozen_path(recorded + 1, LOCK)]
    if not recorded:
        candidates.append(LOCK)
    waiting = read_if_present(folder / NEXT_LOCK)
    return [name for name in candidates if read_if_present(folder / name) not in (None, waiting)]


def _unrecorded_bundles(folder: Path, ledger: Ledger) -> Iterator[str]:
    """The bundles whose own copy of the ledger is a sound chain that this one does not continue."""
    for path in sorted(folder.glob(f"{RUNS}/*/data/study/{LEDGER}")):
        run = path.parents[2].name
        if any(run.startswith(f"{kind.name}-") for kind in RUN_KINDS.values() if not kind.needs_freeze):
            continue
        bundled = path.read_bytes()
        if ledger.content.startswith(bundled):
            continue
        try:
            parse_ledger(bundled)
        except IntegrityError:
            continue  # A damaged bundle is for `audit` to report.
        yield f"{RUNS}/{run}"


def no_study(folder: Path) -> IntegrityError:
    """The error for a folder that is not a study."""
    return IntegrityError(f"There is no {PROTOCOL} in {folder}.", "Name a study with --study, or run `prereg init`.")
