"""The sections of an anomaly study: each sort's groups, and every strategy's factor regressions."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.report.blocks import Block, ColumnHeading, Listing, Note, Section
from prereg.artifacts.report.cells import Row, grouped
from prereg.artifacts.report.context import MOST_DRAWN_STRATEGIES, Panel, Report
from prereg.artifacts.report.listings import MOST_ROWS
from prereg.artifacts.report.markup import Words, breakable, html
from prereg.artifacts.report.sort_tables import sort_table
from prereg.protocol.spec.execution import BASELINE
from prereg.protocol.spec.factors import ALPHA


def sorts(report: Report) -> Section:
    """Show the table of each sort's groups."""
    lead = (
        "The names are sorted into groups by score, and each group is held by itself, with the baseline's fill and no "
        "costs. High-Low is the top group's return less the bottom one's. The strategy's own results are after costs, "
        "and add the interest on its capital. These t-statistics are not adjusted for the number of groups or "
        "strategies, and decide no verdict."
    )
    return Section("sorts", "Sorts", lead, report.by_panel(_sort_tables))


def _sort_tables(panel: Panel) -> Iterator[Block]:
    strategies = panel.strategies_in("sort_returns")
    for strategy in strategies[:MOST_DRAWN_STRATEGIES]:
        rows = panel.rows("sort_returns", strategy=strategy)
        yield from sort_table(rows).blocks(panel.label(strategy), panel.run.evidence)
    if len(strategies) > MOST_DRAWN_STRATEGIES:
        yield Note(f"The first {MOST_DRAWN_STRATEGIES} of {len(strategies)} sorts are shown. The file has them all.")


def _headings(of_text: Sequence[str], of_numbers: Sequence[str]) -> list[ColumnHeading]:
    headings = [ColumnHeading(text, numeric=False) for text in of_text]
    return headings + [ColumnHeading(text, numeric=True) for text in of_numbers]


def factor_regressions(report: Report) -> Section:
    """List each strategy's alpha and loadings under each model."""
    lead = (
        "Each strategy's return, after costs and less cash, is regressed on the factors' returns as they are given. "
        "Alpha is the annual return that they leave unexplained. Newey-West t-statistics are in parentheses: they are "
        "not adjusted for the number of strategies, and decide no verdict."
    )
    return Section("factors", "Factor regressions", lead, report.by_panel(_regression_tables))


def _regression_tables(panel: Panel) -> Iterator[Block]:
    for name, model in panel.protocol.factor_models.items():
        rows = panel.rows("factor_regressions", model=name)
        title = f"{name} (lags: {model.newey_west_lags})"
        yield from _regression_table(panel, title, [row for row in rows if row["variant"] == BASELINE], folded=False)
        of_switches = [row for row in rows if row["variant"] != BASELINE]
        yield from _regression_table(panel, f"{name}, under each switch", of_switches, folded=True)


def _regression_table(panel: Panel, title: str, rows: Sequence[Row], *, folded: bool) -> Iterator[Block]:
    """Yield a table with a line for each strategy and variant and a column for each term, unless there are no rows."""
    lines: list[list[Words]] = []
    for strategy, of_strategy in grouped(rows, "strategy").items():
        for variant, terms in grouped(of_strategy, "variant").items():
            lines.append([breakable(panel.label(strategy)), breakable(variant), *map(_estimate_and_t, terms)])
    if lines:
        yield Listing(
            title=title,
            evidence=panel.run.evidence,
            source="tables/factor_regressions.csv",
            headings=_headings(["Strategy", "Variant"], list(grouped(rows, "term"))),
            rows=lines[:MOST_ROWS],
            rows_left_out=max(len(lines) - MOST_ROWS, 0),
            folded=folded,
        )


def _estimate_and_t(row: Row) -> Words:
    number_format = ".2%" if row["term"] == ALPHA else ".2f"
    return html("{} ({})", row.quote("estimate", number_format), row.quote("newey_west_t", ".2f"))


SECTIONS = {44: sorts, 46: factor_regressions}
