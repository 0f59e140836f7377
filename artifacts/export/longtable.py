"""A result table as LaTeX. One that is too wide for a page is cut into parts, each with the keys and the evidence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from prereg.analysis.sheet import Sheet
from prereg.artifacts.export import tex

_PAGE_CHARACTERS = 100
_GUTTER_CHARACTERS = 2
_WIDEST_KEY = 18
_WIDEST_TEXT = 30
_HASH_DIGITS = 12
_DESIGN = ("panel", "observations", "replications", "seed", "protocol_sha256", "input_sha256")
"""Where all rows agree on one of these, it goes above them."""


@dataclass(frozen=True)
class _Column:
    name: str
    cells: tuple[str, ...]
    """As LaTeX."""
    characters: int
    numeric: bool


def longtables(name: str, about: str, keys: Sequence[str], sheet: Sheet, evidence: str) -> str:
    """The table, with one caption. `evidence` labels a table that has no rows."""
    title = tex.escaped(f"{name.replace('_', ' ').capitalize()}. {about}")
    caption = rf"\caption{{{title}}}\label{{tab:{name}}}\\"
    if sheet.rows:
        panels = dict.fromkeys(row["panel"] for row in sheet.records()) if "panel" in keys else None
        groups = [sheet.where(panel=panel) for panel in panels] if panels else [sheet]
        parts = [part for group in groups for part in _parts(group, keys)]
    else:
        parts = [(r"p{\dimexpr\linewidth-2\tabcolsep}", f"No rows. Evidence: {evidence}.")]
    lines = [r"\begingroup\scriptsize", r"\tabcolsep=3pt \extrarowheight=1.5pt \LTcapwidth=\linewidth"]
    for position, (layout, body) in enumerate(parts):
        # Every longtable takes a number, and only the first part should.
        lines += [r"\addtocounter{table}{-1}"] * bool(position)
        lines += [rf"\begin{{longtable}}{{{layout}}}", *[caption] * (not position)]
        lines += [body, r"\end{longtable}"]
    return "\n".join([*lines, r"\endgroup", ""])


def _parts(sheet: Sheet, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    cells = dict(zip(sheet.columns, zip(*sheet.rows, strict=True), strict=True))
    design = [name for name in _DESIGN if name in cells and (name == "panel" or name not in keys)]
    common = [name for name in design if len(set(cells[name])) == 1]
    heading = ", ".join(f"{name} {_shown(name, cells[name][0])}" for name in common if cells[name][0])
    columns = [_column(name, own, name in keys) for name, own in cells.items() if name not in common and any(own)]
    left, label = [c for c in columns if c.name in keys], [c for c in columns if c.name == "evidence"]
    room = _PAGE_CHARACTERS - sum(column.characters for column in left + label)
    groups: list[list[_Column]] = [[]]
    for unit in _units(column for column in columns if column.name not in (*keys, "evidence")):
        if groups[-1] and sum(each.characters for each in groups[-1] + unit) > room:
            groups.append([])
        groups[-1] += unit
    for group in groups:
        yield _part(left + group + label, tex.escaped(heading))


def _units(columns: Iterable[_Column]) -> list[list[_Column]]:
    """An interval stays beside its estimate."""
    units: list[list[_Column]] = []
    for column in columns:
        if units and column.name.endswith(("lower", "upper")):
            units[-1].append(column)
        else:
            units.append([column])
    return units


def _shown(column: str, cell: str) -> str:
    if column.endswith("sha256"):
        return cell[:_HASH_DIGITS]
    return tex.rounded(cell) if tex.is_number(column, cell) else cell


def _column(name: str, cells: Sequence[str], is_key: bool) -> _Column:
    numeric = not is_key and all(tex.is_number(name, cell) for cell in cells if cell)
    shown = [cell if is_key else _shown(name, cell) for cell in cells]
    widest = max(len(text) + 3 * (numeric and "e" in text) + 1 for text in shown)
    longest_word = max(len(word) + 1 for text in {name, *shown} for word in re.split("[ _]", text))
    characters = max(min(widest, _WIDEST_KEY if is_key else _WIDEST_TEXT), min(longest_word, _WIDEST_TEXT))
    printed = (tex.number(cell) if numeric and cell else tex.escaped(s) for cell, s in zip(cells, shown, strict=True))
    return _Column(name, tuple(printed), characters + _GUTTER_CHARACTERS, numeric)


def _part(columns: Sequence[_Column], heading: str) -> tuple[str, str]:
    total = sum(column.characters for column in columns)
    layout = "".join(
        rf">{{\ragged{'left' if column.numeric else 'right'}\arraybackslash}}"
        rf"p{{\dimexpr{column.characters / total - 5e-5:.4f}\linewidth-2\tabcolsep}}"
        for column in columns
    )
    names = " & ".join(tex.escaped(column.name.replace("_", " ")) for column in columns)
    head = rf"\multicolumn{{{len(columns)}}}{{p{{0.95\linewidth}}}}{{{heading}}}\\ \hline {names}\\ \hline"
    rows = (" & ".join(row) + r"\\" for row in zip(*(column.cells for column in columns), strict=True))
    return layout, "\n".join([rf"{head}\endfirsthead", rf"{head}\endhead", *rows, r"\hline"])
