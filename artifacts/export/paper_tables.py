"""Typesets the sorts and the Fama-MacBeth regressions as papers print them. `report/paper_tables.py` has the form."""

from collections.abc import Iterator, Sequence

from prereg.analysis.tables.windows import BY_WINDOW
from prereg.artifacts.export import tex
from prereg.artifacts.report.cells import Quote, Row, grouped
from prereg.artifacts.report.context import Panel, Report
from prereg.artifacts.report.number_formats import MINUS
from prereg.artifacts.report.paper_tables import Line, PaperTable
from prereg.artifacts.report.slope_tables import slope_table
from prereg.artifacts.report.sort_tables import sort_table


def typeset_paper_tables(report: Report) -> dict[str, list[str]]:
    """Return the lines of each table, by its name: `sort.PANEL.STRATEGY` or `slopes.PANEL`, and then any `.WINDOW`."""
    tables = {}
    for panel in report.panels:
        for suffix, where, of_sample in _samples(panel, "sort_returns"):
            for strategy, rows in grouped(of_sample, "strategy").items():
                name = f"sort.{panel.name}.{strategy}{suffix}"
                title = f"The groups of {panel.label(strategy)}, {where}. Returns and alphas are in percent."
                tables[name] = list(_table(name, title, sort_table(rows), rows[0]["evidence"]))
        for suffix, where, of_sample in _samples(panel, "fama_macbeth"):
            name = f"slopes.{panel.name}{suffix}"
            title = f"Fama-MacBeth regressions, {where}."
            tables[name] = list(_table(name, title, slope_table(of_sample), of_sample[0]["evidence"]))
    return tables


def _samples(panel: Panel, table: str) -> Iterator[tuple[str, str, Sequence[Row]]]:
    """Yield a table's rows for all sessions and for each window, each after the end of its name and words for it."""
    if panel.rows(table):
        yield "", f"on panel {panel.name}", panel.rows(table)
    for window, rows in grouped(panel.rows(table + BY_WINDOW), "window").items():
        yield f".{tex.key(window)}", f"on panel {panel.name} in the window {window}", rows


def _table(name: str, title: str, table: PaperTable, label: str) -> Iterator[str]:
    """Yield a float for each part of the table. They share one number, and each has the evidence label."""
    evidence = f"Evidence: {label}."
    for position, part in enumerate(table.parts()):
        yield r"\begin{table}[htbp]\centering"
        if position == 0:
            caption = tex.escaped(f"{title} {table.notes} {evidence}")
            yield rf"\caption{{{caption}}}\label{{tab:{name}}}"
        else:
            yield rf"\addtocounter{{table}}{{-1}}\caption[]{{Continued. {tex.escaped(evidence)}}}"
        yield r"\medskip\small\tabcolsep=4pt \extrarowheight=1.5pt"
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from _tabular(part)
        yield r"}\end{table}"


def _tabular(part: PaperTable) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{l*{{{len(part.headings)}}}{{r}}}}"
    yield rf"\hline & {' & '.join(map(tex.escaped, part.headings))}\\ \hline"
    for line in part.lines:
        cells = [_cell(line, cell) for cell in line.cells]
        yield rf"{tex.escaped(line.label)} & {' & '.join(cells)}\\"
    yield r"\hline\end{tabular}%"


def _cell(line: Line, cell: Quote | None) -> str:
    if cell is None:
        return ""
    return _number(cell.text) if line.label else f"({_number(cell.text)})"


def _number(text: str) -> str:
    """Typeset a cell. The caption gives the unit, in place of a percent sign."""
    text = text.removesuffix("%")
    if text.startswith(MINUS):
        return rf"\ensuremath{{-}}{tex.escaped(text[1:])}"
    return tex.escaped(text)
