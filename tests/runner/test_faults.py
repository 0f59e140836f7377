"""A study survives kills, a full disk, a read-only folder, other programs, and runs that start together."""

import itertools
import os
import shutil
from pathlib import Path

import pytest

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import IntegrityError, Watcher, audit

from support import saved, walks
from support.faults import (
    CLEAR_ERROR,
    COMMANDS,
    SUCCEEDED,
    FaultRig,
    at_each_write,
    exit_status,
    full_disk,
    kill,
    random_kills,
)
from support.lifecycle import HELPER, events, own_study

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the faults are played in forks"),
    pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning"),
]
NOBODY = 65534


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return FaultRig(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("fault", [kill, full_disk])
@pytest.mark.parametrize(("command", "first_write"), [("freeze", 0), ("amend", 1)])
@pytest.mark.long
def test_a_fault_at_the_writes_of_a_freeze(rig, command, first_write, fault):
    every_other_write = itertools.count(first_write, 2)
    assert len(set(at_each_write(rig, command, fault, every_other_write))) == 2


@pytest.mark.parametrize(("fault", "distinct_last_events"), [(kill, 2), (full_disk, 3)])
@pytest.mark.long
def test_a_fault_at_the_writes_of_a_run(rig, fault, distinct_last_events):
    # The first two writes cache the rule's tape of simulated prices, before the run starts.
    assert list(at_each_write(rig, "run", fault, [0])) == ["run after freeze"]
    assert len(set(at_each_write(rig, "run", fault, [2, 3, 4, 5, 26]))) == distinct_last_events


def test_a_kill_between_the_result_and_the_rename_is_completed(rig):
    study = rig.study_before("run")
    exit_status(rig.fork(study, "run", lambda: setattr(os, "rename", kill)))
    assert not list(study.folder.glob("runs/*"))
    assert any("will move" in note for note in study.status().notes)
    rig.execute(study, "run")
    assert "had finished" in study.watcher.notes[0]
    assert [audit(bundle).consistent for bundle in study.folder.glob("runs/*")] == [True, True]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.long
def test_kills_at_random_moments(rig, command):
    assert len(list(random_kills(rig, command, 3))) == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_only_folder_gives_a_clear_error(rig, command):
    study = rig.study_before(command)
    paths = [study.folder, *study.folder.rglob("*")]

    def as_a_reader():
        # Whatever the folders above allow, the study itself can be read.
        os.chdir(study.folder)
        study.folder = Path()
        if os.getuid() == 0:
            os.setuid(NOBODY)
        if study.status().state == "tampered":
            os._exit(71)

    for path in paths:
        path.chmod(0o555)
    status = exit_status(rig.fork(study, command, as_a_reader))
    for path in paths:
        path.chmod(0o755)
    assert status == CLEAR_ERROR
    rig.check_recovery(study, command)


def test_eight_runs_at_once(rig):
    study = rig.study_before("run")
    pids = [rig.fork(study, "run") for _ in range(8)]
    assert [exit_status(pid) for pid in pids] == [SUCCEEDED] * 8
    assert [event.kind for event in events(study.folder)] == ["freeze", *["start", "retrieval", "result"] * 8]
    assert len(list(study.folder.glob("runs/*"))) == 8
    assert not StudyState(read_ledger(study.folder)).disorder


def test_eight_freezes_at_once(rig):
    study = rig.study_before("freeze")
    pids = [rig.fork(study, "freeze") for _ in range(8)]
    assert sorted(exit_status(pid) for pid in pids) == [SUCCEEDED] + [CLEAR_ERROR] * 7
    assert study.verify().current.lock.version == 1


class Meddler(Watcher):
    """Acts in the middle of a run, when a stale price is flagged."""

    def __init__(self, act):
        self.act = act

    def note(self, text):
        self.act()


def meddled(tmp_path, act):
    """A study that calls `act` in the middle of a run, and the prices to run it on."""
    frame = walks()
    frame.iloc[100:140, 0] = frame.iloc[99, 0]
    return own_study(tmp_path / "study", watcher=Meddler(act)), saved(frame, tmp_path / "prices.csv")


def test_a_ledger_that_git_reverts_during_a_run_can_be_restored(tmp_path):
    ledger = tmp_path / "study/ledger.jsonl"
    study, prices = meddled(tmp_path, lambda: ledger.write_bytes(committed))
    committed = ledger.read_bytes()
    with pytest.raises(IntegrityError, match="Another program changed"):
        study.run(data=prices, jobs=1)
    shutil.copy(study.folder / ".prereg/ledger-copy.jsonl", ledger)
    assert any("unfinished" in note for note in study.status().notes)


def test_edits_and_a_clean_during_a_run_change_nothing(tmp_path):
    def act():
        shutil.rmtree(tmp_path / "study/.prereg")
        (tmp_path / "study/helper.py").write_bytes(b"raise SystemExit\n")

    study, prices = meddled(tmp_path, act)
    assert audit(study.run(data=prices, jobs=1).path).consistent
    (study.folder / "helper.py").write_bytes(HELPER.encode())
    assert study.status().state == "finished"
