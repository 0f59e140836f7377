r"""Exports a bundle as a folder of LaTeX for a paper.

    macros.tex          defines \result and the other commands with which a paper quotes the results
    tables/NAME.tex     the tables of `paper/catalog.py`, and every other result table in full
    values/NAME.tex     each table's cells, which \result looks up
    figures/NAME.pdf    each of the report's figures, and beside it NAME.tex, which includes it
    main.tex            an example that shows them all

Tables are exported as they are stored, so those of another release keep their own columns.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from prereg.analysis.causality import DOUBTFUL
from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import ledger_rows
from prereg.analysis.tables.stored import StoredTable
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.export import tex
from prereg.artifacts.export.longtable import longtables
from prereg.artifacts.export.paper.catalog import paper_tables
from prereg.artifacts.export.paper.table import typeset
from prereg.artifacts.report.context import Report
from prereg.artifacts.report.header.cautions import main_cautions
from prereg.artifacts.report.pages import pages
from prereg.artifacts.report.pdf import figure_pdf
from prereg.artifacts.report.wording import count
from prereg.protocol.spec.execution import BASELINE

_MOST_ROWS_IN_EXAMPLE = 400


def latex_files(bundle: Bundle) -> dict[str, bytes]:
    """Return the folder's files by their paths. `main.tex` compiles as it is."""
    tables = {name: StoredTable.of(name, _labelled(sheet, bundle.evidence)) for name, sheet in bundle.sheets.items()}
    figures = {PurePosixPath(path).stem: svg for path, svg in pages(bundle).items() if path.endswith(".svg")}

    report = Report(bundle)
    for_the_paper = {table.name: table for table in paper_tables(report)}
    pooling = f"{report.boundary_words}." if report.boundary_words else ""

    sources = {f"tables/{name}.tex": _text(typeset(table)) for name, table in for_the_paper.items()}
    for name, table in tables.items():
        if name not in for_the_paper:
            sources[f"tables/{tex.key(name)}.tex"] = longtables(table, bundle.evidence, pooling)
        sources[f"values/{tex.key(name)}.tex"] = _text(_values(table))
    for name, svg in figures.items():
        sources[f"figures/{name}.tex"] = _text(_figure(name, svg, bundle.evidence))
    sources["main.tex"] = _text(_example(bundle, tables, for_the_paper, figures))

    files = {"macros.tex": Path(__file__).with_name("macros.tex").read_bytes()}
    files |= {path: source.encode("ascii") for path, source in sources.items()}
    files |= {f"figures/{name}.pdf": figure_pdf(svg) for name, svg in figures.items()}
    return files


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _labelled(sheet: Sheet, evidence: str) -> Sheet:
    """Give a sheet that has no evidence labels the bundle's, so that no number is exported without one."""
    if "evidence" in sheet.columns:
        return sheet
    return Sheet((*sheet.columns, "evidence"), tuple((*row, evidence) for row in sheet.rows))


def _named_rows(table: StoredTable) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row after the name by which a paper quotes it, which is its keys: `main/trend/baseline`.

    If rows have the same keys, the second's name ends in `/2`, and so on.
    """
    seen = Counter[str]()
    for row in table.sheet.records():
        name = "/".join(tex.key(row[key]) for key in table.keys if row[key])
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name}/{seen[name]}"
        yield name, row


def _values(table: StoredTable) -> Iterator[str]:
    """Yield the lines that define each row's label and cells. A number has its full value beside its printed form."""
    column_keys = {name: tex.key(name) for name in table.columns}
    for row_name, row in _named_rows(table):
        yield rf"\preregrow{{{tex.key(table.name)}/{row_name}}}{{{tex.escaped(row['evidence'])}}}"
        for name, cell in row.items():
            if table.columns[name].is_number(cell):
                yield rf"  \preregcell{{{column_keys[name]}}}{{{cell}}}{{{tex.number(cell)}}}"
            elif name == "verdict" and table.name == ledger_rows.hypotheses.name:
                yield rf"  \preregcell{{{column_keys[name]}}}{{}}{{{_verdict(row)}}}"
            elif cell and name not in table.keys:
                yield rf"  \preregcell{{{column_keys[name]}}}{{}}{{{tex.escaped(cell)}}}"


