"""A very large study, and how time grows with each of a study's dimensions."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.panels import random_closes, symbol_names
from benchmarks.processes import PREREG, timed, watched
from benchmarks.timing import Ratio, best_of
from prereg.runner import Study
from prereg.runner.scaffold import template_files

HISTORY_SESSIONS = 260
PYTHON_RULE = """
def decide(history):
    close = history.close
    return (close.iloc[-1] > close.iloc[-21]) / close.shape[1]
"""


@dataclass(frozen=True)
class Size:
    """A study's dimensions."""

    assets: int
    days: int
    """In the evaluation window."""
    strategies: int | None
    """How many built-in rules, or None for one rule in Python."""
    draws: int = 5_000

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.bdate_range(end="2025-12-31", periods=self.days + HISTORY_SESSIONS, name="date")


def built_in_rules(size: Size) -> dict[str, dict[str, Any]]:
    """Return the three built-in rules in turn, each with its own lookback, or else the rule in Python."""
    if size.strategies is None:
        return {"own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}}
    top = max(size.assets // 10, 1)
    rules = {}
    for number in range(size.strategies):
        choices: list[dict[str, Any]] = [
            {"kind": "ts_momentum", "lookback_sessions": 250 - number},
            {"kind": "cross_sectional_momentum", "lookback_sessions": 250 - number, "skip_sessions": 21, "top": top},
            {"kind": "short_term_reversal", "lookback_sessions": 1 + number, "top": top},
        ]
        rules[f"rule_{number}"] = choices[number % len(choices)]
    return rules


def daily_protocol(size: Size) -> dict[str, Any]:
    """Return the ETF template, with its five switches, changed to daily decisions on one panel of this size."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["data"]["source"] = {"kind": "files"}
    protocol["data"]["start"] = f"{size.dates[0]:%Y-%m-%d}"
    protocol["data"]["evaluation_start"] = f"{size.dates[HISTORY_SESSIONS]:%Y-%m-%d}"
    protocol["panels"] = {"all": {"symbols": symbol_names(size.assets), "cash": "CASH"}}
    protocol["schedule"] = {"kind": "daily"}
    protocol["strategies"] = built_in_rules(size)
    protocol["execution"]["tape_form"] = "compact"
    protocol["uncertainty"]["draws"] = size.draws
    return protocol


def _prices(size: Size) -> pd.DataFrame:
    """Return the closes of cash and of every asset, with none missing."""
    dates = size.dates
    closes = random_closes(np.random.default_rng(0), len(dates), size.assets)
    prices = pd.DataFrame(closes, dates, symbol_names(size.assets))
    prices.insert(0, "CASH", 100 * 1.0001 ** np.arange(len(dates)))
    return prices


def frozen_study(scratch: Path, protocol: dict[str, Any], prices: pd.DataFrame) -> Study:
    """Freeze a study, whose prices are in its folder as `prices.parquet`."""
    study = Study.init(tempfile.mkdtemp(dir=scratch), "etf-contracts")
    prices.to_parquet(study.folder / "prices.parquet")
    (study.folder / "rule.py").write_text(PYTHON_RULE, encoding="utf-8")
    (study.folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")
    study.freeze()
    return study


def _run_seconds(scratch: Path, size: Size) -> float:
    study = frozen_study(scratch, daily_protocol(size), _prices(size))
    return best_of(lambda: study.run(data=study.folder / "prices.parquet"), 2)


def _large_study(scratch: Path) -> Iterator[Ratio]:
    """Run, export and audit a large study, each as a whole process."""
    size = Size(assets=1_000, days=25 * 252, strategies=10)
    study = frozen_study(scratch, daily_protocol(size), _prices(size))
    prices = study.folder / "prices.parquet"
    export = scratch / "large.zip"
    run = watched(PREREG, "run", "--data", prices, cwd=study.folder)
    timed(PREREG, "export", export, "--for-auditor", cwd=study.folder)
    yield Ratio("1,000 assets x 25 years, daily, ten rules: peak memory / 2 GB", run.largest_process_mb, 2_000, 1, "MB")
    name = "The same: its zip for an auditor / its prices"
    yield Ratio(name, export.stat().st_size / 1e6, prices.stat().st_size / 1e6, None, "MB")
    yield Ratio("The same: its audit / its run", timed(PREREG, "audit", export), run.seconds, None)


def _growth(scratch: Path) -> Iterator[Ratio]:
    """Multiply each dimension by ten. Runs go through the Python API, so that start-up does not flatter the ratio."""
    small = Size(assets=200, days=1_260, strategies=3)
    small_seconds = _run_seconds(scratch, small)
    for dimension in ("assets", "days", "strategies", "draws"):
        value = getattr(small, dimension)
        seconds = _run_seconds(scratch, replace(small, **{dimension: 10 * value}))
        yield Ratio(f"Ten times the {dimension} / {value:,} {dimension}", seconds, small_seconds, 12)
    in_python = replace(small, strategies=None)
    seconds = _run_seconds(scratch, replace(in_python, days=10 * in_python.days))
    yield Ratio("A daily Python strategy, ten times the days", seconds, _run_seconds(scratch, in_python), 12)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the ratios of both."""
    yield from _large_study(scratch)
    yield from _growth(scratch)
