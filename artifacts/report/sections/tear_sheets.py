"""The section of tear sheets: every strategy's ratios, and then a page of figures and tables for each."""

from collections.abc import Iterator
from dataclasses import replace

from prereg.analysis.tear_sheets import MOST_TEAR_SHEETS, Portfolio, featured
from prereg.artifacts.report.blocks import Block, Note, Section, TearSheet
from prereg.artifacts.report.cells import UNDEFINED, Row
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.listings import Column, number_column
from prereg.artifacts.report.markup import Words, breakable
from prereg.artifacts.report.tear_sheet import curves, heatmaps, tables
from prereg.artifacts.report.tear_sheet.lines import name_of, rows_of, seed_count

_PARTS = (
    curves.growth_figure,
    tables.key_figures,
    heatmaps.months_figure,
    tables.years_table,
    curves.rolling_figure,
    tables.drawdowns_table,
    curves.exposure_figure,
    heatmaps.holdings_figure,
)
"""In reading order, two to a row."""
_MOST_OPEN = 2


def tear_sheets(report: Report) -> Section:
    """List every strategy's ratios, and draw the tear sheets. If there are many, only the first starts open."""
    lead = (
        "Each strategy in detail, after costs. These figures only describe, and test nothing. A strategy's benchmark "
        "is the first portfolio that a hypothesis compares it with. Sharpe and Sortino ratios, beta and correlation "
        "are in excess of cash."
    )
    if any(variant.comparator for panel in report.panels for variant in panel.protocol.variants):
        lead += (
            " Without such a hypothesis, the benchmark is the comparator, which spreads the strategy's own net "
            "exposure equally over the panel, on the same dates and at the same cost."
        )
    else:
        lead += " Without such a hypothesis, the benchmark is the first that the plan lists, or else buy-and-hold."
    blocks = report.by_panel(_ratios_table, _sheets)
    sheets = {number: block for number, block in enumerate(blocks) if isinstance(block, TearSheet)}
    if len(sheets) > _MOST_OPEN:
        for number in list(sheets)[1:]:
            blocks[number] = replace(sheets[number], folded=True)
    return Section("tear-sheets", "Tear sheets", lead, blocks)


def _ratios_table(panel: Panel) -> list[Block]:
    def benchmark(row: Row) -> Words:
        return breakable(name_of(panel, Portfolio(row["benchmark"], row["benchmark_variant"]), row["strategy"]))

    def downside_column(heading: str, column: str) -> Column:
        def show(row: Row) -> Words:
            found = rows_of(panel, "downside_ratios", Portfolio(row["strategy"]))
            return found[0].quote(column, ".2f") if found else UNDEFINED

        return Column(heading, show, numeric=True)

    rows = panel.rows("relative_performance")
    columns = [
        Column("Strategy", lambda row: breakable(panel.label(row["strategy"]))),
        Column("Benchmark", benchmark),
        downside_column("Sortino", "sortino"),
        downside_column("Calmar", "calmar"),
        number_column("Beta", "beta", ".2f"),
        number_column("Tracking error", "tracking_error", ".1%"),
        number_column("Information ratio", "information_ratio", ".2f"),
    ]
    return panel.listing("Side by side", rows, columns) if len(rows) > 1 else []


def _sheets(panel: Panel) -> Iterator[Block]:
    for strategy in featured(panel.run):
        blocks = [block for part in _PARTS for block in part(panel, strategy)]
        if blocks:
            yield TearSheet(panel.label(strategy), _subtitle(panel, strategy), blocks)
    total = len(panel.run.strategies)
    if total > MOST_TEAR_SHEETS:
        yield Note(
            f"{MOST_TEAR_SHEETS} of {total} strategies have a tear sheet: first the subjects of hypotheses, and then "
            "the others in the protocol's order."
        )


def _subtitle(panel: Panel, strategy: str) -> str:
    parts = [panel.name]
    parts += [f"{row['first_session']} to {row['last_session']}" for row in panel.rows("panels")]
    seeds = seed_count(panel, strategy)
    if seeds > 1:
        parts.append(f"mean of {seeds} seeds")
    return " \N{MIDDLE DOT} ".join(parts)


SECTIONS = {48: tear_sheets}