def _verdict(row: Mapping[str, str]) -> str:
    """Return a verdict as a paper quotes it, which is with its p-value, its level and the number of families."""
    grounds = []
    if row["verdict"] == "negligible":
        grounds.append(f"margin {tex.escaped(row['margin'])}")
    p_column = ledger_rows.deciding_p_column(row["verdict"])
    if row[p_column]:
        grounds.append(f"{ledger_rows.P_NAMES[p_column]} {tex.number(row[p_column])}")
    grounds.append(f"level {tex.escaped(row['level'])}")
    grounds.append(count(int(row["families"]), "family", "families"))
    if row["causality"] in DOUBTFUL:
        grounds.append("not causal" if row["causality"] == "not causal" else "causality not established")
    return f"{tex.escaped(row['verdict'])} ({', '.join(grounds)})"


def _figure(name: str, svg: bytes, evidence: str) -> Iterator[str]:
    title = ElementTree.fromstring(svg).findtext("{*}title", name)
    size = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
    yield r"\begin{figure}[htbp]"
    yield r"\centering"
    yield rf"\includegraphics[{size}]{{\preregfolder/figures/{name}.pdf}}"
    yield rf"\caption{{{tex.escaped(title)}. Evidence: {evidence}.}}\label{{fig:{name}}}"
    yield r"\end{figure}"


def _example(
    bundle: Bundle, tables: Mapping[str, StoredTable], for_the_paper: Collection[str], figures: Iterable[str]
) -> Iterator[str]:
    """Yield the lines of `main.tex`: sentences that quote results, the paper's tables, the others, and the figures."""
    yield r"\documentclass{article}"
    yield r"\addtolength{\textwidth}{80pt}\addtolength{\hoffset}{-40pt}"
    yield r"\input{macros.tex}"
    yield rf"\title{{{tex.escaped(bundle.plan.protocol.title)}}}\author{{}}\date{{Evidence: {bundle.evidence}}}"
    yield r"\begin{document}\maketitle\raggedright"
    for panel in bundle.pending:
        yield rf"Panel {tex.escaped(panel)} is pending.\par"
    for caution in main_cautions(bundle):
        yield rf"{tex.escaped(caution)}\par"
    yield from _verdict_sentences(tables[ledger_rows.hypotheses.name])
    if "family_summary" in tables:
        yield from _baseline_sentences(tables["family_summary"])
    for name in for_the_paper:
        yield rf"\resulttable{{{name}}}\clearpage"
    yield r"\clearpage\section*{The results in full}"
    for name, table in tables.items():
        if name in for_the_paper:
            continue
        command = rf"\resulttable{{{tex.key(name)}}}"
        if len(table.sheet.rows) > _MOST_ROWS_IN_EXAMPLE:
            yield f"% {command} has {len(table.sheet.rows)} rows"
        else:
            yield command
    for name in figures:
        yield rf"\resultfigure{{{name}}}\clearpage"
    yield r"\end{document}"


def _verdict_sentences(hypotheses: StoredTable) -> Iterator[str]:
    """Yield a sentence that quotes each verdict, with its words from before the data and any addendum."""
    for row_name, row in _named_rows(hypotheses):
        quoted = rf"\result{{{hypotheses.name}}}{{{row_name}}}"
        sentence = f"Hypothesis {tex.escaped(row['hypothesis'])} ({row['standing']}) is {quoted}{{verdict}}."
        if row["caution"]:
            sentence += f" {quoted}{{caution}}"
        if row["statement"]:
            sentence += f" Registered as: {quoted}{{statement}}"
        if row["addendum"]:
            sentence += f" Addendum, after the data: {quoted}{{addendum}}"
        yield rf"{sentence}\par"


def _baseline_sentences(summary: StoredTable) -> Iterator[str]:
    """Yield a sentence that quotes each baseline's return and Sharpe ratio, as far as `family_summary` has them."""
    needed = ("panel", "strategy", "annualized_arithmetic_return")
    for row_name, row in _named_rows(summary):
        if row.get("variant") != BASELINE or not all(row.get(column) for column in needed):
            continue
        address = f"{{{summary.name}}}{{{row_name}}}"
        sentence = f"On {tex.escaped(row['panel'])}, {tex.escaped(row['strategy'])} returned "
        sentence += rf"\resultpercent{address}{{annualized_arithmetic_return}} a year"
        if row.get("cash_excess_sharpe"):
            sentence += rf" with a Sharpe ratio of \result[2]{address}{{cash_excess_sharpe}}"
        yield rf"{sentence}.\par"
