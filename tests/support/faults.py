"""Injects kills and full disks into a study's commands, and checks what must be true of the study afterwards.

Each command runs in a fork of a process that has already imported everything, so that a fault lands in the command's
own work. `PYTHONPATH=tests python -m support.faults FOLDER COUNT` tries COUNT random kills of each command, and both
faults at every write.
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
import time
from collections import Counter
from functools import partial
from pathlib import Path

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import PreregError, Watcher, audit

from support import saved, walks
from support.lifecycle import edit, own_study

COMMANDS = ("freeze", "amend", "run")
# A forked command's exit status, if it is not killed.
SUCCEEDED = 0
CLEAR_ERROR = 1
UNEXPECTED_ERROR = 70

_EVENT_OF_COMMAND = {"freeze": "freeze", "amend": "amendment"}
_LOST_BYTES = 20


class NoteCollector(Watcher):
    """Keeps the notes that commands give the user."""

    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


class FaultRig:
    """Makes copies of one small study, runs commands on them in forks, and checks what is left."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.prices = saved(walks(), folder / "prices.csv")
        self._study_numbers = itertools.count()
        # This run also imports everything that the forks will need.
        self.expected_summary = own_study(folder / "warm").run(data=self.prices, jobs=1).summary

    def study_before(self, command):
        """A new study that is ready for the command."""
        folder = self.folder / f"study-{next(self._study_numbers)}"
        study = own_study(folder, freeze=command != "freeze", watcher=NoteCollector())
        if command == "amend":
            edit(study, title="Amended")
        return study

    def execute(self, study, command):
        """Run the command in this process."""
        if command == "freeze":
            return study.freeze()
        if command == "amend":
            return study.amend("Why")
        return study.run(data=self.prices, jobs=1)

    def fork(self, study, command, prepare=lambda: None):
        """Start a child that calls `prepare` and then runs the command. Returns the child's process id."""
        return forked(partial(self.execute, study, command), prepare)

    def check_recovery(self, study, command):
        """Assert that a study whose command met a fault is sound and can be run, then delete it.

        Returns a label such as "run after start", which names the last event recorded before the fault.
        """
        ledger_path = study.folder / "ledger.jsonl"
        recorded = _whole_lines(ledger_path)
        kinds = [json.loads(line)["event"]["kind"] for line in recorded.splitlines()]

        # The fault does not look like tampering, and no partial bundle is in view.
        status = study.status()
        assert status.state != "tampered", status.problems
        for bundle in study.folder.glob("runs/*"):
            assert "result" in kinds
            assert audit(bundle).consistent

        # A freeze or an amendment either took effect or can be repeated.
        if command in _EVENT_OF_COMMAND and _EVENT_OF_COMMAND[command] not in kinds:
            self.execute(study, command)
        study.verify()

        # The user is told of a run that never ended, and the next run loses nothing that was recorded.
        unfinished = "start" in kinds and "result" not in kinds and "failure" not in kinds
        assert unfinished == any("unfinished" in note for note in status.notes)
        results = self.execute(study, "run")
        assert unfinished == any("never finished" in note for note in study.watcher.notes)
        assert results.summary.equals(self.expected_summary)
        assert ledger_path.read_bytes().startswith(recorded)
        _assert_bundles_match_ledger(study.folder)

        shutil.rmtree(study.folder)
        last_event = kinds[-1] if kinds else "nothing"
        return f"{command} after {last_event}"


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
    finally:
        os._exit(status)


def _whole_lines(path):
    """A file's bytes up to its last newline, which leaves out a line that a fault cut short."""
    if not path.exists():
        return b""
    return path.read_bytes().rpartition(b"\n")[0]


def _assert_bundles_match_ledger(folder):
    state = StudyState(read_ledger(folder))
    finished = {run for run, attempt in state.attempts.items() if attempt.end.kind == "result"}
    assert {bundle.name for bundle in folder.glob("runs/*")} == finished
    assert not state.disorder
    assert not list(folder.glob(".prereg/staging/*"))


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

    for name in ("fsync", "replace", "rename"):
        setattr(os, name, partial(faulty, getattr(os, name)))


def at_each_write(rig, command, fault, write_numbers):
    """Inject the fault at each of these writes in turn, and yield the label of each checked recovery.

    Stops at the first number that is beyond the command's last write.
    """
    expected_status = -signal.SIGKILL if fault is kill else CLEAR_ERROR
    for number in write_numbers:
        study = rig.study_before(command)
        status = exit_status(rig.fork(study, command, partial(inject, fault, number)))
        if status == SUCCEEDED:
            return
        assert status == expected_status
        yield rig.check_recovery(study, command)


def random_kills(rig, command, count, seed=0):
    """Kill the command at random moments until `count` kills have landed, and yield the label of each recovery."""
    study = rig.study_before(command)
    began = time.monotonic()
    assert exit_status(rig.fork(study, command)) == SUCCEEDED
    command_seconds = time.monotonic() - began

    rng = random.Random(seed)
    landed = 0
    while landed < count:
        study = rig.study_before(command)
        pid = rig.fork(study, command)
        time.sleep(rng.uniform(0, command_seconds))
        os.kill(pid, signal.SIGKILL)
        if exit_status(pid) == -signal.SIGKILL:
            landed += 1
            yield rig.check_recovery(study, command)


def main(folder, kill_count):
    """Print how often each command recovered from each point."""
    rig = FaultRig(folder)
    for command in COMMANDS:
        print("random kills", Counter(random_kills(rig, command, kill_count)), flush=True)  # noqa: T201
        for fault in (kill, full_disk):
            print(fault.__name__, Counter(at_each_write(rig, command, fault, itertools.count())), flush=True)  # noqa: T201


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
