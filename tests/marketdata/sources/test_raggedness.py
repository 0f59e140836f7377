"""A ragged panel is rehearsed on ragged prices, which no honest design fails for that alone."""

import numpy as np
import pandas as pd
import pytest

from prereg.runner import StrategyError

from support import cli, make_study, saved
from support.predicting import RAGGED, SYMBOLS, learned, own, prices, protocol_of

STOP = dict.fromkeys(["spike", "stale", "bars", "jump", "gap"], "stop")
CODE = """
import numpy as np

def careless(history):
    return 0.1 * history.close.iloc[-1] / history.close.iloc[-2]

def careful(history):
    return careless(history)[history.members.iloc[-1]].fillna(0)

def witness(history):
    now = history.close.iloc[-1]
    unlisted = history.close.isna().all()
    stuck = history.members.iloc[-1] & ~history.traded.iloc[-1]
    print("met", unlisted.any(), stuck.any(), (now.isna() & ~unlisted).any())
    return {}
"""
FIXED = "def decide(history):\n    return {'BBB': 0.6, 'FFF': 0.4}\n"
FILES = {"own.py": CODE, "fixed.py": FIXED, "tape.csv": "date,FFF\n2016-01-01,1\n"}
TREND = {"kind": "ts_momentum", "lookback_sessions": 255}
HONEST = {
    "trend": ({"s": TREND}, {}),
    "one asset": ({"s": TREND}, {"panels__main__symbols": ["AAA"]}),
    "two assets": ({"s": TREND}, {"panels__main__symbols": ["AAA", "BBB"], "execution__fill": "next_open"}),
    "context": ({"s": TREND}, {"panels__main__context": {"index": {"symbol": "FFF", "lag_sessions": 0}}}),
    "careful": ({"s": own("careful") | {"fields": ["open", "high", "low", "volume", "raw_close"]}}, {}),
    "named assets": ({"s": own("decide") | {"file": "fixed.py"}}, {}),
    "tape": ({"s": {"kind": "tape", "file": "tape.csv"}}, {}),
    "per asset": ({"s": learned(pooling="per_asset", split__minimum_training_dates=200)}, {}),
    "every name": ({"s": learned()}, {"scoring__minimum_names": 6}),
    "total loss": ({"s": TREND}, {"data__delisting_return": -1}),
}


def rehearsed(folder, strategies, **changes):
    protocol = protocol_of(strategies, data__flags=STOP, **changes)
    return make_study(folder, protocol, FILES, freeze=False).rehearse(jobs=1, markets=2)


@pytest.mark.parametrize("schedule", [{"kind": "monthly"}, {"kind": "weekly"}, {"kind": "every_n", "sessions": 21}])
def test_a_rule_meets_unlisted_stuck_and_delisted_assets(tmp_path, capsys, schedule):
    results = rehearsed(tmp_path, {"s": own("witness")}, schedule=schedule, **RAGGED)
    met = [line.split()[1:] for line in capsys.readouterr().err.splitlines() if line.startswith("met ")]
    assert (np.array(met) == "True").any(axis=0).all()
    coverage = results.tables["data_coverage"]
    assert (pd.to_datetime(coverage["first_price"]) > "2016-01-01").sum() == 1
    assert (pd.to_datetime(coverage["last_price"]) < "2016-12-01").sum() == 1
    assert coverage["rows_halted"].max() > 5
    assert coverage["missing_dates"].str.contains(r"(?:^|; )[\d-]{10}(?:;|$)").any()


def test_a_rule_that_assumes_every_price_fails_only_a_ragged_rehearsal(tmp_path):
    coverage = rehearsed(tmp_path / "complete", {"s": own("careless")}).tables["data_coverage"]
    assert coverage["symbol"].tolist() == SYMBOLS
    assert coverage[["rows_missing", "rows_halted"]].to_numpy().sum() == 0
    with pytest.raises(StrategyError, match="the weight of FFF is nan"):
        rehearsed(tmp_path / "ragged", {"s": own("careless")}, **RAGGED)


@pytest.mark.long
def test_a_rule_mended_after_its_rehearsal_ends_in_a_registered_audited_export(tmp_path):
    study = make_study(tmp_path / "study", protocol_of({"s": own("careless")}, **RAGGED), FILES, freeze=False)
    with pytest.raises(StrategyError, match="is nan"):
        study.rehearse(jobs=1, markets=2)
    study = make_study(study.folder, protocol_of({"s": own("careful")}, **RAGGED), FILES)
    close = prices()
    close.iloc[:300, 0] = close.iloc[400:, 1] = close.iloc[330:345, 2] = np.nan
    results = study.run(data=saved(close, tmp_path / "prices.csv"), jobs=1)
    assert "internally consistent. Evidence: registered" in cli("audit", results.path).stdout
    archive = tmp_path / "results.zip"
    cli("export", archive, "--for-auditor", "--study", study.folder)
    assert "internally consistent. Evidence: registered" in cli("audit", archive).stdout


@pytest.mark.parametrize("design", HONEST)
def test_an_honest_design_passes(tmp_path, design):
    strategies, changes = HONEST[design]
    tables = rehearsed(tmp_path, strategies, **(RAGGED | changes)).tables
    assert tables["panels"][["status", "rows_dropped"]].to_numpy().tolist() == [["run", 0]]
    assert tables["data_coverage"]["rows_halted"].any()
    assert set(tables["family_summary"]["strategy"]) >= {"s"}
