"""One ETF panel as a whole process, against a plain serial loop of its 480 fits."""

import sys
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor

from benchmarks.processes import PREREG, SHARED, timed, watched
from benchmarks.timing import Ratio, best_of
from prereg.analysis.panel import Analysis
from prereg.analysis.tables import catalog
from prereg.artifacts.audit.panel_files import read_tapes
from prereg.marketdata.readers.catalog import read_files
from prereg.runner import Study
from prereg.runner.panel_steps import prepare
from prereg.strategies.features.names import request_of
from prereg.strategies.user_code.loading import UserCode

PRICES = SHARED / "data" / "etfs"
PANEL = "us_sector_etfs"


@cache
def plain_loop_seconds() -> float:
    """The sector panel's fits and predictions, one after another. Imports and features are not counted."""
    prices = pd.read_csv(PRICES / f"{PANEL}.csv", index_col=0, parse_dates=True).drop(columns="SHV")
    logs = np.log(prices)
    features = [logs.diff(k) for k in (5, 21, 63, 126, 252)]
    features += [logs.diff().rolling(k).std() for k in (21, 63)] + [prices / prices.rolling(252).max() - 1]
    features += [(logs.diff(k).rank(axis=1, method="first") - 1) / 8 for k in (21, 252)]
    x, y = np.stack(features, axis=2), (logs.shift(-21) - logs).to_numpy()
    starts = np.flatnonzero(~prices.index.to_period("M").duplicated())
    begun = time.perf_counter()
    for row in starts[prices.index[starts] >= "2018"]:
        train = starts[(starts >= 252) & (starts + 21 <= row)][-60:]
        for seed in (11, 29, 47, 71, 97):
            model = GradientBoostingRegressor(
                n_estimators=100, learning_rate=0.03, max_depth=2, min_samples_leaf=10, subsample=0.8, random_state=seed
            )
            model.fit(x[train].reshape(-1, 10), y[train].ravel()).predict(x[row])
    return time.perf_counter() - begun


@cache
def _study(scratch: Path) -> Study:
    study = Study.init(scratch / "etf", "etf-contracts")
    study.freeze()
    return study


@cache
def two_panel_bundle(scratch: Path) -> Path:
    """A finished bundle of the whole study."""
    return _study(scratch).run(data=PRICES).path


def _after_decisions(study: Study) -> float:
    """Engines, bootstrap and tables, from finished tapes."""
    panel = study.run(PANEL, data=PRICES).bundle.panels[PANEL]
    run, tapes = panel.run, list(read_tapes(panel))
    bars = read_files([PRICES], ()).select(request_of(run.protocol, PANEL))

    def work() -> None:
        pipeline, _ = prepare(run.plan, PANEL, bars, UserCode(run.plan.code, (), trusted=False))
        series = pipeline.empty_series()
        for key, _, tape in tapes:
            series.accounts.update(pipeline.accounts(key, tape, run.protocol.variants))
        series.accounts.update(pipeline.benchmarks())
        catalog.panel_sheets(Analysis(run, panel.notes, {key: stored for key, stored, _ in tapes}, series))

    return best_of(work)


def measure(scratch: Path) -> Iterator[Ratio]:
    """A cold run, a cached one, what follows the fits, and `verify`."""
    study, loop = _study(scratch), plain_loop_seconds()
    command = PREREG, "run", "--panel", PANEL, "--data", PRICES
    cold = watched(*command, cwd=study.folder)
    yield Ratio("One ETF panel, cold, with its report / plain loop of 480 fits", cold.seconds, loop, 0.6)
    yield Ratio("The same: largest process / 400 MB", cold.largest_process_mb, 400, 1, "MB")
    yield Ratio(
        "The same with cached fits / plain loop", best_of(lambda: timed(*command, cwd=study.folder)), loop, 0.12
    )
    yield Ratio("Its engines, bootstrap and tables / plain loop", _after_decisions(study), loop, 0.02)
    pairs = [
        (timed(PREREG, "verify", cwd=study.folder), timed(sys.executable, "-c", "import pandas")) for _ in range(9)
    ]
    yield Ratio("prereg verify / import pandas", *map(float, np.min(pairs, axis=0)), 0.6)
