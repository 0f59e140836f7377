"""Typesets each sort's table as papers print it. `report/sort_tables.py` lays it out."""

from collections.abc import Iterator, Sequence

from prereg.artifacts.export import tex
from prereg.artifacts.report import sort_tables
from prereg.artifacts.report.cells import Row
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.number_formats import MINUS


def typeset_sorts(report: Report) -> dict[str, list[str]]:
    """Return the lines of each sort's table, by its name: `sort.PANEL.STRATEGY`."""
    tables = {}
    for panel in report.panels:
        for strategy in panel.strategies_in("sort_returns"):
            name = f"sort.{panel.name}.{strategy}"
            title = f"The groups of {panel.label(strategy)}, on panel {panel.name}. Returns and alphas are in percent."
            tables[name] = list(_table(name, title, panel.rows("sort_returns", strategy=strategy)))
    return tables


def _table(name: str, title: str, rows: Sequence[Row]) -> Iterator[str]:
    """Yield a float for each part of the table. They share one number, and each has the evidence label."""
    evidence = f"Evidence: {rows[0]['evidence']}."
    for position, part in enumerate(sort_tables.parts(rows)):
        yield r"\begin{table}[htbp]\centering"
        if position == 0:
            caption = tex.escaped(f"{title} {sort_tables.notes(rows)} {evidence}")
            yield rf"\caption{{{caption}}}\label{{tab:{name}}}"
        else:
            yield rf"\addtocounter{{table}}{{-1}}\caption[]{{Continued. {tex.escaped(evidence)}}}"
        yield r"\medskip\small\tabcolsep=4pt \extrarowheight=1.5pt"
        yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        yield from _tabular(part)
        yield r"}\end{table}"


def _tabular(part: sort_tables.Part) -> Iterator[str]:
    yield rf"\begin{{tabular}}{{l*{{{len(part.headings)}}}{{r}}}}"
    yield rf"\hline & {' & '.join(map(tex.escaped, part.headings))}\\ \hline"
    for line in part.lines:
        cells = [_number(cell.text) if line.label else f"({_number(cell.text)})" for cell in line.cells]
        yield rf"{tex.escaped(line.label)} & {' & '.join(cells)}\\"
    yield r"\hline\end{tabular}%"


def _number(text: str) -> str:
    """Typeset a cell. The caption gives the unit, in place of a percent sign."""
    text = text.removesuffix("%")
    if text.startswith(MINUS):
        return rf"\ensuremath{{-}}{tex.escaped(text[1:])}"
    return tex.escaped(text)
