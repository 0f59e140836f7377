"""Typesets a result table in full, as LaTeX `longtable`s for an appendix.

Each panel's rows are set apart. A table that is too wide for a page is cut into parts, each of which repeats the key
columns on the left and the evidence label on the right. Widths are estimated in characters.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prereg.analysis.sheet import Sheet
from prereg.analysis.tables.columns import Column
from prereg.analysis.tables.stored import StoredTable
from prereg.artifacts.export import tex

_PAGE_WIDTH = 100
_GUTTER_WIDTH = 2
_WIDEST_KEY = 18
_WIDEST_VALUE = 30
_POWER_OF_TEN_WIDTH = 3
"""How much wider a power of ten is printed than it is written."""
_DIGEST_DIGITS = 12
_HEADING_COLUMNS = ("panel", "observations", "replications", "seed", "protocol_sha256", "input_sha256")
"""Where all the rows agree on one of these, it is stated once above them."""


@dataclass(frozen=True)
class _TypesetColumn:
    name: str
    cells: list[str]
    """As LaTeX."""
    width: int
    numeric: bool


@dataclass(frozen=True)
class _Part:
    """The LaTeX of one `longtable`: its argument, which lays out the columns, and what stands inside it."""

    layout: str
    body: str


def longtables(table: StoredTable, evidence: str, caveat: str) -> str:
    """Return the LaTeX of a table, in as many parts as it needs, under one caption.

    Args:
        table: The table, which must have an `evidence` column.
        evidence: The label to print if it has no rows.
        caveat: Words to end the caption, if any.
    """
    title = table.name.replace("_", " ").capitalize()
    caption = tex.escaped(f"{title}. {table.about} {caveat}")
    if table.sheet.rows:
        parts = [part for sheet in _by_panel(table) for part in _parts(table, sheet)]
    else:
        parts = [_Part(layout=r"p{\dimexpr\linewidth-2\tabcolsep}", body=f"No rows. Evidence: {evidence}.")]

    lines = [r"\begingroup\scriptsize", r"\tabcolsep=3pt \extrarowheight=1.5pt \LTcapwidth=\linewidth"]
    for position, part in enumerate(parts):
        begin = rf"\begin{{longtable}}{{{part.layout}}}"
        if position == 0:
            lines += [begin, rf"\caption{{{caption}}}\label{{tab:{tex.key(table.name)}}}\\"]
        else:
            # Every longtable takes a number, and only the first part should.
            lines += [r"\addtocounter{table}{-1}", begin]
        lines += [part.body, r"\end{longtable}"]
    return "\n".join([*lines, r"\endgroup", ""])


def _by_panel(table: StoredTable) -> list[Sheet]:
    if "panel" not in table.keys:
        return [table.sheet]
    panels = dict.fromkeys(table.sheet.column("panel"))
    return [table.sheet.where(panel=panel) for panel in panels]


def _parts(table: StoredTable, sheet: Sheet) -> Iterator[_Part]:
    """Cut `sheet`, which holds some of the table's rows, into parts that fit the page. Blank columns are left out."""
    shared = _shared_cells(table, sheet)
    stated = [f"{name} {_shortened(table.columns[name], cell)}" for name, cell in shared.items() if cell]
    heading = tex.escaped(", ".join(stated))

    keys = []
    values = []
    label = []
    for name, column in table.columns.items():
        cells = sheet.column(name)
        if name in shared or not any(cells):
            continue
        if name in table.keys:
            keys.append(_typeset(column, cells, is_key=True))
        elif name == "evidence":
            label.append(_typeset(column, cells, is_key=False))
        else:
            values.append(_typeset(column, cells, is_key=False))

    room = _PAGE_WIDTH - _width(keys + label)
    for group in _groups_that_fit(values, room):
        yield _part(keys + group + label, heading)


def _shared_cells(table: StoredTable, sheet: Sheet) -> dict[str, str]:
    """Return the cell of each heading column on which all the rows agree. No key but the panel is one."""
    shared = {}
    for name in _HEADING_COLUMNS:
        if name not in table.columns or (name in table.keys and name != "panel"):
            continue
        cells = sheet.column(name)
        if len(set(cells)) == 1:
            shared[name] = cells[0]
    return shared


def _groups_that_fit(columns: Sequence[_TypesetColumn], room: int) -> list[list[_TypesetColumn]]:
    """Divide the columns into groups no wider than `room`. An interval stays beside its estimate."""
    units: list[list[_TypesetColumn]] = []
    for column in columns:
        if units and column.name.endswith(("lower", "upper")):
            units[-1].append(column)
        else:
            units.append([column])

    groups: list[list[_TypesetColumn]] = [[]]
    for unit in units:
        if groups[-1] and _width(groups[-1] + unit) > room:
            groups.append([])
        groups[-1] += unit
    return groups


def _width(columns: Sequence[_TypesetColumn]) -> int:
    return sum(column.width for column in columns)


def _shortened(column: Column, cell: str) -> str:
    """Return a cell's plain text as it is shown: the start of a hash, a rounded number, or all of any other."""
    if column.kind == "digest":
        return cell[:_DIGEST_DIGITS]
    return tex.rounded(cell) if column.is_number(cell) else cell


def _typeset(column: Column, cells: Sequence[str], *, is_key: bool) -> _TypesetColumn:
    """Turn a column's cells into LaTeX, and choose its width. A key is printed in full, and as text."""
    texts = list(cells) if is_key else [_shortened(column, cell) for cell in cells]
    numeric = not is_key and all(column.is_number(cell) for cell in cells if cell)
    if numeric:
        printed = [tex.number(cell) if cell else "" for cell in cells]
        lengths = [len(text) + _POWER_OF_TEN_WIDTH if "e" in text else len(text) for text in texts]
    else:
        printed = [tex.escaped(text) for text in texts]
        lengths = [len(text) for text in texts]

    # Cells wrap at a limit, but the column stays wide enough for its longest word, its heading's included.
    wrapped_width = min(max(lengths) + 1, _WIDEST_KEY if is_key else _WIDEST_VALUE)
    longest_word = max(len(word) for text in {column.name, *texts} for word in re.split("[ _]", text))
    width = max(wrapped_width, min(longest_word + 1, _WIDEST_VALUE))
    return _TypesetColumn(column.name, printed, width + _GUTTER_WIDTH, numeric)


def _part(columns: Sequence[_TypesetColumn], heading: str) -> _Part:
    """Set columns across the whole line, under a heading and their names, which every page repeats."""
    total_width = _width(columns)
    layout = ""
    for column in columns:
        alignment = r"\raggedleft" if column.numeric else r"\raggedright"
        share = column.width / total_width - 5e-5  # Rounded down, so that the shares never add up to more than 1.
        layout += rf">{{{alignment}\arraybackslash}}p{{\dimexpr{share:.4f}\linewidth-2\tabcolsep}}"

    names = " & ".join(tex.escaped(column.name.replace("_", " ")) for column in columns)
    head = rf"\multicolumn{{{len(columns)}}}{{p{{0.95\linewidth}}}}{{{heading}}}\\ \hline {names}\\ \hline"
    lines = [rf"{head}\endfirsthead", rf"{head}\endhead"]
    for row in zip(*(column.cells for column in columns), strict=True):
        lines.append(" & ".join(row) + r"\\")
    lines.append(r"\hline")
    return _Part(layout, "\n".join(lines))
