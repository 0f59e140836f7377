"""A study survives kills, a full disk, a read-only folder, other programs, and runs that start together."""

import itertools
import os
import shutil

import pytest

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import IntegrityError, Watcher, audit

from support.faults import COMMANDS, Stage, at_each_write, exit_status, full_disk, kill, random_kills
from support.lifecycle import HELPER, events, own_study

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the faults are played in forks"),
    pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning"),
]
NOBODY = 65534


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    return Stage(tmp_path_factory.mktemp("faults"))


@pytest.mark.parametrize("fault", [kill, full_disk])
@pytest.mark.parametrize("command", ["freeze", "amend"])
def test_a_fault_at_the_writes_of_a_freeze(stage, command, fault):
    assert len(set(at_each_write(stage, command, fault, itertools.count(command == "amend", 2)))) == 2


@pytest.mark.parametrize("fault", [kill, full_disk])
def test_a_fault_at_the_writes_of_a_run(stage, fault):
    assert len(set(at_each_write(stage, "run", fault, [0, 1, 2, 3, 20]))) == 3 - (fault is kill)


def test_a_kill_between_the_result_and_the_rename_is_completed(stage):
    study = stage.study("run")
    exit_status(stage.start(study, "run", lambda: setattr(os, "rename", kill)))
    assert not list(study.folder.glob("runs/*")) and any("will move" in note for note in study.status().notes)
    stage.do(study, "run")
    assert "had finished" in study.watcher.notes[0]
    assert [audit(bundle).consistent for bundle in study.folder.glob("runs/*")] == [True, True]


@pytest.mark.parametrize("command", COMMANDS)
def test_kills_at_random_moments(stage, command):
    assert len(list(random_kills(stage, command, 3))) == 3


@pytest.mark.parametrize("command", COMMANDS)
def test_a_read_only_folder_gives_a_clear_error(stage, command):
    study = stage.study(command)
    paths = [study.folder, *study.folder.rglob("*")]

    def as_a_reader():
        # Whatever the folders above allow, the study itself can be read.
        os.chdir(study.folder)
        study.folder = type(study.folder)()
        if os.getuid() == 0:
            os.setuid(NOBODY)
        if study.status().state == "tampered":
            os._exit(71)

    for path in paths:
        path.chmod(0o555)
    status = exit_status(stage.start(study, command, as_a_reader))
    for path in paths:
        path.chmod(0o755)
    assert status == 1
    stage.check(study, command)


def test_eight_runs_at_once(stage):
    study = stage.study("run")
    assert [exit_status(pid) for pid in [stage.start(study, "run") for _ in range(8)]] == [0] * 8
    assert [event.kind for event in events(study.folder)] == ["freeze", *["start", "retrieval", "result"] * 8]
    assert len(list(study.folder.glob("runs/*"))) == 8 and not StudyState(read_ledger(study.folder)).disorder


def test_eight_freezes_at_once(stage):
    study = stage.study("freeze")
    assert sorted(exit_status(pid) for pid in [stage.start(study, "freeze") for _ in range(8)]) == [0, *[1] * 7]
    assert study.verify().current.lock.version == 1


class Meddler(Watcher):
    """Acts in the middle of a run, when a stale price is flagged."""

    def __init__(self, act):
        self.act = act

    def note(self, text):
        self.act()


def meddled(tmp_path, act):
    from support import saved, walks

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
