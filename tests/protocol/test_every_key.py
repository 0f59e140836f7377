"""Every value of the ETF protocol governs something: changing it changes a result, or is refused."""

import copy
import functools
import json
import operator

import numpy as np
import pandas as pd
import pytest

from prereg.protocol.changes import protocol_changes
from prereg.runner import PreregError
from prereg.runner.scaffold import template_files

from support import changed, make_study, walks

LEARNED = "strategies__learned_gbrt"
BASE = changed(
    json.loads(template_files("etf-contracts")["protocol.json"]),
    data__source={"kind": "files"},
    data__start="2015-01-01",
    data__evaluation_start="2019-01-02",
    data__end="2019-06-28",
    panels={"main": {"symbols": ["AAA", "BBB", "CCC", "DDD", "EEE"], "cash": "SHV"}},
    uncertainty__draws=19,
    **{f"{LEARNED}__seeds": [11], f"{LEARNED}__model__params__n_estimators": 5, f"{LEARNED}__split__window_dates": 30},
)
WORDS_ONLY = {"$schema", "title", "disclosure.already_seen", "data.publication_rights"}
OTHER_WORD = {
    "files": "yfinance",
    "2015-01-01": "2016-01-01",
    "2019-01-02": "2019-02-01",
    "2019-06-28": "2019-05-31",
    "complete_rows": "ragged",
    "report": "stop",
    "monthly": "weekly",
    "metrics": "predictions",
    "schedule": "daily",
    "log_return": "return",
    "signal_close": "next_close",
    "pooled": "per_asset",
    "exclude": "stop",
    "gradient_boosting": "random_forest",
    "next_close": "next_open",
    "forbidden": {"borrow_bps_per_year": 100},
    "records": "compact",
    **dict.fromkeys(["AAA", "BBB", "CCC", "DDD", "EEE", "SHV"], "FFF"),
    **dict.fromkeys(BASE["switches"], "signal_close"),
}
OTHER_VALUE = {
    "format": 3,
    "minimum_history_sessions": 2_000,
    "minimum_training_dates": 40,
    "max_gross": 0.5,
    "above": 0.01,
}
# These say what happens in a case that the ETF study does not meet, so the case is set up on both sides.
SHORT = {"kind": "expression", "score": "0 * close - 0.1", "portfolio": {"kind": "weights"}}
CASES = {
    "execution.shorts": {"strategies__short": SHORT},
    "data.flags.bars": {"strategies__short": SHORT | {"score": "0 * (open + high + low)"}},
    "strategies.learned_gbrt.split.if_too_short": {"data__start": "2017-06-01"},
}
# A tree splits on the order of values, which standardising keeps.
CASES["strategies.learned_gbrt.model.standardize"] = {
    f"{LEARNED}__model": {"kind": "ridge", "params": {"alpha": 1.0}, "standardize": False}
}


def leaves(node, path=()):
    if not isinstance(node, dict | list):
        yield path
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield from leaves(node[key], (*path, key))


def other(path, value):
    if path[-1] in OTHER_VALUE:
        return OTHER_VALUE[path[-1]]
    if isinstance(value, str):
        return "-change(close, 2)" if "(" in value else OTHER_WORD.get(value, f"{value}_2")
    return not value if isinstance(value, bool) else value / 2 if isinstance(value, float) else value // 2 or value + 9


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    frame = walks(("AAA", "BBB", "CCC", "DDD", "EEE", "FFF", "SHV"), end="2019-06-28")
    frame.iloc[50, 0] *= 3
    frame.iloc[100:130, 1] = frame.iloc[99, 1]
    frame.iloc[:150, 2] *= 2
    frame.iloc[200:215, 3] = np.nan
    long = frame.rename_axis(columns="symbol").stack().rename("close").dropna().reset_index()
    long = long.assign(open=long["close"] * 1.001, high=long["close"] * 1.01, low=long["close"] * 0.99)
    long.loc[7, "high"] *= 0.9
    long.to_parquet(prices := tmp_path_factory.mktemp("prices") / "prices.parquet")

    @functools.cache
    def of(text):
        try:
            results = make_study(tmp_path_factory.mktemp("study"), json.loads(text)).run(data=prices, jobs=1)
        except PreregError as error:
            return error.category
        tables = [t.drop(columns=["protocol_sha256", "time"], errors="ignore") for t in results.tables.values()]
        return [results.evidence, *map(pd.DataFrame.to_csv, tables)]

    assert isinstance(of(json.dumps(BASE)), list)
    return of


@pytest.mark.long
@pytest.mark.parametrize("path", list(leaves(BASE)), ids=lambda path: ".".join(map(str, path)))
def test_a_changed_value_changes_a_result_or_is_refused(outcome, path):
    name = ".".join(map(str, path))
    before = changed(BASE, **CASES.get(name, {}))
    after = copy.deepcopy(before)
    parent = functools.reduce(operator.getitem, path[:-1], after)
    parent[path[-1]] = other(path, parent[path[-1]])
    old, new = json.dumps(before), json.dumps(after)
    (change,) = protocol_changes(old.encode(), new.encode())
    assert change.substantive == (name not in WORDS_ONLY) == (outcome(old) != outcome(new))
