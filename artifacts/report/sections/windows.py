"""The section on windows: the main results again, on named parts of the evaluated dates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prereg.analysis.tables.sorts import SPREAD
from prereg.analysis.tables.windows import BY_WINDOW
from prereg.artifacts.report.benchmarks import benchmark_label
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.listings import Column, number_column, strategy_and_seed, text_column
from prereg.artifacts.report.markup import breakable
from prereg.artifacts.report.sections.predictions import CALL_COLUMNS, IC_COLUMNS
from prereg.artifacts.report.sections.trades import TRADE_COLUMNS
from prereg.artifacts.report.shared_columns import (
    CAGR,
    DRAWDOWN,
    EFFECTS_WITH_INTERVALS,
    MEAN_RETURN,
    OUTCOMES_WITH_INTERVALS,
    SHARPE_RATIO,
    SWITCH,
    TOTAL_RETURN,
    VOLATILITY,
)
from prereg.artifacts.report.slope_tables import slope_table
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.factors import ALPHA

_WINDOW = text_column("Window", "window")
_T = number_column("Newey-West t", "newey_west_t", ".2f")
_SESSION_COLUMNS = (
    _WINDOW,
    text_column("From", "first_session"),
    text_column("To", "last_session"),
    number_column("Sessions", "sessions", ",.0f"),
    number_column("Sessions a year", "sessions_per_year", ".0f"),
)
_OUTCOME_COLUMNS = (MEAN_RETURN, SHARPE_RATIO, TOTAL_RETURN, CAGR, VOLATILITY, DRAWDOWN)
_SPREAD_COLUMNS = (
    number_column("High-Low", "mean_excess_return", ".2%"),
    _T,
    number_column("Lags", "newey_west_lags", ".0f"),
    number_column("Sharpe", "sharpe", ".2f"),
)
_ALPHA_COLUMNS = (text_column("Model", "model"), number_column("Alpha", "estimate", ".2%"), _T)


class _Shown(NamedTuple):
    """One listing of the section."""

    title: str
    rows: Sequence[Row]
    columns: Sequence[Column]
    folded: bool = False


def windows(report: Report) -> Section:
    """List each window's sessions, and then the results on each."""
    lead = (
        "The same accounts, on parts of the evaluated dates. Nothing is run again, so a window begins with what was "
        "held. These figures only describe. A result that is significant in one window and not in another does not "
        "show that the two differ: only a hypothesis that compares them tests that."
    )
    return Section("windows", "By window", lead, report.by_panel(_sessions, _by_strategy, _slopes))


def _sessions(panel: Panel) -> list[Block]:
    rows = panel.rows("windows")
    return panel.listing("Windows", rows, [*_SESSION_COLUMNS, *_note_column(rows)])


def _note_column(rows: Sequence[Row]) -> list[Column]:
    return [text_column("Note", "note")] if any(row.is_filled("note") for row in rows) else []


def _by_strategy(panel: Panel) -> Iterator[Block]:
    def name(row: Row) -> str:
        if not row.has("strategy"):
            return breakable(benchmark_label(row))
        return breakable(strategy_and_seed(row).replace(row["strategy"], panel.label(row["strategy"]), 1))

    for title, rows, columns, folded in _listings(panel):
        yield from panel.listing(
            title, rows, [Column("Strategy", name), _WINDOW, *columns, *_note_column(rows)], folded
        )


def _listings(panel: Panel) -> Iterator[_Shown]:
    def rows(table: str, **matching: str) -> list[Row]:
        """Each strategy's windows are adjacent."""
        by_strategy = grouped(panel.rows(table + BY_WINDOW, **matching), "strategy")
        return [row for strategy in panel.run.strategies for row in by_strategy.get(strategy, ())]

    benchmarks = [*panel.rows("benchmarks" + BY_WINDOW), *panel.rows("buy_and_hold" + BY_WINDOW)]
    baselines = [*rows("family_summary", variant=BASELINE), *benchmarks]
    yield _Shown("Baselines", baselines, _OUTCOME_COLUMNS)
    yield _Shown("Intervals, not adjusted", rows("baseline_intervals"), OUTCOMES_WITH_INTERVALS, folded=True)
    for model in distinct(rows("sort_returns"), "model")[:1]:  # A mean is repeated for every model.
        yield _Shown("Sorts, before costs", rows("sort_returns", group=SPREAD, model=model), _SPREAD_COLUMNS)
    yield _Shown("Alphas", rows("factor_regressions", variant=BASELINE, term=ALPHA), _ALPHA_COLUMNS)
    effects = rows("contract_effects", block_length=str(panel.protocol.uncertainty.block_sessions))
    yield _Shown("Effect of each switch", effects, [SWITCH, *EFFECTS_WITH_INTERVALS], folded=True)
    yield _Shown("Information coefficients", rows("information_coefficients"), IC_COLUMNS)
    yield _Shown("Probabilities", rows("classification_metrics"), CALL_COLUMNS)
    yield _Shown("Events taken", rows("trade_tests"), TRADE_COLUMNS)


def _slopes(panel: Panel) -> Iterator[Block]:
    for window, rows in grouped(panel.rows("fama_macbeth" + BY_WINDOW), "window").items():
        yield from slope_table(rows).blocks(f"Fama-MacBeth slopes in {window}", panel.run.evidence)


SECTIONS = {49: windows}
