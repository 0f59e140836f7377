"""Grades the prices, and the bundled tapes replayed on them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from prereg.artifacts.analysis import Analysis
from prereg.artifacts.audit.recomputing import read_tapes
from prereg.artifacts.bundle import BundledPanel
from prereg.artifacts.notes import Coverage
from prereg.artifacts.series import PASSIVE, Series, read_series
from prereg.artifacts.sheet import Sheet
from prereg.artifacts.tables import catalog, luck, portfolios
from prereg.artifacts.tables.comparison import Tolerance, but_for_rounding, differences
from prereg.artifacts.tables.spec import Table
from prereg.runner.pipeline import Pipeline
from prereg.runner.reproduction.grades import Graded

# Two downloads differ in about the seventh digit of a price, so by a few millionths in a day's return. That noise
# cancels over time, and a forger's nudge does not, which is why the running total has a limit of its own.
DAILY = 2e-5
RUNNING_TOTAL = 1e-4
ROUNDING = 1e-11
TABLE = 1e-4
P_VALUE = 0.005
YEAR = 5e-6
ACCOUNT_TABLES = [
    *(table.name for table in vars(portfolios).values() if isinstance(table, Table)),
    luck.deflated_sharpe.name,
    luck.predictive_ability.name,
    "panels",
]


def graded_prices(theirs: Sequence[Coverage], ours: Sequence[Coverage], *, same_hash: bool) -> Graded:
    """Point to each symbol and year in which two sets of closes disagree by more than a download's noise."""
    if same_hash:
        return Graded("identical")
    lines, own = [], {series.symbol: series for series in ours}
    for series in theirs:
        found = own.get(series.symbol, series)
        years = [
            year
            for year in sorted(series.years.keys() | found.years.keys())
            if not (a := series.years.get(year))
            or not (b := found.years.get(year))
            or max(abs(a.log_return - b.log_return), abs(a.mean_log_path - b.mean_log_path)) > YEAR
        ]
        lines += [f"{series.symbol} differs in {', '.join(years)}."] if years else []
        if found.present != series.present:
            lines.append(f"{series.symbol} has {found.present} prices here, and had {series.present}.")
    near = ("The input hash differs, and no symbol's closes differ by more than a download's noise in any year.",)
    return Graded("different", tuple(lines)) if lines else Graded("within tolerance", near)


def graded_accounts(
    panel: BundledPanel, sheets: Mapping[str, Sheet], pipeline: Pipeline, *, daily_series: bool, same_prices: bool
) -> Graded:
    """Replay every tape under every variant, and compare with the daily series, if bundled, and the tables."""
    run, series, tapes = panel.run, pipeline.empty_series(), {}
    for key, stored, tape in read_tapes(panel):
        tapes[key] = stored
        series.accounts.update(pipeline.accounts(key, tape, run.protocol.variants))
    series.accounts[PASSIVE] = pipeline.buy_and_hold()
    bundled = read_series(panel.files, run.protocol, run.name, run.strategies) if daily_series else None
    fresh = catalog.panel_sheets(Analysis(run, panel.notes, tapes, series), ACCOUNT_TABLES)

    def faults(daily: float, total: float, same: Tolerance) -> tuple[str, ...]:
        days = _daily_faults(bundled, series, daily, total) if bundled else ()
        return *days, *table_faults(ACCOUNT_TABLES, sheets, fresh, same)

    if not (beyond_rounding := faults(ROUNDING, math.inf, but_for_rounding)):
        return Graded("identical")
    beyond_noise = beyond_rounding if same_prices else faults(DAILY, RUNNING_TOTAL, _but_for_noise)
    return Graded("different", beyond_noise) if beyond_noise else Graded("within tolerance")


def _but_for_noise(column: str, found: float, expected: float) -> bool:
    return math.isclose(found, expected, rel_tol=TABLE, abs_tol=P_VALUE if column.endswith("_p") else TABLE)


def _daily_faults(bundled: Series, replayed: Series, daily: float, total: float) -> Iterator[str]:
    if not np.array_equal(bundled.dates, replayed.dates):
        yield f"The evaluation sessions differ, first on {np.setxor1d(bundled.dates, replayed.dates)[0]}."
        return
    if not np.allclose(bundled.cash_returns, replayed.cash_returns, rtol=0, atol=daily):
        yield "The cash returns differ."
    for key, accounts in replayed.accounts.items():
        theirs, leverage = bundled.accounts[key], max(1, accounts.risky_exposure.max())
        for name, values in accounts.columns.items():
            gap = theirs.columns[name] - values
            apart = np.abs(gap) > daily * leverage
            if name == "net_return":
                apart |= np.abs(np.cumsum(gap)) > total * leverage
            if apart.any():
                first = replayed.dates[apart.argmax()]
                yield f"{' '.join(key)}: {name} differs from {first} on, by up to {np.abs(gap).max():.2g}."
                break


def table_faults(
    names: Iterable[str], bundled: Mapping[str, Sheet], fresh: Mapping[str, Sheet], same: Tolerance
) -> Iterator[str]:
    """Cells of the bundle that the rerun does not give. Digests of returns change with any bit, so are left out."""
    for name in names:
        table = catalog.TABLES[name]
        kept = [n for n, column in enumerate(table.columns) if not column.endswith("_return_sha256")]
        found, expected = (
            Sheet.of(
                [table.columns[n] for n in kept],
                ([row[n] for n in kept] for row in side[name].rows) if name in side else (),
            )
            for side in (bundled, fresh)
        )
        yield from differences(name, ("panel", *table.keys), found, expected, same)
