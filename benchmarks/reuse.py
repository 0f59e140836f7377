"""Work that follows a run and should cost less than it: exploring a Python rule's costs, and exporting a study."""

import json
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.own_code import RULE
from benchmarks.panels import random_closes, symbol_names
from benchmarks.processes import PREREG, timed
from benchmarks.timing import Ratio
from prereg.runner import Study
from prereg.runner.scaffold import template_files

_STRATEGIES = 100
_COVARIANCE_RULE = """
import numpy as np

def decide(history, window):
    returns = history.close.tail(4 * window + 1).pct_change().iloc[1:]
    covariance = np.cov(returns, rowvar=False)
    weights = np.linalg.solve(covariance + np.diag(np.diag(covariance)), np.ones(len(covariance))).clip(0)
    return dict(zip(history.symbols, 0.99 * weights / weights.sum()))
"""
"""Minimum variance, with shrinkage. It takes a few times as long as the rule that only ranks."""


def measure(scratch: Path) -> Iterator[Ratio]:
    """Each command is a whole process, timed once, since a second would find what the first had left."""
    yield _exploring_costs(scratch / "minimum_variance", _COVARIANCE_RULE, "minimum-variance")
    yield _exploring_costs(scratch / "ranking", RULE, "ranking")
    yield _exporting(scratch / "exporting")


def _exploring_costs(folder: Path, source: str, description: str) -> Ratio:
    """The exploration's tables must be those that it gives with an empty cache."""
    rule = {"kind": "python", "file": "rule.py", "function": "decide", "params": {"window": 60}}
    prices = _frozen_study(folder, {"own": rule}, {"rule.py": source}, assets=200, schedule={"kind": "daily"})
    run = timed(PREREG, "run", "--data", prices, cwd=folder)
    uncached = folder.with_suffix(".uncached")
    shutil.copytree(folder, uncached, ignore=shutil.ignore_patterns("tapes"))
    explore = (PREREG, "explore", "--set", "execution.cost_bps=25", "--data", prices)
    exploration = timed(*explore, cwd=folder)
    timed(*explore, cwd=uncached)
    assert _tables(_bundle(folder, "exploration")) == _tables(_bundle(uncached, "exploration"))
    return Ratio(
        f"Exploring only the cost of a daily {description} rule in Python, 200 x 20 years / its run",
        exploration,
        run,
        0.2,
    )


def _exporting(folder: Path) -> Ratio:
    """The zip's tables must be the run's."""
    portfolio = {"kind": "top", "count": 3, "above": None}
    strategies = {
        f"momentum{lookback}": {"kind": "expression", "score": f"change(close, {lookback})", "portfolio": portfolio}
        for lookback in range(20, 20 + _STRATEGIES)
    }
    prices = _frozen_study(folder, strategies, {}, assets=9)
    run = timed(PREREG, "run", "--data", prices, cwd=folder)
    export = timed(PREREG, "export", "--for-auditor", "study.zip", cwd=folder)
    (bag,) = zipfile.Path(folder / "study.zip").iterdir()
    assert _tables(bag) == _tables(_bundle(folder, "run"))
    return Ratio(f"export --for-auditor of {_STRATEGIES} strategies / their run", export, run, 1)


def _frozen_study(folder: Path, strategies: dict[str, Any], code: dict[str, str], assets: int, **changes: Any) -> Path:
    """Freeze the ETF template with these strategies on twenty years of random walks, and return the file of prices."""
    dates = pd.bdate_range("2005-01-03", "2025-12-31", name="date")
    symbols = list(symbol_names(assets))
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol |= {
        "panels": {"main": {"symbols": symbols, "cash": {"kind": "zero"}}},
        "strategies": strategies,
        **changes,
    }
    protocol["data"] |= {
        "source": {"kind": "files"},
        "start": "2005-01-03",
        "evaluation_start": "2006-01-02",
        "end": "2025-12-31",
    }
    protocol["execution"]["tape_form"] = "compact"
    folder.mkdir()
    (folder / "protocol.json").write_text(json.dumps(protocol, indent=2))
    (folder / "PREREGISTRATION.md").write_text("Momentum.\n")
    for name, source in code.items():
        (folder / name).write_text(source)
    Study(folder).freeze()
    prices = folder.with_suffix(".parquet")
    pd.DataFrame(random_closes(np.random.default_rng(0), len(dates), assets), dates, symbols).to_parquet(prices)
    return prices


def _bundle(study: Path, kind: str) -> Path:
    (bundle,) = (study / "runs").glob(f"*-{kind}-*")
    return bundle


def _tables(bag: Path | zipfile.Path) -> dict[str, bytes]:
    """Every table but the deviations, which tell the time."""
    tables = (bag / "data" / "tables").iterdir()
    return {table.name: table.read_bytes() for table in tables if table.name != "deviations.csv"}
