"""Grades the accounts: the bundled tapes of target weights, replayed on the auditor's prices."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from prereg.analysis import results
from prereg.analysis.comparison import Difference
from prereg.analysis.notes import Notes
from prereg.analysis.panel import Analysis
from prereg.analysis.series import Series
from prereg.analysis.series_files import read_series
from prereg.analysis.tables import grids
from prereg.artifacts.audit.panel_files import read_tapes
from prereg.engines.accounts import Accounts
from prereg.marketdata.layout import Mask
from prereg.runner.pipeline import Pipeline
from prereg.runner.reproduction import noise
from prereg.runner.reproduction.grades import Graded
from prereg.runner.reproduction.original import Original
from prereg.runner.reproduction.perturbation import perturbed
from prereg.runner.reproduction.rounding import MATERIAL, USE_FINER_PRICES, Rounding

# A download's noise moves a day's return by a few millionths. It cancels over time, and a forger's nudge does not,
# which is why the running total has a limit of its own.
DAILY = 2e-5
RUNNING_TOTAL = 1e-4
ROUNDING = 1e-11
_SUMMARY = "family_summary"
_ROW_COUNTS = ("rows_read", "rows_kept", "rows_dropped", "history_rows")
_Unstable = Mapping[tuple[str, str, str], Mask]
"""By strategy, seed and variant: the sessions on which that account is not compared."""


class _Limits(NamedTuple):
    """How far an account without leverage may differ: in one day's figure, and in the running total of its returns."""

    daily: float
    running_total: float


class _Replay(NamedTuple):
    series: Series
    results: results.Results


def graded_accounts(
    original: Original, pipeline: Pipeline, notes: Notes, rounding: Rounding, *, same_prices: bool
) -> Graded:
    """Replay every tape under every variant, and compare with the tables, and with the daily series if bundled.

    On other prices than the author's, jittered copies are replayed too, until they explain every difference or run out.
    On rounded prices all of them are, to see how large a difference the rounding could hide.
    """
    run = original.run
    theirs = None
    if original.has_series:
        try:
            theirs = read_series(original.panel.files, run.protocol, run.name, run.strategies)
        except ValueError as error:
            # The bundle passed its audit, so an earlier release must have written these files in another way.
            return Graded("not established", tuple(error.args))
    ours = _replayed(original, pipeline, notes)
    cells = noise.cells_apart(original.names_of_stage("accounts"), original.results, ours.results)
    days = list(_daily_faults(theirs, ours.series, _Limits(ROUNDING, RUNNING_TOTAL), {}))
    if not cells and not days:
        return Graded("identical")

    doubts: list[Graded] = []
    if not same_prices:
        limits = _limits(rounding, len(ours.series.dates))
        # How much history there was changes no account. The prices' grade shows it.
        differing = [cell for cell in cells if cell.column not in _ROW_COUNTS]
        spread = noise.Spread(run.protocol, ours.results, same_prices=False)
        unstable = {key: np.zeros(len(ours.series.dates), dtype=bool) for key in ours.series.accounts}
        cells = spread.beyond(differing)
        days = list(_daily_faults(theirs, ours.series, limits, unstable))
        for number in range(1, noise.RULE_JITTERS + 1):
            if not rounding and not days and all(original.is_by_earlier_method(cell) for cell in cells):
                break
            jittered = _replayed(original, perturbed(pipeline, number, noise.RULE_NOISE, rounding), notes)
            spread.observe(jittered.results)
            _mark_unstable(unstable, ours.series, jittered.series, limits.daily)
            cells = spread.beyond(cells)
            days = list(_daily_faults(theirs, ours.series, limits, unstable))
        if rounding:
            doubts = list(_too_coarse(spread, differing, run.strategies))
    daily = Graded("different", tuple(days)) if days else Graded("within tolerance")
    return Graded.of([daily, *doubts, *original.graded_cells(cells)])


def _limits(rounding: Rounding, sessions: int) -> _Limits:
    """An error in a price cancels the next day, unless the asset is traded. Those that stay add up as a random walk."""
    error = rounding.largest_error()
    return _Limits(DAILY + 2 * error, RUNNING_TOTAL + error * math.sqrt(sessions))


