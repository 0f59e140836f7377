"""A study with datasets, from its rehearsal to its reproduction."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.errors import DataError, IntegrityError, ProtocolError, StrategyError, UsageError
from prereg.protocol.ledger.events import Start
from prereg.runner import reproduce
from prereg.runner.scaffold import template_files

from support import changed, cli, make_study, saved, small_protocol, walks
from support.lifecycle import events

FUNDA = {
    "kind": "per_symbol",
    "file": "funda.csv",
    "columns": ["book", "exchange"],
    "available": {"after_months": 6},
    "expires_after_days": 550,
}
MACRO = {
    "kind": "common",
    "file": "macro.csv",
    "columns": ["spread"],
    "available": {"column": "released"},
    "expires_after_days": None,
}
SCORE = "where(funda.exchange != 'S&P Ö', rank(funda.book / close), 0.1) / 4"
RULE = """
def decide(history):
    funda = history.data["funda"]
    assert funda["book"].shape == funda["exchange"].shape == history.close.shape
    listed = funda["exchange"].iloc[-1].notna()
    return listed * 0.3 * float(history.data["macro"]["spread"].iloc[-1] > 1)
"""
BASE = small_protocol(
    datasets={"funda": FUNDA, "macro": MACRO},
    strategies={
        "value": {"kind": "expression", "score": SCORE, "portfolio": {"kind": "weights"}},
        "own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}},
        "trend": {"kind": "ts_momentum", "lookback_sessions": 60},
    },
    switches=[{"kind": "data_lag", "sessions": 63}],
)


def funda(seed=0):
    index = pd.MultiIndex.from_product([pd.period_range("2014Q1", "2019Q4", freq="Q"), ["AAA", "BBB", "CCC"]])
    book = np.random.default_rng(seed).uniform(10, 90, len(index)).round(7)
    frame = pd.DataFrame({"book": book, "exchange": ["NYSE", "NYSE", "S&P Ö"] * 24}, index)
    return frame.rename_axis(["date", "symbol"])


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    saved(walks(), folder / "prices.csv")
    saved(funda(), folder / "funda.csv")
    months = pd.date_range("2014-01-31", periods=72, freq="ME", name="date")
    macro = pd.DataFrame({"spread": 1 + np.sin(np.arange(72)), "released": months + pd.Timedelta(days=20)}, months)
    saved(macro, folder / "macro.csv")
    return folder


def study_of(tmp_path, files=(), freeze=True, **changes):
    return make_study(tmp_path / "study", changed(BASE, **changes), {"rule.py": RULE} | dict(files), freeze)


@pytest.mark.long
def test_from_rehearsal_to_reproduction(tmp_path, data):
    learned = json.loads(template_files("etf-contracts")["protocol.json"])["strategies"]["learned_gbrt"]
    learned = changed(learned, features=["funda.book", "macro.spread"], seeds=[1], model__params__n_estimators=3)
    null = {"draws": 19, "seed": 1, "block_sessions": 5, "strategies": ["value", "own"]}
    study = study_of(
        tmp_path, strategies__learned=changed(learned, split__minimum_training_dates=12), no_signal_null=null
    )
    cli("audit", study.rehearse(jobs=1, markets=2).path)

    results = study.run(data=data, jobs=1)
    assert results.evidence == "registered"
    causality = results.tables["target_tapes"].set_index("strategy")["causality"].to_dict()
    given = "enforced, given the declared availability"
    assert causality == {"value": given, "own": given, "learned": given, "trend": "enforced"}
    (retrieval,) = events(study.folder, "retrieval")
    assert [file.name for file in retrieval.files] == ["prices.csv"]
    assert retrieval.datasets[0].sha256 == hashlib.sha256((data / "funda.csv").read_bytes()).hexdigest()

    tapes = results.path / "data/panels/main/tapes"
    for name, is_same in (("trend", True), ("value", False), ("own", False)):
        (tape,) = tapes.glob(f"{name}.*")
        assert (tape.read_bytes() == (tapes / "data_lag_63" / tape.name).read_bytes()) == is_same
    everything = b"".join(path.read_bytes() for path in study.folder.rglob("*") if path.is_file())
    assert not [book for book in funda()["book"] if repr(book).encode() in everything]
    for words in (b"6 months after its date", b"datasets keep their real values", b"every dataset 63 sessions late"):
        assert words in everything

    cli("audit", results.path)
    cli("export", tmp_path / "export.zip", cwd=study.folder)
    cli("audit", tmp_path / "export.zip")
    (grades,) = reproduce(results.path, data=list(data.iterdir()), trust_code=True, jobs=1).panels
    assert [grades.prices.grade, grades.accounts.grade, grades.decisions.grade] == ["identical"] * 3


def test_reproduce_names_a_dataset_that_differs(tmp_path, data):
    results = study_of(tmp_path).run(data=data, jobs=1)
    with pytest.raises(UsageError, match=r"funda\.csv"):
        reproduce(results.path, data=data / "prices.csv")
    saved(funda(seed=1), data / "funda.csv")
    (grades,) = reproduce(results.path, data=data, jobs=1).panels
    assert "Dataset funda" in " ".join(grades.prices.details)
    assert grades.decisions.grade == "different"


@pytest.mark.long
@pytest.mark.parametrize("walk", [False, True])
def test_a_dataset_binds_at_first_use(tmp_path, data, walk):
    source = {"kind": "random_walk", "seed": 1, "daily_volatility": 0.01} if walk else {"kind": "files"}
    study = study_of(tmp_path, data__source=source)
    if walk:
        (data / "prices.csv").unlink()
    assert study.run(data=data, jobs=1).evidence == "registered"
    saved(funda().iloc[::-1], data / "funda.csv")
    assert study.run(data=data, jobs=1).evidence == "registered"
    saved(funda(seed=1), data / "funda.csv")
    results = study.run(data=data, jobs=1)
    assert results.evidence == "deviated"
    assert "datasets.funda" in results.tables["deviations"].to_csv()


def test_an_exploration_with_another_lag_binds_the_registered_run(tmp_path, data):
    study = study_of(tmp_path)
    study.explore({"datasets.funda.available.after_months": 3}, data=data, jobs=1)
    saved(funda(seed=1), data / "funda.csv")
    assert study.run(data=data, jobs=1).evidence == "deviated"
    explored, registered = (event for event in events(study.folder) if isinstance(event, Start))
    assert set(explored.trials).isdisjoint(registered.trials)


def test_a_refused_dataset_binds_nothing(tmp_path, data):
    study = study_of(tmp_path)
    saved(pd.concat([funda(seed=1), funda().tail(1)]), data / "funda.csv")
    with pytest.raises(DataError, match="row 74 repeats row 73"):
        study.run(data=data, jobs=1)
    saved(funda(), data / "funda.csv")
    assert study.run(data=data, jobs=1).evidence == "registered"


@pytest.mark.long
def test_a_pinned_dataset(tmp_path, data):
    study = study_of(tmp_path, freeze=False, datasets__funda__pinned=True)
    with pytest.raises(DataError, match=r"there is no funda\.csv"):
        study.freeze()
    pinned = (data / "funda.csv").rename(study.folder / "funda.csv")
    assert list(study.freeze().pinned_prices) == ["funda.csv"]
    results = study.run(data=data, jobs=1)
    assert results.evidence == "registered"
    cli("audit", results.path)

    saved(funda(seed=1), data / "funda.csv")
    results = study.run(data=data, jobs=1)
    assert results.evidence == "deviated"
    cli("audit", results.path)
    saved(funda(seed=1), pinned)
    with pytest.raises(IntegrityError, match=r"funda\.csv"):
        study.run(data=data, jobs=1)


def test_one_file_may_supply_prices_too(tmp_path):
    long = walks().rename_axis(columns="symbol").stack().rename("px").to_frame().assign(book=1.0, exchange="S&P Ö")
    reading = [{"files": "funda.csv", "price_column": "px"}]
    strategies = {"value": BASE["strategies"]["value"]}
    study = study_of(tmp_path, datasets={"funda": FUNDA}, strategies=strategies, data__reading=reading)
    assert study.run(data=saved(long, tmp_path / "funda.csv"), jobs=1).evidence == "registered"


def test_a_feature_that_reads_a_dataset_early_is_caught(tmp_path, data):
    code = 'def early(history):\n    return history.data["funda"]["book"].shift(-1).ffill()\n'
    feature = {"kind": "python", "file": "early.py", "function": "early", "params": {}}
    study = study_of(tmp_path, {"early.py": code}, features={"early": feature}, strategies__value__score="early / 999")
    with pytest.raises(StrategyError, match="reads the future"):
        study.run(data=data, jobs=1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"datasets__funda__available": ...}, "datasets.funda.available"),
        ({"datasets__funda__available": {}}, "exactly one of"),
        ({"datasets__funda__available": {"after_days": 1, "column": "x"}}, "exactly one of"),
        ({"datasets__funda__expires_after_days": ...}, "datasets.funda.expires_after_days"),
        ({"datasets__funda__expires_after_days": 90}, "would expire before it is known"),
        ({"datasets__funda__text_columns": ["sector"]}, "not one of its columns"),
        ({"strategies__own": ...}, "datasets.macro: no strategy uses it"),
        ({"strategies__value__score": "funda.bok"}, "Did you mean 'funda.book'"),
        ({"strategies__value__score": "funda.exchange + (funda.exchange == 'A')"}, "holds text"),
        ({"strategies__own__files": ["funda.csv"]}, "cannot declare it"),
        ({"datasets": ..., "strategies__value": ...}, "data_lag needs datasets"),
    ],
)
def test_a_faulty_plan_is_refused(tmp_path, changes, words):
    with pytest.raises(ProtocolError) as caught:
        study_of(tmp_path, **changes)
    assert words in str(caught.value)
