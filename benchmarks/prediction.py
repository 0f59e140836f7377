"""The cross-sectional study against plain pandas, and the share of a tree study that its library's fits take."""

import json
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks import plain_pandas
from benchmarks.processes import SHARED
from benchmarks.timing import Ratio, best_of
from prereg.marketdata.alignment import align
from prereg.marketdata.quality import screen
from prereg.marketdata.readers.catalog import read_files
from prereg.marketdata.readers.membership import read_membership
from prereg.protocol.plan import Plan, read_draft
from prereg.runner import Study
from prereg.runner.pipeline import Pipeline
from prereg.runner.progress import Watcher
from prereg.strategies.features.names import needs, request_of
from prereg.strategies.learning.fitting import fit
from prereg.strategies.user_code.loading import UserCode

PRICES = SHARED / "data" / "stocks" / "us_large_caps.parquet"
PANEL = "sp500"
REPEATS = 5
PUBLISHED_TREES = {
    "cross-sectional": {"max_iter": 539, "learning_rate": 0.0935, "max_leaf_nodes": 27, "max_depth": None},
    "direction": {"max_iter": 400, "max_features": 0.6, "max_bins": 255},
}


class _Timing(NamedTuple):
    """The seconds of a whole run, and those of them spent inside two of a library's methods."""

    whole: float
    in_fit: float
    in_predict: float


def _study(scratch: Path, template: str, strategy: str, *, shuffles: bool = False) -> Study:
    """Freeze a template with one strategy, at its published size, and no switch or hypothesis.

    It keeps its shuffled-label control only with `shuffles`.
    """
    study = Study.init(tempfile.mkdtemp(dir=scratch), template)
    path = study.folder / "protocol.json"
    protocol = json.loads(path.read_bytes()) | {"switches": [], "families": {}, "hypotheses": {}}
    if not shuffles:
        protocol.pop("shuffled_labels", None)
    kept = protocol["strategies"][strategy]
    protocol["strategies"] = {strategy: kept}
    if strategy == "least_squares":
        for name in ("market", "beta", "residual_volatility", "best_day"):
            del protocol["features"][name]
    else:
        kept["model"]["params"] |= PUBLISHED_TREES[template]
    if template == "direction":
        kept["split"]["refit_every_dates"] = 63
    path.write_text(json.dumps(protocol), encoding="utf-8")
    study.freeze()
    return study


def _same_work(plan: Plan) -> tuple[float, float]:
    """Return the mean IC and annual return that `plain_pandas.study` does, from the same file.

    This side also screens the prices, and accounts for buy-and-hold.
    """
    protocol = plan.protocol
    bars, _ = screen(read_files([PRICES], ()).select(request_of(protocol, PANEL)), protocol.data.flags)
    spells = read_membership(plan.files["membership.csv"], "membership.csv", ())
    panel = align(bars, protocol.data, protocol.panels[PANEL], needs(protocol, PANEL), spells)
    pipeline = Pipeline(plan, PANEL, panel, UserCode(plan.code, (), trusted=False))
    series = pipeline.compute(["least_squares"], lambda jobs, _: map(fit, jobs), Watcher()).series
    mean_ic = series.scores["least_squares", "averaged"].metric("ic")
    annual_return = 252 * series.accounts["least_squares", "averaged", "baseline"].net_return.mean()
    return mean_ic, annual_return


def _least_squares(scratch: Path) -> Iterator[Ratio]:
    """Both sides start from the Parquet file, in a process that has already imported its libraries."""
    studies = [_study(scratch, "cross-sectional", "least_squares") for _ in range(REPEATS)]
    plan = read_draft(studies[0].folder).plan
    membership = studies[0].folder / "membership.csv"
    for ours, theirs in zip(_same_work(plan), plain_pandas.study(PRICES, membership), strict=True):
        if not math.isclose(ours, theirs, rel_tol=1e-3):
            raise AssertionError(f"The two sides do not compute the same thing: {ours} and {theirs}.")
    # The sides take turns, so that a busy spell of the machine slows both.
    same = math.inf
    plain = math.inf
    for _ in range(2 * REPEATS):
        same = min(same, best_of(lambda: _same_work(plan), 1))
        plain = min(plain, best_of(lambda: plain_pandas.study(PRICES, membership), 1))
    name = "Least squares on 200 stocks: read, features, fit, IC and accounts / plain pandas"
    yield Ratio(name, same, plain, 0.5)
    name = "Its whole run, which adds hashes, ledger, leakage check, bootstrap, report and bundle / the same pandas"
    whole = best_of(lambda: studies.pop().run(data=PRICES, jobs=1), REPEATS)
    yield Ratio(name, whole, plain, 0.7)
    shuffled = _study(scratch, "cross-sectional", "least_squares", shuffles=True)
    with_draws = best_of(lambda: shuffled.run(data=PRICES, jobs=1), 1)
    yield Ratio("That run with 39 shuffled-label draws / with none", with_draws, whole, None)


def _timed_run(study: Study, panel: str, library: type, data: list[Path]) -> _Timing:
    """Time a whole run on one core, and the calls that it makes to the estimator class `library`."""
    inside: dict[str, float] = defaultdict(float)

    def timed(name: str) -> AbstractContextManager[object]:
        method = getattr(library, name)

        def call(*arguments: object) -> object:
            start = time.perf_counter()
            answer = method(*arguments)
            inside[name] += time.perf_counter() - start
            return answer

        return mock.patch.object(library, name, call)

    with timed("fit"), timed("predict"):
        whole = best_of(lambda: study.run(panel, data=data, jobs=1), 1)
    return _Timing(whole, inside["fit"], inside["predict"])


def measure(scratch: Path) -> Iterator[Ratio]:
    """The least-squares study, then a tree study that refits as it goes, and one that fits once."""
    yield from _least_squares(scratch)
    study = _study(scratch, "direction", "trees")
    timing = _timed_run(study, "us", HistGradientBoostingClassifier, [PRICES, PRICES.with_name("SPY.csv")])
    name = "Direction study, 27 fits of 400 trees: time outside the library's fit / whole run"
    yield Ratio(name, timing.whole - timing.in_fit, timing.whole, 0.2)
    study = _study(scratch, "cross-sectional", "trees")
    timing = _timed_run(study, PANEL, HistGradientBoostingRegressor, [PRICES])
    name = "Cross-sectional study, 3 fits of 539 trees: time outside the library's fit / whole run"
    yield Ratio(name, timing.whole - timing.in_fit, timing.whole, None)
    outside = timing.whole - timing.in_fit - timing.in_predict
    yield Ratio("The same: time outside its fit and predict / whole run", outside, timing.whole, 0.2)
