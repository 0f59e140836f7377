"""A whole `prereg run` of a grid of monthly top-k rules with a joint verdict, against warm vectorbt on a tenth of it.

Also how its time and memory grow with the grid, the size of its bundle, and that bundle's audit and export.
"""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import PREREG, SHARED, Cost, timed, watched
from benchmarks.timing import Ratio, best_of
from prereg.runner.scaffold import template_files
from prereg.stats.bootstrap import Resampler

PRICES = SHARED / "data/etfs/us_sector_etfs.csv"
_SYMBOLS = ["XLB", "XLE", "XLF", "XLI", "XLK", "XLP", "XLU", "XLV", "XLY"]
_START = "2016-01-04"
_EVALUATION_START = "2018-01-02"
_END = "2025-12-31"
_COST_BPS = 13
_LOOKBACKS = list(range(45, 445, 4))
_TOPS = [1, 2, 3, 4, 5]
_FEW_SKIPS = [0, 20]
_MANY_SKIPS = list(range(0, 40, 2))
_DRAWS = 999
_BLOCK_SESSIONS = 21
_SUMS_FOR_EACH = 11
"""Two for a specification's return, five for its Sharpe ratio, and four for that against buy-and-hold's."""
_GOAL_MEGABYTES = 1_000
_GOAL_BYTES = 20
_COPIES_OF_RESULTS = 2
"""A run holds its grid's returns as a matrix, and as the file of its bundle."""


def measure(scratch: Path) -> Iterator[Ratio]:
    """Nine sector funds over eight years, with 999 draws. Freezing is not timed."""
    few, _, few_returns = _run(scratch / "grid-1000", _FEW_SKIPS)
    many, bundle, returns = _run(scratch / "grid-10000", _MANY_SKIPS)
    distinct = len({row.tobytes() for row in returns})
    yield Ratio("specifications / those whose returns differ", len(returns), distinct, 1.01, "series")

    # This warms vectorbt too. The two differ only in which of a day's orders bears the fees.
    np.testing.assert_allclose(few_returns, _with_vectorbt(_FEW_SKIPS), rtol=0, atol=2e-4)
    peer = best_of(lambda: _with_vectorbt(_FEW_SKIPS), 2)
    yield Ratio("10,000 specifications and a verdict, whole process / warm vectorbt, 1,000", many.seconds, peer, 1)
    sums = _seconds_for_sums(*returns.shape)
    yield Ratio("of that, the bootstrap's bare sums on one core / warm vectorbt, 1,000", sums, peer, None)
    yield Ratio("10,000 specifications / 1,000", many.seconds, few.seconds, 12)

    yield Ratio("memory for 10,000 specifications / the goal", many.largest_process_mb, _GOAL_MEGABYTES, 1, "MB")
    more_memory = many.largest_process_mb - few.largest_process_mb
    more_results = _COPIES_OF_RESULTS * (returns.nbytes - few_returns.nbytes) / 1e6
    yield Ratio("memory for 9,000 more / their returns and their file", more_memory, more_results, 1.25, "MB")
    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file())
    yield Ratio("bundle, for each specification and session / the goal", size / returns.size, _GOAL_BYTES, 1, "bytes")

    yield Ratio("audit of 10,000 specifications / their run", timed(PREREG, "audit", bundle), many.seconds, None)
    export = timed(PREREG, "export", "--for-auditor", scratch / "grid.zip", cwd=scratch / "grid-10000")
    yield Ratio("export --for-auditor of 10,000 specifications / their run", export, many.seconds, None)


def _run(folder: Path, skips: list[int]) -> tuple[Cost, Path, np.ndarray]:
    """Return what a run took, its bundle, and its net returns by specification and session."""
    write_study(folder, skips)
    timed(PREREG, "freeze", cwd=folder)
    cost = watched(PREREG, "run", "--data", PRICES, cwd=folder)
    (bundle,) = (folder / "runs").iterdir()
    return cost, bundle, np.load(bundle / "data/panels/main/series/specifications/mom.npy")


def _seconds_for_sums(specifications: int, sessions: int) -> float:
    """Time the adding up of block sums over the draws, which no arrangement of the bootstrap could do without."""
    resampler = Resampler(sessions, _BLOCK_SESSIONS, _DRAWS, seed=0)
    tile = np.random.default_rng(0).normal(size=(sessions, 4 * _SUMS_FOR_EACH))
    tiles = specifications * _SUMS_FOR_EACH / tile.shape[1]
    return tiles * best_of(lambda: list(resampler.whole_totals(tile)), 20)


def write_study(folder: Path, skips: list[int]) -> None:
    """Write a study with 500 specifications for each skip."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    dates = {"start": _START, "evaluation_start": _EVALUATION_START, "end": _END}
    protocol["data"] |= {"source": {"kind": "files"}, **dates}
    protocol["panels"] = {"main": {"symbols": _SYMBOLS, "cash": {"kind": "zero"}}}
    grid = {"lookback_sessions": _LOOKBACKS, "skip_sessions": skips, "top": _TOPS}
    primary = {"kind": "cross_sectional_momentum", "lookback_sessions": 125, "skip_sessions": 0, "top": 3}
    protocol["strategies"] = {"mom": primary | {"grid": grid}}
    protocol["execution"] |= {"cost_bps": _COST_BPS, "fill": "next_close"}
    protocol["switches"] = []
    protocol["uncertainty"] |= {"draws": _DRAWS, "block_sessions": _BLOCK_SESSIONS, "intervals": "studentised"}
    protocol["uncertainty"]["sensitivity_block_sessions"] = []
    protocol["families"] = {"primary": {"level": 0.05, "method": "holm"}}
    claim = {"subject": "mom", "over_grid": "most", "against": "buy_and_hold", "metric": "sharpe", "side": "greater"}
    protocol["hypotheses"] = {"robust": claim | {"family": "primary", "panel": "main", "test": "bootstrap"}}
    folder.mkdir()
    (folder / "protocol.json").write_text(json.dumps(protocol))
    (folder / "PREREGISTRATION.md").write_text("Momentum.\n")


def _with_vectorbt(skips: list[int]) -> np.ndarray:
    """Return the same net returns, from the same file. It makes no inference, and simulates only the evaluated rows."""
    import vectorbt as vbt

    prices = pd.read_csv(PRICES, index_col="date", parse_dates=True).loc[_START:_END, _SYMBOLS]
    closes = prices.to_numpy()
    first = prices.index.searchsorted(_EVALUATION_START)
    month_starts = 1 + np.flatnonzero(np.diff(prices.index.month))
    decided = month_starts[month_starts >= first]
    choices = list(product(_LOOKBACKS, skips, _TOPS))
    sizes = np.full((len(prices), len(choices), len(_SYMBOLS)), np.nan)
    for number, (lookback, skip, top) in enumerate(choices):
        scores = closes[decided - skip] / closes[decided - lookback]
        places = (-scores).argsort(axis=1, kind="stable").argsort(axis=1)
        sizes[decided + 1, number] = (places < top) / top

    columns = pd.MultiIndex.from_product([range(len(choices)), _SYMBOLS], names=["specification", "symbol"])
    tiled = pd.DataFrame(np.tile(closes[first:], len(choices)), prices.index[first:], columns)
    conventions = {"size_type": "targetpercent", "cash_sharing": True, "group_by": "specification", "call_seq": "auto"}
    targets = sizes[first:].reshape(tiled.shape)
    portfolio = vbt.Portfolio.from_orders(tiled, targets, fees=_COST_BPS / 1e4, init_cash=1e6, **conventions)
    return np.asarray(portfolio.returns()).T
