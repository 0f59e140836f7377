"""Makes commands meet kills, full disks and each other, and checks what must be true of the study afterwards.

Each command runs in a fork of a process that has already imported everything, so that a fault lands in the command's
own work. `PYTHONPATH=tests python -m support.faults FOLDER COUNT [SCENARIO...]` tries COUNT random kills of each of
`support.fault_scenarios`, both faults at every kind of write, limits on the size of a file, and a race.
"""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import PreregError, Study, audit

from support import NoteCollector
from support.clocks import SECRET
from support.fault_scenarios import SCENARIOS

# A forked command's exit status, if it is not killed.
SUCCEEDED = 0
CLEAR_ERROR = 1
UNEXPECTED_ERROR = 70

_WRITES = ("fsync", "replace", "rename")
_LOST_BYTES = 20
_SECONDS_TO_CLEAR_UP = 20


class FaultRig:
    """Makes copies of one scenario's study, runs its command on them in forks, and checks what is left."""

    def __init__(self, folder, make_scenario):
        (folder / "original").mkdir(parents=True)
        self.folder = folder
        self.scenario = make_scenario(folder / "original")
        self._original = folder / "original/study"
        self._numbers = itertools.count()
        # This also imports everything that the forks will need.
        study = self.new_study()
        self.writes = _kinds_of_write(partial(self.scenario.command, study))
        self._expected = self.scenario.outcome(study)

    def new_study(self):
        """A copy of the study, beside a folder for its command's temporary files."""
        place = self.folder / str(next(self._numbers))
        (place / "temporary").mkdir(parents=True)
        folder = shutil.copytree(self._original, place / "study")
        return Study(folder, watcher=NoteCollector(), clock=self.scenario.clock)

    def fork(self, study, prepare=lambda: None):
        """Start a child that calls `prepare` and then runs the command. Returns the child's process id."""
        temporary = str(study.folder.with_name("temporary"))

        def set_up():
            tempfile.tempdir = temporary
            prepare()

        return forked(partial(self.scenario.command, study), set_up)

    def check_recovery(self, study):
        """Assert that a study whose command met a fault is sound, and that repeating the command completes it.

        Returns the kind of the last event that was recorded before the fault. The study is deleted.
        """
        ledger_path = study.folder / "ledger.jsonl"
        recorded = _whole_lines(ledger_path)
        kinds = [json.loads(line)["event"]["kind"] for line in recorded.splitlines()]

        # The fault does not look like tampering, no partial bundle is in view, and the user is told of an open run.
        status = study.status()
        assert status.state != "tampered", status.problems
        unfinished = any(attempt.end is None for attempt in _attempts(study.folder).values())
        assert unfinished == any("unfinished" in note for note in status.notes)
        for bundle in study.folder.glob("runs/*"):
            assert audit(bundle).consistent
        _assert_nothing_is_lost(self._original, study.folder)

        with suppress(PreregError if self.scenario.only_once else ()):
            self.scenario.command(study)
        assert self.scenario.outcome(study) == self._expected
        assert unfinished == any("never finished" in note for note in study.watcher.notes)
        assert _whole_lines(ledger_path).startswith(recorded)
        _assert_nothing_is_lost(self._original, study.folder)
        _assert_bundles_match_ledger(self._original, study.folder)
        _assert_no_litter(study.folder)

        shutil.rmtree(study.folder.parent)
        return kinds[-1] if kinds else "nothing"


def forked(command, prepare=lambda: None):
    """Start a child that calls `prepare` and then `command`. Returns its process id."""
    pid = os.fork()
    if pid:
        return pid
    status = UNEXPECTED_ERROR
    try:
        prepare()
        command()
        status = SUCCEEDED
    except PreregError:
        status = CLEAR_ERROR
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _whole_lines(path):
    """A file's bytes up to its last newline, which leaves out a line that a fault cut short."""
    if not path.exists():
        return b""
    return path.read_bytes().rpartition(b"\n")[0]


def _attempts(folder):
    """A study's runs by name, from a ledger whose entries must be in order."""
    ledger = read_ledger(folder)
    if not ledger.entries:
        return {}
    state = StudyState(ledger)
    assert not state.disorder
    return state.attempts