def _too_coarse(spread: noise.Spread, cells: Iterable[Difference], strategies: Iterable[str]) -> Iterator[Graded]:
    """Yield a doubt for each strategy whose figures may be materially off, for all that rounded prices show.

    The author's figure is as far from ours as `cells` say, and ours may be as far from the truth as jitter moved it.
    """
    gaps: dict[tuple[str, str], float] = defaultdict(float)
    for cell in cells:
        if cell.table == _SUMMARY:
            key = (cell.cells["strategy"], cell.column)
            gaps[key] = max(gaps[key], cell.gap)
    for strategy in strategies:
        for column, material in MATERIAL.items():
            unsettled = gaps[strategy, column] + spread.widest(_SUMMARY, column, strategy)
            if unsettled > material:
                why = f"Your prices are too coarse for {strategy}: they leave its {column} open by {unsettled:.2g}."
                yield Graded("not established", (f"{why} {USE_FINER_PRICES}",))
                break


def _replayed(original: Original, pipeline: Pipeline, notes: Notes) -> _Replay:
    """The accounts that the bundled tapes give on a pipeline's prices, and the tables that follow from them."""
    series = pipeline.empty_series()
    tapes = {}
    for key, stored, tape in read_tapes(original.panel):
        tapes[key] = stored
        series.accounts.update(pipeline.accounts(key, tape, original.run.protocol.variants))
        pipeline.add_committed_account(series, key, tape)
    series.accounts.update(pipeline.benchmarks())
    analysis = Analysis(original.run, notes, tapes, series)
    analysis.grid_sharpes = _bundled_grid_sharpes(original)
    return _Replay(series, results.computed(analysis, original.names_of_stage("accounts")))


def _bundled_grid_sharpes(original: Original) -> dict[str, list[float]]:
    """A grid's other specifications have no tapes. Their Sharpe ratios are taken as given, and graded as decisions."""
    sharpes = defaultdict(list)
    sheet = original.results.get(grids.specifications.name)
    for row in sheet.records(role="other") if sheet else ():
        sharpes[row["strategy"]].append(float(row["cash_excess_sharpe"] or "nan"))
    return sharpes


def _leverage(accounts: Accounts) -> float:
    """What every tolerance is scaled by: the account's highest exposure, and at least 1."""
    return max(1.0, float(accounts.risky_exposure.max()))


def _mark_unstable(unstable: _Unstable, ours: Series, jittered: Series, daily: float) -> None:
    """Mark each account from the first session on which noise decides a trade, as when a price grazes a barrier."""
    for key, accounts in ours.accounts.items():
        limit = daily * _leverage(accounts)
        trades_moved = np.abs(jittered.accounts[key].traded_notional - accounts.traded_notional) > 50 * limit
        return_moved = np.abs(jittered.accounts[key].net_return - accounts.net_return) > 10 * limit
        unstable[key][:] |= np.logical_or.accumulate(trades_moved | return_moved)


def _daily_faults(theirs: Series | None, ours: Series, limits: _Limits, unstable: _Unstable) -> Iterator[str]:
    """For each account, the first of its daily series that differs by more than its limit, and from which date."""
    if theirs is None:
        return
    if not np.array_equal(theirs.dates, ours.dates):
        yield f"The evaluation sessions differ, first on {np.setxor1d(theirs.dates, ours.dates)[0]}."
        return
    cash_apart = np.abs(theirs.cash_returns - ours.cash_returns) > limits.daily
    if cash_apart.any():
        yield f"The cash return differs, first on {ours.dates[cash_apart.argmax()]}."
    for key, accounts in ours.accounts.items():
        leverage = _leverage(accounts)
        for column, values in accounts.columns.items():
            gap = np.where(unstable.get(key, False), 0, theirs.accounts[key].columns[column] - values)
            apart = np.abs(gap) > limits.daily * leverage
            if column == "net_return":
                apart |= np.abs(np.cumsum(gap)) > limits.running_total * leverage
            if apart.any():
                first = ours.dates[apart.argmax()]
                yield f"{' '.join(key)}: {column} differs from {first} on, by up to {np.abs(gap).max():.2g}."
                break
