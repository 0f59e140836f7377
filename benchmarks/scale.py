"""A very large study, and how time grows with each of its dimensions."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.processes import PREREG, timed, watched
from benchmarks.timing import Ratio, best_of
from prereg.runner import Study

RULE = """
def decide(history):
    close = history.close
    return (close.iloc[-1] > close.iloc[-21]) / close.shape[1]
"""


def _rules(count: int, assets: int) -> dict[str, dict[str, Any]]:
    top = max(assets // 10, 1)
    kinds = (
        lambda n: {"kind": "ts_momentum", "lookback_sessions": 250 - n},
        lambda n: {"kind": "cross_sectional_momentum", "lookback_sessions": 250 - n, "skip_sessions": 21, "top": top},
        lambda n: {"kind": "short_term_reversal", "lookback_sessions": 1 + n, "top": top},
    )
    return {f"rule_{n}": kinds[n % 3](n) for n in range(count)}


def _study(scratch: Path, assets: int, days: int, strategies: int | None, draws: int) -> tuple[Study, Path]:
    """Daily decisions and all five switches, after a year of history. With no count of strategies, one in Python."""
    study = Study.init(tempfile.mkdtemp(dir=scratch), "etf-contracts")
    dates, symbols = (
        pd.bdate_range(end="2025-12-31", periods=days + 260, name="date"),
        [f"S{n:04}" for n in range(assets)],
    )
    prices = pd.DataFrame(
        100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (len(dates), assets)).cumsum(0)), dates, symbols
    )
    prices["CASH"] = 100 * 1.0001 ** np.arange(len(dates))
    prices.to_parquet(file := study.folder / "prices.parquet")
    protocol = json.loads((study.folder / "protocol.json").read_bytes())
    window = {"start": f"{dates[0]:%Y-%m-%d}", "evaluation_start": f"{dates[260]:%Y-%m-%d}"}
    protocol["data"] |= {"source": {"kind": "files"}, **window}
    protocol |= {"panels": {"all": {"symbols": symbols, "cash": "CASH"}}, "schedule": {"kind": "daily"}}
    own = {"own": {"kind": "python", "file": "rule.py", "function": "decide", "params": {}}}
    protocol["strategies"] = _rules(strategies, assets) if strategies else own
    protocol["execution"]["tape_form"], protocol["uncertainty"]["draws"] = "compact", draws
    (study.folder / "rule.py").write_text(RULE, encoding="utf-8")
    (study.folder / "protocol.json").write_text(json.dumps(protocol), encoding="utf-8")
    study.freeze()
    return study, file


def _seconds(scratch: Path, **shape: Any) -> float:
    study, prices = _study(scratch, **shape)
    return best_of(lambda: study.run(data=prices), 2)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Growth is timed through the Python API, so that start-up does not flatter it."""
    study, prices = _study(scratch, assets=1_000, days=25 * 252, strategies=10, draws=5_000)
    cost, name = watched(PREREG, "run", "--data", prices, cwd=study.folder), "1,000 assets x 25 years, daily, ten rules"
    timed(PREREG, "export", sent := scratch / "large.zip", "--for-auditor", cwd=study.folder)
    yield Ratio(f"{name}: peak memory / 2 GB", cost.largest_process_mb, 2_000, 1, "MB")
    yield Ratio(
        "The same: its zip for an auditor / its prices",
        sent.stat().st_size / 1e6,
        prices.stat().st_size / 1e6,
        None,
        "MB",
    )
    yield Ratio("The same: its audit / its run", timed(PREREG, "audit", sent), cost.seconds, None)
    base = {"assets": 200, "days": 1_260, "strategies": 3, "draws": 5_000}
    small = _seconds(scratch, **base)
    for key, value in base.items():
        yield Ratio(f"Ten times the {key} / {value:,} {key}", _seconds(scratch, **base | {key: 10 * value}), small, 12)
    own = base | {"strategies": None}
    yield Ratio(
        "A daily Python strategy, ten times the days",
        _seconds(scratch, **own | {"days": 12_600}),
        _seconds(scratch, **own),
        12,
    )
