"""Grades the bundled tapes, replayed on the auditor's prices."""

from collections.abc import Iterator, Mapping

import numpy as np

from prereg.analysis import results
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.series import PASSIVE, Series, read_series
from prereg.analysis.tables import data, inference, portfolios
from prereg.analysis.tables.spec import Table
from prereg.artifacts.audit.recomputing import read_tapes
from prereg.artifacts.bundle.contents import BundledPanel
from prereg.marketdata.panel import Mask
from prereg.runner.pipeline import Pipeline
from prereg.runner.reproduction import noise
from prereg.runner.reproduction.grades import Graded
from prereg.runner.reproduction.perturbation import perturbed

# A download's noise moves a day's return by a few millionths. It cancels over time, and a forger's nudge does not,
# which is why the running total has a limit of its own.
DAILY = 2e-5
RUNNING_TOTAL = 1e-4
ROUNDING = 1e-11
ACCOUNT_FIGURES = (
    *(table.name for table in vars(portfolios).values() if isinstance(table, Table)),
    inference.deflated_sharpe.name,
    inference.predictive_ability.name,
    data.panels.name,
    results.HEADLINES,
)
_ROW_COUNTS = ("rows_read", "rows_kept", "rows_dropped", "history_rows")
_Key = tuple[str, str, str]


def graded_accounts(
    panel: BundledPanel,
    found: results.Figures,
    pipeline: Pipeline,
    notes: Notes,
    *,
    daily_series: bool,
    same_prices: bool,
) -> Graded:
    """Replay every tape under every variant, and compare with the daily series, if bundled, and the tables."""
    run = panel.run
    bundled = read_series(panel.files, run.protocol, run.name, run.strategies) if daily_series else None
    series, ours = _replayed(panel, pipeline, notes)
    cells = noise.cells_apart(ACCOUNT_FIGURES, found, ours)
    days = list(_daily_faults(bundled, series, ROUNDING, {}))
    if not cells and not days:
        return Graded("identical")
    if not same_prices:
        # How much history there was changes no account. The prices' grade shows it.
        cells = [cell for cell in cells if cell.column not in _ROW_COUNTS]
        spread = noise.Spread(run.protocol, ours, same_prices=False)
        unstable = {key: np.zeros(len(series.dates), dtype=bool) for key in series.accounts}
        for number in range(noise.RULE_JITTERS + 1):
            if number:
                other, figures = _replayed(panel, perturbed(pipeline, number, noise.RULE_NOISE), notes)
                spread.observe(figures)
                _mark_unstable(unstable, series, other)
            cells, days = spread.beyond(cells), list(_daily_faults(bundled, series, DAILY, unstable))
            if not cells and not days:
                break
    parts = [Graded("different", tuple(days))] if days else []
    return Graded.of([*parts, *noise.other_draws(panel, cells), Graded("within tolerance")])


def _replayed(panel: BundledPanel, pipeline: Pipeline, notes: Notes) -> tuple[Series, results.Figures]:
    series, tapes = pipeline.empty_series(), {}
    for key, stored, tape in read_tapes(panel):
        tapes[key] = stored
        series.accounts.update(pipeline.accounts(key, tape, panel.run.protocol.variants))
    series.accounts[PASSIVE] = pipeline.buy_and_hold()
    return series, results.computed(Analysis(panel.run, notes, tapes, series), ACCOUNT_FIGURES)


def _mark_unstable(unstable: Mapping[_Key, Mask], ours: Series, jittered: Series) -> None:
    """Mark each account from the first row on which noise decides a trade, as when a price grazes a barrier."""
    for key, accounts in ours.accounts.items():
        leverage = max(1, accounts.risky_exposure.max())
        apart = np.abs(jittered.accounts[key].traded_notional - accounts.traded_notional) > 50 * DAILY * leverage
        apart |= np.abs(jittered.accounts[key].net_return - accounts.net_return) > 10 * DAILY * leverage
        unstable[key][:] |= np.logical_or.accumulate(apart)


def _daily_faults(bundled: Series | None, ours: Series, limit: float, unstable: Mapping[_Key, Mask]) -> Iterator[str]:
    if bundled is None:
        return
    if not np.array_equal(bundled.dates, ours.dates):
        yield f"The evaluation sessions differ, first on {np.setxor1d(bundled.dates, ours.dates)[0]}."
        return
    if (apart := np.abs(bundled.cash_returns - ours.cash_returns) > limit).any():
        yield f"The cash return differs, first on {ours.dates[apart.argmax()]}."
    for key, accounts in ours.accounts.items():
        theirs, leverage = bundled.accounts[key], max(1, accounts.risky_exposure.max())
        for name, values in accounts.columns.items():
            gap = np.where(unstable.get(key, False), 0, theirs.columns[name] - values)
            apart = np.abs(gap) > limit * leverage
            if name == "net_return":
                apart |= np.abs(np.cumsum(gap)) > RUNNING_TOTAL * leverage
            if apart.any():
                first = ours.dates[apart.argmax()]
                yield f"{' '.join(key)}: {name} differs from {first} on, by up to {np.abs(gap).max():.2g}."
                break
