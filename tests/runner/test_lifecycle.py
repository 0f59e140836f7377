"""Amendments, explorations, forward studies, pinned prices, providers, stamps and clones."""

import json
import shutil
import subprocess
from datetime import date

import numpy as np
import pytest

from prereg.marketdata.sources import yahoo
from prereg.protocol.folder import sha256
from prereg.runner import DataError, IntegrityError, ProtocolError, Study, UnavailableError, UsageError, audit

from support import cli, make_study, saved, small_protocol, walks
from support.fake_yahoo import FakeYahoo
from support.lifecycle import PANEL, Calendar, assert_private, bundled, edit, events, own_study
from support.local_tsa import LocalAuthority, needs_openssl, serving

YAHOO = {"kind": "yfinance"}
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs the git program")


@pytest.fixture
def prices(tmp_path):
    return saved(walks(), tmp_path / "prices.csv")


@pytest.fixture
def study(tmp_path):
    return own_study(tmp_path / "study")


def passes_audit(results):
    found = audit(results.path)
    assert found.consistent, found
    return results


def test_timing_comes_from_the_ledger(tmp_path, prices):
    study = own_study(tmp_path / "study", files={"helper.py": "SHARE = 2\n"})
    edit(study, execution__cost_bps=1)
    study.amend("one")
    with pytest.raises(Exception, match="gross exposure"):
        study.run(data=prices, jobs=1)
    (study.folder / "helper.py").write_bytes(b"SHARE = 1\n")
    study.amend("two")
    assert study.run(data=prices, jobs=1).evidence == "deviated"
    edit(study, execution__cost_bps=2)
    study.amend("three")
    timings = [(d.reason, d.timing) for d in study.status().deviations]
    assert timings == [("one", "before data"), ("two", "after data"), ("three", "after results")]
    assert json.loads((study.folder / "frozen/v1/protocol.json").read_bytes())["execution"]["cost_bps"] == 13
    passes_audit(study.run(data=prices, jobs=1))


def test_what_leaves_the_label_alone(study, prices):
    edit(study, execution__cost_bps=1)
    before = study.amend("Before any price.")
    study.run(data=prices, jobs=1)
    (study.folder / "PREREGISTRATION.md").write_bytes(b"Clearer.\n")
    prose = study.amend(f"See {study.folder / 'notes.txt'} for why.")
    edit(study, title="Another name", hypotheses__works__statement="It works.")
    words = study.amend("Words.")
    assert prose.protocol_sha256 == before.protocol_sha256 != words.protocol_sha256
    results = passes_audit(study.run(data=prices, jobs=1))
    assert results.evidence == "registered" and study.status().trials == 1
    assert list(results.tables["deviations"]["kind"]) == ["amendment", *["clarification"] * 3]
    assert_private(study)


def test_an_amendment_needs_a_freeze_a_change_a_reason_and_a_sound_plan(tmp_path):
    study = own_study(tmp_path, freeze=False)
    with pytest.raises(IntegrityError, match="not frozen"):
        study.amend("Why")
    study.freeze()
    with pytest.raises(UsageError, match="Nothing differs"):
        study.amend("Why")
    edit(study, execution__cost_bps=-1)
    with pytest.raises(ProtocolError, match=r"execution\.cost_bps"):
        study.amend("Why")
    edit(study, execution__cost_bps=1)
    with pytest.raises(UsageError, match="needs a reason"):
        study.amend(" ")
    with pytest.raises(IntegrityError, match="already frozen"):
        study.freeze()
    assert [event.kind for event in events(tmp_path)] == ["freeze", "refusal"]


def test_editing_code_is_a_new_trial_only_of_what_uses_it(tmp_path, prices):
    study = own_study(tmp_path / "study", strategies__trend={"kind": "ts_momentum", "lookback_sessions": 60})
    study.run(data=prices, jobs=1)
    (study.folder / "helper.py").write_bytes(b"SHARE = 1\n")
    study.amend("More.")
    study.run(data=prices, jobs=1)
    assert study.status().trials == 3


