"""The `causality` label follows what the code opened, and its cautions stand wherever a verdict does."""

import json
import pickle

import pytest

from prereg.artifacts.audit.claims import audit_files
from prereg.artifacts.bundle.assembly import bag_of
from prereg.runner import StrategyError, audit, export, reproduce

from support import cli, make_study, saved, small_protocol, walks
from support.forgery import audited, claim, on_disk, rebagged, rebuilt, said, with_result
from support.records import FIXTURES
from support.reports import BEATS_CASH, ONE_HYPOTHESIS, Page

RULES = """import pickle
from importlib.util import find_spec
from pathlib import Path
import numpy as np
import pandas as pd

def plain(history):
    return {(history.close.iloc[-1] / history.close.iloc[-20]).idxmax(): 1.0}

def from_csv(history):
    signals = pd.read_csv("signals.csv", index_col=0, parse_dates=True)
    return {signals.loc[history.close.index[-1]].idxmax(): 1.0}

def from_pickle(history):
    with open("model.pkl", "rb") as file:
        return {pickle.load(file): 1.0}

def from_library(history):
    folder = Path(find_spec("arch").origin).parent  # As arch.data.sp500.load() reads it, without the slow import.
    return {"AAA": float(len(pd.read_csv(folder / "data/sp500/sp500.csv.gz")) > 0)}

def random_of_late(history):
    if history.close.index[-1] < pd.Timestamp("2019-07-01"):
        return {"AAA": float(len(history.close) % 2)}
    return {"AAA": float(np.random.default_rng().integers(2))}

def returns(history):
    return history.close.pct_change(20)

def each_july(history):
    month = history.dates.to_series().dt.month
    return history.close.pct_change().shift(-1).mul((month == 7) & (month.shift() == 6), axis=0).fillna(0)

def cheapest(history):
    return {history.close.iloc[-1].idxmin(): 1.0}
"""
NEXT_MONTH = walks().pct_change(21).shift(-21).fillna(0)
TOP = {"kind": "top", "count": 1, "above": None}
OPENED = "The code of trend opened signals.csv, which could hold the future."
ADVICE = 'Declare such data under "datasets"'


def rule(function, *files):
    return {"kind": "python", "file": "rules.py", "function": function, "params": {}, "files": list(files)}


def study_of(folder, strategies, **changes):
    """A frozen study, with one hypothesis about the strategy `trend`."""
    folder.mkdir(exist_ok=True)
    (folder / "model.pkl").write_bytes(pickle.dumps("AAA"))
    settings = ONE_HYPOTHESIS | {"switches": [], "strategies": strategies, "data__evaluation_start": "2018-06-01"}
    files = {"rules.py": RULES, "signals.csv": NEXT_MONTH.to_csv()}
    return make_study(folder, small_protocol(**settings | changes), files)


def labels(results):
    return results.tables["target_tapes"].set_index("strategy")["causality"].to_dict()


@pytest.fixture(scope="module")
def prices(tmp_path_factory):
    return saved(walks(), tmp_path_factory.mktemp("prices") / "prices.csv")


@pytest.fixture(scope="module")
def leaky(tmp_path_factory, prices):
    """`trend` reads next month's returns from a declared file. `honest` declares that file too, and never opens it."""
    strategies = {"trend": rule("from_csv", "signals.csv"), "honest": rule("plain", "signals.csv")}
    changes = {
        "hypotheses__other": BEATS_CASH | {"subject": "honest"},
        "predictive_ability": {"benchmark": "cash", "draws": 200},
    }
    study = study_of(tmp_path_factory.mktemp("leaky"), strategies, **changes)
    return study, study.run(data=prices, jobs=1)


def test_a_plain_rule_and_an_expression_are_enforced_with_no_caution(tmp_path, prices):
    expression = {"kind": "expression", "score": "change(close, 20)", "portfolio": TOP}
    results = study_of(tmp_path, {"trend": rule("plain"), "formula": expression}).run(data=prices, jobs=1)
    assert labels(results) == {"trend": "enforced", "formula": "enforced"}
    assert results.cautions == []
    header = Page.of(results)["header"]
    assert [words for words in ("ausal", "level of", "future") if words in header] == []
    assert "Confinement The code of trend ran under" in Page.of(results)["data"]


