"""`interim` and `export --to-date` leave a true record when several start at once."""

import os
from functools import partial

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


@pytest.fixture
def life(tmp_path):
    life = rising_life(tmp_path / "study", strategies={"trend": LIVE}, switches=[])
    life.at("2019-01-31").decide(weights={"AAA": 1})
    return life.at("2019-02-15")


def to_date(life, path):
    return export(path, study=life.study.folder, to_date=True)


def test_looks_and_exports_at_once_take_turns(life, tmp_path):
    look(life)
    paths = [tmp_path / f"record-{number}.zip" for number in range(2)]
    commands = [partial(look, life), partial(look, life), *(partial(to_date, life, path) for path in paths)]
    children = [faults.forked(command) for command in commands]
    assert [faults.exit_status(child) for child in children] == [faults.SUCCEEDED] * 4
    assert not StudyState(parse_ledger(life.ledger)).disorder
    assert len(list(life.study.folder.glob("runs/*"))) == 3
    assert all(audit(path).consistent for path in paths)