@pytest.mark.long
@pytest.mark.parametrize("settings", [{"execution.cost_bps": np.int64(5)}, {"data.end": date(2018, 12, 31)}])
def test_an_exploration_binds_the_prices(study, prices, tmp_path, settings):
    passes_audit(study.explore(settings, data=prices, jobs=1))
    assert passes_audit(study.run(data=saved(walks(seed=1), tmp_path / "b.csv"), jobs=1)).evidence == "deviated"
    assert study.run(data=prices, jobs=1).evidence == "registered"
    assert study.status().trials == 2


def test_exploring_a_shorter_file_does_not_bind_the_whole_window(study, prices, tmp_path):
    study.explore({"data.end": "2018-12-31"}, data=saved(walks()[:"2018"], tmp_path / "short.csv"), jobs=1)
    assert study.run(data=prices, jobs=1).evidence == "registered"


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"executon.cost_bps": 5}, "Did you mean 'execution'"),
        ({"execution.cost_bp": 5}, "Did you mean 'cost_bps'"),
        ({"execution.cost_bps": float("nan")}, "finite"),
        ({"execution.cost_bps": object()}, "not a JSON value"),
        ({"strategies.own.file": "unfrozen.py"}, "not among the frozen files"),
        ({"strategies.own.params.window": "/data/mine/x.csv"}, "a path of this machine"),
    ],
)
def test_a_bad_exploration_never_starts(study, prices, settings, told):
    with pytest.raises((UsageError, ProtocolError), match=told):
        study.explore(settings, data=prices)
    assert len(events(study.folder)) == 1


def test_a_forward_study_keeps_its_prospective_sessions_unseen(tmp_path):
    calendar, provider = Calendar("2019-06-28"), FakeYahoo(walks())
    study = own_study(tmp_path / "study", calendar, data__source=YAHOO)
    options = {"session": provider.session, "jobs": 1}

    def last_read(settings):
        results = passes_audit(study.explore(settings, **options))
        return results.bundle.panels["main"].notes.series[0].last

    for calendar.day in ("2019-10-01", "2019-12-31"):
        with pytest.raises(IntegrityError, match="cannot be run yet"):
            study.run(**options)
    assert not provider.requests and "Wait for the window" in study.status().next_step
    assert last_read({"execution.cost_bps": 5}) == date(2019, 6, 28)
    calendar.day = "2020-01-01"
    assert last_read({"data.end": "2019-09-30"}) == date(2019, 6, 28)
    with pytest.raises(IntegrityError, match="prospective"):
        study.explore({"data.evaluation_start": "2019-07-01"}, **options)
    assert passes_audit(study.run(**options)).evidence == "registered"
    assert last_read({"execution.cost_bps": 5}) == date(2019, 12, 31)


def test_a_clock_that_runs_behind_spoils_no_run(tmp_path, prices):
    calendar = Calendar("2021-06-01")
    study = own_study(tmp_path / "study", calendar)
    calendar.day = "2020-06-01"
    passes_audit(study.run(data=prices, jobs=1))
    assert any("dated 2020-06-01, and the one above it 2021-06-01" in note for note in study.status().notes)


def pinning(tmp_path, **options):
    files = {f"prices/{symbol}.csv": walks()[symbol].rename("close").to_csv() for symbol in ("AAA", "BBB", "CCC")}
    return own_study(tmp_path / "study", files=files, data__source={"kind": "files", "pinned": ["prices"]}, **options)


def test_pinned_prices_are_hashed_and_never_copied(tmp_path, prices):
    study = pinning(tmp_path)
    results = passes_audit(study.run(jobs=1))
    assert results.evidence == "registered"
    assert not [*results.path.rglob("AAA.csv"), *(study.folder / "frozen").rglob("AAA.csv")]
    assert study.run(data=prices, jobs=1).evidence == "deviated"
    elsewhere = shutil.move(study.folder / "prices", tmp_path / "elsewhere")
    study.verify()
    with pytest.raises(DataError, match="is absent"):
        study.run()
    assert passes_audit(study.run(data=elsewhere, jobs=1)).evidence == "registered"
    shutil.copytree(elsewhere, study.folder / "prices")
    shutil.copy(elsewhere / "BBB.csv", study.folder / "prices/AAA.csv")
    with pytest.raises(IntegrityError, match=r"prices/AAA\.csv"):
        study.run()
    assert_private(study, walks())