class TestADeclaredFileThatHoldsTheFuture:
    def test_only_the_strategy_that_opened_it_loses_its_label(self, leaky):
        _, results = leaky
        assert labels(results) == {"trend": "not established", "honest": "enforced"}
        verdicts = results.tables["hypotheses"].set_index("hypothesis")
        assert verdicts.loc["beats_cash", ["verdict", "causality", "caution"]].tolist() == [
            "supported",
            "not established",
            OPENED,
        ]
        assert verdicts.loc["other", ["causality", "caution"]].tolist() == ["enforced", ""]

    def test_it_is_not_counted_among_the_causal_strategies(self, leaky):
        _, results = leaky
        assert set(results.tables["deflated_sharpe"]["strategy"]) == {"honest"}
        assert results.tables["predictive_ability"]["distinct_strategies"].tolist() == [1]
        assert "leaving out strategies that opened data" in Page.of(results)["header"]

    @pytest.mark.long
    def test_every_first_screen_names_it_and_points_to_datasets(self, leaky, prices):
        study, results = leaky
        page = Page.of(results)
        assert f"level 0.05, 1 family. {OPENED}" in page["header"]
        assert OPENED in page["hypotheses"]
        assert f"beats_cash: {OPENED}" in cli("status", "--study", study.folder).stdout
        screens = [
            page["header"],
            (results.path / "data/README.md").read_text().partition("## ")[0],
            repr(results),
            cli("audit", results.path).stdout.splitlines()[1],
            cli("run", "--study", study.folder, "--data", prices, "--jobs", 1).stdout,
        ]
        for screen in screens:
            assert OPENED in screen
            assert ADVICE in screen

    def test_exports_say_so_though_they_withhold_the_file_and_the_code(self, leaky, tmp_path):
        study, _ = leaky
        path = export(tmp_path / "out.zip", study=study.folder, withhold_code=True).path
        assert OPENED in json.loads(cli("audit", path, "--json").stdout)["cautions"][0]
        export(tmp_path / "paper", study=study.folder)
        assert "1 family, causality not established)" in (tmp_path / "paper/values/hypotheses.tex").read_text()

    def test_a_reproduction_finds_the_same_and_repeats_the_caution(self, leaky, prices):
        again = reproduce(leaky[1].path, data=prices, trust_code=True, jobs=1)
        assert again.grade == "identical"
        assert OPENED in again.cautions[0]


@pytest.mark.parametrize(
    ("strategy", "file"),
    [(rule("from_pickle", "model.pkl"), "model.pkl"), (rule("from_library"), "arch/data/sp500/sp500.csv.gz")],
)
def test_a_model_or_a_librarys_prices_are_named_too(tmp_path, prices, strategy, file):
    results = study_of(tmp_path, {"trend": strategy}).run(data=prices, jobs=1)
    assert labels(results) == {"trend": "not established"}
    header = Page.of(results)["header"]
    assert f"1 family. The code of trend opened {file}, which could hold the future." in header
    assert ADVICE in header


@pytest.mark.parametrize("strategy", [rule("cheapest"), {"kind": "expression", "score": "-close", "portfolio": TOP}])
def test_ranking_on_price_levels_is_said_beside_the_verdict(tmp_path, prices, strategy):
    results = study_of(tmp_path / "study", {"trend": strategy}).run(data=prices, jobs=1)
    assert "1 family. The decisions of trend depend on the level of adjusted prices" in Page.of(results)["header"]

    forged = on_disk(rebuilt_with(results.bundle, depends_on_price_level=False), tmp_path / "forged")
    (panel,) = reproduce(forged, data=prices, trust_code=True, jobs=1).panels
    assert panel.decisions.grade == "different"
    assert "trend depends on price levels here, and the bundle does not say so." in panel.decisions.details


PICKS = {f"{day:%Y-%m}": symbol for day, symbol in NEXT_MONTH.resample("MS").first().idxmax(axis=1).items()}
BY_MONTH = "def decide(history, picks=PICKS):\n    return {picks[f'{history.date:%Y-%m}']: 1.0}\n"


@pytest.mark.parametrize(
    ("place", "source", "params"),
    [
        ("picks.py", "from picks import PICKS\n", {}),
        ("rule.py", f"PICKS = {PICKS}\n", {}),
        ("params", "PICKS = None\n", {"picks": PICKS}),
    ],
    ids=["module", "rule", "params"],
)
def test_a_table_that_is_typed_in_counts_as_data(tmp_path, prices, place, source, params):
    strategy = {"kind": "python", "file": "rule.py", "function": "decide", "params": params}
    protocol = small_protocol(**ONE_HYPOTHESIS | {"switches": [], "strategies": {"trend": strategy}})
    study = make_study(tmp_path / "study", protocol, {"rule.py": source + BY_MONTH, "picks.py": f"PICKS = {PICKS}"})
    results = study.run(data=prices, jobs=1)
    assert labels(results) == {"trend": "not established"}
    assert f"The code of trend opened a table in {place}, which could" in Page.of(results)["header"]
    assert export(tmp_path / "out.zip", study=study.folder).withheld == (() if params else (place,))


