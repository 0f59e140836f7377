"""A folder for a paper: tables, figures, and a macro for every cell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables import catalog, study
from prereg.artifacts.bundle.contents import Bundle
from prereg.artifacts.export import tex
from prereg.artifacts.export.longtable import longtables
from prereg.artifacts.report.pages import pages
from prereg.artifacts.report.pdf import figure_pdf

_LONGEST_SHOWN_ROWS = 400


def latex_files(bundle: Bundle) -> dict[str, bytes]:
    """The folder's files. `main.tex` compiles as it is."""
    texts = {}
    for name, sheet in bundle.sheets.items():
        table = catalog.TABLES.get(name)
        about, keys = (table.about, ("panel", *table.keys)) if table else (study.ABOUT[name], study.KEYS[name])
        texts[f"tables/{name}.tex"] = longtables(name, about, keys, sheet, bundle.evidence)
        texts[f"values/{name}.tex"] = "".join(f"{line}\n" for line in _values(name, keys, sheet))
    figures = {PurePosixPath(name).stem: svg for name, svg in pages(bundle).items() if name.endswith(".svg")}
    texts |= {f"figures/{name}.tex": _figure(name, bundle) for name in figures}
    texts["main.tex"] = _main(bundle, list(figures))
    return {
        "macros.tex": Path(__file__).with_name("macros.tex").read_bytes(),
        **{name: text.encode("ascii") for name, text in texts.items()},
        **{f"figures/{name}.pdf": figure_pdf(svg) for name, svg in figures.items()},
    }


def _values(name: str, keys: Sequence[str], sheet: Sheet) -> Iterator[str]:
    """A row is named by its keys. One whose keys came before has its count after them."""
    seen = Counter[str]()
    for row in sheet.records():
        label = "/".join([name, *(tex.key(row[key]) for key in keys if row[key])])
        seen[label] += 1
        yield rf"\preregrow{{{label}{f'/{seen[label]}' if seen[label] > 1 else ''}}}{{{row['evidence']}}}"
        for column, cell in row.items():
            if tex.is_number(column, cell):
                yield rf"  \preregcell{{{column}}}{{{cell}}}{{{tex.number(cell)}}}"
            elif cell and column not in keys:
                yield rf"  \preregcell{{{column}}}{{}}{{{tex.escaped(cell)}}}"


def _figure(name: str, bundle: Bundle) -> str:
    size = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
    return (
        f"\\begin{{figure}}[htbp]\n\\centering\n\\includegraphics[{size}]{{\\preregfolder/figures/{name}.pdf}}\n"
        f"\\caption{{{tex.escaped(name)}. Evidence: {bundle.evidence}.}}\\label{{fig:{name}}}\n\\end{{figure}}\n"
    )


def _main(bundle: Bundle, figures: Sequence[str]) -> str:
    lines = [
        r"\documentclass{article}",
        r"\addtolength{\textwidth}{80pt}\addtolength{\hoffset}{-40pt}",
        r"\input{macros.tex}",
        rf"\title{{{tex.escaped(bundle.plan.protocol.title)}}}\author{{}}\date{{Evidence: {bundle.evidence}}}",
        r"\begin{document}\maketitle\raggedright",
        *(f"Panel {tex.escaped(name)} is pending.\\par" for name in bundle.pending),
    ]
    for row in bundle.sheets["family_summary"].records(variant="baseline"):
        cell = f"{{family_summary}}{{{row['panel']}/{row['strategy']}/baseline}}"
        sharpe = rf" with a Sharpe ratio of \result[2]{cell}{{cash_excess_sharpe}}" if row["cash_excess_sharpe"] else ""
        lines.append(
            rf"On {tex.escaped(row['panel'])}, {tex.escaped(row['strategy'])} returned "
            rf"\resultpercent{cell}{{annualized_arithmetic_return}} a year{sharpe}.\par"
        )
    for name, sheet in bundle.sheets.items():
        long = len(sheet.rows) > _LONGEST_SHOWN_ROWS
        lines.append(rf"% \resulttable{{{name}}} has {len(sheet.rows)} rows" if long else rf"\resulttable{{{name}}}")
    lines += [rf"\resultfigure{{{name}}}\clearpage" for name in figures]
    return "\n".join([*lines, r"\end{document}", ""])
