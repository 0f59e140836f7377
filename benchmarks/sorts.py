"""One sort of a market the size of CRSP's monthly file, from memory, against bare NumPy on long data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.panels import symbol_names
from benchmarks.timing import Ratio, best_of
from prereg.marketdata.bars import Floats
from prereg.marketdata.layout import Rows
from prereg.marketdata.packed import Cells, Packed, present
from prereg.marketdata.panel import Panel
from prereg.protocol.plan import Plan
from prereg.runner.scaffold import template_files
from prereg.strategies.backtest import Backtest
from prereg.strategies.user_code.loading import UserCode

STOCKS = 30_000
MONTHS = 720
MEAN_LIFE_MONTHS = 125
DATES = (np.datetime64("1965-02") + np.arange(MONTHS)).astype("datetime64[D]") - 1
SCORES = ("open", "low")
"""Price fields stand in for a dataset's columns: these for scores, `volume` for size and `high` for the exchange."""


def long_market() -> tuple[Cells, dict[Any, Floats]]:
    """Return each row's month and stock, in order of month, and its value of each field."""
    rng = np.random.default_rng(0)
    first = rng.integers(-MEAN_LIFE_MONTHS, MONTHS, STOCKS).clip(0)
    stop = np.minimum(first + 2 + rng.exponential(1.15 * MEAN_LIFE_MONTHS, STOCKS), MONTHS)
    months = np.arange(MONTHS)[:, None]
    cells = Cells(*np.nonzero((first <= months) & (months < stop)))
    n_rows = len(cells.rows)
    fields = {score: rng.normal(size=n_rows) for score in SCORES}
    fields["close"] = rng.lognormal(3, 0.05, n_rows)
    fields["volume"] = rng.lognormal(5, 2, n_rows)
    fields["high"] = 1.0 + cells.symbols % 3
    return cells, fields


def monthly_panel(cells: Cells, fields: dict[Any, Floats]) -> Panel:
    """Return the panel of a `long_market`."""
    close = Packed.of_cells((MONTHS, STOCKS), cells, fields["close"], np.nan)
    blank = close.with_cells(np.full(close.layout.n_cells, np.nan))
    return Panel(
        dates=DATES,
        symbols=symbol_names(STOCKS),
        fields={name: blank.replaced(cells, values) for name, values in fields.items()},
        context={},
        cash_returns=np.zeros(MONTHS),
        members=present(close),
        survivors=np.ones(STOCKS, dtype=bool),
        first_evaluated=12,
        sessions_per_year=12,
        delisting_return=-0.3,
        frequency="monthly",
    )


def sorts_plan() -> Plan:
    """Return a plan whose one strategy is `deciles`."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["data"] |= {"source": {"kind": "files"}, "frequency": "monthly", "sessions_per_year": 12}
    protocol["data"] |= {"start": "1965-01-01", "evaluation_start": "1966-01-01", "end": str(DATES[-1])}
    protocol["schedule"] = {"kind": "monthly", "on": "last"}
    protocol["execution"] |= {"fill": "signal_close", "max_gross": 2, "shorts": {"borrow_bps_per_year": 0}}
    protocol["switches"] = ["next_close"]
    portfolio = {"kind": "sort", "groups": 10, "breakpoints_among": "high == 1", "weight": "volume", "cohorts": 1}
    protocol["strategies"] = {"deciles": {"kind": "expression", "score": SCORES[0], "portfolio": portfolio}}
    return Plan.of({"protocol.json": json.dumps(protocol).encode()})


def _sort(plan: Plan, panel: Panel, *, with_groups: bool = False) -> None:
    """Make the tape and the baseline's accounts."""
    backtest = Backtest(plan, panel, UserCode(plan.code, (), trusted=True))
    (decided,) = backtest.decide("deciles", fitter=lambda jobs, count: [])
    backtest.accounts("deciles", decided.tape, plan.protocol.baseline)
    if with_groups and decided.account_for_groups:
        decided.account_for_groups()


def _bare_deciles(months: Rows, scores: Floats, among: Floats, sizes: Floats, returns: Floats) -> Floats:
    """Return value-weighted decile returns by month, with no accounts: no turnover, costs or delistings."""
    starts = months.searchsorted(np.arange(MONTHS + 1))
    by_month = np.empty((MONTHS, 10))
    for month in range(MONTHS):
        own = slice(starts[month], starts[month + 1])
        cuts = np.quantile(scores[own][among[own] == 1], np.arange(1, 10) / 10)
        groups = cuts.searchsorted(scores[own], side="right")
        by_month[month] = np.bincount(groups, sizes[own] * returns[own], 10) / np.bincount(groups, sizes[own], 10)
    return by_month


def measure(_scratch: Path) -> Iterator[Ratio]:
    """Time value-weighted deciles at NYSE breakpoints."""
    cells, fields = long_market()
    panel = monthly_panel(cells, fields)
    plan = sorts_plan()
    returns = np.random.default_rng(1).normal(0.01, 0.1, len(cells.rows))
    bare = best_of(lambda: _bare_deciles(cells.rows, fields[SCORES[0]], fields["high"], fields["volume"], returns))
    name = f"A decile sort of {len(cells.rows):,} rows, with its accounts / bare NumPy, without"
    yield Ratio(name, best_of(lambda: _sort(plan, panel)), bare, None)
    with_groups = best_of(lambda: _sort(plan, panel, with_groups=True))
    yield Ratio("The same, with the accounts of every group / bare NumPy", with_groups, bare, None)