def test_a_tape_is_not_counted_among_the_causal_strategies(tmp_path, prices):
    strategies = {"trend": {"kind": "ts_momentum", "lookback_sessions": 60}, "given": {"kind": "tape", "file": "w.csv"}}
    (tmp_path / "w.csv").write_bytes(b"date,AAA,BBB,CCC\n2018-06-01,1,0,0\n")
    study = study_of(tmp_path, strategies, predictive_ability={"benchmark": "cash", "draws": 200})
    results = study.run(data=prices, jobs=1)
    assert set(results.tables["deflated_sharpe"]["strategy"]) == {"trend"}
    assert results.tables["predictive_ability"]["distinct_strategies"].tolist() == [1]
    assert "leaving out tapes" in Page.of(results)["header"]


def test_a_verdict_on_a_switch_that_looks_ahead_is_not_causal(tmp_path, prices):
    strategy = {"kind": "expression", "score": "change(close, 1)", "portfolio": TOP}
    claim = {"hypotheses__beats_cash": BEATS_CASH | {"subject": "trend:same_close", "against": "trend"}}
    results = study_of(tmp_path, {"trend": strategy}, switches=["same_close"], **claim).run(data=prices, jobs=1)
    assert results.tables["hypotheses"]["causality"].tolist() == ["not causal"]
    assert "lets trend look ahead, so it measures a bias." in Page.of(results)["header"]


@pytest.mark.long
def test_a_python_feature_is_said_to_be_only_spot_checked(tmp_path, prices):
    strategy = {"kind": "expression", "score": "mine", "portfolio": TOP}
    study = study_of(tmp_path, {"trend": strategy}, features={"mine": rule("returns")})
    assert "was checked for leaks on only some." in Page.of(study.run(data=prices, jobs=1))["header"]


def test_a_feature_that_leaks_only_when_the_strategy_decides_is_caught(tmp_path, prices):
    strategy = {"kind": "expression", "score": "mine", "portfolio": TOP}
    schedule = {"kind": "monthly", "months": [7]}
    study = study_of(tmp_path, {"trend": strategy}, features={"mine": rule("each_july")}, schedule=schedule)
    with pytest.raises(StrategyError, match="reads the future"):
        study.run(data=prices, jobs=1)


def with_findings(bundle, **changes):
    """The bundle with a ledger, chained anew, that says otherwise of `trend`."""
    return with_result(bundle, "main", lambda result: result["code"]["trend"].update(changes))


def rebuilt_with(bundle, **changes):
    """The same, with every table made to agree."""
    return rebuilt(with_findings(bundle, **changes))


class TestForgedFindings:
    def test_an_edit_breaks_the_ledgers_chain(self, leaky):
        files = bag_of(leaky[1].bundle)
        ledger = files["data/study/ledger.jsonl"]
        edited = ledger.replace(b'"files":["signals.csv"]', b'"files":[]')
        assert edited != ledger
        assert claim(audit_files(rebagged(files, {"study/ledger.jsonl": edited})), "ledger").status == "failed"

    @pytest.mark.parametrize("publishable", [False, True])
    def test_a_new_chain_disagrees_with_the_tables(self, leaky, publishable):
        bundle = leaky[1].bundle.without_series() if publishable else leaky[1].bundle
        assert "column causality: found not established, expected enforced" in said(
            audited(with_findings(bundle, files=[]))
        )

    def test_deleting_them_gains_no_label(self, leaky):
        forged = rebuilt(with_result(leaky[1].bundle, "main", lambda result: result.pop("code")))
        assert set(forged.sheets["target_tapes"].column("causality")) == {"not established"}

    def test_a_bundle_that_is_rebuilt_without_them_does_not_reproduce(self, leaky, prices, tmp_path):
        forged = on_disk(rebuilt_with(leaky[1].bundle, files=[]), tmp_path / "forged")
        assert audit(forged).consistent
        (panel,) = reproduce(forged, data=prices, trust_code=True, jobs=1).panels
        assert panel.decisions.grade == "different"
        assert "trend opens signals.csv here, and the bundle does not say so." in panel.decisions.details


def test_randomness_that_a_run_missed_is_not_taken_for_noise_in_the_prices(tmp_path, prices):
    study = study_of(tmp_path / "study", {"trend": rule("random_of_late")}, schedule={"kind": "every_n", "sessions": 5})
    (panel,) = reproduce(study.run(data=prices, jobs=1).path, data=prices, trust_code=True, jobs=1).panels
    assert panel.decisions.grade == "different"
    assert panel.decisions.details[0] == "Strategy trend decides differently each time, on the same prices."


@pytest.mark.long
def test_the_first_releases_python_is_not_established_until_it_is_reproduced():
    record = FIXTURES / "0.1.0" / "rules"
    shown = cli("audit", record / "for-auditor.zip").stdout.splitlines()
    assert shown[0] == "Audit: partly checked. Evidence: registered."
    assert shown[1].startswith("Causality not established: The release that ran picked did not record which files")
    again = reproduce(record / "for-auditor.zip", data=record / "prices.csv", trust_code=True, jobs=1)
    assert "picked opens no data here, so its causality is enforced." in again.panels[0].decisions.details
