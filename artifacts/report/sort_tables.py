"""Lays out a sort's table as papers print it: the groups and the spread across, and the mean and alphas down."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tables.sorts import SPREAD
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.paper_tables import Line, PaperTable

_SHORTFALLS = {
    "empty_decisions": ("Decisions in cash", ",.0f"),
    "partial_decisions": ("Decisions partly formed", ",.0f"),
    "unweighted_names": ("Names with no weight", ".3g"),
}
"""The label and number format of each line that is shown only if some group has such a case."""


def sort_table(rows: Sequence[Row]) -> PaperTable:
    """Return the table of one strategy, given its rows of `sort_returns`, or those of one window."""
    return PaperTable(_headings(distinct(rows, "group")), list(_lines(rows)), _notes(rows), rows[0].table)


def _notes(rows: Sequence[Row]) -> str:
    """Return the sentences that say how to read one strategy's table."""
    by_model = grouped(rows, "model")
    lags = {"the mean": rows[0]["newey_west_lags"]}
    lags |= {model: own[0]["newey_west_lags"] for model, own in by_model.items() if model}
    stated = ", ".join(f"{count} for {name}" for name, count in lags.items())
    if len(set(lags.values())) == 1:
        stated = lags["the mean"]
    words = "Annual figures before costs. Turnover is one-way, and a spread's is the sum of its two groups'. "
    words += f"Newey-West t in parentheses (lags: {stated})."
    if any(row.value("empty_decisions") or row.value("partial_decisions") for row in rows):
        words += f" There are {rows[0]['decisions']} decisions in all."
    if any(row.value("empty_decisions") for row in rows):
        words += (
            " A group that is empty, for too few names, ties or missing weights, holds cash, which pulls its mean"
            " towards zero. Every group does if the top or the bottom one is empty."
        )
    if any(row.value("partial_decisions") for row in rows):
        words += " A decision that is partly formed lacks a cohort or a control group, and averages over the rest."
    if any(row.value("unweighted_names") for row in rows):
        words += " A name whose weight is missing or zero is sorted, and not held."
    if not all(row.is_filled("mean_excess_return") for row in rows):
        words += " A group that lost everything has no mean."
    return words


def _headings(groups: Sequence[str]) -> list[str]:
    numbers = [group for group in groups if group != SPREAD]
    return ["Low", *numbers[1:-1], "High", "High-Low"]


def _lines(rows: Sequence[Row]) -> Iterator[Line]:
    by_model = grouped(rows, "model")
    first = next(iter(by_model.values()))
    yield _line("Excess return", first, "mean_excess_return", ".2%")
    yield _line("", first, "newey_west_t", ".2f")
    for model, own in by_model.items():
        if model:
            yield _line(f"{model} alpha", own, "alpha", ".2%")
            yield _line("", own, "alpha_t", ".2f")
    yield _line("Sharpe ratio", first, "sharpe", ".2f")
    yield _line("Names", first, "names", ",.1f")
    yield _line("Turnover", first, "annualized_one_way_turnover", ".2f")
    for column, (label, number_format) in _SHORTFALLS.items():
        if any(row.value(column) for row in first):
            yield _line(label, first, column, number_format)


def _line(label: str, rows: Sequence[Row], column: str, number_format: str) -> Line:
    return Line(label, [row.quote(column, number_format) for row in rows])
