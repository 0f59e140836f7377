"""Where things live in a study's folder, and how they are written so that a kill loses nothing."""

import hashlib
import os
from pathlib import Path

PROTOCOL = "protocol.json"
PROSE = "PREREGISTRATION.md"
LOCK = "protocol.lock"
LEDGER = "ledger.jsonl"
FROZEN = "frozen"
RUNS = "runs"
PRIVATE = ".prereg"
LEDGER_COPY = f"{PRIVATE}/ledger-copy.jsonl"
NEXT_LOCK = f"{PRIVATE}/next.lock"
STAGING = f"{PRIVATE}/staging"
REHEARSAL_PREFIX = "rehearsal-"


def frozen_path(version: int, name: str) -> str:
    """Where one version's copy of a file is kept."""
    return f"{FROZEN}/v{version}/{name}"


def sha256(content: bytes | memoryview) -> str:
    """The hash as `sha256sum` prints it."""
    return hashlib.sha256(content).hexdigest()


def file_sha256(path: Path) -> str:
    """The hash of a file that may be too large to hold."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_if_present(path: Path) -> bytes | None:
    """A regular file's bytes, or None."""
    return path.read_bytes() if path.is_file() else None


def write_durably(path: Path, content: bytes, *, at: int = 0) -> None:
    """Make `content` the file's end from byte `at` on, and wait for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.truncate(at)
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file with all of `content`, or leave it as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        write_durably(partial, content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
