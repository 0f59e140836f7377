"""Lists the rows of a result table on the page: which columns to show, and in what format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from prereg.artifacts.report.blocks import Block, ColumnHeading, Listing
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.markup import Words, breakable, html
from prereg.artifacts.report.wording import metric_format

MOST_ROWS = 120


@dataclass(frozen=True)
class Column:
    """One column of a listing. The functions below build the usual ones."""

    heading: str
    show: Callable[[Row], Words]
    """Gives the column's cell for one row."""
    numeric: bool = False


def text_column(heading: str, column: str) -> Column:
    """Show a table's column as it is."""
    return Column(heading, lambda row: breakable(row[column]))


def number_column(heading: str, column: str, number_format: str) -> Column:
    """Show a table's column in a number format, such as `.2%` or `P_VALUE`. An audit checks each cell."""
    return Column(heading, lambda row: row.quote(column, number_format), numeric=True)


def metric_column(heading: str, column: str, metric_in: str = "metric") -> Column:
    """Show a column whose unit varies by row, in the format of the metric that the row names in `metric_in`."""
    return Column(heading, lambda row: row.quote(column, metric_format(row[metric_in])), numeric=True)


def interval_column(heading: str, lower: str, upper: str, number_format: str) -> Column:
    """Show two of a table's columns as `[lower, upper]`."""
    return Column(heading, lambda row: quote_interval(row, lower, upper, number_format), numeric=True)


def quote_interval(row: Row, lower: str, upper: str, number_format: str) -> Markup:
    """Return two cells of a row as `[lower, upper]`."""
    return html("[{}, {}]", row.quote(lower, number_format), row.quote(upper, number_format))


def strategy_and_seed(row: Row) -> str:
    """Return a row's strategy, with its seed in brackets if it has one."""
    seed = row["seed"]
    if seed.isascii() and seed.isdigit():
        return f"{row['strategy']} ({seed})"
    return row["strategy"]


def by_strategy_and_seed(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group rows under those words, in order of first appearance."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(strategy_and_seed(row), []).append(row)
    return groups


STRATEGY = text_column("Strategy", "strategy")
STRATEGY_AND_SEED = Column("Strategy (seed)", lambda row: breakable(strategy_and_seed(row)))


def listing(
    title: str,
    evidence: str,
    rows: Sequence[Row],
    columns: Sequence[Column],
    *,
    most_rows: int = MOST_ROWS,
    folded: bool = False,
) -> list[Block]:
    """Return one block that lists these rows, or no block if there are none.

    Args:
        title: Shown above the table.
        evidence: The evidence label, shown below it.
        rows: The caption names the table of the first.
        columns: What to show of each row.
        most_rows: Rows past this many are only counted.
        folded: Whether the table starts collapsed to its title.
    """
    if not rows:
        return []
    cells = [[column.show(row) for column in columns] for row in rows[:most_rows]]
    table = Listing(
        title=title,
        evidence=evidence,
        source=f"tables/{rows[0].table}.csv",
        headings=[ColumnHeading(column.heading, column.numeric) for column in columns],
        rows=cells,
        rows_left_out=len(rows) - len(cells),
        folded=folded,
    )
    return [table]
