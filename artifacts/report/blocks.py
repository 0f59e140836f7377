"""What a report is made of. Plain strings are always shown as text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from markupsafe import Markup, escape

from prereg.analysis.panel_run import PanelRun
from prereg.artifacts.report.canvas import Canvas
from prereg.artifacts.report.cells import Quote, Row, Tables

MOST_ROWS = 120
MOST_STRATEGIES = 20
Words = str | Quote
_T = TypeVar("_T")


def html(template: str, *words: object) -> Markup:
    """Our own markup, with anything at all put in its `{}` as text."""
    return Markup(template.format(*map(escape, words)))


def badge(word: Words) -> Markup:
    """An evidence label or a verdict."""
    text = word.text if isinstance(word, Quote) else word
    return html('<b class="badge {}">{}</b>', text if text.isascii() and text.isalpha() else "", word)


class Note:
    """A paragraph."""

    kind = "note"

    def __init__(self, words: str) -> None:
        self.words = words


class Heading(Note):
    """The name of a panel, within a section."""

    kind = "heading"


class Verbatim(Note):
    """The author's own text, line for line."""

    kind = "verbatim"


class Facts:
    """Names and values."""

    kind = "facts"

    def __init__(self, pairs: Iterable[tuple[str, Words]]) -> None:
        self.pairs = list(pairs)


class Figure:
    """A drawing, which is also the file `figures/NAME.svg`."""

    kind = "figure"

    def __init__(self, name: str, canvas: Canvas, caption: str = "") -> None:
        self.name, self.svg, self.caption = name, Markup(canvas.svg()), caption


@dataclass(frozen=True)
class Column:
    """A heading, and either the name and format of a cell to quote or a function of the row."""

    heading: str
    cell: str | Callable[[Row], Words]
    form: str = ""
    """With none, the column is text, and is set flush left."""

    def of(self, row: Row) -> Words:
        """What it shows for one row."""
        if not isinstance(self.cell, str):
            return self.cell(row)
        return row.quote(self.cell, self.form) if self.form else breakable(row[self.cell])


@dataclass(frozen=True)
class Listing:
    """A table."""

    kind: ClassVar[str] = "listing"
    title: str
    evidence: str
    source: str
    headings: Sequence[tuple[str, bool]]
    """Each with whether its column holds numbers."""
    rows: Sequence[Sequence[Words]]
    left_out: int = 0
    folded: bool = False

    def cell_tags(self, named: bool) -> list[Markup]:
        """The tag that opens each column's cells. A named cell can be shown without the table's head."""
        return [
            html("<td{}{}>", Markup(' class="n"' * numeric), html(' data-name="{}"', heading) if named else "")
            for heading, numeric in self.headings
        ]


Block = Note | Facts | Figure | Listing


def breakable(name: str) -> Markup:
    """A name that may wrap after an underscore."""
    return Markup(str(escape(name)).replace("_", "_<wbr>"))


def listing(
    title: str,
    evidence: str,
    table: str,
    rows: Sequence[Row],
    columns: Sequence[Column],
    *,
    most: int = MOST_ROWS,
    folded: bool = False,
) -> list[Block]:
    """A table's rows, or nothing if it has none."""
    headings = [(column.heading, bool(column.form)) for column in columns]
    cells = [[column.of(row) for column in columns] for row in rows[:most]]
    found = Listing(title, evidence, f"tables/{table}.csv", headings, cells, len(rows) - len(cells), folded)
    return [found] if rows else []


def interval(heading: str, lower: str, upper: str, form: str) -> Column:
    """A column of two cells in brackets."""

    def both(row: Row) -> Markup:
        return html("[{}, {}]", row.quote(lower, form), row.quote(upper, form))

    return Column(heading, both, form)


@dataclass(frozen=True)
class Section:
    """One topic. It is left out if it has no blocks."""

    anchor: str
    title: str
    lead: str
    blocks: Sequence[Block]
    wordy: bool = False
    """Its tables hold sentences, so a phone stacks each row's cells."""


class Panel:
    """One panel's run and its rows."""

    def __init__(self, run: PanelRun, tables: Tables, later: bool) -> None:
        self.run, self.name, self.protocol, self._tables = run, run.name, run.protocol, tables
        self.later = later
        """Whether an earlier registered run of the panel binds."""
        self.strategies = run.strategies[:MOST_STRATEGIES]
        """Those that figures show: the protocol's first, never the best."""

    def rows(self, table: str, **matching: str) -> list[Row]:
        """The panel's rows that have these values."""
        return self._tables.rows(table, panel=self.name, **matching)

    def of_strategies(self, table: str, **matching: str) -> list[Row]:
        """The same, for the strategies that figures show, in their order."""
        return [row for name in self.strategies for row in self.rows(table, strategy=name, **matching)]

    def named(self, strategy: str) -> str:
        """A strategy's name, with a warning if its figures may rest on the future."""
        kind = self.protocol.causality(strategy) if strategy in self.protocol.strategies else "enforced"
        return strategy + {"not causal": " (not causal)", "not established": " (tape)"}.get(kind, "")

    def canvas(self, title: str, subtitle: str) -> Canvas:
        """A new figure, stamped with the panel's label."""
        label = self.run.evidence + ", not binding" * self.later
        return Canvas(title, subtitle, label, f"{self.name}, protocol {self.run.plan.protocol_sha256[:12]}")

    def figure(self, name: str, canvas: Canvas, caption: str = "") -> Figure:
        """A finished figure. No name of a panel or a strategy holds a dot, so no two files share a name."""
        return Figure(f"{self.name}.{name}", canvas, caption)

    def listing(
        self, title: str, table: str, columns: Sequence[Column], rows: Sequence[Row] | None = None, folded: bool = False
    ) -> list[Block]:
        """Some of the panel's rows of a table, or all of them."""
        shown = self.rows(table) if rows is None else rows
        return listing(title, self.run.evidence, table, shown, columns, folded=folded)


def by_panel(panels: Sequence[Panel], *parts: Callable[[Panel], Iterable[Block]]) -> list[Block]:
    """Each panel's blocks, under its name if there are several panels."""
    blocks: list[Block] = []
    for panel in panels:
        own = [block for part in parts for block in part(panel)]
        blocks += [Heading(panel.name), *own] if own and len(panels) > 1 else own
    return blocks


def cut_short(count: int, most: int, what: str, table: str) -> list[Block]:
    """Says so, if only the first of many are drawn."""
    words = html("The first {} of {} {} are drawn. <code>tables/{}.csv</code> has them all.", most, count, what, table)
    return [Note(words)] if count > most else []


def spread(items: Sequence[_T], most: int) -> list[_T]:
    """At most so many, evenly spaced, with the first and the last."""
    return list(items) if len(items) <= most else [items[n * (len(items) - 1) // (most - 1)] for n in range(most)]
