"""The tables of the protocol's windows: their sessions, and other tables computed again on each.

To show one more table by window, list `by_window(that_table)` in `TABLES`. It must read only the series.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, make_dataclass, replace
from typing import Any

from prereg.analysis.panel import Analysis
from prereg.analysis.tables import (
    benchmarks,
    factors,
    fama_macbeth,
    intervals,
    portfolios,
    predictions,
    rankings,
    sorts,
)
from prereg.analysis.tables.columns import DateText
from prereg.analysis.tables.spec import Table, table
from prereg.analysis.windows import rows_in
from prereg.protocol.validation.window import FEWEST_EVALUATED_SESSIONS

BY_WINDOW = "_by_window"
"""Ends the name of a table that repeats another for each window."""


@dataclass(frozen=True, kw_only=True)
class WindowRow:
    """One window, as the panel's sessions fill it."""

    window: str
    first_session: DateText
    last_session: DateText
    sessions: int
    sessions_per_year: int
    note: str


@table(WindowRow, keys=("window",), stage="accounts", version=1)
def windows(analysis: Analysis) -> Iterator[WindowRow]:
    """Each window's sessions, and the count that annualises its figures. That is its own where the study's would be
    wrong, as it is on either side of a change in the working week."""
    for name, within in _analyses(analysis):
        yield WindowRow(
            window=name,
            first_session=str(within.series.dates[0]),
            last_session=str(within.series.dates[-1]),
            sessions=within.sessions,
            sessions_per_year=within.protocol.data.sessions_per_year,
            note="" if _spans_blocks_and_lags(within) else "Too short for intervals, sorts' tables and alphas",
        )


def by_window(whole: Table, *, needs_blocks_and_lags: bool = False, blank: Sequence[str] = ()) -> Table:
    """Return the table that has another's rows for each window.

    Args:
        whole: The table of all the evaluated sessions.
        needs_blocks_and_lags: Whether to leave out a window that is too short for the bootstrap or a factor model.
        blank: Its columns that the series of some dates cannot give.
    """
    row_type = make_dataclass(f"{whole.row_type.__name__}ByWindow", [("window", str), ("row", whole.row_type)])
    blanks = dict.fromkeys(blank, math.nan)

    def rows(analysis: Analysis) -> Iterator[Any]:
        for name, within in _analyses(analysis):
            if _spans_blocks_and_lags(within) or not needs_blocks_and_lags:
                for row in whole.rows(within):
                    yield row_type(name, replace(row, **blanks))

    about = f"The table {whole.name}, on the sessions of each window."
    if blank:
        about += f" These exist only for all the sessions together, and are blank: {', '.join(blank)}."
    name = whole.name + BY_WINDOW
    keys = ("window", *whole.keys)
    return replace(whole, name=name, about=about, row_type=row_type, keys=keys, rows=rows, even_if_empty=False)


def _analyses(analysis: Analysis) -> Iterator[tuple[str, Analysis]]:
    """Yield each window's analysis. An interim may not have reached them all."""
    if not analysis.run.strategies:
        return
    for name, window in analysis.protocol.windows.items():
        dates = analysis.series.dates
        if not analysis.protocol.is_to_date or len(dates[rows_in(window, dates)]) >= FEWEST_EVALUATED_SESSIONS:
            yield name, analysis.within(name)


def _spans_blocks_and_lags(analysis: Analysis) -> bool:
    protocol = analysis.protocol
    of_models = [model.fewest_sessions for model in protocol.factor_models.values()]
    return analysis.sessions >= max([2 * protocol.uncertainty.block_sessions, *of_models])


TABLES = (
    windows,
    by_window(portfolios.family_summary),
    by_window(portfolios.buy_and_hold),
    by_window(benchmarks.benchmarks),
    by_window(intervals.baseline_intervals, needs_blocks_and_lags=True),
    by_window(intervals.contract_effects, needs_blocks_and_lags=True),
    by_window(sorts.sort_returns, needs_blocks_and_lags=True),
    by_window(factors.factor_regressions, needs_blocks_and_lags=True),
    by_window(fama_macbeth.fama_macbeth),
    by_window(rankings.information_coefficients),
    by_window(rankings.quantile_returns),
    by_window(predictions.classification_metrics, blank=["auc"]),
    by_window(predictions.model_comparisons),
    by_window(predictions.trade_tests, blank=["random_selection_p", "shifted_selection_p"]),
)
