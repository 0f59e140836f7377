"""Whatever the kind of strategy, the weights that were committed day by day are the final run's tape."""

import numpy as np
import pandas as pd
import pytest

from support.clocks import SECRET
from support.live import RULE, Life, new_york_walks
from support.predicting import ENOUGH, SYMBOLS, learned
from support.sorting import sort

SPLIT = {"kind": "expanding", "refit_every_dates": 7, "gap_sessions": 0, **ENOUGH}
EVENTS = {
    "sample": {"kind": "events", "side": "sign(change(close, 2))"},
    "label": {"kind": "triple_barrier", "width": "0.015", "sessions": 5},
}
TRADES = {"kind": "trades", "weight": 0.125, "take_at": 0.5}
OWN_RULE = """
def decide(history):
    if history.holdings.sum() > 0.5:
        return {}
    return {history.close.pct_change(3).iloc[-1].idxmax(): 0.6} if len(history.close) % 3 else None
"""
CASES = {
    "rules": {
        "strategies": {
            "grid": RULE | {"grid": {"lookback_sessions": [20, 60]}},
            "weekly": RULE | {"schedule": {"kind": "weekly", "on": "last"}},
            "own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}},
            "sorted": sort("change(close, 10)", groups=3, cohorts=3),
        }
    },
    "models": {
        "strategies": {
            "seeds": learned(seeds=[1, 2], split=SPLIT),
            "averaged": learned(seeds=[1, 2], split=SPLIT, average_over_seeds="predictions"),
        }
    },
    "offsets": {"schedule": {"kind": "every_n", "sessions": 3}, "switches": ["every_offset"]},
    "own schedule first": {
        "schedule": {"kind": "weekly", "on": "last"},
        "strategies": {"daily": RULE | {"schedule": {"kind": "daily"}}},
        "data__evaluation_start": "2019-01-07",
    },
    "trades": {
        "strategies": {"events": {"kind": "expression", "score": "1", "portfolio": TRADES, **EVENTS}},
        "execution__fill": "next_open",
        "execution__max_gross": 1,
    },
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_commitments_are_the_rows_of_the_final_tape(tmp_path, monkeypatch, case):
    monkeypatch.setenv("PREREG_SECRET", SECRET)
    settings = {
        "panels__main__symbols": SYMBOLS,
        "schedule": {"kind": "daily"},
        "switches": [],
        "data__end": "2019-06-28",
        "execution__max_gross": 2,
        "execution__shorts": {"borrow_bps_per_year": 0},
    }
    life = Life(tmp_path, new_york_walks(symbols=SYMBOLS), files={"rule.py": OWN_RULE}, **settings | CASES[case])

    def bars():
        close = life.download()
        fields = {"close": close, "open": close.shift().bfill()}
        fields |= {"high": np.maximum(*fields.values()), "low": np.minimum(*fields.values())}
        return pd.concat({name: each.stack() for name, each in fields.items()}, axis=1).rename_axis(["date", "symbol"])

    committed = []
    for day in ["2019-01-02", "2019-01-07", "2019-01-08", "2019-01-09", "2019-01-11", "2019-01-14", "2019-03-15"]:
        life.at(day)
        committed += [each for each in life.decide(data=bars()).decisions if each.is_new]
    life.at("2019-07-01")
    tapes = life.study.run(data=bars(), jobs=1).weights
    for each in committed:
        tape = tapes[each.strategy if each.seed == "deterministic" else f"{each.strategy}.{each.seed}"]
        if each.weights is None:
            assert str(each.session) not in tape.index
        else:
            row = tape.loc[str(each.session)]
            assert each.weights == row[row != 0].to_dict(), each.key
    assert {each.strategy for each in committed if each.weights} == set(CASES[case].get("strategies", ["trend"]))
