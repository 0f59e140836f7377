"""A whole `prereg run` of 96 sorts on a market the size of CRSP's monthly file, beside tidyfinance, and its growth."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import tidyfinance

from benchmarks.processes import PREREG, Cost, timed, watched
from benchmarks.timing import Ratio
from prereg.marketdata.bars import Floats

_FILE = "stocks.parquet"
_MEAN_LIFE_MONTHS = 125
_HISTORY_MONTHS = 13
_DELISTING_RETURN = -0.3
_NYSE = "stocks.exchange == 1"
_SIZE = "stocks.size"
_GRID: dict[str, list[Any]] = {
    "score": ["stocks.score_0", "stocks.score_1"],
    "portfolio.groups": [3, 5, 10],
    "portfolio.breakpoints_among": [None, _NYSE],
    "portfolio.cohorts": [1, 3, 6, 12],
    "portfolio.weight": ["1", _SIZE],
}
_SPECIFICATIONS = list(product(*_GRID.values()))
_TIDY_CALLS = [
    ("stocks.score_0", 10, _NYSE, 1),
    ("stocks.score_1", 5, None, 3),
    ("stocks.score_0", 3, _NYSE, 6),
    ("stocks.score_1", 10, None, 12),
]
"""One for each holding period, which is what tidyfinance's time depends on. A call gives both weightings."""
_TIDY_COLUMNS = {"1": "ret_excess_ew", _SIZE: "ret_excess_vw"}


@dataclass(frozen=True)
class _Size:
    """A market's dimensions."""

    stocks: int = 30_000
    months: int = 720
    scores: int = 2
    """With size and exchange, these are the dataset's columns."""

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.date_range(end="2024-12-31", periods=self.months, freq="ME")


def _market(size: _Size) -> pd.DataFrame:
    """Return a row for each month of each stock's life, in order of stock."""
    rng = np.random.default_rng(0)
    first = rng.integers(-_MEAN_LIFE_MONTHS, size.months, size.stocks).clip(0)
    lives = 2 + rng.exponential(1.15 * _MEAN_LIFE_MONTHS, size.stocks).astype(int)
    lives = np.minimum(lives, size.months - first)
    stock = np.repeat(np.arange(size.stocks), lives)
    age = np.arange(len(stock)) - (np.cumsum(lives) - lives)[stock]
    close = 20 * np.exp(pd.Series(rng.normal(0.003, 0.1, len(stock))).groupby(stock).cumsum())
    columns = {
        "symbol": pd.Categorical.from_codes(stock, pd.Index([f"S{number:05}" for number in range(size.stocks)])),
        "date": size.dates[first[stock] + age],
        "close": close,
        "size": close * rng.lognormal(3, 2, size.stocks)[stock],
        "exchange": 1 + stock % 3,
    }
    return pd.DataFrame(columns | {f"score_{number}": rng.normal(size=len(stock)) for number in range(size.scores)})


def _protocol(size: _Size) -> dict[str, Any]:
    """Return a study of the grid, with a joint verdict. Each of its two scores sums half of the score columns."""
    scores = [f"score_{number}" for number in range(size.scores)]
    dataset = {"kind": "per_symbol", "file": _FILE, "columns": ["size", "exchange", *scores]}
    grid = _GRID | {"score": [" + ".join(f"stocks.{score}" for score in scores[half::2]) for half in (0, 1)]}
    deciles = {"kind": "sort", "groups": 10, "breakpoints_among": _NYSE, "weight": _SIZE, "cohorts": 1}
    claim = {"subject": "sort", "over_grid": "most", "metric": "sharpe", "against": 0, "side": "greater"}
    return {
        "format": 2,
        "title": "Sorts",
        "disclosure": {"already_seen": "Nothing.", "prior_trials": 0},
        "data": {
            "source": {"kind": "files"},
            "frequency": "monthly",
            "sessions_per_year": 12,
            "start": f"{size.dates[0]:%Y-%m-01}",
            "evaluation_start": f"{size.dates[_HISTORY_MONTHS]:%Y-%m-01}",
            "end": f"{size.dates[-1]:%Y-%m-%d}",
            "minimum_history_sessions": _HISTORY_MONTHS,
            "alignment": "ragged",
            "delisting_return": _DELISTING_RETURN,
            "flags": dict.fromkeys(("spike", "stale", "bars", "jump", "gap"), "report"),
            "reading": [{"price_column": "close"}],
            "publication_rights": "Made up.",
        },
        "datasets": {"stocks": dataset | {"available": {"after_days": 0}, "expires_after_days": 27}},
        "panels": {"all": {"symbols": "all", "cash": {"kind": "zero"}}},
        "schedule": {"kind": "monthly", "on": "last"},
        "strategies": {"sort": {"kind": "expression", "score": grid["score"][0], "portfolio": deciles, "grid": grid}},
        "execution": {
            "fill": "signal_close",
            "cost_bps": 0,
            "max_gross": 2,
            "shorts": {"borrow_bps_per_year": 0},
            "tape_form": "compact",
        },
        "switches": ["next_close"],
        "uncertainty": {
            "draws": 999,
            "block_sessions": 6,
            "sensitivity_block_sessions": [],
            "seed": 1,
            "intervals": "studentised",
        },
        "families": {"primary": {"level": 0.05, "method": "holm"}},
        "hypotheses": {"robust": claim | {"family": "primary", "panel": "all", "test": "bootstrap"}},
    }


