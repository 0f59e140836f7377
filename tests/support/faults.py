"""Kills, full disks and read-only folders, and what must be true of a study after them.

Each command runs in a fork of a process that has already imported everything, so that a fault lands in the command's
own work. `PYTHONPATH=tests python -m support.faults FOLDER COUNT` plays COUNT more of each.
"""

import errno
import itertools
import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from pathlib import Path

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import PreregError, Watcher, audit

from support import saved, walks
from support.lifecycle import edit, own_study

COMMANDS = ("freeze", "amend", "run")


class Listener(Watcher):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


class Stage:
    """Studies that are each about to be frozen, amended or run."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.prices, self._count = folder, saved(walks(), folder / "prices.csv"), itertools.count()
        self.expected = own_study(folder / "warm").run(data=self.prices, jobs=1).summary

    def study(self, command):
        study = own_study(self.folder / f"study-{next(self._count)}", freeze=command != "freeze", watcher=Listener())
        if command == "amend":
            edit(study, title="Amended")
        return study

    def do(self, study, command):
        if command == "run":
            return study.run(data=self.prices, jobs=1)
        return study.freeze() if command == "freeze" else study.amend("Why")

    def start(self, study, command, prepare=lambda: None):
        """The child exits with 0, with 1 for a clear error, or with 70 for any other."""
        if pid := os.fork():
            return pid
        status = 70
        try:
            prepare()
            self.do(study, command)
            status = 0
        except PreregError:
            status = 1
        finally:
            os._exit(status)

    def check(self, study, command):
        """Nothing recorded is lost, no partial bundle is in view, and the next command says what happened."""
        path = study.folder / "ledger.jsonl"
        recorded = path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""
        kinds = [json.loads(line)["event"]["kind"] for line in recorded.splitlines()]
        status = study.status()
        assert status.state != "tampered", status.problems
        for bundle in study.folder.glob("runs/*"):
            assert "result" in kinds and audit(bundle).consistent
        if command != "run" and {"freeze": "freeze", "amend": "amendment"}[command] not in kinds:
            self.do(study, command)
        study.verify()
        unfinished = "start" in kinds and not {"result", "failure"} & set(kinds)
        assert unfinished == any("unfinished" in note for note in status.notes)
        results = self.do(study, "run")
        assert unfinished == any("never finished" in note for note in study.watcher.notes)
        assert results.summary.equals(self.expected) and path.read_bytes().startswith(recorded)
        history = StudyState(read_ledger(study.folder))
        finished = {run for run, attempt in history.attempts.items() if attempt.end.kind == "result"}
        assert {bundle.name for bundle in study.folder.glob("runs/*")} == finished and not history.disorder
        assert not list(study.folder.glob(".prereg/staging/*"))
        shutil.rmtree(study.folder)
        return f"{command} after {kinds[-1] if kinds else 'nothing'}"


def exit_status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def at_write(number, fault):
    """Makes the fault strike at the child's nth write or rename, and at all later ones."""

    def prepare():
        count = itertools.count()

        def wrap(name):
            real = getattr(os, name)
            setattr(os, name, lambda *arguments: (next(count) >= number and fault(*arguments)) or real(*arguments))

        for name in ("fsync", "replace", "rename"):
            wrap(name)

    return prepare


def kill(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def full_disk(target, *_):
    """The last bytes written do not arrive."""
    if isinstance(target, int) and (size := os.fstat(target).st_size) > 20 and not os.path.isdir(target):  # noqa: PTH112
        os.ftruncate(target, size - 20)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def at_each_write(stage, command, fault, numbers):
    """Yields what was last recorded when the fault struck, until the command outlives it."""
    for number in numbers:
        study = stage.study(command)
        status = exit_status(stage.start(study, command, at_write(number, fault)))
        if status == 0:
            return
        assert status == (-signal.SIGKILL if fault is kill else 1)
        yield stage.check(study, command)


def random_kills(stage, command, count, seed=0):
    """Yields once for each SIGKILL that landed while the command was at work."""
    study, began = stage.study(command), time.monotonic()
    assert exit_status(stage.start(study, command)) == 0
    longest, moments = time.monotonic() - began, random.Random(seed)
    while count:
        study = stage.study(command)
        pid = stage.start(study, command)
        time.sleep(moments.uniform(0, longest))
        os.kill(pid, signal.SIGKILL)
        if exit_status(pid) == -signal.SIGKILL:
            count -= 1
            yield stage.check(study, command)


if __name__ == "__main__":
    stage = Stage(Path(sys.argv[1]))
    for command in COMMANDS:
        print("random kills", Counter(random_kills(stage, command, int(sys.argv[2]))), flush=True)  # noqa: T201
        for fault in (kill, full_disk):
            print(fault.__name__, Counter(at_each_write(stage, command, fault, itertools.count())), flush=True)  # noqa: T201
