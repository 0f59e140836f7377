"""Tables as papers print them: a figure on each line, with t-statistics in parentheses under their estimates.

`sort_tables.py` and `slope_tables.py` lay such tables out. The report sets them here, and the LaTeX export does too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prereg.artifacts.report.blocks import Block, ColumnHeading, Listing, Note
from prereg.artifacts.report.cells import Quote
from prereg.artifacts.report.markup import Words, breakable, html

_MOST_COLUMNS = 11
"""Deciles and their spread. More columns than that continue in a further part."""


class Line(NamedTuple):
    """One line of a table. A line of t-statistics has no label, and stands under their estimates."""

    label: str
    cells: Sequence[Quote | None]


class PaperTable(NamedTuple):
    """A table, with the sentences that say how to read it."""

    headings: Sequence[str]
    lines: Sequence[Line]
    notes: str
    source: str
    """The result table that its cells quote."""

    def parts(self) -> Iterator["PaperTable"]:
        """Yield as many of its columns at a time as fit a page."""
        for start in range(0, len(self.headings), _MOST_COLUMNS):
            columns = slice(start, start + _MOST_COLUMNS)
            lines = [Line(line.label, line.cells[columns]) for line in self.lines]
            yield self._replace(headings=self.headings[columns], lines=lines)

    def blocks(self, title: str, evidence: str) -> Iterator[Block]:
        """Yield the table for the report, and then its notes."""
        for part in self.parts():
            headings = [ColumnHeading("", numeric=False)]
            headings += [ColumnHeading(text, numeric=True) for text in part.headings]
            rows = [_cells(line) for line in part.lines]
            yield Listing(title, evidence, f"tables/{self.source}.csv", headings, rows)
        yield Note(self.notes)


def _cells(line: Line) -> list[Words]:
    template = "{}" if line.label else "({})"
    return [breakable(line.label), *(html(template, cell) if cell else "" for cell in line.cells)]
