"""A tear sheet's tables: its key figures, returns by year, and the worst drawdowns."""

from collections.abc import Iterator
from typing import NamedTuple

from prereg.analysis.tear_sheets import Portfolio, benchmark_of
from prereg.artifacts.report.blocks import Block, ColumnHeading, Listing
from prereg.artifacts.report.cells import UNDEFINED, Row
from prereg.artifacts.report.context import Panel
from prereg.artifacts.report.listings import Column, number_column
from prereg.artifacts.report.markup import Words, html
from prereg.artifacts.report.tear_sheet.heatmaps import MOST_YEARS
from prereg.artifacts.report.tear_sheet.lines import name_of, outcome_rows, rows_of, seed_count
from prereg.protocol.spec.frequency import SESSION


class _KeyFigure(NamedTuple):
    name: str
    column: str
    number_format: str


_KEY_FIGURES = (
    _KeyFigure("Total return", "total_return", ",.1%"),
    _KeyFigure("CAGR", "cagr", ".2%"),
    _KeyFigure("Volatility", "annualized_volatility", ".1%"),
    _KeyFigure("Deepest drawdown", "max_drawdown", ".1%"),
    _KeyFigure("Sharpe ratio", "cash_excess_sharpe", ".2f"),
    _KeyFigure("Sortino ratio", "sortino", ".2f"),
    _KeyFigure("Calmar ratio", "calmar", ".2f"),
    _KeyFigure("Turnover a year", "annualized_one_way_turnover", ".1f"),
    _KeyFigure("Beta", "beta", ".2f"),
    _KeyFigure("Correlation", "correlation", ".2f"),
    _KeyFigure("Tracking error", "tracking_error", ".1%"),
    _KeyFigure("Information ratio", "information_ratio", ".2f"),
)


def key_figures(panel: Panel, strategy: str) -> Iterator[Listing]:
    """List a strategy's figures beside its benchmark's."""
    benchmark = benchmark_of(panel.run, strategy)
    own = _summary_rows(panel, Portfolio(strategy)) + panel.rows("relative_performance", strategy=strategy)
    theirs = _summary_rows(panel, benchmark)
    cells = []
    for figure in _KEY_FIGURES:
        if own_cell := _quote(own, figure):
            cells.append([figure.name, own_cell, _quote(theirs, figure)])
    if not cells:
        return
    yield Listing(
        title=f"Key figures (benchmark: {name_of(panel, benchmark, strategy)})",
        evidence=panel.run.evidence_of([strategy]),
        source=f"tables/{{{', '.join(dict.fromkeys(row.table for row in own + theirs))}}}.csv",
        headings=[ColumnHeading("", False), ColumnHeading("Strategy", True), ColumnHeading("Benchmark", True)],
        rows=cells,
    )


def _summary_rows(panel: Panel, portfolio: Portfolio) -> list[Row]:
    """Return the rows that hold a portfolio's figures for the whole window."""
    return outcome_rows(panel, portfolio) + rows_of(panel, "downside_ratios", portfolio)


def _quote(rows: list[Row], figure: _KeyFigure) -> Words:
    """Return a figure from the first of these rows that has it, or a blank."""
    for row in rows:
        if row.has(figure.column):
            return row.quote(figure.column, figure.number_format)
    return ""


def years_table(panel: Panel, strategy: str) -> list[Block]:
    """List each year's return beside the benchmark's."""
    rows = rows_of(panel, "annual_returns", Portfolio(strategy))
    theirs = {row["year"]: row for row in rows_of(panel, "annual_returns", benchmark_of(panel.run, strategy))}

    def year(row: Row) -> Words:
        if len(rows) == 1:
            return html("{} to {}", row["first_session"], row["last_session"])
        if row is rows[0]:
            return html('{} <span class="aside">from {}</span>', row["year"], row["first_session"])
        if row is rows[-1]:
            return html('{} <span class="aside">to {}</span>', row["year"], row["last_session"])
        return row["year"]

    def benchmark_return(row: Row) -> Words:
        return theirs[row["year"]].quote("net_return", ".1%") if row["year"] in theirs else UNDEFINED

    columns = [
        Column("Year", year),
        number_column("Strategy", "net_return", ".1%"),
        Column("Benchmark", benchmark_return, numeric=True),
    ]
    title = "Returns by year" if len(rows) <= MOST_YEARS else f"Returns in the last {MOST_YEARS} of {len(rows)} years"
    return panel.listing(title, rows[-MOST_YEARS:], columns)


def drawdowns_table(panel: Panel, strategy: str) -> list[Block]:
    """List the deepest drawdowns with their dates."""
    rows = panel.rows("worst_drawdowns", strategy=strategy)

    def date_column(heading: str, column: str) -> Column:
        return Column(heading, lambda row: row.quote(column) if row[column] else "not yet", numeric=True)

    columns = [
        number_column("Depth", "depth", ".1%"),
        date_column("Began", "start"),
        date_column("Trough", "trough"),
        date_column("Recovered", "recovery"),
        number_column(f"{SESSION[panel.protocol.data.frequency].capitalize()}s", "sessions", ",.0f"),
    ]
    if seed_count(panel, strategy) == 1:
        return panel.listing("Worst drawdowns", rows, columns)
    return panel.listing("Worst drawdowns of any seed", rows, [*columns, number_column("Seed", "seed", "")])
