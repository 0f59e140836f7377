"""The names of the files in a study's folder, how they are hashed, and how they are written to survive a crash."""

import errno
import hashlib
import os
from pathlib import Path

PROTOCOL = "protocol.json"
PROSE = "PREREGISTRATION.md"
LOCK = "protocol.lock"
LEDGER = "ledger.jsonl"
FROZEN = "frozen"
"""Holds a copy of each frozen version's files."""
RUNS = "runs"
"""Holds each run's bundle of results."""
TRIALS = "trials"
"""Holds the record of each development trial."""

PRIVATE = ".prereg"
"""Holds working files, which stay on this machine."""
LEDGER_COPY = f"{PRIVATE}/ledger-copy.jsonl"
"""A second copy of the ledger, which shows if the first is cut short."""
NEXT_LOCK = f"{PRIVATE}/next.lock"
"""The lock of a freeze in progress. It replaces `LOCK` once the ledger has recorded the freeze."""
STAGING = f"{PRIVATE}/staging"
"""Where a run's bundle is built, before it is moved to `RUNS`."""
_CANNOT_SYNC_FOLDERS = {
    errno.EINVAL,
    errno.ENOTSUP,
    errno.EOPNOTSUPP,
    errno.ENOSYS,
    errno.EACCES,
    errno.EPERM,
    errno.EBADF,
}
"""How Windows, and some network and FUSE filesystems, decline to open or to sync a folder."""


def frozen_path(version: int, name: str) -> str:
    """Return where a frozen version's copy of a file is kept, relative to the study's folder."""
    return f"{FROZEN}/v{version}/{name}"


def bundle_folder(study: Path, name: str) -> Path | None:
    """Return where a study keeps the bundle of this name, or None if it has none."""
    # A run that was killed just after its result still has its bundle in the staging folder.
    for path in (study / RUNS / name, study / STAGING / name):
        if path.is_dir():
            return path
    return None


def sha256(content: bytes | memoryview) -> str:
    """Return the SHA-256 hash in hexadecimal, as `sha256sum` prints it."""
    return hashlib.sha256(content).hexdigest()


def file_sha256(path: Path) -> str:
    """Return a file's SHA-256 hash in hexadecimal, without holding the file in memory."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_if_present(path: Path) -> bytes | None:
    """Return a file's bytes, or None if there is no regular file at this path."""
    return path.read_bytes() if path.is_file() else None


def write_durably(path: Path, content: bytes, *, at: int = 0) -> None:
    """Keep a file's first `at` bytes, replace the rest with `content`, and wait until that is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.truncate(at)
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file with all of `content`. If this is interrupted, the file keeps its old content."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        write_durably(partial, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's entries are on the disk, where the filesystem offers that. A failing disk still raises."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC_FOLDERS:
            raise