def _assert_nothing_is_lost(original, folder):
    """Whatever the study held is still somewhere in it, and the secret is nowhere. Only the ledger has grown."""
    contents = {path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    for path in original.rglob("*"):
        if path.is_file() and not path.name.startswith("ledger"):
            assert path.read_bytes() in contents, path
    assert _whole_lines(folder / "ledger.jsonl").startswith(_whole_lines(original / "ledger.jsonl"))
    assert not any(SECRET.encode() in content for content in contents)


def _assert_bundles_match_ledger(original, folder):
    """Each run that has finished since the study was copied has its bundle, and no other run has one."""
    earlier = _attempts(original)
    for run, attempt in _attempts(folder).items():
        if run not in earlier:
            assert (folder / "runs" / run).is_dir() == (attempt.end.kind == "result")


def _assert_no_litter(folder):
    """No half-written bundle stays in the study, and no copy of its code among the temporary files."""
    assert not list(folder.glob(".prereg/staging/*"))
    deadline = time.monotonic() + _SECONDS_TO_CLEAR_UP
    while any(folder.with_name("temporary").glob("prereg-code-*/*")):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def exit_status(pid):
    """Wait for a child, and return its exit status, or minus the signal that killed it."""
    _, wait_status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(wait_status)


def kill(*_):
    """A fault: the process dies at once."""
    os.kill(os.getpid(), signal.SIGKILL)


def full_disk(target, *_):
    """A fault: the disk is full. If `target` is the descriptor of a file, its last bytes do not arrive."""
    if isinstance(target, int):
        file = os.fstat(target)
        if file.st_size > _LOST_BYTES and not stat.S_ISDIR(file.st_mode):
            os.ftruncate(target, file.st_size - _LOST_BYTES)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def inject(fault, first_write):
    """Patch `os` so that the fault strikes at this write or rename, counted from 0, and at every later one."""
    writes = itertools.count()

    def faulty(real_function, *arguments):
        if next(writes) >= first_write:
            fault(*arguments)
        return real_function(*arguments)

    for name in _WRITES:
        setattr(os, name, partial(faulty, getattr(os, name)))


def _kinds_of_write(command):
    """Run a command, and return the numbers of its writes, but for those in the middle of a bundle's files.

    Those files are written by threads, all in the same way.
    """
    by_thread = []

    def noted(real_function, *arguments):
        by_thread.append(threading.current_thread() is not threading.main_thread())
        return real_function(*arguments)

    with mock.patch.multiple(os, **{name: partial(noted, getattr(os, name)) for name in _WRITES}):
        command()
    padded = [False, *by_thread, False]
    return [number for number in range(len(by_thread)) if not all(padded[number : number + 3])]


def at_each_write(rig, fault, write_numbers):
    """Inject the fault at each of these writes in turn, and yield what `check_recovery` returns."""
    for number in write_numbers:
        study = rig.new_study()
        status = exit_status(rig.fork(study, partial(inject, fault, number)))
        assert status == (-signal.SIGKILL if fault is kill else CLEAR_ERROR), number
        yield rig.check_recovery(study)


def with_little_room(rig, sizes):
    """Let no file grow past each of these sizes in turn, and yield what `check_recovery` returns if the command fails.

    The operating system itself refuses, so this reaches temporary files and other processes too.
    """
    import resource

    for size in sizes:
        study = rig.new_study()
        status = exit_status(rig.fork(study, partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))))
        assert status in (SUCCEEDED, CLEAR_ERROR), size
        if status == CLEAR_ERROR:
            yield rig.check_recovery(study)


def random_kills(rig, count, seed=0):
    """Kill the command at random moments until `count` kills have landed, and yield what `check_recovery` returns."""
    study = rig.new_study()
    began = time.monotonic()
    assert exit_status(rig.fork(study)) == SUCCEEDED
    command_seconds = time.monotonic() - began

    rng = random.Random(seed)
    landed = 0
    while landed < count:
        study = rig.new_study()
        pid = rig.fork(study)
        time.sleep(rng.uniform(0, command_seconds))
        os.kill(pid, signal.SIGKILL)
        if exit_status(pid) == -signal.SIGKILL:
            landed += 1
            yield rig.check_recovery(study)


def race(rig, count):
    """Start the command several times at once. All must succeed, unless it can take effect only once."""
    study = rig.new_study()
    pids = [rig.fork(study) for _ in range(count)]
    statuses = set(map(exit_status, pids))
    assert statuses == {SUCCEEDED} or (rig.scenario.only_once and statuses == {SUCCEEDED, CLEAR_ERROR})
    return rig.check_recovery(study)


def main(folder, kill_count, names):
    """Print how often each command recovered from each point."""
    for scenario in SCENARIOS:
        if names and scenario.__name__ not in names:
            continue
        rig = FaultRig(folder / scenario.__name__, scenario)
        campaigns = {
            "kills at writes": at_each_write(rig, kill, rig.writes),
            "full disks": at_each_write(rig, full_disk, rig.writes),
            "little room": with_little_room(rig, [10, 1_000, 10_000]),
            "random kills": random_kills(rig, kill_count),
            "races": (race(rig, count) for count in [3]),
        }
        for name, recoveries in campaigns.items():
            print(scenario.__name__, name, dict(Counter(recoveries)), flush=True)  # noqa: T201


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
