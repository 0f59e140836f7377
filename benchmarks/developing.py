"""One more development trial through a warm API, against an exploration; and the disk that 200 trials take."""

import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Ratio, best_of
from prereg.runner import Study
from prereg.runner.scaffold import template_files

_LOOKBACK = "strategies.mom.params.lookback"
_SYMBOLS = [f"S{number}" for number in range(9)]
_TRIALS = 200
_GOAL_SECONDS = 0.05
_GOAL_MEGABYTES = 20
_BYTES_PER_BLOCK = 512


def measure(scratch: Path) -> Iterator[Ratio]:
    """A monthly top-3 rule on nine assets, developed on eight years of sixteen. The timed trials come after the 200."""
    dates = pd.bdate_range("2010-01-04", "2025-12-31", name="date")
    steps = np.random.default_rng(0).normal(0, 0.01, (len(dates), len(_SYMBOLS)))
    prices = pd.DataFrame(100 * np.exp(steps.cumsum(axis=0)), dates, _SYMBOLS)
    study = _study(scratch / "developing")
    study.develop(grid={_LOOKBACK: range(1, _TRIALS + 1)}, data=prices)
    megabytes = sum(path.stat().st_blocks for path in study.folder.rglob("*")) * _BYTES_PER_BLOCK / 1e6
    yield Ratio("disk for 200 trials / the goal", megabytes, _GOAL_MEGABYTES, 1, "MB")

    lookbacks = count(_TRIALS + 1)
    trial = best_of(lambda: study.develop({_LOOKBACK: next(lookbacks)}, data=prices), repeats=15)
    yield Ratio("one more trial, warm / the goal", trial, _GOAL_SECONDS, 1)
    study.freeze()
    exploration = best_of(lambda: study.explore({_LOOKBACK: next(lookbacks)}, data=prices))
    yield Ratio("one more trial, warm / one exploration", trial, exploration, None)


def _study(folder: Path) -> Study:
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["data"] |= {
        "source": {"kind": "files"},
        "start": "2010-01-04",
        "development": {"evaluation_start": "2011-02-01", "end": "2018-12-31"},
        "evaluation_start": "2019-01-02",
        "end": "2025-12-31",
    }
    protocol["panels"] = {"main": {"symbols": _SYMBOLS, "cash": {"kind": "zero"}}}
    portfolio = {"kind": "top", "count": 3, "above": None}
    momentum = {"kind": "expression", "score": "change(close, lookback)", "params": {"lookback": 126}}
    protocol["strategies"] = {"mom": momentum | {"portfolio": portfolio}}
    folder.mkdir()
    (folder / "protocol.json").write_text(json.dumps(protocol, indent=2))
    (folder / "PREREGISTRATION.md").write_text("Momentum.\n")
    return Study(folder)
