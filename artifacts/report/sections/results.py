"""The sections on what each strategy earned, and on how much that depends on its random seed.

A strategy's baseline is its result under the registered conventions. The table `family_summary` holds the mean over
its seeds.
"""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.abridging import note_if_cut
from prereg.artifacts.report.benchmarks import benchmark_label, benchmark_name, benchmark_rows
from prereg.artifacts.report.blocks import Block, Figure, Section
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import MOST_DRAWN_STRATEGIES, Panel, Report
from prereg.artifacts.report.drawing.canvas import Key
from prereg.artifacts.report.drawing.forest import Estimate, draw_forest
from prereg.artifacts.report.drawing.palette import BLUE, ORANGE
from prereg.artifacts.report.listings import Column, number_column, text_column
from prereg.artifacts.report.markup import Words, breakable, html
from prereg.artifacts.report.outcomes import OUTCOMES, Outcome
from prereg.artifacts.report.shared_columns import (
    CAGR,
    DRAWDOWN,
    MEAN_RETURN,
    SHARPE_RATIO,
    TURNOVER,
    VOLATILITY,
)
from prereg.protocol.spec.execution import BASELINE

_METRIC_COLUMNS = (
    MEAN_RETURN,
    SHARPE_RATIO,
    CAGR,
    VOLATILITY,
    DRAWDOWN,
    TURNOVER,
    number_column("Gross exposure", "mean_risky_exposure", ".0%"),
)


def results(report: Report) -> Section:
    """Draw and list every strategy's baseline beside the benchmarks."""
    lead = (
        "Each strategy under the registered conventions, net of costs. The annualised mean return is arithmetic, while "
        "CAGR is compounded. Returns include interest on cash, which a long-short strategy earns on all its capital. "
        "A Sharpe ratio is in excess of cash. A strategy with several seeds shows the mean of their results. "
        "Buy-and-hold buys the assets that are eligible at the first decision, and never adds another."
    )
    return Section("results", "Results", lead, report.by_panel(_baseline_figures, _baseline_table, every_panel=True))


def _baseline_figures(panel: Panel) -> Iterator[Block]:
    rows = panel.drawn_rows("baseline_intervals")
    if rows:
        for outcome in OUTCOMES:
            yield _baseline_figure(panel, rows, outcome)
    yield from note_if_cut(len(panel.run.strategies), MOST_DRAWN_STRATEGIES, "strategies", "family_summary")


def _baseline_figure(panel: Panel, rows: Sequence[Row], outcome: Outcome) -> Figure:
    estimates = []
    for row in rows:
        label = panel.label(row["strategy"])
        estimates.append(Estimate(label, outcome.value(row), outcome.quote(row), outcome.baseline_interval(row)))
    for row in benchmark_rows(panel):
        estimates.append(Estimate(benchmark_label(row), outcome.value(row), outcome.quote(row), filled=False))
    canvas = panel.canvas(
        outcome.title, "Net of costs, with 95% bootstrap intervals, not adjusted for multiple testing"
    )
    draw_forest(canvas, estimates, outcome.unit)
    return panel.figure(f"baseline-{outcome.name}", canvas)


def _baseline_table(panel: Panel) -> list[Block]:
    def name(row: Row) -> Words:
        if row.has("strategy"):
            return breakable(panel.label(row["strategy"]))
        if not row.is_filled("holds"):
            return benchmark_name(row)
        return html("{}<small>{}</small>", breakable(benchmark_name(row)), row.quote("holds"))

    rows = []
    for strategy in panel.run.strategies:
        rows += panel.rows("family_summary", strategy=strategy, variant=BASELINE)
    rows += benchmark_rows(panel)
    columns = [Column("Strategy", name), *_METRIC_COLUMNS]
    if any(row.is_filled("note") for row in rows):
        columns.append(text_column("Note", "note"))
    return panel.listing("Baselines", rows, columns)


def seeds(report: Report) -> Section:
    """Draw each seed's result beside their mean, for the strategies that have several."""
    lead = "The same strategy on the same prices, with only its random seed changed. No interval includes this."
    return Section("seeds", "Seed dispersion", lead, report.by_panel(_seed_figures))


def _seed_figures(panel: Panel) -> Iterator[Block]:
    for outcome in OUTCOMES:
        estimates = []
        for row in panel.drawn_rows("seed_dispersion", variant=BASELINE, metric=outcome.column):
            seed_rows = panel.rows("seed_variant_metrics", strategy=row["strategy"], variant=BASELINE)
            ticks = [outcome.value(seed_row) for seed_row in seed_rows]
            mean = row.quote("mean", outcome.number_format)
            estimates.append(Estimate(row["strategy"], row.value("mean"), mean, ticks=ticks))
        if not estimates:
            continue
        canvas = panel.canvas(f"{outcome.title} by seed", "Under the baseline's conventions")
        canvas.legend([Key("dot", BLUE, "mean"), Key("tick", ORANGE, "one seed")])
        draw_forest(canvas, estimates, outcome.unit, reference=None)
        yield panel.figure(f"seeds-{outcome.name}", canvas)


SECTIONS = {40: results, 110: seeds}