def test_pinned_files_cannot_trade_names(tmp_path):
    study, swapped = pinning(tmp_path), tmp_path / "swapped"
    swapped.mkdir()
    for old, new in (("AAA", "BBB"), ("BBB", "AAA"), ("CCC", "CCC")):
        shutil.copy(study.folder / f"prices/{old}.csv", swapped / f"{new}.csv")
    with pytest.raises(DataError, match="under its own name"):
        study.run(data=swapped, jobs=1)


def test_a_forward_study_cannot_pin_prices_that_do_not_exist_yet(tmp_path):
    with pytest.raises(ProtocolError, match="no file can yet hold"):
        pinning(tmp_path, clock=Calendar("2019-06-28"))


def test_a_pin_must_hold_at_the_freeze(tmp_path):
    with pytest.raises(ProtocolError, match=r"pins\.numpy: .* is installed, not 0\.1"):
        own_study(tmp_path, pins={"numpy": "0.1"})


def test_a_drifted_or_unfrozen_study_makes_no_request(tmp_path):
    study, provider = own_study(tmp_path / "study", freeze=False, data__source=YAHOO), FakeYahoo(walks())
    with pytest.raises(IntegrityError, match="not frozen"):
        study.run(session=provider.session)
    study.freeze()
    edit(study, data__source={"kind": "files", "pinned": [str(tmp_path / "a b" / "x.csv")]})
    for command in (study.run, lambda **options: study.explore({}, **options)):
        with pytest.raises(IntegrityError, match=r"data\.source\.kind"):
            command(session=provider.session)
    assert provider.requests == [] and len(events(study.folder, "refusal")) == 2
    assert_private(study)


@pytest.mark.long
@pytest.mark.parametrize("how", [429, 500, "disconnect"])
def test_an_outage_excludes_nothing_and_the_next_run_resumes(tmp_path, prices, monkeypatch, how):
    monkeypatch.setattr(yahoo, "BACK_OFF_SECONDS", (0.0,))
    study, provider = own_study(tmp_path / "study", data__source=YAHOO), FakeYahoo(walks())
    provider.fail("BBB", how)
    with pytest.raises(UnavailableError) as outage:
        study.run(session=provider.session, jobs=1)
    assert outage.value.exit_status == 5
    assert {event.kind for event in events(study.folder)} == {"freeze", "start", "request", "failure"}
    assert not (study.folder / ".prereg/snapshots").exists() and not (study.folder / "runs").exists()
    provider.recover()
    provider.fetched.clear()
    results = passes_audit(study.run(session=provider.session, jobs=1))
    assert provider.fetched == ["BBB", "CCC"] and results.evidence == "registered"
    stood_in = study.run(data=prices, jobs=1)
    assert stood_in.evidence == "deviated"
    np.testing.assert_allclose(results.summary.iloc[:, :4], stood_in.summary.iloc[:, :4], rtol=1e-9)
    assert_private(study, walks())


@pytest.mark.parametrize(
    ("blank", "reason"),
    [
        (lambda frame: frame.index[: len(frame[:"2016"]) - 252], None),
        (lambda frame: frame.index[: len(frame[:"2016"]) - 251], "251 rows before evaluation"),
        (lambda frame: frame.loc["2018-03-02":"2018-03-31"].index, None),
        (lambda frame: frame.loc["2018-03"].index, "the first being 2018-03"),
    ],
)
def test_a_panel_is_excluded_by_rule_and_the_other_goes_on(tmp_path, blank, reason):
    frame = walks(("AAA", "BBB", "CCC", "DDD"))
    frame.loc[blank(frame), "DDD"] = np.nan
    panels = {"thin": PANEL | {"symbols": ["AAA", "DDD"]}, "main": PANEL}
    study = own_study(tmp_path / "study", panels=panels)
    results = passes_audit(study.run(data=saved(frame, tmp_path / "prices.csv"), jobs=1))
    assert set(results.summary.index.get_level_values("panel")) == ({"main"} if reason else {"main", "thin"})
    excluded = [(d.kind, d.what, reason in d.reason) for d in study.status().deviations]
    assert excluded == ([("exclusion", "thin", True)] if reason else [])
    assert results.evidence == "registered"


