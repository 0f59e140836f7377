"""A kill, a full disk or a second command at once: `interim` and `export --to-date` leave a true record."""

import itertools
import os
import shutil
import signal
from functools import partial
from unittest.mock import Mock

import pytest

from prereg.protocol.ledger.chain import parse_ledger
from prereg.protocol.ledger.state import StudyState
from prereg.runner import audit, export

from support import faults
from support.live import LIVE
from support.looking import look, rising_life

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
STATUS_OF_FAULT = {faults.kill: -signal.SIGKILL, faults.full_disk: faults.CLEAR_ERROR}


@pytest.fixture
def life(tmp_path):
    life = rising_life(tmp_path / "study", strategies={"trend": LIVE}, switches=[])
    life.at("2019-01-31").decide(weights={"AAA": 1})
    return life.at("2019-02-15")


def to_date(life, path):
    return export(path, study=life.study.folder, to_date=True)


def writes_of(command, monkeypatch):
    """How many times a command syncs or renames a file."""
    spies = {name: Mock(wraps=getattr(os, name)) for name in ("fsync", "replace", "rename")}
    with monkeypatch.context() as patch:
        for name, spy in spies.items():
            patch.setattr(os, name, spy)
        command()
    return sum(spy.call_count for spy in spies.values())


def status_with(fault, write, command):
    status = faults.exit_status(faults.forked(command, partial(faults.inject, fault, write)))
    assert status in (faults.SUCCEEDED, STATUS_OF_FAULT[fault])
    return status


@pytest.mark.parametrize("fault", STATUS_OF_FAULT)
def test_an_interim_that_meets_a_fault_can_be_repeated(life, tmp_path, monkeypatch, fault):
    before = life.study.folder
    life.move_to(shutil.copytree(before, tmp_path / "undisturbed"))
    writes = writes_of(partial(look, life), monkeypatch)
    last_kinds = set()
    # The writes in the middle are the bundle's files, which are all alike.
    for write in (0, 2, 4, writes // 2, writes - 2, writes - 1):
        life.move_to(shutil.copytree(before, tmp_path / f"write-{write}"))
        assert status_with(fault, write, partial(look, life)) != faults.SUCCEEDED
        left = parse_ledger(life.ledger.rpartition(b"\n")[0] + b"\n")
        last_kind = left.entries[-1].event.kind
        assert life.study.status().state == "frozen"
        assert last_kind == "result" or not list(life.study.folder.glob("runs/*"))
        if last_kind not in last_kinds:
            last_kinds.add(last_kind)
            look(life)
            assert life.ledger.startswith(left.content)
            exported = to_date(life, tmp_path / f"record-{write}.zip")
            assert audit(exported.path).consistent
    assert "result" in last_kinds and len(last_kinds) >= 3


@pytest.mark.parametrize("fault", STATUS_OF_FAULT)
def test_an_export_that_meets_a_fault_leaves_no_part_of_a_record(life, tmp_path, fault):
    look(life)
    ledger = life.ledger
    path = tmp_path / "record.zip"
    for write in itertools.count():
        if status_with(fault, write, partial(to_date, life, path)) == faults.SUCCEEDED:
            break
        assert not path.exists()
    assert write > 0
    assert audit(path).consistent
    assert life.ledger == ledger


def test_looks_and_exports_at_once_take_turns(life, tmp_path):
    look(life)
    paths = [tmp_path / f"record-{number}.zip" for number in range(2)]
    commands = [partial(look, life), partial(look, life), *(partial(to_date, life, path) for path in paths)]
    children = [faults.forked(command) for command in commands]
    assert [faults.exit_status(child) for child in children] == [faults.SUCCEEDED] * 4
    assert not StudyState(parse_ledger(life.ledger)).disorder
    assert len(list(life.study.folder.glob("runs/*"))) == 3
    assert all(audit(path).consistent for path in paths)
