"""The section on windows: the main results again, on named parts of the evaluated dates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prereg.analysis.tables.sorts import SPREAD
from prereg.analysis.tables.windows import BY_WINDOW
from prereg.artifacts.report.benchmarks import benchmark_label
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.listings import Column, interval_column, number_column, strategy_and_seed, text_column
from prereg.artifacts.report.markup import breakable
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
_OUTCOME_COLUMNS = (
    number_column("Annualised mean", "annualized_arithmetic_return", ".2%"),
    number_column("Sharpe", "cash_excess_sharpe", ".3f"),
    number_column("Total return", "total_return", ",.1%"),
    number_column("CAGR", "cagr", ".2%"),
    number_column("Volatility", "annualized_volatility", ".1%"),
    number_column("Deepest drawdown", "max_drawdown", ".1%"),
)
_INTERVAL_COLUMNS = (
    _OUTCOME_COLUMNS[0],
    interval_column("95% interval", "return_ci_95_lower", "return_ci_95_upper", ".2%"),
    _OUTCOME_COLUMNS[1],
    interval_column("95% interval", "sharpe_ci_95_lower", "sharpe_ci_95_upper", ".3f"),
)
_SPREAD_COLUMNS = (
    number_column("High-Low", "mean_excess_return", ".2%"),
    _T,
    number_column("Lags", "newey_west_lags", ".0f"),
    number_column("Sharpe", "sharpe", ".2f"),
)
_ALPHA_COLUMNS = (text_column("Model", "model"), number_column("Alpha", "estimate", ".2%"), _T)
_EFFECT_COLUMNS = (
    Column("Switch", lambda row: breakable(row["switch"].removesuffix("_minus_baseline"))),
    number_column("Annualised mean", "annualized_mean_difference", "+.3%"),
    interval_column("95% interval", "annualized_mean_ci_95_lower", "annualized_mean_ci_95_upper", "+.3%"),
    number_column("Sharpe", "sharpe_difference", "+.4f"),
    interval_column("95% interval", "sharpe_ci_95_lower", "sharpe_ci_95_upper", "+.4f"),
)
_IC_COLUMNS = (
    number_column("Dates", "dates", ",.0f"),
    number_column("Mean IC", "mean_ic", "+.4f"),
    number_column("Corrected t", "overlap_corrected_t", ".2f"),
)
_CLASSIFICATION_COLUMNS = (
    number_column("Calls", "observations", ",.0f"),
    number_column("Share up", "share_up", ".2%"),
    number_column("Accuracy", "accuracy", ".2%"),
    number_column("Brier", "brier", ".4f"),
    number_column("Log loss", "log_loss", ".4f"),
)
_TRADE_COLUMNS = (
    number_column("Taken", "taken", ",.0f"),
    number_column("Win rate", "win_rate", ".1%"),
    number_column("Win rate, all events", "unfiltered_win_rate", ".1%"),
    number_column("Net return a trade", "mean_net_return", "+.2%"),
)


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
        "held. These figures are description: one window's being significant and another's not is no evidence that "
        "they differ. Only a hypothesis that compares two windows tests that."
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
    yield _Shown("Intervals, not adjusted", rows("baseline_intervals"), _INTERVAL_COLUMNS, folded=True)
    for model in distinct(rows("sort_returns"), "model")[:1]:  # A mean is repeated for every model.
        yield _Shown("Sorts, before costs", rows("sort_returns", group=SPREAD, model=model), _SPREAD_COLUMNS)
    yield _Shown("Alphas", rows("factor_regressions", variant=BASELINE, term=ALPHA), _ALPHA_COLUMNS)
    effects = rows("contract_effects", block_length=str(panel.protocol.uncertainty.block_sessions))
    yield _Shown("Effect of each switch", effects, _EFFECT_COLUMNS, folded=True)
    yield _Shown("Information coefficients", rows("information_coefficients"), _IC_COLUMNS)
    yield _Shown("Probabilities", rows("classification_metrics"), _CLASSIFICATION_COLUMNS)
    yield _Shown("Events taken", rows("trade_tests"), _TRADE_COLUMNS)


def _slopes(panel: Panel) -> Iterator[Block]:
    for window, rows in grouped(panel.rows("fama_macbeth" + BY_WINDOW), "window").items():
        yield from slope_table(rows).blocks(f"Fama-MacBeth slopes in {window}", panel.run.evidence)


SECTIONS = {48: windows}
