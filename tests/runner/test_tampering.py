"""Fifteen ways to slip past a freeze. Each is refused, or shows in `status` and in the next bundle."""

import os
import shutil
import subprocess
import sys

import pytest

from prereg.protocol import lock
from prereg.runner import IntegrityError

from support import saved, walks
from support.fake_yahoo import FakeYahoo
from support.lifecycle import PANEL, Calendar, assert_private, bundled, claim, edit, events, own_study, told


@pytest.fixture
def prices(tmp_path):
    return saved(walks(), tmp_path / "prices.csv")


@pytest.fixture
def study(tmp_path):
    return own_study(tmp_path / "study")


def refused_then_shown(study, prices, name, change):
    with pytest.raises(IntegrityError, match=change) as refusal:
        study.run(data=prices, jobs=1)
    assert refusal.value.exit_status == 3
    assert not events(study.folder, "retrieval")
    status = study.status()
    assert status.state == "drifted" and change in status.problems[0]
    shutil.copy(study.folder / "frozen/v1" / name, study.folder / name)
    results = study.run(data=prices, jobs=1)
    assert results.evidence == "registered"
    assert change in bundled(results, "refusal")[0].reason and change in told(study)
    assert_private(study)


def test_edit_a_parameter(study, prices):
    edit(study, execution__cost_bps=5)
    refused_then_shown(study, prices, "protocol.json", "execution.cost_bps: 13 -> 5")


def test_edit_the_prose(study, prices):
    (study.folder / "PREREGISTRATION.md").write_bytes(b"Another plan.\n")
    refused_then_shown(study, prices, "PREREGISTRATION.md", "PREREGISTRATION.md: sha256")


@pytest.mark.parametrize(("name", "old", "new"), [("rule.py", b"idxmax", b"idxmin"), ("helper.py", b"0.5", b"0.9")])
def test_edit_code_keeping_size_and_timestamp(study, prices, name, old, new):
    path = study.folder / name
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_mtime_ns) == (before.st_size, before.st_mtime_ns)
    refused_then_shown(study, prices, name, f"{name}: sha256")


def test_edit_a_snapshot(tmp_path):
    study, yahoo = own_study(tmp_path / "study", data__source={"kind": "yfinance"}), FakeYahoo(walks())
    study.run(session=yahoo.session, jobs=1)
    (snapshot,) = (study.folder / ".prereg/snapshots").iterdir()
    snapshot.write_bytes(snapshot.read_bytes()[:-8] + bytes(8))
    with pytest.raises(IntegrityError, match="snapshot of main was edited"):
        study.run(session=yahoo.session, jobs=1)
    assert "was edited" in study.status().problems[0]
    snapshot.unlink()
    assert "was edited" in bundled(study.run(session=yahoo.session, jobs=1), "failure")[0].reason


def test_swap_the_data_file(study, prices):
    first = study.run(data=prices, jobs=1)
    second = study.run(data=saved(walks(seed=1), prices), jobs=1)
    assert (first.evidence, second.evidence) == ("registered", "deviated")
    assert list(second.tables["deviations"]["kind"]) == ["other_prices"]
    status = study.status()
    assert status.panels == (("main", first.path.name, "registered"),)
    assert [deviation.kind for deviation in status.deviations] == ["other_prices"]
    verdicts = second.tables["hypotheses"].set_index("standing")["estimate"]
    assert verdicts["binding"] == first.tables["hypotheses"]["estimate"][0] != verdicts["not binding"]


def test_retrieve_again(tmp_path):
    study, other = own_study(tmp_path / "study", data__source={"kind": "yfinance"}), FakeYahoo(walks(seed=1))
    first = study.run(session=FakeYahoo(walks()).session, jobs=1)
    assert study.run(session=other.session, jobs=1).summary.equals(first.summary)
    assert not other.requests
    shutil.rmtree(study.folder / ".prereg")
    again = study.run(session=other.session, jobs=1)
    assert again.evidence == "deviated"
    assert [event.origin for event in bundled(again, "retrieval")] == ["yfinance", "snapshot", "yfinance"]
    assert study.status().panels[0][1] == first.path.name and "not binding" in told(study)
    assert_private(study, walks())


def test_delete_the_lock_and_freeze_again(study, prices):
    (study.folder / "protocol.lock").unlink()
    with pytest.raises(IntegrityError, match="lock was deleted"):
        study.freeze()
    assert study.status().state == "tampered"
    shutil.copy(study.folder / "frozen/v1/protocol.lock", study.folder)
    (refusal,) = bundled(study.run(data=prices, jobs=1), "refusal")
    assert (refusal.command, refusal.reason) == ("freeze", "protocol.lock was deleted")


@pytest.mark.parametrize("remaining", ["protocol.lock", "frozen", "runs", ".prereg"])
def test_any_one_remnant_stops_a_second_freeze(study, prices, remaining):
    study.run(data=prices, jobs=1)
    for name in {"ledger.jsonl", "protocol.lock", "frozen", "runs", ".prereg"} - {remaining}:
        (shutil.rmtree if (study.folder / name).is_dir() else os.remove)(study.folder / name)
    with pytest.raises(IntegrityError, match=r"ledger\.jsonl"):
        study.freeze()
    assert study.status().state == "tampered"


def test_delete_a_bundle(study, prices):
    first = study.run(data=prices, jobs=1)
    sharpe = first.summary["cash_excess_sharpe"].iloc[0]
    shutil.rmtree(first.path)
    assert any(first.path.name in note and "absent" in note for note in study.status().notes)
    assert f"own {sharpe:.2f}" in told(study)
    kept = bundled(study.run(data=prices, jobs=1), "result")[0]
    assert kept.run == first.path.name
    assert kept.panels["main"].headline["own"].cash_excess_sharpe == pytest.approx(sharpe)


