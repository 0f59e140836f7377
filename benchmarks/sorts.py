"""Sorts of a market the size of CRSP's monthly file, against bare NumPy on long data and against tidyfinance."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tidyfinance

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
GRID = list(product(SCORES, (3, 5, 10), (None, "high == 1"), ("1", "volume"), (1, 3, 6, 12)))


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
    """Return a plan with a strategy for each specification, named by its position in `GRID`."""
    protocol = json.loads(template_files("etf-contracts")["protocol.json"])
    protocol["data"] |= {"source": {"kind": "files"}, "frequency": "monthly", "sessions_per_year": 12}
    protocol["data"] |= {"start": "1965-01-01", "evaluation_start": "1966-01-01", "end": str(DATES[-1])}
    protocol["schedule"] = {"kind": "monthly", "on": "last"}
    protocol["execution"] |= {"fill": "signal_close", "max_gross": 2, "shorts": {"borrow_bps_per_year": 0}}
    protocol["switches"] = ["next_close"]
    protocol["strategies"] = {}
    for number, (score, groups, among, weight, cohorts) in enumerate(GRID):
        portfolio = {"kind": "sort", "groups": groups, "breakpoints_among": among, "weight": weight, "cohorts": cohorts}
        protocol["strategies"][f"s{number}"] = {"kind": "expression", "score": score, "portfolio": portfolio}
    return Plan.of({"protocol.json": json.dumps(protocol).encode()})


def _spreads(plan: Plan, panel: Panel, numbers: range, *, with_groups: bool = False) -> None:
    """Make the tapes and the baseline's accounts of some specifications."""
    backtest = Backtest(plan, panel, UserCode(plan.code, (), trusted=True))
    for number in numbers:
        (decided,) = backtest.decide(f"s{number}", fitter=lambda jobs, count: [])
        backtest.accounts(f"s{number}", decided.tape, plan.protocol.baseline)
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


def _tidy_seconds(cells: Cells, fields: dict[Any, Floats], returns: Floats) -> float:
    """Time the grid. One call gives both weightings, and the second score would take as long as the first."""
    exchanges = np.where(fields["high"] == 1, "NYSE", "NASDAQ")
    columns = {"permno": cells.symbols, "date": DATES[cells.rows], "ret_excess": returns, "exchange": exchanges}
    table = pl.DataFrame({**columns, "mktcap_lag": fields["volume"], "score": fields[SCORES[0]]})

    def one_score() -> None:
        for score, groups, among, weight, cohorts in GRID:
            if (score, weight) == (SCORES[0], "1"):
                options = tidyfinance.breakpoint_options(groups, breakpoints_exchanges="NYSE" if among else None)
                tidyfinance.compute_portfolio_returns(
                    table, "score", "univariate", holding_period=cohorts, breakpoint_options_main=options, quiet=True
                )

    return len(SCORES) * best_of(one_score, 1)


def measure(_scratch: Path) -> Iterator[Ratio]:
    """Time one sort, and a grid of them, from a panel in memory."""
    cells, fields = long_market()
    panel = monthly_panel(cells, fields)
    plan = sorts_plan()
    returns = np.random.default_rng(1).normal(0.01, 0.1, len(cells.rows))
    deciles = GRID.index((SCORES[0], 10, "high == 1", "volume", 1))
    one = range(deciles, deciles + 1)
    bare = best_of(lambda: _bare_deciles(cells.rows, fields[SCORES[0]], fields["high"], fields["volume"], returns))
    name = f"A decile sort of {len(cells.rows):,} rows, with its accounts / bare NumPy, without"
    yield Ratio(name, best_of(lambda: _spreads(plan, panel, one)), bare, None)
    with_groups = best_of(lambda: _spreads(plan, panel, one, with_groups=True))
    yield Ratio("The same, with the accounts of every group / bare NumPy", with_groups, bare, None)
    grid = best_of(lambda: _spreads(plan, panel, range(len(GRID))), 1)
    yield Ratio(f"The spreads of {len(GRID)} sorts / tidyfinance", grid, _tidy_seconds(cells, fields, returns), None)
