"""Whether a rehearsal's range holds the standard errors of real studies: `python -m benchmarks power`.

Twelve hypotheses are rehearsed on each ETF panel, given its true volatility and correlation, then run on its prices.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.processes import SHARED
from benchmarks.timing import Ratio
from prereg.runner import Study

PANELS = ("us_sector_etfs", "country_equity_etfs")
MOST_MISSES = 4
_EVALUATION_START = "2018-01-02"
_CASH = "SHV"
_RULES = {
    "trend": {"kind": "ts_momentum", "lookback_sessions": 252},
    "momentum": {"kind": "cross_sectional_momentum", "lookback_sessions": 252, "skip_sessions": 21, "top": 3},
    "reversal": {"kind": "short_term_reversal", "lookback_sessions": 5, "top": 3},
}
_CLAIMS = (("return", "cash"), ("return", "buy_and_hold"), ("sharpe", 0), ("sharpe", "buy_and_hold"))


def standard_errors(scratch: Path, panel: str, markets: int, draws: int) -> pd.DataFrame:
    """Return each hypothesis's row of a rehearsal's `detectable_effects`, with its `real` standard error."""
    file = SHARED / "data" / "etfs" / f"{panel}.csv"
    closes = pd.read_csv(file, index_col="date").drop(columns=_CASH)
    returns = closes.pct_change().loc[_EVALUATION_START:]
    volatility = np.sqrt(252 * returns.var().mean())
    correlation = returns.corr().to_numpy()[np.triu_indices(closes.shape[1], 1)].mean()

    study = Study.init(scratch / panel)
    (study.folder / "PREREGISTRATION.md").write_text("A benchmark.\n")
    protocol = json.loads((study.folder / "protocol.json").read_text())
    protocol |= _design(closes)
    protocol["data"] |= {"start": closes.index[0], "evaluation_start": _EVALUATION_START, "end": closes.index[-1]}
    protocol["data"].pop("development", None)
    protocol["uncertainty"] |= {"draws": draws, "sensitivity_block_sessions": []}
    (study.folder / "protocol.json").write_text(json.dumps(protocol))

    rehearsal = study.rehearse(annual_volatility=volatility, correlation=correlation, markets=markets, jobs=1)
    study.freeze()
    real = study.run(data=file, jobs=1).tables["hypotheses"].set_index("hypothesis")["standard_error"]
    return rehearsal.tables["detectable_effects"].set_index("name").assign(real=real)


def _design(closes: pd.DataFrame) -> dict[str, Any]:
    hypotheses = {}
    for rule in _RULES:
        for metric, against in _CLAIMS:
            claim = {"subject": rule, "against": against, "metric": metric, "side": "greater", "test": "bootstrap"}
            hypotheses[f"{rule}_{metric}_{against}"] = {"family": "all", "panel": "main", **claim}
    return {
        "title": "Real standard errors",
        "disclosure": {"already_seen": "Everything.", "prior_trials": 0},
        "panels": {"main": {"symbols": list(closes), "cash": _CASH}},
        "strategies": _RULES,
        "switches": [],
        "families": {"all": {"level": 0.05, "method": "max_t"}},
        "hypotheses": hypotheses,
    }


def is_covered(rows: pd.DataFrame) -> pd.Series:
    """Whether each real standard error lies within the rehearsal's range."""
    return rows["real"].between(rows["standard_error_low"], rows["standard_error_high"])


def measure(scratch: Path) -> Iterator[Ratio]:
    """Count the misses, and give the range's typical width, since a wide enough range would miss nothing."""
    rows = pd.concat(standard_errors(scratch, panel, markets=40, draws=5_000) for panel in PANELS)
    misses = len(rows) - int(is_covered(rows).sum())
    yield Ratio(
        "Real standard errors outside the rehearsal's range", misses, len(rows), MOST_MISSES / len(rows), "tests"
    )
    width = (rows["standard_error_high"] / rows["standard_error_low"]).median()
    yield Ratio("The top of that range over its bottom, at the median", width, 1, None, "times")
