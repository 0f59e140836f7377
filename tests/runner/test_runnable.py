"""A freeze or an amendment refuses, with no price, what a run would."""

import pytest

from prereg.artifacts.bundle import limits
from prereg.artifacts.bundle.container import read_container
from prereg.protocol.errors import DataError, ProtocolError, StrategyError

from support import make_study, saved, small_protocol, walks
from support.lifecycle import OWN, edit, own_study
from support.predicting import estimator, learned, own, protocol_of

DECIDE = "def decide(history, window):\n    return {}\n"
MEMBERS = {"file": "members.csv", "renames": {}}


@pytest.mark.parametrize(
    ("rule", "told"),
    [
        ("import no_such_library\n" + DECIDE, r"rule\.py, line 1\): ModuleNotFoundError"),
        ("1 / 0\n" + DECIDE, r"rule\.py, line 1\): ZeroDivisionError"),
        ("open('notes.txt')\n" + DECIDE, "FileNotFoundError"),
        (DECIDE.replace(", window", ""), "unexpected keyword argument 'window'"),
        (DECIDE.replace("window", "window, top"), "missing a required argument: 'top'"),
        ("decide = 3\n", "not a callable"),
    ],
)
def test_code_that_cannot_be_called_is_not_frozen_or_amended_to(tmp_path, rule, told):
    with pytest.raises(StrategyError, match=f"Strategy own .*{told}"):
        own_study(tmp_path / "new", files={"rule.py": rule})
    assert not (tmp_path / "new" / "frozen").exists()
    study = own_study(tmp_path / "frozen")
    (study.folder / "rule.py").write_bytes(rule.encode())
    with pytest.raises(StrategyError, match=told):
        study.amend("A new rule.")


def test_a_rule_with_seeds_a_feature_and_a_model_each_get_their_own_arguments(tmp_path):
    with pytest.raises(StrategyError, match="keyword argument 'seed'"):
        own_study(tmp_path / "rule", strategies__own=OWN | {"seeds": [1]})
    protocol = protocol_of({"mine": learned(own("model"), features=["signal"])}, features={"signal": own("signal")})
    sound = "def model(seed): raise SystemExit\ndef signal(history): raise SystemExit\n"
    assert make_study(tmp_path / "sound", protocol, {"own.py": sound}).verify()
    for argument, told in (("seed", "Strategy mine"), ("history", "Feature signal")):
        with pytest.raises(StrategyError, match=told):
            make_study(tmp_path / argument, protocol, {"own.py": sound.replace(argument, "")})


@pytest.mark.parametrize(
    ("strategy", "told"),
    [
        (learned(estimator("ridge", alpha=-1)), "ridge raised InvalidParameterError: The 'alpha' parameter"),
        (learned(estimator("gradient_boosting", loss="sqared_error")), "The 'loss' parameter"),
        (
            learned(estimator("ridge"), search={"kind": "grid", "folds": 2, "score": "ic", "space": {"solver": ["x"]}}),
            "The 'solver' parameter",
        ),
    ],
)
def test_a_parameters_value_that_the_library_rejects_is_refused(tmp_path, strategy, told):
    with pytest.raises(StrategyError, match=told):
        make_study(tmp_path, protocol_of({"model": strategy}))


def test_a_subsample_that_suits_only_a_large_panel_is_frozen(tmp_path):
    pytest.importorskip("lightgbm")
    model = estimator("lightgbm", subsample=0.002, subsample_freq=1, n_estimators=5)
    assert make_study(tmp_path, protocol_of({"model": learned(model)})).verify()


def test_a_fault_that_is_already_frozen_does_not_stop_an_amendment(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("prereg.runner.runnable._check_call", lambda *_: None)
        study = own_study(tmp_path, files={"rule.py": "import os\nos.environ['LICENCE']\n" + DECIDE})
    edit(study, title="Another title")
    assert study.amend("A clearer title.").changes


def test_a_membership_table_must_list_the_panels_symbols(tmp_path):
    table = "symbol,added,removed\nAAA,2010-01-04,\nBBB,2010-01-04,\n"
    with pytest.raises(DataError, match=r"members\.csv does not list CCC"):
        make_study(tmp_path, small_protocol(panels__main__membership=MEMBERS), {"members.csv": table})


def test_a_field_that_yahoo_lacks_is_refused(tmp_path):
    by_price = {"kind": "expression", "score": "raw_close", "portfolio": {"kind": "top", "count": 1, "above": None}}
    with pytest.raises(DataError, match="Yahoo does not supply"):
        make_study(tmp_path, small_protocol(data__source={"kind": "yfinance"}, strategies={"dear": by_price}))


@pytest.mark.parametrize(
    ("name", "told"), [("a/" * 11 + "b.txt", "nested more than 16"), ("Frozen/b.txt", "collides with")]
)
def test_a_file_that_no_export_could_hold_is_refused(tmp_path, name, told):
    with pytest.raises(ProtocolError, match=told):
        own_study(tmp_path, files={name: ""}, strategies__own=OWN | {"files": [name]})


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        (
            {"strategies": {f"s{n}": OWN | {"seeds": list(range(100))} for n in range(20)}},
            "files; the limit is 100,000",
        ),
        ({"strategies": {f"s{n}": OWN for n in range(400)}, "data__end": "2046-12-31"}, "the limit is 16,384 MiB"),
        (
            {
                "panels__main__symbols": [f"S{n}" for n in range(10_000)],
                "data__end": "2099-12-31",
                "strategies__own": OWN,
            },
            "limit of 150,000,000 weights",
        ),
    ],
)
def test_results_that_would_not_fit_are_refused(tmp_path, changes, told):
    offsets = {"schedule": {"kind": "every_n", "sessions": 60}, "switches": ["every_offset"]}
    with pytest.raises(ProtocolError, match=told):
        make_study(tmp_path, small_protocol(**offsets, **changes), {"rule.py": DECIDE})


def test_a_freeze_counts_no_fewer_files_than_the_run_writes(tmp_path, monkeypatch):
    counted = []
    monkeypatch.setattr(limits, "check_totals", lambda files, _: counted.append(files))
    protocol = protocol_of({"model": learned(seeds=[1, 2, 3])}, switches=["zero_cost", "vectorized"])
    prices = saved(walks(protocol["panels"]["main"]["symbols"]), tmp_path / "prices.csv")
    results = make_study(tmp_path / "study", protocol).run(data=prices, jobs=1)
    assert counted[0] >= len(read_container(results.path))
