"""A very large study, how time grows with each of a study's dimensions, and what a sparse panel costs."""

import json
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.panels import random_closes, symbol_names
from benchmarks.processes import PREREG, Cost, timed, watched
from benchmarks.timing import Ratio, best_of
from prereg.runner import Study
from prereg.runner.scaffold import template_files

HISTORY_SESSIONS = 260
SHARE_ALIVE = 0.15
PYTHON_RULE = """
def decide(history):
    close = history.close
    return (close.iloc[-1] > close.iloc[-21]) / close.shape[1]
"""
RUN_IN_THIS_FOLDER = "from prereg.runner import Study; Study('.').run(data='prices.parquet')"


@dataclass(frozen=True)
class _Size:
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


def _strategies(size: _Size) -> dict[str, dict[str, Any]]:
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


def _protocol(size: _Size) -> dict[str, Any]:
    """Return the ETF template, with its five switches, changed to daily decisions on one panel of this size."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["data"]["source"] = {"kind": "files"}
    protocol["data"]["start"] = f"{size.dates[0]:%Y-%m-%d}"
    protocol["data"]["evaluation_start"] = f"{size.dates[HISTORY_SESSIONS]:%Y-%m-%d}"
    protocol["panels"] = {"all": {"symbols": symbol_names(size.assets), "cash": "CASH"}}
    protocol["schedule"] = {"kind": "daily"}
    protocol["strategies"] = _strategies(size)
    protocol["execution"]["tape_form"] = "compact"
    protocol["uncertainty"]["draws"] = size.draws
    return protocol


def _prices(size: _Size) -> pd.DataFrame:
    """Return the closes of cash and of every asset, with none missing."""
    dates = size.dates
    closes = random_closes(np.random.default_rng(0), len(dates), size.assets)
    prices = pd.DataFrame(closes, dates, symbol_names(size.assets))
    prices.insert(0, "CASH", 100 * 1.0001 ** np.arange(len(dates)))
    return prices


def _frozen_study(scratch: Path, protocol: dict[str, Any], prices: pd.DataFrame) -> Study:
    """Freeze a study, whose prices are in its folder as `prices.parquet`."""
    study = Study.init(tempfile.mkdtemp(dir=scratch), "etf-contracts")
    prices.to_parquet(study.folder / "prices.parquet")
    (study.folder / "rule.py").write_text(PYTHON_RULE, encoding="utf-8")
    (study.folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")
    study.freeze()
    return study


def _run_seconds(scratch: Path, size: _Size) -> float:
    study = _frozen_study(scratch, _protocol(size), _prices(size))
    return best_of(lambda: study.run(data=study.folder / "prices.parquet"), 2)


def _large_study(scratch: Path) -> Iterator[Ratio]:
    """Run, export and audit a large study, each as a whole process."""
    size = _Size(assets=1_000, days=25 * 252, strategies=10)
    study = _frozen_study(scratch, _protocol(size), _prices(size))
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
    small = _Size(assets=200, days=1_260, strategies=3)
    small_seconds = _run_seconds(scratch, small)
    for dimension in ("assets", "days", "strategies", "draws"):
        value = getattr(small, dimension)
        seconds = _run_seconds(scratch, replace(small, **{dimension: 10 * value}))
        yield Ratio(f"Ten times the {dimension} / {value:,} {dimension}", seconds, small_seconds, 12)
    in_python = replace(small, strategies=None)
    seconds = _run_seconds(scratch, replace(in_python, days=10 * in_python.days))
    yield Ratio("A daily Python strategy, ten times the days", seconds, _run_seconds(scratch, in_python), 12)


def _long_prices(size: _Size, share_alive: float) -> pd.DataFrame:
    """Return a row for each price. About this share of the assets is alive at a time, each for one random period."""
    prices = _prices(size)
    n_rows = len(prices)
    alive = np.ones(prices.shape, dtype=bool)
    if share_alive < 1:
        life = round(n_rows * share_alive / (1 - share_alive))
        listing_rows = np.random.default_rng(1).permutation(np.linspace(1 - life, n_rows - 1, size.assets).astype(int))
        ages = np.arange(n_rows)[:, None] - listing_rows
        alive[:, 1:] = (ages >= 0) & (ages < life)
    columns, rows = np.nonzero(alive.T)
    symbols = pd.Categorical.from_codes(columns, prices.columns)
    return pd.DataFrame({"date": prices.index[rows], "symbol": symbols, "close": prices.to_numpy()[rows, columns]})


def _ragged_study(scratch: Path, size: _Size, share_alive: float, schedule: str) -> Study:
    """Freeze a study of a long file, whose rules hold a tenth of the assets that are alive."""
    protocol = _protocol(size)
    protocol["data"] |= {"alignment": "ragged", "delisting_return": -0.3}
    protocol["schedule"] = {"kind": schedule}
    protocol["strategies"] = _strategies(replace(size, assets=round(share_alive * size.assets)))
    return _frozen_study(scratch, protocol, _long_prices(size, share_alive))


def _run_cost(study: Study) -> Cost:
    """Measure a run through the Python API: its time without start-up, and its memory in a process of its own."""
    seconds = best_of(lambda: study.run(data=study.folder / "prices.parquet"), 2)
    process = watched(sys.executable, "-c", RUN_IN_THIS_FOLDER, cwd=study.folder)
    return replace(process, seconds=seconds)


def _sparse_panel(scratch: Path) -> Iterator[Ratio]:
    """Compare a panel in which few symbols are alive at a time with a full one that has as many prices."""
    size = _Size(assets=2_000, days=60 * 252, strategies=3)
    full_size = replace(size, assets=round(SHARE_ALIVE * size.assets))
    for schedule in ("monthly", "daily"):
        sparse = _run_cost(_ragged_study(scratch, size, SHARE_ALIVE, schedule))
        full = _run_cost(_ragged_study(scratch, full_size, 1, schedule))
        name = f"2,000 symbols x 60 years, 15% alive, {schedule} decisions, from Parquet to a bundle / a full panel"
        yield Ratio(name, sparse.seconds, full.seconds, 2)
        yield Ratio("The same: peak memory", sparse.largest_process_mb, full.largest_process_mb, 2, "MB")


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the ratios of all three."""
    yield from _large_study(scratch)
    yield from _growth(scratch)
    yield from _sparse_panel(scratch)
