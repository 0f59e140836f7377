"""A study survives kills, a full disk, a read-only folder, other programs, and commands that start together."""

import os
import shutil
from functools import cache, partial
from pathlib import Path

import psutil
import pytest

from prereg.protocol.ledger.state import StudyState
from prereg.protocol.ledger.storage import read_ledger
from prereg.runner import IntegrityError, Watcher, audit

from support import fault_scenarios as scenarios
from support import saved, walks
from support.fault_scenarios import SCENARIOS
from support.faults import (
    CLEAR_ERROR,
    SUCCEEDED,
    FaultRig,
    at_each_write,
    exit_status,
    forked,
    full_disk,
    kill,
    race,
    random_kills,
    with_little_room,
)
from support.lifecycle import HELPER, events, own_study

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="the faults are played in forks"),
    pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning"),
]
NOBODY = 65534


@pytest.fixture(scope="module")
def rig_of(tmp_path_factory):
    """A function that gives a scenario's rig."""
    return cache(lambda scenario: FaultRig(tmp_path_factory.mktemp("faults"), scenario))


@pytest.mark.long
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_command_recovers_from_a_kill_and_from_a_full_disk(rig_of, scenario):
    rig = rig_of(scenario)
    assert list(at_each_write(rig, full_disk, [rig.writes[len(rig.writes) // 2]]))
    assert list(at_each_write(rig, kill, rig.writes[-1:]))


@pytest.mark.long
@pytest.mark.parametrize("fault", [kill, full_disk])
@pytest.mark.parametrize("scenario", [scenarios.adopt, scenarios.freeze_of_trials, scenarios.develop_in_a_clone])
def test_a_fault_at_any_write_loses_no_draft_and_no_trial(rig_of, scenario, fault):
    rig = rig_of(scenario)
    assert len(list(at_each_write(rig, fault, rig.writes))) >= 10


@pytest.mark.long
@pytest.mark.parametrize("scenario", [scenarios.run_of_a_grid, scenarios.interim])
def test_a_kill_at_each_stage_of_a_run(rig_of, scenario):
    rig = rig_of(scenario)
    assert {"retrieval", "result"} < set(at_each_write(rig, kill, rig.writes[::2]))


def test_a_kill_between_the_result_and_the_rename_is_completed(rig_of):
    rig = rig_of(scenarios.run)
    study = rig.new_study()
    exit_status(rig.fork(study, lambda: setattr(os, "rename", kill)))
    assert not list(study.folder.glob("runs/*"))
    assert any("will move" in note for note in study.status().notes)
    rig.scenario.command(study)
    assert "had finished" in study.watcher.notes[0]
    assert [audit(bundle).consistent for bundle in study.folder.glob("runs/*")] == [True, True]


@pytest.mark.long
@pytest.mark.parametrize("scenario", [scenarios.amend, scenarios.run, scenarios.develop])
def test_kills_at_random_moments(rig_of, scenario):
    assert len(list(random_kills(rig_of(scenario), 3))) == 3


@pytest.mark.long
@pytest.mark.parametrize("scenario", [scenarios.run, scenarios.decide_on_given_weights, scenarios.export_of_the_paper])
def test_a_write_that_the_system_refuses_gives_a_clear_error(rig_of, scenario):
    assert list(with_little_room(rig_of(scenario), [100]))


@pytest.mark.long
@pytest.mark.parametrize("scenario", [scenarios.freeze, scenarios.amend, scenarios.run])
def test_a_read_only_folder_gives_a_clear_error(rig_of, scenario):
    rig = rig_of(scenario)
    study = rig.new_study()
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
    status = exit_status(rig.fork(study, as_a_reader))
    for path in paths:
        path.chmod(0o755)
    assert status == CLEAR_ERROR
    rig.check_recovery(study)


@pytest.mark.long
def test_eight_runs_at_once(rig_of):
    rig = rig_of(scenarios.run)
    study = rig.new_study()
    pids = [rig.fork(study) for _ in range(8)]
    assert [exit_status(pid) for pid in pids] == [SUCCEEDED] * 8
    assert [event.kind for event in events(study.folder)] == ["freeze", *["start", "retrieval", "result"] * 8]
    assert len(list(study.folder.glob("runs/*"))) == 8
    assert not StudyState(read_ledger(study.folder)).disorder


@pytest.mark.long
def test_eight_freezes_at_once(rig_of):
    rig = rig_of(scenarios.freeze)
    study = rig.new_study()
    pids = [rig.fork(study) for _ in range(8)]
    assert sorted(exit_status(pid) for pid in pids) == [SUCCEEDED] + [CLEAR_ERROR] * 7
    assert study.verify().current.lock.version == 1


@pytest.mark.long
@pytest.mark.parametrize(
    "scenario",
    [scenarios.develop, scenarios.adopt, scenarios.export_of_the_plan, scenarios.reproduce_with_a_report],
)
def test_a_command_races_itself(rig_of, scenario):
    assert race(rig_of(scenario), 3)


@pytest.mark.long
def test_trials_are_listed_adopted_and_sealed_while_others_are_made(rig_of):
    rig = rig_of(scenarios.develop_in_a_clone)
    study = rig.new_study()
    commands = [partial(rig.scenario.command, study), partial(study.adopt, 1), study.freeze]
    pids = [forked(command) for command in commands]
    while len(study.trials()) < 2 and any(map(is_running, pids)):
        assert study.trials().missing == 0
    assert [exit_status(pid) for pid in pids] == [SUCCEEDED] * 3
    assert rig.check_recovery(study) == "freeze"


def is_running(pid):
    return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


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
