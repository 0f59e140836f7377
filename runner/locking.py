"""Lets one command at a time write to a study, and keeps the study sound if that command is killed.

`locked_study` takes the study's lock, and then finishes or discards whatever a killed command left behind.
`publish_bundle` writes a run's bundle in an order that makes this possible.
"""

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
from prereg.protocol.ledger.stamps import stamps_in
from prereg.protocol.ledger.state import CLOCK_SLACK, StudyState
from prereg.protocol.ledger.storage import Clock, FileLedger, MemoryLedger
from prereg.protocol.verification import check_remains, no_study
from prereg.runner.progress import Watcher

_KILLED_REASON = "it was killed, or the machine stopped, before it finished"


@contextmanager
def locked_study(folder: Path, clock: Clock, watcher: Watcher) -> Iterator[FileLedger]:
    """Wait until no other command is writing to the study in `folder`, and yield its ledger, ready for new entries.

    Raises:
        IntegrityError: The ledger has lost entries, or the clock is behind one of its timestamps.
        DiskError: The operating system refused a read or a write, here or inside the block.
    """
    if not (folder / PROTOCOL).is_file() and not (folder / LEDGER).is_file():
        raise no_study(folder)
    with disk_errors(), _file_lock(folder, watcher):
        ignore_file = folder / PRIVATE / ".gitignore"
        if not ignore_file.is_file():
            write_atomically(ignore_file, b"*\n")
        log = FileLedger(folder, clock)
        # Nothing may be added to a ledger that was cut short, or restoring it would lose the addition.
        check_remains(folder, log.ledger)
        _check_clock(log, watcher)
        _recover(log, watcher)
        yield log


@contextmanager
def refusals_logged(log: FileLedger, command: str) -> Iterator[None]:
    """If the block raises `IntegrityError` in a frozen study, record in the ledger that the command was refused."""
    try:
        yield
    except IntegrityError as error:
        if log.ledger.entries:
            with suppress(OSError):
                log.record(Refusal(command=command, reason=error.record))
        raise


def publish_bundle(log: MemoryLedger, run: str, ledger: Ledger, files: Mapping[str, bytes]) -> Path:
    """Write a run's bundle to a staging folder, record its result, and only then move the bundle into `runs/`.

    So a bundle in `runs/` is always whole, and always has its result in the ledger.

    Args:
        log: The study's ledger, which does not yet hold the result.
        run: The run's name, which the bundle's folder takes.
        ledger: The same entries, followed by the result.
        files: The bundle's content, by path.

    Returns:
        The bundle's folder.
    """
    staged = log.folder / STAGING / run
    try:
        write_folder(files, staged)
    except BaseException as error:
        shutil.rmtree(staged, ignore_errors=True)
        # `write_folder` blames the user's choice of folder, but the user did not choose this one.
        if isinstance(error, UsageError) and isinstance(error.__cause__, OSError):
            raise DiskError.of(error.__cause__) from error
        raise
    log.commit(ledger)
    return _move_to_runs(log.folder, staged)


@contextmanager
def _file_lock(folder: Path, watcher: Watcher) -> Iterator[None]:
    """Hold the study's lock, telling the user of any wait. The operating system frees it if this process dies."""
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


def _check_clock(log: FileLedger, watcher: Watcher) -> None:
    """Tell of a clock that is behind the ledger. Either may be the wrong one, unless a timestamp settles it."""
    if not log.ledger.entries:
        return
    now = log.clock()
    latest = max(entry.time for entry in log.ledger.entries)
    if latest - now <= CLOCK_SLACK:
        return
    from prereg.artifacts.timestamp import stamped_time

    for stamp in stamps_in(log.ledger):
        stamped = stamped_time(stamp.token, stamp.message)
        # An entry written after a stamp and dated before it would fail every audit, as backdated.
        if stamped - now > CLOCK_SLACK:
            fault = f"This machine's clock says {now:%Y-%m-%d}, and the ledger was timestamped on {stamped:%Y-%m-%d}."
            raise IntegrityError(fault, "Correct the clock. Nothing was recorded.")
    watcher.note(f"This machine's clock says {now:%Y-%m-%d}, and the ledger has an entry dated {latest:%Y-%m-%d}.")


def _recover(log: FileLedger, watcher: Watcher) -> None:
    """Clear up after a killed command: complete its freeze, move or delete its bundle, and record a run as failed."""
    settle_lock(log)
    attempts = StudyState(log.ledger).attempts if log.ledger.entries else {}
    finished = [attempt for attempt in attempts.values() if isinstance(attempt.end, Result)]
    logged = {name for attempt in finished for panel in attempt.start.panels for name in attempt.bundle_names(panel)}
    for staged in sorted((log.folder / STAGING).glob("*/")):
        run = staged.name
        if run in logged:
            _move_to_runs(log.folder, staged)
            watcher.note(f"Run {run} had finished when it was stopped. Its bundle is now in {RUNS}/.")
        else:
            shutil.rmtree(staged)
    for run, attempt in attempts.items():
        if attempt.end is None:
            log.record(Failure(run=run, reason=_KILLED_REASON))
            watcher.note(f"Run {run} never finished. The ledger now says so.")


def _move_to_runs(folder: Path, staged: Path) -> Path:
    (folder / RUNS).mkdir(exist_ok=True)
    return staged.rename(folder / RUNS / staged.name)