def test_a_learned_strategy_with_too_little_history_alone_is_excluded(tmp_path, prices):
    from prereg.runner.scaffold import template_files

    learned = json.loads(template_files("etf-contracts")["protocol.json"])["strategies"]["learned_gbrt"]
    results = make_study(tmp_path / "study", small_protocol(strategies__learned=learned)).run(data=prices, jobs=1)
    assert [event.strategy for event in bundled(passes_audit(results), "exclusion")] == ["learned"]
    assert list(results.summary.index) == [("main", "trend")]


@needs_openssl
def test_a_stamp_covers_the_lock_and_the_ledgers_head(study, prices, tmp_path):
    head = json.loads((study.folder / "ledger.jsonl").read_bytes())["sha256"]
    with serving(lambda _: (500, {}, b"")) as url, pytest.raises(UnavailableError):
        study.stamp(url)
    with LocalAuthority(tmp_path / "tsa") as authority:
        assert json.loads(cli("stamp", "--tsa", authority.url, "--json", cwd=study.folder).stdout)["time"]
    stamps = study.run(data=prices, jobs=1).path / "data/stamps"
    lock = sha256((study.folder / "protocol.lock").read_bytes())
    assert (stamps / "entry-2.txt").read_bytes().decode().split()[1::3] == [lock, head]
    files = "-data", stamps / "entry-2.txt", "-in", stamps / "entry-2.tsr", "-CAfile", authority.root
    assert b"OK" in authority.openssl("ts", "-verify", *files)


def git(*arguments, cwd):
    options = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *options, *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


def commit(study):
    for command in (["init"], ["add", "-A"], ["commit", "-m", "The study"]):
        git(*command, cwd=study.folder)
    return git("rev-parse", "HEAD", cwd=study.folder).strip()


@needs_git
def test_a_clone_verifies_and_runs_even_where_git_converts_line_endings(tmp_path):
    study = own_study(tmp_path / "study", data__source=YAHOO)
    frozen_in = commit(study)
    first = study.run(session=FakeYahoo(walks()).session, jobs=1)
    commit(study)
    git("clone", "-c", "core.autocrlf=true", "study", "clone", cwd=tmp_path)
    clone = Study(tmp_path / "clone")
    before = sorted(clone.folder.rglob("*"))
    clone.verify()
    assert clone.status().state == "finished" and sorted(clone.folder.rglob("*")) == before
    assert not (clone.folder / "runs").exists() and not (clone.folder / ".prereg").exists()
    again = passes_audit(clone.run(session=FakeYahoo(walks()).session, jobs=1))
    assert again.evidence == "registered" and again.summary.equals(first.summary)
    assert [start.git_commit for start in bundled(again, "start")] == [frozen_in, frozen_in]
    edit(clone, title="Not committed")
    clone.amend("Why")
    assert bundled(clone.run(jobs=1), "start")[-1].git_commit is None


def test_converted_line_endings_are_named_as_such(study):
    for name, told in (("rule.py", "rule.py: line endings only"), ("ledger.jsonl", r"(?s)Windows line.*\* -text")):
        (study.folder / name).write_bytes((study.folder / name).read_bytes().replace(b"\n", b"\r\n"))
        with pytest.raises(IntegrityError, match=told):
            study.verify()


@pytest.mark.long
def test_every_command_gives_one_json_document_and_its_exit_status(tmp_path):
    def said(*arguments, expect=0):
        return json.loads(cli(*arguments, "--json", cwd=tmp_path, expect=expect).stdout)

    assert said("verify", expect=3)["error"] == "integrity check failed"
    assert said("init", ".")["template"] == "starter"
    assert "already has" in said("init", ".", expect=2)["message"]
    assert "TODO" in said("freeze", expect=4)["message"]
    study = own_study(tmp_path, freeze=False)
    digest = said("freeze")["protocol_sha256"]
    assert digest == sha256((tmp_path / "protocol.json").read_bytes()) == said("verify")["protocol_sha256"]
    assert said("verify", "protocol.json", "--sha256", digest.upper())["matches"]
    assert digest in said("verify", "protocol.json", "--sha256", "0" * 64, expect=3)["message"]
    assert "--reason" in said("amend", expect=2)["message"]
    edit(study, execution__cost_bps=5)
    assert said("status")["state"] == "drifted"
    assert "13 -> 5" in said("verify", expect=3)["message"]
    assert said("amend", "--reason", "Why")["timing"] == "before data"
    assert "execution.cost_bps" in cli("status", cwd=tmp_path).stdout
