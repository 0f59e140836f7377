"""`"symbols": "all"`, `eligible`, and delisting returns from a column, through whole runs."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from prereg.marketdata import limits
from prereg.protocol.errors import DataError, ProtocolError, StrategyError
from prereg.runner import audit, inspect, reproduce

from support import changed, make_study, saved, small_protocol, walks
from support.tapes import targets

SYMBOLS = ("AAA", "BBB", "CCC", "DDD")
EVERY_MEMBER = {"kind": "expression", "score": "0.2", "portfolio": {"kind": "weights"}}
BASE = small_protocol(
    panels__main__symbols="all", strategies={"each": EVERY_MEMBER}, switches=[], uncertainty__draws=20
)
RAGGED = {"data__alignment": "ragged", "data__delisting_return": -0.3}
FLAGS = {"kind": "per_symbol", "file": "flags.csv", "columns": ["ok"], "available": {"after_days": 0}}


def run(tmp_path, frame, files=(), **changes):
    study = make_study(tmp_path / "study", changed(BASE, **changes), files)
    (tmp_path / "data").mkdir(exist_ok=True)
    saved(frame, tmp_path / "data" / "prices.csv")
    return study, study.run(data=tmp_path / "data", jobs=1)


def test_all_gives_the_results_of_listing_every_asset(tmp_path):
    prices = walks((*SYMBOLS, "BILLS", "VIX", "LATER"), end="2020-06-30")
    prices.loc[:"2019-12-31", "LATER"] = np.nan
    panel = {"cash": "BILLS", "context": {"vix": {"symbol": "vix", "lag_sessions": 0}}}
    _, by_rule = run(tmp_path / "a", prices, panels__main={"symbols": "all", **panel})
    _, by_name = run(tmp_path / "b", prices, panels__main={"symbols": SYMBOLS, **panel})
    assert list(targets(by_rule, "each")) == list(SYMBOLS)
    pd.testing.assert_frame_equal(by_rule.summary, by_name.summary)
    assert not audit(by_rule.path).faults


def test_a_file_of_factors_has_no_asset(tmp_path):
    (tmp_path / "data").mkdir()
    saved(walks(("Mkt-RF", "SMB", "RF"), seed=1), tmp_path / "data" / "factors.csv")
    _, results = run(tmp_path, walks(SYMBOLS), panels__main__cash="RF")
    assert list(targets(results, "each")) == list(SYMBOLS)


def test_the_assets_bind(tmp_path):
    study, first = run(tmp_path, walks(SYMBOLS))
    fewer = saved(walks(SYMBOLS).drop(columns="BBB"), tmp_path / "fewer.csv")
    assert study.run(data=fewer, jobs=1).evidence == "deviated"
    (grades,) = reproduce(first.path, data=fewer, jobs=1).panels
    assert (grades.prices.grade, grades.decisions.grade) == ("different", "not established")
    assert "BBB" in grades.prices.details[0]


def test_an_exploration_of_other_dates_binds_the_registered_assets(tmp_path):
    study = make_study(tmp_path / "study", BASE)
    study.explore({"data.start": "2016-01-01"}, data=saved(walks(SYMBOLS), tmp_path / "four.csv"), jobs=1)
    assert study.run(data=saved(walks(SYMBOLS).iloc[:, 1:], tmp_path / "three.csv"), jobs=1).evidence == "deviated"


def test_with_a_table_the_other_series_are_never_members(tmp_path):
    table = {"members.csv": "symbol,added,removed\nAAA,,\nOLD,2018-01-01,\nZZZ,,\n"}
    membership = {"file": "members.csv", "renames": {"OLD": "CCC"}}
    _, results = run(tmp_path, walks(SYMBOLS), table, panels__main__membership=membership)
    held = targets(results, "each") > 0
    assert held.any().to_dict() == {"AAA": True, "BBB": False, "CCC": True, "DDD": False}
    assert (held["CCC"] == (held.index.year >= 2018)).all()


def test_members_are_those_for_which_eligible_holds(tmp_path):
    prices = walks(SYMBOLS)
    changes = {"panels__main__eligible": "rising", "features": {"rising": "change(close, 20) > -0.02"}}
    _, results = run(tmp_path, prices, **changes, switches=["survivors"])
    expected = prices.pct_change(20) > -0.02
    held = targets(results, "each") > 0
    assert 0.3 < held.to_numpy().mean() < 0.9
    assert (held.to_numpy() == expected.loc[held.index].to_numpy()).all()
    assert ((targets(results, "each", "survivors") > 0) == expected.iloc[-1]).all(axis=None)


def test_an_asset_on_holiday_keeps_its_eligibility(tmp_path):
    prices = walks(SYMBOLS)
    prices["DDD"] /= 1_000
    prices.loc["2018-03-01", ["AAA", "DDD"]] = np.nan
    _, results = run(tmp_path, prices, panels__main__eligible="close > 5", **RAGGED)
    assert targets(results, "each").loc["2018-03-01"].tolist() == [0.2, 0.2, 0.2, 0]


def test_a_dataset_in_eligible_is_lagged_and_shows_in_the_label(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "flags.csv").write_text("date,AAA,BBB\n2016-01-01,1,1\n2018-02-28,0,\n")
    _, results = run(
        tmp_path,
        walks(SYMBOLS),
        panels__main__eligible="flags.ok",
        datasets={"flags": {**FLAGS, "expires_after_days": None}},
        switches=[{"kind": "data_lag", "sessions": 5}],
    )
    assert targets(results, "each").loc["2018-03-01"].tolist() == [0, 0.2, 0, 0]
    assert targets(results, "each", "data_lag_5").loc["2018-03-01"].tolist() == [0.2, 0.2, 0, 0]
    assert set(results.tables["target_tapes"]["causality"]) == {"enforced, given the declared availability"}


def test_nobody_eligible_is_named_as_the_cause(tmp_path):
    with pytest.raises(DataError, match="no asset of main is eligible: close > 5000"):
        run(tmp_path, walks(SYMBOLS), panels__main__eligible="close > 5000")


def test_only_members_count_as_scored_at_the_first_decision(tmp_path):
    prices = walks(SYMBOLS)
    prices.loc[:"2016-12-20", "AAA"] = np.nan
    prices["AAA"] *= 100
    changes = {"panels__main__eligible": "close > 1000", "strategies__each__score": "change(close, 60)"}
    with pytest.raises(StrategyError, match="no asset has a score"):
        run(tmp_path, prices, **changes, **RAGGED)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"data__source": {"kind": "yfinance"}}, 'data.source must be "files"'),
        ({"panels__main__symbols": "ALL"}, "panels.main.symbols"),
        ({"panels__main__eligible": "clse > 5"}, "Unknown name 'clse'"),
        ({"panels__main__eligible": "crsp.shrcd == 11"}, "Unknown name 'crsp.shrcd'"),
        (
            {
                "panels__main__eligible": "own",
                "features": {"own": {"kind": "python", "file": "own.py", "function": "own", "params": {}}},
            },
            "own is a Python feature",
        ),
    ],
)
def test_a_faulty_universe_is_refused_at_the_freeze(tmp_path, changes, words):
    with pytest.raises(ProtocolError, match=words):
        make_study(tmp_path, changed(BASE, **changes), {"own.py": "def own(history): pass"})


@pytest.mark.parametrize(
    ("last_rows", "expected"),
    [
        ("1,2018-06-29,10,0,\n1,2018-07-31,,,-0.55\n", -0.55),
        ("1,2018-06-29,10,0,\n1,2018-07-31,,-0.55,-0.55\n", -0.55),
        ("1,2018-06-29,10,0,0.04\n", 0.04),
        ("1,2018-06-29,10,0,\n1,2018-07-31,,,0\n", 0),
        ("1,2018-06-29,10,0,\n1,2018-07-31,,,-1\n", -1),
        ("1,2018-06-29,10,0,\n1,2018-07-31,,,S\n", -0.3),
        ("1,2018-06-29,10,0,\n1,2018-07-31,,,-66\n", -0.3),
        ("1,2018-06-29,10,0,\n", -0.3),
    ],
)
def test_a_monthly_holder_gets_the_delisting_return_in_the_month_after_the_last_price(tmp_path, last_rows, expected):
    months = pd.date_range("2015-01-01", "2019-12-31", freq="BME").strftime("%Y-%m-%d")
    # Stock 2 pays a dividend every month, so none of its returns is the change in its price.
    lines = [f"1,{month},10,0,\n" for month in months[months < "2018-06"]] + [last_rows]
    lines += [f"2,{month},-20,0.01,\n" for month in months]
    path = tmp_path / "crsp.csv"
    path.write_text("PERMNO,date,PRC,RET,DLRET\n" + "".join(lines))
    monthly = {"data__frequency": "monthly", "data__sessions_per_year": 12, "data__minimum_history_sessions": 1}
    trading = {"execution__fill": "signal_close", "execution__cost_bps": 0, "switches": ["next_close"]}
    blocks = {"uncertainty__block_sessions": 2, "uncertainty__sensitivity_block_sessions": []}
    protocol = changed(BASE, **RAGGED, **monthly, **trading, **blocks, data__flags__stale="report")
    results = make_study(tmp_path / "study", protocol).run(data=path, jobs=1)
    content = results.bundle.panels["main"].files["series/accounts/each.deterministic.baseline.csv"]
    returns = pd.read_csv(io.BytesIO(content), index_col=0)["net_return"]
    assert returns["2018-06-30":"2018-08-31"].tolist() == pytest.approx([0.002, 0.002 + 0.2 * expected, 0.002])


def test_a_stock_with_two_monthly_rows_keeps_its_dividend(tmp_path):
    path = tmp_path / "crsp.csv"
    others = "".join(f"2,{day},20,0\n" for day in ("2020-01-31", "2020-02-28", "2020-03-31"))
    path.write_text(f"PERMNO,date,PRC,RET\n1,2020-01-31,10,C\n1,2020-02-28,10,0.02\n{others}")
    assert inspect(path).close["1"].dropna().tolist() == pytest.approx([10, 10.2])


def test_too_much_data_for_python_code_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "DENSE_DATASETS", replace(limits.DENSE_DATASETS, most=1_000))
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "flags.csv").write_text("date,AAA,BBB\n2016-01-01,1,1\n")
    own = {"kind": "python", "file": "own.py", "function": "own", "params": {}}
    changes = {"strategies": {"own": own}, "datasets": {"flags": {**FLAGS, "expires_after_days": None}}}
    with pytest.raises(DataError, match=r"history\.data has 5,216 cells"):
        run(tmp_path, walks(SYMBOLS), {"own.py": "def own(history): return {}"}, **changes)
