"""One writer at a time in a study, each of which first clears up after any that was killed."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from prereg.artifacts.bundle.packing import write_folder
from prereg.protocol.errors import DiskError, IntegrityError, UsageError, disk_errors
from prereg.protocol.folder import LEDGER, PRIVATE, PROTOCOL, RUNS, STAGING, write_atomically
from prereg.protocol.freezing import settle_lock
from prereg.protocol.ledger.chain import Ledger
from prereg.protocol.ledger.events import Failure, Refusal, Result
from prereg.protocol.ledger.state import CLOCK_SLACK, StudyState
from prereg.protocol.ledger.storage import Clock, FileLedger, MemoryLedger
from prereg.protocol.verification import check_remains, no_study
from prereg.runner.progress import Watcher

KILLED = "it was killed, or the machine stopped, before it finished"


@contextmanager
def exclusive(folder: Path, clock: Clock, watcher: Watcher) -> Iterator[FileLedger]:
    """Wait for the study, and give its log. The operating system frees the lock of a process that dies."""
    if not (folder / PROTOCOL).is_file() and not (folder / LEDGER).is_file():
        raise no_study(folder)
    with disk_errors(), _locked(folder, watcher):
        if not (folder / PRIVATE / ".gitignore").is_file():
            write_atomically(folder / PRIVATE / ".gitignore", b"*\n")
        log = FileLedger(folder, clock)
        # Nothing may be added to a ledger that was cut, or restoring it would lose that.
        check_remains(folder, log.ledger)
        _check_clock(log)
        _recover(log, watcher)
        yield log


@contextmanager
def _locked(folder: Path, watcher: Watcher) -> Iterator[None]:
    (folder / PRIVATE).mkdir(exist_ok=True)
    lock = FileLock(folder / PRIVATE / "busy")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        watcher.note("Waiting for another prereg command in this study to finish.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _check_clock(log: FileLedger) -> None:
    """An entry dated before the one above it would fail every later audit."""
    if log.ledger.entries and (last := log.ledger.entries[-1].time) - (now := log.clock()) > CLOCK_SLACK:
        raise IntegrityError(
            f"This machine's clock says {now:%Y-%m-%d}, and the ledger's last entry is dated {last:%Y-%m-%d}.",
            "Correct the clock. Nothing was recorded.",
        )


@contextmanager
def refusals_logged(log: FileLedger, command: str) -> Iterator[None]:
    """Record a refusal of a frozen study."""
    try:
        yield
    except IntegrityError as error:
        if log.ledger.entries:
            with suppress(OSError):
                log.record(Refusal(command=command, reason=error.record))
        raise


def publish(log: MemoryLedger, run: str, ledger: Ledger, files: Mapping[str, bytes]) -> Path:
    """Stage a bundle, record its result, and only then move it into view."""
    staged = log.folder / STAGING / run
    try:
        write_folder(files, staged)
    except BaseException as error:
        shutil.rmtree(staged, ignore_errors=True)
        if isinstance(error, UsageError) and isinstance(error.__cause__, OSError):
            raise DiskError.of(error.__cause__) from error
        raise
    log.commit(ledger)
    return _move_into_view(log.folder, staged)


def _move_into_view(folder: Path, staged: Path) -> Path:
    (folder / RUNS).mkdir(exist_ok=True)
    return staged.rename(folder / RUNS / staged.name)


def _recover(log: FileLedger, watcher: Watcher) -> None:
    settle_lock(log)
    attempts = StudyState(log.ledger).attempts if log.ledger.entries else {}
    for staged in sorted((log.folder / STAGING).glob("*/")):
        if staged.name in attempts and isinstance(attempts[staged.name].end, Result):
            _move_into_view(log.folder, staged)
            watcher.note(f"Run {staged.name} had finished when it was stopped. Its bundle is now in {RUNS}/.")
        else:
            shutil.rmtree(staged)
    for run, attempt in attempts.items():
        if attempt.end is None:
            log.record(Failure(run=run, reason=KILLED))
            watcher.note(f"Run {run} never finished. The ledger now says so.")
