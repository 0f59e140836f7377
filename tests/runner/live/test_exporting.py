"""`export --to-date`, and the ways to end a record at its peak and call it current."""

import json
import shutil
from datetime import date

import pytest

from prereg.protocol.errors import DataError, IntegrityError, UsageError
from prereg.runner import audit, export, reproduce

from support import cli
from support.clocks import SetClock
from support.forgery import audited, claim, said, with_ledger
from support.looking import caution, finish, look, rising_life

PEAK = "2019-06-28"
TODAY = "2019-09-30"
SESSIONS_SINCE = 64


@pytest.fixture
def life(tmp_path):
    """A study whose latest interim is at the peak, three months ago."""
    life = rising_life(tmp_path / "study")
    life.at_peak = look(life, PEAK)
    return life.at(TODAY)


def to_date(life, **options):
    return export(life.study.folder.parent / "record.zip", study=life.study.folder, to_date=True, **options)


def assert_counted(path):
    found = audit(path, clock=SetClock(f"{TODAY} 22:00"))
    assert found.consistent
    assert f"The record runs to {PEAK}" in caution(found, "Interim")
    assert (found.currency.sessions_since, found.currency.decisions_since) == (SESSIONS_SINCE, 3)
    assert f"ends 94 days ago, on {PEAK}" in repr(found)
    return found


def test_the_latest_interim_is_shipped_for_an_auditor_and_reproduces(life):
    latest = look(life)
    exported = to_date(life, for_auditor=True)
    assert (exported.runs, exported.runs_to, exported.pending) == ({"main": latest.path.name}, date(2019, 9, 30), ())
    found = audit(exported.path, clock=life.clock)
    assert found.headline == "internally consistent"
    assert str(found.currency).endswith("No session of its window has closed since.")
    assert caution(found, "Not current") is None
    assert reproduce(exported.path, data=life.download(), jobs=1).grade == "identical"


def test_a_look_that_was_interrupted_is_shown_and_the_one_before_it_is_shipped(life, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(life.watcher, "progress", interrupt)
    with pytest.raises(KeyboardInterrupt):
        look(life)
    found = assert_counted(to_date(life).path)
    assert f"goes on to {TODAY}" in caution(found, "Not current")
    assert "did not finish" in claim(found, "attempts").details[-1]


def test_a_finished_study_ships_its_final_run(life):
    final = finish(life)
    exported = to_date(life)
    assert (exported.runs, exported.runs_to) == ({"main": final.path.name}, None)
    assert audit(exported.path).currency is None


@pytest.mark.long
def test_the_commands_say_where_the_record_ends(life, tmp_path):
    with pytest.raises(UsageError, match="add --to-date"):
        export(tmp_path / "all.zip", study=life.study.folder)
    assert f"It runs to {PEAK}" in cli("export", tmp_path / "r.zip", "--to-date", cwd=life.study.folder).stdout
    currency = json.loads(cli("audit", tmp_path / "r.zip", "--json").stdout)["currency"]
    assert (currency["runs_to"], currency["decisions_since"], currency["window_is_over"]) == (PEAK, 12, True)


def test_cutting_the_prices_at_the_peak_is_refused(life):
    with pytest.raises(DataError, match=f"end on {PEAK}"):
        look(life, data=life.prices[:PEAK])


def test_an_interim_whose_entries_claim_a_later_day_fails_its_audit(life):
    def redate(entries):
        for entry in entries[1:]:
            entry["time"] = f"{TODAY}T22:00:00Z"

    found = audited(with_ledger(life.at_peak.bundle, redate))
    assert f"ends on {PEAK}, though the session of 2019-07-01 had closed" in said(found)


def test_turning_the_clock_back_is_counted_and_is_refused_once_the_ledger_has_gone_on(life):
    look(life, PEAK)
    assert_counted(to_date(life).path)
    life.at(TODAY).decide()
    with pytest.raises(IntegrityError, match=f"clock says {PEAK}"):
        look(life, PEAK)


def test_an_old_interim_is_shipped_with_the_commitments_that_came_after_it(life):
    for day in ("2019-07-31", "2019-08-30", TODAY):
        life.at(day).decide()
    found = assert_counted(to_date(life).path)
    assert f"{SESSIONS_SINCE} sessions after {PEAK}, for which it has 3 commitments" in caution(found, "Not current")
    assert found.currency.committed_since == 3


def test_an_old_interim_cannot_stand_in_for_the_latest_and_alone_is_counted(life):
    shutil.rmtree(look(life).path)
    with pytest.raises(IntegrityError, match="An earlier one never takes its place"):
        to_date(life)
    with pytest.raises(UsageError, match="always takes the study's latest"):
        to_date(life, bundle=life.at_peak.path)
    assert_counted(life.at_peak.path)


def test_cutting_the_ledger_at_the_peak_is_refused_and_with_every_trace_gone_is_counted(life):
    at_peak = life.ledger
    latest = look(life)
    folder = life.study.folder
    (folder / "ledger.jsonl").write_bytes(at_peak)
    with pytest.raises(IntegrityError, match=r"has \d+ of its \d+ entries"):
        to_date(life)
    shutil.rmtree(folder / ".prereg")
    with pytest.raises(IntegrityError, match="was cut or deleted"):
        to_date(life)
    shutil.rmtree(latest.path)
    assert assert_counted(to_date(life).path).currency.committed_since == 0
