"""Fama-MacBeth regressions on a market the size of CRSP's monthly file, against bare NumPy on long data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.sorts import MONTHS, long_market, monthly_panel, sorts_plan
from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.protocol.spec.fama_macbeth import FamaMacBeth
from prereg.stats.regressions import with_intercept
from prereg.strategies.backtest import Backtest
from prereg.strategies.fama_macbeth import slopes_of
from prereg.strategies.user_code.loading import UserCode

FIELDS = ("open", "low", "volume", "high")


def _bare_slopes(months: Rows, regressors: Floats, returns: Floats) -> Floats:
    """Return each month's slopes, given returns that are already lined up, with no checks and no delistings."""
    starts = months.searchsorted(np.arange(MONTHS + 1))
    rows = (slice(starts[month], starts[month + 1]) for month in range(MONTHS))
    return np.array([np.linalg.lstsq(with_intercept(regressors[own]), returns[own])[0] for own in rows])


def measure(_scratch: Path) -> Iterator[Ratio]:
    """Time one regression on four characteristics, from a panel in memory."""
    cells, fields = long_market()
    panel = monthly_panel(cells, fields)
    plan = sorts_plan()
    regression = FamaMacBeth(regressors=FIELDS, newey_west_lags=6, minimum_names=100)
    regressors = np.column_stack([fields[name] for name in FIELDS])
    returns = np.random.default_rng(1).normal(0.01, 0.1, len(cells.rows))
    ours = best_of(lambda: slopes_of(regression, Backtest(plan, panel, UserCode(plan.code, (), trusted=True))))
    bare = best_of(lambda: _bare_slopes(cells.rows, regressors, returns))
    yield Ratio(f"Fama-MacBeth on {len(cells.rows):,} rows and {len(FIELDS)} regressors / bare NumPy", ours, bare, None)
