"""What a strategy sees of a dataset: the same as `pandas.merge_asof`, and nothing that is not yet available."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from prereg.marketdata.firms import Firms
from prereg.marketdata.readers.datasets import read_dataset
from prereg.protocol.plan import Plan
from prereg.strategies.backtest import Backtest
from prereg.strategies.features.names import dataset_requests
from prereg.strategies.user_code.feed import Feed
from prereg.strategies.user_code.history import GrowingHistory
from prereg.strategies.user_code.loading import UserCode

from support import small_protocol
from support.markets import in_blocks, panel_of

SYMBOLS = ["S000", "S001", "S002"]
PANEL = panel_of(100 + np.arange(120).reshape(40, 3) % 7, first_evaluated=2)
RULE = b"""
def decide(history):
    book = history.data["funda"]["book"].tail(5).sum()
    return book / (1 + book.sum())
"""
ROWS = st.dictionaries(
    # A symbol, a day counted from the panel's first, and the days until it is available. Few days, so many restate.
    st.tuples(st.sampled_from(SYMBOLS), st.integers(-2, 10).map(lambda n: 5 * n), st.integers(0, 25)),
    st.none() | st.integers(0, 99),
    min_size=1,
    max_size=30,
)
EXPIRY = st.none() | st.integers(0, 40)


def table(rows):
    frame = pd.DataFrame([(*key, book) for key, book in rows.items()], columns=["symbol", "day", "lag", "book"])
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["day"], "D")
    frame["released"] = frame["date"] + pd.to_timedelta(frame["lag"], "D")
    return frame[["date", "symbol", "book", "released"]].astype({"book": float})


def histories(panel, rows):
    """What a rule is handed at each of the rows."""
    feed = Feed(panel, ())
    growing = GrowingHistory(feed.blank(len(panel.dates)))
    return (growing.extended(feed.until(row)) for row in rows)


def backtest(frame, expires=None, panel=PANEL, symbols=SYMBOLS):
    funda = {"kind": "per_symbol", "file": "f.csv", "columns": ["book"], "available": {"column": "released"}}
    score = "fill_missing(rank(mean(funda.book, 3, 1) / close), 0) / 4"
    protocol = small_protocol(
        data__end="2021-01-01",
        panels__main__symbols=symbols,
        datasets={"funda": funda | {"expires_after_days": expires}},
        schedule={"kind": "daily"},
        strategies={
            "formula": {"kind": "expression", "score": score, "portfolio": {"kind": "weights"}},
            "own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}},
        },
    )
    plan = Plan.of({"protocol.json": json.dumps(protocol).encode(), "rule.py": RULE})
    records = read_dataset(frame.to_csv(index=False).encode(), dataset_requests(plan.protocol, "main")["funda"], [])
    return Backtest(plan, panel.with_datasets({"funda": records}), UserCode(plan.code, (), trusted=True))


def by_merge_asof(frame, expires):
    """On each session, keep the latest version of each row that is out, and join the latest-dated."""
    expected = []
    tolerance = None if expires is None else pd.Timedelta(days=expires)
    for session in pd.to_datetime(PANEL.dates):
        out = frame[frame["released"] <= session].sort_values("released")
        out = out.drop_duplicates(["symbol", "date"], keep="last").sort_values("date")
        today = pd.DataFrame({"symbol": SYMBOLS, "date": session}).astype(out.dtypes[["symbol", "date"]].to_dict())
        expected.append(pd.merge_asof(today, out, on="date", by="symbol", tolerance=tolerance)["book"])
    return np.array(expected)


@pytest.mark.long
@settings(max_examples=25, deadline=None)
@given(ROWS, EXPIRY, st.integers(1, 45))
def test_values_agree_with_merge_asof(rows, expires, lag):
    assume(any(value is not None for value in rows.values()))  # A blank column is refused.
    frame = table(rows)
    expected = by_merge_asof(frame, expires)
    run = backtest(frame, expires)
    assert_array_equal(run.evaluator.evaluate("funda.book"), expected)
    for row, history in zip((7, 39), histories(run.panel, [7, 39]), strict=True):
        assert_array_equal(history.data["funda"]["book"], expected[: row + 1])
    late = Backtest(run.plan, run.panel.with_data_lag(lag), run.code)
    assert_array_equal(late.evaluator.evaluate("funda.book"), pd.DataFrame(expected).shift(lag))


@pytest.mark.long
@settings(max_examples=40, deadline=None)
@given(ROWS, ROWS, EXPIRY, st.integers(2, 39))
def test_what_is_not_yet_available_changes_no_decision(rows, other_rows, expires, cut):
    day = PANEL.dates[cut]
    frame = table({("S000", -20, 0): 1} | rows)
    other = table(other_rows)
    altered = pd.concat([frame[frame["released"] <= day], other[other["released"] > day]])
    assume(frame["book"].notna().any() and altered["book"].notna().any())
    for name in ("formula", "own"):
        tapes = [next(backtest(each, expires).decide(name, None)).tape for each in (frame, altered)]
        first, second = (tape.packed.dense()[tape.dates <= day] for tape in tapes)
        assert len(first)
        assert_array_equal(first, second)


def test_a_history_holds_no_later_value_behind_its_frames():
    run = backtest(table({("S000", 0, 0): 1, ("S000", 30, 0): 77}))
    values = next(histories(run.panel, [5])).data["funda"]["book"].to_numpy()
    while values.base is not None:
        values = values.base
    assert 1 in values and 77 not in values


def test_a_firm_has_no_value_before_its_first_price_in_any_layout():
    close = PANEL.close.dense().copy()
    close[:21, 1] = np.nan
    dense = panel_of(close, first_evaluated=2)
    frame = table({("S000", 0, 0): 1, ("S001", 0, 0): 2})
    for panel in (dense, in_blocks(dense, 8)):
        values = backtest(frame, panel=panel).evaluator.evaluate("lag(funda.book, 2)")
        assert_array_equal(values[:, 1], [np.nan] * 23 + [2] * 17)


def test_a_later_firm_does_not_inherit_its_tickers_values():
    close = PANEL.close.dense().copy()
    close[10:, 0] = close[:20, 1] = np.nan
    firms = Firms(("S000", "S002"), np.array([0, 0, 1]), np.array([0, 20, 0]))
    panel = replace(panel_of(close, first_evaluated=2), reused=firms)
    run = backtest(table({("S000", 0, 0): 1, ("S000", 42, 0): 2}), panel=panel, symbols=["S000", "S002"])
    seen = [history.data["funda"]["book"]["S000"].iloc[-1] for history in histories(run.panel, [5, 25, 30])]
    assert_array_equal(seen, [1, np.nan, 2])
