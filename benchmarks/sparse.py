"""Daily panels in which 15% of the symbols are alive at a time, against full panels and against long-form pandas."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import long_pandas
from benchmarks.panels import symbol_names
from benchmarks.processes import PREREG, Cost, watched
from benchmarks.scale import Size, built_in_rules, daily_protocol, frozen_study
from benchmarks.timing import Ratio, best_of
from prereg.runner import Study

_SHARE_ALIVE = 0.15
_SIXTY_YEARS = Size(assets=2_000, days=60 * 252, strategies=3)
_RUN_IN_THIS_FOLDER = "from prereg.runner import Study; Study('.').run(data='prices.parquet')"


def _long_prices(size: Size, share_alive: float) -> pd.DataFrame:
    """Return a row for each price, cash's first. About this share of the assets is alive at a time, each once."""
    rng = np.random.default_rng(1)
    n_rows = len(size.dates)
    life = n_rows
    listing_rows = np.zeros(size.assets, dtype=int)
    if share_alive < 1:
        life = round(n_rows * share_alive / (1 - share_alive))
        listing_rows = rng.permutation(np.linspace(1 - life, n_rows - 1, size.assets).astype(int))
    rows = [np.arange(max(first, 0), min(first + life, n_rows)) for first in listing_rows]
    closes = [100 * np.exp(rng.normal(0, 0.01, len(own)).cumsum()) for own in rows]
    rows.insert(0, np.arange(n_rows))
    closes.insert(0, 100 * 1.0001 ** rows[0])
    codes = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    symbols = pd.Categorical.from_codes(codes, pd.Index(["CASH", *symbol_names(size.assets)]))
    return pd.DataFrame({"date": size.dates[np.concatenate(rows)], "symbol": symbols, "close": np.concatenate(closes)})


def _ragged_protocol(size: Size, share_alive: float, schedule: str) -> dict[str, Any]:
    """Return a study of a long file, whose rules hold a tenth of the assets that are alive."""
    protocol = daily_protocol(size)
    protocol["data"] |= {"alignment": "ragged", "delisting_return": long_pandas.DELISTING_RETURN}
    protocol["panels"]["all"]["symbols"] = "all"
    protocol["schedule"] = {"kind": schedule}
    protocol["strategies"] = built_in_rules(replace(size, assets=round(share_alive * size.assets)))
    return protocol


def _ragged_study(scratch: Path, size: Size, share_alive: float, schedule: str) -> Study:
    return frozen_study(scratch, _ragged_protocol(size, share_alive, schedule), _long_prices(size, share_alive))


def _run_cost(study: Study) -> Cost:
    """Measure a run through the Python API: its time without start-up, and its memory in a process of its own."""
    seconds = best_of(lambda: study.run(data=study.folder / "prices.parquet"), 2)
    process = watched(sys.executable, "-c", _RUN_IN_THIS_FOLDER, cwd=study.folder)
    return replace(process, seconds=seconds)


def _against_full_panels(scratch: Path) -> Iterator[Ratio]:
    """Compare a panel in which few symbols are alive at a time with a full one that has as many prices."""
    full_size = replace(_SIXTY_YEARS, assets=round(_SHARE_ALIVE * _SIXTY_YEARS.assets))
    for schedule in ("monthly", "daily"):
        sparse = _run_cost(_ragged_study(scratch, _SIXTY_YEARS, _SHARE_ALIVE, schedule))
        full = _run_cost(_ragged_study(scratch, full_size, 1, schedule))
        name = f"2,000 symbols x 60 years, 15% alive, {schedule} decisions, from Parquet to a bundle / a full panel"
        yield Ratio(name, sparse.seconds, full.seconds, 2)
        yield Ratio("The same: peak memory", sparse.largest_process_mb, full.largest_process_mb, 2, "MB")


def _whole_run(study: Study) -> Cost:
    return watched(PREREG, "run", "--data", "prices.parquet", cwd=study.folder)


def _large_panel(scratch: Path, size: Size) -> Iterator[Ratio]:
    """Run three rules under five switches on ten times the symbols, as a whole process."""
    for schedule in ("monthly", "daily"):
        large = _whole_run(_ragged_study(scratch, size, _SHARE_ALIVE, schedule))
        tenth = _whole_run(_ragged_study(scratch, _SIXTY_YEARS, _SHARE_ALIVE, schedule))
        name = f"20,000 symbols x 60 years, 15% alive, three {schedule} rules, from Parquet to a bundle: memory / 8 GB"
        yield Ratio(name, large.all_processes_mb, 8_000, 1, "MB")
        yield Ratio("The same: its time / that of 2,000 symbols", large.seconds, tenth.seconds, 12)


def _against_pandas(scratch: Path, size: Size) -> Iterator[Ratio]:
    """Run one rule with no costs and no interest, and check its daily returns against those of `long_pandas.py`."""
    protocol = _ragged_protocol(size, _SHARE_ALIVE, "monthly")
    protocol["panels"]["all"]["cash"] = {"kind": "zero"}
    rule = {"kind": "cross_sectional_momentum", "lookback_sessions": long_pandas.LOOKBACK, "skip_sessions": 0}
    protocol["strategies"] = {"momentum": rule | {"top": long_pandas.TOP}}
    protocol["execution"] |= {"fill": "signal_close", "cost_bps": 0}
    protocol["switches"] = ["next_close"]
    prices = _long_prices(size, _SHARE_ALIVE).query("symbol != 'CASH'")
    study = frozen_study(scratch, protocol, prices.reset_index(drop=True))
    ours = _whole_run(study)
    start = protocol["data"]["evaluation_start"]
    peer = watched(sys.executable, long_pandas.__file__, "prices.parquet", start, "returns.npy", cwd=study.folder)
    (accounts,) = study.folder.glob("runs/*/data/panels/all/series/accounts/momentum.deterministic.baseline.csv")
    returns = pd.read_csv(accounts)["net_return"]
    np.testing.assert_allclose(returns, np.load(study.folder / "returns.npy"), rtol=0, atol=1e-12)
    name = f"{size.assets:,} symbols x 60 years, 15% alive, one rule: a whole run / its returns alone in long pandas"
    yield Ratio(name, ours.seconds, peer.seconds, None)
    yield Ratio("The same: peak memory", ours.largest_process_mb, peer.largest_process_mb, None, "MB")


def measure(scratch: Path) -> Iterator[Ratio]:
    """Yield the ratios of all three."""
    large = replace(_SIXTY_YEARS, assets=20_000)
    yield from _against_full_panels(scratch)
    yield from _large_panel(scratch, large)
    yield from _against_pandas(scratch, large)
