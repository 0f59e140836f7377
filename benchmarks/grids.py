"""A whole `prereg run` of a grid of monthly top-k rules with a joint verdict: its time, its memory and its bundle."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import PREREG, timed, watched
from benchmarks.timing import Ratio
from prereg.runner.scaffold import template_files

_SYMBOLS = [f"S{number}" for number in range(9)]
_EVALUATION_START = "2018-01-02"
_GOAL_MEGABYTES = 1_000
_GOAL_BYTES = 20


def measure(scratch: Path) -> Iterator[Ratio]:
    """Nine assets over eight years, with 999 draws. Freezing is not timed."""
    dates = pd.bdate_range("2016-01-04", "2025-12-31", name="date")
    steps = np.random.default_rng(0).normal(0, 0.01, (len(dates), len(_SYMBOLS)))
    prices = scratch / "grid-prices.csv"
    pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, _SYMBOLS).to_csv(prices)
    costs = {}
    for skips in (2, 20):
        folder = study(scratch / f"grid-{skips}", skips)
        timed(PREREG, "freeze", cwd=folder)
        costs[skips] = watched(PREREG, "run", "--data", prices, cwd=folder)

    yield Ratio("10,000 specifications / 1,000", costs[20].seconds, costs[2].seconds, 12)
    yield Ratio("memory for 10,000 specifications / the goal", costs[20].largest_process_mb, _GOAL_MEGABYTES, 1, "MB")
    size = sum(path.stat().st_size for path in (folder / "runs").rglob("*") if path.is_file())
    each = size / (10_000 * (dates >= _EVALUATION_START).sum())
    yield Ratio("bundle, for each specification and session / the goal", each, _GOAL_BYTES, 1, "bytes")


def study(folder: Path, skips: int) -> Path:
    """Write a study with 500 specifications for each of this many skips."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    dates = {"start": "2016-01-04", "evaluation_start": _EVALUATION_START, "end": "2025-12-31"}
    protocol["data"] |= {"source": {"kind": "files"}, **dates}
    protocol["panels"] = {"main": {"symbols": _SYMBOLS, "cash": {"kind": "zero"}}}
    grid = {"lookback_sessions": list(range(30, 330, 3)), "skip_sessions": list(range(skips)), "top": [1, 2, 3, 4, 5]}
    primary = {"kind": "cross_sectional_momentum", "lookback_sessions": 126, "skip_sessions": 0, "top": 3}
    protocol["strategies"] = {"mom": primary | {"grid": grid}}
    protocol["switches"] = []
    protocol["uncertainty"] |= {"draws": 999, "sensitivity_block_sessions": [], "intervals": "studentised"}
    protocol["families"] = {"primary": {"level": 0.05, "method": "holm"}}
    claim = {"subject": "mom", "over_grid": "most", "against": "buy_and_hold", "metric": "sharpe", "side": "greater"}
    protocol["hypotheses"] = {"robust": claim | {"family": "primary", "panel": "main", "test": "bootstrap"}}
    folder.mkdir()
    (folder / "protocol.json").write_text(json.dumps(protocol))
    (folder / "PREREGISTRATION.md").write_text("Momentum.\n")
    return folder