def test_cut_or_edit_a_ledger_line(study, prices):
    study.run(data=prices, jobs=1)
    path = study.folder / "ledger.jsonl"
    whole = path.read_bytes()
    lines = whole.splitlines(keepends=True)
    damaged = [b"".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    damaged += [lines[0], whole[:-40], whole.replace(b'"registered"', b'"deviated"'), b"".join(reversed(lines))]
    for content in damaged:
        path.write_bytes(content)
        for command in (study.verify, study.freeze, lambda: study.run(data=prices), lambda: study.amend("Why")):
            with pytest.raises(IntegrityError, match=r"ledger\.jsonl"):
                command()
        assert study.status().state == "tampered" and path.read_bytes() == content
    shutil.copy(study.folder / ".prereg/ledger-copy.jsonl", path)
    assert study.status().state == "finished"


@pytest.mark.long
def test_kill_a_run(tmp_path, prices):
    study = own_study(tmp_path / "study")
    script = (
        "import os, sys\nfrom prereg.runner import Study, Watcher\n"
        "class Dies(Watcher):\n    def progress(self, task, *_):\n"
        "        if task.endswith('strategies'):\n            os._exit(9)\n"
        "Study(sys.argv[1], watcher=Dies()).run(data=sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, study.folder, prices]).returncode == 9
    study.verify()
    assert any("unfinished" in note for note in study.status().notes)
    results = study.run(data=prices, jobs=1)
    assert len(bundled(results, "start")) == 2 and "killed" in bundled(results, "failure")[0].reason


def test_report_one_panel_of_two(tmp_path, prices):
    panels = {"main": PANEL, "other": PANEL | {"symbols": ["AAA", "BBB"]}}
    study = own_study(tmp_path / "study", panels=panels, hypotheses__there=claim("other"))
    results = study.run("main", data=prices, jobs=1)
    assert results.bundle.pending == ["other"]
    assert list(results.tables["hypotheses"]["verdict"]) == ["pending", "pending"]
    status = study.status()
    assert status.state == "partly run" and status.panels[1] == ("other", "pending", "")
    assert "pending" not in set(study.run("other", data=prices, jobs=1).tables["hypotheses"]["verdict"])


def test_upgrade_a_library(study, prices, tmp_path, monkeypatch):
    pinning = own_study(tmp_path / "pinning", pins=lock.installed_versions(["numpy"]))
    newer = tmp_path / "newer/numpy-99.0.dist-info"
    newer.mkdir(parents=True)
    (newer / "METADATA").write_bytes(b"Name: numpy\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(newer.parent)
    assert any("numpy" in note and "99.0" in note for note in study.status().notes)
    results = study.run(data=prices, jobs=1)
    assert results.evidence == "registered"
    assert results.tables["deviations"][["kind", "what", "after"]].to_numpy().tolist() == [
        ["version_change", "numpy", "99.0"]
    ]
    with pytest.raises(IntegrityError, match=r"numpy is pinned to .*, found 99\.0"):
        pinning.run(data=prices, jobs=1)


def test_amend_after_results(study, prices):
    first = study.run(data=prices, jobs=1)
    edit(study, strategies__own__params__window=60)
    study.amend("It looked better.")
    assert any("not run since the last amendment" in note for note in study.status().notes)
    second = study.run(data=prices, jobs=1)
    assert {label for table in second.tables.values() for label in table["evidence"]} == {"deviated", "registered"}
    assert set(second.tables["family_summary"]["evidence"]) == {"deviated"}
    row = second.tables["deviations"].iloc[0]
    assert list(row[["what", "before", "after", "reason", "timing"]]) == [
        "strategies.own.params.window",
        "20",
        "60",
        "It looked better.",
        "after results",
    ]
    status = study.status()
    assert status.panels[0][1] == first.path.name and status.trials == 2
    assert status.deviations[0].timing == "after results"


def test_explore_amend_to_match_and_run(study, prices):
    explored = study.explore({"strategies.own.params.window": 60}, data=prices, jobs=1)
    assert {label for table in explored.tables.values() for label in table["evidence"]} == {"exploratory"}
    assert study.status().state == "frozen"
    edit(study, strategies__own__params__window=60)
    study.amend("As planned all along.")
    results = study.run(data=prices, jobs=1)
    assert results.evidence == "deviated" and set(results.tables["hypotheses"]["evidence"]) == {"deviated"}
    assert str(bundled(results, "exploration")[0].explored[0]) == "strategies.own.params.window: 20 -> 60"
    assert "window: 20 -> 60" in told(study) and study.status().panels[0][2] == "deviated"


def test_stretch_an_old_window_to_end_tomorrow(tmp_path, prices):
    calendar = Calendar("2019-06-03")
    study = own_study(tmp_path / "study", calendar, data__end="2019-05-31")
    calendar.day = "2019-12-30"
    edit(study, data__end="2019-12-31")
    study.amend("Now a forward study.")
    assert any(note.startswith("Sessions up to 2019-12-30 are retrospective") for note in study.status().notes)
    with pytest.raises(IntegrityError, match="cannot be run yet"):
        study.run(data=prices, jobs=1)
    calendar.day = "2020-01-01"
    results = study.run(data=prices, jobs=1)
    (sessions,) = (table for table in results.tables.values() if "prospective_sessions" in table)
    assert list(sessions["prospective_sessions"]) == [1]
    assert list(sessions["retrospective_sessions"]) == [len(walks()["2017-01-02":"2019-12-30"])]