def _freeze(folder: Path, size: _Size) -> None:
    folder.mkdir()
    _market(size).to_parquet(folder / _FILE)
    (folder / "protocol.json").write_text(json.dumps(_protocol(size)), encoding="utf-8")
    (folder / "PREREGISTRATION.md").write_text("High scores earn more.\n", encoding="utf-8")
    timed(PREREG, "freeze", cwd=folder)


def _run(folder: Path, size: _Size) -> Cost:
    _freeze(folder, size)
    return watched(PREREG, "run", "--data", _FILE, cwd=folder)


def _tidy_table(market: pd.DataFrame) -> pl.DataFrame:
    """Return a row for each return, beside the month before's values. A stock's last is its delisting return."""
    next_close = market.groupby("symbol", observed=True)["close"].shift(-1)
    columns = {
        "permno": market["symbol"].cat.codes.astype(int),
        "date": market["date"] + pd.offsets.MonthEnd(1),
        "ret_excess": (next_close / market["close"] - 1).fillna(_DELISTING_RETURN),
        "mktcap_lag": market["size"],
        "exchange": np.where(market["exchange"] == 1, "NYSE", "NASDAQ"),
    }
    table = pd.DataFrame(columns | {f"stocks.{name}": market[name] for name in ("score_0", "score_1")})
    return pl.from_pandas(table[market["date"] < market["date"].max()])


def _tidy_seconds(table: pl.DataFrame, spreads: Floats) -> float:
    """Time some of tidyfinance's calls, check them against our `spreads`, and scale their time to the whole grid."""
    seconds = 0.0
    for score, groups, among, cohorts in _TIDY_CALLS:
        # Its own three fifths would be 0.6000000000000001, which is above a score that lies on the breakpoint.
        quantiles = [group / groups for group in range(1, groups)]
        options = tidyfinance.breakpoint_options(percentiles=quantiles, breakpoints_exchanges="NYSE" if among else None)
        start = time.perf_counter()
        found = tidyfinance.compute_portfolio_returns(
            table, score, "univariate", holding_period=cohorts, breakpoint_options_main=options, quiet=True
        )
        seconds += time.perf_counter() - start
        for weight, column in _TIDY_COLUMNS.items():
            by_group = found.to_pandas().pivot(index="date", columns="portfolio", values=column)
            expected = (by_group[groups] - by_group[1]).to_numpy()[-spreads.shape[1] :]
            ours = spreads[_SPECIFICATIONS.index((score, groups, among, cohorts, weight))]
            np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-12)
    return seconds * len(_SPECIFICATIONS) / (len(_TIDY_CALLS) * len(_TIDY_COLUMNS))


def _growth(scratch: Path, full: Cost) -> Iterator[Ratio]:
    """Multiply each dimension by ten. The market of a tenth of the months has about a tenth of the rows too."""
    tenth = _Size(stocks=3_000)
    few_stocks = _run(scratch / "sorts-few-stocks", tenth)
    yield Ratio("The same / a tenth of the stocks", full.seconds, few_stocks.seconds, 12)
    few_months = _run(scratch / "sorts-few-months", _Size(stocks=7_000, months=72))
    yield Ratio("The same / a tenth of the months", full.seconds, few_months.seconds, 12)
    many_columns = _run(scratch / "sorts-many-columns", replace(tenth, scores=38))
    yield Ratio("The same on 3,000 stocks: 40 dataset columns / 4", many_columns.seconds, few_stocks.seconds, 12)


def measure(scratch: Path) -> Iterator[Ratio]:
    """Our time is from a file to a bundle. tidyfinance's is only that of its sorts, on a table that is ready."""
    folder = scratch / "sorts"
    run = _run(folder, _Size())
    (spreads,) = folder.glob("runs/*/data/panels/all/series/specifications/sort.npy")
    table = _tidy_table(pd.read_parquet(folder / _FILE))
    name = (
        f"{len(_SPECIFICATIONS)} sorts of 30,000 stocks x 720 months, from Parquet to a bundle / "
        "tidyfinance (12 times its time for 8 of them, two for each holding period)"
    )
    yield Ratio(name, run.seconds, _tidy_seconds(table, np.load(spreads)), 0.1)
    yield Ratio("The same: peak memory of all its processes / 2.5 GB", run.all_processes_mb, 2_500, 1, "MB")
    yield from _growth(scratch, run)
