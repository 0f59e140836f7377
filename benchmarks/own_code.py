"""A user's daily pandas rule in its confined process, against a plain loop that calls the same function."""

import json
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.panels import panel_of, random_closes, symbol_names
from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Bars
from prereg.protocol.plan import Plan
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.runner.scaffold import template_files
from prereg.strategies.learning.fitting import fit_each
from prereg.strategies.user_code import launching
from prereg.strategies.user_code.loading import UserCode

ASSETS = 200
DATES = pd.bdate_range("2000-01-03", periods=20 * 252, name="date")
SECONDS_TO_START = 1.0
RULE = """
def decide(history, window):
    close = history.close.tail(window + 1)
    score = (close.iloc[-1] / close.iloc[0] - 1) / close.pct_change().std()
    best = score.rank(ascending=False) <= 20
    return best / 20
"""


READS_HOLDINGS = RULE.replace("    return", "    history.holdings\n    return")


def _plan(windows: list[int], source: str) -> Plan:
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    rule = {"kind": "python", "file": "rule.py", "function": "decide"}
    protocol |= {
        "panels": {"main": {"symbols": symbol_names(ASSETS), "cash": {"kind": "zero"}}},
        "strategies": {f"own{window}": rule | {"params": {"window": window}} for window in windows},
        "schedule": {"kind": "daily"},
        "switches": [],
    }
    protocol["execution"]["tape_form"] = "compact"
    return Plan.of({"protocol.json": json.dumps(protocol).encode(), "rule.py": source.encode()})


def _plain_loops(close: pd.DataFrame, windows: list[int]) -> None:
    """Only the calls: no process, check or accounts."""
    namespace: dict[str, Any] = {}
    exec(RULE, namespace)
    for window in windows:
        weights = np.empty(close.shape)
        for row in range(len(close)):
            weights[row] = namespace["decide"](SimpleNamespace(close=close.iloc[: row + 1]), window).to_numpy()


def _ours(close: pd.DataFrame, windows: list[int], jobs: int, source: str = RULE) -> None:
    """From a cold start: the decisions, their replay, the stored tapes and the accounts."""
    launching.forget_server()
    plan = _plan(windows, source)
    bars = Bars.of_matrices(DATES.to_numpy("datetime64[D]"), symbol_names(ASSETS), {"close": close.to_numpy()})
    pipeline = Pipeline(plan, "main", panel_of(bars), UserCode(plan.code, (), trusted=True))
    pipeline.compute(list(plan.protocol.strategies), fit_each, Watcher(), jobs)


def _closes() -> pd.DataFrame:
    closes = random_closes(np.random.default_rng(0), len(DATES), ASSETS)
    return pd.DataFrame(closes, DATES, symbol_names(ASSETS), copy=False)


def _ratio(name: str, windows: list[int], jobs: int, at_most: float) -> Ratio:
    close = _closes()
    ours = best_of(lambda: _ours(close, windows, jobs), 2)
    plain = best_of(lambda: _plain_loops(close, windows), 2)
    return Ratio(f"{name}, less one second to start / a plain loop", ours - SECONDS_TO_START, plain, at_most)


def _with_holdings() -> Ratio:
    close = _closes()
    reading = best_of(lambda: _ours(close, [60], 1, READS_HOLDINGS), 2)
    not_reading = best_of(lambda: _ours(close, [60], 1), 2)
    return Ratio("That rule, reading its holdings every day / not reading them", reading, not_reading, None)


def measure(scratch: Path) -> Iterator[Ratio]:
    """One rule, the same with its holdings, and then eight on two cores."""
    yield _ratio("A daily pandas rule on 200 assets over 20 years", [60], jobs=1, at_most=1.15)
    yield _with_holdings()
    yield _ratio("Eight such rules on two cores", list(range(56, 64)), jobs=2, at_most=0.65)
