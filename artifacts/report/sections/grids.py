"""The section on grids: the specification curves, their spread, and how much each choice moves them."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tables.grids import choice_text
from prereg.artifacts.report.blocks import Block, Section
from prereg.artifacts.report.cells import Row, distinct, grouped
from prereg.artifacts.report.context import Panel, Report, list_table
from prereg.artifacts.report.drawing.curve import Estimated, draw_curve
from prereg.artifacts.report.listings import (
    STRATEGY,
    Column,
    metric_column,
    number_column,
    text_column,
)
from prereg.artifacts.report.markup import Words, breakable, html
from prereg.artifacts.report.outcomes import OUTCOMES, Outcome
from prereg.artifacts.report.shared_columns import (
    OUTCOMES_WITH_INTERVALS,
    TURNOVER,
)
from prereg.artifacts.report.wording import metric_format, metric_name
from prereg.protocol.grids import Grid

_TABLE = "specifications"
_MOST_UNFOLDED = 12
_METRIC = Column("Metric", lambda row: metric_name(row["metric"]))
_NUMBER = number_column("No.", "specification", ".0f")
_OVERFITTING = "probability_of_overfitting"
_SUMMARY_COLUMNS = (
    STRATEGY,
    _METRIC,
    number_column("Specifications", "specifications", ",.0f"),
    number_column("No estimate", "without_estimate", ",.0f"),
    metric_column("Primary", "primary"),
    metric_column("Lowest", "lowest"),
    metric_column("Median", "median"),
    metric_column("Highest", "highest"),
    metric_column("Cash", "cash"),
    metric_column("Non-standard error", "non_standard_error"),
    Column("PBO", lambda row: row.quote(_OVERFITTING, ".2f") if row["metric"] == "sharpe" else "", numeric=True),
)


def grids(report: Report) -> Section:
    """Draw each grid's specification curves, and list its spread, its choices' effects and its failures."""
    lead = (
        "Every specification that was registered, under the baseline. The intervals make no allowance for how many "
        "there are: only a hypothesis over the grid does. The non-standard error is the interquartile range of the "
        "estimates. PBO, the probability of backtest overfitting, is how often the best specification on one half of "
        "the sample is below the median on the other. It is about 0.5 when all are equally good, and it is no test."
    )
    effect_columns = (
        STRATEGY,
        _METRIC,
        text_column("Choice", "path"),
        Column("Lowest mean", lambda row: _mean_at(row, "lowest"), numeric=True),
        Column("Highest mean", lambda row: _mean_at(row, "highest"), numeric=True),
        metric_column("Difference", "difference"),
        number_column("Share of variance", "variance_share", ".0%"),
    )
    blocks = report.by_panel(
        _curves,
        list_table("Spread over each grid", "grid_summary", _SUMMARY_COLUMNS),
        list_table("How much each choice moves the result", "grid_effects", effect_columns, fold_above=24),
        _listings,
    )
    return Section("grids", "Specification curves", lead, blocks)


def _mean_at(row: Row, end: str) -> Words:
    mean = row.quote(f"{end}_mean", metric_format(row["metric"]))
    return html("{}<small>at {}</small>", mean, breakable(row[f"{end}_at"]))


def _drawn_grids(panel: Panel) -> Iterator[tuple[str, Grid, list[Row]]]:
    """Yield each strategy that has a grid and is drawn, with that grid and its specifications' rows."""
    for name in panel.drawn_strategies:
        grid = panel.protocol.strategies[name].grid
        rows = panel.rows(_TABLE, strategy=name)
        if grid and rows:
            yield name, grid, rows


def _curves(panel: Panel) -> Iterator[Block]:
    for name, grid, rows in _drawn_grids(panel):
        # A primary specification may have a value that the grid does not list.
        values = {path: list(dict.fromkeys([*map(choice_text, grid[path]), *distinct(rows, path)])) for path in grid}
        cash = {row["metric"]: row.value("cash") for row in panel.rows("grid_summary", strategy=name)}
        for outcome in OUTCOMES:
            canvas = panel.canvas(f"{outcome.title} of each specification", panel.label(name))
            estimated = [_estimated(row, grid, outcome) for row in rows]
            draw_curve(canvas, estimated, values, outcome.unit, cash.get(outcome.name) or 0.0)
            yield panel.figure(f"specifications.{name}.{outcome.name}", canvas)


def _estimated(row: Row, grid: Grid, outcome: Outcome) -> Estimated:
    choices = {path: row[path] for path in grid}
    return Estimated(outcome.value(row), outcome.baseline_interval(row), choices, row["role"] == "primary")


def _listings(panel: Panel) -> Iterator[Block]:
    for name, grid, rows in _drawn_grids(panel):
        which: Sequence[Column] = [_NUMBER, *(text_column(path, path) for path in grid)]
        failed = [row for row in rows if row["status"] == "failed"]
        title = f"Specifications of {name} that failed ({len(failed):,})"
        yield from panel.listing(title, failed, [*which, text_column("Why", "failure")], len(failed) > _MOST_UNFOLDED)
        figures = [Column("", _remark), *OUTCOMES_WITH_INTERVALS, TURNOVER]
        is_long = len(rows) > _MOST_UNFOLDED
        yield from panel.listing(f"Specifications of {name}", rows, [*which, *figures], is_long)
        tested = [_NUMBER, metric_column("Estimate", "estimate"), metric_column("Standard error", "standard_error")]
        by_hypothesis = grouped(panel.rows("specification_estimates", strategy=name), "hypothesis")
        for hypothesis, estimates in by_hypothesis.items():
            title = f"What {hypothesis} tests in each specification: {metric_name(estimates[0]['metric'])}"
            yield from panel.listing(title, estimates, tested, is_long)


def _remark(row: Row) -> str:
    """Say that a specification is the primary one, or that it failed or was ruined."""
    return ", ".join(cell for cell in (row["role"], row["status"]) if cell not in ("other", "run"))


SECTIONS = {43: grids}
