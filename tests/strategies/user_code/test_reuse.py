"""A Python rule's tape is reused only when calling the rule again would give the same one."""

import shutil
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from prereg.runner import audit, reproduce
from prereg.strategies.user_code import launching, rules

from support import changed, cli, make_study, saved, small_protocol, walks

RULE = """
def decide(history, window, seed=0):
    score = history.close.pct_change(window).iloc[-1] * history.data["view"]["sign"].iloc[-1]
    best = score[history.members.iloc[-1]].idxmax()
    return None if history.date.month == 6 else {best: float(open("share.txt").read()) / (1 + seed)}
"""
READS_HOLDINGS = "def decide(history, window): return history.holdings / 2 + [0.2, 0.1, 0]\n"
OWN = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 20}, "files": ["share.txt"]}
VIEW = {
    "kind": "common",
    "file": "view.csv",
    "columns": ["sign"],
    "available": {"after_months": 1},
    "expires_after_days": None,
}
PROTOCOL = small_protocol(
    strategies={"own": OWN | {"seeds": [1]}},
    datasets={"view": VIEW},
    switches=[],
    data__alignment="ragged",
    data__delisting_return=0,
)
COSTS = {"execution.cost_bps": 80}


def write_data(folder, prices_seed=0, sign=1):
    folder.mkdir()
    saved(walks(seed=prices_seed), folder / "prices.csv")
    months = pd.date_range("2014-01-31", periods=72, freq="ME", name="date")
    saved(pd.DataFrame({"sign": sign * np.sin(np.arange(72))}, months), folder / "view.csv")
    return folder


def study_of(folder, rule=RULE, **changes):
    return make_study(folder, changed(PROTOCOL, **changes), {"rule.py": rule, "share.txt": "0.5"})


def reused(results):
    return results.bundle.state.ledger.entries[-1].event.cached_tapes


def outcome(results):
    """The tapes' hashes, what they earned, and what was found of the code."""
    tables = [results.tables[name].to_csv() for name in ("target_tapes", "seed_variant_metrics")]
    return tables, results.bundle.panels["main"].run.code


def explored_and_checked(study, settings, data):
    """Explore, and check the outcome against that of a copy of the study with no tapes in its cache."""
    copy = shutil.copytree(study.folder, study.folder.with_name("copy"), ignore=shutil.ignore_patterns("tapes", "runs"))
    afresh = type(study)(copy).explore(settings, data=data, jobs=1)
    results = study.explore(settings, data=data, jobs=1)
    assert (reused(afresh), outcome(afresh)) == (0, outcome(results))
    shutil.rmtree(copy)
    return results


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    study = study_of(folder / "study")
    data = write_data(folder / "data")
    assert reused(study.run(data=data, jobs=2)) == 0
    return study, data


@pytest.fixture
def study(finished, tmp_path):
    return type(finished[0])(shutil.copytree(finished[0].folder, tmp_path / "study"))


@pytest.fixture
def data(finished):
    return finished[1]


@pytest.mark.long
@pytest.mark.parametrize(
    ("settings", "count"),
    [
        (COSTS, 1),
        ({"strategies.own.params.window": 5}, 0),
        ({"strategies.own.seeds": [2]}, 0),
        ({"schedule": {"kind": "daily"}, "data.end": "2017-06-30"}, 0),
        ({"panels.main.eligible": "rank(close) < 0.9"}, 0),
        ({"datasets.view.available.after_months": 3}, 0),
        ({"switches": [{"kind": "data_lag", "sessions": 63}]}, 1),
    ],
)
def test_a_tape_is_reused_until_the_rule_would_be_told_something_else(study, data, settings, count):
    assert reused(explored_and_checked(study, settings, data)) == count


@pytest.mark.parametrize("other", [{"prices_seed": 1}, {"sign": -1}])
def test_other_prices_or_dataset_values_are_decided_afresh(study, tmp_path, other):
    assert reused(study.explore(COSTS, data=write_data(tmp_path / "other", **other), jobs=1)) == 0


def test_an_amended_file_or_other_software_is_too(study, data):
    with mock.patch("prereg.runner.run.environment_lock", return_value=b"pandas==0.1\n"):
        assert reused(study.explore(COSTS, data=data, jobs=1)) == 0
    (study.folder / "share.txt").write_text("0.25")
    study.amend("Another share.")
    assert reused(study.run(data=data, jobs=1)) == 0


@pytest.mark.long
def test_reuse_is_told_and_keeps_its_findings_and_a_reproduction_calls_the_rule(study, data):
    told = cli("explore", "--set", "execution.cost_bps=3", "--data", data, cwd=study.folder).stdout
    assert "1 tape of Python rules, reused" in told
    with mock.patch.object(launching, "launch", side_effect=AssertionError("no process is needed")):
        results = study.explore(COSTS, data=data, jobs=1)
    assert results.bundle.panels["main"].run.code["own"].files == ("share.txt",)
    assert "Cached tapes" in results.report.read_text("utf-8")
    assert "It reused 1 cached tape" in (results.path / "data" / "README.md").read_text("utf-8")
    assert audit(results.path).consistent
    with mock.patch.object(rules, "running_rule", wraps=rules.running_rule) as started:
        reproduce(results.path, data=data, trust_code=True, jobs=1)
    assert any(not code.silent for *_, code in (call.args for call in started.call_args_list))


@pytest.mark.parametrize("first_byte", [b"{", b"P"], ids=["the list", "the tapes"])
def test_an_edited_cache_is_not_believed(study, data, first_byte):
    for file in (study.folder / ".prereg" / "tapes").iterdir():
        if file.read_bytes().startswith(first_byte):
            file.write_bytes(file.read_bytes() + b" ")
    assert reused(study.explore(COSTS, data=data, jobs=1)) == 0


@pytest.mark.long
def test_a_rule_that_reads_its_holdings_is_reused_only_if_they_are_the_same(tmp_path, data):
    study = study_of(tmp_path / "study", READS_HOLDINGS, strategies__own__seeds=..., execution__fill="next_close")
    first = study.run(data=data, jobs=1)
    # A cost is paid out of every holding alike, and leaves their weights as they were.
    assert reused(explored_and_checked(study, COSTS, data)) == 1
    other = explored_and_checked(study, {"execution.fill": "signal_close", "switches": ["next_close"]}, data)
    assert reused(other) == 0
    assert outcome(other) != outcome(first)


def test_a_rule_that_opened_a_librarys_data_is_called_every_time(tmp_path, data, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "share.csv").write_text("0.5")
    monkeypatch.syspath_prepend(packages)
    study = study_of(tmp_path / "study", RULE.replace('"share.txt"', repr(str(packages / "share.csv"))))
    assert [reused(study.run(data=data, jobs=1)) for _ in range(2)] == [0, 0]
