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
    parts = list(sort_tables.parts(rows))
    n_columns = len(parts[0].headings)
    caption = f"{title} {sort_tables.notes(rows)} Evidence: {rows[0]['evidence']}."
    yield r"\begingroup\scriptsize\tabcolsep=0pt \extrarowheight=1.5pt \LTcapwidth=\linewidth \LTleft=0pt \LTright=0pt"
    yield rf"\begin{{longtable}}{{@{{\extracolsep{{\fill}}}}>{{\raggedright}}p{{8em}}*{{{n_columns}}}{{r}}}}"
    yield rf"\caption{{{tex.escaped(caption)}}}\label{{tab:{name}}}\\"
    for part in parts:
        yield rf"\hline & {' & '.join(map(tex.escaped, part.headings))}\\* \hline"
        for line in part.lines:
            cells = [_number(cell.text) if line.label else f"({_number(cell.text)})" for cell in line.cells]
            yield rf"{tex.escaped(line.label)} & {' & '.join(cells)}\\*"
        yield r"\hline\noalign{\medskip}"
    yield r"\end{longtable}\endgroup"


def _number(text: str) -> str:
    """Typeset a cell. The caption gives the unit, since deciles with percent signs would not fit the page."""
    text = text.removesuffix("%")
    if text.startswith(MINUS):
        return rf"\ensuremath{{-}}{tex.escaped(text[1:])}"
    return tex.escaped(text)
